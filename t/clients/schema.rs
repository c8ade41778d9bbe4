//! Every kind of message that a server sends is valid in the revision that it is sent in.

use std::panic::catch_unwind;

use super::{PICTURE, tour};
use crate::support::{Home, Revision, Session, assert_match_schema, has_schemas, json, servers};

fn messages_are_valid(revision: Revision) {
    need_clients!();
    let home = Home::create();
    let mut fs = Session::open(&mut home.fs_command(&[]), revision);
    fs.tools();
    for (tool, arguments) in tour(&home) {
        fs.call(tool, arguments).assert_ok();
    }
    home.write("project/dot.png", PICTURE);
    fs.call("file-read", json!({"path": "dot.png"})).assert_ok();
    fs.call("file-read", json!({"path": "gone"})).assert_tool_error("gone");
    fs.call("nothing", json!({})).assert_rpc_error(-32602);
    fs.request("nothing", json!({})).assert_rpc_error(-32601);
    fs.request("ping", json!({}));
    // Earlier schemas have no form for an error without an id, although JSON-RPC demands one here.
    if matches!(revision, Revision::V2025_11 | Revision::V2026_07) {
        fs.send_bytes("not JSON\n");
        fs.reply(json!(null)).assert_rpc_error(-32700);
    }
    let endless = json!({"name": "exec", "arguments": {"argv": ["sleep", "600"]}, "_meta": {"progressToken": 7}});
    fs.begin("tools/call", endless);
    fs.message("notifications/progress");
    fs.assert_matches_schema();

    for server in servers().into_iter().filter(|server| *server != "mcp-fs") {
        let mut session = Session::open(&mut home.server_command(server, &[]), revision);
        session.tools();
        session.assert_matches_schema();
    }
}

#[test]
fn messages_are_valid_in_2025_03() {
    messages_are_valid(Revision::V2025_03);
}

#[test]
fn messages_are_valid_in_2025_06() {
    messages_are_valid(Revision::V2025_06);
}

#[test]
fn messages_are_valid_in_2025_11() {
    messages_are_valid(Revision::V2025_11);
}

#[test]
fn messages_are_valid_in_2026_07() {
    messages_are_valid(Revision::V2026_07);
}

#[test]
fn the_check_tells_the_revisions_apart() {
    need_clients!();
    let without_cache_hints = [("tools/list", json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": []}}))];
    assert_match_schema(Revision::V2025_11, &without_cache_hints);
    let refused = catch_unwind(|| assert_match_schema(Revision::V2026_07, &without_cache_hints)).is_err();
    assert_eq!(refused, has_schemas());
}
