//! What the specification asks of the broker, and of our client, where a child's words cannot simply be passed on.

use super::rig::*;
use crate::http::rig::{Listening, Post, TOKEN};
use crate::support::*;

const OLD: Revision = Revision::V2025_11;
const NEW: Revision = Revision::V2026_07;

fn failing(error: &str) -> Value {
    json!([["raw", format!(r#"{{"jsonrpc":"2.0","id":ID,"error":{error}}}"#)]])
}

fn call_directly(home: &Home, mock: &Mock, steps: Value) -> Finished {
    let script = mock.target.strip_prefix("stdio:").unwrap();
    home.run("anyevent-mcp", &["call", "do", &format!("steps:={steps}"), "--", "sh", "-c", script])
}

#[test]
fn an_error_and_a_log_line_keep_every_byte() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let server =
        Listening::start(&mut home.command("mcp-multibroker", &["--bind", ":0", "--token", TOKEN, "a", &mock.target]));
    for error in [
        r#"{"code":-32603,"message":"cut \ud83d","data":{"n":123456789012345678901234567890,"x":1.10},"more":1}"#,
        r#"{"data":null,"message":"m","code":7}"#,
    ] {
        for revision in [OLD, NEW] {
            let answer = server.ask(&server.calling(revision, "a.do", steps(failing(error))));
            assert_eq!(answer.status, 200, "it is no fault of the request");
            assert_contains(&answer.body, error);
        }
    }
    let log = r#"{"level":"error","data":[123456789012345678901234567890,1.10]}"#;
    let line = format!("{{\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{log}}}\n");
    let params = json!({"name": "a.do", "arguments": steps(json!([["print", line]]))});
    let mut wire = server.connect();
    wire.ask(&Post::mcp(&server.path, OLD, "tools/call", params));
    assert_contains(&wire.event_block().unwrap(), log);
}

#[test]
fn a_2026_caller_gets_no_code_that_it_would_misread() {
    let home = Home::create();
    let (old, new) = (Mock::new(&home, "old"), Mock::of(&home, "new", NEW));
    let [mut of_old, mut of_new] =
        [OLD, NEW].map(|caller| broker_for(&home, caller, json!({}), &["old", &old.target, "new", &new.target]));
    for (tool, sent, seen) in [
        ("old.do", -32002, -32602),
        ("old.do", -32042, -32603),
        ("old.do", -32021, -32603),
        ("new.do", -32022, -32603),
        ("new.do", -32021, -32021),
        ("old.do", -32001, -32001),
    ] {
        let arguments = steps(failing(&format!(r#"{{"code":{sent},"message":"why","data":[1]}}"#)));
        of_old.call(tool, arguments.clone()).assert_rpc_error(sent);
        let reply = of_new.call(tool, arguments);
        let error = reply.assert_rpc_error(seen);
        let message = if seen == -32603 { format!("why (error {sent})") } else { "why".into() };
        assert_eq!((&error["message"], &error["data"]), (&json!(message), &json!([1])));
    }
}

#[test]
fn a_2026_child_learns_a_clients_name_and_no_child_gets_a_task() {
    let home = Home::create();
    let mut session = broker(&home, &["a", &Mock::of(&home, "a", NEW).target]);
    let heard = echoed(&session.request("tools/call", json!({"name": "a.do", "task": {"ttl": 1}})));
    assert_eq!(heard["params"]["_meta"]["io.modelcontextprotocol/clientInfo"]["name"], "anyevent-mcp");
    assert_eq!(heard["params"].get("task"), None);
}

#[test]
fn a_result_of_an_unknown_type_is_no_success() {
    let home = Home::create();
    let (mock, odd) = (Mock::of(&home, "a", NEW), json!([["result", r#"{"resultType":"task","taskId":"1"}"#]]));
    let reply = broker(&home, &["a", &mock.target]).call("a.do", steps(odd.clone()));
    reply.assert_tool_error("unknown type \"task\"").assert_in_doubt(true);
    call_directly(&home, &mock, odd).assert_failure("unknown type \"task\"");
}

#[test]
fn a_request_that_is_put_off_goes_again_and_its_progress_keeps_growing() {
    let home = Home::create();
    let (mock, put_off) = (Mock::of(&home, "a", NEW), json!([["progress", 1], ["progress", 2], ["defer", "later"]]));
    assert_contains(&call_directly(&home, &mock, put_off.clone()).assert_success().stdout, r#""requestState":"later""#);

    let mut session = broker(&home, &["a", &mock.target]);
    let params = json!({"name": "a.do", "arguments": steps(put_off), "_meta": {"progressToken": 1}});
    session.request("tools/call", params).assert_ok();
    let reported = [(); 4].map(|()| session.message("notifications/progress")["params"]["progress"].as_f64().unwrap());
    assert_eq!(reported, [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_resource_that_took_a_second_round_may_not_be_cached() {
    let home = Home::create();
    let mock = Mock::of(&home, "a", NEW);
    let result = r#"{"resultType":"complete","contents":[],"ttlMs":9000,"cacheScope":"public"}"#;
    let mut session = broker_for(&home, NEW, json!({}), &["--ask", "none", "a", &mock.target]);
    for (steps, ttl) in [(json!([["result", result]]), 9000), (json!([["defer", "s"], ["result", result]]), 0)] {
        mock.set("on", json!({"resources/read": steps}));
        assert_eq!(session.request("resources/read", json!({"uri": "broker:a/x://y"})).result()["ttlMs"], ttl);
    }
}

#[test]
fn an_empty_cursor_leads_on_unless_the_server_means_the_end_by_it() {
    let home = Home::create();
    let (exact, loose) = (Mock::of(&home, "a", NEW), Mock::new(&home, "b"));
    exact.set("page", json!(1)).set("cursors", json!({"": 1}));
    loose.set("on", json!({"tools/list": [["result", json!({"tools": [tool("do")], "nextCursor": ""}).to_string()]]}));
    let mut session = broker(&home, &["a", &exact.target, "b", &loose.target]);
    assert_eq!(childrens_tools(&mut session), ["a.do", "a.other", "b.do"]);
    assert_eq!(exact.hears("tools/list", 2)["params"]["cursor"], "");
    assert_lacks(&session.stderr(), "listed twice");
}

#[test]
fn the_revisions_that_a_server_names_decide_on_the_handshake() {
    let home = Home::create();
    let mock = Mock::of(&home, "a", Revision::V2025_06);
    let naming = |name: &str| {
        let error = json!({"code": -32022, "message": "no", "data": {"supported": [name]}});
        call_directly(&home, mock.set("on", json!({"server/discover": [["error", error]]})), json!([]))
    };
    naming("2099-01-01").assert_failure("speaks only the revisions [\"2099-01-01\"]");
    assert!(mock.heard("initialize").is_empty());
    naming("2025-06-18").assert_success();
    assert_eq!(mock.heard("initialize")[0]["params"]["protocolVersion"], "2025-06-18");
}

#[test]
fn a_list_is_asked_for_each_time_if_the_child_agrees_to_no_announcements() {
    let meta = json!({"io.modelcontextprotocol/subscriptionId": "ID"});
    let params = json!({"_meta": meta, "notifications": {}});
    let nothing = json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params});
    for on_listen in
        [json!([["raw", nothing.to_string().replace("\"ID\"", "ID")]]), failing(r#"{"code":-32601,"message":"no"}"#)]
    {
        let home = Home::create();
        let mock = Mock::of(&home, "a", NEW);
        let mut session = broker(&home, &["a", &mock.set("on", json!({"subscriptions/listen": on_listen})).target]);
        assert_eq!(childrens_tools(&mut session), ["a.do", "a.other"]);
        mock.set("tools", json!([tool("new")]));
        assert_eq!(childrens_tools(&mut session), ["a.new"]);
    }
}

#[test]
fn a_subscription_that_the_child_cancels_is_opened_again() {
    let home = Home::create();
    let mock = Mock::of(&home, "a", NEW);
    let mut session = broker(&home, &["a", &mock.target]);
    session.tools();
    let end = json!({"requestId": mock.hears("subscriptions/listen", 1)["id"]});
    session.call("a.do", steps(json!([["notify", "notifications/cancelled", end]]))).assert_ok();
    mock.hears("subscriptions/listen", 2);
}

#[test]
fn only_a_call_that_reached_its_child_is_marked_as_in_doubt() {
    let home = Home::create();
    let (mock, broken) = (Mock::new(&home, "a"), Mock::new(&home, "b"));
    broken.set("on", json!({"tools/list": [["exit", 1]]}));
    for caller in [OLD, NEW] {
        let mut session = broker_for(&home, caller, json!({}), &["a", &mock.target, "b", &broken.target]);
        session.call("a.do", steps(json!([["raw", r#"{"jsonrpc":"2.0","id":ID}"#]]))).assert_in_doubt(true);
        session.call("a.do", steps(json!([["exit", 1]]))).assert_in_doubt(true);
        session.call("b.do", json!({})).assert_in_doubt(false);
    }
}

#[test]
fn a_call_is_not_sent_again_for_a_result_that_names_neither_state_nor_question() {
    let home = Home::create();
    let mock = Mock::of(&home, "a", NEW);
    let mut session = broker(&home, &["a", &mock.target]);
    for rest in ["", r#","requestState":null,"inputRequests":{}"#, r#","inputRequests":[1]"#] {
        let empty = json!([["result", format!(r#"{{"resultType":"input_required"{rest}}}"#)]]);
        session.call("a.do", steps(empty)).assert_tool_error("named none").assert_in_doubt(true);
    }
    let empty = json!([["result", r#"{"resultType":"input_required"}"#]]);
    call_directly(&home, &mock, empty).assert_failure("named none");
    assert_eq!(mock.heard("tools/call").len(), 4);
}

#[test]
fn a_child_that_ends_between_two_rounds_leaves_the_call_in_doubt() {
    let home = Home::create();
    let mock = Mock::of(&home, "a", NEW);
    let put_off = r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"input_required","requestState":"s"}}"#;
    let last_words = json!([["say", put_off], ["exit", 1]]);
    broker(&home, &["a", &mock.target]).call("a.do", steps(last_words.clone())).assert_in_doubt(true);
    call_directly(&home, &mock, last_words).assert_failure("is unknown");
}

#[test]
fn a_server_of_2024_is_taken_and_asked_for_completions_that_it_cannot_declare() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    mock.set("revision", json!("2024-11-05")).set("prompts", json!([{"name": "p"}]));
    call_directly(&home, mock.set("capabilities", json!({"tools": {}, "prompts": {}})), json!([])).assert_success();
    let mut session = broker_for(&home, NEW, json!({}), &["a", &mock.target]);
    session.call("a.do", json!({})).assert_ok();
    let wish = json!({"ref": {"type": "ref/prompt", "name": "a.p"}, "argument": {"name": "x", "value": ""}});
    let mut completions =
        || session.request("completion/complete", wish.clone()).result()["completion"]["values"].clone();
    assert_eq!(completions(), json!(["p"]));
    mock.set("on", json!({"completion/complete": failing(r#"{"code":-32601,"message":"no"}"#)}));
    assert_eq!(completions(), json!([]));
    call_directly(&home, mock.set("revision", json!("2024-10-07")), json!([])).assert_failure("only revision");
}
