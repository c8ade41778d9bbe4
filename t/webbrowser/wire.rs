//! The WebSocket protocol, identity and limits, against a scripted tab.

use tungstenite::Message;

use super::rig::*;
use crate::support::*;

fn code() -> Value {
    json!({"target": "t", "code": "1"})
}

fn navigation(timeout: u64) -> Value {
    json!({"target": "t", "code": "go()", "navigate": true, "timeout": timeout})
}

#[test]
fn tabs_are_listed_by_target_with_an_origin_that_the_server_derives() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let mut b = server.tab_at("b%20%C3%A9", 0, "two", "https://me:pw@Page.example:443/x?key=hush#hush");
    let _a = server.tab_at("a", 9, "one", "http://page.example:81/");
    assert_eq!(
        server.tabs()[1],
        json!({"target": "b é", "instance_id": "two", "revision": 1, "url": "https://page.example/x?key=hush#hush",
            "origin": "https://page.example", "title": "A", "last_allowed": false, "marked": false})
    );
    b.send(json!(["state", {"url": "https://page.example/y", "title": "é".repeat(9000)}]));
    b.settle();
    let tabs = server.tabs();
    assert_eq!(
        (&tabs[0]["origin"], &tabs[1]["url"]),
        (&json!("http://page.example:81"), &json!("https://page.example/y"))
    );
    assert_eq!((&tabs[1]["revision"], &tabs[1]["title"]), (&json!(1), &json!("é".repeat(128))));
    assert!(!server.stderr().contains("hush") && !server.stderr().contains(TOKEN));
}

#[test]
fn a_wrong_token_or_target_gets_no_upgrade() {
    need_server!();
    let home = Home::create();
    let server = Server::start(&home, &[]);
    assert_eq!(server.dial("/wrong/t").err(), Some(404));
    server.wait_for_stderr("the token is wrong");
    for target in ["", "a/b", "%zz", "%ff", "%0a", &"x".repeat(129)] {
        assert_eq!(server.dial(&format!("/{TOKEN}/{target}")).err(), Some(400), "{target}");
    }
}

#[test]
fn a_bad_hello_is_closed_with_its_reason() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    for (hello, why) in [
        (json!(["mcp-webbrowser", 2, 0, "i", {"url": PAGE}]), "version 2 is not supported"),
        (json!(["state", {"url": PAGE}]), "must be the hello"),
        (json!(["mcp-webbrowser", 1, 0, "", {"url": PAGE}]), "instance ID"),
        (json!(["mcp-webbrowser", 1, 0, "i", {"url": "nowhere"}]), "URL is invalid"),
        (json!(["mcp-webbrowser", 1, 0, "i"]), "part 4"),
        (json!({}), "JSON array"),
    ] {
        let mut tab = server.dial(&format!("/{TOKEN}/t")).unwrap();
        tab.send(hello);
        let (code, reason) = tab.closed();
        assert!(code == 1002 && reason.contains(why), "{code} {reason}");
    }
    assert!(server.tabs().is_empty());
}

#[test]
fn junk_fails_the_open_call_with_its_cause_and_spares_other_tabs() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let _other = server.tab_at("other", 0, "one", PAGE);
    for (junk, why) in [
        (Message::text("[nonsense"), "JSON array"),
        (Message::text(r#"["reply", "1", true, 1]"#), "part 1"),
        (Message::text(r#"["dance"]"#), "unknown message"),
        (Message::text(r#"["state", {"url": "https://bank.example/"}]"#), "cannot change its origin"),
        (Message::binary(vec![1]), "text frames"),
    ] {
        let (mut tab, call) = (server.tab(0), server.begin_call("execute", code()));
        tab.called("execute");
        tab.socket.send(junk).unwrap();
        server.reply(call).assert_tool_error("disconnected").assert_tool_error(why);
        assert_eq!(tab.closed().0, 1002);
    }
    assert_eq!(server.tabs().len(), 1);
}

#[test]
fn an_unreadable_value_or_an_exception_costs_only_its_call() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let mut tab = server.tab(0);
    let deep = format!("true, {}{}", "[".repeat(9000), "]".repeat(9000));
    for (reply, why) in
        [(r#"true, "\ud800""#, "invalid"), (&deep, "recursion"), (r#"false, "Boom\u001b""#, r"Boom\u{1B}")]
    {
        let call = server.begin_call("execute", code());
        let (id, _) = tab.called("execute");
        tab.socket.send(format!(r#"["reply", {id}, {reply}]"#).into()).unwrap();
        server.reply(call).assert_tool_error(why);
    }
    tab.settle();
}

#[test]
fn the_revision_counts_documents_until_the_user_disconnects() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let (mut first, again) = (server.tab(0), server.tab(0));
    assert!(first.socket.read().is_err(), "the older socket is closed");
    let mut second = server.tab_at("t", 0, "two", PAGE);
    assert_eq!([first.revision, again.revision, second.revision], [1, 1, 2]);
    for stale in [json!({"revision": 1}), json!({"instance_id": "one"})] {
        let arguments =
            json!({"target": "t", "code": "1", "revision": stale["revision"], "instance_id": stale["instance_id"]});
        server.call("execute", arguments).assert_tool_error("another document");
    }
    second.settle();
    second.send(json!(["quit"]));
    assert_eq!(second.closed().0, 1000);
    server.call("execute", code()).assert_tool_error("no tab is connected");
    assert_eq!(server.tab_at("t", 0, "three", PAGE).revision, 1);
}

#[test]
fn a_tab_stays_listed_while_documents_of_one_origin_follow_each_other() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let mut _shown = server.tab(0);
    for document in 2..100 {
        let mut next = server.dial(&format!("/{TOKEN}/t")).unwrap();
        next.send(json!(["mcp-webbrowser", 1, 0, document.to_string(), {"url": PAGE}]));
        for call in [(); 4].map(|()| server.begin_call("tabs", json!({}))) {
            assert_eq!(server.reply(call).object()["tabs"][0]["target"], "t", "before document {document}");
        }
        assert_eq!(next.next()[3], document);
        _shown = next;
    }
}

#[test]
fn a_script_that_follows_its_tab_to_another_origin_is_hidden_until_allowed_again() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let (mut tab, call) = (server.tab(2), server.begin_call("execute", navigation(50)));
    tab.proceed("navigate");
    let mut moved = server.tab_at("t", 2, "two", "https://bank.example/account");
    let result = server.reply(call);
    assert_eq!(result.object()["navigation"], "other-origin");
    assert_lacks(&result.text(), "bank");
    assert!(server.tabs().is_empty());
    server.call("execute", code()).assert_tool_error("allow it again");
    moved.settle();
    let mut back = server.tab_at("t", 2, "three", PAGE);
    assert!(server.tabs().is_empty());
    back.send(json!(["allowed"]));
    assert_eq!(server.wait_for_tab(|tab| tab["last_allowed"] == true)["revision"], 3);
}

#[test]
fn one_tab_at_most_is_marked_or_last_allowed() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let [mut a, mut b] = ["a", "b"].map(|target| server.tab_at(target, 2, "one", PAGE));
    for tab in [&mut a, &mut b] {
        tab.send(json!(["allowed"]));
        tab.send(json!(["mark", true]));
        assert_eq!(tab.next(), json!(["marked", true]));
    }
    assert_eq!(a.next(), json!(["marked", false]));
    let flags = |tabs: Vec<Value>| json!(Vec::from_iter(tabs.iter().map(|tab| [&tab["marked"], &tab["last_allowed"]])));
    assert_eq!(flags(server.tabs()), json!([[false, false], [true, true]]));
    let mut b = server.tab_at("b", 2, "two", PAGE);
    assert_eq!(b.next(), json!(["marked", true]));
    b.send(json!(["quit"]));
    b.closed();
    let _b = server.tab_at("b", 2, "two", PAGE);
    assert_eq!(flags(server.tabs()), json!([[false, false], [false, false]]));
}

#[test]
fn a_tab_gets_only_the_calls_that_its_protocol_has() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let (mut tab, operation) = (server.tab(0), json!({"target": "t", "operation": "op"}));
    assert_eq!(server.call("list-tab-operations", json!({"target": "t"})).object(), json!({"operations": []}));
    server.call("call-tab-operation", operation.clone()).assert_tool_error("require protocol 1.1");
    server.call("read-page", json!({"target": "t"})).assert_tool_error("requires protocol 1.3");
    let call = server.begin_call("add-element", json!({"target": "t", "tag": "p", "attributes": {"id": "x"}}));
    let added = json!({"tag": "p", "id": "x"});
    assert_eq!(tab.answer("add_element", added.clone()), json!({"tag": "p", "attributes": {"id": "x"}}));
    assert_eq!(server.reply(call).object()["value"], added);

    let (mut tab, call) = (server.tab(1), server.begin_call("list-tab-operations", json!({"target": "t"})));
    tab.answer("list_tab_operations", json!([{"name": "op"}]));
    assert_eq!(server.reply(call).object(), json!({"operations": [{"name": "op"}]}));
    let call = server.begin_call("call-tab-operation", operation);
    assert_eq!(tab.answer("call_tab_operation", json!(7))["arguments"], json!({}));
    assert_eq!(server.reply(call).object(), json!({"value": 7}));
}

#[test]
fn a_navigation_ends_in_the_same_document_or_a_new_one() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let (mut tab, call) = (server.tab(0), server.begin_call("execute", navigation(50)));
    let id = tab.proceed("navigate");
    tab.send(json!(["navigated", id, {"url": "https://page.example/#b", "title": "B"}]));
    let origin = "https://page.example";
    assert_eq!(
        server.reply(call).object(),
        json!({"navigation": "same-document", "revision": 1, "url": "https://page.example/#b",
            "origin": origin, "title": "B"})
    );
    let call = server.begin_call("execute", navigation(50));
    tab.proceed("navigate");
    drop(tab);
    let _next = server.tab_at("t", 0, "two", PAGE);
    assert_eq!(
        server.reply(call).object(),
        json!({"navigation": "document", "revision": 2, "url": PAGE, "origin": origin, "title": "A"})
    );
}

#[test]
fn a_timeout_sends_cancel_and_is_an_error_except_for_a_navigation() {
    need_server!();
    need_level_1!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let mut tab = server.tab(0);
    server
        .call("execute", json!({"target": "t", "code": "1", "timeout": 1}))
        .assert_tool_error("timed out")
        .assert_in_doubt(true);
    let (id, _) = tab.called("execute");
    assert_eq!(tab.next(), json!(["cancel", id]));
    tab.send(json!(["reply", id, true, "late"]));
    let call = server.begin_call("execute", navigation(3));
    tab.proceed("navigate");
    drop(tab);
    let result = server.reply(call).object();
    assert_eq!((&result["navigation"], &result["revision"]), (&json!("timeout"), &json!(1)));
}

#[test]
fn a_cancelled_call_is_never_told_to_proceed() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let (mut tab, call) = (server.tab(3), server.begin_call("execute", code()));
    let (id, _) = tab.called("execute");
    server.cancel(call);
    assert_eq!(tab.next(), json!(["cancel", id]));
    tab.send(json!(["ready", id]));
    tab.settle();
}

#[test]
fn a_silent_tab_is_dropped_and_its_call_fails() {
    need_server!();
    need_level_1!();
    let home = Home::create();
    let mut server = Server::start(&home, &[ALLOW_ALL, &["--set", "peer_heartbeat=1"]].concat());
    let _asleep = server.tab(0);
    server.call("execute", json!({"target": "t", "code": "1", "timeout": 600})).assert_tool_error("silent");
    assert!(server.tabs().is_empty());
}

#[test]
fn a_large_value_comes_in_parts_and_runs_once() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let mut tab = server.tab(0);
    for (value, kind) in [(json!("é\"😀".repeat(9000)), "string"), (json!(vec!["é"; 9000]), "json")] {
        let call = server.begin_call("execute", code());
        tab.answer("execute", value.clone());
        let (mut part, mut whole) = (server.reply(call).object(), String::new());
        loop {
            let text = part["value"].as_str().unwrap();
            assert!(text.len() <= 16384 && part["part_of"] == kind, "{part}");
            whole += text;
            if part["truncated"] == false {
                break;
            }
            part = server.call("read-result", json!({"cursor": part["next_cursor"]})).object();
        }
        assert_eq!(part["total_bytes"], whole.len());
        assert_eq!(if kind == "json" { serde_json::from_str(&whole).unwrap() } else { json!(whole) }, value);
    }
    server.call("read-result", json!({"cursor": "0.0"})).assert_tool_error("no value is kept");
    server.call("execute", json!({"target": "t", "code": "1".repeat(2 << 20)})).assert_tool_error("send it in parts");
    tab.settle();
}

#[test]
fn a_second_server_on_the_port_says_so_and_leaves_the_first_alone() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, ALLOW_ALL);
    let _tab = server.tab(0);
    home.run("mcp-webbrowser", &["--stdio", "--bind", &format!(":{}", server.port)]).assert_failure("in use");
    assert_eq!(server.tabs().len(), 1);
}

#[test]
fn the_userscript_is_served_without_a_token_and_names_no_other_source() {
    need_server!();
    need_programs!("curl");
    let home = Home::create();
    let server = Server::start(&home, &[]);
    let served = home.run("curl", &["-sf", "-H", "Origin: chrome-extension://manager", &server.script_url()]).stdout;
    assert!(served.starts_with("// ==UserScript==\n"));
    let files = std::fs::read_dir(repository().join("webbrowser")).unwrap().map(|entry| entry.unwrap().path());
    for part in files.filter(|path| path.extension() == Some("js".as_ref())) {
        assert!(served.contains(&std::fs::read_to_string(&part).unwrap()), "{part:?} is not served");
    }
    let sources = served.lines().filter(|line| {
        ["URL ", "@require", "@resource"].iter().any(|key| line.starts_with("// @") && line.contains(key))
    });
    assert_eq!(Vec::from_iter(sources), ["// @downloadURL  none", "// @updateURL    none"]);
}
