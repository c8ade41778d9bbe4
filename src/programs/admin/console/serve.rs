//! Accepts connections and routes their requests.
//!
//! Invariant: without a session, only the page's files and the login are served. Connections without a session
//! cannot crowd out the owner: the oldest of them makes room for a new one.

use std::collections::VecDeque;
use std::net::{Shutdown, TcpListener};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use serde_json::{Value, json};

use super::{Console, api, gate, page};
use crate::config::Dirs;
use crate::error::{Context, Error, Result};
use crate::net::http::{Connection, Method, Refusal, Request, Responder, StatusCode, is_media_type};
use crate::net::stream::Stream;
use crate::programs::admin::owner::pending;
use crate::sys::cancel::Cancel;
use crate::sys::spawn::{Waiter, Woken};
use crate::sys::{clock, lock, threads};
use crate::text::escape;

/// How many connections are kept that have shown no session.
const MAX_STRANGERS: usize = 64;

/// How many connections may have shown one. A browser opens six.
const MAX_SIGNED_IN: usize = 128;

const IDLE_LIMIT: Duration = Duration::from_secs(120);
const MAX_LOGIN_BYTES: usize = 1024;
const MAX_BODY_BYTES: usize = 1 << 20;

/// How often to look whether a server without `XDG_STATE_HOME` has started a second queue.
const SECOND_QUEUE_INTERVAL: Duration = Duration::from_secs(2);

/// How long to leave the port alone when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const JSON: &str = "application/json";

/// The open connections.
#[derive(Default)]
struct Crowd {
    /// Oldest first.
    strangers: VecDeque<Arc<Stream>>,
    signed_in: Vec<Arc<Stream>>,
}

impl Crowd {
    fn remove(&mut self, stream: &Arc<Stream>) {
        self.strangers.retain(|other| !Arc::ptr_eq(other, stream));
        self.signed_in.retain(|other| !Arc::ptr_eq(other, stream));
    }
}

pub fn forever(console: &Arc<Console>, listener: &TcpListener) -> ! {
    let crowd = Arc::new(Mutex::new(Crowd::default()));
    loop {
        let Ok(stream) = listener.accept().and_then(|(socket, _)| Stream::new(socket)).map(Arc::new) else {
            thread::sleep(ACCEPT_PAUSE);
            continue;
        };
        let mut open = lock(&crowd);
        open.strangers.push_back(Arc::clone(&stream));
        if open.strangers.len() > MAX_STRANGERS {
            open.strangers.pop_front().inspect(|oldest| oldest.shut(Shutdown::Both));
        }
        drop(open);
        let visitor = Visitor { console: Arc::clone(console), crowd: Arc::clone(&crowd), stream };
        // Without a thread the visitor is dropped, which closes its connection.
        threads::spawn("console", move || visitor.serve()).ok();
    }
}

/// One connection.
struct Visitor {
    console: Arc<Console>,
    crowd: Arc<Mutex<Crowd>>,
    stream: Arc<Stream>,
}

impl Visitor {
    fn serve(self) {
        let mut connection = Connection::new(Arc::clone(&self.stream));
        while connection.first_byte(IDLE_LIMIT).is_some() {
            let request = connection.read_head();
            let mut responder = connection.responder(request.as_ref().ok());
            for (name, value) in page::HEADERS {
                responder.header(name, value);
            }
            if let Err(refusal) = request.and_then(|request| self.route(&mut connection, request, &mut responder)) {
                reply(responder.then_close(), refusal.status, &json!({"error": refusal.reason}));
            }
            if !responder.leaves_connection_open() {
                break;
            }
        }
        self.stream.close();
    }

    fn route(
        &self,
        connection: &mut Connection,
        mut request: Request,
        responder: &mut Responder,
    ) -> Result<(), Refusal> {
        let host = gate::check_host(&request)?;
        let Some(name) = request.path().strip_prefix("/api/").map(String::from) else {
            return send_file(&request, responder);
        };
        // Browsers state the origin of every POST.
        if request.method() != Method::POST {
            return Err(wrong_method(responder, "POST"));
        }
        gate::check_origin(&request, host)?;
        let gate = &self.console.gate;
        if name == "login" {
            let input = read_json(connection, &mut request, MAX_LOGIN_BYTES)?;
            let session = gate.sign_in(input["link"].as_str().unwrap_or_default(), clock::now())?;
            self.console.announce_visitor();
            responder.header("Set-Cookie", gate.set_cookie(Some(&session)));
            reply(responder, StatusCode::OK, &json!({"key": session.key}));
            return Ok(());
        }
        let session = gate.admit(&request)?;
        self.join_signed_in()?;
        let input = read_json(connection, &mut request, MAX_BODY_BYTES)?;
        // A message can quote a path that a model chose.
        let failed = |error: Error| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, escape::block(error.message()));
        let output = match name.as_str() {
            "events" => return self.send_events(responder.then_close()).map_err(failed),
            "logout" => {
                gate.sign_out(&session);
                responder.header("Set-Cookie", gate.set_cookie(None));
                json!({})
            }
            name => api::find(name).ok_or_else(not_found)?(&self.console.dirs, input).map_err(failed)?,
        };
        reply(responder, StatusCode::OK, &output);
        Ok(())
    }

    /// Sends an empty event now and after each change of a queue, until the browser hangs up.
    fn send_events(&self, responder: &mut Responder) -> Result<()> {
        let waiter = Waiter::new(&Cancel::default()).context(|| "cannot wait")?;
        let dirs = &self.console.dirs;
        let may_have_second = Dirs::below(&dirs.home).state != dirs.state;
        loop {
            let bells = pending::queues()?.iter().map(|queue| queue.listen()).collect::<Result<Vec<_>>>()?;
            if responder.send_event(b"{}").is_err() {
                return Ok(());
            }
            let watched = [self.stream.as_fd()].into_iter().chain(bells.iter().map(AsFd::as_fd));
            let watched: Vec<_> = watched.map(|fd| (fd, PollFlags::POLLIN)).collect();
            loop {
                let until = (may_have_second && bells.len() == 1).then(|| Instant::now() + SECOND_QUEUE_INTERVAL);
                match waiter.wait(&watched, until).context(|| "cannot wait")? {
                    Woken::Ready(ready) if ready & 1 == 1 => return Ok(()),
                    Woken::TimedOut if pending::queues()?.len() == bells.len() => {}
                    _ => break,
                }
            }
        }
    }

    /// Closing another to make room would lose the answer to what it has begun, and would not end its thread.
    fn join_signed_in(&self) -> Result<(), Refusal> {
        let mut crowd = lock(&self.crowd);
        crowd.remove(&self.stream);
        if crowd.signed_in.len() >= MAX_SIGNED_IN {
            let reason =
                format!("The console has {MAX_SIGNED_IN} connections. Close some of its pages, and try again.");
            crowd.strangers.push_back(Arc::clone(&self.stream));
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        crowd.signed_in.push(Arc::clone(&self.stream));
        Ok(())
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        lock(&self.crowd).remove(&self.stream);
    }
}

fn send_file(request: &Request, responder: &mut Responder) -> Result<(), Refusal> {
    let (media_type, content) = page::file(request.path()).ok_or_else(not_found)?;
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Err(wrong_method(responder, "GET, HEAD"));
    }
    if request.has_unread_body() {
        responder.then_close();
    }
    responder.send(StatusCode::OK, media_type, content.as_bytes()).ok();
    Ok(())
}

fn read_json(connection: &mut Connection, request: &mut Request, max_bytes: usize) -> Result<Value, Refusal> {
    if !request.header("content-type").is_some_and(|declared| is_media_type(declared, JSON)) {
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send the body as application/json."));
    }
    let invalid = |cause| Refusal::new(StatusCode::BAD_REQUEST, format!("The body is not JSON: {cause}"));
    serde_json::from_slice(&connection.read_body(request, max_bytes)?).map_err(invalid)
}

/// A failed write closes the connection, and there is nobody left to tell.
fn reply(responder: &mut Responder, status: StatusCode, body: &Value) {
    responder.send(status, JSON, body.to_string().as_bytes()).ok();
}

fn not_found() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "There is nothing here. The console is at /.")
}

fn wrong_method(responder: &mut Responder, allowed: &str) -> Refusal {
    responder.header("Allow", allowed);
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("This path takes only {allowed}."))
}
