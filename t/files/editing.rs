//! `file-edit` and `file-patch`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{assert_refused, numbered_lines, project};
use crate::support::{assert_contains, json};

#[test]
fn edits_apply_in_order_and_return_their_diff() {
    let home = project(&[("a", "one\ntwo\ntwo\nend\n")]);
    let edits =
        json!([{"old": "one", "new": "two"}, {"old": "two", "new": "2", "all": true}, {"old": "end\n", "new": ""}]);
    let result = home.fs().call("file-edit", json!({"path": "a", "edits": edits})).object();
    assert_eq!(result["bytes"], 6);
    assert_eq!(result["diff"], "@@ -1,4 +1,3 @@\n-one\n-two\n-two\n-end\n+2\n+2\n+2\n");
    assert_eq!(home.read("project/a"), "2\n2\n2\n");
}

#[test]
fn a_long_diff_is_cut_but_the_edit_is_whole() {
    let home = project(&[("a", &numbered_lines(5000))]);
    let edits = json!([{"old": "line", "new": "row", "all": true}]);
    let result = home.fs().call("file-edit", json!({"path": "a", "edits": edits})).object();
    assert!(result.to_string().len() <= 48_000);
    assert_contains(result["diff"].as_str().unwrap(), "more bytes of diff are not shown");
    assert!(home.read("project/a") == numbered_lines(5000).replace("line", "row"));
}

#[test]
fn a_miss_shows_the_nearest_place_and_changes_nothing() {
    let home = project(&[("a.go", &format!("{}func f() {{\n\treturn 1\n}}\n", numbered_lines(20_000)))]);
    let mut fs = home.fs();
    let contrast = "line 20002 differs in white space:\n  file: \"\\treturn 1\"\n  sent: \"    return 1\"";
    let edits = json!([{"old": "func f", "new": "func g"}, {"old": "func g() {\n    return 1\n", "new": ""}]);
    assert_refused(&home, &mut fs, "file-edit", json!({"path": "a.go", "edits": edits}), contrast);
    let diff = "@@ -7 @@\n func f() {\n-    return 1\n";
    assert_refused(&home, &mut fs, "file-patch", json!({"path": "a.go", "diff": diff}), contrast);
    let edits = json!([{"old": "line 2000", "new": ""}]);
    assert_refused(&home, &mut fs, "file-edit", json!({"path": "a.go", "edits": edits}), "lines 2000, 20000");
    assert_refused(&home, &mut fs, "file-edit", json!({"path": "a.og", "edits": edits}), "did you mean a.go?");
    assert_refused(&home, &mut fs, "file-patch", json!({"path": "sub/b", "diff": diff}), "No such file");
}

#[test]
fn a_patch_applies_wholly_or_not_at_all() {
    let home = project(&[("a", "a\nsame\nb\nsame\nc\n")]);
    let mut fs = home.fs();
    for (diff, part) in [
        ("@@ -1 @@\n-a\n+A\n@@ -3 @@\n-x\n+B\n@@ -5 @@\n-c\n+C\n", "hunk 2 of 3"),
        ("@@ -3 @@\n-same\n+other\n", "offset"),
        ("@@ -1 @@\n-z\n+a\n", "already applied"),
        ("@@ -1 @@\n-a\nA\n", "line 3 of the diff"),
        ("just words!", "no hunks"),
    ] {
        assert_refused(&home, &mut fs, "file-patch", json!({"path": "a", "diff": diff}), part);
    }
    let miscounted = "--- a/other\n+++ b/other\n@@ -1,7 +1,1 @@\n-a\n+A\n@@ -40,2 +9,9 @@\n-c\n+C\n+D";
    assert_eq!(fs.call("file-patch", json!({"path": "a", "diff": miscounted})).object()["bytes"], 18);
    assert_eq!(home.read("project/a"), "A\nsame\nb\nsame\nC\nD\n");
}

#[test]
fn what_git_prints_applies() {
    let old = numbered_lines(60);
    let new = old.replace("line 1\n", "").replace("line 30\n", "thirty\n\n").replace("line 60\n", "last");
    let home = project(&[("old", &old), ("new", &new)]);
    let mut fs = home.fs();
    for (from, path) in [("old", "old"), ("/dev/null", "created")] {
        let diff = home.sh(&format!("git diff --no-index {from} new || true"));
        fs.call("file-patch", json!({"path": path, "diff": diff})).assert_ok();
        assert_eq!(home.read(format!("project/{path}")), new);
    }
}

#[test]
fn line_endings_marks_and_foreign_bytes_survive() {
    let home = project(&[]);
    let mut fs = home.fs();
    let cases: [(&[u8], &[u8]); 4] = [
        (b"a\r\nb\r\nc\r\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\nc\nd\r\n", b"a\r\nx\r\ny\r\nc\nd\r\n"),
        (b"\xEF\xBB\xBFa\nb\nc", b"\xEF\xBB\xBFa\nx\ny\nc"),
        (b"a\nb\nc\ncaf\xE9\n", b"a\nx\ny\nc\ncaf\xE9\n"),
    ];
    for (old, new) in cases {
        for (tool, arguments) in [
            ("file-edit", json!({"path": "f", "edits": [{"old": "a\nb\nc", "new": "a\nx\ny\nc"}]})),
            ("file-patch", json!({"path": "f", "diff": "@@ -1 @@\n a\n-b\n+x\n+y\n c\n"})),
        ] {
            home.write("project/f", old);
            fs.call(tool, arguments).assert_ok();
            assert_eq!(home.read_bytes("project/f"), new, "{tool}");
        }
    }
}

#[test]
fn latin1_text_is_changed_as_bytes_or_refused_for_that_reason() {
    let home = project(&[]);
    home.write("project/f", b"caf\xE9\nthe\n");
    let mut fs = home.fs();
    for (tool, arguments) in [
        ("file-edit", json!({"path": "f", "edits": [{"old": "café", "new": "tea"}]})),
        ("file-edit", json!({"path": "f", "edits": [{"old": "the", "new": "thé"}]})),
        ("file-patch", json!({"path": "f", "diff": "@@ -1 @@\n-café\n+tea\n"})),
        ("file-patch", json!({"path": "f", "diff": "@@ -2 @@\n-the\n+thé\n"})),
    ] {
        assert_refused(&home, &mut fs, tool, arguments, "not UTF-8 (byte E9 in line 1)");
    }
    let diff = BASE64_STANDARD.encode(b"@@ -1 @@\n caf\xE9\n-the\n+th\xE9\n");
    fs.call("file-patch", json!({"path": "f", "diff": diff})).assert_ok();
    assert_eq!(home.read_bytes("project/f"), b"caf\xE9\nth\xE9\n");
    let conversion = BASE64_STANDARD.encode(b"@@ -1 @@\n-caf\xE9\n-th\xE9\n+caf\xC3\xA9\n");
    fs.call("file-patch", json!({"path": "f", "diff": conversion})).assert_ok();
    assert_eq!(home.read("project/f"), "café\n");
}
