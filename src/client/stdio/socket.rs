//! The way to a server that has dialled in.
//!
//! Invariant: no caller waits for the server to read, so a request that has not left can still be taken back.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::router::{Wire, check_room};
use crate::error::{Context, Result};
use crate::net::stream::Stream;
use crate::protocol::Id;
use crate::sys::{lock, threads};

/// A line of this size fits into any socket that has room.
const SHORT_LINE_BYTES: usize = 2048;

pub(super) struct Socket {
    stream: Arc<Stream>,
    backlog: Arc<Mutex<Backlog>>,
}

#[derive(Default)]
struct Backlog {
    lines: VecDeque<(Option<Id>, String)>,
    bytes: usize,
    has_writer: bool,
}

impl Backlog {
    fn remove(&mut self, index: usize) -> Option<String> {
        let (_, line) = self.lines.remove(index)?;
        self.bytes -= line.len();
        Some(line)
    }
}

impl Socket {
    pub fn new(stream: Arc<Stream>) -> Self {
        Self { stream, backlog: Arc::default() }
    }

    fn start_writer(&self) -> Result<()> {
        let (stream, backlog) = (self.stream.clone(), self.backlog.clone());
        let next = move || {
            let mut backlog = lock(&backlog);
            backlog.has_writer = !backlog.lines.is_empty();
            backlog.remove(0)
        };
        // A failed write ends the connection, and that tells the callers.
        let write = move || std::iter::from_fn(next).for_each(|line| drop(stream.send(line.as_bytes())));
        threads::spawn("writer", write).context(|| "nothing was sent")
    }
}

impl Wire for Socket {
    fn write(&self, id: Option<&Id>, line: &str) -> Result<()> {
        let mut backlog = lock(&self.backlog);
        if backlog.has_writer {
            check_room(backlog.bytes, line)?;
        } else if line.len() <= SHORT_LINE_BYTES && self.stream.has_room() {
            return self.stream.send(line.as_bytes()).context(|| "the connection to the server failed");
        } else {
            self.start_writer()?;
            backlog.has_writer = true;
        }
        backlog.bytes += line.len();
        backlog.lines.push_back((id.cloned(), line.into()));
        Ok(())
    }

    fn withdraw(&self, id: &Id) -> bool {
        let mut backlog = lock(&self.backlog);
        let index = backlog.lines.iter().position(|(queued, _)| queued.as_ref() == Some(id));
        index.and_then(|index| backlog.remove(index)).is_some()
    }

    fn close(&self, _: Duration) {
        self.stream.shut(Shutdown::Both);
    }
}
