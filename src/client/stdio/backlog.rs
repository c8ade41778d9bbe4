//! The lines that wait for a server to read.
//!
//! Invariant: a request can be taken back until its first byte has left, and not after.

use std::collections::VecDeque;

use crate::error::Result;
use crate::protocol::Id;

/// How much may wait for a server that does not read.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    /// Each with its ID, if it is a request.
    lines: VecDeque<(Option<Id>, String)>,
    bytes: usize,
    /// How much of the first has left.
    sent: usize,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn push(&mut self, id: Option<&Id>, line: &str) -> Result<()> {
        if !self.is_empty() && self.bytes + line.len() > MAX_BYTES {
            bail!("the server is not reading its input, so nothing was sent; try again later");
        }
        self.bytes += line.len();
        self.lines.push_back((id.cloned(), line.into()));
        Ok(())
    }

    /// Takes out the first line, for a writer that sends it whole.
    pub fn pop(&mut self) -> Option<String> {
        self.remove(0)
    }

    /// What has yet to leave of the first line.
    pub fn unsent(&self) -> Option<&[u8]> {
        self.lines.front().map(|(_, line)| &line.as_bytes()[self.sent..])
    }

    /// Notes that `count` of those bytes have left.
    pub fn advance(&mut self, count: usize) {
        self.sent += count;
        if self.unsent().is_some_and(<[u8]>::is_empty) {
            self.sent = 0;
            self.pop();
        }
    }

    /// Says whether the request could be taken back.
    pub fn withdraw(&mut self, id: &Id) -> bool {
        let index = self.lines.iter().position(|(queued, _)| queued.as_ref() == Some(id));
        index.filter(|index| *index > 0 || self.sent == 0).and_then(|index| self.remove(index)).is_some()
    }

    fn remove(&mut self, index: usize) -> Option<String> {
        let (_, line) = self.lines.remove(index)?;
        self.bytes -= line.len();
        Some(line)
    }
}
