//! Reads requests from a connection.
//!
//! Invariant: a peer can make us hold only what it has really sent, within a size limit and a deadline.

use super::{HeaderMap, Method, Refusal, Responder, StatusCode, header};
use crate::net::stream::Stream;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use ureq_proto::http::{self, Version};
use ureq_proto::server::{RecvRequestResult, Reply};

/// The most that a request line and its headers may take together.
const MAX_HEAD_BYTES: usize = 32 * 1024;

/// How long a head may take from its first byte, and how long a body may pause.
const STALL_LIMIT: Duration = Duration::from_secs(10);

/// How long a body may take in all.
const BODY_LIMIT: Duration = Duration::from_secs(300);

/// Holds a usual request whole, so that it takes one read.
const FIRST_BUFFER_BYTES: usize = 4096;

/// A connection between or during requests.
pub struct Connection {
    stream: Arc<Stream>,
    buffer: Vec<u8>,
    /// The part of `buffer` that has arrived and is not yet used.
    unread: std::ops::Range<usize>,
}

/// A request whose head has been read.
pub struct Request {
    head: http::Request<()>,
    /// Present until the body has been read.
    body: Option<RecvRequestResult>,
}

impl Connection {
    /// Starts reading `stream`.
    pub fn new(stream: Arc<Stream>) -> Self {
        Self { stream, buffer: vec![0; FIRST_BUFFER_BYTES], unread: 0..0 }
    }

    /// Waits for the first byte of the next message, without using it. `None` if none came within `limit`.
    pub fn first_byte(&mut self, limit: Duration) -> Option<u8> {
        if self.unread.is_empty() {
            self.fill(limit).ok()?;
        }
        self.unread().first().copied()
    }

    /// Reads the next request's head.
    pub fn read_head(&mut self) -> Result<Request, Refusal> {
        let malformed = |cause| match cause {
            ureq_proto::Error::HttpParseTooManyHeaders => head_too_large(),
            cause => Refusal::new(StatusCode::BAD_REQUEST, format!("this is not a valid HTTP/1.1 request: {cause}")),
        };
        let mut reply = Reply::new().map_err(malformed)?;
        // A body is framed alike under every method; one that was skipped would be taken for the next request.
        reply.force_recv_body();
        let start = Instant::now();
        loop {
            if let (used, Some(head)) = reply.try_request(self.unread()).map_err(malformed)? {
                self.unread.start += used;
                let hosts = head.headers().get_all(header::HOST).iter().count();
                if hosts > 1 || (hosts == 0 && head.version() != Version::HTTP_10) {
                    return Err(Refusal::new(StatusCode::BAD_REQUEST, "a request needs exactly one Host header"));
                }
                let body = reply.proceed().filter(|next| !matches!(next, RecvRequestResult::ProvideResponse(_)));
                return Ok(Request { head, body });
            }
            if self.unread.len() >= MAX_HEAD_BYTES {
                return Err(head_too_large());
            }
            self.fill(STALL_LIMIT.saturating_sub(start.elapsed())).map_err(incomplete)?;
        }
    }

    /// Reads the body of `request`, which may have `max_bytes`.
    pub fn read_body(&mut self, request: &mut Request, max_bytes: usize) -> Result<Vec<u8>, Refusal> {
        let too_large = || {
            let reason = format!("the request body is over the limit of {max_bytes} bytes; send less at a time");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
        };
        let malformed = |cause| Refusal::new(StatusCode::BAD_REQUEST, format!("the body's framing is broken: {cause}"));
        if request.header("expect").is_some_and(|expected| !expected.eq_ignore_ascii_case("100-continue")) {
            return Err(Refusal::new(StatusCode::EXPECTATION_FAILED, "only Expect: 100-continue is supported"));
        }
        let declared = request.header("content-length").and_then(|length| length.parse::<u64>().ok());
        if declared.is_some_and(|length| length > max_bytes as u64) {
            return Err(too_large());
        }
        let mut reply = match request.body.take() {
            Some(RecvRequestResult::RecvBody(reply)) => reply,
            Some(RecvRequestResult::Send100(reply)) => {
                let mut go_on = [0; 64];
                let (length, reply) = reply.accept(&mut go_on).map_err(malformed)?;
                self.stream.send(&go_on[..length]).map_err(incomplete)?;
                reply
            }
            _ => return Ok(Vec::new()),
        };
        let (start, mut body, mut framing) = (Instant::now(), Vec::new(), 0);
        while !reply.is_ended() {
            let had = body.len();
            body.resize(had + self.unread.len(), 0);
            let (used, decoded) = reply.read(self.unread(), &mut body[had..]).map_err(malformed)?;
            body.truncate(had + decoded);
            self.unread.start += used;
            framing += used - decoded;
            if body.len().max(framing) > max_bytes {
                return Err(too_large());
            }
            if used == 0 && self.unread.len() >= MAX_HEAD_BYTES {
                return Err(Refusal::new(StatusCode::BAD_REQUEST, "a chunk's size line or a trailer does not end"));
            }
            if used == 0 {
                self.fill(STALL_LIMIT.min(BODY_LIMIT.saturating_sub(start.elapsed()))).map_err(incomplete)?;
            }
        }
        Ok(body)
    }

    /// Reads a line of up to `max_bytes`, without its ending, for a peer that does not speak HTTP.
    pub fn read_line(&mut self, max_bytes: usize, limit: Duration) -> io::Result<Vec<u8>> {
        let start = Instant::now();
        loop {
            let window = &self.unread()[..self.unread.len().min(max_bytes)];
            if let Some(end) = memchr::memchr(b'\n', window) {
                let line = window[..end].trim_ascii_end().to_vec();
                self.unread.start += end + 1;
                return Ok(line);
            }
            if window.len() == max_bytes {
                return Err(io::Error::new(ErrorKind::InvalidData, format!("it is longer than {max_bytes} bytes")));
            }
            self.fill(limit.saturating_sub(start.elapsed()))?;
        }
    }

    /// What has arrived and is not yet used. Whoever takes the connection over starts with it.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// The way to answer `request`, or whatever came in place of one.
    pub fn responder(&self, request: Option<&Request>) -> Responder {
        Responder::new(self.stream.clone(), request)
    }

    /// Reads at least one more byte.
    fn fill(&mut self, limit: Duration) -> io::Result<()> {
        if self.unread.end == self.buffer.len() {
            self.buffer.resize(MAX_HEAD_BYTES.min(2 * self.buffer.len()), 0);
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        match self.stream.read_within(&mut self.buffer[self.unread.end..], Some(limit))? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => self.unread.end += count,
        }
        Ok(())
    }
}

fn head_too_large() -> Refusal {
    let most_headers = ureq_proto::server::MAX_REQUEST_HEADERS;
    let reason = format!("the request's head is over the limit of {MAX_HEAD_BYTES} bytes or {most_headers} headers");
    Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason)
}

fn incomplete(cause: io::Error) -> Refusal {
    match cause.kind() {
        ErrorKind::TimedOut => Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request came too slowly; send it again"),
        _ => Refusal::new(StatusCode::BAD_REQUEST, format!("the request was cut short: {cause}")),
    }
}

impl Request {
    /// The method.
    pub fn method(&self) -> &Method {
        self.head.method()
    }

    /// The path as sent, without the query. It may hold a token.
    pub fn path(&self) -> &str {
        self.head.uri().path()
    }

    /// The query as sent, or nothing.
    pub fn query(&self) -> &str {
        self.head.uri().query().unwrap_or_default()
    }

    /// All headers.
    pub fn headers(&self) -> &HeaderMap {
        self.head.headers()
    }

    /// The value of the header `name`, in lower case. One that is repeated or not ASCII reads as U+FFFD, which
    /// equals nothing that a caller looks for: a proxy before us may have believed the other one.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut values = self.headers().get_all(name).into_iter();
        let first = values.next()?.to_str().ok();
        Some(first.filter(|_| values.next().is_none()).unwrap_or("\u{FFFD}"))
    }

    /// The items of a header that is a comma-separated list.
    pub fn list(&self, name: header::HeaderName) -> impl Iterator<Item = &str> {
        let values = self.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).map(str::trim)
    }

    /// Whether a body was announced and [`Connection::read_body`] has not started on it.
    pub fn has_unread_body(&self) -> bool {
        self.body.is_some()
    }

    pub(super) fn is_http_10(&self) -> bool {
        self.head.version() == Version::HTTP_10
    }

    pub(super) fn wants_keep_alive(&self) -> bool {
        let says = |word| self.list(header::CONNECTION).any(|item| item.eq_ignore_ascii_case(word));
        !says("close") && (!self.is_http_10() || says("keep-alive"))
    }
}
