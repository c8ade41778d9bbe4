//! `anyevent-mcp tools` and `anyevent-mcp call`, with a server that they start.

use crate::support::{Finished, Home, Value, assert_contains};

fn with_fs(home: &Home, words: &[&str]) -> Finished {
    home.run("anyevent-mcp", &[words, &["--", "mcp-fs", "--stdio", "--quiet", "--auto-allow", "*", "project"]].concat())
}

/// A server of the oldest revision that does `on_discover` about a method it does not know.
fn old_server(home: &Home, on_discover: &str) -> String {
    let script = r#"#!/bin/sh
echo 'Welcome!'
while read -r line; do
  id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
  answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$1}"; }
  case $line in
    *server/discover*) ON_DISCOVER ;;
    *'"initialize"'*) answer '"result":{"protocolVersion":"2025-03-26"}' ;;
    *tools/list*cursor*) answer '"result":{"tools":[{"name":"second"}]}' ;;
    *tools/list*) answer '"result":{"tools":[{"name":"first\u001b"}],"nextCursor":"2"}' ;;
    *'"crash"'*) exit 3 ;;
  esac
done
"#;
    home.script("old-server", &script.replace("ON_DISCOVER", on_discover))
}

#[test]
fn tools_lists_one_per_line() {
    let home = Home::create();
    assert_contains(&with_fs(&home, &["tools"]).assert_success().stdout, "\nfile-read\t");
    let listed = with_fs(&home, &["tools", "--json"]);
    let first: Value = serde_json::from_str(listed.assert_success().stdout.lines().next().unwrap()).unwrap();
    assert_eq!(first["inputSchema"]["type"], "object");
}

#[test]
fn call_takes_text_and_json_and_prints_the_result() {
    let home = Home::create();
    with_fs(&home, &["call", "file-write", "path=a=b", "text=[1]\nx:=2\n"]).assert_success();
    assert_eq!(home.read("project/a=b"), "[1]\nx:=2\n");
    let lines = with_fs(&home, &["call", "read-lines", "path=a=b", r#"ranges:=["2"]"#, "linenums=true"]);
    assert_eq!(lines.assert_success().stdout, "[range=2]\n2:x:=2\n");
    let whole: Value =
        serde_json::from_str(&with_fs(&home, &["call", "--json", "file-read", "path=a=b"]).stdout).unwrap();
    assert_eq!(whole["structuredContent"]["size"], 9);
}

#[test]
fn json_holds_nothing_that_a_terminal_would_obey() {
    let (home, text) = (Home::create(), "\u{9B}2J\u{202E}é");
    home.write("project/a.txt", text);
    let printed = with_fs(&home, &["call", "--json", "file-read", "path=a.txt"]).stdout;
    assert!(!printed.contains(['\u{9B}', '\u{202E}']), "{printed:?}");
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["structuredContent"]["text"], text);
}

#[test]
fn a_failed_tool_gives_status_1_and_a_wrong_command_line_its_cause() {
    let home = Home::create();
    let failed = with_fs(&home, &["call", "file-read", "path=missing"]);
    assert_eq!(failed.status.code(), Some(1));
    assert_contains(&failed.stdout, "missing");
    with_fs(&home, &["call", "file-raed"]).assert_failure("did you mean file-read?");
    with_fs(&home, &["call", "stat", "paths:=[a"]).assert_failure("paths:=[a: invalid JSON");
    with_fs(&home, &["call", "stat", "paths"]).assert_failure("write KEY=TEXT or KEY:=JSON");
    home.run("anyevent-mcp", &["tools", "--", "no-such-server"]).assert_failure("cannot start no-such-server");
    home.run("anyevent-mcp", &["tolls"]).assert_failure("did you mean tools?");
}

#[test]
fn an_old_server_may_refuse_ignore_or_die_of_discovery() {
    for on_discover in [r#"answer '"error":{"code":-32601,"message":"no"}'"#, ":", "exit 1"] {
        let home = Home::create();
        let listed = home.run("anyevent-mcp", &["tools", "--", &old_server(&home, on_discover)]);
        assert_eq!(listed.assert_success().stdout, "first\\u{1B}\t\nsecond\t\n");
    }
}

#[test]
fn a_server_that_dies_or_stays_silent_is_reported() {
    let home = Home::create();
    let server = old_server(&home, "exit 1");
    home.run("anyevent-mcp", &["call", "crash", "--", &server]).assert_failure("exit status: 3");
    home.run("anyevent-mcp", &["call", "--timeout", "1", "hang", "--", &server]).assert_failure("no answer in time");
}
