//! Names, lists, filters and the broker's own tools.

use super::rig::*;
use crate::support::*;

fn names(tools: &Value) -> Vec<&str> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn reaches(session: &mut Session, called: &str) -> String {
    echoed(&session.call(called, json!({})))["params"]["name"].as_str().unwrap().into()
}

#[test]
fn the_separator_goes_by_the_client_and_every_spelling_can_be_called() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let cases: [(&str, &[&str], &str); 6] = [
        ("t", &[], "my-a.do"),
        ("t", &["--separator", "_"], "my-a_do"),
        ("claude-code", &[], "my-a_do"),
        ("Visual Studio Code", &[], "my-a_do"),
        ("codex-mcp-client", &[], "my-a_do"),
        ("claude-code", &["--separator", "."], "my-a.do"),
    ];
    for (client, options, listed) in cases {
        let mut session =
            Session::start(&mut command(&home, &[options, &["my-a", &mock.target]].concat()), Revision::V2025_11);
        let info = json!({"name": client, "version": "1"});
        session
            .request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}))
            .result();
        assert_eq!(childrens_tools(&mut session)[0], listed);
        for called in ["my-a.do", "my-a_do", "my_a.do", "my_a_do"] {
            assert_eq!(reaches(&mut session, called), "do");
        }
    }
}

#[test]
fn names_that_collide_get_their_own_whatever_the_order() {
    let home = Home::create();
    let (short, long, lengthy) = (Mock::new(&home, "short"), Mock::new(&home, "long"), "n".repeat(70));
    short.set("tools", json!(["_b", "x.y", "x_y", &lengthy].map(tool)));
    long.set("tools", json!(["b", "c"].map(tool)));
    let mut lists =
        [["a", &short.target, "a_", &long.target], ["a_", &long.target, "a", &short.target]].map(|children| {
            let mut session = broker(&home, &[&["--separator", "_"], &children[..]].concat());
            (childrens_tools(&mut session), session)
        });
    assert_eq!(lists[0].0, lists[1].0);
    let (listed, session) = &mut lists[0];
    assert!(listed.iter().all(|name| name.len() <= 64 && !name.contains('.')), "{listed:?}");
    let reached: Vec<_> = listed.iter().map(|name| reaches(session, name)).collect();
    assert_eq!(reached, ["_b", &lengthy, "x.y", "x_y", "b", "c"]);
    assert_eq!((&listed[3][..], &listed[5][..]), ("a_x_y", "a__c"));
    session.call("a__b", json!({})).assert_tool_error("ambiguous; call a._b or a_.b");
    session.wait_for_stderr("would clash");
}

#[test]
fn a_faulty_definition_is_mended_or_left_out_and_a_strict_client_gets_plain_schemas() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let choice = json!({"type": "object", "anyOf": [{"properties": {"a": {"type": "array"}}}, {"properties": {"b": {"type": "string"}}}]});
    let rich = json!({"name": "rich", "inputSchema": choice, "annotations": {"readOnlyHint": true}, "x-more": [1]});
    mock.set(
        "tools",
        json!([rich, {"name": "bare", "description": null}, {"description": "nameless"}, 7, tool("do"), tool("do")]),
    );
    mock.set("page", json!(2));

    let mut session = broker(&home, &["a", &mock.target]);
    let mut expected = [json!({"name": "bare", "inputSchema": {"type": "object"}}), tool("do"), rich];
    expected.iter_mut().for_each(|tool| tool["name"] = format!("a.{}", tool["name"].as_str().unwrap()).into());
    assert_eq!(session.tools()[5..], expected);
    for remark in
        ["\"bare\" in tools/list: mended", "left out, as it has no name", "\"do\" in tools/list: listed twice"]
    {
        session.wait_for_stderr(remark);
    }
    let plain = json!({"type": "object", "properties": {"a": {"type": "array", "items": {}}, "b": {"type": "string"}}});
    assert_eq!(broker(&home, &["--separator", "_", "a", &mock.target]).tools()[7]["inputSchema"], plain);
}

#[test]
fn a_list_that_goes_in_circles_is_that_childs_error() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    mock.set("on", json!({"tools/list": [["result", r#"{"tools":[],"nextCursor":"again"}"#]]}));
    broker(&home, &["a", &mock.target])
        .call("list-tools", json!({"broker": "a"}))
        .assert_tool_error("repeats a cursor");
}

#[test]
fn a_filtered_tool_is_closed_on_every_route_also_after_a_change() {
    let home = Home::create();
    for revision in [Revision::V2025_11, Revision::V2026_07] {
        let mock = Mock::new(&home, revision.name());
        mock.set("tools", json!(["do", "drop_table", "secret", "write"].map(tool)));
        let args = [
            "--deny-tools",
            "db.secret",
            "db",
            &mock.target,
            "--allow-tools",
            "d*,db.secret",
            "--deny-tools",
            "drop_*",
        ];
        let mut session = broker_for(&home, revision, json!({}), &args);
        assert_eq!(childrens_tools(&mut session), ["db.do"]);
        mock.set("tools", json!(["do", "drop_table", "drop_all", "secret", "write", "dump"].map(tool)));
        session.call("db.do", steps(json!([["notify", "notifications/tools/list_changed"]]))).assert_ok();
        wait_until("the new list", || childrens_tools(&mut session) == ["db.do", "db.dump"]);

        for name in ["db.drop_table", "db_drop_table", "db.drop_all", "db.secret", "db_secret", "db.write"] {
            session.call(name, json!({})).assert_tool_error("Unknown tool");
            session.call("call-tool", json!({"name": name})).assert_tool_error("Unknown tool");
        }
        assert_eq!(names(&session.call("list-tools", json!({"broker": "db"})).object()["tools"]), ["db.do", "db.dump"]);
        assert_eq!(session.call("search-tools", json!({"query": "drop secret write"})).object()["total_matches"], 0);
        let smuggled = session.request("tools/call", json!({"name": "db.do", "Name": "write"}));
        assert_lacks(&smuggled.text(), "write");
        assert_eq!(mock.heard("tools/call").len(), 2);
    }
}

#[test]
fn rules_match_the_dotted_name_and_every_relayed_call_is_recorded() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let mut session = broker(&home, &["--auto-deny", "a.other", "a", &mock.target]);
    session.call("a_other", json!({})).assert_tool_error("Permission denied by automatic rule");
    session.call("call-tool", json!({"name": "a.other"})).assert_tool_error("Permission denied");
    session.call("a_do", json!({"password": "hunter2"})).assert_ok();
    session.call("a.do", steps(json!([["result", r#"{"isError":true,"content":[]}"#]])));
    home.rules("multibroker-default", "[rule]\naction=call\ndecision=deny\nmatch.child=a\nmessage=not today\n");
    session.call("a.do", json!({})).assert_tool_error("not today");

    let line = |record: &Value| format!("{} {}", record["tool"].as_str().unwrap(), record["outcome"].as_str().unwrap());
    let expected =
        ["a.other denied", "a.other denied", "a.do started", "a.do ok", "a.do started", "a.do error", "a.do denied"];
    assert_eq!(home.audit().iter().map(line).collect::<Vec<_>>(), expected);
    assert_lacks(&json!(home.audit()).to_string(), "hunter2");
}

#[test]
fn hidden_tools_take_no_room_and_can_be_found_and_called() {
    let home = Home::create();
    let (shown, hidden) = (Mock::new(&home, "shown"), Mock::new(&home, "hidden"));
    shown.set("instructions", json!("For showing."));
    hidden.set("tools", (0..600).map(|number| tool(&format!("t{number:03}"))).collect());
    let mut session = broker(&home, &["shown", &shown.target, "big-one", &hidden.target, "--hidden"]);
    assert_eq!(childrens_tools(&mut session), ["shown.do", "shown.other"]);
    assert_eq!(hidden.starts(), 0);
    let own = ["discover-brokers", "list-tools", "search-tools", "call-tool", "meta-instructions"];
    assert_eq!(
        names(&session.call("list-tools", json!({})).object()["tools"]),
        [&own[..], &["shown.do", "shown.other"]].concat()
    );
    let found = session.call("discover-brokers", json!({})).object();
    assert_eq!(found, json!({"big-one": "Hidden tools; use list-tools broker=big-one", "shown": "For showing."}));

    let first = session.call("list-tools", json!({"broker": "big_one"})).object();
    let second = session.call("list-tools", json!({"broker": "big-one", "cursor": first["next_cursor"]})).object();
    assert!(first.to_string().len() <= 48000 && second.get("next_cursor").is_none());
    assert_eq!(names(&first["tools"]).len() + names(&second["tools"]).len(), 600);
    assert_eq!(
        names(&session.call("list-tools", json!({"broker": "big-one", "name": "t007"})).object()["tools"]),
        ["big-one.t007"]
    );
    assert_eq!(session.call("list-tools", json!({"broker": "big-one", "name": "none"})).object(), json!({"tools": []}));
    for arguments in [json!({"n": 1}), json!("{\"n\": 1}")] {
        let reply = session.call("call-tool", json!({"name": "big-one.t007", "arguments": arguments}));
        assert_eq!(echoed(&reply)["params"]["arguments"], json!({"n": 1}));
    }
}

#[test]
fn a_mistaken_call_is_told_what_there_is() {
    let home = Home::create();
    let mut session = broker(&home, &["files", &Mock::new(&home, "a").target]);
    for (tool, arguments, cause) in [
        ("file.do", json!({}), "Unknown broker \"file\"; did you mean files?"),
        ("files.othr", json!({}), "did you mean files.other?"),
        ("list-tools", json!({"broker": "none"}), "Unknown broker"),
        ("list-tools", json!({"name": "do"}), "name needs broker"),
        ("list-tools", json!({"prefix": "files"}), "prefix"),
        ("call-tool", json!({"name": "call-tool"}), "cannot call call-tool"),
        ("call-tool", json!({"name": "files.do", "arguments": [1]}), "arguments"),
        ("call-tool", json!({}), "name"),
        ("search-tools", json!({"query": " "}), "query"),
    ] {
        session.call(tool, arguments).assert_tool_error(cause);
    }
    assert_eq!(session.call("call-tool", json!({"name": "discover-brokers"})).object(), json!({"files": null}));
    session.request("tools/list", json!({"cursor": "x"})).assert_rpc_error(-32602);
}

#[test]
fn search_ranks_by_relevance_and_keeps_to_its_size() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let described =
        |name: &str, text: String| json!({"name": name, "description": text, "inputSchema": {"type": "object"}});
    let mut nested = tool("nested");
    nested["inputSchema"]["properties"] =
        json!({"options": {"type": "object", "properties": {"max_depth": {"description": "Of the TREE."}}}});
    let mut tools = vec![
        nested,
        described("sendMail", "Post it.".into()),
        described("note", "Mentions mail once, among many other words.".into()),
    ];
    tools.push(described("huge", format!("Giant. {}", "word ".repeat(4000))));
    tools.extend((0..40).map(|number| described(&format!("c{number:02}"), format!("Common. {}", "text ".repeat(800)))));
    mock.set("tools", tools.into());
    let mut session = broker(&home, &["a", &mock.target, "--hidden"]);
    let mut search = |query: &str| session.call("search-tools", json!({"query": query})).object();

    assert_eq!(names(&search("MAIL")["tools"]), ["a.sendMail", "a.note"]);
    assert_eq!(
        (names(&search("depth")["tools"]), names(&search("tree")["tools"])),
        (vec!["a.nested"], vec!["a.nested"])
    );
    assert_eq!(search("discover")["total_matches"], 0);
    let huge = &search("giant")["tools"][0];
    assert_eq!(
        (&huge["schema_omitted"], &huge["retrieve"]["arguments"]),
        (&json!(true), &json!({"broker": "a", "name": "huge"}))
    );
    let common = search("common");
    assert_eq!((&common["total_matches"], names(&common["tools"]).len()), (&json!(40), 25));
    assert!(names(&common["tools"]).is_sorted() && common.to_string().len() <= 48000);
    assert!(common["tools"][0]["inputSchema"].is_object() && common["tools"][24]["schema_omitted"] == true);
}

#[test]
fn a_definition_too_deep_for_a_clients_reader_is_left_out() {
    let home = Home::create();
    let (mock, mut deep) = (Mock::new(&home, "a"), tool("deep"));
    deep["inputSchema"]["default"] = (0..110).fold(json!(1), |inner, _| json!([inner]));
    mock.set("tools", json!([tool("do"), deep]));
    let mut session = broker(&home, &["a", &mock.target]);
    assert_eq!(childrens_tools(&mut session), ["a.do"]);
    session.wait_for_stderr("nested too deeply");
}
