//! Hands a connection that is not MCP over HTTP to the program: an editor, a browser tab or a reverse server.
//!
//! Invariant: the program sees a guest only after its token was found to be the connect user's.

use std::io::{self, Cursor, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Listener;
use super::admission::{self, Route, WRONG_TOKEN};
use super::connection::OPENING_LIMIT;
use super::links::Link;
use crate::config::credentials::Holder;
use crate::error::Result;
use crate::net::http::{Connection, Method, Refusal, Request, StatusCode, header};
use crate::net::stream::Stream;

const MAX_HELLO_BYTES: usize = 4096;

/// What a program does with guests. Each method runs on the guest's own thread, and the connection ends when
/// it returns. An error is for a guest that is turned away: the listener logs it and tells the guest.
pub trait Guests: Sync {
    /// Serves a guest whose first line was the JSON array `[protocol, TOKEN, details...]`.
    /// An error goes back as the line `["error", TEXT]`.
    fn hello(&self, _protocol: &str, _details: &[Value], _guest: Guest) -> Result<()> {
        bail!("this server does not speak that protocol")
    }

    /// Serves a WebSocket request for `/TOKEN/target`, from a page of any origin. `target` is still
    /// percent-encoded, and the upgrade is not yet answered. An error goes back as status 400.
    fn websocket(&self, _target: &str, _request: &Request, _guest: Guest) -> Result<()> {
        bail!("this server takes no WebSocket")
    }

    /// The media type and content of a file that guests need, by the last segment of its path. It takes no token.
    fn public_file(&self, _name: &str) -> Option<(&'static str, &'static str)> {
        None
    }
}

/// A connection that the program has taken over. Reading starts with what came right behind the opening.
/// Once its token no longer counts, reading through this value fails, and so does every write.
pub struct Guest {
    /// For writing from other threads, and for ending the connection.
    pub stream: Arc<Stream>,
    /// Where it comes from.
    pub peer: SocketAddr,
    early: Cursor<Vec<u8>>,
    read_limit: Option<Duration>,
    holder: Arc<Holder>,
    listener: Arc<Listener>,
}

impl Guest {
    fn admit(
        listener: &Arc<Listener>,
        link: &Link,
        connection: &Connection,
        holder: Arc<Holder>,
    ) -> Result<Self, Refusal> {
        if !holder.connects {
            let reason = "this user may not connect editors, tabs or servers; use the URL of the connect_user";
            return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
        }
        link.admit(&holder);
        link.hand_over();
        let (stream, early) = (link.stream.clone(), Cursor::new(connection.unread().to_vec()));
        let (host, admitted) = (listener.clone(), holder.clone());
        stream.check_writes(move || check(&host, &admitted));
        Ok(Self { stream, peer: link.peer, early, read_limit: None, holder, listener: listener.clone() })
    }

    /// Makes each later read fail after this much silence. At first there is no limit.
    pub fn set_read_limit(&mut self, limit: Option<Duration>) {
        self.read_limit = limit;
    }
}

fn check(listener: &Listener, holder: &Holder) -> io::Result<()> {
    if listener.still_admits(holder) {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, WRONG_TOKEN))
    }
}

impl Read for Guest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.early.read(buffer)? {
            0 => self.stream.read_within(buffer, self.read_limit)?,
            count => count,
        };
        check(&self.listener, &self.holder).map(|()| count)
    }
}

impl Write for Guest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.stream).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Serves a connection that starts with `[`.
pub(super) fn greet(listener: &Arc<Listener>, link: &Link, mut connection: Connection) {
    let refusal = |reason: String| Refusal::new(StatusCode::BAD_REQUEST, reason);
    let mut serve = || {
        listener.check_link(link)?;
        let line = connection.read_line(MAX_HELLO_BYTES, OPENING_LIMIT);
        let line = line.map_err(|cause| refusal(format!("the first line did not end: {cause}")))?;
        let hello: Vec<Value> = serde_json::from_slice(&line).unwrap_or_default();
        let [Value::String(protocol), Value::String(token), details @ ..] = hello.as_slice() else {
            return Err(refusal("the first line must be a JSON array: [PROTOCOL, TOKEN, ...]".into()));
        };
        let holder = listener.roster()?.find(token).ok_or_else(|| refusal(WRONG_TOKEN.into()))?;
        let guests = listener.server.service.guests().ok_or_else(|| refusal("this server takes only HTTP".into()))?;
        let guest = Guest::admit(listener, link, &connection, holder)?;
        guests.hello(protocol, details, guest).map_err(|error| refusal(error.to_string()))
    };
    if let Err(Refusal { reason, .. }) = serve() {
        listener.log_refusal("a hello", link, &reason);
        let _ = link.stream.send(format!("{}\n", json!(["error", reason])).as_bytes());
    }
}

pub(super) fn asks_for_websocket(request: &Request) -> bool {
    request.method() == Method::GET && request.list(header::UPGRADE).any(|to| to.eq_ignore_ascii_case("websocket"))
}

pub(super) fn upgrade(
    listener: &Arc<Listener>,
    guests: &dyn Guests,
    link: &Link,
    connection: &Connection,
    request: &Request,
) -> Result<(), Refusal> {
    let (endpoint, roster) = (&listener.endpoint, listener.roster()?);
    // A browser can set no header but this one, and it may report a blocked URL to the page.
    let offered = request.list(header::SEC_WEBSOCKET_PROTOCOL).find_map(|name| name.strip_prefix("bearer."));
    let offered = offered.map(|token| format!("Bearer {token}"));
    let authorization = request.header("authorization").or(offered.as_deref());
    let (holder, target) = match admission::authenticate(endpoint, &roster, request.path(), authorization)? {
        (holder, Route::Below(target)) => (holder, target),
        (holder, Route::Mcp) => (holder, ""),
        (_, Route::Api(_)) => return Err(admission::unknown_path(endpoint)),
    };
    let served = guests.websocket(target, request, Guest::admit(listener, link, connection, holder)?);
    served.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.to_string()))
}
