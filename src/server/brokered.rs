//! How a server knows that a broker is its client, and for whom that broker calls.
//!
//! Invariant: only a broker that started this process, or that it connected to, is believed about who calls.

use std::env;

use serde_json::Value;

use super::Caller;
use crate::config::options::Args;
use crate::protocol::{Params, RpcError, code, meta};

/// The value `stdio` makes a server act as under `--stdio`.
pub const PROTOCOL_VARIABLE: &str = "PERL_ANYEVENT_MCP_MULTIBROKER_PROTOCOL";
/// Holds the prefix of a server that a broker has started.
pub const ALIAS_VARIABLE: &str = "PERL_ANYEVENT_MCP_MULTIBROKER_ALIAS";

/// Whether the client on this process's own connection is a broker that it belongs to.
pub(super) fn serves_broker(args: &Args) -> bool {
    args.has("connect") || env::var_os(ALIAS_VARIABLE).is_some_and(|alias| !alias.is_empty())
}

/// The caller for whom our broker sent this request, if it comes from there and names one.
pub(super) fn caller(serves_broker: bool, sender: &Caller, params: &Params) -> Result<Option<Caller>, RpcError> {
    let is_principal = |text: &str| {
        let (scope, name) = text.split_once(':').unwrap_or_default();
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        matches!(scope, "global" | "program" | "instance") && is_name
    };
    match params.meta(meta::USER).filter(|_| serves_broker && sender.address.is_none()) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(user)) if is_principal(user) => {
            Ok(Some(Caller { user: Some(user.clone()), ..sender.clone() }))
        }
        Some(_) => Err(RpcError::new(code::INVALID_PARAMS, "Invalid delegated user: give null or SCOPE:NAME")),
    }
}
