//! The MCP client as a place to ask, whichever protocol generation it speaks.

use super::form::{Response, make_visible};
use crate::error::Result;
use serde_json::{Value, json};

/// In the `_meta` of a `cancel`: the form was shown to nobody.
const UNASKED_KEY: &str = "anyevent-mcp/unasked";

/// In the `_meta` of the answer to a permission prompt: a broker gave it, and its client never saw the form.
const BROKER_KEY: &str = "anyevent-mcp/by-broker";

/// What became of a form that was sent to the client.
#[derive(Debug, Clone, PartialEq)]
pub enum Elicited<T> {
    /// The client returned this.
    Answered(T),
    /// It was declined or cancelled.
    Dismissed,
    /// The client says that it could not show it, for this reason.
    Unasked(String),
}

impl<T> Elicited<T> {
    /// Passes an answer through `next`.
    pub fn try_map<U>(self, next: impl FnOnce(T) -> Result<U>) -> Result<Elicited<U>> {
        Ok(match self {
            Self::Answered(answer) => Elicited::Answered(next(answer)?),
            Self::Dismissed => Elicited::Dismissed,
            Self::Unasked(cause) => Elicited::Unasked(cause),
        })
    }
}

/// A client that can show forms.
pub trait Client {
    /// Sends the parameters of an `elicitation/create` under the name `key`, and returns the result or the
    /// client's refusal. An error ends the call, perhaps to go on when the client repeats it.
    fn elicit(&self, key: &str, params: Value) -> Result<Result<Value, String>>;

    /// Whether its revision has fields in which several choices can be picked.
    fn has_multiple_choice(&self) -> bool;

    /// As [`elicit`](Self::elicit), but with all text escaped, and a broker that found nobody to ask counts as a refusal.
    fn ask(&self, key: &str, mut params: Value) -> Result<Elicited<Value>> {
        make_visible(&mut params);
        Ok(match self.elicit(key, params)? {
            Ok(result) if result["action"] == "cancel" && result["_meta"].get(UNASKED_KEY).is_some() => {
                Elicited::Unasked("the broker has no way to ask".into())
            }
            Ok(result) => Elicited::Answered(result),
            Err(refusal) => Elicited::Unasked(refusal),
        })
    }
}

/// Respells the parameters of a form for revision 2025-06-18, which has no modes and names choices in `enumNames`.
pub fn respell_for_first_forms(params: &mut Value) {
    params.as_object_mut().map(|params| params.shift_remove("mode"));
    let fields = params.pointer_mut("/requestedSchema/properties").and_then(Value::as_object_mut).into_iter().flatten();
    for field in fields.filter_map(|(_, field)| field.as_object_mut()) {
        let key = if field.contains_key("oneOf") { "oneOf" } else { "anyOf" };
        let are_constants = |choices: &Vec<Value>| choices.iter().all(|choice| choice["const"].is_string());
        let Some(choices) = field.get(key).and_then(Value::as_array).cloned().filter(are_constants) else { continue };
        field.shift_remove(key);
        let title = |choice: &Value| choice.get("title").unwrap_or(&choice["const"]).clone();
        field.insert("type".into(), "string".into());
        field.insert("enum".into(), choices.iter().map(|choice| choice["const"].clone()).collect());
        field.insert("enumNames".into(), choices.iter().map(title).collect());
    }
}

/// `response` as a broker's own answer to a child's permission prompt.
pub fn brokers_result(response: &Response) -> Value {
    let mut result = json!(response);
    result["_meta"] = json!({BROKER_KEY: true});
    result
}

/// Whether `result` is a [`brokers_result`].
pub fn is_brokers(result: &Value) -> bool {
    result["_meta"][BROKER_KEY] == true
}

/// The result with which a broker tells its child that it could not ask.
pub fn unasked_result() -> Value {
    json!({"action": "cancel", "_meta": {UNASKED_KEY: true}})
}
