//! What a signed-in page can ask for. Each operation takes and returns JSON, and keeps no state.
//!
//! Invariant: every text that the page shows has gone through `text::escape` here. The page adds it only as text.

mod audit;
mod changes;
mod requests;
mod rules;
mod users;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::Dirs;
use crate::error::{Context, Result};
use crate::text::escape;

/// How the audit trail names this way of deciding.
const VIA: &str = "anyevent-mcp console";

type Operation = fn(&Dirs, Value) -> Result<Value>;

/// The operation at `/api/NAME`.
pub fn find(name: &str) -> Option<Operation> {
    Some(match name {
        "requests" => requests::list,
        "requests/press" => requests::press,
        "audit" => audit::search,
        "audit/verify" => audit::verify,
        "changes" => changes::list,
        "changes/show" => changes::show,
        "changes/act" => changes::act,
        "rules" => rules::list,
        "rules/change" => rules::change,
        "users" => users::list,
        "users/create" => users::create,
        "users/revoke" => users::revoke,
        "users/url" => users::url,
        _ => return None,
    })
}

fn read<T: DeserializeOwned>(input: Value) -> Result<T> {
    serde_json::from_value(input).context(|| "the request is malformed; reload the page")
}

/// The answer of an operation that has changed something.
fn done(report: &str) -> Value {
    json!({"done": escape::block(report.trim_end())})
}
