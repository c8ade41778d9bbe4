//! A server that is reached by Streamable HTTP.
//!
//! Invariant: a request is sent again only after the server refused it for its headers, unrun.

mod failures;
mod marks;
mod streams;
mod target;

use std::collections::HashMap;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use serde_json::value::RawValue;
use streams::{Bookmark, is_event_stream};
pub use target::Target;
use ureq::http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use ureq::{Agent, Body};

use super::login::Login;
use super::{Answer, Outgoing, Patience, Transport};
use crate::error::{Context, Result};
use crate::net::agent::{self, Agents};
use crate::protocol::headers::{self, Subject};
use crate::protocol::{Id, MAX_MESSAGE_BYTES, Message, Packet, Revision, code, wire};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::escape;

/// How long a cancellation or a goodbye may take, since nobody waits for its outcome.
const COURTESY_LIMIT: Duration = Duration::from_secs(2);

/// The connections to one server.
pub struct HttpTransport {
    uri: Uri,
    bearer: Option<String>,
    headers: Vec<(String, String)>,
    login: Option<Arc<Login>>,
    timeout: Duration,
    agents: Agents,
    /// The ID that a 2025 server gave us, and the revision last used with it.
    session: Mutex<Option<(HeaderValue, Revision)>>,
    session_has_ended: AtomicBool,
    /// Where the stream of what a 2025 server says unasked broke off, once there has been one.
    followed: Mutex<Option<Bookmark>>,
    /// The input schemas of the tools that want arguments repeated in headers.
    schemas: Mutex<HashMap<String, Value>>,
}

impl HttpTransport {
    /// Checks the target. The first request connects.
    pub fn new(target: &Target) -> Result<Self> {
        let uri = agent::parse_url(&target.url)?;
        if target.bearer.iter().any(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            bail!("the bearer token must be one word of ASCII, without \"Bearer\" before it");
        }
        for (name, value) in &target.headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
                bail!("the header {} has a character that HTTP does not allow", escape::shortened(name, 40));
            }
        }
        let has_own_authorization = target.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        Ok(Self {
            agents: Agents::new(agent::config_for(&uri)?),
            uri,
            bearer: target.bearer.clone(),
            headers: target.headers.clone(),
            login: target.login.clone().filter(|_| target.bearer.is_none() && !has_own_authorization),
            timeout: target.timeout,
            session: Mutex::default(),
            session_has_ended: AtomicBool::new(false),
            followed: Mutex::default(),
            schemas: Mutex::default(),
        })
    }

    /// Sends one HTTP request and reads the head of its answer. A login's token that is refused is renewed once.
    fn call(&self, agent: &Agent, plan: &Plan, deadline: Option<Instant>) -> Result<Response<Body>> {
        let Some(login) = &self.login else { return self.call_with(self.bearer.as_deref(), agent, plan, deadline) };
        login.present(|token| self.call_with(token, agent, plan, deadline))
    }

    fn call_with(
        &self,
        bearer: Option<&str>,
        agent: &Agent,
        plan: &Plan,
        deadline: Option<Instant>,
    ) -> Result<Response<Body>> {
        let mut request = Request::builder().method(&plan.method).uri(&self.uri);
        request = request.header("accept", "application/json, text/event-stream");
        if plan.method == Method::POST {
            request = request.header("content-type", "application/json");
        }
        let headers = plan.headers.iter().chain(&self.headers);
        request = headers.fold(request, |request, (name, value)| request.header(name, value));
        if let Some(token) = bearer {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if let Some((id, revision)) = lock(&self.session).as_mut() {
            *revision = plan.revision;
            request = request.header(headers::SESSION, &*id);
        }
        let request = request.body(plan.body.as_bytes()).context(|| "cannot put the request together")?;
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let request = agent.configure_request(request).timeout_global(left).timeout_per_read(Some(self.timeout));
        agent.run(request.build()).map_err(|cause| self.failure(cause))
    }

    /// Sends a request and reads up to its answer.
    fn round_trip(
        &self,
        id: &Id,
        request: &Outgoing,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer> {
        self.agents.lend(patience.cancel, |agent| {
            let response = self.call(agent, &self.plan_post(request), patience.deadline)?;
            if let Some(id) = response.headers().get(headers::SESSION).filter(|_| request.method == "initialize") {
                *lock(&self.session) = Some((id.clone(), request.revision));
            }
            if is_event_stream(&response) {
                let answer = self.read_stream(agent, response, id, request.revision, patience, events);
                return answer.map_err(|error| error.in_doubt(true));
            }
            let (status, body) = (response.status(), self.read_body(response)?);
            let answer = sort_out(&body, id, status == StatusCode::BAD_REQUEST || status.is_success(), events);
            match answer {
                Some(answer) if !self.note_session_end(status, &body) => Ok(answer),
                _ => Err(self.refusal(status, &body)),
            }
        })
    }

    fn read_body(&self, response: Response<Body>) -> Result<Vec<u8>> {
        let (mut body, reader) = (Vec::new(), response.into_body().into_reader());
        reader.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut body).map_err(|cause| self.failure(cause.into()))?;
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(
                error!("the answer is over the limit of {MAX_MESSAGE_BYTES} bytes; ask for less").in_doubt(true)
            );
        }
        Ok(body)
    }

    fn plan_post<'a>(&self, message: &Outgoing<'a>) -> Plan<'a> {
        let mut plan = Plan { body: message.line, ..Plan::new(Method::POST, message.revision) };
        if message.method == "initialize" {
            plan.headers.clear();
        } else if let Some(params) = message.revision.is_stateless().then(|| params_of(message.line)).flatten() {
            let (subject, schemas) = (Subject::of(&params), lock(&self.schemas));
            let schema = subject.tool(message.method).and_then(|tool| schemas.get(tool));
            plan.headers = subject.headers(message.method, schema);
        }
        plan
    }

    fn deliver(&self, plan: &Plan, deadline: Option<Instant>) -> Result<()> {
        self.agents.lend(&Cancel::default(), |agent| match self.call(agent, plan, deadline)? {
            response if response.status().is_success() => Ok(()),
            response => Err(self.refusal(response.status(), &self.read_body(response)?)),
        })
    }

    /// Whether an answer says that our session is over, which is then remembered. The specification has 404 for that,
    /// but the official SDKs' example servers answer 400.
    fn note_session_end(&self, status: StatusCode, body: &[u8]) -> bool {
        let names_session = || {
            // An answer to the request may be a tool's own, about a session of its own, and after it has acted.
            let is_answer = serde_json::from_slice::<Value>(body).is_ok_and(|message| message["id"].is_number());
            let words = if is_answer { "bad request: no valid session id" } else { "session id" };
            String::from_utf8_lossy(body).to_lowercase().replace('-', " ").contains(words)
        };
        let says_so = status == StatusCode::NOT_FOUND || (status == StatusCode::BAD_REQUEST && names_session());
        let has_ended = says_so && lock(&self.session).is_some();
        self.session_has_ended.fetch_or(has_ended, Ordering::Relaxed);
        has_ended
    }
}

impl Transport for HttpTransport {
    fn exchange(
        &self,
        id: &Id,
        request: &Outgoing,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer> {
        if patience.cancel.is_cancelled() {
            bail!("{} was cancelled before it was sent", request.method);
        }
        let is_stateless = request.revision.is_stateless();
        let answer = match self.round_trip(id, request, patience, events) {
            Ok(Ok(list)) if is_stateless && request.method == "tools/list" => Ok(Ok(self.learn_tools(list))),
            Ok(Err(error)) if is_stateless && request.method == "tools/call" && error.code == code::HEADER_MISMATCH => {
                let sent = self.plan_post(request).headers;
                self.relearn_tools(id, request, patience);
                let is_mended = self.plan_post(request).headers != sent;
                if is_mended { self.round_trip(id, request, patience, events) } else { Ok(Err(error)) }
            }
            Err(error) => {
                let may_be_running = error.is_in_doubt() || patience.cancel.is_cancelled();
                // Under 2026 the closed connection has said it.
                if may_be_running && !is_stateless && request.method != "initialize" {
                    let line = wire::cancellation(id);
                    let plan = Plan { body: &line, ..Plan::new(Method::POST, request.revision) };
                    self.deliver(&plan, Some(Instant::now() + COURTESY_LIMIT)).ok();
                }
                Err(match patience.cancel.is_cancelled() {
                    true => error!("{} was cancelled; its outcome is unknown", request.method).in_doubt(true),
                    false => error,
                })
            }
            answer => answer,
        };
        answer.map_err(|error| if request.method == "tools/call" { error } else { error.in_doubt(false) })
    }

    fn send(&self, message: &Outgoing) -> Result<()> {
        self.deliver(&self.plan_post(message), None)
    }

    fn follow(&self, revision: Revision, cancel: &Cancel, events: &mut dyn FnMut(Message)) -> Result<bool> {
        self.follow_stream(revision, cancel, events)
    }

    fn is_closed(&self) -> bool {
        self.session_has_ended.load(Ordering::Relaxed)
    }
}

impl Drop for HttpTransport {
    fn drop(&mut self) {
        let revision = lock(&self.session).as_ref().map(|(_, revision)| *revision);
        if let Some(revision) = revision.filter(|_| !self.is_closed()) {
            self.deliver(&Plan::new(Method::DELETE, revision), Some(Instant::now() + COURTESY_LIMIT)).ok();
        }
    }
}

/// What sets one HTTP request apart from the others.
struct Plan<'a> {
    method: Method,
    revision: Revision,
    headers: Vec<(String, String)>,
    body: &'a str,
}

impl Plan<'_> {
    fn new(method: Method, revision: Revision) -> Self {
        Self { method, revision, headers: vec![(headers::REVISION.into(), revision.name().into())], body: "" }
    }
}

fn params_of(line: &str) -> Option<Box<RawValue>> {
    if let Packet::One(Ok(Message::Request(request))) = Packet::parse(line.as_bytes()) {
        Some(request.params)
    } else {
        None
    }
}

/// Whatever is not a message is skipped.
fn messages_in(json: &[u8]) -> impl Iterator<Item = Message> + use<> {
    Packet::parse(json).into_messages().flatten()
}

/// Finds the answer to `id` in `json`, and passes the server's other messages to `events`.
fn sort_out(json: &[u8], id: &Id, takes_nameless_error: bool, events: &mut dyn FnMut(Message)) -> Option<Answer> {
    messages_in(json).find_map(|message| match message {
        Message::Response { id: Some(answered), outcome } => (answered == *id).then_some(outcome),
        Message::Response { id: None, outcome } => outcome.err().filter(|_| takes_nameless_error).map(Err),
        event => {
            events(event);
            None
        }
    })
}
