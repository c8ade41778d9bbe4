//! Staged commands: their lists of files, and applying, discarding and undoing them.

use super::{SAMPLE, assert_refused, diff, id_of, operate, sample, stage, stage_in, state};
use crate::support::{Home, Snapshot, assert_contains, json, wait_until};

const GIT: &str = "export GIT_AUTHOR_DATE='2020-01-01T00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00Z'; \
                   git() { command git -c user.name=N -c user.email=n@example.org -c maintenance.auto=false \"$@\"; }";

/// The index holds inodes and times, which differ between any two runs.
fn without_index(mut snapshot: Snapshot) -> Snapshot {
    snapshot.0.retain(|path, _| !path.ends_with(".git/index"));
    snapshot
}

/// Staging leaves the tree, applying does what a direct run does on a copy, and undo brings the first tree back.
#[track_caller]
pub fn assert_like_a_direct_run(home: &Home, fs: &mut crate::support::Session, script: &str) {
    let before = home.snapshot("project");
    home.sh(&format!(
        "set +e; cd ..; chmod -R u+rwx copy 2>/dev/null; rm -rf copy; cp -a project copy && cd copy && {{ {script}\n}}"
    ));
    let result = stage_in(fs, true, script);
    assert_eq!(home.snapshot("project"), before, "{script}");
    operate(fs, "apply", &id_of(&result)).assert_ok();
    let (applied, direct) = (without_index(home.snapshot("project")), without_index(home.snapshot("copy")));
    assert_eq!(applied.changes_since(&direct), [""; 0], "{script}\n{result}");
    if result["files"] != json!([]) {
        operate(fs, "undo", &id_of(&result)).assert_ok();
    }
    assert_eq!(home.snapshot("project"), before, "{script}");
}

fn repository() -> Home {
    let home = sample();
    home.write("project/src/data.json", "{\"b\":[1,2],\n\"a\":null}");
    home.sh(&format!("{GIT}; git init -q && git add -A && git commit -qm first && echo mine >untracked"));
    home
}

#[test]
fn in_a_repository_a_removal_a_formatter_and_a_commit_equal_direct_runs() {
    need_overlays!();
    need_programs!("git", "python3");
    let home = repository();
    let mut fs = home.fs();
    let commit =
        format!("{GIT}; echo more >>a && git rm -q run && git add -A && git commit -qm second && git branch config");
    let format = "python3 -m json.tool src/data.json src/new && mv src/new src/data.json && fmt -w 3 a >b && cat b >a";
    for script in ["rm -rf ./*", format, &commit] {
        assert_like_a_direct_run(&home, &mut fs, script);
    }
    let id = stage(&mut fs, &commit);
    operate(&mut fs, "apply", &id).assert_ok();
    assert_eq!(home.sh("git fsck && git status --porcelain && git log --format=%s"), "second\nfirst\n");
}

#[test]
fn kinds_modes_and_closed_directories_are_applied() {
    need_overlays!();
    let home = Home::unprivileged();
    home.sh(&format!("{SAMPLE} && mkdir fixed && echo x >fixed/in && chmod 555 fixed"));
    let mut fs = home.fs();
    for script in [
        "rm a && mkdir a && echo in >a/in; rm -r src && echo flat >src; rm link && ln -s run link; rmdir empty",
        "rm -r src && mkdir -p src/deep && echo leaf >src/deep/leaf && chmod 600 run && touch a",
        "mv src lib && ln -s lib src && echo more >>fixed/in && : >bytes",
        "chmod 755 fixed && rm -r fixed && mkdir -p ro/in && echo x >ro/in/x && chmod 444 ro/in/x && chmod 555 ro/in ro",
    ] {
        assert_like_a_direct_run(&home, &mut fs, script);
    }
    let id = stage(&mut fs, "mkdir shut && echo x >shut/x && chmod 0 shut/x shut");
    assert_contains(&diff(&mut fs, &id), "+x\n");
    stage_in(&mut fs, &*id, "! ls shut");
    operate(&mut fs, "discard", &id).assert_ok();
    assert_eq!(home.snapshot(home.state_dir().join("changes/staged")).0.len(), 0);
}

#[test]
fn the_result_lists_what_differs_and_a_later_command_goes_on() {
    need_overlays!();
    let home = sample();
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    let result = stage_in(&mut fs, true, "echo three >>a; touch run; chmod 640 bytes; rm -r src/deep; echo b >b");
    assert_eq!(result["files"], json!(["M a", "A b", "D src/deep/", "D src/deep/leaf"]));
    let id = id_of(&result);
    assert_contains(&diff(&mut fs, &id), "--- a/a\n+++ b/a\n@@ -1,2 +1,3 @@\n one\n two\n+three\n");
    fs.kill();

    home.write("project/run", "mine");
    let mut fs = home.fs();
    let result = stage_in(&mut fs, &*id, "cat a && rm b");
    assert_eq!((&result["stdout"], id_of(&result)), (&json!("one\ntwo\nthree\n"), id.clone()));
    assert_eq!(result["files"], json!(["M a", "D src/deep/", "D src/deep/leaf"]));
    assert_refused(&home, &mut fs, "undo", &id, "only staged");
    assert_eq!(operate(&mut fs, "apply", &id).object(), json!({"done": "apply", "change": id, "files": 3}));
    assert_eq!(home.snapshot("project").changes_since(&before), ["a", "run", "src/deep", "src/deep/leaf"]);
    assert_eq!((state(&mut fs, &id), home.read("project/run")), ("done".into(), "mine".into()));
    assert_refused(&home, &mut fs, "apply", &id, "is done");
    fs.call("exec", json!({"argv": ["true"], "stage": id})).assert_tool_error("not staged");
}

#[test]
fn a_discarded_change_is_gone() {
    need_overlays!();
    let home = sample();
    let mut fs = home.fs();
    let result = stage_in(&mut fs, true, "for n in $(seq 500); do : >a-long-name-$n; done");
    assert_eq!(result["files"].as_array().unwrap().len() as u64 + result["more_files"].as_u64().unwrap(), 500);
    let id = id_of(&result);
    operate(&mut fs, "discard", &id).assert_ok();
    assert_refused(&home, &mut fs, "apply", &id, "There is no change");
    fs.call("exec", json!({"argv": ["true"], "stage": id})).assert_tool_error("There is no change");
}

#[test]
fn apply_refuses_where_the_real_tree_has_changed() {
    need_overlays!();
    for (meddling, named) in [
        ("sed -i s/one/ONE/ a", "a"),
        ("rm a", "a"),
        ("echo mine >b", "b"),
        ("touch src/deep/mine", "src/deep/mine"),
        ("rmdir empty && ln -s src empty", "empty"),
    ] {
        let home = sample();
        let mut fs = home.fs();
        let id = stage(&mut fs, "echo three >>a; echo b >b; rm -r src/deep; echo c >empty/c");
        home.sh(meddling);
        assert_refused(&home, &mut fs, "apply", &id, &format!(" {named} has changed since"));
        stage_in(&mut fs, &*id, "true");
        assert_refused(&home, &mut fs, "apply", &id, "changed since");
    }
}

#[test]
fn a_file_that_was_only_saved_again_is_no_conflict() {
    need_overlays!();
    let home = sample();
    let mut fs = home.fs();
    let id = stage(&mut fs, "echo three >>a");
    home.sh("cp a saved && mv saved a && echo mine >other");
    operate(&mut fs, "apply", &id).assert_ok();
    assert_eq!(home.read("project/a"), "one\ntwo\nthree\n");
}

#[test]
fn a_change_is_locked_while_its_command_runs_and_sees_what_is_written_meanwhile() {
    need_overlays!();
    let home = sample();
    let mut fs = home.fs();
    let id = stage(&mut fs, "true");
    let script = "echo staged >>a; until grep -q go run; do sleep 0.02; done";
    let call = fs.begin_call("exec", json!({"argv": ["sh", "-c", script], "stage": id}));
    wait_until("the command to write", || home.state_dir().join(format!("changes/staged/{id}/upper/a")).exists());
    assert_eq!(state(&mut fs, &id), "running");
    for operation in ["apply", "discard"] {
        assert_refused(&home, &mut fs, operation, &id, "in use");
    }
    home.sh("echo mine >>a && echo go >>run");
    fs.reply(call).assert_ok();
    assert_refused(&home, &mut fs, "apply", &id, " a has changed since");
}

#[test]
fn what_a_killed_server_had_staged_can_be_applied() {
    need_overlays!();
    let home = sample();
    let mut fs = home.fs();
    let id = stage(&mut fs, "true");
    fs.begin_call("exec", json!({"argv": ["sh", "-c", "echo b >b; : >c; sleep 600"], "stage": id}));
    wait_until("the command to write", || home.state_dir().join(format!("changes/staged/{id}/upper/c")).exists());
    fs.kill();
    let mut fs = home.fs();
    operate(&mut fs, "apply", &id).assert_ok();
    assert_eq!(home.read("project/b"), "b\n");
}

#[test]
fn hidden_protected_and_special_files_are_left_out() {
    need_overlays!();
    need_programs!("git");
    let home = repository();
    home.settings("[instance default]\nhide.keys = **/*.pem\n");
    home.write("project/src/deep/.vscode/tasks.json", "{}");
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    let script = "echo x >new.pem; echo x >.mcp.json; echo x >.git/commondir; mkfifo pipe; cp run suid; chmod 4755 suid; \
                  mkdir -p sub/.git/hooks; echo x >sub/.git/hooks/pre-commit; echo x >sub/.git/config; rm -r src; echo b >b";
    let result = stage_in(&mut fs, true, script);
    let left_out = result["left_out"].to_string();
    for line in ["new.pem (hidden)", ".mcp.json (protected)", "pipe (special file)", "suid (set-ID file)"] {
        assert_contains(&left_out, line);
    }
    assert_eq!(operate(&mut fs, "apply", &id_of(&result)).object()["left_out"], result["left_out"]);
    let changed = ["b", "src/data.json", "src/deep/leaf", "src/main", "sub", "sub/.git"];
    assert_eq!(home.snapshot("project").changes_since(&before), changed);
}
