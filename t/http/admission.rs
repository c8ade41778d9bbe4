//! Tokens, Host, Origin, CORS, the health check, and what is recorded about a caller.

use super::rig::{Listening, Post, TOKEN};
use crate::support::*;

fn listing(path: &str) -> Post {
    Post::mcp(path, Revision::V2025_11, "tools/list", json!({}))
}

#[test]
fn a_token_is_taken_from_the_path_or_the_header() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--set", "path=/mcp/"]);
    for path in [format!("/{TOKEN}/mcp/"), format!("/{TOKEN}/mcp"), format!("/{TOKEN}/mcp?client=x")] {
        assert_eq!(server.ask(&listing(&path)).status, 200, "{path}");
    }
    assert_eq!(server.ask(&listing("/mcp").with("authorization", &format!("bearer  {TOKEN}"))).status, 200);
    server.ask(&listing(&format!("/{TOKEN}/"))).assert(404, "the MCP endpoint is /TOKEN/mcp/");
}

#[test]
fn a_missing_or_wrong_token_is_refused_in_words_and_never_logged() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    let missing = server.ask(&listing("/"));
    assert_eq!(missing.assert(401, "a token is needed").header("www-authenticate"), Some("Bearer"));
    for wrong in [format!("{TOKEN}x"), TOKEN[..TOKEN.len() - 1].into(), TOKEN.to_uppercase()] {
        server.ask(&listing(&format!("/{wrong}/"))).assert(404, "the token is wrong");
        server.ask(&listing("/").with("Authorization", &format!("Bearer {wrong}"))).assert(401, "the token is wrong");
    }
    server.ask(&listing("/").with("Authorization", &format!("Basic {TOKEN}"))).assert(401, "a token is needed");
    server.ask(&Post::bare("GET", "/api/openapi.json")).assert(401, "a token is needed");
    server.ask(&Post::bare("GET", &format!("/x/{TOKEN}/"))).assert(404, "the token is wrong");
    server.ask(&Post::bare("GET", &format!("/{TOKEN}/{TOKEN}"))).assert(404, "nothing at this path");
    server.connect().send(format!("[\"mcp-connect\",\"{TOKEN}x\"]\n")).rest();
    server.connect().send(format!("[\"{TOKEN}\",\"{TOKEN}\"]\n")).rest();
    server.call("stat", json!({"paths": ["."]})).assert_ok();

    let log = server.wait_for_log(" stat ");
    assert_contains(&log, "refused POST from 127.0.0.1:");
    assert_lacks(&log.to_lowercase(), "s3cret");
    assert_lacks(&json!(home.audit()).to_string(), "s3cret");
}

#[test]
fn a_foreign_host_is_refused_even_with_the_token() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--set", "hosts=One.test, two.test:80", "--set", "url_host=shown.test"]);
    for host in ["localhost", "LOCALHOST:1", "[::1]:80", "one.test:8080", "two.test", "shown.test"] {
        assert_eq!(server.ask(&server.listing().with("Host", host)).status, 200, "{host}");
    }
    for host in ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "localhost@evil.test", "", "0.0.0.0"] {
        server.ask(&server.listing().with("Host", host)).assert(403, "the setting hosts");
    }
    assert_eq!(server.ask(&server.listing().adding("Host", "evil.test")).status, 400);
    assert_eq!(server.ask(&server.listing().without("Host")).status, 400);
}

#[test]
fn a_foreign_page_is_refused_on_every_route() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--set", "origins=https://App.test:443/"]);
    let routes = [
        server.listing(),
        Post::json(&format!("/{TOKEN}/api/workdirs"), "{}"),
        Post::bare("GET", &format!("/{TOKEN}/api/openapi.json")),
        Post::bare("GET", "/health"),
        Post::bare("OPTIONS", "/"),
    ];
    for request in routes {
        for origin in ["https://app.test", "http://localhost:5173", "https://[::1]"] {
            let answer = server.ask(&request.clone().with("Origin", origin));
            assert!(answer.status < 300, "{answer:?}");
            assert_eq!(answer.header("access-control-allow-origin"), Some(origin));
        }
        for origin in ["http://app.test", "https://app.test.evil.test", "http://localhost.evil.test", "null"] {
            let answer = server.ask(&request.clone().with("Origin", origin));
            assert_eq!(answer.assert(403, "the setting origins").header("access-control-allow-origin"), None);
        }
    }
    let upgrade = Post::bare("GET", &server.path).with("Upgrade", "websocket").with("Connection", "Upgrade");
    assert_eq!(server.ask(&upgrade.with("Origin", "https://evil.test")).status, 403);
}

#[test]
fn a_preflight_needs_no_token_and_a_page_can_read_a_refusal() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--set", "origins=*"]);
    let preflight = Post::bare("OPTIONS", "/").with("Origin", "https://any.test");
    let answer = server.ask(&preflight.with("Access-Control-Request-Headers", "authorization,mcp-param-region"));
    assert_eq!(answer.status, 204);
    assert_contains(answer.header("access-control-allow-methods").unwrap(), "POST");
    assert_eq!(answer.header("access-control-allow-headers"), Some("authorization, mcp-param-region"));

    let refusal = server.ask(&listing("/").with("Origin", "https://any.test"));
    assert_eq!((refusal.status, refusal.header("access-control-allow-origin")), (401, Some("https://any.test")));
    assert_contains(refusal.header("access-control-expose-headers").unwrap(), "Mcp-Session-Id");
}

#[test]
fn a_browsers_request_for_an_icon_is_not_taken_for_a_wrong_token() {
    let home = Home::create();
    assert_eq!(Listening::fixture(&home, &[]).ask(&Post::bare("GET", "/favicon.ico")).status, 204);
}

#[test]
fn the_health_check_needs_no_token_and_reveals_nothing() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    let whole = String::from_utf8(server.connect().send("GET /health HTTP/1.0\r\n\r\n").rest()).unwrap();
    assert!(whole.starts_with("HTTP/1.1 200 OK\r\n") && whole.ends_with("\r\n\r\nok\n"), "{whole}");
    assert_lacks(&whole.to_lowercase(), "mcp");
    let head = Post::bare("HEAD", "/health").with("Connection", "close");
    assert!(server.connect().send(head.text()).rest().ends_with(b"\r\n\r\n"));
}

#[test]
fn the_audit_trail_has_the_callers_address_and_a_sane_request_id() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    let call = server.calling(Revision::V2026_07, "stat", json!({"paths": ["."]}));
    let cases = [
        (call.clone().with("X-Request-Id", "job_1:a.b-c").with("Cf-Ray", "ray"), Some("job_1:a.b-c")),
        (call.clone().with("X-Request-Id", "has \"quotes\"").with("Cf-Ray", "ray"), Some("ray")),
        (call.clone().with("X-Request-Id", &"x".repeat(65)).with("X-Forwarded-For", "10.0.0.1"), None),
        (call, None),
    ];
    for (index, (request, expected)) in cases.iter().enumerate() {
        let mut connection = server.connect();
        let id = connection.ask(request).header("x-request-id").unwrap().to_owned();
        assert!(expected.map_or(id.len() == 16, |expected| id == expected), "{id}");
        let record = wait_for("the record", || home.audit().get(index).cloned());
        assert_eq!(record["request_id"], id);
        assert_eq!(record["address"], connection.socket().local_addr().unwrap().to_string());
    }
    assert_ne!(home.audit()[2]["request_id"], home.audit()[3]["request_id"]);
}

#[test]
fn a_filtered_tool_cannot_be_called_by_any_route() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--allow-tools", "file-*,stat", "--deny-tools", "*-write"]);
    let arguments = json!({"path": "new.txt", "text": "x"});
    for tool in ["file-write", "exec"] {
        for revision in Revision::ALL {
            Reply(server.ask(&server.calling(revision, tool, arguments.clone())).json()).assert_rpc_error(-32602);
        }
        server.ask(&Post::json(&format!("/{TOKEN}/api/{tool}"), &arguments)).assert(404, "tool");
        let batch = format!("[{}]", server.calling(Revision::V2025_03, tool, arguments.clone()).body());
        assert_contains(&server.ask(&Post::json(&server.path, batch)).body, "\"error\"");
        for request in [server.listing(), Post::bare("GET", &format!("/{TOKEN}/api/openapi.json"))] {
            let listed = server.ask(&request);
            assert_lacks(&listed.assert(200, "\"file-read\"").body, &format!("\"{tool}\""));
        }
    }
    assert_eq!(server.ask(&Post::json(&format!("/{TOKEN}/api/file%2Dwrite"), &arguments)).status, 404);
    assert!(!home.exists("project/new.txt"));
}
