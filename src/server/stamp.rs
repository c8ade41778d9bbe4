//! Adds to a result what its revision demands, and what the call has noted for its `_meta`.
//!
//! Invariant: the result's own members stay as they were written.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Call, Server};
use crate::protocol::meta;
use crate::sys::lock;

/// The result with which `call` ends.
pub(super) fn finished(call: &Call, result: String) -> String {
    let noted = std::mem::take(&mut lock(&call.state).result_meta);
    match call.client.revision.is_stateless() {
        // A relayed result is complete already.
        true if result.starts_with(r#"{"resultType":"#) => result,
        // A restart can change any list, and a client could not tell.
        true if lacks_caching(&call.request.method, &result) => {
            signed(call.server, &result, r#""resultType":"complete","ttlMs":0,"cacheScope":"private","#, &noted)
        }
        true => signed(call.server, &result, r#""resultType":"complete","#, &noted),
        false if noted.is_empty() => result,
        false => prepend(&format!(r#""_meta":{{{}}}"#, &noted[1..]), &result),
    }
}

/// Names the server, as every 2026 result does. `first_members` ends in a comma, and `more_meta` starts with one.
pub(super) fn signed(server: &Server, result: &str, first_members: &str, more_meta: &str) -> String {
    prepend(&format!(r#"{first_members}"_meta":{{"{}":{}{more_meta}}}"#, meta::SERVER_INFO, server.info()), result)
}

fn prepend(members: &str, object: &str) -> String {
    let rest = object.trim_start()[1..].trim_start();
    ["{", members, if rest.starts_with('}') { "" } else { "," }, rest].concat()
}

/// Whether a 2026 result must say how long it may be kept, and does not.
fn lacks_caching(method: &str, result: &str) -> bool {
    #[derive(Deserialize)]
    struct Caching {
        #[serde(rename = "ttlMs")]
        ttl: Option<IgnoredAny>,
    }
    let is_cacheable = matches!(
        method,
        "server/discover"
            | "tools/list"
            | "prompts/list"
            | "resources/list"
            | "resources/templates/list"
            | "resources/read"
    );
    is_cacheable && serde_json::from_str(result).is_ok_and(|found: Caching| found.ttl.is_none())
}

#[cfg(test)]
mod tests {
    #[test]
    fn members_can_be_added_to_an_empty_or_spaced_result() {
        assert_eq!(super::prepend(r#""a":1"#, "{}"), r#"{"a":1}"#);
        assert_eq!(super::prepend(r#""a":1"#, r#" { "b":2}"#), r#"{"a":1,"b":2}"#);
    }
}
