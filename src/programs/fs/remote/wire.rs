//! The messages between the two ends of a link: one line of JSON each, with the number of the call.
//!
//! Invariant: no read waits longer than the link's patience, and no line outgrows its limit.
//! An empty line is a sign of life. Both ends have the same version, so the format need not last.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Context, Result};
use crate::policy::{Grants, Request, Restrictions};
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::server::{Preview, Task};
use crate::sys::{lock, threads};
use crate::text::escape;

/// A prompt shows a call's content, which escapes can lengthen.
const LONGEST_LINE: usize = 4 * MAX_MESSAGE_BYTES;
const PULSES_PER_PATIENCE: u32 = 4;

/// The first message: what the far end would otherwise take from its command line and global.ini.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub options: Vec<String>,
    /// Each as it was typed, with its ID.
    pub workdirs: Vec<(String, u64)>,
    /// Key, value and origin.
    pub settings: Vec<[String; 3]>,
    pub patience: Duration,
}

impl Setup {
    pub fn is_read_only(&self) -> bool {
        self.options.iter().any(|option| option == "--read-only")
    }

    pub fn id_of(&self, argument: &str) -> Option<u64> {
        self.workdirs.iter().find(|(typed, _)| typed == argument).map(|(_, id)| *id)
    }
}

/// The answer to it, unless the far end cannot start.
#[derive(Serialize, Deserialize)]
pub struct Ready {
    pub is_isolated: bool,
    pub workdirs: Vec<Found>,
}

/// A workdir as the far end found it.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub argument: String,
    pub logical: String,
    pub resolved: Result<String, String>,
}

/// From the end that decides.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Start(Task),
    /// Follow the links in these paths.
    Resolve(Vec<PathBuf>),
    /// Send what the request shows in a prompt.
    AskDetails,
    Preview(Leave),
    /// With the time that the call has left.
    Permit(Leave, Duration),
    Deny,
    Cancel,
    /// In place of a call: are there jobs?
    AskBusy,
}

/// From the end that works.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Without its details.
    Authorize {
        request: Box<Request>,
        manner: Manner,
    },
    Busy(bool),
    Resolved(Vec<OsString>),
    Details(Vec<(String, String)>),
    Previewed(Result<Preview, String>),
    Progress(f64, Option<f64>, String),
    /// `notes` are for the audit trail. A call that leaves a job has a sequel.
    Done {
        outcome: Outcome,
        notes: Vec<String>,
        has_sequel: bool,
    },
    /// The outcome and notes of that job, if there is anything to record.
    Sequel(Option<(String, Vec<String>)>),
}

/// How a request is to be put.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Manner {
    Plain,
    WithPreview,
    /// It belongs to a change whose preview a person has just approved.
    Approved,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Text(Vec<String>),
    Object(Box<RawValue>),
    Image {
        mime_type: String,
        data: String,
    },
    Failed(String),
    /// It failed, and may have had its effect.
    InDoubt(String),
}

/// Grants and restrictions. A resolved path need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Leave {
    grants: Grants,
    restrictions: [Vec<OsString>; 2],
}

impl Leave {
    pub fn new(grants: &Grants, hidden: &[PathBuf], denied: &[PathBuf]) -> Self {
        Self { grants: grants.clone(), restrictions: [hidden, denied].map(|all| all.iter().map(Into::into).collect()) }
    }

    pub fn into_parts(self) -> (Grants, Restrictions) {
        let [hidden, denied] = self.restrictions.map(|all| all.into_iter().map(Into::into).collect());
        (self.grants, Restrictions { hidden, denied })
    }
}

/// The line for `message`.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message).context(|| "cannot word a message for the link")?;
    if line.len() >= LONGEST_LINE {
        bail!("a message on the link may be {} MiB at most; do the work in parts", LONGEST_LINE >> 20);
    }
    // Arguments travel as the client wrote them, and a line feed in JSON is only ever a blank.
    line.iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b' ' } else { *byte });
    line.push(b'\n');
    Ok(line)
}

/// The sending half, which all calls share.
pub struct Sender(Mutex<File>);

impl Sender {
    pub fn new(stream: OwnedFd) -> Arc<Self> {
        Arc::new(Self(Mutex::new(stream.into())))
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        lock(&self.0).write_all(bytes)
    }

    /// Sends signs of life until the link is gone.
    pub fn pulse(self: &Arc<Self>, patience: Duration) -> Result<()> {
        let sender = Arc::clone(self);
        let beat = move || {
            while sender.send(b"\n").is_ok() {
                thread::sleep(patience / PULSES_PER_PATIENCE);
            }
        };
        threads::spawn("pulse", beat).context(|| "cannot start a thread")
    }
}

/// The receiving half.
pub struct Receiver(BufReader<Patient>);

struct Patient {
    stream: File,
    patience: Duration,
}

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = PollTimeout::try_from(self.patience).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.stream.as_fd(), PollFlags::POLLIN)], timeout)? {
            0 => Err(ErrorKind::TimedOut.into()),
            _ => self.stream.read(buffer),
        }
    }
}

impl Receiver {
    pub fn new(stream: OwnedFd, patience: Duration) -> Self {
        Self(BufReader::with_capacity(64 << 10, Patient { stream: stream.into(), patience }))
    }

    pub fn set_patience(&mut self, patience: Duration) {
        self.0.get_mut().patience = patience;
    }

    /// The next line with its line feed, of at most `limit` bytes. The error says how the link ended.
    pub fn line(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        match self.0.by_ref().take(limit as u64).read_until(b'\n', &mut line).map_err(|error| error.kind()) {
            Ok(_) if line.ends_with(b"\n") => Ok(line),
            Ok(length) if length == limit => bail!("it sent more than a message may hold"),
            Err(ErrorKind::TimedOut) => bail!("it was silent for {} s", self.0.get_ref().patience.as_secs()),
            _ => bail!("the connection ended"),
        }
    }

    /// The next message, after any signs of life.
    pub fn message<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let line = self.line(LONGEST_LINE)?;
            if line != b"\n" {
                return decode(&line);
            }
        }
    }

    /// The first message, which signs of life cannot put off.
    pub fn greeting<T: DeserializeOwned>(&mut self) -> Result<T> {
        decode(&self.line(LONGEST_LINE)?)
    }
}

fn decode<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    let shown = || escape::shortened(&String::from_utf8_lossy(line), 80);
    serde_json::from_slice(line).map_err(|_| error!("it sent what is no message: {}", shown()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_that_a_client_spread_over_lines_travels_as_one() {
        let spread = RawValue::from_string("{\n\"text\":\n\"a\\nb\"}".into()).unwrap();
        assert_eq!(encode(&spread).unwrap(), b"{ \"text\": \"a\\nb\"}\n");
    }
}
