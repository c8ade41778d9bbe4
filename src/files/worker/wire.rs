//! The messages between the server and a worker.
//!
//! A message is its length, a tag, and parts that each have their length. A result's text is a part of
//! its own, so the server passes it on without parsing it.
//!
//! Invariant: each side of a socket sends one message and then waits for the other's.

use crate::error::{Error, Result};
use crate::files::{Location, Operation};
use crate::protocol::Output;
use crate::sandbox::GuardSpec;
use crate::text::budget::Budget;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const LONGEST_MESSAGE: usize = 64 << 20;
/// Most messages take one read.
const FIRST_READ_BYTES: usize = 8 << 10;
const LENGTH_BYTES: usize = size_of::<u32>();

const JSON: u8 = b'J';
const TEXT: u8 = b'T';
const OBJECT: u8 = b'O';
const IMAGE: u8 = b'I';
const ERROR: u8 = b'E';

/// What a worker is told once, before its first lane.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub guard: GuardSpec,
    pub workdir: Location,
}

#[derive(Serialize, Deserialize)]
pub struct Request<O> {
    pub operation: O,
    pub budget: Budget,
    pub time: Duration,
}

pub fn send_setup(socket: &UnixStream, setup: &Setup) -> io::Result<()> {
    send(socket, JSON, &[&serde_json::to_vec(setup)?, &[]])
}

pub fn receive_setup(socket: &UnixStream) -> io::Result<Setup> {
    receive_json(socket).map(|(setup, _)| setup)
}

pub fn send_request(socket: &UnixStream, request: &Request<&Operation>) -> io::Result<()> {
    let bytes = match request.operation {
        Operation::Preview(change) | Operation::Change(change) => &change.bytes[..],
        _ => &[],
    };
    send(socket, JSON, &[&serde_json::to_vec(request)?, bytes])
}

pub fn receive_request(socket: &UnixStream) -> io::Result<Request<Operation>> {
    let (mut request, bytes): (Request<Operation>, _) = receive_json(socket)?;
    if let Operation::Preview(change) | Operation::Change(change) = &mut request.operation {
        change.bytes = bytes;
    }
    Ok(request)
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

pub fn receive_reply(socket: &UnixStream) -> io::Result<Result<Output>> {
    let (tag, parts) = receive(socket)?;
    let mut texts: Vec<_> = parts.into_iter().map(String::from_utf8).collect::<Result<_, _>>().map_err(|_| broken())?;
    Ok(match (tag, texts.len()) {
        (TEXT, _) => Ok(Output::Text(texts)),
        (OBJECT, 1) => Ok(Output::Object(texts.remove(0))),
        (IMAGE, 2) => Ok(Output::Image { mime_type: texts.remove(0), data: texts.remove(0) }),
        (ERROR, 1) => Err(Error::new(texts.remove(0))),
        _ => return Err(broken()),
    })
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

fn receive_json<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<(T, Vec<u8>)> {
    let [json, bytes] = receive(socket)?.1.try_into().map_err(|_| broken())?;
    Ok((serde_json::from_slice(&json)?, bytes))
}

fn send(mut socket: &UnixStream, tag: u8, parts: &[&[u8]]) -> io::Result<()> {
    let prefix = |length: usize| (length as u32).to_ne_bytes();
    let total = prefix(1 + parts.iter().map(|part| LENGTH_BYTES + part.len()).sum::<usize>());
    let (tag, lengths): (_, Vec<_>) = ([tag], parts.iter().map(|part| prefix(part.len())).collect());
    let body = lengths.iter().zip(parts).flat_map(|(length, part)| [&length[..], part]);
    let mut slices: Vec<_> = [&total[..], &tag].into_iter().chain(body).map(IoSlice::new).collect();
    let mut unsent = &mut slices[..];
    while !unsent.is_empty() {
        match socket.write_vectored(unsent) {
            Ok(sent) => IoSlice::advance_slices(&mut unsent, sent),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn receive(mut socket: &UnixStream) -> io::Result<(u8, Vec<Vec<u8>>)> {
    let mut first = [0; FIRST_READ_BYTES];
    let filled = loop {
        match socket.read(&mut first) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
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
    Ok((tag[0], parts))
}

fn read_length(source: &mut impl Read, most: usize) -> io::Result<usize> {
    let mut length = [0; LENGTH_BYTES];
    source.read_exact(&mut length)?;
    Some(u32::from_ne_bytes(length) as usize).filter(|length| *length <= most).ok_or_else(broken)
}

fn broken() -> io::Error {
    ErrorKind::InvalidData.into()
}
