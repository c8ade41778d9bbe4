//! The parts of a request's parameters that every method shares, and what they say about the client.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Revision, RpcError, code};

/// Keys of `_meta`.
pub mod meta {
    /// The revision of a request that stands by itself.
    pub const REVISION: &str = "io.modelcontextprotocol/protocolVersion";
    /// What its client can do.
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    /// Its client's name and version.
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    /// The server's name and version, in a result.
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    /// The mildest level of log message that a 2026 request wants.
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    /// The ID of the `subscriptions/listen` that a message belongs to.
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    /// Asks for progress notifications.
    pub const PROGRESS_TOKEN: &str = "progressToken";
    /// In a failed call's result: the ID under which it waits for its owner. Nothing was done.
    pub const PENDING: &str = "anyevent-mcp/pending";
    /// In a failed call's result, or in an error's `data`: the call may have had its effect.
    pub const IN_DOUBT: &str = "anyevent-mcp/outcome-unknown";
    /// In a broker's list of tools: those that its guard keeps closed, each with the reason.
    pub const CLOSED: &str = "anyevent-mcp/closed";
    /// In a broker's request: its caller's principal, or null.
    pub const USER: &str = "anyevent-mcp/user";
    /// On a tool: a successful call completes an agent's run.
    pub const TERMINAL: &str = "anyevent-mcp/terminal";
}

/// The members of `params` that dispatch looks at.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a> {
    /// `_meta`.
    #[serde(rename = "_meta")]
    pub meta: Option<Map<String, Value>>,
    /// The tool or prompt.
    pub name: Option<String>,
    /// Its arguments, as written.
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
    /// Where a list goes on.
    pub cursor: Option<Value>,
    /// What an `input_required` result handed out.
    pub request_state: Option<String>,
    /// The answers to its requests.
    pub input_responses: Option<Value>,
}

impl<'a> Params<'a> {
    /// Reads `params`.
    pub fn parse(params: &'a RawValue) -> Result<Self, RpcError> {
        if !params.get().starts_with('{') {
            return Err(RpcError::invalid_params("params must be an object"));
        }
        serde_json::from_str(params.get()).map_err(RpcError::invalid_params)
    }

    /// How many entries of a list come before the page that is asked for. Our cursors are such counts.
    pub fn page_start(&self, entries: usize) -> Result<usize, RpcError> {
        let Some(cursor) = self.cursor.as_ref().filter(|cursor| *cursor != "") else { return Ok(0) };
        let start = cursor.as_str().and_then(|count| count.parse().ok()).filter(|start| *start < entries);
        start.ok_or_else(|| RpcError::new(code::INVALID_PARAMS, "Invalid cursor; list again without one"))
    }

    /// The token under which the client wants progress. Some clients write null for none.
    pub fn progress_token(&self) -> Option<&Value> {
        self.meta(meta::PROGRESS_TOKEN).filter(|token| token.is_string() || token.is_number())
    }

    /// A member of `_meta`.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.meta.as_ref()?.get(key)
    }
}

/// What a client said about itself, in a handshake or in one request.
#[derive(Debug, Clone, PartialEq)]
pub struct ClientFacts {
    /// The revision in use.
    pub revision: Revision,
    /// The name that it gave, which may be empty.
    pub name: String,
    /// Its capabilities object.
    pub capabilities: Value,
}

impl ClientFacts {
    /// A client of which only the revision is known.
    pub fn unknown(revision: Revision) -> Self {
        Self { revision, name: String::new(), capabilities: json!({}) }
    }

    /// From the parameters of `initialize`. A revision without a handshake, or an unknown one, gets the latest with.
    pub fn of_handshake(params: &RawValue) -> Result<Self, RpcError> {
        let mut params: Value = serde_json::from_str(params.get()).unwrap_or_default();
        let asked = params["protocolVersion"].as_str();
        let asked = asked.ok_or_else(|| RpcError::new(code::INVALID_PARAMS, "initialize needs a protocolVersion"))?;
        Ok(Self {
            revision: Revision::parse(asked).filter(|known| !known.is_stateless()).unwrap_or(Revision::V2025_11),
            name: params["clientInfo"]["name"].as_str().unwrap_or_default().into(),
            capabilities: params["capabilities"].take(),
        })
    }

    /// From a request that names its revision; nothing for one that does not.
    pub fn of_request(params: &Params) -> Result<Option<Self>, RpcError> {
        let capabilities = params.meta(meta::CLIENT_CAPABILITIES);
        let asked = match (params.meta(meta::REVISION), capabilities) {
            (None, None) => return Ok(None),
            (asked, _) => asked.and_then(Value::as_str).ok_or_else(|| Self::lacking(meta::REVISION))?,
        };
        let revision = Revision::parse(asked).ok_or_else(|| Self::unsupported(asked))?;
        if !revision.is_stateless() {
            return Ok(None);
        }
        Ok(Some(Self {
            revision,
            name: params.meta(meta::CLIENT_INFO).and_then(|info| info["name"].as_str()).unwrap_or_default().into(),
            capabilities: capabilities
                .filter(|it| it.is_object())
                .ok_or_else(|| Self::lacking(meta::CLIENT_CAPABILITIES))?
                .clone(),
        }))
    }

    /// The answer to a 2026 request whose `_meta` lacks `key`.
    pub fn lacking(key: &str) -> RpcError {
        RpcError::new(code::INVALID_PARAMS, format!("_meta needs a valid {key}"))
    }

    /// The answer to a client that asks for a revision that we do not speak.
    pub fn unsupported(requested: &str) -> RpcError {
        let data = json!({"requested": requested, "supported": Revision::ALL.map(Revision::name)});
        RpcError { data: Some(data), ..RpcError::new(code::UNSUPPORTED_REVISION, "Unsupported protocol version") }
    }

    /// Whether the client can show a form.
    pub fn has_forms(&self) -> bool {
        let modes = self.capabilities["elicitation"].as_object();
        self.revision >= Revision::V2025_06 && modes.is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
    }
}
