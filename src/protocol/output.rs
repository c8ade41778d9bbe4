//! What a tool returns.

use std::slice;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Revision, wire};
use crate::text::json::push_string;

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
        match self {
            Self::Text(texts) => text_result(texts, None),
            Self::Object(json) => text_result(slice::from_ref(json), (revision > Revision::V2025_03).then_some(json)),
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

/// Written into one buffer, as the texts may be megabytes long.
fn text_result(texts: &[String], object: Option<&String>) -> String {
    let room = |text: &String| text.len() + text.len() / 4 + 64;
    let mut result = String::with_capacity(texts.iter().chain(object).map(room).sum());
    result.push_str(r#"{"content":["#);
    for (index, text) in texts.iter().enumerate() {
        result.push_str(&r#",{"type":"text","text":"#[usize::from(index == 0)..]);
        push_string(&mut result, text);
        result.push('}');
    }
    result.push(']');
    if let Some(json) = object {
        result.extend([r#","structuredContent":"#, json]);
    }
    result + "}"
}
