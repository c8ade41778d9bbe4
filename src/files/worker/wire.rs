//! The messages between the server and a worker.
//!
//! A message is its length, a tag, and parts that each have their length. A result's text is a part of
//! its own, so the server passes it on without parsing it.
//!
//! Invariant: each side of a socket sends one message and then waits for the other's.

use crate::error::{Error, Result};
use crate::files::log::Keeping;
use crate::files::{Location, Operation};
use crate::protocol::Output;
use crate::sandbox::GuardSpec;
use crate::sys::descriptors;
use crate::text::budget::Budget;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// The survey of a staged change with the most paths has each of them twice.
const LONGEST_MESSAGE: usize = 256 << 20;
/// Most messages take one read.
const FIRST_READ_BYTES: usize = 8 << 10;
/// The kernel takes no more in one call.
const MOST_SLICES: usize = 1024;
const LENGTH_BYTES: usize = size_of::<u32>();

const JSON: u8 = b'J';
const TEXT: u8 = b'T';
const OBJECT: u8 = b'O';
const IMAGE: u8 = b'I';
const ERROR: u8 = b'E';
/// In the middle of a call: the worker asks for a file, and the server answers.
const FETCH: u8 = b'F';

/// What a worker is told once, before its first lane.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub guard: GuardSpec,
    pub workdir: Location,
}

#[derive(Serialize, Deserialize)]
pub struct Request<O, K> {
    pub operation: O,
    pub budget: Budget,
    pub time: Duration,
    /// With it comes the descriptor of the log.
    pub keeping: Option<K>,
}

/// What a worker says during a call.
pub enum Said {
    Reply(Result<Output>),
    /// It wants the file with this number.
    Fetch(usize),
}

struct Message {
    tag: u8,
    parts: Vec<Vec<u8>>,
    descriptor: Option<OwnedFd>,
}

pub fn send_setup(socket: &UnixStream, setup: &Setup) -> io::Result<()> {
    send(socket, JSON, &[&serde_json::to_vec(setup)?, &[]])
}

pub fn receive_setup(socket: &UnixStream) -> io::Result<Setup> {
    receive_json(socket).map(|(setup, ..)| setup)
}

pub fn send_request(
    socket: &UnixStream,
    request: &Request<&Operation, &Keeping>,
    log: Option<&File>,
) -> io::Result<()> {
    let bytes = match request.operation {
        Operation::Preview(change, _) | Operation::Change(change) => &change.bytes[..],
        _ => &[],
    };
    send_with(socket, JSON, &[&serde_json::to_vec(request)?, bytes], log.map(AsFd::as_fd))
}

pub fn receive_request(socket: &UnixStream) -> io::Result<(Request<Operation, Keeping>, Option<File>)> {
    let (mut request, bytes, log): (Request<Operation, Keeping>, _, _) = receive_json(socket)?;
    if let Operation::Preview(change, _) | Operation::Change(change) = &mut request.operation {
        change.bytes = bytes;
    }
    Ok((request, log.map(File::from)))
}

/// Has the server open the file that the operation knows by this number.
pub fn fetch(socket: &UnixStream, number: usize) -> Result<File> {
    match send(socket, FETCH, &[number.to_string().as_bytes()]).and_then(|()| receive(socket)) {
        Ok(Message { descriptor: Some(file), .. }) => Ok(file.into()),
        Ok(Message { parts, .. }) => Err(Error::new(String::from_utf8_lossy(&parts.concat()))),
        Err(_) => bail!("the call was cancelled"),
    }
}

pub fn send_fetched(socket: &UnixStream, file: &Result<File>) -> io::Result<()> {
    match file {
        Ok(file) => send_with(socket, FETCH, &[], Some(file.as_fd())),
        Err(error) => send(socket, ERROR, &[error.message().as_bytes()]),
    }
}

pub fn send_reply(socket: &UnixStream, reply: &Result<Output>) -> io::Result<()> {
    match reply {
        Ok(Output::Text(items)) => send(socket, TEXT, &items.iter().map(String::as_bytes).collect::<Vec<_>>()),
        Ok(Output::Object(json)) => send(socket, OBJECT, &[json.as_bytes()]),
        Ok(Output::Image { mime_type, data }) => send(socket, IMAGE, &[mime_type.as_bytes(), data.as_bytes()]),
        Ok(Output::Content(_)) => unreachable!("no file operation returns raw content"),
        Err(error) => send(socket, ERROR, &[error.message().as_bytes()]),
    }
}

pub fn receive_said(socket: &UnixStream) -> io::Result<Said> {
    let Message { tag, parts, .. } = receive(socket)?;
    let mut texts: Vec<_> = parts.into_iter().map(String::from_utf8).collect::<Result<_, _>>().map_err(|_| broken())?;
    Ok(Said::Reply(match (tag, texts.len()) {
        (TEXT, _) => Ok(Output::Text(texts)),
        (OBJECT, 1) => Ok(Output::Object(texts.remove(0))),
        (IMAGE, 2) => Ok(Output::Image { mime_type: texts.remove(0), data: texts.remove(0) }),
        (ERROR, 1) => Err(Error::new(texts.remove(0))),
        (FETCH, 1) => return texts[0].parse().map(Said::Fetch).map_err(|_| broken()),
        _ => return Err(broken()),
    }))
}

/// Waits until there is something to read. A blocking read would also be woken, for nothing, when the
/// other side takes what was just sent.
pub fn wait_for_message(socket: &UnixStream, deadline: Option<Instant>) -> io::Result<()> {
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX));
        match poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(0) => return Err(ErrorKind::TimedOut.into()),
            Err(Errno::EINTR) => {}
            other => return Ok(other.map(drop)?),
        }
    }
}

fn receive_json<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<(T, Vec<u8>, Option<OwnedFd>)> {
    let Message { parts, descriptor, .. } = receive(socket)?;
    let [json, bytes] = parts.try_into().map_err(|_| broken())?;
    Ok((serde_json::from_slice(&json)?, bytes, descriptor))
}

fn send(socket: &UnixStream, tag: u8, parts: &[&[u8]]) -> io::Result<()> {
    send_with(socket, tag, parts, None)
}

fn send_with(socket: &UnixStream, tag: u8, parts: &[&[u8]], mut descriptor: Option<BorrowedFd>) -> io::Result<()> {
    let prefix = |length: usize| (length as u32).to_ne_bytes();
    let total = prefix(1 + parts.iter().map(|part| LENGTH_BYTES + part.len()).sum::<usize>());
    let (tag, lengths): (_, Vec<_>) = ([tag], parts.iter().map(|part| prefix(part.len())).collect());
    let body = lengths.iter().zip(parts).flat_map(|(length, part)| [&length[..], part]);
    let mut slices: Vec<_> = [&total[..], &tag].into_iter().chain(body).map(IoSlice::new).collect();
    let mut unsent = &mut slices[..];
    while !unsent.is_empty() {
        match descriptors::send_with(socket.as_fd(), &unsent[..unsent.len().min(MOST_SLICES)], descriptor) {
            Ok(sent) => {
                IoSlice::advance_slices(&mut unsent, sent);
                descriptor = None;
            }
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

fn receive(socket: &UnixStream) -> io::Result<Message> {
    let mut first = [0; FIRST_READ_BYTES];
    let (filled, descriptor) = loop {
        match descriptors::receive_with(socket.as_fd(), &mut first) {
            Err(Errno::EINTR) => {}
            other => break other?,
        }
    };
    let mut source = first[..filled].chain(socket);
    let total = read_length(&mut source, LONGEST_MESSAGE)?;
    let mut source = source.take(total as u64);
    let mut tag = [0];
    source.read_exact(&mut tag)?;
    let mut parts = Vec::new();
    while let left @ 1.. = source.limit() as usize {
        let mut part = vec![0; read_length(&mut source, left)?];
        source.read_exact(&mut part)?;
        parts.push(part);
    }
    Ok(Message { tag: tag[0], parts, descriptor })
}

fn read_length(source: &mut impl Read, most: usize) -> io::Result<usize> {
    let mut length = [0; LENGTH_BYTES];
    source.read_exact(&mut length)?;
    Some(u32::from_ne_bytes(length) as usize).filter(|length| *length <= most).ok_or_else(broken)
}

fn broken() -> io::Error {
    ErrorKind::InvalidData.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::restore::MOST_PATHS;

    #[test]
    fn a_message_has_room_for_the_survey_of_the_largest_staged_change() {
        // What a changed file with a path of 150 bytes takes.
        let survey = vec![b' '; MOST_PATHS * 900];
        let (ours, theirs) = UnixStream::pair().unwrap();
        let sender = std::thread::spawn(move || send(&ours, JSON, &[&survey]));
        assert_eq!(receive(&theirs).unwrap().parts[0].len(), MOST_PATHS * 900);
        sender.join().unwrap().unwrap();
    }
}
