//! Cuts what an editor sends into JSON arrays, which need no line feed between them.
//!
//! Invariant: each byte is scanned once, and a byte that no JSON can have there is reported as it arrives.

use std::io::{BufRead, BufReader, Read};

use serde_json::Value;

use crate::error::{Context, Result};

const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// The messages of one editor.
pub struct Messages<R>(BufReader<R>);

#[derive(Default)]
struct Scanner {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl<R: Read> Messages<R> {
    pub fn new(source: R) -> Self {
        Self(BufReader::with_capacity(64 << 10, source))
    }

    /// The next message, or why there will be no more. Bytes that are not UTF-8 become U+FFFD.
    pub fn read(&mut self) -> Result<Value> {
        let (mut message, mut scanner) = (Vec::new(), Scanner::default());
        loop {
            let arrived = self.0.fill_buf().context(|| "the connection failed")?;
            if arrived.is_empty() {
                bail!("the connection was closed");
            }
            let end = scanner.find_end(arrived)?;
            let taken = end.unwrap_or(arrived.len());
            message.extend_from_slice(&arrived[..taken]);
            self.0.consume(taken);
            if message.len() > MAX_MESSAGE_BYTES {
                bail!("it sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20);
            }
            if end.is_some() {
                return serde_json::from_str(&String::from_utf8_lossy(&message)).context(|| "it sent invalid JSON");
            }
        }
    }
}

impl Scanner {
    /// How many of `bytes` complete the message, if they do.
    fn find_end(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        for (index, &byte) in bytes.iter().enumerate() {
            match byte {
                b'\n' if self.in_string => bail!("it sent invalid JSON: a line ends within a string"),
                _ if self.after_backslash => self.after_backslash = false,
                _ if self.in_string => (self.in_string, self.after_backslash) = (byte != b'"', byte == b'\\'),
                b' ' | b'\t' | b'\r' | b'\n' => {}
                b'[' => self.depth += 1,
                _ if self.depth == 0 => bail!("it sent invalid JSON: a message must be an array"),
                b'{' => self.depth += 1,
                b']' | b'}' if self.depth == 1 => return Ok(Some(index + 1)),
                b']' | b'}' => self.depth -= 1,
                b'"' => self.in_string = true,
                _ if b",:0123456789+-.Etruefalsn".contains(&byte) => {}
                _ => bail!("it sent invalid JSON: unexpected {}", byte.escape_ascii()),
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn messages_may_touch_and_arrive_in_any_pieces() {
        let stream: &[u8] = b"[1,\"]\\\\\"][2,{\"a\":\"\\\"[\xff\"}]\r\n[null]";
        for (first, second) in (0..stream.len()).map(|at| stream.split_at(at)) {
            let mut messages = Messages::new(first.chain(second));
            let all: Vec<_> = std::iter::from_fn(|| messages.read().ok()).collect();
            assert_eq!(all, [json!([1, "]\\"]), json!([2, {"a": "\"[\u{fffd}"}]), json!([null])]);
        }
    }
}
