//! Serves one connection: tells TLS, a hello line and HTTP apart, then routes each request.
//!
//! Invariant: a refusal is logged, and is the last answer on its connection.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::admission::{self, Route};
use super::exchange::{Exchange, JSON};
use super::links::{Host, Link};
use super::{Listener, api, guests, streamable};
use crate::config::credentials::{Holder, Roster};
use crate::net::address::is_loopback;
use crate::net::http::{Connection, Method, Refusal, Request, Responder, StatusCode, is_media_type};
use crate::protocol::{RpcError, code, wire};
use crate::server::Caller;
use crate::sys::random;

/// How long a new connection may stay silent, and how long its TLS handshake or hello line may take.
pub(super) const OPENING_LIMIT: Duration = Duration::from_secs(15);

/// How long a connection is kept between requests: longer than clients and proxies keep theirs, so that they
/// do not send a request just as we close.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// A token is checked again if its request's body or work took longer than this. No revocation is that quick.
pub(super) const FRESH_CHECK: Duration = Duration::from_micros(500);

/// The first byte of a TLS handshake record.
const TLS_START: u8 = 0x16;

const MAX_REQUEST_ID_BYTES: usize = 64;

/// A request that has shown a valid token.
pub(super) struct Visit<'a> {
    pub listener: &'a Listener,
    pub link: &'a Link,
    pub request: &'a Request,
    pub body: Vec<u8>,
    pub caller: Caller,
    pub holder: &'a Holder,
    pub exchange: &'a Arc<Exchange>,
}

impl Visit<'_> {
    /// Refuses a body that is not declared as JSON, which is all that a form on a web page can send.
    pub fn expect_json(&self) -> Result<(), Refusal> {
        match self.request.header("content-type") {
            Some(declared) if is_media_type(declared, JSON) => Ok(()),
            _ => Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send the body with Content-Type: application/json",
            )),
        }
    }

    /// The refusal of a method other than `allowed`.
    pub fn wrong_method(&self, allowed: &str) -> Refusal {
        self.exchange.responder().header("Allow", allowed);
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("this path takes only {allowed}"))
    }
}

impl Host for Listener {
    fn serve(self: &Arc<Self>, link: &Link) {
        if let Err(why) = self.start_tls_if_asked(link) {
            self.log_refusal("TLS", link, why);
            return link.stream.close();
        }
        let mut connection = Connection::new(link.stream.clone());
        match connection.first_byte(OPENING_LIMIT) {
            None => return,
            Some(b'[') => guests::greet(self, link, connection),
            Some(_) => {
                while self.serve_request(link, &mut connection) && connection.first_byte(IDLE_LIMIT).is_some() {}
            }
        }
        link.stream.close();
    }

    fn make_round(&self, links: &[Arc<Link>]) {
        self.sessions.expire();
        links.iter().for_each(|link| link.look_after(|holder| !self.has_revoked(holder)));
    }
}

impl Listener {
    fn start_tls_if_asked(&self, link: &Link) -> Result<(), String> {
        match (link.stream.peek(OPENING_LIMIT), &self.identity) {
            (Ok(Some(TLS_START)), Some(identity)) => {
                link.stream.accept_tls(identity, OPENING_LIMIT).map_err(|cause| cause.to_string())
            }
            (Ok(Some(TLS_START)), None) => {
                Err("this server has no certificate; give --tls-cert, or use http://".into())
            }
            (Ok(Some(_)), _) => Ok(()),
            (Ok(None) | Err(_), _) => {
                link.end();
                Ok(())
            }
        }
    }

    /// Refuses a connection for what it is, whatever it carries.
    pub(super) fn check_link(&self, link: &Link) -> Result<(), Refusal> {
        if link.is_surplus {
            let reason = "the server has too many connections; try again shortly, or raise max_connections";
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        let needs_tls =
            self.identity.is_some() && !self.endpoint.plaintext_from_anywhere && !is_loopback(link.peer.ip());
        if needs_tls && !link.stream.is_tls() {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "this server takes only TLS from other machines; use https://",
            ));
        }
        Ok(())
    }

    /// The cause of a failure goes to the log alone, as the caller may be anybody.
    pub(super) fn roster(&self) -> Result<Arc<Roster>, Refusal> {
        self.endpoint.tokens.current().map_err(|cause| {
            self.server.log.warn(cause);
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server's configuration is broken; its log says where")
        })
    }

    pub(super) fn log_refusal(&self, what: &str, link: &Link, why: impl Display) {
        self.server.log.activity(format_args!("refused {what} from {}: {why}", link.peer));
    }

    /// Says whether another request may follow.
    fn serve_request(self: &Arc<Self>, link: &Link, connection: &mut Connection) -> bool {
        let mut request = match connection.read_head() {
            Ok(request) => request,
            Err(refusal) => {
                self.refuse("a request", link, &mut connection.responder(None), &refusal);
                return false;
            }
        };
        let exchange = Arc::new(Exchange::new(connection.responder(Some(&request)), &request));
        if let Err(refusal) = self.route(link, connection, &mut request, &exchange) {
            self.refuse(loggable(request.method()), link, &mut exchange.responder(), &refusal);
        }
        exchange.responder().leaves_connection_open()
    }

    fn route(
        self: &Arc<Self>,
        link: &Link,
        connection: &mut Connection,
        request: &mut Request,
        exchange: &Arc<Exchange>,
    ) -> Result<(), Refusal> {
        self.check_link(link)?;
        admission::check_host(&self.endpoint, request, link.is_local)?;
        if let Some(guests) = self.server.service.guests().filter(|_| guests::asks_for_websocket(request)) {
            return guests::upgrade(self, guests, link, connection, request);
        }
        // Before the origin is checked, as a userscript manager asks under its own.
        if self.send_public_file(request, &mut exchange.responder()) {
            return Ok(());
        }
        admission::check_origin(&self.endpoint, request, &mut exchange.responder())?;
        if answer_without_token(request, &mut exchange.responder()) {
            return Ok(());
        }
        let (roster, path) = (self.roster()?, request.path().to_owned());
        let (holder, route) = admission::authenticate(&self.endpoint, &roster, &path, request.header("authorization"))?;
        link.admit(&holder);
        let request_id = request_id(request);
        exchange.responder().header("X-Request-Id", &request_id);
        let (body, _room) = self.bodies.read(connection, request)?;
        if exchange.started.elapsed() > FRESH_CHECK && self.roster()?.find(&holder.token).is_none() {
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, admission::WRONG_TOKEN));
        }
        let (user, address) = (holder.principal.clone(), Some(link.peer.to_string()));
        let caller = Caller { user, address, request_id: Some(request_id) };
        let visit = Visit { listener: self, link, request, body, caller, holder: &holder, exchange };
        match route {
            Route::Mcp => streamable::serve(visit),
            Route::Api(name) => api::serve(&visit, name),
            Route::Below(_) => Err(admission::unknown_path(&self.endpoint)),
        }
    }

    /// Says whether the request was for a file that guests need.
    fn send_public_file(&self, request: &Request, responder: &mut Responder) -> bool {
        let is_fetch = matches!(*request.method(), Method::GET | Method::HEAD) && !request.has_unread_body();
        let name = request.path().rsplit('/').next().unwrap_or_default();
        let file = self.server.service.guests().filter(|_| is_fetch).and_then(|guests| guests.public_file(name));
        file.map(|(media_type, content)| responder.send(StatusCode::OK, media_type, content.as_bytes())).is_some()
    }

    fn refuse(&self, what: &str, link: &Link, responder: &mut Responder, Refusal { status, reason }: &Refusal) {
        self.log_refusal(what, link, format_args!("{} {reason}", status.as_str()));
        match *status {
            StatusCode::UNAUTHORIZED => responder.header("WWW-Authenticate", "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => responder.header("Retry-After", 1),
            _ => responder,
        };
        let body = wire::error(None, &RpcError::new(code::INVALID_REQUEST, reason));
        let _ = responder.then_close().send(*status, JSON, body.as_bytes());
    }
}

/// Answers a preflight, the health check or a browser's request for an icon, and says whether it was one.
fn answer_without_token(request: &Request, responder: &mut Responder) -> bool {
    let (status, body) = match *request.method() {
        Method::OPTIONS => {
            admission::grant_preflight(request, responder);
            (StatusCode::NO_CONTENT, "")
        }
        Method::GET | Method::HEAD if request.path() == "/health" => (StatusCode::OK, "ok\n"),
        Method::GET if request.path() == "/favicon.ico" => (StatusCode::NO_CONTENT, ""),
        _ => return false,
    };
    if request.has_unread_body() {
        responder.then_close();
    }
    let _ = responder.send(status, "text/plain", body.as_bytes());
    true
}

/// Any word can be a method, a token too.
fn loggable(method: &Method) -> &'static str {
    ["GET", "POST", "DELETE", "PUT", "HEAD", "OPTIONS"].into_iter().find(|known| method == known).unwrap_or("a request")
}

/// The ID that a proxy gave the request, if it is fit for a log, or else a new one.
fn request_id(request: &Request) -> String {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(u64::from_ne_bytes(random::bytes())));
    let is_sane = |id: &&str| {
        (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte))
    };
    let given = ["x-request-id", "cf-ray"].into_iter().filter_map(|name| request.header(name)).find(is_sane);
    given.map_or_else(|| format!("{:016x}", NEXT.fetch_add(1, Ordering::Relaxed)), String::from)
}
