//! The way to a server that has dialled in.
//!
//! Invariant: no caller waits for the server to read, so a request that has not left can still be taken back.

use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::backlog::Backlog;
use super::router::Wire;
use crate::error::{Context, Result};
use crate::net::stream::Stream;
use crate::protocol::Id;
use crate::sys::{lock, threads};

/// A line of this size fits into any socket that has room.
const SHORT_LINE_BYTES: usize = 2048;

pub(super) struct Socket {
    stream: Arc<Stream>,
    outbox: Arc<Mutex<Outbox>>,
}

#[derive(Default)]
struct Outbox {
    backlog: Backlog,
    has_writer: bool,
}

impl Socket {
    pub fn new(stream: Arc<Stream>) -> Self {
        Self { stream, outbox: Arc::default() }
    }

    fn start_writer(&self) -> Result<()> {
        let (stream, outbox) = (self.stream.clone(), self.outbox.clone());
        let next = move || {
            let mut outbox = lock(&outbox);
            outbox.has_writer = !outbox.backlog.is_empty();
            outbox.backlog.pop()
        };
        // A failed write ends the connection, and that tells the callers.
        let write = move || std::iter::from_fn(next).for_each(|line| drop(stream.send(line.as_bytes())));
        threads::spawn("writer", write).context(|| "nothing was sent")
    }
}

impl Wire for Socket {
    fn write(&self, id: Option<&Id>, line: &str) -> Result<()> {
        let mut outbox = lock(&self.outbox);
        if !outbox.has_writer {
            if line.len() <= SHORT_LINE_BYTES && self.stream.has_room() {
                return self.stream.send(line.as_bytes()).context(|| "the connection to the server failed");
            }
            self.start_writer()?;
            outbox.has_writer = true;
        }
        outbox.backlog.push(id, line)
    }

    fn withdraw(&self, id: &Id) -> bool {
        lock(&self.outbox).backlog.withdraw(id)
    }

    fn close(&self, _: Duration) {
        self.stream.shut(Shutdown::Both);
    }
}
