//! What a program adds to a server beside its tools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::listener::Guests;
use super::tool::Definition;
use super::{Call, Changes, Server};
use crate::protocol::{Output, RpcError};

/// The state of a server, and what it does beside its declared tools. Every method has a default.
pub trait Service: Send + Sync + 'static {
    /// Whether a declared tool is available in this process.
    fn offers(&self, _tool: &Definition) -> bool {
        true
    }

    /// Whether a tool name that is not declared must be a mistake.
    fn declares_all_tools(&self) -> bool {
        true
    }

    /// Runs once, before the first message is read.
    fn started(&self, _server: &Arc<Server>) {}

    /// Runs once, on a thread of its own, after the first list of tools was sent.
    fn warm_up(&self) {}

    /// Runs once, when the server has stopped serving.
    fn stopping(&self) {}

    /// Adds to each successful result of a declared tool.
    fn amend(&self, _output: &mut Output) {}

    /// The capabilities object for this client.
    fn capabilities(&self, _call: &Call) -> Value {
        json!({"tools": {}})
    }

    /// How many calls of one client on a stream run at once. Further ones wait in a queue.
    fn max_running_calls(&self) -> usize {
        64
    }

    /// Whether [`answer`](Self::answer) may take a while over a method that is otherwise answered at once.
    fn may_wait(&self, _method: &str) -> bool {
        false
    }

    /// An input schema that is listed in place of the tool's declared one. Over HTTP, its `x-mcp-header`
    /// arguments are checked against their headers.
    fn input_schema(&self, _tool: &str) -> Option<Arc<Value>> {
        None
    }

    /// Where it announces changes, if its capabilities say `listChanged` or `subscribe`.
    fn changes(&self) -> Option<&Changes> {
        None
    }

    /// What it does with connections that are not MCP over HTTP. With this, it listens beside stdio too.
    fn guests(&self) -> Option<&dyn Guests> {
        None
    }

    /// Gets the first say on every request. A result is a JSON object; `None` leaves the request to dispatch.
    fn answer(&self, _call: &Call) -> Option<Result<String, RpcError>> {
        None
    }
}

impl Service for () {}
