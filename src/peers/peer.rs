//! One peer's connection: what waits to be written, the heartbeat, and the end.
//!
//! Invariant: only the peer's own thread writes, so a peer that reads nothing blocks no caller.

use std::collections::{HashMap, VecDeque};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Failure, MAX_NAME_BYTES, Monitor, Pending};
use crate::error::Result;
use crate::net::stream::Stream;
use crate::server::listener::Guest;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

const MAX_OPEN_CALLS: usize = 64;
const MAX_QUEUED_MESSAGES: usize = 256;
const MAX_UNREAD_ANSWERS: usize = 8;
const MAX_UNANSWERED_PINGS: u32 = 3;

/// How messages look on a peer's connection.
#[derive(Debug, Clone)]
pub struct Framing {
    /// The bytes of one message.
    pub message: fn(&Value) -> Vec<u8>,
    /// Bytes that make a live peer send something.
    pub ping: Vec<u8>,
}

/// One connection of an editor or a tab. A reconnect makes a new one.
pub struct Peer<S> {
    /// What tools call it.
    pub name: String,
    /// Tells one editor process, or one loaded document, from the next.
    pub instance: String,
    /// The program's own facts about it.
    pub state: S,
    pub(super) line: Line,
    stream: Arc<Stream>,
}

/// The part of a peer that calls use.
pub(super) struct Line {
    framing: Framing,
    pub traffic: Arc<Monitor<Traffic>>,
}

#[derive(Default)]
pub(super) struct Traffic {
    last_id: u64,
    /// The unread answers of each open call.
    pub calls: HashMap<u64, VecDeque<Result<Value, String>>>,
    /// Bytes to write, with the call that they belong to.
    pub queue: VecDeque<(Option<u64>, Vec<u8>)>,
    last_heard: Option<Instant>,
    pub why_ended: Option<String>,
}

impl Line {
    pub fn enqueue(&self, call: Option<u64>, message: &Value) -> Result<(), Failure> {
        let bytes = (self.framing.message)(message);
        self.traffic.change(|traffic| match &traffic.why_ended {
            Some(why) => Err(Failure::Disconnected(why.clone())),
            None if traffic.queue.len() >= MAX_QUEUED_MESSAGES => Err(Failure::Busy),
            None => {
                traffic.queue.push_back((call, bytes));
                Ok(())
            }
        })
    }
}

impl<S> Peer<S> {
    /// The peer that a hello describes. What is sent to it waits until [`Peers::serve`](super::Peers::serve) admits it.
    pub fn new(name: &str, instance: &str, guest: &Guest, framing: Framing, state: S) -> Result<Arc<Self>> {
        for (what, text) in [("name", name), ("instance ID", instance)] {
            if !(1..=MAX_NAME_BYTES).contains(&text.len()) || text.contains(char::is_control) {
                bail!("the {what} must have 1 to {MAX_NAME_BYTES} bytes, and no control characters");
            }
        }
        let line = Line { framing, traffic: Arc::default() };
        Ok(Arc::new(Self { name: name.into(), instance: instance.into(), state, line, stream: guest.stream.clone() }))
    }

    /// Sends a message that needs no answer.
    pub fn send(&self, message: &Value) -> Result<(), Failure> {
        self.line.enqueue(None, message)
    }

    /// Opens a call, and sends the `message` made for its ID. IDs count from 1.
    pub fn begin(&self, message: impl FnOnce(u64) -> Value) -> Result<Pending<'_>, Failure> {
        let mut traffic = lock(&self.line.traffic.value);
        if traffic.calls.len() >= MAX_OPEN_CALLS {
            return Err(Failure::Busy);
        }
        traffic.last_id += 1;
        let id = traffic.last_id;
        traffic.calls.insert(id, VecDeque::new());
        drop(traffic);
        let pending = Pending { line: &self.line, id };
        pending.send(&message(id)).map(|()| pending)
    }

    /// Hands an answer, or the peer's error text, to the call `id`. It is dropped if that call is over.
    pub fn deliver(&self, id: u64, answer: Result<Value, String>) {
        self.line.traffic.change(|traffic| {
            if let Some(answers) = traffic.calls.get_mut(&id).filter(|answers| answers.len() < MAX_UNREAD_ANSWERS) {
                answers.push_back(answer);
            }
        });
    }

    /// Fails the open calls with `why`, drops what is unwritten, and closes the connection. The first cause counts.
    pub fn end(&self, why: &str) {
        self.end_with(why, Vec::new());
    }

    /// As [`end`](Self::end), but `last_words` still go out, as they are, if the peer is reading.
    pub fn end_with(&self, why: &str, last_words: Vec<u8>) {
        self.line.traffic.change(|traffic| {
            if traffic.why_ended.is_none() {
                traffic.why_ended = Some(why.into());
                traffic.queue = VecDeque::from([(None, last_words)]);
                if !self.stream.has_room() {
                    self.stream.shut(Shutdown::Both);
                }
            }
        });
    }

    /// Why the connection ended, if it has.
    pub fn why_ended(&self) -> Option<String> {
        lock(&self.line.traffic.value).why_ended.clone()
    }

    pub(super) fn heard(&self) {
        lock(&self.line.traffic.value).last_heard = Some(Instant::now());
    }

    /// Pings, and waits for the connection to end: writing to one whose other end has restarted ends it.
    pub(super) fn probe(&self, limit: Duration) {
        let traffic = &self.line.traffic;
        traffic.change(|traffic| {
            if traffic.queue.is_empty() {
                traffic.queue.push_back((None, self.line.framing.ping.clone()));
            }
        });
        let _ = traffic.wait(Instant::now() + limit, &Cancel::default(), |traffic| traffic.why_ended.clone());
    }

    pub(super) fn write_until_ended(&self, heartbeat: Duration) {
        let (never, mut quiet_since, mut pings) = (Cancel::default(), Instant::now(), 0);
        loop {
            let next = self.line.traffic.wait(quiet_since + heartbeat, &never, |traffic| {
                let has_ended = traffic.why_ended.is_some();
                traffic.queue.pop_front().map(|(_, bytes)| Some(bytes)).or(has_ended.then_some(None))
            });
            let written = match next {
                Ok(Some(bytes)) => self.stream.send(&bytes),
                Ok(None) => return self.stream.shut(Shutdown::Both),
                Err(_) => {
                    let last_heard = lock(&self.line.traffic.value).last_heard;
                    if let Some(heard) = last_heard.filter(|heard| *heard > quiet_since) {
                        (quiet_since, pings) = (heard, 0);
                        continue;
                    }
                    if pings == MAX_UNANSWERED_PINGS {
                        self.end(&format!("it was silent for {} s", (heartbeat * (pings + 1)).as_secs()));
                        continue;
                    }
                    (quiet_since, pings) = (Instant::now(), pings + 1);
                    self.stream.send(&self.line.framing.ping)
                }
            };
            if let Err(cause) = written {
                self.end(&format!("cannot write to it: {cause}"));
            }
        }
    }
}
