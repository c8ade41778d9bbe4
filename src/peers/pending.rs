//! One open call to a peer.
//!
//! Invariant: once a call is over, nothing more of it is written, and its late answers are dropped.

use std::fmt::{self, Display};
use std::time::Instant;

use serde_json::Value;

use super::peer::Line;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// Why a call has no result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// The peer answered with this error, which is not yet escaped.
    Refused(String),
    /// The deadline passed.
    TimedOut,
    /// The client no longer wants it.
    Cancelled,
    /// The connection ended, for this reason.
    Disconnected(String),
    /// Too much is waiting for this peer. Nothing was sent.
    Busy,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(text) => f.write_str(text),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("the call was cancelled"),
            Self::Disconnected(why) => write!(f, "disconnected: {why}"),
            Self::Busy => f.write_str("too many calls are waiting; try again when they have ended"),
        }
    }
}

/// A call that takes answers until it is dropped.
pub struct Pending<'a> {
    pub(super) line: &'a Line,
    /// Its number on the wire.
    pub id: u64,
}

impl Pending<'_> {
    /// Sends a further message of this call, unless the call is over before that message's turn.
    pub fn send(&self, message: &Value) -> Result<(), Failure> {
        self.line.enqueue(Some(self.id), message)
    }

    /// Waits for the next answer. One that came before the connection ended still counts.
    pub fn wait(&self, deadline: Instant, cancel: &Cancel) -> Result<Value, Failure> {
        self.line.traffic.wait(deadline, cancel, |traffic| {
            let answer = traffic.calls.get_mut(&self.id).and_then(|answers| answers.pop_front());
            let ended = || traffic.why_ended.clone().map(|why| Err(Failure::Disconnected(why)));
            answer.map(|answer| answer.map_err(Failure::Refused)).or_else(ended)
        })?
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut traffic = lock(&self.line.traffic.value);
        traffic.calls.remove(&self.id);
        traffic.queue.retain(|(call, _)| *call != Some(self.id));
    }
}
