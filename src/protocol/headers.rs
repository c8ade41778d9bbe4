//! The HTTP headers that repeat parts of a 2026 request, so that proxies need not read its body.
//!
//! Invariant: the client writes and the server checks one and the same list.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{RpcError, code};
use crate::error::Result;
use crate::text::escape;

/// Names the revision, in every revision but the first.
pub const REVISION: &str = "mcp-protocol-version";
/// Names the session of a 2025 client.
pub const SESSION: &str = "mcp-session-id";

const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";
const PARAMETER_PREFIX: &str = "mcp-param-";

/// The schema keyword that asks for an argument to be repeated.
pub const MARK: &str = "x-mcp-header";

const ENCODED_START: &str = "=?base64?";
const ENCODED_END: &str = "?=";

/// What the headers repeat of a request's parameters.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Subject<'a> {
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
    name: Value,
    uri: Value,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: Option<String>,
}

impl<'a> Subject<'a> {
    /// For a client. Parameters that cannot be read have nothing to repeat; the server says what is wrong with them.
    pub fn of(params: &'a RawValue) -> Self {
        Self::parse(params).unwrap_or_default()
    }

    /// Fails if a member that headers repeat has no single reading, as when it is given twice.
    pub fn parse(params: &'a RawValue) -> Result<Self, RpcError> {
        serde_json::from_str(params.get()).map_err(RpcError::invalid_params)
    }

    /// The revision that `_meta` names.
    pub fn revision(&self) -> Option<&str> {
        self.meta.as_ref()?.revision.as_deref()
    }

    /// The tool that is called, if `method` calls one.
    pub fn tool(&self, method: &str) -> Option<&str> {
        self.name.as_str().filter(|_| method == "tools/call")
    }

    /// The headers to send. `schema` is the called tool's input schema, where that is known.
    pub fn headers(&self, method: &str, schema: Option<&Value>) -> Vec<(String, String)> {
        let present =
            self.repeated(method, schema).filter_map(|(name, value)| Some((name.into(), encode(&text_of(&value?)))));
        present.collect()
    }

    /// Compares the headers that came with the body.
    pub fn check<'h>(
        &self,
        method: &str,
        schema: Option<&Value>,
        header: impl Fn(&str) -> Option<&'h str>,
    ) -> Result<(), RpcError> {
        for (name, wanted) in self.repeated(method, schema) {
            let is_same = |sent: &str, wanted: &Value| match wanted {
                _ if name == REVISION || name == METHOD => wanted == sent,
                Value::Number(_) => decode(sent).is_some_and(|sent| without_zero_fraction(&sent) == text_of(wanted)),
                _ => decode(sent).is_some_and(|sent| sent == text_of(wanted)),
            };
            let fault = match (header(&name), wanted) {
                (None, None) => continue,
                (None, Some(_)) => "is missing",
                (Some(sent), Some(wanted)) if is_same(sent, &wanted) => continue,
                (Some(_), _) => "differs from the body",
            };
            return Err(RpcError::new(code::HEADER_MISMATCH, format!("Header mismatch: {name} {fault}")));
        }
        Ok(())
    }

    /// Each header's name and its value, which is missing if the header must be.
    fn repeated<'s>(
        &'s self,
        method: &'s str,
        schema: Option<&Value>,
    ) -> impl Iterator<Item = (Cow<'static, str>, Option<Value>)> {
        let name = match method {
            "tools/call" | "prompts/get" => self.name.as_str(),
            "resources/read" => self.uri.as_str(),
            _ => None,
        };
        let standard = [(REVISION, self.revision()), (METHOD, Some(method)), (NAME, name)];
        let standard = standard.into_iter().filter_map(|(header, value)| Some((header.into(), Some(value?.into()))));
        let marked = schema.and_then(|schema| marked_arguments(schema).ok()).unwrap_or_default();
        let arguments = self.arguments.filter(|_| !marked.is_empty());
        let arguments: Value = arguments.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        standard.chain(marked.into_iter().map(move |(header, path)| {
            let value = path.iter().fold(&arguments, |value, key| &value[key]);
            (
                header.into(),
                matches!(value, Value::String(_) | Value::Bool(_) | Value::Number(_)).then(|| value.clone()),
            )
        }))
    }
}

/// The arguments that a tool's input schema wants repeated: each one's header, and the keys that lead to it.
/// A client must not use a tool for which this fails.
pub fn marked_arguments(schema: &Value) -> Result<Vec<(String, Vec<String>)>> {
    let mut found = Vec::new();
    collect_marks(schema, Some(&[]), &mut found).map(|()| found)
}

/// `path` is missing below any keyword but `properties`.
fn collect_marks(schema: &Value, path: Option<&[String]>, found: &mut Vec<(String, Vec<String>)>) -> Result<()> {
    if let Some(mark) = schema.get(MARK) {
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let word = mark.as_str().filter(|word| !word.is_empty() && word.bytes().all(is_token));
        let header = format!("{PARAMETER_PREFIX}{}", word.unwrap_or_default().to_ascii_lowercase());
        let is_primitive = matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean"));
        let shown = escape::shortened(&mark.to_string(), 40);
        match path.filter(|path| is_primitive && !path.is_empty()) {
            _ if word.is_none() => bail!("{MARK} {shown} is not a header name"),
            _ if found.iter().any(|(taken, _)| *taken == header) => bail!("{MARK} {shown} is used twice"),
            Some(path) => found.push((header, path.to_vec())),
            None => bail!("{MARK} {shown} is not on a plain string, integer or boolean property"),
        }
    }
    for item in schema.as_array().into_iter().flatten() {
        collect_marks(item, None, found)?;
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                for (key, property) in properties {
                    let path = path.map(|path| [path, std::slice::from_ref(key)].concat());
                    collect_marks(property, path.as_deref(), found)?;
                }
            }
            ("default" | "const" | "enum" | "examples", _) => {}
            _ => collect_marks(value, None, found)?,
        }
    }
    Ok(())
}

fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| without_zero_fraction(&value.to_string()).to_owned().into(), Cow::from)
}

/// 42.0 is the integer 42.
fn without_zero_fraction(number: &str) -> &str {
    number.trim_end_matches('0').strip_suffix('.').unwrap_or(number)
}

fn encoded_part(value: &str) -> Option<&str> {
    value.strip_prefix(ENCODED_START)?.strip_suffix(ENCODED_END)
}

fn encode(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    if is_plain && encoded_part(text).is_none() {
        return text.into();
    }
    [ENCODED_START, &STANDARD.encode(text), ENCODED_END].concat()
}

fn decode(value: &str) -> Option<Cow<'_, str>> {
    match encoded_part(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::from),
        None => value.is_ascii().then_some(value.into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_client_writes_passes_the_servers_check_and_nothing_else_does() {
        let schema = json!({"properties": {"a": {"properties": {"b": {"type": "string", "x-mcp-header": "B"}}}}});
        let texts = prop_oneof![any::<String>(), "[ \n\t=?a]{0,6}", "=\\?base64\\?[a-z]{0,4}\\?="];
        let checked = proptest::test_runner::TestRunner::deterministic().run(&texts, |text| {
            let params =
                |text: &str| serde_json::value::to_raw_value(&json!({"name": text, "arguments": {"a": {"b": text}}}));
            let (sent, other) = (params(&text).unwrap(), params(&format!("{text}x")).unwrap());
            let headers = Subject::of(&sent).headers("tools/call", Some(&schema));
            assert_eq!(headers.len(), 3);
            assert!(headers.iter().all(|(_, value)| value.bytes().all(|byte| matches!(byte, b' '..=b'~'))));
            let header = |name: &str| headers.iter().find(|(held, _)| held == name).map(|(_, value)| value.trim());
            assert_eq!(Subject::of(&sent).check("tools/call", Some(&schema), header), Ok(()));
            assert!(Subject::of(&other).check("tools/call", Some(&schema), header).is_err());
            Ok(())
        });
        checked.unwrap();
    }

    #[test]
    fn an_integer_is_compared_as_a_number_and_a_string_is_not() {
        let schema = json!({"properties": {"a": {"type": "integer", "x-mcp-header": "A"}}});
        for (body, sent, fits) in
            [("40", "40.00", true), ("40.0", "40", true), ("40", "4", false), ("\"40\"", "40.0", false)]
        {
            let params = RawValue::from_string(format!(r#"{{"arguments":{{"a":{body}}}}}"#)).unwrap();
            let header = |name: &str| Some(if name == METHOD { "tools/call" } else { sent });
            assert_eq!(Subject::of(&params).check("tools/call", Some(&schema), header).is_ok(), fits, "{body} {sent}");
        }
    }

    #[test]
    fn a_mark_in_the_wrong_place_or_form_spoils_the_schema() {
        let marked = |kind: &str, mark: Value| json!({"type": kind, "x-mcp-header": mark});
        for properties in [
            json!({"a": marked("string", json!(""))}),
            json!({"a": marked("string", json!("a b"))}),
            json!({"a": marked("number", json!("A"))}),
            json!({"a": marked("string", json!("A")), "b": marked("string", json!("a"))}),
            json!({"a": {"items": marked("string", json!("A"))}}),
            json!({"a": {"anyOf": [{"properties": {"b": marked("string", json!("A"))}}]}}),
        ] {
            assert!(marked_arguments(&json!({"properties": properties})).is_err(), "{properties}");
        }
        assert_eq!(marked_arguments(&json!({"properties": {"x-mcp-header": {"type": "string"}}})), Ok(vec![]));
    }
}
