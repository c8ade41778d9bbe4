//! The HTTP session of a 2025 child: its end, and what the child sends beside a call's own stream.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use super::rig::*;
use crate::http::client::old_server;
use crate::http::rig::{Listening, Post, TOKEN};
use crate::support::*;

const STREAM: &str = "200 OK\r\nContent-Type: text/event-stream\r\n\r\n";

fn answering(request: &Value, headers: &str, result: Value) -> Option<String> {
    Some(format!("200 OK\r\n{headers}\r\n{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result})))
}

fn saying(request: &Value, text: &str) -> Option<String> {
    answering(request, "", json!({"content": [{"type": "text", "text": text}]}))
}

/// A server that knows only the session with the returned number, and answers any other with `refusal`.
fn forgetful(refusal: String, stream: &'static str) -> (String, Arc<AtomicUsize>, Receiver<String>) {
    let current = Arc::new(AtomicUsize::new(1));
    let number = current.clone();
    let (url, requests) = old_server(move |head, request| {
        let session = format!("mcp-session-id: s{}", number.load(Ordering::SeqCst));
        let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
        match request["method"].as_str().unwrap_or_default() {
            "server/discover" => None,
            "initialize" => {
                let welcome = json!({"protocolVersion": "2025-03-26", "capabilities": capabilities});
                answering(request, &format!("{session}\r\n"), welcome)
            }
            _ if !head.contains(&session) => Some(refusal.clone()),
            _ if head.starts_with("GET") => Some(stream.into()),
            "tools/call" => saying(request, &session),
            "resources/subscribe" => answering(request, "", json!({})),
            "resources/read" => answering(request, "", json!({"contents": []})),
            _ => None,
        }
    });
    (url, current, requests)
}

#[test]
fn an_ended_session_fails_one_call_and_costs_a_list_or_read_nothing() {
    let error = json!({"jsonrpc": "2.0", "error": {"code": -32000, "message": "No valid session ID provided"}});
    for refusal in ["404 Not Found\r\n\r\n".into(), format!("400 Bad Request\r\n\r\n{error}")] {
        let (home, (url, current, requests)) = (Home::create(), forgetful(refusal, "404 Not Found\r\n\r\n"));
        let mut session = broker(&home, &["a", &url]);
        session.call("a.tool", json!({})).assert_text("mcp-session-id: s1");
        current.store(2, Ordering::SeqCst);
        session.call("a.tool", json!({})).assert_tool_error("nothing was done; call again").assert_in_doubt(false);
        session.call("a.tool", json!({})).assert_text("mcp-session-id: s2");
        current.store(3, Ordering::SeqCst);
        assert_contains(&session.call("list-tools", json!({"broker": "a"})).text(), "a.tool");
        current.store(4, Ordering::SeqCst);
        session.request("resources/read", json!({"uri": "broker:a/x://y"})).result();

        let requests: Vec<String> = requests.try_iter().collect();
        let count = |part: &str| requests.iter().filter(|request| request.contains(part)).count();
        assert_eq!((count("\"initialize\""), count("tools/call")), (4, 3), "a missing GET route ends no session");
    }
}

#[test]
fn a_400_that_answers_the_call_ends_the_session_only_in_the_words_of_the_sdks() {
    let ours = "Bad Request: No valid session ID provided";
    for (message, has_ended) in [("Clicked, but the browser lost its session ID", false), (ours, true)] {
        let (url, _requests) = old_server(move |_, request| {
            let error = json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32000, "message": message}});
            (request["method"] == "tools/call").then(|| format!("400 Bad Request\r\n\r\n{error}"))
        });
        let home = Home::create();
        let reply = broker(&home, &["a", &url]).call("a.tool", json!({})).0.to_string();
        assert_contains(&reply, message);
        assert_eq!(reply.contains("nothing was done"), has_ended, "{reply}");
    }
}

#[test]
fn a_subscription_moves_to_a_new_session_without_a_call() {
    let (home, (url, current, requests)) = (Home::create(), forgetful("404 Not Found\r\n\r\n".into(), STREAM));
    let mut session = broker(&home, &["a", &url]);
    session.request("resources/subscribe", json!({"uri": "broker:a/x://y"})).result();
    let heard = || std::iter::repeat_with(|| requests.recv_timeout(DEADLINE).unwrap());
    // The second shows that the first stream has worked.
    heard().filter(|request| request.starts_with("GET")).nth(1);
    current.store(2, Ordering::SeqCst);
    assert_contains(
        &heard().find(|request| request.contains("id: s2") && request.contains("subscribe")).unwrap(),
        "x://y",
    );
}

/// Once `calls` are open, it sends a form and then a ping on its `GET` stream, as the TypeScript SDK's
/// `server.elicitInput` does. Each call returns the answer to the form.
fn asking_on_its_stream(calls: usize) -> (String, Receiver<String>) {
    let ((call, called), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    let (called, answered) = (Mutex::new(called), Mutex::new(answered));
    old_server(move |head, request| {
        if head.starts_with("GET") {
            (0..calls).try_for_each(|_| called.lock().unwrap().recv_timeout(DEADLINE).ok())?;
            let (mut form, ping) = (name_form(), json!({"jsonrpc": "2.0", "id": "still there?", "method": "ping"}));
            (form["jsonrpc"], form["id"]) = (json!("2.0"), json!("q"));
            Some(format!("{STREAM}data: {form}\n\ndata: {ping}\n\n"))
        } else if request["method"] == "tools/call" {
            call.send(()).unwrap();
            let reply: Value = answered.lock().unwrap().recv_timeout(DEADLINE).unwrap();
            saying(request, &reply.to_string())
        } else {
            (0..calls).filter(|_| request["id"] == "q").for_each(|_| answer.send(request.clone()).unwrap());
            None
        }
    })
}

#[test]
fn a_form_on_the_stream_of_changes_reaches_the_client_of_the_open_call_and_holds_nothing_up() {
    for caller in [Revision::V2025_11, Revision::V2026_07] {
        let (url, requests) = asking_on_its_stream(1);
        let (home, named) = (Home::create(), json!({"action": "accept", "content": {"name": "me"}}));
        let mut session = broker_for(&home, caller, json!({"elicitation": {}}), &["--ask", "mcp", "a", &url]);
        let reply = call_answering(&mut session, "a.tool", json!({}), &mut |_| {
            while !requests.recv_timeout(DEADLINE).unwrap().contains("still there?") {}
            named.clone()
        });
        assert_eq!(echoed(&reply)["result"], named);
    }
}

#[test]
fn a_form_on_the_stream_of_changes_reaches_neither_of_two_clients() {
    let (home, (url, _requests)) = (Home::create(), asking_on_its_stream(2));
    let args = ["--bind", ":0", "--token", TOKEN, "--ask", "mcp", "a", &url];
    let server = Listening::start(&mut home.command("mcp-multibroker", &args));
    let call = || {
        let request = Post::mcp(&server.path, Revision::V2025_11, "tools/call", json!({"name": "a.tool"}));
        let session = server.initialize(json!({"elicitation": {}}));
        let mut wire = server.connect();
        let answer = wire.ask(&request.with("Mcp-Session-Id", &session));
        Reply(if answer.body.is_empty() { wire.event().unwrap() } else { answer.json() })
    };
    std::thread::scope(|scope| {
        for client in [scope.spawn(call), scope.spawn(call)] {
            assert_eq!(echoed(&client.join().unwrap())["result"]["action"], "cancel");
        }
    });
}
