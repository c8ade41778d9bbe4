//! The many ways to name a workdir or a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{grep, names, project};
use crate::support::{Revision, Session, assert_contains, json};

#[test]
fn names_are_literal() {
    let paths = ["~drafts/a b", "~/x", "100%20", "$HOME", "*", "-rf", " padded ", r"a\b", r"\x{41}", "file:x"];
    let home = project(&[]);
    let mut fs = home.fs();
    for path in paths {
        fs.call("file-write", json!({"path": path, "text": path})).assert_ok();
        assert_eq!(home.read(format!("project/{path}")), path);
    }
}

#[test]
fn every_listed_name_can_be_passed_back() {
    let home = project(&[]);
    let odd: [&[u8]; 6] = [b"caf\xE9", b"tab\there", b"two\nlines", br"caf\x{E9}", b"e\xCC\x81", b"\xFF/\x1B[0m"];
    for (index, name) in odd.iter().enumerate() {
        home.write(home.path("project").join(OsStr::from_bytes(name)), index.to_string());
    }
    let mut fs = home.fs();
    let listed = names(&mut fs, "find", json!({"type": "file"}));
    assert_eq!(grep(&mut fs, json!({"pattern": ".", "files_only": true})).lines().collect::<Vec<_>>(), listed);
    let mut contents: Vec<_> =
        listed.iter().map(|path| fs.call("read-lines", json!({"path": path})).texts()[1].to_owned()).collect();
    contents.sort();
    assert_eq!(contents, ["0", "1", "2", "3", "4", "5"]);
    fs.call("path-op", json!({"path": r"caf\x{E9}", "rename": "plain"})).assert_ok();
    assert_eq!(home.read("project/plain"), "0");
}

#[test]
fn a_look_alike_is_offered_but_never_taken() {
    let home = project(&[("e\u{301}", ""), ("at 9\u{202F}AM.png", ""), ("Docs/README.md", "")]);
    let mut fs = home.fs();
    for (path, hint) in [
        ("\u{E9}", "did you mean e\u{301} (spelt e\\u{301})?"),
        ("at 9 AM.png", "did you mean at 9\u{202F}AM.png (spelt at 9\\u{202f}AM.png)?"),
        ("Docs/readme.md", "did you mean Docs/README.md?"),
        ("docs/README.md", "did you mean Docs?"),
    ] {
        fs.call("file-read", json!({"path": path})).assert_tool_error(hint);
    }
}

#[test]
fn a_workdir_that_is_a_link_works_by_both_spellings() {
    let home = project(&[("sub/a", "text")]);
    home.symlink("project", "alias");
    home.symlink(home.path("alias/sub/a"), "project/by-alias");
    home.rules("fs-default", "[rule]\ndecision=allow\naction=read\nsandbox-grants=workdir-read\n");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "alias"]);
    let absolute = ["alias/sub/a", "project/sub/a", "alias/sub/../sub//a"].map(|path| home.absolute(path));
    for path in absolute.iter().map(String::as_str).chain(["sub/a", "./sub/../sub/a", "../project/sub/a", "by-alias"]) {
        for workdir in ["alias".into(), home.absolute("project")] {
            assert_eq!(fs.call("file-read", json!({"path": path, "workdir": workdir})).object()["text"], "text");
        }
    }
}

#[test]
fn dot_dot_after_a_link_means_what_it_means_to_the_kernel() {
    let home = project(&[("a", "outer"), ("deep/a", "inner"), ("deep/er/b", "")]);
    home.symlink("deep/er", "project/link");
    assert_eq!(home.fs().call("file-read", json!({"path": "link/../a"})).object()["text"], "inner");
}

#[test]
fn the_root_directory_can_be_the_workdir() {
    let home = project(&[("a", "text")]);
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "/"]);
    assert!(names(&mut fs, "list", json!({})).contains(&"usr".into()));
    let relative = &home.absolute("project/a")[1..];
    assert_eq!(grep(&mut fs, json!({"pattern": "text", "path": home.path("project")})), format!("{relative}:1:text\n"));
    fs.call("file-write", json!({"path": relative, "text": "new"})).assert_ok();
    assert_eq!(home.read("project/a"), "new");
}

#[test]
fn a_missing_workdir_is_named_and_the_others_are_served() {
    let home = project(&[("a", "text")]);
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "unplugged", "project"]);
    assert_eq!(names(&mut fs, "list", json!({"workdir": "project"})), ["a"]);
    assert_contains(&fs.call("list", json!({"workdir": "unplugged"})).error_text(), "unplugged");
}

#[test]
fn a_client_with_roots_changes_no_workdir() {
    let home = project(&[("a", "")]);
    let mut fs = Session::start(&mut home.fs_command(&[]), Revision::V2025_11);
    fs.handshake(json!({"roots": {"listChanged": true}}));
    fs.notify("notifications/roots/list_changed", json!({}));
    assert_eq!(names(&mut fs, "list", json!({})), ["a"]);
    assert!(fs.remaining_messages().is_empty(), "the server must not even ask for roots");
}
