//! Session logs.

use super::*;

fn log(agent: &str, session: &str, started: &str, response: &str) -> Value {
    let entries = json!([{"requestId": "r1", "queryTitle": "Ask", "response": response}]);
    json!({"sourceType": agent, "sessionId": session, "model": "big-1", "started": started,
           "entries": entries, "own": [1]})
}

fn sessions(server: &mut Session, filter: Value) -> String {
    each(&server.call("sessionlog_query", filter).object()["items"], "sessionId").join(" ")
}

#[test]
fn logs_are_filtered_and_come_latest_first() {
    let home = Home::create();
    let mut server = serve(&home, &[]);
    assert_eq!(sessions(&mut server, json!({})), "");
    submit(&mut server, log("Ann", "a", "2026-03-01T23:00:00-05:00", "Ärger with 100%")).assert_ok();
    submit(&mut server, log("Bot", "b", "2026-03-02T01:00:00.1234567Z", "calm")).assert_ok();
    submit(&mut server, log("Bot", "c", "2026-02-01", "calm")).assert_ok();
    for (filter, expected) in [
        (json!({}), "a b c"),
        (json!({"agent": "bot", "limit": 1}), "b"),
        (json!({"text": "äRGER"}), "a"),
        (json!({"text": "%"}), "a"),
        (json!({"model": "small"}), ""),
        (json!({"from": "2026-03-02", "to": "2026-03-02"}), "a b"),
        (json!({"to": "2026-03-02T02:00:00Z"}), "b c"),
    ] {
        assert_eq!(sessions(&mut server, filter.clone()), expected, "{filter}");
    }
    server.call("sessionlog_query", json!({"from": "yesterday"})).assert_tool_error("such as 2026-03-01");
}

#[test]
fn a_submission_replaces_its_log_in_the_store_and_the_index() {
    let home = Home::create();
    let mut server = serve(&home, &[]);
    assert_eq!(submit(&mut server, log("Ann", "a", "2026-03-01", "walnut")).object()["id"], "Ann/a");
    let hit = &search(&mut server, "walnut")["chunks"][0];
    assert_eq!([&hit["sourceType"], &hit["path"], &hit["heading"]], ["log", "Ann/a", "Ask r1"]);
    let new = log("Ann", "a", "2026-03-01", "hazel");
    submit(&mut server, new.clone()).assert_ok();
    home.write("project/a", "hazel");
    assert_eq!(found(&mut server, "walnut"), NOTHING);
    let only_logs = server.call("context_search", json!({"query": "hazel", "sourceType": "log"})).object();
    assert_eq!(only_logs["sourceKeys"], json!(["Ann/a"]));
    let stored = serve(&home, &["--name", "other"]).call("sessionlog_query", json!({})).object();
    assert_eq!(stored, json!({"totalCount": 1, "items": [new]}));
}

#[test]
fn a_bad_log_is_refused_and_replaces_nothing() {
    let home = Home::create();
    let mut server = serve(&home, &[]);
    let good = log("Ann", "a", "2026-03-01", "kept");
    submit(&mut server, good.clone()).assert_ok();
    server.call("sessionlog_submit", json!({"json": "{\"sourceType\": "})).assert_tool_error("one JSON object");
    submit(&mut server, json!({"sourceType": "Ann", "SessionId": "a"})).assert_tool_error("needs sessionId");
    submit(&mut server, json!({"sourceType": "Ann", "sessionId": "a", "entries": "x"})).assert_tool_error("array");
    submit(&mut server, log("Ann", "a", "now", "x")).assert_tool_error("started is \"now\"");
    assert_eq!(server.call("sessionlog_query", json!({})).object()["items"], json!([good]));
}

#[test]
fn a_long_log_comes_in_pages() {
    let home = Home::create();
    let mut server = serve(&home, &["-s", "max_result_bytes=4000"]);
    let entries: Vec<_> = (0..20).map(|n| json!({"requestId": n, "response": "x".repeat(500)})).collect();
    submit(&mut server, json!({"sourceType": "Ann", "sessionId": "a", "entries": entries})).assert_ok();
    let (mut got, mut first) = (Vec::new(), json!(0));
    while !first.is_null() {
        let page = server.call("sessionlog_query", json!({"sessionId": "a", "firstEntry": first})).object();
        assert!(page.to_string().len() <= 4000);
        got.extend(page["items"][0]["entries"].as_array().unwrap().clone());
        first = page["items"][0]["nextEntry"].clone();
    }
    assert_eq!(got, entries);
}

#[test]
fn a_damaged_store_is_reported_and_never_replaced() {
    let home = Home::create();
    home.write("project/a", "walnut");
    let mut server = serve(&home, &[]);
    submit(&mut server, log("Ann", "a", "2026-03-01", "x")).assert_ok();
    let store = kept(&home, "store.db");
    let whole = home.read_bytes(&store);
    for damaged in [&b"no database at all"[..], &whole[..6000], b""] {
        home.write(&store, damaged);
        submit(&mut server, log("Ann", "b", "2026-03-01", "x")).assert_tool_error("store.db, is damaged");
        server.call("sessionlog_query", json!({})).assert_tool_error("left as it is");
        let result = search(&mut server, "walnut");
        assert_eq!(result["sourceKeys"], json!(["a"]));
        assert_contains(&result["notes"].to_string(), "is damaged");
        assert_eq!(server.call("sync_run", json!({})).object()["status"], "Incomplete");
        assert_eq!(home.read_bytes(&store), damaged);
    }
    home.write(&store, whole);
    assert_eq!(sessions(&mut server, json!({})), "a");
}

#[test]
fn a_database_that_cannot_be_opened_is_reported_with_the_cause() {
    let home = Home::unprivileged();
    let mut server = serve(&home, &[]);
    submit(&mut server, log("Ann", "a", "2026-03-01", "x")).assert_ok();
    let store = kept(&home, "store.db").display().to_string();
    for (script, cause) in
        [("chmod 0", "Permission denied"), ("chmod 400", "Permission denied"), ("rm -f $file; mkdir", "a directory")]
    {
        home.sh(&format!("file={store}; {script} $file"));
        submit(&mut server, log("Ann", "b", "2026-03-01", "x")).assert_tool_error(cause);
    }
    let deep = home.absolute(vec!["x".repeat(200); 3].join("/"));
    let mut server = Session::open(command(&home, &[]).env("XDG_STATE_HOME", deep), Revision::V2025_11);
    server.call("context_search", json!({"query": "x"})).assert_tool_error("shorter XDG_STATE_HOME");
}
