//! The official Python and TypeScript clients, and the protocol's published schemas.

mod schema;

use std::collections::BTreeSet;

use crate::support::{Client, Home, Value, assert_contains, json, servers};

/// Prepares the workdir, and returns calls that succeed in this order and use every tool of mcp-fs.
pub fn tour(home: &Home) -> Vec<(&'static str, Value)> {
    home.write("project/a.txt", "one\n");
    home.sh("git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm first");
    let change = home.fs().call("file-write", json!({"path": "b.txt", "text": "undone"})).object()["change"].clone();
    vec![
        ("changes", json!({})),
        ("change-op", json!({"id": change, "operation": "undo"})),
        ("job", json!({"operation": "list"})),
        ("workdirs", json!({})),
        ("file-write", json!({"path": "a.txt", "text": "zwölf\u{2028}\n", "append": true})),
        ("file-edit", json!({"path": "a.txt", "edits": [{"old": "one", "new": "two"}]})),
        ("file-patch", json!({"path": "a.txt", "diff": "@@ -1 @@\n-two\n+three\n"})),
        ("path-op", json!({"path": "folder", "mkpath": "0755"})),
        ("stat", json!({"paths": ["a.txt"]})),
        ("list", json!({})),
        ("find", json!({"name": "*.txt"})),
        ("grep", json!({"pattern": "three"})),
        ("file-read", json!({"path": "a.txt"})),
        ("read-lines", json!({"path": "a.txt", "ranges": ["1"]})),
        ("exec", json!({"argv": ["cat", "a.txt"]})),
        ("vcs-status", json!({})),
        ("vcs-diff", json!({})),
        ("vcs-log", json!({})),
        ("meta-instructions", json!({})),
    ]
}

/// The start of a PNG file, which is all that tells a picture.
const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0:~\x9bU";

fn names(tools: &[Value]) -> BTreeSet<&str> {
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

fn lists_and_calls_every_tool(client: Client) {
    need_clients!();
    let home = Home::create();
    let calls = tour(&home);
    home.write("project/dot.png", PICTURE);
    let visit = client.stdio(&home, &home.fs_command(&[]));
    let visit = calls.iter().fold(visit, |visit, (tool, arguments)| visit.call(tool, arguments.clone()));
    let report = visit.call("file-read", json!({"path": "dot.png"})).call("file-read", json!({"path": "gone"})).run();

    assert_eq!(names(&report.tools), calls.iter().map(|call| call.0).collect());
    assert_contains(&report.instructions, "workdir");
    let [toured @ .., picture, failure] = &report.results[..] else { panic!("{report:?}") };
    let result_of = |tool: &str| &toured[calls.iter().position(|call| call.0 == tool).unwrap()];
    toured.iter().for_each(|reply| assert!(!reply.text().is_empty()));
    let text = "three\nzwölf\u{2028}\n";
    assert_eq!(home.read("project/a.txt"), text);
    assert_eq!(result_of("file-read").object()["text"], text);
    assert_eq!(result_of("exec").object()["stdout"], text);
    assert_contains(&result_of("vcs-diff").text(), "+three");
    assert_eq!(picture.result()["content"][0]["mimeType"], "image/png");
    failure.assert_tool_error("gone");

    for server in servers().into_iter().filter(|server| *server != "mcp-fs") {
        let report = client.stdio(&home, &home.server_command(server, &[])).call("meta-instructions", json!({})).run();
        assert!(report.tools.len() > 1 && !report.results[0].text().is_empty(), "{server}: {report:?}");
    }
}

#[test]
fn the_python_client_lists_and_calls_every_tool_in_2025() {
    lists_and_calls_every_tool(Client::Python2025);
}

#[test]
fn the_python_client_lists_and_calls_every_tool_in_2026() {
    lists_and_calls_every_tool(Client::Python2026);
}

#[test]
fn the_typescript_sdk_lists_and_calls_every_tool_in_2025() {
    lists_and_calls_every_tool(Client::Sdk2025);
}

#[test]
fn the_typescript_client_lists_and_calls_every_tool_in_2025() {
    lists_and_calls_every_tool(Client::TypeScript2025);
}

#[test]
fn the_typescript_client_lists_and_calls_every_tool_in_2026() {
    lists_and_calls_every_tool(Client::TypeScript2026);
}
