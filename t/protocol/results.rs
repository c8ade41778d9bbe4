//! Results that survive every client: complete in text, exact in numbers, on one line and bounded.

use crate::clients::tour;
use crate::support::{Home, Value, assert_contains, json};

#[test]
fn every_result_is_complete_as_text_and_has_no_number_that_javascript_would_round() {
    fn assert_exact(value: &Value) {
        match value {
            Value::Number(number) => assert!(number.as_f64().unwrap().abs() < 2_f64.powi(53), "{number}"),
            Value::Array(items) => items.iter().for_each(assert_exact),
            Value::Object(members) => members.values().for_each(assert_exact),
            _ => {}
        }
    }
    let home = Home::create();
    let mut fs = home.fs();
    for (tool, arguments) in tour(&home) {
        let reply = fs.call(tool, arguments);
        assert!(!reply.text().is_empty(), "{tool} says nothing");
        if reply.result().get("structuredContent").is_some() {
            assert_exact(&reply.object());
        }
    }
}

#[test]
fn an_error_is_text_alone() {
    let home = Home::create();
    let reply = home.fs().call("file-read", json!({"path": "missing.txt"}));
    reply.assert_tool_error("missing.txt");
    assert_eq!(reply.result().get("structuredContent"), None);
}

#[test]
fn characters_at_which_clients_split_lines_are_escaped_on_the_wire() {
    let breaks = ['\u{2028}', '\u{2029}', '\u{85}'];
    let text = format!("a{}z", String::from_iter(breaks));
    let home = Home::create();
    home.write(format!("project/{text}"), &text);
    let mut fs = home.fs_with(&["--custom-instructions", &text]);
    assert_eq!(fs.call("file-read", json!({"path": text})).object()["text"], text);
    assert_contains(&fs.call("read-lines", json!({"path": text})).text(), &text);
    assert_eq!(fs.call("exec", json!({"argv": ["cat", text]})).object()["stdout"], text);
    fs.call("list", json!({})).assert_ok();
    fs.call(&text, json!({})).assert_rpc_error(-32602);
    fs.tools();
    fs.send(&fs.envelope(text.as_str(), "ping", json!({})));
    fs.reply(text.as_str()).result();
    for line in &fs.transcript {
        assert!(!line.contains(breaks), "{line:?}");
    }
}

/// Every tool that can say much stays within `budget` and says how to get the rest.
#[track_caller]
fn assert_bounded(options: &[&str], budget: usize) {
    let home = Home::create();
    home.write("project/big.txt", "a \"line\"\tof text\n".repeat(10_000));
    (0..400).for_each(|number| home.write(format!("project/many/{number}-{}", "n".repeat(200)), ""));
    home.sh("git init -q; git add big.txt; sed 's/text/more/' big.txt >x; mv x big.txt");
    let mut fs = home.fs_with(options);
    let both_streams = json!(["sh", "-c", "cat big.txt; cat big.txt >&2"]);
    for (tool, arguments, way_on) in [
        ("file-read", json!({"path": "big.txt"}), "next_offset"),
        ("read-lines", json!({"path": "big.txt"}), "truncated"),
        ("list", json!({"path": "many"}), "cursor"),
        ("find", json!({"name": "nnn"}), "cursor"),
        ("grep", json!({"pattern": "line"}), "next_cursor"),
        ("exec", json!({"argv": both_streams, "max_lines": 10_000}), "truncated"),
        ("vcs-diff", json!({"max_lines": 10_000}), "truncated"),
        ("file-edit", json!({"path": "big.txt", "edits": [{"old": "more", "new": "less", "all": true}]}), "diff"),
    ] {
        let text = fs.call(tool, arguments).text();
        assert!(text.len() <= budget, "{tool} returned {} bytes", text.len());
        assert_contains(&text, way_on);
    }
    let long = "x".repeat(100_000);
    for arguments in [json!({"path": long}), json!({"path": "a", "offset": long}), json!({long.as_str(): 1})] {
        let error = fs.call("file-read", arguments).error_text();
        assert!(error.len() <= budget, "an error has {} bytes", error.len());
    }
    let reply = fs.call("stat", json!({"paths": vec!["big.txt"; 1000]}));
    assert!(reply.texts().concat().len() <= budget, "stat returned {} bytes", reply.texts().concat().len());
}

#[test]
fn results_are_bounded_by_default() {
    assert_bounded(&[], 48_000);
}

#[test]
fn the_bound_can_be_lowered_to_ten_kibibytes() {
    assert_bounded(&["--set", "max_result_bytes=10240"], 10_240);
}
