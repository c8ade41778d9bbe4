//! What the specification asks of every server about cursors, log levels, subscriptions and cancellation.

use super::{Gate, for_every_server};
use crate::support::*;

#[test]
fn an_unknown_cursor_or_log_level_is_refused() {
    for_every_server(&[], |mut session, revision| {
        session.handshake(json!({})).result();
        for cursor in [json!("nonsense"), json!("9999"), json!(1)] {
            session.request("tools/list", json!({"cursor": cursor})).assert_rpc_error(-32602);
        }
        assert_eq!(session.request("tools/list", json!({"cursor": ""})).result()["tools"], json!(session.tools()));
        if revision == Revision::V2026_07 {
            let at = |level: &str| json!({"_meta": {"io.modelcontextprotocol/logLevel": level}});
            session.request("tools/list", at("loud")).assert_rpc_error(-32602);
            session.request("tools/list", at("debug")).result();
        }
    });
}

#[test]
fn a_server_without_changes_acknowledges_an_empty_subscription_and_ends_it_in_good_order() {
    let home = Home::create();
    let mut fs = Session::open(&mut home.server_command("mcp-fs", &[]), Revision::V2026_07);
    let id = fs.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let tag = json!({"io.modelcontextprotocol/subscriptionId": id});
    let agreed = fs.message("notifications/subscriptions/acknowledged");
    assert_eq!(agreed["params"], json!({"_meta": tag, "notifications": {}}));
    let last = fs.remaining_messages();
    assert_eq!(last[0]["method"], "notifications/cancelled");
    assert_eq!(last[0]["params"], json!({"_meta": tag, "requestId": id}));
    assert_eq!((&last[1]["id"], &last[1]["result"]["resultType"]), (&json!(id), &json!("complete")));
}

#[test]
fn the_reason_for_a_cancellation_is_logged() {
    let home = Home::create();
    let mut fs =
        Session::open(&mut home.command("mcp-fs", &["--stdio", "--auto-allow", "*", "project"]), Revision::V2025_11);
    let gate = Gate::new(&home, "gate");
    let id = gate.enter(&mut fs);
    fs.notify("notifications/cancelled", json!({"requestId": id, "reason": "took too long"}));
    fs.wait_for_stderr("cancelled: \"took too long\"");
    gate.wait_until_gone();
}
