//! How a connection opens, in both protocol generations.

use super::{assert_serving, for_every_server};
use crate::support::{Home, Revision, Session, Value, assert_contains, json};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

fn unopened(home: &Home, revision: Revision) -> Session {
    Session::start(&mut home.fs_command(&[]), revision)
}

fn initialize(session: &mut Session, version: &str) -> Value {
    let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    session.request("initialize", params).result().clone()
}

fn newest_first() -> Value {
    Revision::ALL.iter().rev().map(|revision| revision.name()).collect()
}

#[test]
fn every_server_opens_in_every_revision() {
    for_every_server(&[], |mut session, revision| {
        let reply = session.handshake(json!({}));
        let result = reply.result();
        let identity = if revision == Revision::V2026_07 {
            assert_eq!(result["supportedVersions"], newest_first());
            &result["_meta"]["io.modelcontextprotocol/serverInfo"]
        } else {
            assert_eq!(result["protocolVersion"], revision.name());
            &result["serverInfo"]
        };
        assert!(identity["name"].is_string(), "{result}");
        assert_eq!(identity["version"], env!("CARGO_PKG_VERSION"));
        assert_eq!(result["capabilities"], json!({"tools": {}}));
        assert_serving(&mut session);
        assert_eq!(session.remaining_messages(), [] as [Value; 0]);
        assert!(session.wait().success());
    });
}

#[test]
fn a_file_is_written_and_read_in_every_revision() {
    let home = Home::create();
    for revision in Revision::ALL {
        let mut fs = Session::open(&mut home.fs_command(&[]), revision);
        fs.call("file-write", json!({"path": "a.txt", "text": revision.name()})).assert_ok();
        assert_eq!(home.read("project/a.txt"), revision.name());
        let read: Value = serde_json::from_str(&fs.call("file-read", json!({"path": "a.txt"})).text()).unwrap();
        assert_eq!(read["text"], revision.name());
    }
}

#[test]
fn initialize_answers_any_other_revision_with_the_newest_of_its_generation() {
    let home = Home::create();
    for version in ["2024-11-05", "2026-07-28", "2999-01-01", ""] {
        assert_eq!(initialize(&mut unopened(&home, Revision::V2025_11), version)["protocolVersion"], "2025-11-25");
    }
}

#[test]
fn calls_do_not_wait_for_the_initialized_notification() {
    let home = Home::create();
    let mut fs = unopened(&home, Revision::V2025_11);
    initialize(&mut fs, "2025-11-25");
    assert!(!fs.tools().is_empty());
    assert_serving(&mut fs);
}

#[test]
fn a_2026_call_needs_no_discovery() {
    assert_serving(&mut unopened(&Home::create(), Revision::V2026_07));
}

#[test]
fn a_client_can_probe_with_discover_and_then_initialize() {
    let home = Home::create();
    let mut fs = unopened(&home, Revision::V2025_06);
    fs.request("server/discover", json!({"_meta": {VERSION: "2026-07-28", CAPABILITIES: {}}})).result();
    assert_eq!(initialize(&mut fs, "2025-06-18")["protocolVersion"], "2025-06-18");
    assert_serving(&mut fs);
}

#[test]
fn results_in_2026_carry_their_type_the_server_and_cache_hints() {
    let home = Home::create();
    let mut fs = unopened(&home, Revision::V2026_07);
    let cacheable = ["server/discover", "tools/list"].map(|method| fs.request(method, json!({})));
    let calls = [fs.call("workdirs", json!({})), fs.call("file-read", json!({"path": "missing"}))];
    for result in cacheable.iter().chain(&calls).map(|reply| reply.result()) {
        assert_eq!(result["resultType"], "complete", "{result}");
        assert!(result["_meta"]["io.modelcontextprotocol/serverInfo"].is_object(), "{result}");
    }
    for result in cacheable.iter().map(|reply| reply.result()) {
        assert!(result["ttlMs"].is_u64() && result["cacheScope"] == "private", "{result}");
    }
}

#[test]
fn an_unsupported_2026_revision_is_told_the_supported_ones() {
    let home = Home::create();
    let mut fs = unopened(&home, Revision::V2025_11);
    for method in ["server/discover", "tools/list"] {
        let reply = fs.request(method, json!({"_meta": {VERSION: "2999-01-01", CAPABILITIES: {}}}));
        let error = reply.assert_rpc_error(-32022);
        assert_eq!(error["data"], json!({"requested": "2999-01-01", "supported": newest_first()}));
    }
}

#[test]
fn a_2026_request_without_its_metadata_is_refused_by_name() {
    let home = Home::create();
    let mut fs = unopened(&home, Revision::V2025_11);
    for (method, meta, missing) in
        [("tools/list", json!({VERSION: "2026-07-28"}), CAPABILITIES), ("server/discover", json!({}), "_meta")]
    {
        let reply = fs.request(method, json!({"_meta": meta}));
        assert_contains(reply.assert_rpc_error(-32602)["message"].as_str().unwrap(), missing);
    }
}

#[test]
fn ping_is_answered_before_and_after_initialize() {
    let home = Home::create();
    let mut fs = unopened(&home, Revision::V2025_11);
    assert_eq!(fs.request("ping", json!({})).result(), &json!({}));
    fs.handshake(json!({}));
    fs.send(&json!({"jsonrpc": "2.0", "id": "bare", "method": "ping"}));
    assert_eq!(fs.reply("bare").result(), &json!({}));
}

#[test]
fn discovery_and_the_list_do_not_wait_for_the_sandbox() {
    let home = Home::create();
    // Whatever it is asked, this bubblewrap answers only when the server has gone.
    let stuck = home.script("stuck-bwrap", "#!/bin/sh\nexec tail --pid=$PPID -f /dev/null 2>/dev/null\n");
    for revision in [Revision::V2025_11, Revision::V2026_07] {
        assert!(!Session::open(&mut home.fs_command(&["--bwrap", &stuck]), revision).tools().is_empty());
    }
}
