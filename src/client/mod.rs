//! An MCP client for servers of every revision.
//!
//! Invariant: a call is sent again only if the server's answer asks for that. If its answer is lost, the error says
//! so and nothing is repeated.

pub mod http;
pub mod login;
pub mod pin;
pub mod stdio;
pub mod target;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::error::{Context, Error, Result};
use crate::protocol::{Id, MAX_MESSAGE_BYTES, Message, Request, Revision, RpcError, code, meta, wire};
use crate::sys::cancel::Cancel;
use crate::text::escape;

/// Some older servers never answer a method that they do not know.
const DISCOVERY_WAIT: Duration = Duration::from_secs(3);
/// A server whose list has more pages than this is going in circles.
const MAX_PAGES: usize = 1000;
const MAX_ENTRIES: usize = 20_000;

/// A subset of 2025-03-26, but for its HTTP transport and for completions, which need no capability.
const REVISION_OF_2024: &str = "2024-11-05";

/// How often a 2026 server may have one request sent again.
pub const MAX_ROUNDS: usize = 32;
/// The pause before that, if the server has asked no question.
pub const ROUND_PAUSE: Duration = Duration::from_millis(200);

/// The request on which a 2026 server reports changes. It stays open.
pub const LISTEN: &str = "subscriptions/listen";

/// A server's result as written, or its error.
pub type Answer = Result<Box<RawValue>, RpcError>;

/// One message on its way to a server.
pub struct Outgoing<'a> {
    /// The whole message, ending in a line feed.
    pub line: &'a str,
    /// The revision that it is written in.
    pub revision: Revision,
    /// Its method; empty for a response.
    pub method: &'a str,
}

/// How long to wait for an answer.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    /// When to give up.
    pub deadline: Option<Instant>,
    /// Gives up early.
    pub cancel: &'a Cancel,
}

impl Patience<'_> {
    /// Sleeps, but no longer than the answer is wanted.
    pub fn pause(self, time: Duration) {
        let (wake, woken) = mpsc::channel::<()>();
        let _hook = self.cancel.on_cancel(move || drop(wake));
        let left = self.deadline.map_or(time, |end| end.saturating_duration_since(Instant::now()));
        woken.recv_timeout(time.min(left)).ok();
    }
}

/// Moves messages to one server and back.
pub trait Transport: Send + Sync {
    /// Sends the request `id` and waits for its answer. What the server sends about it meanwhile goes to `events`.
    fn exchange(
        &self,
        id: &Id,
        request: &Outgoing,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer>;

    /// Sends a notification or a response.
    fn send(&self, message: &Outgoing) -> Result<()>;

    /// Passes what a 2025 server says unasked to `events`, until its stream for that ends or `cancel` is set.
    /// Returns false if there is no such stream.
    fn follow(&self, _revision: Revision, _cancel: &Cancel, _events: &mut dyn FnMut(Message)) -> Result<bool> {
        Ok(false)
    }

    /// Set when nobody waits any more for the answer to the server's request `id`, which `events` is handling.
    fn withdrawal(&self, _id: &Id) -> Cancel {
        Cancel::default()
    }

    /// Whether revision 2024-11-05 has this transport.
    fn serves_2024(&self) -> bool {
        false
    }

    /// Whether the server is known to be gone.
    fn is_closed(&self) -> bool {
        false
    }

    /// Ends a connection that lasts, and waits for that. A process gets `grace` to end by itself.
    fn close(&self, _grace: Duration) {}
}

/// A connection whose revision is settled.
pub struct Client {
    transport: Box<dyn Transport>,
    revision: Revision,
    last_id: AtomicU64,
    capabilities: Value,
    /// The result of `server/discover` or `initialize`.
    pub about: Value,
}

impl Client {
    /// Tries the newest revision, then a handshake. `open` is called again if the first try ends the server.
    pub fn connect(open: &dyn Fn() -> Result<Box<dyn Transport>>, patience: Patience) -> Result<Self> {
        Self::connect_as(open, json!({}), patience)
    }

    /// As [`connect`](Self::connect), for a client with these capabilities.
    pub fn connect_as(
        open: &dyn Fn() -> Result<Box<dyn Transport>>,
        capabilities: Value,
        patience: Patience,
    ) -> Result<Self> {
        let (revision, last_id) = (Revision::V2026_07, AtomicU64::new(0));
        let mut client = Self { transport: open()?, revision, last_id, capabilities, about: Value::Null };
        let soon = Instant::now() + DISCOVERY_WAIT;
        let deadline = Some(patience.deadline.map_or(soon, |end| end.min(soon)));
        let revision = client.discover(Patience { deadline, ..patience })?;
        if revision.is_stateless() {
            return Ok(client);
        }
        let may_be_dying = Instant::now() >= soon && !client.transport.is_closed();
        if client.transport.is_closed() {
            client.transport = open()?;
        }
        client.revision = revision;
        let hello = json!({"protocolVersion": client.revision.name(), "capabilities": client.capabilities, "clientInfo": identity()});
        let mut welcome = client.exchange("initialize", hello.clone(), patience, &mut |_, _| {});
        // Early Python servers crash on an unknown method, but end only when they have read another line.
        if welcome.is_err() && may_be_dying && client.transport.is_closed() {
            client.transport = open()?;
            welcome = client.exchange("initialize", hello, patience, &mut |_, _| {});
        }
        match welcome? {
            Ok(result) => {
                client.about = serde_json::from_str(result.get()).context(|| "invalid answer to initialize")?
            }
            // It may be a new server that was slow to start.
            Err(_) if client.discover(patience)?.is_stateless() => return Ok(client),
            Err(error) => bail!("the server refused the handshake: {}", escape::shortened(&error.to_string(), 400)),
        }
        let agreed = client.about["protocolVersion"].as_str().unwrap_or_default();
        client.revision = client
            .revision_named(agreed)
            .ok_or_else(|| error!("the server speaks only revision \"{}\"", escape::shortened(agreed, 40)))?;
        client.send("notifications/initialized", &wire::notification("notifications/initialized", "{}"))?;
        Ok(client)
    }

    fn revision_named(&self, name: &str) -> Option<Revision> {
        Revision::parse(name)
            .or((name == REVISION_OF_2024 && self.transport.serves_2024()).then_some(Revision::V2025_03))
    }

    /// The best revision among those that the server names. One that names none needs a handshake.
    fn discover(&mut self, patience: Patience) -> Result<Revision> {
        self.revision = Revision::V2026_07;
        let (named, candidates) = match self.exchange("server/discover", json!({}), patience, &mut |_, _| {}) {
            Ok(Ok(result)) => {
                self.about = serde_json::from_str(result.get()).unwrap_or_default();
                (self.about["supportedVersions"].clone(), &Revision::ALL[..])
            }
            Ok(Err(error)) if error.code == code::UNSUPPORTED_REVISION => {
                (error.data.unwrap_or_default()["supported"].clone(), &Revision::ALL[1..])
            }
            Ok(Err(error)) if matches!(error.code, code::HEADER_MISMATCH | code::MISSING_CAPABILITY) => {
                bail!("the server refused server/discover: {}", escape::shortened(&error.to_string(), 400))
            }
            _ => return Ok(Revision::V2025_11),
        };
        let Some(names) = named.as_array().filter(|names| !names.is_empty()) else { return Ok(Revision::V2025_11) };
        let theirs = names.iter().filter_map(|name| self.revision_named(name.as_str()?));
        theirs.filter(|theirs| candidates.contains(theirs)).max().ok_or_else(|| {
            error!("the server speaks only the revisions {}", escape::shortened(&named.to_string(), 200))
        })
    }

    /// The revision in use. That of 2024 counts as 2025-03-26.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Whether the server has agreed to revision 2024-11-05.
    pub fn is_of_2024(&self) -> bool {
        self.about["protocolVersion"] == REVISION_OF_2024
    }

    /// The name of the revision that was agreed.
    pub fn revision_name(&self) -> &'static str {
        if self.is_of_2024() { REVISION_OF_2024 } else { self.revision.name() }
    }

    /// For a caller that words its own requests.
    pub fn transport(&self) -> &dyn Transport {
        &*self.transport
    }

    /// An ID that no other request on this connection has.
    pub fn next_id(&self) -> Id {
        Id::from(self.last_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Every tool, through all pages.
    pub fn tools(&self, patience: Patience) -> Result<Vec<Value>> {
        self.tools_with_meta(patience).map(|(tools, _)| tools)
    }

    /// The same, and the `_meta` of the last page.
    pub fn tools_with_meta(&self, patience: Patience) -> Result<(Vec<Value>, Value)> {
        let (written, about) = self.pages("tools/list", "tools", patience)?;
        let tools = written.iter().map(|tool| serde_json::from_str(tool).context(|| "invalid answer to tools/list"));
        Ok((tools.collect::<Result<_>>()?, serde_json::from_str(&about).unwrap_or_default()))
    }

    /// The entries under `member` in all pages of a list, as they were written.
    pub fn list(&self, method: &str, member: &str, patience: Patience) -> Result<Vec<String>> {
        self.pages(method, member, patience).map(|(entries, _)| entries)
    }

    fn pages(&self, method: &str, member: &str, patience: Patience) -> Result<(Vec<String>, String)> {
        let (mut entries, mut bytes, mut cursors) = (Vec::new(), 0, HashSet::new());
        let (mut params, mut about) = (json!({}), String::new());
        while cursors.len() < MAX_PAGES {
            // An empty cursor is a cursor, but some servers mean the end by it. They refuse it, or start again.
            let may_have_ended = params["cursor"] == "";
            let result = match self.exchange(method, params, patience, &mut |_, _| {})? {
                Ok(result) => result,
                Err(error) if error.code == code::METHOD_NOT_FOUND && cursors.is_empty() => {
                    return Ok(Default::default());
                }
                Err(error) if error.code == code::INVALID_PARAMS && may_have_ended => return Ok((entries, about)),
                Err(error) => bail!("{method} failed: {}", escape::shortened(&error.to_string(), 2000)),
            };
            let page: HashMap<String, &RawValue> = serde_json::from_str(result.get()).unwrap_or_default();
            let listed = page.get(member).and_then(|it| serde_json::from_str::<Vec<&RawValue>>(it.get()).ok());
            let listed = listed.ok_or_else(|| error!("the answer to {method} has no array named {member}"))?;
            let value_of = |json: &str| serde_json::from_str::<Value>(json).ok();
            let first_of_page = || listed.first().map(|it| value_of(it.get()));
            if may_have_ended && first_of_page() == entries.first().map(|it: &String| value_of(it)) {
                return Ok((entries, about));
            }
            about = page.get("_meta").map(|it| it.get().into()).unwrap_or_default();
            bytes += result.get().len();
            if bytes > MAX_MESSAGE_BYTES || entries.len() + listed.len() > MAX_ENTRIES {
                bail!("{method} gives more than {MAX_ENTRIES} entries or {} MiB", MAX_MESSAGE_BYTES >> 20);
            }
            entries.extend(listed.iter().map(|entry| entry.get().into()));
            let cursor = page.get("nextCursor").and_then(|it| serde_json::from_str::<String>(it.get()).ok());
            let Some(cursor) = cursor else { return Ok((entries, about)) };
            params = json!({"cursor": cursor});
            if !cursors.insert(cursor) {
                bail!("{method} goes in circles: the server repeats a cursor");
            }
        }
        bail!("{method} has more than {MAX_PAGES} pages")
    }

    /// The result of a request. `notified` gets the method and parameters of each notification meanwhile.
    pub fn request(
        &self,
        method: &str,
        params: Value,
        patience: Patience,
        notified: &mut dyn FnMut(&str, &RawValue),
    ) -> Result<Value> {
        let answer = self.exchange(method, params, patience, notified)?;
        let result = answer.map_err(|error| error!("{}", escape::shortened(&error.to_string(), 2000)))?;
        serde_json::from_str(result.get()).context(|| format!("invalid answer to {method}"))
    }

    /// As [`request`](Self::request), with the answer as it was written. An `input_required` result is returned
    /// only if it asks for something.
    pub fn exchange(
        &self,
        method: &str,
        mut params: Value,
        patience: Patience,
        notified: &mut dyn FnMut(&str, &RawValue),
    ) -> Result<Answer> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Kind {
            result_type: Value,
            request_state: Option<Value>,
            input_requests: Option<Map<String, Value>>,
        }
        if !self.revision.is_stateless() {
            return self.exchange_once(method, &params, patience, notified);
        }
        params["_meta"][meta::REVISION] = self.revision.name().into();
        params["_meta"][meta::CLIENT_CAPABILITIES] = self.capabilities.clone();
        params["_meta"][meta::CLIENT_INFO] = identity();
        for round in 0..MAX_ROUNDS {
            let answer = self.exchange_once(method, &params, patience, notified);
            let answer = answer.map_err(|cause| if round > 0 { between_rounds(cause) } else { cause })?;
            let kind = answer.as_ref().ok().and_then(|result| serde_json::from_str::<Kind>(result.get()).ok());
            let Some(kind) = kind.filter(|kind| kind.result_type != "complete") else { return Ok(answer) };
            if kind.result_type != "input_required" {
                return Err(unknown_result_type(&kind.result_type.to_string()));
            }
            match kind.request_state.filter(|_| kind.input_requests.is_none_or(|asked| asked.is_empty())) {
                Some(state) => params["requestState"] = state,
                None => return Ok(answer),
            }
            patience.pause(ROUND_PAUSE);
        }
        Err(error!("the server put off {method} {MAX_ROUNDS} times; its outcome is unknown").in_doubt(true))
    }

    fn exchange_once(
        &self,
        method: &str,
        params: &Value,
        patience: Patience,
        notified: &mut dyn FnMut(&str, &RawValue),
    ) -> Result<Answer> {
        let id = self.next_id();
        let line = wire::request(&id, method, params);
        let request = Outgoing { line: &line, revision: self.revision, method };
        self.transport.exchange(&id, &request, patience, &mut |message| match message {
            Message::Notification { method, params } => notified(&method, &params),
            Message::Request(asked) => drop(self.send("", &answer_unasked(&asked))),
            Message::Response { .. } => {}
        })
    }

    /// Sends a notification, or with an empty `method` a response.
    pub fn send(&self, method: &str, line: &str) -> Result<()> {
        self.transport.send(&Outgoing { line, revision: self.revision, method })
    }
}

/// The response to a server's request that nobody waits for.
pub fn answer_unasked(request: &Request) -> String {
    match request.method.as_str() {
        "ping" => wire::result(&request.id, "{}"),
        _ => wire::error(Some(&request.id), &RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
    }
}

/// The fault of a request that was sent again. Even if this round never arrived, the earlier ones did.
pub fn between_rounds(cause: Error) -> Error {
    if cause.is_in_doubt() {
        return cause;
    }
    error!("{cause}; the server had begun the request, so its outcome is unknown").in_doubt(true)
}

/// The fault of a result whose `resultType`, given as JSON, belongs to an extension that was not offered.
pub fn unknown_result_type(json: &str) -> Error {
    error!("the server's result has the unknown type {}; the outcome is unknown", escape::shortened(json, 80))
        .in_doubt(true)
}

/// The text in a tool's result. Other content is only named.
pub fn text_of(result: &Value) -> String {
    let item = |item: &Value| match item["text"].as_str().or(item["resource"]["text"].as_str()) {
        Some(text) if text.is_empty() || text.ends_with('\n') => text.into(),
        Some(text) => format!("{text}\n"),
        None => format!("[{} content, left out]\n", item["type"].as_str().unwrap_or("other")),
    };
    match (result["content"].as_array().filter(|items| !items.is_empty()), &result["structuredContent"]) {
        (Some(items), _) => items.iter().map(item).collect(),
        (None, Value::Null) => String::new(),
        (None, object) => format!("{object}\n"),
    }
}

/// Our name and version, as a client.
pub fn identity() -> Value {
    json!({"name": "anyevent-mcp", "version": env!("CARGO_PKG_VERSION")})
}
