//! What the client needs of a way to a server.
//!
//! Invariant: a transport moves whole messages, and says of each failure whether the server may have acted.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use crate::error::Result;
use crate::protocol::{Id, Message, Revision, RpcError};
use crate::sys::cancel::Cancel;

/// A server's result as written, or its error.
pub type Answer = Result<Box<RawValue>, RpcError>;

/// One message on its way to a server.
pub struct Outgoing<'a> {
    /// The whole message, ending in a line feed.
    pub line: &'a str,
    /// The revision that it is written in.
    pub revision: Revision,
    /// Its method; empty for a response.
    pub method: &'a str,
}

/// How long to wait for an answer.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    /// When to give up.
    pub deadline: Option<Instant>,
    /// Gives up early.
    pub cancel: &'a Cancel,
}

impl Patience<'_> {
    /// Sleeps, but no longer than the answer is wanted.
    pub fn pause(self, time: Duration) {
        let (wake, woken) = mpsc::channel::<()>();
        let _hook = self.cancel.on_cancel(move || drop(wake));
        let left = self.deadline.map_or(time, |end| end.saturating_duration_since(Instant::now()));
        woken.recv_timeout(time.min(left)).ok();
    }
}

/// Moves messages to one server and back.
pub trait Transport: Send + Sync {
    /// Sends the request `id` and waits for its answer. What the server sends about it meanwhile goes to `events`.
    fn exchange(
        &self,
        id: &Id,
        request: &Outgoing,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer>;

    /// Sends a notification or a response.
    fn send(&self, message: &Outgoing) -> Result<()>;

    /// Passes what a 2025 server says unasked to `events`, until its stream for that ends or `cancel` is set.
    /// Returns false if there is no such stream.
    fn follow(&self, _revision: Revision, _cancel: &Cancel, _events: &mut dyn FnMut(Message)) -> Result<bool> {
        Ok(false)
    }

    /// Set when nobody waits any more for the answer to the server's request `id`, which `events` is handling.
    fn withdrawal(&self, _id: &Id) -> Cancel {
        Cancel::default()
    }

    /// Whether revision 2024-11-05 has this transport.
    fn serves_2024(&self) -> bool {
        false
    }

    /// Whether the server is known to be gone.
    fn is_closed(&self) -> bool {
        false
    }

    /// Ends a connection that lasts, and waits for that. A process gets `grace` to end by itself.
    fn close(&self, _grace: Duration) {}
}
