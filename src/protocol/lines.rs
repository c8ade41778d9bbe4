//! Cuts a byte stream into messages, one per line.
//!
//! Invariant: memory stays bounded however long a line is, and the line after an oversized one is read as usual.

use std::collections::HashMap;
use std::io::{self, Read};

use memchr::{memchr, memmem};
use serde_json::value::RawValue;

use super::{Id, Invalid, MAX_MESSAGE_BYTES, Packet};

const USUAL_CAPACITY: usize = 16 << 10;
/// An oversized message's ID is looked for this near to its ends.
const ID_REACH: usize = 512;

/// The bytes that have arrived and are no packet yet.
#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    start: usize,
    /// There is no line feed between `start` and here.
    searched: usize,
    end: usize,
    /// Set while the rest of an oversized line is dropped.
    skipping: Option<Skipping>,
    ended: bool,
}

struct Skipping {
    id_was_found: bool,
}

impl Lines {
    /// Reads once from `source`. Call it only after [`next_packet`](Self::next_packet) gave nothing.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.searched, self.end, self.start) = (self.searched - self.start, self.end - self.start, 0);
        }
        if self.end == self.buffer.len() {
            self.buffer.resize((self.end * 2).clamp(USUAL_CAPACITY, MAX_MESSAGE_BYTES + USUAL_CAPACITY), 0);
        }
        let length = source.read(&mut self.buffer[self.end..])?;
        self.end += length;
        self.ended = length == 0;
        Ok(())
    }

    /// Whether the source has ended. Packets may still be waiting.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether bytes are waiting that [`next_packet`](Self::next_packet) has not looked at.
    pub fn has_more(&self) -> bool {
        self.searched < self.end
    }

    /// The next complete packet. Blank lines are skipped, and the last line needs no line feed.
    pub fn next_packet(&mut self) -> Option<Packet> {
        loop {
            let line_end = match memchr(b'\n', &self.buffer[self.searched..self.end]) {
                Some(offset) => self.searched + offset,
                None if self.ended && self.start < self.end => self.end,
                None => return self.bound_unfinished_line(),
            };
            let line = &self.buffer[self.start..line_end];
            let packet = match self.skipping.take() {
                Some(Skipping { id_was_found: true }) => None,
                Some(Skipping { id_was_found: false }) => id_at_end(line).map(|id| too_long(Some(id))),
                None if line.len() > MAX_MESSAGE_BYTES => Some(too_long(id_at_start(line).or_else(|| id_at_end(line)))),
                None if line.trim_ascii().is_empty() => None,
                None => Some(Packet::parse(line)),
            };
            self.start = self.end.min(line_end + 1);
            self.searched = self.start;
            if self.start == self.end && self.buffer.len() > 16 * USUAL_CAPACITY {
                *self = Self { ended: self.ended, ..Self::default() };
            }
            if packet.is_some() {
                return packet;
            }
        }
    }

    fn bound_unfinished_line(&mut self) -> Option<Packet> {
        self.searched = self.end;
        let line = &self.buffer[self.start..self.end];
        let mut refusal = None;
        if self.skipping.is_none() && line.len() > MAX_MESSAGE_BYTES {
            let id = id_at_start(line);
            self.skipping = Some(Skipping { id_was_found: id.is_some() });
            refusal = Some(too_long(id));
        }
        if self.skipping.is_some() {
            self.start = self.end - line.len().min(ID_REACH);
        }
        refusal
    }
}

fn too_long(id: Option<Id>) -> Packet {
    let why = format!("a message may be {} MiB at most; send the data in parts", MAX_MESSAGE_BYTES >> 20);
    Packet::One(Err(Invalid::request(id, why)))
}

/// The `id` of the outermost object, if the members up to some comma make an object by themselves.
fn id_at_start(line: &[u8]) -> Option<Id> {
    memchr::memchr_iter(b',', &line[..ID_REACH]).find_map(|comma| id_in(&[&line[..comma], b"}"].concat()))
}

fn id_at_end(line: &[u8]) -> Option<Id> {
    let tail = &line[line.len().saturating_sub(ID_REACH)..];
    id_in(&[b"{", &tail[memmem::rfind(tail, b"\"id\"")?..]].concat())
}

fn id_in(object: &[u8]) -> Option<Id> {
    Id::parse(serde_json::from_slice::<HashMap<String, &RawValue>>(object).ok()?.get("id")?)
}

#[cfg(test)]
mod tests {
    use super::super::Message;
    use super::*;

    /// The method of each message, and the ID of each refusal.
    fn read(mut stream: &[u8], chunk: u64) -> Vec<String> {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        while !lines.has_ended() {
            lines.fill(Read::take(&mut stream, chunk)).unwrap();
            assert!(lines.buffer.len() <= MAX_MESSAGE_BYTES + USUAL_CAPACITY);
            seen.extend(std::iter::from_fn(|| lines.next_packet()).map(|packet| match packet {
                Packet::One(Ok(Message::Notification { method, .. })) => method,
                Packet::One(Err(invalid)) => invalid.id.map_or("?".into(), |id| id.to_string()),
                other => panic!("{other:?}"),
            }));
        }
        seen
    }

    #[test]
    fn chunks_and_line_ends_do_not_matter() {
        let stream = "\u{FEFF}{\"jsonrpc\":\"2.0\",\"method\":\"a\"}\r\n\n \nx\n{\"jsonrpc\":\"2.0\",\"method\":\"b\"}";
        for chunk in 1..80 {
            assert_eq!(read(stream.as_bytes(), chunk), ["a", "?", "b"]);
        }
    }

    #[test]
    fn an_oversized_request_is_refused_by_its_own_id() {
        let params = format!(r#""params":{{"id":0,"text":"{}","id":0}}"#, "x".repeat(MAX_MESSAGE_BYTES + (1 << 20)));
        let stream =
            format!("{{\"id\":7,{params}}}\n{{{params},\"id\":8}}\n{{\"jsonrpc\":\"2.0\",\"method\":\"a\"}}\n");
        assert_eq!(read(stream.as_bytes(), 65536), ["7", "?", "8", "a"]);
    }
}
