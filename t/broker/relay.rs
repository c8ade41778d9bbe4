//! What passes through the broker, between any two revisions.

use super::rig::*;
use crate::http::rig::{Listening, Post, TOKEN};
use crate::support::*;

const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

/// Runs `check` for a caller of each revision, with a child of each.
fn between_all(check: impl Fn(&mut Session, Revision, &Mock, &str) + Sync) {
    std::thread::scope(|scope| {
        for caller in Revision::ALL {
            let check = &check;
            scope.spawn(move || {
                let home = Home::create();
                let prefixes = ["a", "b", "c", "d"];
                let mocks: Vec<_> =
                    prefixes.iter().zip(Revision::ALL).map(|(name, child)| Mock::of(&home, name, child)).collect();
                let args: Vec<_> =
                    prefixes.iter().zip(&mocks).flat_map(|(prefix, mock)| [*prefix, &mock.target]).collect();
                let mut session = broker_for(&home, caller, json!({}), &args);
                for (prefix, mock) in prefixes.iter().zip(&mocks) {
                    check(&mut session, caller, mock, &format!("{prefix}.do"));
                }
                if level() > 0 && clients_installed() && has_schemas() {
                    session.assert_matches_schema();
                }
            });
        }
    });
}

#[test]
fn payloads_and_errors_arrive_as_they_were_sent() {
    between_all(|session, caller, mock, tool| {
        let exact = r#"{"z":123456789012345678901234567890,"a":1.10,"s":"\u00e9"}"#;
        let params = json!({"name": tool, "arguments": "EXACT", "x-more": [1], "größe": 1, "argumentſ": 1, "_meta": {"x/trace": "t1"}});
        // This tells the schema check what the ID stands for.
        session.send(&session.envelope("raw", "tools/call", json!({"name": tool})));
        session.reply("raw").assert_ok();
        session
            .send_bytes(session.envelope("raw", "tools/call", params).to_string().replace("\"EXACT\"", exact) + "\n");
        let reply = session.reply("raw");
        assert_contains(&reply.text(), exact);
        let params = &echoed(&reply)["params"];
        assert_eq!(
            (&params["name"], &params["x-more"], &params["_meta"]["x/trace"]),
            (&json!("do"), &json!([1]), &json!("t1"))
        );

        let params = &mock.hears("tools/call", 2)["params"];
        assert_eq!((params.get("größe"), params.get("argumentſ")), (Some(&json!(1)), None));

        let content = r#"[{"type":"text","text":"no","annotations":{"priority":0.50},"x-item":1}]"#;
        let result = format!(
            r#"{{"isError":true,"_meta":{{"x/y":1}},"content":{content},"structuredContent":{exact},"x-top":2}}"#
        );
        let reply = session.call(tool, steps(json!([["result", result]])));
        let (line, result) = (session.transcript.last().unwrap(), reply.result());
        assert!(line.contains(content) && line.contains(exact) && line.matches("\"_meta\"").count() == 1, "{line}");
        assert_eq!(
            (&result["isError"], &result["_meta"]["x/y"], &result["x-top"]),
            (&json!(true), &json!(1), &json!(2))
        );
        assert_eq!(result["resultType"] == "complete", caller == Revision::V2026_07);

        let error = json!({"code": -31999, "message": "its own", "data": {"k": [1]}});
        assert_eq!(session.call(tool, steps(json!([["error", error]]))).0["error"], error);
    });
}

#[test]
fn an_older_caller_gets_newer_content_in_a_form_that_it_knows() {
    between_all(|session, caller, _, tool| {
        let link = json!({"type": "resource_link", "name": "n", "uri": format!("x://{tool}")});
        let reply = session.call(tool, steps(json!([["result", json!({"content": [link]}).to_string()]])));
        match caller {
            Revision::V2025_03 => assert_contains(&reply.text(), &format!("x://{tool}")),
            _ => assert_eq!(reply.result()["content"][0], link),
        }
        if tool == "d.do" {
            let reply = session.call(
                tool,
                steps(json!([["result", r#"{"resultType":"complete","content":[],"structuredContent":[1]}"#]])),
            );
            match caller {
                Revision::V2026_07 => assert_eq!(reply.result()["structuredContent"], json!([1])),
                _ => assert_eq!(*reply.result(), json!({"content": [{"type": "text", "text": "[1]"}]})),
            }
        }
    });
}

#[test]
fn progress_logs_and_cancellation_pass_in_every_revision() {
    between_all(|session, caller, mock, tool| {
        let log =
            |level: &str| json!(["notify", "notifications/message", {"level": level, "logger": "l", "data": level}]);
        let mut meta = json!({"progressToken": "mine"});
        match caller {
            Revision::V2026_07 => meta[LOG_LEVEL] = "warning".into(),
            _ => _ = session.request("logging/setLevel", json!({"level": "warning"})).result(),
        }
        let arguments = steps(json!([["progress", 1], log("info"), log("error"), ["hold"]]));
        let id = session.begin("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
        assert_eq!(
            session.message("notifications/progress")["params"],
            json!({"progressToken": "mine", "progress": 1})
        );
        assert_eq!(
            session.message("notifications/message")["params"],
            json!({"level": "error", "logger": "l", "data": "error"})
        );
        let heard = mock.hears("tools/call", 1);
        match tool {
            "d.do" => assert_eq!(heard["params"]["_meta"][LOG_LEVEL], "warning"),
            _ => assert_eq!(mock.heard("logging/setLevel")[0]["params"]["level"], "warning"),
        }
        session.cancel(id);
        assert_eq!(mock.hears("notifications/cancelled", 1)["params"]["requestId"], heard["id"]);
        session.call(tool, steps(json!([["release"]]))).assert_ok();
        assert!(session.transcript.iter().all(|line| !line.contains("released")));
    });
}

#[test]
fn a_call_that_is_cancelled_does_not_lose_the_log_level_that_it_brought() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    mock.set("on", json!({"logging/setLevel": [["hold"]]}));
    let mut session = broker(&home, &["a", &mock.target]);
    session.request("logging/setLevel", json!({"level": "error"})).result();
    let first = session.begin_call("a.do", json!({}));
    mock.hears("logging/setLevel", 1);
    // This one waits until the child has taken the first level, and is cancelled by then.
    session.request("logging/setLevel", json!({"level": "debug"})).result();
    let second = session.begin_call("a.do", json!({}));
    session.call("list-tools", json!({})).assert_ok();
    session.cancel(second);
    mock.set("on", json!({"tools/list": [["release"]]}));
    session.call("list-tools", json!({})).assert_ok();
    session.reply(first).assert_ok();
    session.call("a.do", json!({})).assert_ok();
    assert_eq!(mock.hears("logging/setLevel", 2)["params"]["level"], "debug");
}

#[test]
fn a_null_progress_token_asks_for_no_progress() {
    let home = Home::create();
    let mut session = broker(&home, &["a", &Mock::new(&home, "a").target]);
    let params =
        json!({"name": "a.do", "arguments": steps(json!([["progress", 1]])), "_meta": {"progressToken": null}});
    assert_eq!(echoed(&session.request("tools/call", params))["params"]["_meta"].get("progressToken"), None);
    assert_eq!(session.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn a_childs_list_change_reaches_the_caller() {
    between_all(|session, caller, mock, tool| {
        if caller == Revision::V2026_07 && tool == "a.do" {
            session.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
            session.message("notifications/subscriptions/acknowledged");
        }
        session.call(tool, json!({})).assert_ok();
        mock.set("tools", json!([super::rig::tool("do"), super::rig::tool("new")]));
        session.call(tool, steps(json!([["notify", "notifications/tools/list_changed"]]))).assert_ok();
        session.message("notifications/tools/list_changed");
        assert!(childrens_tools(session).contains(&tool.replace("do", "new")));
    });
}

#[test]
fn two_callers_with_one_token_hear_only_what_is_their_own() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let args = ["--bind", ":0", "--token", TOKEN, "--ask", "mcp", "a", &mock.target];
    let server = Listening::start(&mut home.command("mcp-multibroker", &args));
    let begin = |steps: Value| {
        let params = json!({"name": "a.do", "arguments": {"steps": steps}, "_meta": {"progressToken": 1}});
        let request = Post::mcp(&server.path, Revision::V2025_11, "tools/call", params);
        let mut wire = server.connect();
        wire.ask(&request.with("Mcp-Session-Id", &server.initialize(json!({"elicitation": {}}))));
        wire
    };
    let log = json!(["notify", "notifications/message", {"level": "error", "data": "whose?"}]);
    let first = begin(json!([["progress", 1], ["hold", [["progress", 2], log, ["ask", {"q": name_form()}]]]]));
    let second = begin(json!([["progress", 10], ["release"], ["progress", 20]]));
    let [first, second] = [first, second].map(|mut wire| std::iter::from_fn(|| wire.event()).collect::<Vec<_>>());
    let progress =
        |events: &[Value]| events.iter().map(|event| event["params"]["progress"].as_i64()).collect::<Vec<_>>();
    assert_eq!((progress(&first), progress(&second)), (vec![Some(1), Some(2), None], vec![Some(10), Some(20), None]));
    assert_eq!(echoed(&Reply(first[2].clone()))["q"]["action"], "cancel", "a form of unknown origin goes to no client");
    server.wait_for_log("whose?");
}

#[test]
fn a_result_that_would_burst_a_batchs_reply_is_marked_as_lost() {
    let home = Home::create();
    let mut session = broker_for(&home, Revision::V2025_03, json!({}), &["a", &Mock::new(&home, "a").target]);
    let call = |id: u64, mib: usize| {
        session.envelope(id, "tools/call", json!({"name": "a.do", "arguments": steps(json!([["large", mib << 20]]))}))
    };
    let batch = json!([call(71, 3), call(72, 14)]);
    session.send(&batch);
    let replies = session.receive("the batch's answer", Value::is_array);
    assert!(replies[0]["result"].is_object());
    assert_eq!(replies[1]["id"], 72);
    assert_eq!(replies[1]["error"]["data"], json!({"anyevent-mcp/outcome-unknown": true}));
}

#[test]
fn many_calls_at_once_each_get_their_own_answer() {
    let home = Home::create();
    let mut session = broker(&home, &["a", &Mock::new(&home, "a").target]);
    let size = |number: usize| if number % 50 == 0 { 100_000 } else { 1 };
    let calls: Vec<_> = (0..200)
        .map(|number| session.begin_call("a.do", json!({"n": number, "pad": "x".repeat(size(number))})))
        .collect();
    for (number, id) in calls.into_iter().enumerate() {
        assert_eq!(echoed(&session.reply(id))["params"]["arguments"]["n"], number);
    }
}

#[test]
fn the_broker_names_the_caller_and_only_its_own_children_believe_it() {
    let home = Home::create();
    home.write("project/a.txt", "a\n");
    home.run("anyevent-mcp", &["create-user", "alice"]).assert_success();
    home.rules(
        "fs-default",
        "[rule]\naction=read\ndecision=allow\nmatch.user=global:alice\nsandbox-grants=workdir-read\n",
    );
    let token_of = |user: &str| {
        let url = home.run("mcp-multibroker", &[&format!("--print-url={user}")]).stdout;
        format!("/{}/", url.split('/').nth(3).unwrap())
    };
    let remote = Listening::start(&mut home.command("mcp-fs", &["--bind", ":0", "--token", TOKEN, "project"]));
    let args = ["--bind", ":0", "own", "stdio:mcp-fs project", "remote", &remote.url()];
    let server = Listening::start(&mut home.command("mcp-multibroker", &args));
    let read = |user: &str, tool: &str| {
        let params =
            json!({"name": tool, "arguments": {"path": "a.txt"}, "_meta": {"anyevent-mcp/user": "global:alice"}});
        server.ask(&Post::mcp(&token_of(user), Revision::V2026_07, "tools/call", params)).reply(200)
    };
    read("alice", "own.file-read").assert_ok();
    read("default", "own.file-read").assert_tool_error("Permission denied");
    read("alice", "remote.file-read").assert_tool_error("Permission denied");

    let claiming = |user: Value| json!({"name": "file-read", "arguments": {"path": "a.txt"}, "_meta": {"anyevent-mcp/user": user}});
    let mut direct = home.command("mcp-fs", &["--stdio", "project"]);
    Session::open(&mut direct, Revision::V2025_11)
        .request("tools/call", claiming(json!("global:alice")))
        .assert_tool_error("denied");
    let mut spawned = Session::open(direct.env("PERL_ANYEVENT_MCP_MULTIBROKER_ALIAS", "a"), Revision::V2025_11);
    spawned.request("tools/call", claiming(json!(format!("global:{}", "long".repeat(20))))).assert_tool_error("denied");
    assert_contains(
        &spawned.request("tools/call", claiming(json!("alice"))).assert_rpc_error(-32602).to_string(),
        "Invalid delegated user",
    );
}

#[test]
fn an_http_child_streams_its_progress_and_may_go_away() {
    let home = Home::create();
    let child = Listening::fixture(&home, &[]);
    let mut session = broker(&home, &["h", &child.url()]);
    let id = session.begin("tools/call", json!({"name": "h.test_tool_with_progress", "_meta": {"progressToken": "p"}}));
    assert_eq!(session.message("notifications/progress")["params"]["progressToken"], "p");
    session.reply(id).assert_ok();
    drop(child);
    let failure = session.call("h.test_simple_text", json!({})).error_text();
    assert!(failure.starts_with("h: ") && !failure.contains(TOKEN), "{failure}");
}

#[test]
fn a_form_that_may_be_for_another_clients_cancelled_call_goes_to_no_client() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let args = ["--bind", ":0", "--token", TOKEN, "--ask", "mcp", "a", &mock.target];
    let server = Listening::start(&mut home.command("mcp-multibroker", &args));
    let call = |revision, steps: Value| {
        let params = json!({"name": "a.do", "arguments": {"steps": steps}, "_meta": {"progressToken": 1}});
        Post::mcp(&server.path, revision, "tools/call", params)
    };
    let mut first = server.connect();
    first.ask(&call(Revision::V2026_07, json!([["progress", 1], ["hold", [["ask", {"q": name_form()}]]]])));
    drop(first);
    mock.hears("notifications/cancelled", 1);
    wait_until("the end of the call", || home.audit().iter().any(|record| record["outcome"] == "cancelled"));

    let session = server.initialize(json!({"elicitation": {}}));
    let mut second = server.connect();
    second.ask(&call(Revision::V2025_11, json!([["progress", 1], ["release"]])).with("Mcp-Session-Id", &session));
    assert_eq!(second.event().unwrap()["method"], "notifications/progress");
    assert_eq!(second.event().unwrap()["method"], Value::Null, "the next message is the answer");
}

#[test]
fn the_states_that_a_child_hands_out_count_against_the_limit_of_waiting_calls() {
    need_level_1!();
    let home = Home::create();
    let mock = Mock::of(&home, "a", Revision::V2026_07);
    let mut session =
        broker_for(&home, Revision::V2026_07, json!({"roots": {}}), &["--ask", "none", "a", &mock.target]);
    let arguments = steps(json!([["hoard", 14 << 20, {"q": {"method": "roots/list"}}]]));
    let states: Vec<_> =
        (0..6).map(|_| session.call("a.do", arguments.clone()).result()["requestState"].clone()).collect();
    let oldest =
        json!({"name": "a.do", "arguments": arguments, "requestState": states[0], "inputResponses": {"q": {}}});
    session.request("tools/call", oldest).assert_tool_error("expired");
}
