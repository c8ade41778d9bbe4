//! What a tool returns.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Revision, wire};

/// The successful result of a tool call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output {
    /// One content item per string.
    Text(Vec<String>),
    /// A JSON object on one line, sent as `structuredContent` and again as text.
    Object(String),
    /// A picture, which does not count against the result budget.
    Image {
        /// Such as `image/png`.
        mime_type: String,
        /// The bytes, in Base64.
        data: String,
    },
    /// Content items in MCP's own form, such as audio or resources. They do not count against the budget either.
    Content(Vec<Value>),
}

impl Output {
    /// A single text item.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(vec![text.into()])
    }

    /// An object result. `value` must serialise as a JSON object.
    pub fn object(value: &impl Serialize) -> Self {
        Self::Object(serde_json::to_string(value).expect("results have string keys"))
    }

    /// The result object of `tools/call`.
    pub fn to_result(&self, revision: Revision) -> String {
        let item = |text: &String| ["{\"type\":\"text\",\"text\":", &wire::string(text), "}"].concat();
        match self {
            Self::Text(texts) => {
                ["{\"content\":[", &texts.iter().map(item).collect::<Vec<_>>().join(","), "]}"].concat()
            }
            Self::Object(json) if revision == Revision::V2025_03 => ["{\"content\":[", &item(json), "]}"].concat(),
            Self::Object(json) => ["{\"content\":[", &item(json), "],\"structuredContent\":", json, "}"].concat(),
            Self::Image { mime_type, data } => {
                let (mime_type, data) = (wire::string(mime_type), wire::string(data));
                format!(r#"{{"content":[{{"type":"image","mimeType":{mime_type},"data":{data}}}]}}"#)
            }
            Self::Content(items) => json!({"content": items}).to_string(),
        }
    }

    /// The result object of a `tools/call` that failed.
    pub fn failure(text: &str) -> String {
        format!(r#"{{"content":[{{"type":"text","text":{}}}],"isError":true}}"#, wire::string(text))
    }
}
