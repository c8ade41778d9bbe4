//! Judges a pinned tool's input schema, and takes arguments out of it.
//!
//! Invariant: a schema that passes means the same without anything outside it.

use serde_json::Value;

use crate::error::Result;
use crate::text::escape;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
/// Keywords that can make one argument depend on another.
const COMBINATORS: [&str; 11] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "$ref",
];

/// Calls `visit` on a schema and on every schema within it, the outer first.
pub fn walk(schema: &mut Value, visit: &mut dyn FnMut(&mut Value) -> Result<()>) -> Result<()> {
    visit(schema)?;
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas",
                Value::Object(named),
            ) => {
                named.values_mut().try_for_each(|inner| walk(inner, visit))?;
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().try_for_each(|inner| walk(inner, visit))?;
            }
            (
                "items"
                | "additionalItems"
                | "additionalProperties"
                | "unevaluatedItems"
                | "unevaluatedProperties"
                | "propertyNames"
                | "contains"
                | "not"
                | "if"
                | "then"
                | "else",
                inner,
            ) => walk(inner, visit)?,
            _ => {}
        }
    }
    Ok(())
}

/// The schema to offer: `pinned` without the arguments in `withheld`.
pub(super) fn offered<'a>(pinned: &Value, withheld: impl Iterator<Item = &'a String>) -> Result<Value> {
    if pinned["type"] != "object" {
        bail!("its schema is not of type object");
    }
    let mut schema = pinned.clone();
    walk(&mut schema, &mut |inner| check(inner, pinned))?;
    for name in withheld {
        let shown = escape::shortened(name, 80);
        if pinned["properties"].get(name).is_none() {
            bail!("its rule names the argument {shown}, which it does not have");
        }
        let quoted = Value::from(name.as_str()).to_string();
        let uses_it = |keyword: &str| {
            pinned.get(keyword).is_some_and(|it| {
                keyword == "$ref" || it.to_string().contains(&quoted) || it.to_string().contains("\"$ref\"")
            })
        };
        if let Some(keyword) = COMBINATORS.into_iter().find(|keyword| uses_it(keyword)) {
            bail!("the argument {shown} cannot be withheld, since {keyword} may use it");
        }
        if pinned.get("patternProperties").is_some() {
            bail!("the argument {shown} cannot be withheld from a schema with patternProperties");
        }
        schema["properties"].as_object_mut().map(|properties| properties.shift_remove(name));
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|other| other != name);
        }
    }
    Ok(schema)
}

fn check(schema: &Value, root: &Value) -> Result<()> {
    let Some(keywords) = schema.as_object() else {
        return if schema.is_boolean() { Ok(()) } else { Err(error!("its schema has a part that is no schema")) };
    };
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_list_of =
        |value: &Value, test: &dyn Fn(&Value) -> bool| value.as_array().is_some_and(|it| it.iter().all(test));
    for (keyword, value) in keywords {
        let text = value.as_str().unwrap_or_default();
        let stays_inside = match keyword.as_str() {
            "$ref" | "$dynamicRef" => text.strip_prefix('#').is_some_and(|pointer| root.pointer(pointer).is_some()),
            "$schema" => text.split_once("://").is_some_and(|(_, rest)| rest.starts_with("json-schema.org/")),
            "$id" => false,
            _ => true,
        };
        let is_valid = match keyword.as_str() {
            "type" => is_type(value) || is_list_of(value, &is_type),
            "required" => is_list_of(value, &Value::is_string),
            "properties" | "patternProperties" | "$defs" | "definitions" => value.is_object(),
            "allOf" | "anyOf" | "oneOf" | "prefixItems" | "enum" => value.is_array(),
            "minimum" | "maximum" | "multipleOf" | "minLength" | "maxLength" | "minItems" | "maxItems" => {
                value.is_number()
            }
            "pattern" | "description" | "title" | "format" => value.is_string(),
            _ => true,
        };
        if !stays_inside {
            bail!("its schema points outside itself with {keyword}");
        }
        if !is_valid {
            bail!("its schema has an invalid {keyword}");
        }
    }
    Ok(())
}
