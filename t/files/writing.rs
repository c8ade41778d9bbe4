//! `file-write`, and what every change of content keeps.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, chown};

use super::{assert_refused, mode, project, set_mode};
use crate::support::{Home, Revision, Session, Value, assert_contains, is_root, json};

/// One call of each kind that turns the content `old\n` into `new\n`.
pub fn changes(path: &str) -> [(&'static str, Value); 3] {
    [
        ("file-write", json!({"path": path, "text": "new\n"})),
        ("file-edit", json!({"path": path, "edits": [{"old": "old", "new": "new"}]})),
        ("file-patch", json!({"path": path, "diff": "@@ -1 @@\n-old\n+new\n"})),
    ]
}

#[test]
fn a_write_is_byte_exact_and_creates_parents() {
    let home = project(&[("full", "content")]);
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    let mut write = |arguments| fs.call("file-write", arguments).object();
    assert_eq!(write(json!({"path": "a/b/text", "text": "é\r\n", "data": ""}))["bytes"], 4);
    assert_eq!(write(json!({"path": "bytes", "text": "", "data": "AP8K"}))["bytes"], 3);
    assert_eq!(write(json!({"path": "full", "text": ""}))["bytes"], 0);
    assert_eq!(write(json!({"path": "log", "text": "1\n", "append": true}))["bytes"], 2);
    assert_eq!(write(json!({"path": "log", "text": "2\n", "append": true}))["bytes"], 2);
    assert_eq!(["a/b/text", "full", "log"].map(|path| home.read(format!("project/{path}"))), ["é\r\n", "", "1\n2\n"]);
    assert_eq!(home.read_bytes("project/bytes"), b"\0\xFF\n");
    assert_eq!(home.snapshot("project").changes_since(&before), ["a", "a/b", "a/b/text", "bytes", "full", "log"]);
}

#[test]
fn a_write_of_many_megabytes_arrives() {
    let (home, text) = (project(&[]), "0123456789abcde\n".repeat(400_000));
    home.fs().call("file-write", json!({"path": "large", "text": text})).assert_ok();
    assert!(home.read("project/large") == text);
}

#[test]
fn a_write_that_makes_no_sense_leaves_nothing() {
    let home = project(&[("file", "old"), ("sub/a", "")]);
    let mut fs = home.fs();
    for (arguments, part) in [
        (json!({"path": "file"}), "`text` or `data`"),
        (json!({"path": "file", "text": "a", "data": "YQ=="}), "not both"),
        (json!({"path": "file", "data": "not base64!"}), "Base64"),
        (json!({"path": "sub", "text": "a"}), "directory"),
        (json!({"path": "new/", "text": "a"}), "slash"),
        (json!({"path": "new/.", "text": "a"}), "directory"),
        (json!({"path": "file/below", "text": "a"}), "Not a directory"),
        (json!({"path": format!("new/deep/{}", "n".repeat(300)), "text": "a"}), "too long"),
        (json!({"path": "a\0b", "text": "a"}), "NUL"),
    ] {
        assert_refused(&home, &mut fs, "file-write", arguments, part);
    }
}

#[test]
fn new_files_follow_the_umask() {
    let home = project(&[]);
    let script = "umask 027; exec mcp-fs --stdio --auto-allow '*' project";
    let mut fs = Session::open(&mut home.command("sh", &["-c", script]), Revision::V2025_11);
    fs.call("file-write", json!({"path": "sub/a", "text": ""})).assert_ok();
    assert_eq!([mode(&home, "sub"), mode(&home, "sub/a")], [0o750, 0o640]);
}

#[test]
fn a_change_goes_through_a_link_and_keeps_mode_and_attributes() {
    need_programs!("python3");
    let home = project(&[("docs/notes.md", "")]);
    home.symlink("docs/notes.md", "project/NOTES.md");
    set_mode(&home, "docs/notes.md", 0o751);
    let attribute = |code: &str| home.sh(&format!("python3 -c 'import os; f = \"docs/notes.md\"; {code}' || true"));
    attribute(r#"os.setxattr(f, "user.tag", b"kept")"#);
    let (tag, mut fs) = (attribute(r#"print(os.getxattr(f, "user.tag"))"#), home.fs());
    for (tool, arguments) in changes("NOTES.md") {
        home.write("project/docs/notes.md", "old\n");
        let (before, mut reader) = (home.snapshot("project"), File::open(home.path("project/NOTES.md")).unwrap());
        fs.call(tool, arguments).assert_ok();
        assert_eq!(home.snapshot("project").changes_since(&before), ["docs/notes.md"]);
        assert_eq!((home.read("project/NOTES.md").as_str(), mode(&home, "NOTES.md")), ("new\n", 0o751));
        assert_eq!(attribute(r#"print(os.getxattr(f, "user.tag"))"#), tag);
        // Whoever had the file open sees none of the change: it was made in one step.
        let mut seen = String::new();
        reader.read_to_string(&mut seen).unwrap();
        assert_eq!(seen, "old\n");
    }
}

#[test]
fn a_replaced_file_does_not_inherit_the_access_list_of_its_directory() {
    need_programs!("python3");
    let home = project(&[("a", "old\n")]);
    let list = r#"struct.pack("<I" + 5 * "HHi", 2, 1, 7, -1, 2, 7, 4321, 4, 5, -1, 16, 7, -1, 32, 0, -1)"#;
    let python = |code: &str| home.sh(&format!("python3 -c 'import os, struct; {code}' || true"));
    python(&format!(r#"os.setxattr(".", "system.posix_acl_default", {list})"#));
    let has_list = |name: &str| python(&format!(r#"print(os.listxattr("{name}"))"#)).contains("posix_acl");
    if !has_list(".") {
        skip!("the file system has no access control lists");
    }
    set_mode(&home, "a", 0o640);
    let mut fs = home.fs();
    ["a", "new"].iter().for_each(|path| _ = fs.call("file-write", json!({"path": path, "text": "x"})).assert_ok());
    assert_eq!((has_list("a"), mode(&home, "a"), has_list("new")), (false, 0o640, true));
    for (path, had_list) in [("a", false), ("new", true)] {
        let id = fs.call("path-op", json!({"path": path, "unlink": true})).object()["change"].clone();
        fs.call("change-op", json!({"id": id, "operation": "undo"})).assert_ok();
        assert_eq!(has_list(path), had_list, "{path}");
    }
}

#[test]
fn a_changed_program_loses_its_set_id_bits() {
    let home = project(&[]);
    let mut fs = home.fs();
    for (tool, arguments) in changes("program") {
        home.write("project/program", "old\n");
        set_mode(&home, "program", 0o6755);
        fs.call(tool, arguments).assert_ok();
        assert_eq!(mode(&home, "program"), 0o755, "{tool}");
    }
}

#[test]
fn hard_links_are_neither_split_nor_written_through() {
    let home = project(&[("a", "old\n")]);
    fs::hard_link(home.path("project/a"), home.path("project/b")).unwrap();
    let mut fs = home.fs();
    let append = ("file-write", json!({"path": "a", "text": "x", "append": true}));
    for (tool, arguments) in changes("a").into_iter().chain([append, ("path-op", json!({"path": "a", "truncate": 0}))])
    {
        assert_refused(&home, &mut fs, tool, arguments, "multiply-linked");
    }
}

#[test]
fn modes_are_obeyed() {
    let home = Home::unprivileged();
    for path in ["locked", "closed/a"] {
        home.write(format!("project/{path}"), "old\n");
    }
    set_mode(&home, "locked", 0o444);
    set_mode(&home, "closed", 0o555);
    let mut fs = home.fs();
    for (tool, arguments) in changes("locked") {
        assert_refused(&home, &mut fs, tool, arguments, "mode or owner");
    }
    assert_refused(&home, &mut fs, "file-write", json!({"path": "closed/b", "text": ""}), "mode or owner");
    fs.call("file-write", json!({"path": "closed/a", "text": "x"})).assert_ok();
    assert_eq!(home.read("project/closed/a"), "x");
}

#[test]
fn a_file_of_another_user_stays_theirs() {
    if !is_root() {
        skip!("only root can give a file away");
    }
    let home = project(&[("shared", "old\n")]);
    chown(home.path("project/shared"), Some(4321), Some(4321)).unwrap();
    set_mode(&home, "shared", 0o666);
    let before = home.snapshot("project");
    home.fs().call("file-write", json!({"path": "shared", "text": "x"})).assert_ok();
    assert_eq!(home.snapshot("project").changes_since(&before), ["shared"]);
    assert_eq!(
        (home.read("project/shared").as_str(), home.path("project/shared").metadata().unwrap().uid()),
        ("x", 4321)
    );
}

#[test]
fn a_write_that_runs_out_of_room_loses_nothing() {
    let home = project(&[("a", "old\n")]);
    let script = "ulimit -f 200; exec mcp-fs --stdio --auto-allow '*' project";
    let mut fs = Session::open(&mut home.command("sh", &["-c", script]), Revision::V2025_11);
    let text = "x".repeat(300_000);
    for (path, append) in [("a", false), ("a", true), ("new/b", false)] {
        assert_refused(
            &home,
            &mut fs,
            "file-write",
            json!({"path": path, "text": text, "append": append}),
            "too large",
        );
    }
    let grow = json!({"path": "a", "truncate": 300_000, "chmod": "0600", "rename": "sub/b"});
    assert_refused(&home, &mut fs, "path-op", grow, "too large");
}

#[test]
fn changes_work_on_a_kernel_without_the_newer_calls() {
    need_level_1!();
    need_programs!("strace");
    let home = project(&[("a", ""), ("taken", "")]);
    set_mode(&home, "a", 0o640);
    let script = "exec strace -f -o trace -e trace=linkat,renameat2 -e inject=linkat:error=ENOENT \
                  -e inject=renameat2:error=EINVAL \
                  mcp-fs --stdio --auto-allow '*' project";
    let (before, mut fs) = (home.snapshot("project"), home.spawn("sh", &["-c", script]));
    for (tool, arguments) in changes("a") {
        home.write("project/a", "old\n");
        fs.call(tool, arguments).assert_ok();
        assert_eq!((home.read("project/a").as_str(), mode(&home, "a")), ("new\n", 0o640));
    }
    fs.call("file-write", json!({"path": "sub/b", "text": "b"})).assert_ok();
    fs.call("path-op", json!({"path": "sub/b", "copy": "c", "rename": "d"})).assert_ok();
    assert_refused(&home, &mut fs, "path-op", json!({"path": "d", "rename": "taken"}), "already exists");
    assert_eq!(home.snapshot("project").changes_since(&before), ["a", "c", "d", "sub"]);
    fs.close_stdin_and_wait();
    assert_contains(&home.read("trace"), "ENOENT (No such file or directory) (INJECTED)");
}

#[test]
fn changes_to_one_file_take_turns_across_servers_and_spellings() {
    const EDITS: usize = 24;
    let lines = |word: &str| (0..EDITS).map(|n| format!("{word} {n}.\n")).collect::<String>();
    let home = project(&[("a", &lines("old"))]);
    home.symlink("a", "project/link");
    let mut servers = [home.fs(), home.fs()];
    let mut calls = Vec::new();
    for n in 0..EDITS {
        let edits = json!([{"old": format!("old {n}."), "new": format!("new {n}.")}]);
        let edit = json!({"path": if n % 3 == 0 { "link" } else { "a" }, "edits": edits});
        let append = json!({"path": "new/log", "text": "line\n", "append": true});
        calls.extend(
            [("file-edit", edit), ("file-write", append)]
                .map(|call| (n % 2, servers[n % 2].begin_call(call.0, call.1))),
        );
    }
    for (server, id) in calls {
        servers[server].reply(id).assert_ok();
    }
    assert_eq!(home.read("project/a"), lines("new"));
    assert_eq!(home.read("project/new/log"), "line\n".repeat(EDITS));
    assert_eq!(home.snapshot("project").0.len(), 4);
}
