//! `path-op`.

use std::os::unix::fs::MetadataExt;

use super::{assert_refused, mode, project, set_mode};
use crate::support::{Home, json};

#[test]
fn each_operation_changes_what_it_names() {
    let home = project(&[("a", "12345"), ("kept/a", "")]);
    set_mode(&home, "kept", 0o711);
    let mut fs = home.fs();
    let mut check = |arguments, done: &[&str], changed: &[&str]| {
        let before = home.snapshot("project");
        assert_eq!(fs.call("path-op", arguments).object()["done"], json!(done));
        assert_eq!(home.snapshot("project").changes_since(&before), changed);
    };
    check(json!({"path": "kept/x/y", "mkpath": "0777"}), &["mkpath"], &["kept/x", "kept/x/y"]);
    assert_eq!(["kept", "kept/x", "kept/x/y"].map(|path| mode(&home, path)), [0o711, 0o777, 0o777]);
    check(json!({"path": "kept/x", "mkpath": "0700"}), &["mkpath"], &[]);
    check(json!({"path": "dir", "mkdir": 750}), &["mkdir"], &["dir"]);
    check(json!({"path": "link", "symlink": "a"}), &["symlink"], &["link"]);
    check(json!({"path": "link", "truncate": 3, "chmod": "0600"}), &["truncate", "chmod"], &["a"]);
    check(json!({"path": "a", "copy": "new/b"}), &["copy"], &["new", "new/b"]);
    assert_eq!((home.read("project/new/b").as_str(), mode(&home, "new/b"), mode(&home, "dir")), ("123", 0o600, 0o750));
    check(json!({"path": "link", "rename": "moved"}), &["rename"], &["link", "moved"]);
    check(json!({"path": "moved", "unlink": true, "rmdir": false}), &["unlink"], &["moved"]);
    check(json!({"path": "dir", "rmdir": true}), &["rmdir"], &["dir"]);
    check(
        json!({"path": "a", "unlink": true, "mkdir": "0755", "rename": "z"}),
        &["unlink", "mkdir", "rename"],
        &["a", "z"],
    );
    check(json!({"path": "new/b", "truncate": 1, "copy": "c"}), &["truncate", "copy"], &["c", "new/b"]);
    assert_eq!([home.read("project/c"), home.read("project/new/b")], ["1", "1"]);
}

#[test]
fn trees_are_copied_and_removed_without_following_links() {
    let home = project(&[("tree/sub/a", "a"), ("tree/run", "b"), ("other/kept", "")]);
    set_mode(&home, "tree/run", 0o755);
    home.symlink("../other", "project/tree/link");
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    fs.call("path-op", json!({"path": "tree", "copy": "twin", "recursive": true})).assert_ok();
    assert_eq!(home.snapshot("project/twin"), home.snapshot("project/tree"));
    fs.call("path-op", json!({"path": "twin", "rmdir": true, "recursive": true})).assert_ok();
    assert_eq!(home.snapshot("project"), before);
}

#[test]
fn a_tree_moves_to_another_mount_as_it_is() {
    let home = project(&[("tree/sub/a", "a"), ("tree/run", "b")]);
    home.symlink("run", "project/tree/link");
    home.sh("chmod 700 tree/run; chmod 2775 tree/sub; touch -d @1000000 tree/run");
    let (tree, destination) = (home.snapshot("project/tree"), home.outside().join("moved"));
    home.fs().call("path-op", json!({"path": "tree", "rename": destination})).assert_ok();
    assert_eq!(home.snapshot(&destination), tree);
    assert_eq!(destination.join("sub").metadata().unwrap().mode() & 0o7777, 0o2775);
    assert_eq!(destination.join("run").metadata().unwrap().mtime(), 1_000_000);
    assert!(home.snapshot("project").0.is_empty());
}

#[test]
fn a_move_to_another_mount_keeps_extended_attributes() {
    need_programs!("python3");
    let home = project(&[("tree/a", "")]);
    let python = |top: &str, code: &str| {
        home.sh(&format!("python3 -c 'import os\nfor f in \"{top}\", \"{top}/a\": {code}' || true"))
    };
    python("tree", r#"os.setxattr(f, "user.tag", b"kept")"#);
    let tags = |top| python(top, r#"print(os.getxattr(f, "user.tag").decode())"#);
    if tags("tree").is_empty() {
        skip!("the file system has no extended attributes");
    }
    let destination = home.absolute(home.outside().join("moved"));
    home.fs().call("path-op", json!({"path": "tree", "rename": destination})).assert_ok();
    assert_eq!(tags(&destination), "kept\nkept\n");
}

#[test]
fn a_tree_of_any_depth_is_refused_with_the_limit() {
    need_level_1!();
    need_programs!("python3");
    let home = project(&[]);
    home.sh("python3 -c 'import os\nfor _ in range(6000): os.mkdir(\"d\"); os.chdir(\"d\")'");
    let mut fs = home.spawn("sh", &["-c", "ulimit -n $(ulimit -Hn); exec mcp-fs --stdio --auto-allow '*' project"]);
    let reply = fs.call("path-op", json!({"path": "d", "rmdir": true, "recursive": true}));
    home.sh("rm -r d");
    reply.assert_tool_error("more than 200 levels deep");
}

#[test]
fn a_failed_step_takes_back_the_ones_before() {
    let home = project(&[("a", "12345"), ("taken", "mine"), ("tree/sub/a", "a")]);
    home.sh("mkfifo tree/sub/pipe");
    let mut fs = home.fs();
    for (arguments, part) in [
        (json!({"path": "a", "truncate": 1, "chmod": "0600", "copy": "x/y/b", "rename": "taken"}), "already exists"),
        (json!({"path": "a", "unlink": true, "symlink": "taken", "rename": "tree"}), "whole new name"),
        (json!({"path": "a", "unlink": true, "chmod": "0600"}), "earlier steps were undone"),
        (json!({"path": "tree", "rmdir": true, "recursive": true, "mkdir": "0700", "truncate": 0}), "directory"),
        (json!({"path": "p/q", "mkpath": "0500", "symlink": "a"}), "already exists"),
        (json!({"path": "tree", "copy": "new/twin", "recursive": true}), "fifo tree/sub/pipe cannot be copied"),
    ] {
        assert_refused(&home, &mut fs, "path-op", arguments, part);
    }
}

#[test]
fn what_would_lose_data_or_makes_no_sense_is_refused() {
    let home = project(&[("a", "a"), ("b", "b"), ("tree/a", "")]);
    let mut fs = home.fs();
    for (arguments, part) in [
        (json!({"path": "a"}), "at least one"),
        (json!({"path": "a", "copy": "b"}), "already exists"),
        (json!({"path": "a", "rename": "b"}), "already exists"),
        (json!({"path": "a", "chmod": "rwx"}), "octal"),
        (json!({"path": "a", "chmod": "+111"}), "octal"),
        (json!({"path": "a", "rename": "new/."}), "whole new path"),
        (json!({"path": "a", "chmod": "4755"}), "set-ID"),
        (json!({"path": "a", "rmdir": true}), "use unlink"),
        (json!({"path": "tree", "unlink": true}), "use rmdir"),
        (json!({"path": "tree", "rmdir": true}), "recursive=true"),
        (json!({"path": "tree", "copy": "twin"}), "recursive=true"),
        (json!({"path": "tree", "rename": "tree/inner"}), "inside the source"),
        (json!({"path": "tree", "mkdir": "0755"}), "already exists"),
        (json!({"path": "x/y", "mkdir": "0755"}), "use mkpath"),
        (json!({"path": "trea", "rename": "c"}), "did you mean tree?"),
        (json!({"path": ".", "rmdir": true, "recursive": true}), "workdir itself"),
    ] {
        assert_refused(&home, &mut fs, "path-op", arguments, part);
    }
}

#[test]
fn a_tree_that_cannot_be_removed_whole_is_left_whole() {
    let home = Home::unprivileged();
    for path in ["tree/a", "tree/z/kept"] {
        home.write(format!("project/{path}"), "");
    }
    set_mode(&home, "tree/z", 0o555);
    let mut fs = home.fs();
    assert_refused(&home, &mut fs, "path-op", json!({"path": "tree", "rmdir": true, "recursive": true}), "tree/z");
    let copy_then_fail = json!({"path": "tree", "copy": "twin", "recursive": true, "rename": "twin"});
    assert_refused(&home, &mut fs, "path-op", copy_then_fail, "earlier steps were undone");
    for closed_or_open in ["0000", "0644"] {
        fs.call("path-op", json!({"path": "tree/a", "chmod": closed_or_open})).assert_ok();
    }
    assert_eq!(mode(&home, "tree/a"), 0o644);
}
