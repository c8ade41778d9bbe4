//! An MCP client for servers of every revision.
//!
//! Invariant: a call is sent again only if the server's answer asks for that. If its answer is lost, the error says
//! so and nothing is repeated.

mod handshake;
pub mod http;
mod lists;
pub mod login;
pub mod pin;
pub mod rounds;
pub mod stdio;
pub mod target;
mod transport;

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};

use rounds::{Continuation, Flow};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
pub use transport::{Answer, Outgoing, Patience, Transport};

use crate::error::{Context, Error, Result};
use crate::protocol::{Id, Message, Request, Revision, RpcError, code, meta, wire};
use crate::text::escape;

/// A subset of 2025-03-26, but for its HTTP transport and for completions, which need no capability.
const REVISION_OF_2024: &str = "2024-11-05";

/// The request on which a 2026 server reports changes. It stays open.
pub const LISTEN: &str = "subscriptions/listen";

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
        struct Kind {
            #[serde(rename = "resultType")]
            name: Value,
        }
        if !self.revision.is_stateless() {
            return self.exchange_once(method, &params, patience, notified);
        }
        params["_meta"][meta::REVISION] = self.revision.name().into();
        params["_meta"][meta::CLIENT_CAPABILITIES] = self.capabilities.clone();
        params["_meta"][meta::CLIENT_INFO] = identity();
        let params = params.to_string();
        let mut send = |continuation: &Continuation| {
            let members = &params[..params.len() - 1];
            self.exchange_once(method, &format_args!("{members}{}}}", continuation.members()), patience, notified)
        };
        let answer = Continuation::default().run(patience, &mut send, &mut |_| Ok(Flow::HandBack))?;
        match answer.as_ref().ok().and_then(|result| serde_json::from_str::<Kind>(result.get()).ok()) {
            Some(Kind { name }) if name != "complete" && name != "input_required" => {
                Err(unknown_result_type(&name.to_string()))
            }
            _ => Ok(answer),
        }
    }

    fn exchange_once(
        &self,
        method: &str,
        params: &dyn Display,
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
