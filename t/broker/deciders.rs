//! Whom a child names as having decided, in its result and its audit trail.

use anyevent_mcp::ask::mode::PERMISSION_HELPER_VARIABLE;

use super::rig::*;
use crate::support::*;

#[test]
fn a_child_tells_the_brokers_answer_from_the_clients() {
    let cases = [
        ("helper", "the user, through the broker"),
        ("mcp", "the user, through the client's form"),
        ("none", "nobody"),
    ];
    for (mode, by) in cases {
        let (home, denial) = (Home::create(), json!({"decision": "deny-once"}));
        let helper = home.script("helper", &format!("#!/bin/sh\ncat >/dev/null\necho '{denial}'\n"));
        let mut broker = command(&home, &["--ask", mode, "files", "stdio:mcp-fs project"]);
        let mut session = Session::start(broker.env(PERMISSION_HELPER_VARIABLE, helper), Revision::V2025_11);
        session.handshake(json!({"elicitation": {"form": {}}})).result();
        let call = session.begin_call("files.file-read", json!({"path": "a"}));
        if mode == "mcp" {
            let form = session.receive("a form", |message| message["method"] == "elicitation/create");
            session.respond(&form, json!({"action": "accept", "content": denial}));
        }
        session.reply(call).assert_tool_error(if mode == "none" { "The broker runs with --ask none" } else { by });
        let denied = home.audit().into_iter().find(|record| record["program"] == "mcp-fs").unwrap();
        assert_eq!(denied["decided_by"], by);
    }
}
