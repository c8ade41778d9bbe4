//! A denial holds however the call is spelt.

use super::{ALLOW_ALL, project, read, ruled, run_with, write};
use crate::support::{assert_contains, assert_lacks, json};

#[test]
fn a_denied_grant_is_denied_among_others_and_when_implied() {
    let home = project();
    let mut fs = ruled(&home, &format!("[rule]\ndecision=deny\naction=exec\nsandbox-grants=network\n{ALLOW_ALL}"), &[]);
    run_with(&mut fs, &["workdir-write"]).assert_ok();
    run_with(&mut fs, &["workdir-write", "network"]).assert_tool_error("fs-default.ini:1");
    run_with(&mut fs, &["ssh-agent"]).assert_tool_error("fs-default.ini:1");
}

#[test]
fn a_workdir_denial_holds_for_its_real_path_and_for_wider_grants() {
    let home = project();
    home.mkdir("private");
    home.symlink("private", "shortcut");
    home.rules(
        "fs-default",
        &format!("[rule]\ndecision=deny\naction=^\nmatch.workdir={}\n{ALLOW_ALL}", home.absolute("private")),
    );
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project", "shortcut"]);
    let mut run =
        |workdir, grant| fs.call("exec", json!({"workdir": workdir, "argv": ["true"], "sandbox_grants": [grant]}));
    run("project", "workdir-write").assert_ok();
    run("shortcut", "workdir-read").assert_tool_error("fs-default.ini:1");
    for wider in ["all-workdirs-read", "homedir-read", "world-read"] {
        run("project", wider).assert_tool_error("fs-default.ini:1");
    }
}

#[test]
fn a_workdir_denial_holds_from_a_workdir_around_it() {
    let home = project();
    home.write("project/inner/b.txt", "");
    let inner = home.absolute("project/inner");
    home.rules("fs-default", &format!("[rule]\ndecision=deny\naction=read\nmatch.workdir={inner}\n{ALLOW_ALL}"));
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project", &inner]);
    fs.call("file-read", json!({"workdir": "project", "path": "inner/b.txt"})).assert_tool_error("fs-default.ini:1");
}

#[test]
fn a_read_denial_hides_the_file_from_every_spelling_and_tool() {
    let home = project();
    home.write("project/keys/token", "hunter2\n");
    home.symlink("keys/token", "project/link");
    home.symlink("keys", "project/folder");
    let denial = format!("[rule]\ndecision=deny\naction=read\npath={}\n", home.absolute("project/folder/token"));
    let mut fs = ruled(&home, &format!("{ALLOW_ALL}{denial}"), &["--auto-allow", "*"]);
    for spelling in
        ["keys/token", "./keys//token", "keys/../keys/token", "link", "folder/token", &home.absolute("project/link")]
    {
        read(&mut fs, spelling).assert_tool_error("fs-default.ini:5");
    }
    for (tool, arguments) in [
        ("grep", json!({"pattern": "hunter", "no_ignore": true})),
        ("exec", json!({"argv": ["cat", "keys/token", "link"]})),
        ("file-edit", json!({"path": "link", "edits": [{"old": "hunter", "new": "x"}]})),
        ("path-op", json!({"path": "keys", "rename": "moved"})),
        ("path-op", json!({"path": "keys", "copy": "copied", "recursive": true})),
        (
            "exec",
            json!({"argv": ["sh", "-c", "mv keys moved; cat moved/token copied/token"], "sandbox_grants": ["workdir-write"]}),
        ),
    ] {
        assert_lacks(&fs.call(tool, arguments).texts().concat(), "hunter2");
    }
    assert_eq!(home.read("project/keys/token"), "hunter2\n");
    read(&mut fs, "a.txt").assert_ok();
}

#[test]
fn a_write_denial_covers_a_subtree_and_files_that_do_not_exist_yet() {
    let home = project();
    home.write("project/vendor/lib.c", "int x;\n");
    home.symlink("vendor/new.c", "project/dangling");
    let denial = format!("[rule]\ndecision=deny\naction=write\npath={}\n", home.absolute("project/vendor"));
    let mut fs = ruled(&home, &format!("{ALLOW_ALL}{denial}"), &[]);
    let before = home.snapshot("project");
    for path in ["vendor/lib.c", "vendor/deep/new.c", "dangling"] {
        write(&mut fs, path).assert_tool_error("fs-default.ini:5");
    }
    assert_eq!(home.snapshot("project").changes_since(&before), [""; 0]);
    read(&mut fs, "vendor/lib.c").assert_ok();
    write(&mut fs, "vendor.txt").assert_ok();
}

#[test]
fn without_a_sandbox_only_a_rule_for_everything_will_do() {
    let home = project();
    let mut fs = ruled(&home, ALLOW_ALL, &["--sandbox", "none"]);
    fs.wait_for_stderr("mcp-fs: SANDBOX NONE - workers run with full host-user privileges");
    read(&mut fs, "a.txt").assert_tool_error("host-proc,network,shared-tmp,workdir-read,world-write");
    home.rules("fs-default", &ALLOW_ALL.replace("network", "network,host-proc"));
    read(&mut fs, "a.txt").assert_ok();
}

#[test]
fn a_denied_command_is_found_however_its_json_is_spaced() {
    let home = project();
    let others = "[rule]\ndecision=allow\naction=exec\nsandbox-grants=\nmatch.subject=no command\n\
        [rule]\ndecision=deny\naction=vcs-log\nmatch.subject=git\nmatch.host=^remote\nmatch.user=^global\n";
    for subject in [
        r#"[ "echo", "a\", b" ]"#,
        r#"{"B": "2", "A": "1"}["echo", "a\", b"]"#,
        r#"^\Q{"A":"1","B":"2"} ["echo","a\", b"#,
    ] {
        let rules = format!("[rule]\ndecision=deny\naction=exec\nmatch.subject={subject}\n{others}{ALLOW_ALL}");
        let mut fs = ruled(&home, &rules, &[]);
        let denied = fs.call("exec", json!({"argv": ["echo", "a\", b"], "env": {"A": "1", "B": "2"}}));
        denied.assert_tool_error("Permission denied by rule");
        run_with(&mut fs, &[]).assert_ok();
    }
}

#[test]
fn a_denied_subject_that_is_no_command_stops_every_command_and_nothing_else() {
    let home = project();
    let mut fs = ruled(&home, "", &[]);
    for subject in
        ["git", r#"["rm""#, "^git push", "^(git|rm) ", "^git|^rm", r#"^\["git", "push""#, r#"^run\:\"rm\"(?:\:|\z)"#]
    {
        let rule = format!("[rule]\naction=exec\ndecision=deny\nmatch.host=local\nmatch.subject={subject}\n");
        home.rules("fs-default", &format!("{rule}{ALLOW_ALL}"));
        let why = "fs-default.ini:5: match.subject fits no command, so the rule holds for all; write a command as in";
        run_with(&mut fs, &[]).assert_tool_error(why);
        read(&mut fs, "a.txt").assert_ok();
        assert_contains(&home.run("anyevent-mcp", &["check-rules", "fs-default"]).stdout, why);
        for elsewhere in [rule.replace("local", "remote build"), rule + "expires=1\n"] {
            home.rules("fs-default", &format!("{elsewhere}{ALLOW_ALL}"));
            run_with(&mut fs, &[]).assert_ok();
        }
    }
}
