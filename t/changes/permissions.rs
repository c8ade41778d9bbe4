//! Which actions undoing and applying need, and what their prompts show.

use super::{assert_refused, change, diff, id_of, listing, operate, sample, stage, write};
use crate::http::rig::Listening;
use crate::support::{Home, Reply, Session, Value, assert_contains, assert_lacks, can_stage, json, wait_for};

fn allowing(home: &Home, actions: &[&str], more_rules: &str) -> Session {
    let allow = |action| format!("[rule]\ndecision=allow\naction={action}\nsandbox-grants=workdir-write\n");
    home.rules("fs-default", &(more_rules.to_owned() + &actions.iter().map(allow).collect::<String>()));
    home.spawn("mcp-fs", &["--stdio", "project"])
}

/// Makes a call for which no rule decides, approves one prompt, and returns that with the reply.
fn approved(home: &Home, tool: &str, arguments: Value) -> (Value, Reply) {
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--ask", "queue", "project"]);
    let call = fs.begin_call(tool, arguments);
    let pending = || serde_json::from_str::<Value>(&home.run("anyevent-mcp", &["pending", "--json"]).stdout).ok();
    let entry = wait_for("a prompt", pending);
    home.run("anyevent-mcp", &["approve", "--yes", entry["id"].as_str().unwrap()]).assert_success();
    (entry["request"].clone(), fs.reply(call))
}

#[test]
fn undo_needs_write_and_manage_if_it_deletes() {
    let home = sample();
    let mut fs = allowing(&home, &["write"], "");
    let (replaced, created) = (write(&mut fs, "a", "new"), write(&mut fs, "b", "new"));
    fs.call("changes", json!({"id": replaced})).assert_tool_error("Permission denied");
    assert_refused(&home, &mut allowing(&home, &["read", "manage"], ""), "undo", &replaced, "action=write");
    let mut fs = allowing(&home, &["write"], "");
    assert_refused(&home, &mut fs, "undo", &created, "action=manage");
    operate(&mut fs, "undo", &replaced).assert_ok();
    operate(&mut allowing(&home, &["write", "manage"], ""), "undo", &created).assert_ok();
}

#[test]
fn rules_on_paths_hold_for_old_changes() {
    let home = sample();
    let id = change(&mut home.fs(), "path-op", json!({"path": "src", "rmdir": true, "recursive": true}));
    let denial = format!("[rule]\ndecision=deny\naction=read\npath={}\n", home.absolute("project/src/deep"));
    let mut fs = allowing(&home, &["read", "write", "manage"], &denial);
    let shown = diff(&mut fs, &id);
    assert_contains(&shown, "-main");
    assert_lacks(&shown, "leaf");
    assert_refused(&home, &mut fs, "undo", &id, "src/deep is hidden");
    assert_contains(&listing(&mut fs), "D src/, D src/main and 2 more");
}

#[test]
fn what_has_been_hidden_since_is_neither_listed_nor_shown_nor_changed() {
    let home = sample();
    let mut first = home.fs();
    let mut ids = vec![write(&mut first, "src/deep/leaf", "secret")];
    ids.push(change(&mut first, "path-op", json!({"path": "run", "rename": "src/deep/secret"})));
    ids.extend(can_stage().then(|| stage(&mut first, "echo secret >>src/deep/leaf")));
    home.settings("[instance default]\nhide.deep = **/deep\n");
    let mut fs = home.fs();
    assert_lacks(&listing(&mut fs), "M src/deep");
    assert_lacks(&listing(&mut fs), "deep/secret");
    for (id, operation) in ids.iter().zip(["undo", "undo", "apply"]) {
        assert_lacks(&fs.call("changes", json!({"id": id})).0.to_string(), "secret");
        assert_refused(&home, &mut fs, operation, id, "hidden");
    }
}

#[test]
fn a_change_is_known_only_to_its_user() {
    let home = sample();
    let (mut server, [alice, other]) = Listening::fs_for_two_users(&home);
    server.path = alice.clone();
    let mut made = vec![(id_of(&server.call("file-write", json!({"path": "a", "text": "new"})).object()), "undo")];
    let staging = json!({"argv": ["touch", "b"], "stage": true});
    made.extend(can_stage().then(|| (id_of(&server.call("exec", staging).object()), "discard")));

    server.path = other;
    assert_eq!(server.call("changes", json!({})).text(), "There are no changes.");
    for (id, operation) in &made {
        server.call("changes", json!({"id": id})).assert_tool_error("There is no change");
        server.call("change-op", json!({"id": id, "operation": operation})).assert_tool_error("There is no change");
    }
    server.path = alice;
    for (id, operation) in &made {
        server.call("change-op", json!({"id": id, "operation": operation})).assert_ok();
    }
}

#[test]
fn discard_needs_only_read_and_follows_no_link() {
    need_overlays!();
    let home = sample();
    let script = format!("ln -s {0}/src tree; ln -s {0}/a file; rm -r src", home.absolute("project"));
    let (before, id) = (home.snapshot("project"), stage(&mut home.fs(), &script));
    let made = write(&mut home.fs(), "new", "");
    let mut fs = allowing(&home, &["read"], "");
    assert_refused(&home, &mut fs, "discard", &made, "only a staged one");
    operate(&mut fs, "discard", &id).assert_ok();
    assert_eq!(home.snapshot("project").changes_since(&before), ["new"]);
}

#[test]
fn undoing_a_protected_file_needs_the_grant_again() {
    let home = sample();
    let id = write(&mut home.fs(), ".mcp.json", "{}");
    assert_refused(&home, &mut allowing(&home, &["write", "manage"], ""), "undo", &id, "protected-write");
}

#[test]
fn another_instance_workdir_or_program_does_not_find_a_change() {
    let home = sample();
    let id = write(&mut home.fs(), "a", "new");
    home.mkdir("other");
    for mut fs in [home.fs_with(&["--name", "other"]), home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "other"])]
    {
        assert_eq!(listing(&mut fs), "There are no changes.");
        assert_refused(&home, &mut fs, "undo", &id, "There is no change");
    }
    // The length stays, since the log holds offsets.
    home.sh("sed -i 1s/mcp-fs/mcp-xy/ ../.local/state/anyevent-mcp/changes/*.*");
    assert_refused(&home, &mut home.fs(), "undo", &id, "There is no change");
    assert_contains(&home.run("anyevent-mcp", &["changes"]).stdout, &id);
}

#[test]
fn apply_obeys_the_rules_and_asks_once_with_the_diff() {
    need_overlays!();
    let home = sample();
    home.settings("[global]\napprove_yes = true\n");
    let id = stage(&mut home.fs(), "echo three >>a; rm run");
    assert_refused(&home, &mut allowing(&home, &["write"], ""), "apply", &id, "action=manage");
    let denial = format!("[rule]\ndecision=deny\naction=manage\npath={}\n", home.absolute("project/run"));
    assert_refused(&home, &mut allowing(&home, &["write", "manage"], &denial), "apply", &id, "Permission denied");

    home.rules("fs-default", "");
    let (prompt, reply) = approved(&home, "change-op", json!({"id": id, "operation": "apply"}));
    for part in [r" two\n+three\n", "-echo hi", "that it removes: 1"] {
        assert_contains(&prompt.to_string(), part);
    }
    assert_eq!((reply.object()["files"].as_u64(), home.exists("project/run")), (Some(2), false));
}

#[test]
fn a_prompt_says_when_a_change_is_too_large_to_keep() {
    let home = sample();
    home.settings("[global]\napprove_yes = true\nundo_change_bytes = 300\n");
    let mut requests = vec![
        ("file-write", json!({"path": "a", "text": "x".repeat(400)})),
        ("path-op", json!({"path": "src", "rmdir": true, "recursive": true})),
    ];
    if can_stage() {
        requests.push(("change-op", json!({"id": stage(&mut home.fs(), "seq 999 >b"), "operation": "apply"})));
    }
    for (tool, arguments) in requests {
        let (prompt, reply) = approved(&home, tool, arguments);
        assert_contains(&prompt["facts"].to_string(), reply.object()["warning"].as_str().unwrap());
    }
}
