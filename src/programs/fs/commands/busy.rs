//! Tells a broker whether this server may be stopped as idle.

use crate::protocol::RpcError;
use crate::server::Call;
use serde_json::{Value, json};

/// The request, and the capability that announces it.
const NAME: &str = "anyevent-mcp/busy";

/// The server's capabilities. Only a broker hears of this one.
pub fn capabilities(call: &Call) -> Value {
    match call.client.capabilities.pointer("/extensions/anyevent-mcp~1multibroker") {
        Some(_) => json!({"tools": {}, "experimental": {NAME: {}}}),
        None => json!({"tools": {}}),
    }
}

/// Answers `call`, if it is that request.
pub fn answer(call: &Call, is_busy: &dyn Fn() -> bool) -> Option<Result<String, RpcError>> {
    (call.request.method == NAME).then(|| Ok(json!({"busy": is_busy()}).to_string()))
}
