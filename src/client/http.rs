//! A server that is reached by Streamable HTTP.
//!
//! Invariant: a request is sent again only after the server refused it for its headers, unrun. No error shows
//! the URL's path, the bearer token or a header's value.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use ureq::http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use ureq::{Agent, Body};

use super::login::Login;
use super::{Answer, MAX_PAGES, Outgoing, Patience, Transport};
use crate::config::{Dirs, Layer, Settings};
use crate::error::{Context, Error, Result};
use crate::net::agent::{self, Agents};
use crate::net::events;
use crate::net::http::is_media_type;
use crate::protocol::headers::{self, Subject};
use crate::protocol::{Id, MAX_MESSAGE_BYTES, Message, Packet, Revision, code, wire};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::escape;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// How long a cancellation or a goodbye may take, since nobody waits for its outcome.
const COURTESY_LIMIT: Duration = Duration::from_secs(2);

/// The pause before a broken stream is resumed, unless the server names one.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);

/// How often in a row a stream may end without a new event.
const MAX_EMPTY_RESUMPTIONS: usize = 5;
const SHORTEST_RETRY: Duration = Duration::from_millis(50);

/// How much of a refusal's text is shown.
const MAX_QUOTED_CHARS: usize = 400;

/// Where a server is, and how to talk to it.
#[derive(Clone)]
pub struct Target {
    /// May hold a token.
    pub url: String,
    /// A token for the `Authorization` header.
    pub bearer: Option<String>,
    /// Further headers for every request. Their values may be secret.
    pub headers: Vec<(String, String)>,
    /// Supplies the token from `anyevent-mcp login`, unless `bearer` or `headers` has one.
    pub login: Option<Arc<Login>>,
    /// How long the server may stay silent.
    pub timeout: Duration,
}

impl Target {
    /// A URL as it is, or else the name of a `[client NAME]` section.
    pub fn named(word: &str) -> Result<Self> {
        if word.contains([':', '/']) {
            return Ok(Self {
                url: word.into(),
                bearer: None,
                headers: Vec::new(),
                login: None,
                timeout: DEFAULT_TIMEOUT,
            });
        }
        Self::configured(&Dirs::from_env()?, word, None)
    }

    /// What `[client name]` says. A `url` given here wins.
    pub fn configured(dirs: &Dirs, name: &str, url: Option<&str>) -> Result<Self> {
        let file = dirs.global_ini();
        let settings = Settings::load(&file, &[(Layer::Client, name)], &[])?;
        let Some(url) = url.or(settings.text("url")) else {
            let (name, file) = (escape::shortened(name, 32), file.display());
            bail!("give a URL that starts with http:// or https://, or set url in [client {name}] of {file}");
        };
        let timeout = settings.number("timeout", 1..=86400)?.map_or(DEFAULT_TIMEOUT, Duration::from_secs);
        let (bearer, login) = (settings.text("bearer").map(String::from), Some(Arc::new(Login::new(dirs, name, url))));
        Ok(Self { url: url.into(), bearer, headers: Vec::new(), login, timeout })
    }
}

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
    /// Where the stream of what a 2025 server says unasked broke off.
    followed: Mutex<Bookmark>,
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
                Some(answer) if !self.ends_session(status) => Ok(answer),
                _ => Err(self.refusal(status, &body)),
            }
        })
    }

    /// Reads an event stream. A 2025 server may end it early, and expect the client to ask for the rest.
    fn read_stream(
        &self,
        agent: &Agent,
        mut response: Response<Body>,
        id: &Id,
        revision: Revision,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer> {
        let (mut bookmark, mut empty_streams) = (Bookmark::default(), 0);
        loop {
            let mut stream = events_of(response);
            let lost = loop {
                match stream.next_message() {
                    Ok(Some(data)) => match sort_out(&data, id, true, events) {
                        Some(answer) => return Ok(answer),
                        None => continue,
                    },
                    Ok(None) => {
                        break error!("{} ended its answer early; the outcome is unknown", agent::origin(&self.uri));
                    }
                    Err(cause) if is_break(&cause) => break self.failure(cause.into()),
                    Err(cause) => return Err(self.failure(cause.into())),
                }
            };
            let has_moved_on = stream.last_id.is_some() && stream.last_id != bookmark.last_id;
            empty_streams = if has_moved_on { 0 } else { empty_streams + 1 };
            bookmark.advance(stream);
            let retry = bookmark.retry.unwrap_or(DEFAULT_RETRY).max(SHORTEST_RETRY);
            let may_resume = !revision.is_stateless() && empty_streams < MAX_EMPTY_RESUMPTIONS && retry <= self.timeout;
            if bookmark.last_id.is_none() || !may_resume || patience.cancel.is_cancelled() {
                return Err(lost);
            }
            patience.pause(retry);
            response = Some(self.call(agent, &bookmark.plan(revision), patience.deadline)?)
                .filter(is_event_stream)
                .ok_or(lost)?;
        }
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

    /// Notes which arguments the listed tools want in headers, and leaves out the tools that ask for it wrongly.
    fn learn_tools(&self, list: Box<RawValue>) -> Box<RawValue> {
        let mut schemas = lock(&self.schemas);
        if schemas.is_empty() && !list.get().contains(headers::MARK) {
            return list;
        }
        let mut parsed: Value = serde_json::from_str(list.get()).unwrap_or_default();
        let Some(Value::Array(tools)) = parsed.get_mut("tools") else { return list };
        let listed = tools.len();
        tools.retain(|tool| {
            let (name, schema) = (tool["name"].as_str().unwrap_or_default(), &tool["inputSchema"]);
            let marked = headers::marked_arguments(schema);
            match &marked {
                Ok(marked) if marked.is_empty() => drop(schemas.remove(name)),
                Ok(_) => drop(schemas.insert(name.into(), schema.clone())),
                Err(why) => remark!("left out the tool {}: {why}", escape::shortened(name, 80)),
            }
            marked.is_ok()
        });
        if tools.len() == listed { list } else { to_raw_value(&parsed).expect("plain data") }
    }

    /// Reads the list of tools for [`learn_tools`](Self::learn_tools), with the `_meta` of a refused call.
    fn relearn_tools(&self, id: &Id, call: &Outgoing, patience: Patience) -> Option<()> {
        let called: Value = serde_json::from_str(params_of(call.line)?.get()).ok()?;
        let mut params = json!({"_meta": called["_meta"]});
        for _ in 0..MAX_PAGES {
            let request = Outgoing { line: &wire::request(id, "tools/list", &params), method: "tools/list", ..*call };
            let page = self.learn_tools(self.round_trip(id, &request, patience, &mut drop).ok()?.ok()?);
            params["cursor"] = serde_json::from_str::<Value>(page.get()).ok()?.get("nextCursor")?.as_str()?.into();
        }
        None
    }

    fn deliver(&self, plan: &Plan, deadline: Option<Instant>) -> Result<()> {
        self.agents.lend(&Cancel::default(), |agent| match self.call(agent, plan, deadline)? {
            response if response.status().is_success() => Ok(()),
            response => Err(self.refusal(response.status(), &self.read_body(response)?)),
        })
    }

    fn ends_session(&self, status: StatusCode) -> bool {
        status == StatusCode::NOT_FOUND && lock(&self.session).is_some()
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        self.session_has_ended.fetch_or(self.ends_session(status), Ordering::Relaxed);
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = parsed["error"]["message"].as_str().map_or_else(|| String::from_utf8_lossy(body), Into::into);
        let hint = match status.as_u16() {
            200..300 => ", but with no answer to the request; is this an MCP endpoint?",
            300..400 => ", a redirect, which is not followed; give the final URL",
            _ => "",
        };
        let text = if text.trim().is_empty() { String::new() } else { format!(": {}", self.quoted(text.trim())) };
        // A gateway may have passed the request on.
        let may_have_run =
            status.is_success() || (status.is_server_error() && status != StatusCode::SERVICE_UNAVAILABLE);
        error!("{} answered {status}{hint}{text}", agent::origin(&self.uri)).in_doubt(may_have_run)
    }

    fn failure(&self, cause: ureq::Error) -> Error {
        use ureq::Timeout::{Connect, Resolve};
        let (server, text) = (agent::origin(&self.uri), self.quoted(&cause));
        match cause {
            ureq::Error::Io(cause) if cause.kind() == std::io::ErrorKind::ConnectionRefused => {
                error!("cannot connect to {server}: {cause}; is the server running?")
            }
            _ if text.contains("certificate") => {
                error!("cannot trust {server}: {text}; {}", agent::trust_advice(&text))
            }
            ureq::Error::HostNotFound | ureq::Error::Timeout(Connect | Resolve) => {
                error!("cannot connect to {server}: {text}")
            }
            ureq::Error::Timeout(_) => error!("{server} did not answer in time; the outcome is unknown").in_doubt(true),
            _ => error!("the exchange with {server} failed: {text}; the outcome is unknown").in_doubt(true),
        }
    }

    /// Someone else's text, without our credentials: error pages like to repeat the path.
    fn quoted(&self, text: impl Display) -> String {
        let path = self.uri.path_and_query().map(|path| path.as_str().trim_matches('/'));
        // Of a value such as `Bearer TOKEN`, the last word is the secret.
        let values = self.headers.iter().filter_map(|(_, value)| value.split_whitespace().next_back());
        let token = self.bearer.clone().or_else(|| self.login.as_ref()?.saved_token());
        let secrets = path.into_iter().chain(token.as_deref()).chain(values);
        let secrets = secrets.filter(|secret| secret.len() > "mcp".len());
        escape::shortened(&secrets.fold(text.to_string(), |text, secret| text.replace(secret, "...")), MAX_QUOTED_CHARS)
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
                // Under 2026 the closed connection has said it.
                if !is_stateless && request.method != "initialize" {
                    let line = wire::notification("notifications/cancelled", format_args!("{{\"requestId\":{id}}}"));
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
        let mut bookmark = lock(&self.followed).clone();
        Patience { deadline: None, cancel }.pause(bookmark.retry.unwrap_or_default());
        self.agents.lend(cancel, |agent| {
            let response = self.call(agent, &bookmark.plan(revision), None)?;
            if !is_event_stream(&response) {
                // A fresh stream may be had where a resumed one is not.
                return Ok(lock(&self.followed).last_id.take().is_some() || response.status().is_server_error());
            }
            let mut stream = events_of(response);
            while let Ok(Some(data)) = stream.next_message() {
                messages_in(&data).for_each(&mut *events);
            }
            bookmark.advance(stream);
            *lock(&self.followed) = bookmark;
            Ok(true)
        })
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

/// Where and when a 2025 server's stream may be resumed.
#[derive(Clone, Default)]
struct Bookmark {
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl Bookmark {
    fn advance(&mut self, ended: events::Reader<impl BufRead>) {
        // An empty ID takes back the earlier one.
        self.last_id =
            ended.last_id.or(self.last_id.take()).filter(|id| !id.is_empty() && HeaderValue::try_from(id).is_ok());
        self.retry = ended.retry.or(self.retry);
    }

    fn plan(&self, revision: Revision) -> Plan<'static> {
        let mut plan = Plan::new(Method::GET, revision);
        plan.headers.extend(self.last_id.clone().map(|id| ("last-event-id".into(), id)));
        plan
    }
}

/// Whether the connection broke, as against a silence or an event that is too large.
fn is_break(cause: &std::io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted)
}

fn params_of(line: &str) -> Option<Box<RawValue>> {
    if let Packet::One(Ok(Message::Request(request))) = Packet::parse(line.as_bytes()) {
        Some(request.params)
    } else {
        None
    }
}

fn is_event_stream(response: &Response<Body>) -> bool {
    let declared = response.headers().get("content-type").and_then(|value| value.to_str().ok());
    response.status().is_success() && declared.is_some_and(|declared| is_media_type(declared, events::MEDIA_TYPE))
}

fn events_of(response: Response<Body>) -> events::Reader<impl BufRead> {
    events::Reader::new(BufReader::new(response.into_body().into_reader()), MAX_MESSAGE_BYTES)
}

/// Whatever is not a message is skipped.
fn messages_in(json: &[u8]) -> impl Iterator<Item = Message> + use<> {
    let messages = match Packet::parse(json) {
        Packet::One(message) => vec![message],
        Packet::Batch(messages) => messages,
    };
    messages.into_iter().flatten()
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
