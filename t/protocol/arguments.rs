//! Arguments as models send them: in the wrong JSON type, filled with nothing, or plainly wrong.

use crate::support::{Home, Revision, Session, Value, assert_contains, json, servers};

fn project() -> Home {
    let home = Home::create();
    home.write("project/a.txt", "one\ntwo\nthree\n");
    home.write("project/sub/b.txt", "Two\n");
    home
}

/// In each row, the tool gives the same successful answer to the odd arguments as to the plain ones.
#[track_caller]
fn assert_same_as_plain(rows: &[(&str, Value, Value)]) {
    let home = project();
    let mut fs = home.fs();
    for (tool, odd, plain) in rows {
        println!("{tool} {odd}");
        // Each change has an ID of its own.
        let [odd, plain] = [odd, plain].map(|arguments| fs.call(tool, arguments.clone()).text());
        assert_eq!(odd.split(r#""change":"#).next(), plain.split(r#""change":"#).next());
    }
}

#[test]
fn a_value_of_the_wrong_type_is_converted_if_it_has_one_reading() {
    let read = |max_bytes: Value| json!({"path": "a.txt", "max_bytes": max_bytes});
    let grep = |ignore_case: Value| json!({"pattern": "two", "ignore_case": ignore_case});
    assert_same_as_plain(&[
        ("file-read", read(json!("4")), read(json!(4))),
        ("file-read", read(json!(4.0)), read(json!(4))),
        ("grep", grep(json!("true")), grep(json!(true))),
        ("grep", grep(json!("false")), grep(json!(false))),
        ("stat", json!({"paths": "a.txt"}), json!({"paths": ["a.txt"]})),
        ("exec", json!({"argv": r#"["echo", "a b"]"#}), json!({"argv": ["echo", "a b"]})),
        ("list", json!({"workdir": 1}), json!({"workdir": "1"})),
        ("read-lines", json!({"path": "a.txt", "ranges": [2]}), json!({"path": "a.txt", "ranges": ["2"]})),
    ]);
}

#[test]
fn values_are_converted_inside_lists_of_objects_too() {
    let home = project();
    let edits = json!([{"old": "t", "new": "T", "all": "true"}]).to_string();
    home.fs().call("file-edit", json!({"path": "a.txt", "edits": edits})).assert_ok();
    assert_eq!(home.read("project/a.txt"), "one\nTwo\nThree\n");
}

#[test]
fn text_that_looks_like_json_stays_text() {
    let home = project();
    let mut fs = home.fs();
    for text in [r#"{"a":  1}"#, "[1, 2]", "007", "null", "true", r#""quoted""#] {
        fs.call("file-write", json!({"path": text, "text": text})).assert_ok();
        assert_eq!(home.read(format!("project/{text}")), text);
    }
}

#[test]
fn rules_see_the_converted_value() {
    let home = project();
    let mut fs = home.fs_with(&["--auto-deny", "exec,exec,workdir-write"]);
    for grants in ["workdir-write", r#"["workdir-write"]"#] {
        let reply = fs.call("exec", json!({"argv": ["touch", "new"], "sandbox_grants": grants}));
        reply.assert_tool_error("Permission denied");
    }
    assert!(!home.exists("project/new"));
}

#[test]
fn filler_counts_as_absent() {
    assert_same_as_plain(&[
        ("list", json!({"path": "", "cursor": "", "workdir": null, "depth": null, "reason": ""}), json!({})),
        ("list", json!({"workdir": "", "limit": "", "no_ignore": ""}), json!({})),
        ("list", Value::Null, json!({})),
        ("find", json!({"name": "b", "type": "", "path": null}), json!({"name": "b"})),
        ("grep", json!({"pattern": "two", "mode": "", "include": [], "exclude": ""}), json!({"pattern": "two"})),
        ("read-lines", json!({"path": "a.txt", "ranges": [], "encoding": ""}), json!({"path": "a.txt"})),
        ("file-write", json!({"path": "c", "text": "abc", "data": ""}), json!({"path": "c", "text": "abc"})),
        ("file-write", json!({"path": "c", "text": "", "data": "YWJj"}), json!({"path": "c", "data": "YWJj"})),
        ("exec", json!({"argv": ["ls"], "cwd": "", "grep": "", "stdin": null, "env": null}), json!({"argv": ["ls"]})),
    ]);
}

#[test]
fn a_call_may_leave_its_arguments_out() {
    let home = project();
    let mut fs = home.fs();
    assert_contains(&fs.request("tools/call", json!({"name": "list"})).text(), "a.txt");
}

#[test]
fn emptiness_is_kept_where_it_has_a_meaning() {
    let home = project();
    let mut fs = home.fs();
    fs.call("file-edit", json!({"path": "a.txt", "edits": [{"old": "two\n", "new": ""}]})).assert_ok();
    assert_eq!(home.read("project/a.txt"), "one\nthree\n");
    assert_eq!(fs.call("exec", json!({"argv": ["printf", "<%s>", "", "x"]})).object()["stdout"], "<><x>");
    let read = fs.call("exec", json!({"argv": ["cat", home.absolute("project/a.txt")], "sandbox_grants": []}));
    assert_eq!(read.object()["stdout"], "");
    fs.call("file-write", json!({"path": "a.txt", "text": ""})).assert_ok();
    assert_eq!(home.read("project/a.txt"), "");
}

#[test]
fn a_bad_argument_is_a_tool_error_that_names_the_field_what_came_and_what_is_accepted() {
    let home = project();
    let before = home.snapshot("project");
    let mut fs = home.fs();
    let rows: [(&str, Value, &[&str]); 10] = [
        ("file-read", json!({"path": "a.txt", "offset": "ten"}), &["offset", "ten", "integer"]),
        ("file-read", json!({"path": "a.txt", "offset": -1}), &["offset", "-1"]),
        ("file-read", json!({"path": "a.txt", "offset": 1.5}), &["offset", "1.5"]),
        ("file-read", json!({"path": ["a.txt", "b.txt"]}), &["path", "b.txt"]),
        ("file-read", json!({}), &["path"]),
        ("grep", json!({"pattern": "x", "mode": "glob"}), &["mode", "glob", "regex", "fixed", "pcre"]),
        ("grep", json!({"pattern": "x", "ignore_case": "maybe"}), &["ignore_case", "maybe", "true"]),
        ("file-write", json!({"path": "a.txt", "text": "x", "apend": true}), &["apend", "append"]),
        ("file-edit", json!({"path": "a.txt", "edits": [{"old": "one", "neu": "1"}]}), &["edits", "neu", "new"]),
        ("file-edit", json!({"path": "a.txt", "edits": [{"old": "one"}]}), &["edits", "new"]),
    ];
    for (tool, arguments, parts) in rows {
        let text = fs.call(tool, arguments).error_text();
        parts.iter().for_each(|part| assert_contains(&text, part));
    }
    assert_eq!(home.snapshot("project"), before);
}

#[test]
fn every_tool_refuses_an_unknown_argument_by_name() {
    let home = project();
    for server in servers() {
        let mut session = Session::open(&mut home.server_command(server, &[]), Revision::V2025_11);
        for tool in session.tool_names() {
            session.call(&tool, json!({"frobnicate": 1})).assert_tool_error("frobnicate");
        }
    }
}
