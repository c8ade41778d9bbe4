//! Mends tool definitions that would make a client refuse the whole list.
//!
//! Invariant: a definition that needs nothing is left alone, and a mended schema accepts no less than before.
//! The child still checks its own arguments.

use serde_json::{Map, Value, json};

use crate::client::pin::walk;

/// How often references may be replaced by their targets in one schema. Beyond that they become "anything".
const MAX_EXPANSIONS: usize = 64;
const MAX_EXPANDED_BYTES: usize = 8192;
const MAX_NESTED_EXPANSIONS: usize = 8;
/// Rust's usual JSON reader stops at 128 levels, those of the message included.
const MAX_DEPTH: usize = 100;

/// Makes a definition valid in every revision. Says what was wrong, if anything was.
pub fn for_everyone(tool: &mut Map<String, Value>) -> Option<&'static str> {
    let mut fault = None;
    let is_schema = |schema: &Value| {
        let is_list_of_names = |names: &Value| names.as_array().is_some_and(|names| names.iter().all(Value::is_string));
        schema.get("properties").is_none_or(Value::is_object) && schema.get("required").is_none_or(is_list_of_names)
    };
    let has_flags =
        |hints: &Map<String, Value>| hints.iter().all(|(key, it)| !key.ends_with("Hint") || it.is_boolean());
    tool.retain(|key, value| {
        let is_valid = match key.as_str() {
            "description" | "title" => value.is_string(),
            "annotations" => value.as_object().is_some_and(has_flags),
            "inputSchema" | "outputSchema" => value.is_object() && is_schema(value),
            "_meta" | "execution" => value.is_object(),
            "icons" => value.is_array(),
            _ => true,
        };
        fault = fault.or((!is_valid).then_some("a member of the wrong type was left out"));
        is_valid
    });
    let schema = tool.entry("inputSchema").or_insert_with(|| json!({}));
    if schema["type"] != "object" {
        schema["type"] = "object".into();
        fault = Some("its input schema was not of type object");
    }
    for property in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        if !property.is_object() {
            (*property, fault) = (json!({}), Some("the schema of an argument was no object"));
        }
    }
    fault
}

/// Takes out of a valid definition what the strict clients refuse.
pub fn for_strict_clients(tool: &mut Value) {
    let schema = &mut tool["inputSchema"];
    expand_references(schema);
    merge_alternatives(schema);
    let _ = walk(schema, &mut |inner| {
        if let Some(keywords) = inner.as_object_mut() {
            simplify(keywords);
        }
        Ok(())
    });
    if let Some(Value::Object(output)) = tool.get_mut("outputSchema") {
        output.shift_remove("$schema");
    }
}

/// Whether some clients' JSON readers would give up on a list that has this in it.
pub fn is_too_deep(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        let members = value.as_object().into_iter().flat_map(Map::values);
        1 + members.chain(value.as_array().into_iter().flatten()).map(depth).max().unwrap_or(0)
    }
    depth(value) > MAX_DEPTH
}

fn expand_references(schema: &mut Value) {
    let (root, mut allowed) = (schema.clone(), MAX_EXPANSIONS);
    expand(schema, &root, &mut Vec::new(), &mut allowed);
    if is_too_deep(schema) {
        schema.clone_from(&root);
        expand(schema, &root, &mut Vec::new(), &mut 0);
    }
}

/// A reference that is `open` already leads in a circle, and becomes "anything".
fn expand(schema: &mut Value, root: &Value, open: &mut Vec<Value>, allowed: &mut usize) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| keyword != "$defs" && keyword != "definitions");
    }
    let _ = walk(schema, &mut |inner| {
        let Some(keywords) = inner.as_object_mut() else { return Ok(()) };
        let reference = keywords.shift_remove("$ref").filter(|it| !open.contains(it));
        let Some(reference) = reference.filter(|_| *allowed > 0 && open.len() < MAX_NESTED_EXPANSIONS) else {
            return Ok(());
        };
        *allowed -= 1;
        let target = reference.as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let mut target = target.filter(|it| it.to_string().len() <= MAX_EXPANDED_BYTES).cloned().unwrap_or_default();
        open.push(reference);
        expand(&mut target, root, open, allowed);
        open.pop();
        for (keyword, value) in target.as_object_mut().into_iter().flatten() {
            keywords.entry(keyword).or_insert_with(|| value.take());
        }
        Ok(())
    });
}

/// At the root, the arguments of all alternatives become optional arguments of one object.
fn merge_alternatives(schema: &mut Value) {
    let Some(root) = schema.as_object_mut() else { return };
    let own = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut variants: Map<String, Value> = Map::new();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = root.shift_remove(keyword) else { continue };
        let arguments = branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten();
        for (name, variant) in arguments.filter(|(name, variant)| !own.contains_key(*name) && variant.is_object()) {
            match variants.entry(name).or_insert_with(|| json!([])) {
                Value::Array(known) if !known.contains(variant) => known.push(variant.clone()),
                _ => {}
            }
        }
    }
    for (name, mut known) in variants {
        let merged = if known.get(1).is_some() { json!({"anyOf": known}) } else { known[0].take() };
        if let Value::Object(properties) = root.entry("properties").or_insert_with(|| json!({})) {
            properties.insert(name, merged);
        }
    }
}

fn simplify(keywords: &mut Map<String, Value>) {
    keywords.shift_remove("$schema");
    if let Some(Value::Array(types)) = keywords.get("type") {
        // An argument that may be null can be left out instead.
        let mut types: Vec<_> = types.iter().filter(|name| *name != "null").cloned().collect();
        if types.len() == 1 {
            keywords["type"] = types.remove(0);
        }
    }
    let is_array = |name: &Value| name == "array";
    let may_be_array = |types: &Value| is_array(types) || types.as_array().is_some_and(|it| it.iter().any(is_array));
    if keywords.get("type").is_some_and(may_be_array) && !keywords.get("items").is_some_and(Value::is_object) {
        keywords.insert("items".into(), json!({}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strict(schema: Value) -> Value {
        let mut tool = json!({"inputSchema": schema});
        for_everyone(tool.as_object_mut().unwrap());
        for_strict_clients(&mut tool);
        tool["inputSchema"].take()
    }

    #[test]
    fn alternatives_at_the_root_become_one_object() {
        let branch =
            |kind: &str, name: &str| json!({"properties": {"kind": {"const": kind}, name: {"$ref": "#/$defs/s"}}});
        let schema =
            json!({"anyOf": [branch("a", "x"), branch("b", "y")], "$defs": {"s": {"type": ["array", "null"]}}});
        let list = json!({"type": "array", "items": {}});
        let properties = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": list, "y": list});
        assert_eq!(strict(schema), json!({"type": "object", "properties": properties}));
    }

    #[test]
    fn a_recursive_schema_stays_readable() {
        let (next, nest) = (json!({"$ref": "#/$defs/node"}), |inner| json!({"properties": {"next": inner}}));
        let mut list = nest(next.clone());
        list["$defs"] = json!({"node": nest(next)});
        assert_eq!(strict(list)["properties"]["next"], nest(json!({})));

        let link = |to: usize| (0..20).fold(json!({"$ref": format!("#/$defs/{to}")}), |inner, _| nest(inner));
        let mut chain = link(0);
        chain["$defs"] = (0..9).map(|number| (number.to_string(), link(number + 1))).collect();
        assert!(serde_json::from_str::<Value>(&strict(chain).to_string()).is_ok());
    }

    #[test]
    fn references_that_go_in_circles_end() {
        for schema in [
            json!({"properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}}),
            json!({"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}}),
        ] {
            let mended = strict(schema).to_string();
            assert!(!mended.contains("$ref") && mended.len() < 10_000, "{mended}");
        }
    }
}
