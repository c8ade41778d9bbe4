//! Lints every tool of every server against what the strictest real clients accept.

use std::collections::BTreeSet;

use super::for_every_server;
use crate::support::{Home, Value, json};

/// What may stand in a schema. `$schema`, `$ref` and the combinators each make some client drop the tool.
const KEYWORDS: [&str; 13] = [
    "type",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "default",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "title",
];

fn lint_schema(place: &str, schema: &Value) {
    let Some(keywords) = schema.as_object() else { panic!("{place} is not a schema object: {schema}") };
    for keyword in keywords.keys() {
        assert!(KEYWORDS.contains(&keyword.as_str()), "{place} uses {keyword}");
    }
    match schema["type"].as_str() {
        Some("array") => lint_schema(&format!("{place}[]"), &schema["items"]),
        Some("object") => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                lint_schema(&format!("{place}.{name}"), property);
            }
            for name in schema["required"].as_array().into_iter().flatten() {
                assert!(schema["properties"][name.as_str().unwrap()].is_object(), "{place} requires unknown {name}");
            }
            if schema["additionalProperties"].is_object() {
                lint_schema(&format!("{place}.*"), &schema["additionalProperties"]);
            }
        }
        Some("string" | "integer" | "number" | "boolean") => {}
        _ => panic!("{place} needs exactly one type: {schema}"),
    }
    if let Some(values) = schema.get("enum") {
        assert!(
            schema["type"] == "string" && values.as_array().unwrap().iter().all(Value::is_string),
            "{place}: {values}"
        );
    }
}

#[test]
fn every_tool_has_a_name_schema_and_hints_that_all_clients_accept() {
    for_every_server(&[], |mut session, _| {
        session.handshake(json!({}));
        let tools = session.tools();
        let names: BTreeSet<&str> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        assert!(names.len() == tools.len() && tools.len() < 40, "{names:?}");
        for tool in &tools {
            let name = tool["name"].as_str().unwrap();
            // Leaves room for a client's prefix within 40 characters.
            assert!((1..=24).contains(&name.len()), "{name}");
            assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)), "{name}");
            assert!(tool["description"].as_str().is_some_and(|text| !text.is_empty()), "{name} has no description");
            assert_eq!(tool["inputSchema"]["type"], "object", "{name}");
            lint_schema(name, &tool["inputSchema"]);
            if let Some(schema) = tool.get("outputSchema") {
                lint_schema(&format!("the output of {name}"), schema);
            }
            for hint in ["readOnlyHint", "destructiveHint", "openWorldHint"] {
                assert!(tool["annotations"][hint].is_boolean(), "{name} lacks {hint}");
            }
        }
    });
}

#[test]
fn the_hints_of_mcp_fs_are_true() {
    let home = Home::create();
    let tools = home.fs().tools();
    let with = |hint: &str, value: bool| -> BTreeSet<&str> {
        tools
            .iter()
            .filter(|tool| tool["annotations"][hint] == value)
            .map(|tool| tool["name"].as_str().unwrap())
            .collect()
    };
    let changing = BTreeSet::from(["change-op", "exec", "file-edit", "file-patch", "file-write", "job", "path-op"]);
    assert_eq!(with("readOnlyHint", false), changing);
    assert_eq!(with("destructiveHint", true), changing);
    assert!(with("openWorldHint", true).contains("exec") && with("openWorldHint", false).contains("file-read"));
}

#[test]
fn the_first_list_is_complete_and_never_changes() {
    let home = Home::create();
    let mut fs = home.fs();
    let first = fs.request("tools/list", json!({}));
    assert_eq!(first.result().get("nextCursor"), None);
    home.sh("git init -q");
    for tool in ["list", "workdirs", "vcs-status"] {
        fs.call(tool, json!({})).assert_ok();
    }
    assert_eq!(fs.request("tools/list", json!({})).result(), first.result());
    assert_eq!(home.fs().request("tools/list", json!({})).result(), first.result());
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn the_list_of_mcp_fs_is_no_larger_than_its_smallest_peers() {
    let home = Home::create();
    let mut fs = home.fs();
    fs.tools();
    let bytes = fs.transcript.last().unwrap().len();
    assert!(bytes <= 13_000, "tools/list takes {bytes} bytes");
}
