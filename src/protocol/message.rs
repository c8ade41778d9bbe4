//! The JSON-RPC envelope.
//!
//! Invariant: parameters and results stay as they were written; only the envelope is judged.

use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The error codes of JSON-RPC and MCP.
pub mod code {
    /// The message is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The envelope is wrong.
    pub const INVALID_REQUEST: i64 = -32600;
    /// There is no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or there is no such tool.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The fault is the server's.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// An HTTP header disagrees with the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server does not speak the revision.
    pub const UNSUPPORTED_REVISION: i64 = -32022;
}

/// More messages than this in a batch are refused.
const MAX_BATCH: usize = 1024;

/// A request's ID, as JSON text, so that `1` and `"1"` differ and no number is rounded.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Id(pub(super) Box<str>);

impl Id {
    /// The ID that `raw` spells, if it is a string or a number.
    pub fn parse(raw: &RawValue) -> Option<Self> {
        match raw.get().as_bytes().first()? {
            b'"' => Some(Self(serde_json::from_str::<Value>(raw.get()).ok()?.to_string().into())),
            b'-' | b'0'..=b'9' => Some(Self(raw.get().into())),
            _ => None,
        }
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self(number.to_string().into())
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The `error` member of a response.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RpcError {
    /// One of [`code`], or the other side's own.
    pub code: i64,
    /// The cause.
    pub message: String,
    /// Further facts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    /// The whole object, if it came from the other side. It is sent on in place of the fields above.
    #[serde(skip)]
    pub written: Option<Box<str>>,
}

impl RpcError {
    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, written: None }
    }

    /// The answer to parameters that cannot be read.
    pub fn invalid_params(why: impl Display) -> Self {
        Self::new(code::INVALID_PARAMS, format!("Invalid params: {why}"))
    }

    /// Reads an `error` member. What cannot be decoded, such as half a surrogate pair, still is in `written`.
    pub fn parse(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Parts<'a> {
            code: i64,
            #[serde(borrow)]
            message: &'a RawValue,
            data: Option<&'a RawValue>,
        }
        let Parts { code, message, data } = serde_json::from_str(json).ok().filter(|_| json.starts_with('{'))?;
        let spelt = message.get().strip_prefix('"')?.strip_suffix('"')?;
        Some(Self {
            code,
            message: serde_json::from_str(message.get()).unwrap_or_else(|_| spelt.into()),
            data: data.and_then(|data| serde_json::from_str(data.get()).ok()),
            written: Some(json.into()),
        })
    }
}

impl Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message, self.code)
    }
}

/// A message that wants a response.
#[derive(Debug, Clone)]
pub struct Request {
    /// Comes back with the response.
    pub id: Id,
    /// Such as `tools/call`.
    pub method: String,
    /// As written; `{}` if there were none.
    pub params: Box<RawValue>,
}

/// One message.
#[derive(Debug, Clone)]
pub enum Message {
    /// Wants a response.
    Request(Request),
    /// Wants none.
    Notification {
        /// Such as `notifications/cancelled`.
        method: String,
        /// As written; `{}` if there were none.
        params: Box<RawValue>,
    },
    /// Answers a request.
    Response {
        /// Missing in an error about a message whose ID could not be read.
        id: Option<Id>,
        /// The result as written, or the error.
        outcome: Result<Box<RawValue>, RpcError>,
    },
}

/// The parameters of `notifications/cancelled`.
pub struct Cancellation<'a> {
    /// The request that is no longer wanted.
    pub id: Id,
    /// Why, as it was written.
    pub reason: Option<&'a RawValue>,
}

impl<'a> Cancellation<'a> {
    /// Nothing if `params` names no request.
    pub fn parse(params: &'a RawValue) -> Option<Self> {
        #[derive(Deserialize)]
        struct Members<'a> {
            #[serde(borrow, rename = "requestId")]
            id: &'a RawValue,
            reason: Option<&'a RawValue>,
        }
        let Members { id, reason } = serde_json::from_str(params.get()).ok()?;
        Some(Self { id: Id::parse(id)?, reason })
    }
}

/// Why something is not a message, and whom to tell.
#[derive(Debug, Clone)]
pub struct Invalid {
    /// Its ID, if that could be read.
    pub id: Option<Id>,
    /// What to answer.
    pub error: Box<RpcError>,
    /// It has no method, so its ID may be that of a request of ours.
    pub may_be_answer: bool,
}

impl Invalid {
    /// A wrong envelope.
    pub fn request(id: Option<Id>, why: impl Display) -> Self {
        Self::new(id, code::INVALID_REQUEST, format!("Invalid request: {why}"))
    }

    fn json(error: &serde_json::Error) -> Self {
        match error.is_data() {
            true => Self::request(None, error),
            false => Self::new(None, code::PARSE_ERROR, format!("Invalid JSON: {error}")),
        }
    }

    fn new(id: Option<Id>, code: i64, message: String) -> Self {
        Self { id, error: RpcError::new(code, message).into(), may_be_answer: false }
    }
}

/// What one line or HTTP body holds.
#[derive(Debug, Clone)]
pub enum Packet {
    /// A message.
    One(Result<Message, Invalid>),
    /// An array of them, which only revision 2025-03-26 allows.
    Batch(Vec<Result<Message, Invalid>>),
}

impl Packet {
    /// Reads a line or body. A byte order mark and surrounding blanks are skipped.
    pub fn parse(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if !bytes.starts_with(b"[") {
            return Self::One(Message::parse(bytes));
        }
        match serde_json::from_slice::<Vec<&RawValue>>(bytes) {
            Err(error) => Self::One(Err(Invalid::json(&error))),
            Ok(items) if (1..=MAX_BATCH).contains(&items.len()) => {
                Self::Batch(items.iter().map(|item| Message::parse(item.get().as_bytes())).collect())
            }
            Ok(_) => Self::One(Err(Invalid::request(None, format!("a batch holds 1 to {MAX_BATCH} messages")))),
        }
    }

    /// Its messages, in their order.
    pub fn into_messages(self) -> impl Iterator<Item = Result<Message, Invalid>> {
        let (one, batch) = match self {
            Self::One(message) => (Some(message), Vec::new()),
            Self::Batch(messages) => (None, messages),
        };
        one.into_iter().chain(batch)
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_null")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Message {
    fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        if !bytes.starts_with(b"{") {
            serde_json::from_slice::<&RawValue>(bytes).map_err(|error| Invalid::json(&error))?;
            return Err(Invalid::request(None, "a message is a JSON object"));
        }
        let envelope: Envelope = serde_json::from_slice(bytes).map_err(|error| Invalid::json(&error))?;
        let id = envelope.id.and_then(Id::parse);
        let invalid = |id, why: &str| Invalid { may_be_answer: envelope.method.is_none(), ..Invalid::request(id, why) };
        if envelope.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
            return Err(invalid(id, "jsonrpc must be \"2.0\""));
        }
        let Some(method) = envelope.method else {
            let outcome = match (envelope.result, envelope.error.map(|error| RpcError::parse(error.get()))) {
                (Some(result), None) => Ok(result.to_owned()),
                (_, Some(Some(error))) => Err(error),
                _ => return Err(invalid(id, "a message needs a method, a result or an error")),
            };
            return Ok(Self::Response { id, outcome });
        };
        let Ok(method) = serde_json::from_str(method.get()) else {
            return Err(invalid(id, "method must be a string"));
        };
        let params =
            envelope.params.map_or_else(|| RawValue::from_string("{}".into()).expect("JSON"), RawValue::to_owned);
        match (id, envelope.id) {
            (Some(id), _) => Ok(Self::Request(Request { id, method, params })),
            (None, None) => Ok(Self::Notification { method, params }),
            (None, Some(_)) => Err(invalid(None, "id must be a string or a number")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_type_and_every_digit() {
        for (sent, kept) in
            [("1", "1"), (r#""\u0031""#, r#""1""#), ("123456789012345678901234", "123456789012345678901234")]
        {
            let line = format!(r#"{{"jsonrpc":"2.0","id":{sent},"method":"m"}}"#);
            let Packet::One(Ok(Message::Request(request))) = Packet::parse(line.as_bytes()) else { panic!("{line}") };
            assert_eq!(request.id.to_string(), kept);
        }
    }
}
