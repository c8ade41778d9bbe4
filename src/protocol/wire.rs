//! Spells messages.
//!
//! Invariant: each is one line for every client, and ends in a line feed.

use std::borrow::Cow;
use std::fmt::Display;

use super::{Id, RpcError};
pub use crate::text::json::string;

/// A request. `params` is a JSON object.
pub fn request(id: &Id, method: &str, params: impl Display) -> String {
    line(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":{},\"params\":{params}}}\n", string(method)))
}

/// A notification. `params` is a JSON object.
pub fn notification(method: &str, params: impl Display) -> String {
    line(format!("{{\"jsonrpc\":\"2.0\",\"method\":{},\"params\":{params}}}\n", string(method)))
}

/// The notification that takes back the request `id`.
pub fn cancellation(id: &Id) -> String {
    notification("notifications/cancelled", format_args!("{{\"requestId\":{id}}}"))
}

/// A successful response. `result` is a JSON object.
pub fn result(id: &Id, result: &str) -> String {
    line(["{\"jsonrpc\":\"2.0\",\"id\":", &id.0, ",\"result\":", result, "}\n"].concat())
}

/// A failed response.
pub fn error(id: Option<&Id>, error: &RpcError) -> String {
    let id = id.map_or(Cow::from(""), |id| format!("\"id\":{id},").into());
    let encoded = || serde_json::to_string(error).expect("plain data").into();
    let error = error.written.as_deref().map_or_else(encoded, Cow::from);
    line(format!("{{\"jsonrpc\":\"2.0\",{id}\"error\":{error}}}\n"))
}

/// Relayed JSON may have line breaks between its values, and clients split at three more characters.
fn line(mut json: String) -> String {
    let body = &json.as_bytes()[..json.len() - 1];
    if memchr::memchr2(b'\n', b'\r', body).is_some() {
        json = json.trim_end().replace(['\n', '\r'], " ") + "\n";
    }
    if !json.is_ascii() {
        for (character, escaped) in [("\u{85}", r"\u0085"), ("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")] {
            if json.contains(character) {
                json = json.replace(character, escaped);
            }
        }
    }
    json
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_line_for_every_client() {
        let line = result(&Id::from(1), "{\r\n\"a\":\"\u{2028}\u{85}é\"}");
        assert_eq!(line, "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{  \"a\":\"\\u2028\\u0085é\"}}\n");
    }
}
