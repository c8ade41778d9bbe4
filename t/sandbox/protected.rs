//! Files that make programs run outside, apart from Git's.

use super::*;

const CLIENT_FILES: [&str; 7] =
    [".mcp.json", ".claude/s.json", ".codex/c", ".gemini/s", ".cursor/m", ".vscode/t", "pkg/.vscode/t"];

#[test]
fn existing_settings_are_read_only_without_their_grant() {
    for home in homes() {
        CLIENT_FILES.iter().chain(&[".hg/hgrc"]).for_each(|file| home.write(format!("project/{file}"), "old"));
        let mut fs = home.fs();
        for file in CLIENT_FILES.iter().chain(&[".hg/hgrc"]) {
            let refused = fs.sh(WRITE, &format!("cat {file}; echo new > {file}"));
            assert_contains(&refused.assert_failed("Read-only").notes(), "protected-write");
            fs.sh(&["workdir-write", "protected-write"], &format!("echo new > {file}")).output();
        }
        fs.sh(WRITE, "mv pkg other").assert_failed("busy");
    }
}

#[test]
fn one_that_appears_is_named_in_the_result_and_the_audit_trail() {
    let home = Home::create();
    let mut fs = home.fs();
    assert_eq!(fs.sh(WRITE, "mkdir -p a/b; echo > a/b/plain").notes(), "");
    let notes = fs.sh(WRITE, "echo {} > .mcp.json; mkdir a/b/.claude; echo {} > a/b/.claude/settings.json").notes();
    fs.close_stdin_and_wait();
    for path in ["project/.mcp.json", "project/a/b/.claude"] {
        assert_contains(&notes, &format!("{} is new", home.absolute(path)));
        assert_contains(&home.audit().last().unwrap().to_string(), &format!("{} is new", home.absolute(path)));
    }
}

#[test]
fn it_is_recorded_after_a_cancellation_too() {
    let home = Home::create();
    let mut fs = home.fs();
    let id =
        fs.begin_call("exec", json!({"argv": ["sh", "-c", "touch .mcp.json; sleep 600"], "sandbox_grants": WRITE}));
    wait_until("the file", || home.exists("project/.mcp.json"));
    fs.cancel(id);
    wait_until("the record", || home.read(home.state_dir().join("audit.jsonl")).contains(".mcp.json is new"));
}

#[test]
fn a_link_protects_its_target_and_is_watched() {
    let home = Home::create();
    home.write("project/conf/s.json", "");
    home.symlink("conf", "project/.claude");
    let mut fs = home.fs();
    fs.sh(WRITE, "echo > conf/s.json").assert_failed("Read-only");
    assert_contains(&fs.sh(WRITE, "mkdir other; ln -sfn other .claude").notes(), ".claude is new");
}

#[test]
fn directories_on_the_path_stay_read_only_unless_they_are_the_projects() {
    let home = Home::create();
    [".local/bin", "project/.venv/bin"].iter().for_each(|directory| home.mkdir(directory));
    home.write(".gitconfig", "");
    let path = format!("{}:{}:{SYSTEM_PATH}", home.absolute(".local/bin"), home.absolute("project/.venv/bin"));
    let mut fs = fs_in_environment(&home, &[], &[("PATH", &path)]);
    fs.sh(&["homedir-write"], "touch ~/.local/bin/ls").assert_failed("Read-only");
    fs.sh(&["homedir-write"], "echo > ~/.gitconfig").assert_failed("Read-only");
    fs.sh(WRITE, "touch .venv/bin/tool").output();
    fs.sh(&["homedir-write", "protected-write"], "touch ~/.local/bin/tool").output();
}

#[test]
fn ordinary_work_is_not_hindered() {
    let home = Home::create();
    home.write(".claude/trees/w/node_modules/p/.vscode/settings.json", "");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", ".claude/trees/w"]);
    assert_eq!(fs.sh(&["homedir-write", "workdir-write"], "rm -r node_modules; touch new").notes(), "");
    assert_eq!(
        fs.sh(WRITE, "mkdir a b; touch a/f; ln a/f b/f; perl -e 'rename(\"a/f\", \"g\") or die $!'").output(),
        ""
    );
}

#[test]
fn a_workdir_inside_a_package_directory_is_protected_like_any_other() {
    let home = Home::create();
    home.write("node_modules/p/.mcp.json", "");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "node_modules/p"]);
    fs.sh(WRITE, "echo > .mcp.json").assert_failed("Read-only");
}

#[test]
fn a_rename_that_protection_stops_is_told_the_way_around() {
    let home = Home::create();
    ["pkg/.vscode/t", "pkg/a"].iter().for_each(|file| home.write(format!("project/{file}"), "x"));
    init_repository(&home);
    let mut fs = home.fs();
    assert_contains(&fs.sh(WRITE, "git mv pkg/a b").assert_failed("cross-device").notes(), "with mv");
    assert_eq!(fs.sh(WRITE, "mv pkg/a b; git add -A; git status -s").output(), "R  pkg/a -> b\n");
}
