//! Limits the memory that the bodies of all requests take together.
//!
//! Invariant: room for a large body is set aside before any of it is read, so one that has begun can finish.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::net::http::{Connection, Refusal, Request, StatusCode};
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::sys::lock;

const MAX_TOTAL_BYTES: usize = 256 << 20;

/// A body up to this size is not counted, so that ordinary calls and cancellations always get through.
const SMALL_BYTES: usize = 64 << 10;

/// How long a request waits for room.
const ROOM_LIMIT: Duration = Duration::from_secs(2);

/// The bytes that are set aside.
#[derive(Default)]
pub(super) struct Bodies {
    total: Mutex<usize>,
    freed: Condvar,
}

/// One request's part of them, until it is dropped.
pub(super) struct Room<'a> {
    bodies: &'a Bodies,
    bytes: usize,
}

impl Bodies {
    /// Reads the body of `request`. Keep its room until the request is answered.
    pub fn read(&self, connection: &mut Connection, request: &mut Request) -> Result<(Vec<u8>, Room<'_>), Refusal> {
        let declared = request.header("content-length").and_then(|length| length.parse().ok());
        let most = match declared.filter(|_| request.header("transfer-encoding").is_none()) {
            // It is refused unread.
            Some(length) if length > MAX_MESSAGE_BYTES => 0,
            Some(length) => length,
            None if request.has_unread_body() => MAX_MESSAGE_BYTES,
            None => 0,
        };
        let mut room = self.set_aside(counted(most))?;
        let body = connection.read_body(request, MAX_MESSAGE_BYTES)?;
        room.shrink_to(counted(body.len()));
        Ok((body, room))
    }

    fn set_aside(&self, bytes: usize) -> Result<Room<'_>, Refusal> {
        if bytes > 0 {
            let is_full = |total: &mut usize| *total + bytes > MAX_TOTAL_BYTES;
            let waited = self.freed.wait_timeout_while(lock(&self.total), ROOM_LIMIT, is_full);
            let (mut total, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                let reason = "the server is busy with too many large requests; try again shortly";
                return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason));
            }
            *total += bytes;
        }
        Ok(Room { bodies: self, bytes })
    }
}

fn counted(bytes: usize) -> usize {
    if bytes > SMALL_BYTES { bytes } else { 0 }
}

impl Room<'_> {
    fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            *lock(&self.bodies.total) -= self.bytes - bytes;
            self.bytes = bytes;
            self.bodies.freed.notify_all();
        }
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
