//! Writes the answer to one request: a whole body, or an event stream.
//!
//! Invariant: a small answer is one write, and nothing follows the end of an answer.

use super::{Method, Request, StatusCode};
use crate::net::events;
use crate::net::stream::Stream;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

/// A longer body gets a write of its own, which is cheaper than copying it behind the head.
const MAX_COPIED_BYTES: usize = 64 * 1024;

/// The answer to one request.
pub struct Responder {
    stream: Arc<Stream>,
    headers: Vec<u8>,
    http_10: bool,
    head_only: bool,
    keep_alive: bool,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Unanswered,
    Streaming,
    Ended,
}

impl Responder {
    pub(super) fn new(stream: Arc<Stream>, request: Option<&Request>) -> Self {
        Self {
            stream,
            headers: Vec::with_capacity(128),
            http_10: request.is_some_and(Request::is_http_10),
            head_only: request.is_some_and(|request| request.method() == Method::HEAD),
            keep_alive: request.is_some_and(Request::wants_keep_alive),
            state: State::Unanswered,
        }
    }

    /// Adds a header to the answer. A control character in `value` becomes a space.
    pub fn header(&mut self, name: &'static str, value: impl Display) -> &mut Self {
        let start = self.headers.len();
        let _ = write!(self.headers, "{name}: {value}");
        self.headers[start..].iter_mut().filter(|byte| byte.is_ascii_control()).for_each(|byte| *byte = b' ');
        self.headers.extend_from_slice(b"\r\n");
        self
    }

    /// Makes this the last answer on the connection.
    pub fn then_close(&mut self) -> &mut Self {
        self.keep_alive = false;
        self
    }

    /// Whether the answer is complete and another request may follow it.
    pub fn leaves_connection_open(&self) -> bool {
        self.keep_alive && self.state == State::Ended
    }

    /// Whether an event stream was started and has not ended.
    pub fn is_streaming(&self) -> bool {
        self.state == State::Streaming
    }

    /// Answers with a whole body. `content_type` is left out if the body is empty.
    pub fn send(&mut self, status: StatusCode, content_type: &str, body: &[u8]) -> io::Result<()> {
        if self.state != State::Unanswered {
            return Err(ErrorKind::NotConnected.into());
        }
        if !body.is_empty() {
            self.header("Content-Type", content_type);
        }
        if status != StatusCode::NO_CONTENT {
            self.header("Content-Length", body.len());
        }
        let body = if self.head_only { &[] } else { body };
        let (copied, rest) = body.split_at(if body.len() > MAX_COPIED_BYTES { 0 } else { body.len() });
        let mut wire = self.head(status, copied.len());
        wire.extend_from_slice(copied);
        self.state = State::Ended;
        self.write(&wire)?;
        if rest.is_empty() { Ok(()) } else { self.write(rest) }
    }

    /// Sends one event, starting the event stream if need be.
    pub fn send_event(&mut self, data: &[u8]) -> io::Result<()> {
        self.stream_out(&events::encode(data), State::Streaming)
    }

    /// Sends a comment, starting the event stream if need be. It keeps proxies from giving up on a quiet stream.
    pub fn send_comment(&mut self) -> io::Result<()> {
        self.stream_out(events::COMMENT, State::Streaming)
    }

    /// Ends the event stream, after one last event if there is one.
    pub fn end_events(&mut self, last: Option<&[u8]>) -> io::Result<()> {
        self.stream_out(&last.map(events::encode).unwrap_or_default(), State::Ended)
    }

    /// Whether a short write would go out without waiting for the peer.
    pub fn has_room(&self) -> bool {
        self.stream.has_room()
    }

    fn stream_out(&mut self, text: &[u8], next: State) -> io::Result<()> {
        let mut wire = match self.state {
            State::Unanswered => self.stream_head(text.len()),
            State::Streaming => Vec::with_capacity(text.len() + 32),
            State::Ended => return Err(ErrorKind::NotConnected.into()),
        };
        if self.http_10 {
            wire.extend_from_slice(text);
        } else {
            let last_chunk = (next == State::Ended).then_some(&b""[..]);
            for chunk in Some(text).filter(|text| !text.is_empty()).into_iter().chain(last_chunk) {
                write!(wire, "{:x}\r\n", chunk.len())?;
                wire.extend_from_slice(chunk);
                wire.extend_from_slice(b"\r\n");
            }
        }
        self.state = next;
        self.write(&wire)
    }

    fn stream_head(&mut self, room: usize) -> Vec<u8> {
        // The second header keeps nginx from holding events back.
        self.header("Content-Type", events::MEDIA_TYPE).header("X-Accel-Buffering", "no");
        // HTTP/1.0, which nginx speaks by default, has no chunks: the stream ends with the connection.
        match self.http_10 {
            true => self.then_close(),
            false => self.header("Transfer-Encoding", "chunked"),
        };
        self.head(StatusCode::OK, room + 32)
    }

    fn head(&self, status: StatusCode, room: usize) -> Vec<u8> {
        let connection = match (self.keep_alive, self.http_10) {
            (false, _) => "Connection: close\r\n",
            (true, true) => "Connection: keep-alive\r\n",
            (true, false) => "",
        };
        let phrase = status.canonical_reason().unwrap_or_default();
        let mut wire = Vec::with_capacity(128 + self.headers.len() + room);
        for part in ["HTTP/1.1 ", status.as_str(), " ", phrase, "\r\nCache-Control: no-store\r\n", connection] {
            wire.extend_from_slice(part.as_bytes());
        }
        wire.extend_from_slice(&self.headers);
        wire.extend_from_slice(b"\r\n");
        wire
    }

    fn write(&mut self, wire: &[u8]) -> io::Result<()> {
        self.stream.send(wire).inspect_err(|_| (self.keep_alive, self.state) = (false, State::Ended))
    }
}
