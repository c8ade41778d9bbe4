//! MCP over HTTP: revisions, headers, event streams, sessions and cancellation.

use nix::sys::signal::Signal;

use super::rig::{Listening, Post, Wire};
use crate::support::*;

const LEGACY: Revision = Revision::V2025_11;
const MODERN: Revision = Revision::V2026_07;

fn with_progress(server: &Listening, revision: Revision, tool: &str) -> Post {
    Post::mcp(&server.path, revision, "tools/call", json!({"name": tool, "_meta": {"progressToken": "p"}}))
}

fn message(server: &Listening, session: &str, mut members: Value) -> Post {
    members["jsonrpc"] = "2.0".into();
    Post::json(&server.path, members).with("Mcp-Session-Id", session)
}

fn request(server: &Listening, session: &str, method: &str, params: Value) -> Post {
    Post::mcp(&server.path, LEGACY, method, params).with("Mcp-Session-Id", session)
}

/// Sends a request whose answer must be an event stream.
#[track_caller]
fn stream(server: &Listening, request: &Post) -> Wire {
    let mut connection = server.connect();
    let answer = connection.ask(request);
    assert_eq!((answer.status, answer.header("content-type")), (200, Some("text/event-stream")), "{answer:?}");
    assert_eq!(answer.header("x-accel-buffering"), Some("no"));
    connection
}

#[test]
fn every_revision_reads_a_file_with_or_without_a_handshake() {
    let home = Home::create();
    home.write("project/a.txt", "é\n");
    let server = Listening::fs(&home, &[]);
    for revision in Revision::ALL {
        let answer = server.ask(&server.calling(revision, "file-read", json!({"path": "a.txt"})));
        let reply = answer.reply(200);
        assert_contains(&reply.text(), "é");
        assert_eq!(reply.result().get("structuredContent").is_some(), revision != Revision::V2025_03);
        assert_eq!(reply.result().get("resultType").is_some(), revision == MODERN);
        assert_eq!(answer.header("mcp-session-id"), None);

        let hello = json!({"protocolVersion": revision.name(), "capabilities": {}});
        let welcome = server.ask(&Post::mcp(&server.path, Revision::V2025_03, "initialize", hello)).reply(200);
        assert_eq!(welcome.result()["protocolVersion"], if revision == MODERN { LEGACY } else { revision }.name());
    }
}

#[test]
fn each_kind_of_mistake_has_its_status_and_code() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let mcp = |revision, method| Post::mcp(&server.path, revision, method, json!({}));
    let call = server.calling(MODERN, "test_header_argument", json!({"region": "é"}));
    let call = call.with("Mcp-Param-Region", "=?base64?w6k=?=");
    let mut connection = server.connect();
    connection.ask(&call).reply(200).assert_text("é");
    for (request, status, code) in [
        (Post::json(&server.path, "{"), 400, -32700),
        (Post::json(&server.path, ""), 400, -32700),
        (Post::json(&server.path, "{}"), 400, -32600),
        (
            Post::json(&server.path, format!("[{}]", mcp(LEGACY, "ping").body()))
                .with("MCP-Protocol-Version", LEGACY.name()),
            400,
            -32600,
        ),
        (mcp(LEGACY, "ping").with("MCP-Protocol-Version", "1999-01-01"), 400, -32022),
        (mcp(LEGACY, "nothing"), 200, -32601),
        (mcp(MODERN, "nothing"), 404, -32601),
        (mcp(LEGACY, "tools/list").with("MCP-Protocol-Version", MODERN.name()), 400, -32602),
        (mcp(LEGACY, "ping").with("MCP-Protocol-Version", MODERN.name()), 400, -32602),
        (Post::bare("GET", &server.path).with("MCP-Protocol-Version", "1999-01-01"), 400, -32022),
        (Post::bare("DELETE", &server.path).with("MCP-Protocol-Version", "1999-01-01"), 400, -32022),
        (server.calling(MODERN, "nothing", json!({})), 400, -32602),
        (call.clone().without("MCP-Protocol-Version"), 400, -32020),
        (call.clone().with("MCP-Protocol-Version", LEGACY.name()), 400, -32020),
        (call.clone().with("Mcp-Method", "tools/list"), 400, -32020),
        (call.clone().without("Mcp-Name"), 400, -32020),
        (call.clone().adding("Mcp-Name", "other"), 400, -32020),
        (call.clone().with("Mcp-Param-Region", "e"), 400, -32020),
        (call.clone().without("Mcp-Param-Region"), 400, -32020),
    ] {
        connection.ask(&request).reply(status).assert_rpc_error(code);
    }
    server.ask(&call.clone().with("Content-Type", "text/plain")).assert(415, "application/json");
    assert_eq!(server.ask(&call.with("Content-Type", "Application/JSON; charset=utf-8")).status, 200);
    for method in ["GET", "PUT", "DELETE"] {
        let answer = server.ask(&Post::bare(method, &server.path));
        assert_eq!((answer.status, answer.header("allow")), (405, Some("POST, OPTIONS")));
    }
}

#[test]
fn a_notification_gets_202_and_a_2025_03_batch_gets_an_array() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let note = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let ping = |id: Value| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    let mut connection = server.connect();
    for body in [note.clone(), json!([note])] {
        let answer = connection.ask(&Post::json(&server.path, body));
        assert_eq!((answer.status, answer.body.as_str()), (202, ""));
    }
    let replies = connection.ask(&Post::json(&server.path, json!([ping(json!(1)), note, ping(json!("1"))]))).json();
    assert_eq!(json!([replies[0]["id"], replies[1]["id"], replies[2]]), json!([1, "1", null]));
}

#[test]
fn progress_comes_as_events_before_the_result_and_the_connection_stays() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    for revision in Revision::ALL {
        let request = with_progress(&server, revision, "test_tool_with_progress");
        let mut connection = stream(&server, &request);
        for done in [0.0, 50.0, 100.0] {
            assert_eq!(connection.event().unwrap()["params"]["progress"], done);
        }
        Reply(connection.event().unwrap()).assert_text("Done.");
        assert_eq!(connection.event(), None);
        connection.ask(&request.with("Accept", "*/*")).reply(200).assert_text("Done.");
    }
}

#[test]
fn over_http_10_an_event_stream_ends_with_the_connection() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let request = with_progress(&server, MODERN, "test_tool_with_progress").text().replace("HTTP/1.1", "HTTP/1.0");
    let whole = String::from_utf8(server.connect().send(request).rest()).unwrap();
    assert_lacks(&whole, "chunked");
    assert_contains(&whole, "\r\n\r\nevent: message\ndata: {");
    assert_eq!(whole.matches("\ndata: ").count(), 4);
}

#[test]
fn log_messages_follow_the_level_that_the_client_chose() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let logging =
        |level: Value| json!({"name": "test_tool_with_logging", "_meta": {"io.modelcontextprotocol/logLevel": level}});
    let modern = |level| Post::mcp(&server.path, MODERN, "tools/call", logging(level));
    assert_eq!(stream(&server, &modern(json!("info"))).event().unwrap()["params"]["data"], "Tool execution started");
    server.ask(&modern(json!("error"))).reply(200).assert_ok();
    server.ask(&modern(json!(null))).reply(200).assert_ok();

    let session = server.initialize(json!({}));
    let legacy = request(&server, &session, "tools/call", logging(json!(null)));
    assert_eq!(stream(&server, &legacy).event().unwrap()["method"], "notifications/message");
    server
        .ask(&request(&server, &session, "logging/setLevel", json!({"level": "loud"})))
        .reply(200)
        .assert_rpc_error(-32602);
    server.ask(&request(&server, &session, "logging/setLevel", json!({"level": "error"}))).reply(200).result();
    server.ask(&legacy).reply(200).assert_ok();
}

#[test]
fn a_hang_up_cancels_the_call_whether_or_not_it_streams() {
    let home = Home::create();
    for streams in [false, true] {
        let server = Listening::fixture(&home, &[]);
        let request = with_progress(&server, MODERN, "test_cancellation");
        let mut connection = server.connect();
        connection.send(if streams { request } else { request.without("Accept") }.text());
        assert_lacks(&server.wait_for_log("waiting for cancellation"), "the wait is over");
        drop(connection);
        server.wait_for_log("the wait is over");
    }
}

#[test]
fn a_hang_up_or_a_signal_ends_a_running_command() {
    let home = Home::create();
    let mut server = Listening::fs(&home, &[]);
    let start = |server: &Listening| {
        let mut connection = server.connect();
        connection.send(server.calling(LEGACY, "exec", json!({"argv": ["sleep", "600"]})).text());
        let find =
            || server.process().descendants().into_iter().find(|process| process.argv.join(" ").ends_with("sleep 600"));
        (connection, wait_for("the command", find))
    };
    let (connection, command) = start(&server);
    drop(connection);
    command.wait_until_gone();

    let (mut connection, command) = start(&server);
    server.process().signal(Signal::SIGTERM);
    assert!(server.wait().success() && connection.rest().is_empty());
    command.wait_until_gone();
}

#[test]
fn a_2025_cancellation_reaches_its_own_session_only() {
    let home = Home::create();
    let server = Listening::fixture(&home, &["--token", "other"]);
    let [mine, theirs] = [(); 2].map(|()| server.initialize(json!({})));
    let mut waiting =
        stream(&server, &with_progress(&server, LEGACY, "test_cancellation").with("Mcp-Session-Id", &mine));
    waiting.event().unwrap();
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});

    assert_eq!(server.ask(&message(&server, &theirs, cancel.clone())).status, 202);
    assert_eq!(server.ask(&Post::json("/other/", &cancel).with("Mcp-Session-Id", &mine)).status, 202);
    assert_eq!(server.ask(&Post::json(&server.path, &cancel)).status, 202);
    server.call("test_tool_with_progress", json!({})).assert_ok();
    assert_lacks(&server.log(), "the wait is over");

    assert_eq!(server.ask(&message(&server, &mine, cancel)).status, 202);
    assert_eq!(waiting.event(), None);
    assert_eq!(waiting.ask(&server.listing()).status, 200);
}

#[test]
fn two_open_calls_with_one_id_each_get_their_own_question_and_reply() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let session = server.initialize(json!({"elicitation": {}}));
    let call = request(&server, &session, "tools/call", json!({"name": "test_input_required_result_elicitation"}));
    let mut calls = ["Ann", "Bo"].map(|name| (name, stream(&server, &call)));
    for (name, connection) in calls.iter_mut().rev() {
        let question = connection.event().unwrap();
        assert_eq!(question["method"], "elicitation/create");
        let answer = json!({"id": question["id"], "result": {"action": "accept", "content": {"name": name}}});
        assert_eq!(server.ask(&message(&server, &session, answer)).status, 202);
        Reply(connection.event().unwrap()).assert_text(&format!("Hello, {name}!"));
    }
}

#[test]
fn a_session_works_at_any_instance_but_an_answer_must_reach_the_one_that_asked() {
    let home = Home::create();
    let [first, second] = [(); 2].map(|()| Listening::fixture(&home, &[]));
    let session = first.initialize(json!({"elicitation": {}}));
    let call = request(&second, &session, "tools/call", json!({"name": "test_input_required_result_elicitation"}));
    let mut asking = stream(&second, &call);
    let answer = json!({"id": asking.event().unwrap()["id"], "result": {"action": "decline"}});

    first.ask(&message(&first, &session, answer.clone())).assert(400, "route by Mcp-Session-Id");
    assert_eq!(second.ask(&message(&second, &session, answer)).status, 202);
    Reply(asking.event().unwrap()).assert_ok();
}

#[test]
fn deleting_a_session_ends_it_and_its_calls() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let session = server.initialize(json!({}));
    let mut waiting =
        stream(&server, &with_progress(&server, LEGACY, "test_cancellation").with("Mcp-Session-Id", &session));
    waiting.event().unwrap();

    assert_eq!(server.ask(&Post::bare("DELETE", &server.path).with("Mcp-Session-Id", &session)).status, 200);
    assert_eq!(waiting.event(), None);
    for id in [session.as_str(), "made-up"] {
        server.ask(&request(&server, id, "ping", json!({}))).assert(404, "initialize again");
        assert_eq!(server.ask(&server.listing().with("Mcp-Session-Id", id)).status, 200, "2026 has no sessions");
    }
}

#[test]
fn a_2026_stream_carries_the_changes_that_it_asked_for() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["test://watched-resource"]});
    let mut listening =
        stream(&server, &Post::mcp(&server.path, MODERN, "subscriptions/listen", json!({"notifications": wanted})));
    assert_eq!(listening.event().unwrap()["params"]["notifications"], wanted);

    server.call("test_trigger_prompt_change", json!({})).assert_ok();
    for (tool, method) in
        [("test_trigger_resource_update", "resources/updated"), ("test_trigger_tool_change", "tools/list_changed")]
    {
        server.call(tool, json!({})).assert_ok();
        let event = listening.event().unwrap();
        assert_eq!(event["method"], format!("notifications/{method}"));
        assert_eq!(event["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
    }
}

#[test]
fn a_2025_session_hears_of_changes_on_its_newest_get_stream() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let session = server.initialize(json!({}));
    let watched = json!({"uri": "test://watched-resource"});
    server.ask(&request(&server, &session, "resources/subscribe", watched.clone())).reply(200).result();
    let get = Post::bare("GET", &server.path).with("Accept", "text/event-stream").with("Mcp-Session-Id", &session);
    let [mut older, mut newer] = [(); 2].map(|()| stream(&server, &get));
    assert_eq!(older.event(), None);

    server.call("test_trigger_resource_update", json!({})).assert_ok();
    assert_eq!(newer.event().unwrap()["params"], watched);
    server.ask(&request(&server, &session, "resources/unsubscribe", watched)).reply(200).result();
    server.call("test_trigger_resource_update", json!({})).assert_ok();
    for (tool, list) in [("test_trigger_prompt_change", "prompts"), ("test_trigger_tool_change", "tools")] {
        server.call(tool, json!({})).assert_ok();
        assert_eq!(newer.event().unwrap()["method"], format!("notifications/{list}/list_changed"));
    }
    assert_eq!(Listening::fs(&home, &[]).ask(&get).status, 405, "mcp-fs announces nothing");
}

#[test]
fn a_slow_call_gets_comments_that_keep_proxies_waiting() {
    need_level_1!();
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let mut slow = stream(&server, &server.calling(MODERN, "test_cancellation", json!({})));
    assert_eq!(slow.event_block().unwrap(), ":\n\n");
}

#[test]
fn a_call_cancelled_by_a_half_close_does_not_look_like_success() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let api = Post::json(&format!("{}api/test_cancellation", server.path), "{}");
    for request in [api, server.calling(MODERN, "test_cancellation", json!({})).without("Accept")] {
        let mut connection = server.connect();
        connection.send(request.text()).socket().shutdown(std::net::Shutdown::Write).unwrap();
        connection.answer().assert(400, "sending half");
    }
}

#[test]
fn a_repeated_member_does_not_switch_the_header_check_off() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let call = server.calling(MODERN, "test_simple_text", json!({}));
    let revision = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#;
    for (after, added) in [(r#""params":{"#, r#""uri":1,"uri":1,"#), (r#""_meta":{"#, revision)] {
        let request = Post::json(&server.path, call.body().replace(after, &format!("{after}{added}")));
        let request = request.with("MCP-Protocol-Version", MODERN.name()).with("Mcp-Method", "tools/list");
        server.ask(&request).assert(400, "duplicate field");
    }
}
