//! Server-sent events: writing one, and reading a stream of them.
//!
//! Invariant: a reader never holds more than its limit, and drops an event that the stream did not finish.

use std::io::{self, BufRead, ErrorKind};
use std::mem;
use std::time::Duration;

/// The `Content-Type` of an event stream.
pub const MEDIA_TYPE: &str = "text/event-stream";

/// Bytes that every reader skips.
pub const COMMENT: &[u8] = b":\n\n";

/// One `message` event that carries `data`. Each line break in it arrives as a line feed.
pub fn encode(data: &[u8]) -> Vec<u8> {
    let mut event = Vec::with_capacity(data.len() + 32);
    event.extend_from_slice(b"event: message\n");
    for line in data.trim_ascii_end().split(|byte| matches!(byte, b'\r' | b'\n')) {
        event.extend_from_slice(b"data: ");
        event.extend_from_slice(line);
        event.push(b'\n');
    }
    event.push(b'\n');
    event
}

/// Reads the `message` events of a stream.
pub struct Reader<R> {
    input: R,
    max_bytes: usize,
    after_carriage_return: bool,
    /// The id of the last complete event that had one, from which a broken stream can be resumed.
    pub last_id: Option<String>,
    /// How long the server wants a client to wait before resuming.
    pub retry: Option<Duration>,
}

impl<R: BufRead> Reader<R> {
    /// A reader of events whose data has up to `max_bytes`.
    pub fn new(input: R, max_bytes: usize) -> Self {
        Self { input, max_bytes, after_carriage_return: false, last_id: None, retry: None }
    }

    /// The data of the next message that has any, or `None` at the end of the stream.
    pub fn next_message(&mut self) -> io::Result<Option<Vec<u8>>> {
        let (mut data, mut id, mut is_message) = (Vec::new(), None, true);
        while let Some(line) = self.next_line(self.max_bytes.saturating_sub(data.len()) + "data: ".len())? {
            let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&line);
            if line.is_empty() {
                self.last_id = id.take().or(self.last_id.take());
                data.pop();
                if mem::replace(&mut is_message, true) && !data.is_empty() {
                    return Ok(Some(data));
                }
                data.clear();
                continue;
            }
            let (field, value) =
                memchr::memchr(b':', line).map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
            let value = value.strip_prefix(b" ").unwrap_or(value);
            match field {
                b"data" if data.len() + value.len() > self.max_bytes => return Err(self.too_large()),
                b"data" => {
                    data.extend_from_slice(value);
                    data.push(b'\n');
                }
                b"event" => is_message = matches!(value, b"" | b"message"),
                b"id" => id = Some(String::from_utf8_lossy(value).into_owned()),
                b"retry" => {
                    let asked = String::from_utf8_lossy(value).parse().ok();
                    self.retry = asked.map(Duration::from_millis).or(self.retry);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// A line may end in CR, LF or both.
    fn next_line(&mut self, max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let arrived = self.input.fill_buf()?;
            let Some(&first) = arrived.first() else { return Ok(None) };
            if mem::take(&mut self.after_carriage_return) && first == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', arrived);
            let length = end.unwrap_or(arrived.len());
            if line.len() + length > max_bytes {
                return Err(self.too_large());
            }
            line.extend_from_slice(&arrived[..length]);
            self.after_carriage_return = arrived.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }

    fn too_large(&self) -> io::Error {
        io::Error::new(ErrorKind::InvalidData, format!("an event is over the limit of {} bytes", self.max_bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::BufReader;

    fn messages(stream: &str, piece: usize) -> io::Result<Vec<String>> {
        let mut reader = Reader::new(BufReader::with_capacity(piece, stream.as_bytes()), 20);
        std::iter::from_fn(|| reader.next_message().transpose())
            .map(|data| Ok(String::from_utf8(data?).unwrap()))
            .collect()
    }

    #[test]
    fn events_are_read_however_lines_end_and_bytes_arrive() {
        let stream =
            "\u{FEFF}data:a\ndata:  b\n\n: note\n\nid: 1\ndata:\n\nevent: other\ndata: c\n\ndata: d\n\ndata: cut\n";
        for ending in ["\n", "\r\n", "\r"] {
            for piece in 1..9 {
                assert_eq!(messages(&stream.replace('\n', ending), piece).unwrap(), ["a\n b", "d"]);
            }
        }
    }

    #[test]
    fn data_cannot_end_its_own_event() {
        let event = String::from_utf8(encode(b"a\n\nid: 9\rb")).unwrap();
        assert_eq!(messages(&event, 64).unwrap(), ["a\n\nid: 9\nb"]);
    }

    #[test]
    fn an_endless_line_or_event_is_an_error() {
        assert!(messages(&"x".repeat(99), 8).is_err());
        assert!(messages(&"data\n".repeat(99), 8).is_err());
        assert_eq!(messages(&format!("data: {}\n\n", "x".repeat(20)), 8).unwrap().len(), 1);
    }
}
