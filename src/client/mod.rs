//! An MCP client for servers of every revision.
//!
//! Invariant: a request is sent once. If its answer is lost, the error says so and nothing is repeated.

pub mod http;
pub mod login;
pub mod stdio;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::{Context, Result};
use crate::protocol::{Id, Message, Revision, RpcError, code, meta, wire};
use crate::sys::cancel::Cancel;
use crate::text::escape;

/// Some older servers never answer a method that they do not know.
const DISCOVERY_WAIT: Duration = Duration::from_secs(3);
/// A server whose list has more pages than this is going in circles.
const MAX_PAGES: usize = 1000;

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

    /// Whether the server is known to be gone.
    fn is_closed(&self) -> bool {
        false
    }
}

/// A connection whose revision is settled.
pub struct Client {
    transport: Box<dyn Transport>,
    revision: Revision,
    last_id: AtomicU64,
    /// The result of `server/discover` or `initialize`.
    pub about: Value,
}

impl Client {
    /// Tries the newest revision, then a handshake. `open` is called again if the first try ends the server.
    pub fn connect(open: &dyn Fn() -> Result<Box<dyn Transport>>, patience: Patience) -> Result<Self> {
        let mut client =
            Self { transport: open()?, revision: Revision::V2026_07, last_id: AtomicU64::new(0), about: Value::Null };
        let soon = Instant::now() + DISCOVERY_WAIT;
        if client.discover(Patience { deadline: Some(patience.deadline.map_or(soon, |end| end.min(soon))), ..patience })
        {
            return Ok(client);
        }
        if client.transport.is_closed() {
            client.transport = open()?;
        }
        client.revision = Revision::V2025_11;
        let hello = json!({"protocolVersion": client.revision.name(), "capabilities": {}, "clientInfo": identity()});
        match client.exchange("initialize", hello, patience, &mut |_, _| {})? {
            Ok(result) => {
                client.about = serde_json::from_str(result.get()).context(|| "invalid answer to initialize")?
            }
            // It may be a new server that was slow to start.
            Err(_) if client.discover(patience) => return Ok(client),
            Err(error) => bail!("the server refused the handshake: {}", escape::shortened(&error.to_string(), 400)),
        }
        let agreed = client.about["protocolVersion"].as_str().unwrap_or_default();
        client.revision = Revision::parse(agreed)
            .ok_or_else(|| error!("the server speaks only revision \"{}\"", escape::shortened(agreed, 40)))?;
        client.send("notifications/initialized", &wire::notification("notifications/initialized", "{}"))?;
        Ok(client)
    }

    fn discover(&mut self, patience: Patience) -> bool {
        self.revision = Revision::V2026_07;
        self.about = self.request("server/discover", json!({}), patience, &mut |_, _| {}).unwrap_or_default();
        self.about["supportedVersions"].as_array().is_some_and(|names| names.contains(&self.revision.name().into()))
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Every tool, through all pages.
    pub fn tools(&self, patience: Patience) -> Result<Vec<Value>> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_PAGES {
            let mut page = self.request("tools/list", params, patience, &mut |_, _| {})?;
            let Some(Value::Array(listed)) = page.get_mut("tools").map(Value::take) else {
                bail!("the list has no tools")
            };
            tools.extend(listed);
            match page["nextCursor"].as_str() {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(tools),
            }
        }
        bail!("the list of tools has more than {MAX_PAGES} pages")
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

    fn exchange(
        &self,
        method: &str,
        mut params: Value,
        patience: Patience,
        notified: &mut dyn FnMut(&str, &RawValue),
    ) -> Result<Answer> {
        if self.revision.is_stateless() {
            params["_meta"][meta::REVISION] = self.revision.name().into();
            params["_meta"][meta::CLIENT_CAPABILITIES] = json!({});
            params["_meta"][meta::CLIENT_INFO] = identity();
        }
        let id = Id::from(self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let line = wire::request(&id, method, &params);
        let request = Outgoing { line: &line, revision: self.revision, method };
        self.transport.exchange(&id, &request, patience, &mut |message| match message {
            Message::Notification { method, params } => notified(&method, &params),
            Message::Request(asked) => {
                let line = match asked.method.as_str() {
                    "ping" => wire::result(&asked.id, "{}"),
                    _ => wire::error(Some(&asked.id), &RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
                };
                self.send("", &line).ok();
            }
            Message::Response { .. } => {}
        })
    }

    fn send(&self, method: &str, line: &str) -> Result<()> {
        self.transport.send(&Outgoing { line, revision: self.revision, method })
    }
}

fn identity() -> Value {
    json!({"name": "anyevent-mcp", "version": env!("CARGO_PKG_VERSION")})
}
