//! Undoing what the file tools did.

use super::{SAMPLE, assert_refused, change, diff, listing, operate, sample, state, write};
use crate::support::{Home, Session, Value, assert_contains, can_stage, json};

fn every_kind() -> Vec<(&'static str, Value)> {
    let on_path = [
        json!({"path": "bytes", "unlink": true}),
        json!({"path": "link", "unlink": true}),
        json!({"path": "pipe", "unlink": true}),
        json!({"path": "empty", "rmdir": true}),
        json!({"path": "src", "rmdir": true, "recursive": true}),
        json!({"path": "x/y/z", "mkpath": "0750"}),
        json!({"path": "x/to", "symlink": "../a"}),
        json!({"path": "a", "truncate": 3}),
        json!({"path": "a", "truncate": 0}),
        json!({"path": "a", "truncate": 5000, "chmod": "0400"}),
        json!({"path": "link", "chmod": "0000"}),
        json!({"path": "src", "chmod": "0500"}),
        json!({"path": "src", "copy": "x/src", "recursive": true}),
        json!({"path": "src", "rename": "x/y/src"}),
        json!({"path": "a", "unlink": true, "mkdir": "0700"}),
        json!({"path": "src", "rmdir": true, "recursive": true, "symlink": "a", "rename": "b"}),
        json!({"path": "a", "truncate": 2, "chmod": "0600", "copy": "x/b", "rename": "y/c"}),
    ];
    let on_content = [
        ("file-write", json!({"path": "x/y/new", "text": "new"})),
        ("file-write", json!({"path": "bytes", "text": "plain"})),
        ("file-write", json!({"path": "link", "text": "through"})),
        ("file-write", json!({"path": "run", "text": "more\n", "append": true})),
        ("file-write", json!({"path": "fixed/in", "text": "in place"})),
        ("file-edit", json!({"path": "a", "edits": [{"old": "two", "new": "2"}]})),
        ("file-patch", json!({"path": "a", "diff": "@@ -1 @@\n-one\n+1\n"})),
    ];
    on_content.into_iter().chain(on_path.map(|arguments| ("path-op", arguments))).collect()
}

#[test]
fn every_kind_of_change_is_undone_exactly() {
    let home = Home::unprivileged();
    home.sh(&format!("{SAMPLE} && mkfifo pipe && mkdir fixed && echo longer than that >fixed/in && chmod 555 fixed"));
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    for (tool, arguments) in every_kind() {
        let id = change(&mut fs, tool, arguments.clone());
        assert_eq!(state(&mut fs, &id), "done");
        operate(&mut fs, "undo", &id).assert_ok();
        assert_eq!(home.snapshot("project"), before, "{arguments}");
        assert_eq!(state(&mut fs, &id), "undone");
    }
}

#[test]
fn a_truncated_program_loses_its_set_id_bits_and_gets_them_back() {
    let home = sample();
    home.sh("chmod 6755 run");
    let mut fs = home.fs();
    let id = change(&mut fs, "path-op", json!({"path": "run", "truncate": 2}));
    assert_eq!(home.sh("stat -c %a run"), "755\n");
    operate(&mut fs, "undo", &id).assert_ok();
    assert_eq!(home.sh("stat -c %a run; cat run"), "6755\necho hi\n");
}

#[test]
fn a_change_is_undone_after_a_restart_and_only_once() {
    let home = sample();
    let (before, mut first) = (home.snapshot("project"), home.fs());
    let id = write(&mut first, "a", "new\n");
    first.kill();
    let mut fs = home.fs();
    assert_eq!(operate(&mut fs, "undo", &id).object(), json!({"done": "undo", "change": id, "files": 1}));
    assert_eq!(home.snapshot("project"), before);
    home.write("project/a", "new\n");
    assert_refused(&home, &mut fs, "undo", &id, "undone already");
}

#[test]
fn undo_refuses_what_has_changed_since() {
    let removal = json!({"path": "src", "rmdir": true, "recursive": true});
    for (tool, arguments, meddling, named) in [
        ("file-write", json!({"path": "a", "text": "new"}), "printf now >a", "a"),
        ("file-write", json!({"path": "a", "text": "new"}), "chmod 600 a", "a"),
        ("file-write", json!({"path": "b", "text": "new"}), "rm b && ln -s a b", "b"),
        ("file-write", json!({"path": "a", "text": "+", "append": true}), "sed -i s/one/ONE/ a", "a"),
        ("path-op", removal, "mkdir src", "src"),
        ("path-op", json!({"path": "src/main", "unlink": true}), "mv src lib", "src"),
        ("path-op", json!({"path": "src", "copy": "b", "recursive": true}), "touch b/deep/mine", "b/deep/mine"),
        ("path-op", json!({"path": "a", "rename": "b"}), "sed -i s/one/ONE/ b", "b"),
        ("path-op", json!({"path": "a", "rename": "b"}), "touch a", "a"),
    ] {
        let home = sample();
        let mut fs = home.fs();
        let id = change(&mut fs, tool, arguments);
        home.sh(meddling);
        assert_refused(&home, &mut fs, "undo", &id, &format!(" {named} has changed since"));
        assert_eq!(state(&mut fs, &id), "done");
    }
}

#[test]
fn a_parent_that_has_come_to_hold_more_stays() {
    let home = Home::create();
    let mut fs = home.fs();
    let first = write(&mut fs, "x/y/first", "1");
    write(&mut fs, "x/second", "2");
    operate(&mut fs, "undo", &first).assert_ok();
    assert_eq!(home.sh("find * | sort"), "x\nx/second\n");
}

#[test]
fn a_move_to_another_mount_is_undone() {
    let home = sample();
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    let id = change(&mut fs, "path-op", json!({"path": "src", "rename": home.outside().join("src")}));
    operate(&mut fs, "undo", &id).assert_ok();
    assert_eq!((home.snapshot("project"), home.snapshot(home.outside()).0.len()), (before, 0));
}

#[test]
fn a_call_that_changes_nothing_leaves_no_change() {
    let home = sample();
    let mut fs = home.fs();
    assert_eq!(fs.call("path-op", json!({"path": "src", "mkpath": "0755"})).object(), json!({"done": ["mkpath"]}));
    fs.call("path-op", json!({"path": "a", "chmod": "0600", "rename": "run"})).assert_tool_error("exists");
    assert_eq!(listing(&mut fs), "There are no changes.");
}

#[test]
fn the_diff_shows_lines_modes_links_and_renames() {
    let home = sample();
    let mut fs = home.fs();
    let id = write(&mut fs, "a", "one\n2\n");
    assert_eq!(diff(&mut fs, &id), "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
    for (arguments, shown) in [
        (json!({"path": "run", "chmod": "0700"}), "[file, mode 0755 becomes file, mode 0700]\n"),
        (json!({"path": "link", "unlink": true}), "+++ /dev/null\n[deleted link to a]\n"),
        (json!({"path": "bytes", "unlink": true}), "[binary: 4 bytes before, 0 after]\n"),
        (json!({"path": "src", "rename": "lib"}), "[renamed src to lib]\n"),
    ] {
        let id = change(&mut fs, "path-op", arguments);
        assert_contains(&diff(&mut fs, &id), shown);
    }
}

#[test]
fn long_lists_and_diffs_come_in_pages() {
    let home = Home::create();
    home.settings("[global]\nmax_result_bytes = 2000\n");
    let mut fs = home.fs();
    let lines: String = (0..1000).map(|number| format!("line {number}\n")).collect();
    let ids: Vec<_> = (0..60).map(|number| write(&mut fs, &format!("f{number}"), &lines)).collect();
    let mut pages = |id: &str| {
        let (mut cursor, mut all) = (String::new(), Vec::new());
        loop {
            let page = fs.call("changes", json!({"id": id, "cursor": cursor})).assert_ok().text();
            assert!(page.len() <= 2000);
            all.extend(page.lines().map(str::to_owned));
            let Some((_, rest)) = page.split_once("pass cursor \"") else { return all };
            cursor = rest.split('"').next().unwrap().into();
        }
    };
    let added: String =
        pages(&ids[0]).iter().filter_map(|line| Some(format!("line{}\n", line.strip_prefix("+line")?))).collect();
    assert_eq!(added, lines);
    let listed: Vec<_> = pages("").iter().filter_map(|line| Some(line.split_once('\t')?.0.to_owned())).rev().collect();
    assert_eq!(listed, ids);
}

#[test]
fn an_unknown_change_or_a_wrong_operation_is_explained() {
    let home = sample();
    let mut fs = home.fs();
    let id = write(&mut fs, "a", "new");
    for unknown in ["nonsense", "../../audit", "00000000", "00000000-1", &id.replace("-1", "-0"), &format!("{id}0")] {
        assert_refused(&home, &mut fs, "undo", unknown, "There is no change");
        fs.call("changes", json!({"id": unknown})).assert_tool_error("`changes` lists them");
    }
    assert_refused(&home, &mut fs, "apply", &id, "only a staged one");
    fs.call("changes", json!({"cursor": "next"})).assert_tool_error("no cursor");
}

#[test]
fn a_later_change_is_noticed_in_the_part_that_was_left_alone() {
    let home = Home::create();
    let mut fs = home.fs();
    for (size, tool, arguments, path) in [
        ("270K", "file-write", json!({"path": "a", "text": "+", "append": true}), "a"),
        ("270K", "path-op", json!({"path": "a", "truncate": 270_000}), "a"),
        ("270K", "path-op", json!({"path": "a", "chmod": "0600"}), "a"),
        ("270K", "path-op", json!({"path": "a", "rename": "b"}), "b"),
        ("1G", "path-op", json!({"path": "a", "rename": "b"}), "b"),
    ] {
        home.sh(&format!("rm -f a b; truncate -s {size} a; touch -d yesterday a"));
        let id = change(&mut fs, tool, arguments);
        home.sh(&format!("printf x 1<>{path}"));
        operate(&mut fs, "undo", &id).assert_tool_error(&format!(" {path} has changed since"));
    }
}

#[test]
fn appends_read_a_file_once_until_something_else_changes_it() {
    const SIZE: u64 = 1 << 20;
    let home = Home::create();
    home.sh(&format!("truncate -s {SIZE} a"));
    let mut fs = home.fs();
    let append = |fs: &mut Session| change(fs, "file-write", json!({"path": "a", "text": "+", "append": true}));
    let bytes_read =
        |fs: &Session| fs.process().descendants().iter().filter_map(|it| it.figure("io", "rchar")).sum::<u64>();
    let mut ids = vec![append(&mut fs)];
    let before = bytes_read(&fs);
    ids.extend([append(&mut fs), append(&mut fs)]);
    assert!(bytes_read(&fs) < before + SIZE);

    home.sh("printf x 1<>a; touch -d yesterday a");
    let later = append(&mut fs);
    operate(&mut fs, "undo", &later).assert_ok();
    assert_refused(&home, &mut fs, "undo", &ids[2], " a has changed since");
    home.sh(r"printf '\0' 1<>a");
    ids.iter().rev().for_each(|id| _ = operate(&mut fs, "undo", id).assert_ok());
    assert!(home.read_bytes("project/a") == [0; SIZE as usize]);
}

#[test]
fn the_diff_shows_utf16_as_text() {
    let home = Home::create();
    home.write("project/wide", b"\xFF\xFEa\0\n\0");
    let mut fs = home.fs();
    let id = change(&mut fs, "file-edit", json!({"path": "wide", "edits": [{"old": "a", "new": "b"}]}));
    assert_contains(&diff(&mut fs, &id), "-a\n+b\n");
    let id = change(&mut fs, "path-op", json!({"path": "wide", "unlink": true}));
    assert_contains(&diff(&mut fs, &id), "\n-b\n");
}

#[test]
fn a_file_too_large_to_hash_is_renamed_back_but_an_append_to_it_is_not_kept() {
    let home = Home::create();
    home.sh("truncate -s 1G a");
    let mut fs = home.fs();
    let id = change(&mut fs, "path-op", json!({"path": "a", "rename": "b"}));
    operate(&mut fs, "undo", &id).assert_ok();
    for (tool, arguments) in [
        ("file-write", json!({"path": "a", "text": "+", "append": true})),
        ("path-op", json!({"path": "a", "truncate": 1 << 30})),
    ] {
        assert_contains(fs.call(tool, arguments).object()["warning"].as_str().unwrap(), "too large to check");
    }
}

#[test]
fn what_was_deleted_comes_back_with_its_extended_attributes() {
    need_programs!("python3");
    let home = Home::unprivileged();
    home.sh("mkdir -p top/in && echo x >top/in/file");
    let python = |code: &str| {
        home.sh(&format!("python3 -c 'import os, struct\nfor f in \"top/in\", \"top/in/file\": {code}' || true"))
    };
    // The owning group may do nothing, though the mode, which shows the mask, says that it may read.
    let list = "struct.pack(\"<I\" + 4 * \"HHi\", 2, 1, 7, -1, 4, 0, -1, 16, 5, -1, 32, 0, -1)";
    python(&format!("os.setxattr(f, \"user.tag\", b\"\\xff\"); os.setxattr(f, \"system.posix_acl_access\", {list})"));
    home.sh("chmod u-w top/in/file");
    let attributes = || python("print(sorted((name, os.getxattr(f, name)) for name in os.listxattr(f)))");
    let (before, mut fs) = ((attributes(), home.snapshot("project")), home.fs());
    if before.0.matches("posix_acl").count() < 2 {
        skip!("the file system has no extended attributes");
    }
    let id = change(&mut fs, "path-op", json!({"path": "top", "rmdir": true, "recursive": true}));
    operate(&mut fs, "undo", &id).assert_ok();
    assert_eq!((attributes(), home.snapshot("project")), before);
    if can_stage() {
        let id = super::stage(&mut fs, "rm -rf top");
        ["apply", "undo"].iter().for_each(|operation| _ = operate(&mut fs, operation, &id).assert_ok());
        assert_eq!((attributes(), home.snapshot("project")), before);
    }
}
