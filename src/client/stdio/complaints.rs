//! A server's error output: passed on line by line, with the last lines kept to explain its end.
//!
//! Invariant: every line is escaped and cut, so memory is bounded whatever the server writes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;

use super::Observer;
use crate::text::escape;

/// How many lines of error output explain a server's end, and how long each line may be.
const LAST_LINES: usize = 8;
const MAX_LINE_BYTES: usize = 2000;

#[derive(Default)]
pub(super) struct Complaints {
    unfinished: Vec<u8>,
    last: VecDeque<String>,
}

impl Complaints {
    /// Returns how many bytes came, which is 0 at the end.
    pub fn read(&mut self, mut pipe: &File, observer: &dyn Observer) -> Option<usize> {
        let mut bytes = [0; 8192];
        let length = pipe.read(&mut bytes).ok()?;
        for piece in bytes[..length].split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(piece.iter().take(MAX_LINE_BYTES - self.unfinished.len()));
            if piece.ends_with(b"\n") {
                self.finish_line(observer);
            }
        }
        Some(length)
    }

    fn finish_line(&mut self, observer: &dyn Observer) {
        let line = escape::block(String::from_utf8_lossy(&self.unfinished).trim_end());
        self.unfinished.clear();
        if !line.is_empty() {
            observer.remarked(&line);
            self.last.truncate(4 * LAST_LINES);
            self.last.push_front(line);
        }
    }

    /// The frames of a stack trace would crowd out the message above them.
    pub fn last_words(mut self, observer: &dyn Observer) -> String {
        self.finish_line(observer);
        let telling = self.last.iter().map(|line| line.trim()).filter(|line| !line.starts_with("at "));
        let mut lines: Vec<_> = telling.take(LAST_LINES).map(|line| escape::shortened(line, 300)).collect();
        lines.reverse();
        lines.join(" | ")
    }
}
