//! Requests and questions, answered as the page does it.

use super::rig::{Console, Visitor};
use super::{asking_fs, saved_rules, start};
use crate::http::rig::Wire;
use crate::support::*;

/// The fields of `screen` as they are at first.
pub fn defaults(screen: &Value) -> Value {
    let fields = screen["fields"].as_array().unwrap().iter();
    fields.map(|field| (field["name"].as_str().unwrap(), field["default"].clone())).collect()
}

pub fn press(owner: &Visitor, entry: &Value, presses: Value) -> Value {
    owner.call("requests/press", json!({"id": entry["id"], "presses": presses}))
}

#[test]
fn the_rule_editor_saves_what_was_offered_and_nothing_else() {
    let (home, mut console) = start();
    let (owner, mut fs) = (console.sign_in(), asking_fs(&home));
    let call = fs.begin_call("file-read", json!({"path": "a.txt"}));
    let entry = owner.the_entry();
    let always = json!({"button": "allow-always"});
    let mut content = defaults(&press(&owner, &entry, json!([always]))["screen"]);
    assert_eq!(press(&owner, &entry, json!([always, {"button": "back"}]))["screen"], entry["screen"]);

    let refused = |last: Value, part| {
        owner.refused("requests/press", json!({"id": entry["id"], "presses": [always, last]}), part);
    };
    refused(json!({"button": "deny-always"}), "was not offered");
    content["lifetime"] = "1".into();
    refused(json!({"button": "allow-always", "content": content}), "Rule lifetime must be one of");
    content["lifetime"] = "900".into();
    let saved = press(&owner, &entry, json!([always, {"button": "allow-always", "content": content}]));
    assert_contains(saved["done"].as_str().unwrap(), "Saved in");
    fs.reply(call).assert_ok();
    assert_contains(&saved_rules(&home), "decision=allow\nexpires=");
    owner.refused("requests/press", json!({"id": entry["id"], "presses": [always]}), "is not pending");
}

#[test]
fn the_stream_announces_a_request_even_of_a_server_with_another_state_directory() {
    let home = Home::create();
    home.write("project/a.txt", "alpha\n");
    let mut console = Console::start_with(&home, &[("XDG_STATE_HOME", &home.absolute("state"))]);
    let owner = console.sign_in();
    let mut events = Wire::open(owner.port);
    events.ask(&owner.request("events", json!({}))).assert(200, "");
    events.event().unwrap();
    let mut fs = asking_fs(&home);
    let call = fs.begin_call("file-read", json!({"path": "a.txt"}));
    while events.event().is_some() && owner.call("requests", json!({})) == json!([]) {}
    press(&owner, &owner.the_entry(), json!([{"button": "deny-once", "content": {"message": "not\nnow"}}]));
    fs.reply(call).assert_tool_error("not now");
    assert_eq!(home.audit().last().unwrap()["decided_by"], "the user, through anyevent-mcp console");
}

#[test]
fn a_prompt_of_a_brokers_child_goes_through_both_stages() {
    let (home, mut console) = start();
    let owner = console.sign_in();
    let mut command = home.command("mcp-multibroker", &["--stdio", "--ask", "queue", "files", "stdio:mcp-fs project"]);
    let mut broker = Session::open(command.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK"), Revision::V2025_11);
    let call = broker.begin_call("files.file-read", json!({"path": "a.txt"}));
    let passed = press(&owner, &owner.the_entry(), json!([{"button": "allow-always"}]));
    assert_contains(passed["done"].as_str().unwrap(), "Passed on to the child");
    let editor = owner.the_entry();
    press(&owner, &editor, json!([{"button": "allow-always", "content": defaults(&editor["screen"])}]));
    broker.reply(call).assert_ok();
    assert_contains(&saved_rules(&home), "decision=allow");
}
