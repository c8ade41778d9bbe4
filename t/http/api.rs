//! The plain JSON API and its OpenAPI description.

use super::rig::{Answer, Listening, Post, TOKEN};
use crate::support::*;

fn post(server: &Listening, tool: &str, body: impl ToString) -> Answer {
    server.ask(&Post::json(&format!("/{TOKEN}/api/{tool}"), body))
}

#[test]
fn a_tool_takes_and_returns_plain_json() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--set", "path=/mcp"]);
    assert_eq!(post(&server, "file-write", json!({"path": "a.txt", "text": "é\n"})).json()["bytes"], 3);
    assert_eq!(home.read("project/a.txt"), "é\n");
    assert_eq!(post(&server, "file-read", "\u{FEFF} {\r\n\"path\": \"a.txt\"}\r\n").json()["text"], "é\n");
    assert_contains(post(&server, "list", "{}").json()["text"].as_str().unwrap(), "a.txt");

    let bare = Post::bare("POST", "/api/workdirs").with("Authorization", &format!("Bearer {TOKEN}"));
    server.ask(&bare).assert(200, &home.absolute("project"));
    assert!(home.audit().iter().any(|record| record["tool"] == "file-write" && record["request_id"].is_string()));
}

#[test]
fn a_picture_keeps_its_mcp_form() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    assert_eq!(post(&server, "test_image_content", "").json()["content"][0]["mimeType"], "image/png");
}

#[test]
fn every_failure_has_a_status_and_a_message() {
    let home = Home::create();
    let server = Listening::fs(&home, &["--auto-deny", "file-write"]);
    let form = Post::json(&format!("/{TOKEN}/api/stat"), "{}").with("Content-Type", "text/plain");
    for (answer, status, part) in [
        (post(&server, "file-write", json!({"path": "a.txt", "text": "x"})), 403, "Permission denied"),
        (post(&server, "file-read", json!({"path": "missing"})), 422, "missing"),
        (post(&server, "file-read", json!({"pth": "a"})), 422, "path"),
        (post(&server, "file-raed", "{}"), 404, "did you mean file-read?"),
        (post(&server, "stat", "[]"), 400, "JSON object"),
        (post(&server, "stat", r#"{},"name":"exec""#), 400, "JSON object"),
        (server.ask(&form), 415, "application/json"),
        (server.ask(&Post::bare("GET", &format!("/{TOKEN}/api/workdirs"))), 405, "POST"),
    ] {
        assert_eq!(answer.status, status, "{answer:?}");
        assert_contains(answer.json()["error"]["message"].as_str().unwrap(), part);
    }
    assert!(!home.exists("project/a.txt"));
}

#[test]
fn the_description_has_each_tool_with_its_declared_schema_and_no_token() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    let answer = server.ask(&Post::bare("GET", &format!("/{TOKEN}/api/openapi.json")));
    assert_lacks(&answer.body, TOKEN);
    let (document, listing) = (answer.json(), server.ask(&server.listing()).reply(200));
    let tools = listing.result()["tools"].as_array().unwrap();

    assert_eq!(document["paths"].as_object().unwrap().len(), tools.len());
    for tool in tools {
        let operation = &document["paths"][format!("/{}", tool["name"].as_str().unwrap())]["post"];
        assert_eq!(operation["description"], tool["description"]);
        assert_eq!(operation["requestBody"]["content"]["application/json"]["schema"], tool["inputSchema"]);
    }
}
