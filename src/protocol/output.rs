//! What a tool returns.

use serde::Serialize;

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
}
