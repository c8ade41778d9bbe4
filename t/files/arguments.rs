//! Arguments as models really send them.

use super::{assert_refused, grep, names, project};
use crate::support::json;

#[test]
fn a_wrong_type_with_one_reading_is_converted() {
    let home = project(&[("a", "1\n2\n[\"x\"]\n"), ("sub/b", "")]);
    let mut fs = home.fs();
    assert_eq!(fs.call("stat", json!({"paths": "a"})).object()["result"][0]["size"], 10);
    assert_eq!(names(&mut fs, "list", json!({"depth": "2", "limit": 9.0, "no_ignore": "true"})), ["a", "sub", "sub/b"]);
    assert_eq!(fs.call("read-lines", json!({"path": "a", "ranges": 2})).texts()[1], "2\n");
    assert_eq!(grep(&mut fs, json!({"pattern": "[\"x\"]", "mode": "fixed"})), "a:3:[\"x\"]\n");
    fs.call("file-edit", json!({"path": "a", "edits": r#"[{"old": "1", "new": "one"}]"#})).assert_ok();
    fs.call("file-edit", json!({"path": "a", "edits": {"old": "2", "new": "two"}})).assert_ok();
    assert_eq!(home.read("project/a"), "one\ntwo\n[\"x\"]\n");
}

#[test]
fn filler_counts_as_absent() {
    let home = project(&[("a", "text\n")]);
    let mut fs = home.fs();
    assert_eq!(
        names(&mut fs, "find", json!({"name": "", "path": "", "type": "", "cursor": "", "workdir": null})),
        ["a"]
    );
    assert_eq!(grep(&mut fs, json!({"pattern": "x", "include": [], "exclude": [""], "mode": null})), "a:1:text\n");
    assert_eq!(grep(&mut fs, json!({"pattern": "x", "include": [""]})), "a:1:text\n");
    assert_eq!(fs.call("read-lines", json!({"path": "a", "ranges": [], "encoding": ""})).texts()[1], "text\n");
    let filled = json!({"path": "a", "chmod": "0600", "rename": "", "symlink": "", "truncate": null, "unlink": false});
    assert_eq!(fs.call("path-op", filled).object()["done"], json!(["chmod"]));
}

#[test]
fn a_bad_argument_is_named_and_nothing_happens() {
    let home = project(&[("a", "old\n")]);
    let mut fs = home.fs();
    for (tool, arguments, part) in [
        ("file-read", json!({}), "path is required"),
        ("file-read", json!({"path": "a", "offset": "ten"}), "offset must be"),
        ("file-read", json!({"path": "a", "max_bytes": 0}), "max_bytes must be"),
        ("read-lines", json!({"path": "a", "encoding": "utf-16"}), "utf-8, latin1, base64"),
        ("read-lines", json!({"path": "a", "ranges": vec!["1"; 101]}), "at most 100"),
        ("stat", json!({"paths": vec!["a"; 1001]}), "at most 1000"),
        ("find", json!({"type": "socks"}), "type must be"),
        ("grep", json!({"pattern": "a", "ignorecase": true}), "did you mean ignore_case?"),
        ("file-write", json!({"path": "a", "content": "new"}), "text"),
        ("file-write", json!({"path": "x/".repeat(3000) + "a", "text": ""}), "longer than"),
        ("file-edit", json!({"path": "a", "edits": [{"old": "old"}]}), "edits[0].new is required"),
        ("file-edit", json!({"path": "a", "edits": [{"old": "", "new": "x"}]}), "edits[0].old"),
        ("path-op", json!({"path": "a", "truncate": -1}), "truncate must be"),
    ] {
        assert_refused(&home, &mut fs, tool, arguments, part);
    }
}
