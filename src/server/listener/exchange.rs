//! The answer to one request while it is worked on, shared by the threads that may add to it or end it.
//!
//! Invariant: an answer is plain JSON unless something had to be sent before the reply.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::net::events;
use crate::net::http::{Request, Responder, StatusCode, header, is_media_type};
use crate::protocol::{RpcError, code, wire};
use crate::server::Outlet;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

pub(super) const JSON: &str = "application/json";

/// A call that has taken this long is given an event stream, so that comments can keep proxies waiting.
const SLOW: Duration = Duration::from_secs(5);

pub(super) struct Exchange {
    /// Set when the peer hangs up.
    pub cancel: Cancel,
    responder: Mutex<Responder>,
    may_stream: AtomicBool,
    pub started: Instant,
}

impl Exchange {
    pub fn new(responder: Responder, request: &Request) -> Self {
        let accepts = request.list(header::ACCEPT).any(|accepted| is_media_type(accepted, events::MEDIA_TYPE));
        Self {
            cancel: Cancel::default(),
            responder: Mutex::new(responder),
            may_stream: accepts.into(),
            started: Instant::now(),
        }
    }

    /// Whether the client takes an event stream, and the route has one.
    pub fn may_stream(&self) -> bool {
        self.may_stream.load(Ordering::Relaxed)
    }

    /// Keeps the answer plain, whatever the client accepts.
    pub fn forbid_stream(&self) {
        self.may_stream.store(false, Ordering::Relaxed);
    }

    pub fn responder(&self) -> MutexGuard<'_, Responder> {
        lock(&self.responder)
    }

    /// Sends the reply. A failed write ends the connection and nothing else.
    pub fn reply(&self, status: StatusCode, json: &str) {
        let mut responder = self.responder();
        let _ = match responder.is_streaming() {
            true => responder.end_events(Some(json.as_bytes()).filter(|json| !json.is_empty())),
            false => responder.send(status, JSON, json.as_bytes()),
        };
    }

    /// Ends the answer to a request that gets no reply, unless it has ended.
    pub fn end(&self) {
        let mut responder = self.responder();
        let _ = if self.cancel.is_cancelled() && !responder.is_streaming() {
            // Only a peer that closed its sending half reads this, and must not take it for success.
            let why =
                "the call was cancelled, as the connection's sending half was closed; keep it open for the answer";
            let body = wire::error(None, &RpcError::new(code::INVALID_REQUEST, why));
            responder.then_close().send(StatusCode::BAD_REQUEST, JSON, body.as_bytes())
        } else if self.may_stream() {
            responder.end_events(None)
        } else {
            responder.send(StatusCode::NO_CONTENT, JSON, b"")
        };
    }

    /// Shows that a slow answer is still coming. It never waits.
    pub fn keep_alive(&self) {
        if self.may_stream() && self.started.elapsed() >= SLOW {
            if let Some(mut responder) = self.responder.try_lock().ok().filter(|responder| responder.has_room()) {
                let _ = responder.send_comment();
            }
        }
    }
}

impl Outlet for Exchange {
    fn send(&self, line: &str) -> bool {
        self.may_stream() && self.responder().send_event(line.as_bytes()).is_ok()
    }
}
