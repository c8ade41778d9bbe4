//! A server's answer to one request, and the assertions that tests make about it.

use super::Value;

/// A whole JSON-RPC response.
#[derive(Debug, Clone)]
pub struct Reply(pub Value);

impl Reply {
    /// The `result` member. A JSON-RPC error fails the test.
    #[track_caller]
    pub fn result(&self) -> &Value {
        let Some(result) = self.0.get("result") else { panic!("expected a result: {}", self.0) };
        result
    }

    /// Whether the tool failed.
    #[track_caller]
    pub fn is_error(&self) -> bool {
        self.result()["isError"] == true
    }

    /// The text items of a tool result, failed or not.
    #[track_caller]
    pub fn texts(&self) -> Vec<&str> {
        let Some(content) = self.result()["content"].as_array() else { panic!("expected content: {}", self.0) };
        content.iter().filter_map(|item| item["text"].as_str()).collect()
    }

    /// The text items of a successful tool result, joined.
    #[track_caller]
    pub fn text(&self) -> String {
        self.assert_ok().texts().concat()
    }

    /// The object of a successful tool result, which its text must repeat.
    #[track_caller]
    pub fn object(&self) -> Value {
        let object = &self.assert_ok().result()["structuredContent"];
        assert!(object.is_object(), "expected an object result: {}", self.0);
        assert_eq!(serde_json::from_str::<Value>(&self.text()).ok().as_ref(), Some(object), "text and object differ");
        object.clone()
    }

    /// The text of a failed tool result.
    #[track_caller]
    pub fn error_text(&self) -> String {
        assert!(self.is_error(), "expected a tool error: {}", self.0);
        self.texts().concat()
    }

    /// The tool succeeded.
    #[track_caller]
    pub fn assert_ok(&self) -> &Self {
        assert!(!self.is_error(), "the tool failed: {}", self.texts().concat());
        self
    }

    /// The tool succeeded with exactly this text.
    #[track_caller]
    pub fn assert_text(&self, expected: &str) -> &Self {
        assert_eq!(self.text(), expected);
        self
    }

    /// The tool failed with a text that contains `part`.
    #[track_caller]
    pub fn assert_tool_error(&self, part: &str) -> &Self {
        assert_contains(&self.error_text(), part);
        self
    }

    /// The tool failed, and is marked as having perhaps had its effect, or is not.
    #[track_caller]
    pub fn assert_in_doubt(&self, expected: bool) -> &Self {
        assert!(self.is_error(), "expected a tool error: {}", self.0);
        assert_eq!(self.result()["_meta"]["anyevent-mcp/outcome-unknown"] == true, expected, "in {}", self.0);
        self
    }

    /// The request failed with this JSON-RPC code. Returns the `error` member.
    #[track_caller]
    pub fn assert_rpc_error(&self, code: i64) -> &Value {
        assert_eq!(self.0["error"]["code"], code, "in {}", self.0);
        &self.0["error"]
    }
}

/// `text` contains `part`.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// `text` does not contain `part`.
#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
