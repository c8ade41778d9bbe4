//! The server's end of HTTP/1.1: requests in, answers and event streams out.
//!
//! `ureq-proto` judges the syntax and the framing; this module adds the socket, the limits and the deadlines.

mod request;
mod response;

pub use request::{Connection, Request};
pub use response::Responder;
pub use ureq_proto::http::{HeaderMap, Method, StatusCode, header};

/// Why a request is not served.
#[derive(Debug)]
pub struct Refusal {
    /// The status to answer with.
    pub status: StatusCode,
    /// The cause and the next step. It never quotes the request's path or credentials.
    pub reason: String,
}

impl Refusal {
    /// A refusal with this status and text.
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }
}

/// Whether a `Content-Type` value names `media_type`, whatever its case and parameters.
pub fn is_media_type(value: &str, media_type: &str) -> bool {
    value.split(';').next().is_some_and(|named| named.trim().eq_ignore_ascii_case(media_type))
}
