//! The overlay of a staged command. What becomes of its changes is tested with the change store.

use super::failures::failing_at;
use super::*;
use crate::jobs::Job;

fn staged(fs: &mut Session, stage: impl Into<Value>, grants: &[&str], script: &str) -> Reply {
    fs.call("exec", json!({"argv": ["sh", "-ec", script], "sandbox_grants": grants, "stage": stage.into()}))
}

#[test]
fn no_write_reaches_the_tree_whatever_is_mounted_in_it() {
    need_overlays!();
    for home in homes() {
        init_repository(&home);
        for name in ["a/b/key", "a/b/file", "inner/file", "mounted/file"] {
            home.write(format!("project/{name}"), "old");
        }
        let before = home.snapshot("project");
        let mount = format!("mount.in=rw:{}", home.absolute("project/mounted"));
        let mut fs = home.fs_with(&["--set", "hide.key=./a/b/key", "--set", &mount, "project/inner"]);
        let script = "for dir in . a a/b inner mounted .git; do echo new > $dir/file; done; rm a.txt; cat a/b/file";
        let arguments = json!({"argv": ["sh", "-ec", script], "stage": true, "workdir": home.absolute("project")});
        assert_eq!(Ran(fs.call("exec", arguments).object()).output(), "new\n");
        assert_eq!(home.snapshot("project").changes_since(&before), [""; 0]);
    }
}

#[test]
fn hidden_and_protected_files_stay_so() {
    need_overlays!();
    for home in homes() {
        init_repository(&home);
        home.write("project/a/key", "secret");
        home.write("project/.mcp.json", "{}");
        let mut fs = home.fs_with(&["--set", "hide.key=key"]);
        for (script, part) in [
            ("cat a/key", "Permission denied"),
            ("mv a b; cat b/key", "b/key"),
            ("ln a/key link", "cross-device"),
            ("echo x > .mcp.json", "Read-only"),
            ("touch .git/hooks/pre-commit", "Read-only"),
        ] {
            Ran(staged(&mut fs, true, READ, script).object()).assert_failed(part);
        }
        assert_contains(&Ran(staged(&mut fs, true, READ, "rm .mcp.json").object()).notes(), "A stage holds neither");
        Ran(staged(&mut fs, true, READ, "git commit -q --allow-empty -m staged").object()).output();
        assert_eq!(home.sh("git -c safe.directory='*' log --format=%s"), "first\n");
    }
}

#[test]
fn a_stage_goes_on_after_a_hidden_file_has_appeared_below_what_it_replaced() {
    need_overlays!();
    let home = Home::create();
    home.mkdir("project/a");
    let mut fs = home.fs_with(&["--set", "hide.key=key"]);
    let change = staged(&mut fs, true, READ, "rmdir a; echo file > a").object()["change"].clone();
    home.write("project/a/key", "secret");
    assert_eq!(Ran(staged(&mut fs, change, READ, "cat a").object()).output(), "file\n");
}

#[test]
fn the_start_reads_no_directory_of_the_tree() {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
    need_overlays!();
    let home = Home::create();
    init_repository(&home);
    home.write("project/deep/file", "");
    let mut fs = home.fs();
    let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    watcher.add_watch(&home.path("project/deep"), AddWatchFlags::IN_OPEN).unwrap();
    Ran(staged(&mut fs, true, READ, "true").object()).output();
    assert!(watcher.read_events().is_err());
    fs.sh(WRITE, "true").output();
    assert!(watcher.read_events().is_ok(), "a direct run does search the tree");
}

#[test]
fn a_staged_job_names_its_change_and_leaves_the_tree_alone() {
    need_overlays!();
    let home = Home::create();
    let mut fs = home.fs();
    let mut job = Job::start(&mut fs, "touch new; echo ready; sleep 600", json!({"stage": true}));
    let change = job.last["change"].clone();
    job.expect(&mut fs, "ready");
    assert_eq!(job.call(&mut fs, "stop", json!({}))["change"], change);
    assert_eq!(Ran(staged(&mut fs, change, READ, "ls").object()).output(), "new\n");
    assert!(!home.exists("project/new"));
}

#[test]
fn where_a_write_would_be_real_nothing_runs() {
    let home = Home::create();
    let mut fs = home.fs();
    for grant in ["workdir-write", "homedir-write", "protected-write", "shared-tmp"] {
        staged(&mut fs, true, &[grant], "touch ran").assert_tool_error(&format!("leave out the grant {grant}"));
    }
    staged(&mut home.fs_with(&["--sandbox", "none"]), true, READ, "touch ran").assert_tool_error("has no sandbox");
    for (words, remedy) in [
        ("Unknown option --overlay-src", "stage needs bubblewrap 0.11 or later"),
        ("The --overlay-src option is not permitted in setuid mode", "not setuid"),
        ("Can't make overlay mount on /w with options x: Overlay directories may not overlap", "serve a narrower one"),
        ("Can't make overlay mount on /newroot/w with options x: Invalid argument", "nothing mounted inside it"),
    ] {
        let mut fs = home.fs_with(&["--bwrap", &failing_at(&home, "--overlay-src", words)]);
        staged(&mut fs, true, READ, "touch ran").assert_tool_error("nothing ran").assert_tool_error(remedy);
        Ran(staged(&mut fs, false, READ, "true").object()).output();
    }
    assert!(!home.exists("project/ran"));
}

#[test]
fn a_staged_command_cannot_fill_the_disk() {
    need_overlays!();
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "limit.stage=2M"]);
    // Other tests free space meanwhile, so it keeps writing for a while.
    let script = "for n in $(seq 400); do head -c 2000000 /dev/zero >$n; sleep 0.05; done";
    let ended = staged(&mut fs, true, READ, script).object();
    assert_contains(&ended["notes"].to_string(), "above the owner's setting limit.stage = 2M");
    assert!(ended["change"].is_string() && home.snapshot("project").0.is_empty(), "{ended}");
}

#[test]
fn a_staged_command_that_ends_at_once_is_measured_too() {
    need_overlays!();
    need_programs!("fallocate");
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "limit.stage=1M"]);
    // Other tests may free as much meanwhile, and on a busy machine the command may last until it is killed.
    let ended = wait_for("a command that ends by itself", || {
        let ended = Ran(staged(&mut fs, true, READ, "exec fallocate -l 16M large").object());
        fs.call("change-op", json!({"id": ended.0["change"], "operation": "discard"})).assert_ok();
        Some(ended).filter(|ended| ended.0["exit"] == 0 && !ended.notes().is_empty())
    });
    assert_eq!(ended.notes(), "When it ended, the command was above the owner's setting limit.stage = 1M.\n");
}

#[test]
fn a_staged_commit_in_a_linked_worktree_is_told_what_to_do_and_that_works() {
    need_overlays!();
    let home = Home::create();
    init_repository(&home);
    home.sh("git worktree add -q ../tree");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "tree"]);
    let ran = Ran(staged(&mut fs, true, READ, "echo two >> a.txt; git commit -qam staged").object());
    for part in [&home.absolute("project/.git"), "Apply the change, then run Git without stage"] {
        assert_contains(&ran.assert_failed("Read-only").notes(), part);
    }
    fs.call("change-op", json!({"id": ran.0["change"], "operation": "apply"})).assert_ok();
    assert_eq!(fs.sh(WRITE, "git commit -qam direct; git log -1 --format=%s").output(), "direct\n");
}

#[test]
fn applying_leaves_out_hooks_that_the_users_own_configuration_names() {
    need_overlays!();
    let home = Home::create();
    init_repository(&home);
    home.sh("git config --global core.hooksPath .githooks");
    let mut fs = home.fs();
    let id = staged(&mut fs, true, READ, "mkdir .githooks; touch .githooks/pre-commit new").object()["change"].clone();
    fs.call("change-op", json!({"id": id, "operation": "apply"})).assert_ok();
    assert_eq!(home.sh("ls -A"), ".git\na.txt\nnew\n");
}

#[test]
fn a_command_that_cannot_start_leaves_its_stage_as_it_was() {
    need_overlays!();
    let home = Home::create();
    let mut fs = home.fs();
    let id = staged(&mut fs, true, READ, "touch new").object()["change"].clone();
    let before = fs.call("changes", json!({})).text();
    fs.call("exec", json!({"argv": ["true"], "stage": id, "cwd": "missing"})).assert_tool_error("nothing ran");
    assert_eq!(fs.call("changes", json!({})).text(), before);
}
