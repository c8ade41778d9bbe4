//! Wire protocol 1.0, as the original plugin speaks it, and faults that no real editor produces.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::rig::{ALLOW_ALL, TOKEN, port_of, serve};
use crate::support::{DEADLINE, Home, Reply, Session, Value, assert_contains, json, wait_until};

/// A stand-in for an editor with the original plugin.
pub struct Original(BufReader<TcpStream>);

impl Original {
    fn dial(server: &Session, hello: &Value) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port_of(server))).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let mut editor = Self(BufReader::new(stream));
        editor.send(format!("{hello}\n[1,[\"session\",\"s\",{{}}]][2,[\"sessions-done\"]]"));
        editor
    }

    pub fn connect(server: &mut Session, name: &str, instance: &str) -> Self {
        let arrivals = || server.stderr().matches(&format!("editor {name}: connected")).count();
        let before = arrivals();
        let editor = Self::dial(server, &json!(["mcp-vim", TOKEN, 1, 0, name, instance]));
        wait_until("the editor's arrival", || arrivals() > before);
        editor
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// The next message, without its envelope. A refusal has none.
    pub fn receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok().filter(|length| *length > 0)?;
        let mut envelope: Value = serde_json::from_str(&line).unwrap();
        Some(if envelope[0] == 0 { envelope[1].take() } else { envelope })
    }

    /// Answers the next call, and returns its method and arguments.
    fn answer(&mut self, result: Value) -> Value {
        let call = self.receive().unwrap();
        assert_eq!(call[0], "call");
        self.send(json!([7, ["reply", call[1], 1, result]]).to_string());
        call.as_array().unwrap()[2..].into()
    }
}

fn state(home: &Home) -> Value {
    let buffer = |number, name| json!({"buffer": number, "name": name, "line_count": 1});
    json!({"cwd": home.absolute("project"), "buffers": [buffer(1, "a.txt"), buffer(2, "../.netrc")]})
}

fn begin(server: &mut Session, tool: &str, mut arguments: Value) -> u64 {
    arguments["target"] = "ed".into();
    server.begin_call(tool, arguments)
}

#[test]
fn each_tool_calls_its_method_of_the_original_plugin() {
    let home = Home::create();
    let (mut server, _) = serve(&home, ALLOW_ALL);
    let mut editor = Original::connect(&mut server, "ed", "1");
    let edit = |mut arguments: Value| {
        (arguments["buffer"], arguments["expected_changedtick"]) = (1.into(), 5.into());
        arguments
    };
    let lines = json!({"changedtick": 5, "ranges": [{"range": "1;+0", "start": 1, "end": 1, "lines": ["a"]}]});
    let diff = "--- buffer\n+++ buffer\n@@ -2,2 +2,3 @@\n-a\n+a\n b\n+c\n@@ -9,1 +9,0 @@\n-d\n";
    for (tool, arguments, expected) in [
        ("open", json!({"path": home.absolute("b")}), json!(["open", home.absolute("b")])),
        ("open", json!({"path": "b"}), json!(["open", home.absolute("project/b")])),
        ("read-lines", json!({"buffer": 1, "ranges": ["1;+0"]}), json!(["read_lines", 1, ["1;+0"]])),
        ("grep", json!({"pattern": "a", "mode": "word", "max_results": 3}), json!(["grep", [1], "a", "word", 3])),
        (
            "apply-diff",
            edit(json!({"diff": "@@ -2 @@\n a\n b\n+c\n@@ -9 @@\n-d\n"})),
            json!(["apply_patch", 1, diff, [1, 0], 5]),
        ),
        (
            "substitute",
            edit(json!({"range": "%", "pattern": "a", "replacement": ""})),
            json!(["substitute", 1, "%", "a", "", "", 5]),
        ),
        ("undo", edit(json!({})), json!(["undo", 1, 5])),
        ("redo", edit(json!({})), json!(["redo", 1, 5])),
        ("save", edit(json!({})), json!(["update", 1, 5])),
        ("set-cursor", json!({"buffer": 1, "line": 2, "column": 3}), json!(["set_cursor", 1, 2, 3])),
        ("ex", json!({"command": "ls"}), json!(["ex", "ls", null, null])),
    ] {
        let id = begin(&mut server, tool, arguments);
        assert_eq!(editor.answer(state(&home)), json!(["state"]));
        assert_eq!(editor.answer(lines.clone()), expected);
        assert_contains(&server.reply(id).text(), r#"{"changedtick":5,"#);
    }
    let id = begin(&mut server, "read-lines", json!({"buffer": 2, "ranges": ["%"]}));
    editor.answer(state(&home));
    server.reply(id).assert_tool_error("buffer 2 is hidden");
    server.call("diagnostics", json!({"target": "ed"})).assert_tool_error("install the plugin");
}

#[test]
fn gnu_patch_takes_the_diff_that_the_original_plugin_gets() {
    need_programs!("patch");
    let home = Home::create();
    let (mut server, _) = serve(&home, ALLOW_ALL);
    let mut editor = Original::connect(&mut server, "ed", "1");
    let diff = "@@ -0 @@\n+0\n@@ -2 @@\n 2\n 3\n+x\n@@ -5 @@\n-5\n 6\n";
    begin(&mut server, "apply-diff", json!({"buffer": 1, "diff": diff, "expected_changedtick": 1}));
    // The first answer names the buffer's file, for which leave is then asked.
    editor.answer(state(&home));
    editor.answer(state(&home));
    home.write("project/diff", editor.answer(json!({}))[2].as_str().unwrap());
    assert_eq!(home.sh("seq 7 >a; patch -s -F0 a diff; cat a"), "0\n1\n2\n3\nx\n4\n6\n7\n");
}

#[test]
fn nothing_reaches_it_without_approval_and_a_directory_denial_holds() {
    let home = Home::create();
    let denial = format!("[rule]\ndecision=deny\naction=save\nmatch.directory={}\n", home.absolute("project"));
    home.rules("vim-default", &(denial + "[rule]\ndecision=allow\naction=save\nsandbox-grants=\n"));
    let (mut server, _) = serve(&home, &[]);
    let mut editor = Original::connect(&mut server, "ed", "1");
    server.call("open", json!({"target": "ed", "path": "a"})).assert_tool_error("Permission denied");
    let id = begin(&mut server, "save", json!({"buffer": 1, "expected_changedtick": 1}));
    assert_eq!(editor.answer(state(&home)), json!(["state"]));
    server.reply(id).assert_tool_error("vim-default.ini:1");
    server.close_stdin_and_wait();
    assert_eq!(editor.receive(), None);
}

#[test]
fn a_cancelled_edit_is_not_sent_and_its_late_reply_is_dropped() {
    let home = Home::create();
    let (mut server, _) = serve(&home, ALLOW_ALL);
    let mut editor = Original::connect(&mut server, "ed", "1");
    let id = begin(&mut server, "undo", json!({"buffer": 1, "expected_changedtick": 1}));
    let look = editor.receive().unwrap();
    server.cancel(id);
    wait_until("the cancellation", || home.audit().iter().any(|record| record["outcome"] == "cancelled"));
    editor.send(json!([0, ["reply", look[1], 1, state(&home)]]).to_string());
    let id = begin(&mut server, "state", json!({}));
    let call = editor.receive().unwrap();
    assert_eq!(call[2], "state");
    editor.send(json!([0, ["reply", call[1], 0, "Vim(call):E1: no"]]).to_string());
    server.reply(id).assert_tool_error("E1: no");
}

#[test]
fn junk_fails_the_call_with_its_cause() {
    let home = Home::create();
    let (mut server, _) = serve(&home, ALLOW_ALL);
    let mut fail = |junk: &str| -> Reply {
        let mut editor = Original::connect(&mut server, "ed", "1");
        let id = begin(&mut server, "state", json!({}));
        editor.receive();
        editor.send(junk);
        server.reply(id)
    };
    for (junk, cause) in [
        ("hello", "invalid JSON"),
        ("[0,[oops", "invalid JSON"),
        ("[0,[\"reply\n", "invalid JSON"),
        ("[0,,]", "invalid JSON"),
        (&("[".repeat(9999) + &"]".repeat(9999)), "invalid JSON"),
        ("[\"reply\"]", "[NUMBER, MESSAGE]"),
        ("[0,[\"reply\",1]]", "malformed reply"),
        ("[0,[\"reply\",1,1,7]]", "malformed"),
        ("[0,[\"quit\"]]", "vim disconnected"),
    ] {
        fail(junk).assert_tool_error(cause);
    }
}

#[test]
fn only_the_same_editor_takes_over_a_name() {
    let home = Home::create();
    let (mut server, _) = serve(&home, ALLOW_ALL);
    let mut old = Original::connect(&mut server, "ed", "1");
    for (hello, cause) in [
        (json!(["mcp-vim", TOKEN, 1, 0, "ed", "2"]), "already connected"),
        (json!(["mcp-vim", "wrong", 1, 0, "b", "2"]), "token"),
        (json!(["mcp-vim", TOKEN, 2, 0, "b", "2"]), "protocol 1"),
        (json!(["mcp-vim", TOKEN, 1, 0, "b\n", "2"]), "control characters"),
        (json!(["mcp-vim", TOKEN, 1]), "INSTANCE_ID"),
    ] {
        assert_contains(Original::dial(&server, &hello).receive().unwrap()[1].as_str().unwrap(), cause);
    }
    server.call("targets", json!({})).assert_text(r#"["ed"]"#);
    let mut new = Original::connect(&mut server, "ed", "1");
    while old.receive().is_some() {}
    let id = begin(&mut server, "state", json!({}));
    new.answer(state(&home));
    assert_eq!(server.reply(id).object()["ed"]["buffers"].as_array().unwrap().len(), 1);
}
