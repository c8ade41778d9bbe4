//! Escapes a form that is passed on to a client.
//!
//! Invariant: names and values that come back in the answer stay as they are, and get an escaped title if they need one.

use super::schema::strings;
use crate::text::escape;
use serde_json::{Value, json};

/// Escapes every text of an elicitation that a client would show. Ordinary text stays as it is.
pub fn make_visible(params: &mut Value) {
    escape_member(params, "message", escape::block);
    let Some(schema) = params.get_mut("requestedSchema") else { return };
    make_schema_visible(schema, None);
}

/// `untitled` is what a client shows of this schema if it has no title.
fn make_schema_visible(schema: &mut Value, untitled: Option<&str>) {
    let is_odd = |text: &str| escape::line(text) != text;
    let is_text = ["enum", "oneOf", "anyOf"].iter().all(|key| schema[key].is_null());
    let Some(members) = schema.as_object_mut() else { return };
    let untitled = members.get("const").and_then(Value::as_str).or(untitled).filter(|name| is_odd(name));
    let has_title = members.get("title").and_then(Value::as_str).is_some_and(|title| !title.trim().is_empty());
    if let Some(name) = untitled.filter(|_| !has_title).map(Value::from) {
        members.insert("title".into(), name);
    }
    let values = members.get("enum").and_then(strings).unwrap_or_default();
    if values.iter().any(|value| is_odd(value)) && members.get("enumNames").is_none_or(Value::is_null) {
        let names = json!(values);
        members.insert("enumNames".into(), names);
    }
    for (key, value) in members {
        match (key.as_str(), value) {
            ("enumNames", Value::Array(names)) => {
                names.iter_mut().for_each(|name| *name = name.as_str().map(escape::line).into());
            }
            ("properties", Value::Object(fields)) => {
                fields.iter_mut().for_each(|(name, field)| make_schema_visible(field, Some(name)));
            }
            ("oneOf" | "anyOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|choice| make_schema_visible(choice, None));
            }
            ("items", items) => make_schema_visible(items, None),
            _ => {}
        }
    }
    escape_member(schema, "title", escape::line);
    escape_member(schema, "description", escape::block);
    if is_text {
        escape_member(schema, "default", escape::block);
    }
}

fn escape_member(object: &mut Value, key: &str, escape: fn(&str) -> String) {
    if let Some(Value::String(text)) = object.get_mut(key) {
        *text = escape(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_client_shows_is_escaped_and_what_it_returns_is_not() {
        let params = |odd: &str, names: Value| {
            let mut params = json!({"message": odd, "requestedSchema": {"properties": {
                "title": {"title": odd, "oneOf": [{"const": "\r", "title": odd}]},
                "plain": {"enum": ["\r"]},
            }}});
            if !names.is_null() {
                params["requestedSchema"]["properties"]["plain"]["enumNames"] = names;
            }
            params
        };
        let mut shown = params("\r", Value::Null);
        make_visible(&mut shown);
        assert_eq!(shown, params(r"\u{D}", json!([r"\u{D}"])));
    }

    #[test]
    fn names_defaults_and_untitled_choices_are_shown_escaped_too() {
        let mut params = json!({"requestedSchema": {"properties": {
            "_meta": {"title": "\r", "default": "\r"},
            "\r": {"oneOf": [{"const": "\r"}], "default": "\r"},
            "many": {"items": {"enum": ["\r"], "enumNames": null}},
        }}});
        make_visible(&mut params);
        let shown = r"\u{D}";
        let expected = json!({
            "_meta": {"title": shown, "default": shown},
            "\r": {"oneOf": [{"const": "\r", "title": shown}], "default": "\r", "title": shown},
            "many": {"items": {"enum": ["\r"], "enumNames": [shown]}},
        });
        assert_eq!(params["requestedSchema"]["properties"], expected);
    }
}
