//! Mutated openings on the listener's port: hello lines, what follows them, and HTTP requests.

use std::io::Write;
use std::net::Shutdown;

use super::fuzz::fuzz_times;
use crate::http::rig::{Listening, Post, TOKEN};
use crate::support::*;

const REFUSAL: &str = "[\"error\"";

/// The server ends each connection that its peer has ended, never panics, and still answers afterwards.
/// Some of its answers have `telltale` in them, and some do not.
fn dial_with_mutants(program: &str, openings: &[Vec<u8>], telltale: &str) {
    let home = Home::create();
    let server = Listening::start(&mut home.command(program, &["--bind", ":0", "--token", TOKEN]));
    let before = server.descriptors_and_threads();
    fuzz_times(300, openings, |opening| {
        let mut wire = server.connect();
        // The server may have turned it away already.
        let _ = wire.socket().write_all(opening).and_then(|()| wire.socket().shutdown(Shutdown::Write));
        String::from_utf8_lossy(&wire.rest()).contains(telltale)
    });
    wait_until("every connection to be closed", || server.descriptors_and_threads()[0] <= before[0] + 4);
    server.call("meta-instructions", json!({})).assert_ok();
    assert_eq!(server.log().lines().find(|line| line.contains("panicked")), None);
}

#[test]
fn an_editors_hello() {
    let ours = json!(["mcp-vim", TOKEN, 1, 0, "ed", "one", {"extension": 1, "home": "/home/a"}]);
    let original = json!(["mcp-vim", TOKEN, 1, 0, "é", "two"]);
    let rest = r#"[0,["reply",1,1,{"a":"\"]"}]][0,["alive"]] [1,["quit"]]"#;
    dial_with_mutants("mcp-vim", &[ours, original].map(|hello| format!("{hello}\n{rest}").into_bytes()), REFUSAL);
}

#[test]
fn a_reverse_servers_hello() {
    let hello = json!(["mcp-connect", TOKEN, "files"]);
    let result = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}});
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": result});
    let news = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "a"}});
    dial_with_mutants("mcp-multibroker", &[format!("{hello}\r\n{reply}\n{news}\n").into_bytes()], REFUSAL);
}

#[test]
fn a_tabs_hello() {
    let upgrade = Post::bare("GET", &format!("/{TOKEN}/t%20a")).with("Upgrade", "websocket");
    let upgrade = upgrade.with("Connection", "Upgrade").with("Sec-WebSocket-Version", "13");
    let mut opening = upgrade.with("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==").head().into_bytes();
    let page = json!({"url": "https://page.example/a", "title": "A"});
    for message in [json!(["mcp-webbrowser", 1, 3, "one", page]), json!(["state", page]), json!(["mark", true])] {
        let text = message.to_string();
        // A final text frame, masked with zeros.
        opening.extend([0x81, 0x80 | text.len() as u8, 0, 0, 0, 0].into_iter().chain(text.bytes()));
    }
    dial_with_mutants("mcp-webbrowser", &[opening], "HTTP/1.1 101");
}

#[test]
fn an_http_request() {
    let path = format!("/{TOKEN}/");
    let call = json!({"name": "meta-instructions", "arguments": {}});
    let mut openings =
        Revision::ALL.map(|revision| Post::mcp(&path, revision, "tools/call", call.clone()).text()).to_vec();
    let chunked = Post::json(&format!("{path}api/meta-instructions"), "").without("Content-Length");
    openings.push(chunked.with("Transfer-Encoding", "chunked").head() + "1;a=b\r\n{\r\n1\r\n}\r\n0\r\nA: b\r\n\r\n");
    openings.push(Post::bare("GET", &format!("{path}api/openapi.json?a")).with("Origin", "http://localhost").head());
    dial_with_mutants("mcp-ask-user", &Vec::from_iter(openings.into_iter().map(String::into_bytes)), "HTTP/1.1 400");
}
