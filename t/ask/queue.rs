//! Requests that wait for `anyevent-mcp approve`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::rig::Script;
use super::*;
use crate::support::{assert_contains, assert_lacks, wait_until};

fn append(text: &str) -> Value {
    json!({"path": "a.txt", "text": text, "append": true})
}

#[test]
fn with_nowhere_to_ask_an_approval_lets_the_identical_call_run_once() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    let denied = fs.call("file-write", append("one\n"));
    denied.assert_tool_error("Permission denied: nobody could be asked").assert_tool_error("there is no terminal");
    let id = id_in(&denied);
    assert_eq!(id_in(&fs.call("file-write", append("one\n"))), id, "a repeated call makes no second entry");
    assert_contains(
        &owner(&home, &["pending"]).stdout,
        &format!("file-write (write) {}", home.absolute("project/a.txt")),
    );
    assert_contains(&owner(&home, &["pending", &id]).stdout, "  | +one");

    owner(&home, &["approve", &id, "--yes"]).assert_success();
    assert_eq!(home.read("project/a.txt"), "alpha\n", "approving runs nothing");
    assert_ne!(id_in(&fs.call("file-write", append("two\n"))), id);
    let respelt = json!({"append": "true", "text": "one\n", "path": "a.txt", "reason": "the owner said yes"});
    fs.call("file-write", respelt).assert_ok();
    assert_ne!(id_in(&fs.call("file-write", append("one\n"))), id);
    assert_eq!(home.read("project/a.txt"), "alpha\none\n");
    assert!(home.audit().iter().any(|record| record["decided_by"] == "the user, through anyevent-mcp approve"));
}

#[test]
fn an_approval_outlives_its_server_but_stays_with_its_profile_and_workdir() {
    let home = home();
    home.write("other/a.txt", "other\n");
    let id = id_in(&open(&mut fs_command(&home, &[])).call("file-read", file("a.txt")));
    owner(&home, &["approve", &id, "--yes"]).assert_success();
    id_in(&open(&mut fs_command(&home, &["--name", "second"])).call("file-read", file("a.txt")));
    id_in(&open(&mut detached(&home, "mcp-fs", &["--stdio", "other"])).call("file-read", file("a.txt")));
    assert_read(&open(&mut fs_command(&home, &[])).call("file-read", file("a.txt")), "alpha\n");
}

#[test]
fn an_approval_is_void_once_the_previewed_file_has_changed() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    let write = || json!({"path": "a.txt", "text": "new\n"});
    owner(&home, &["approve", &id_in(&fs.call("file-write", write())), "--yes"]).assert_success();
    home.write("project/a.txt", "the owner's own work\n");
    id_in(&fs.call("file-write", write()));
    assert_eq!(home.read("project/a.txt"), "the owner's own work\n");
}

#[test]
fn a_dialog_stays_open_after_call_wait_and_its_answer_serves_one_retry() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &["--set", "call_wait=1"]));
    id_in(fs.call("file-write", append("late\n")).assert_tool_error("nobody answered within 1 s"));
    script.next().allow_once();
    wait_until("the answer", || pending(&home).is_empty());
    assert_eq!(home.read("project/a.txt"), "alpha\n", "a call that has ended never runs late");
    fs.call("file-write", append("late\n")).assert_ok();
    assert_eq!(script.runs().len(), 1);
    id_in(&fs.call("file-write", append("late\n")));
    assert_eq!(home.read("project/a.txt"), "alpha\nlate\n");
}

#[test]
fn answering_elsewhere_closes_the_dialog() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let call = fs.begin_call("file-read", file("a.txt"));
    let dialog = script.next();
    owner(&home, &["deny", &the_pending_id(&home), "--reason", "use b.txt"]).assert_success();
    fs.reply(call).assert_tool_error("Permission denied: use b.txt (decided by the user");
    dialog.process.wait_until_gone();
}

#[test]
fn a_cancelled_call_takes_its_dialog_and_its_entry_along() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let call = fs.begin_call("file-write", append("never\n"));
    let (dialog, id) = (script.next(), the_pending_id(&home));
    fs.cancel(call);
    dialog.process.wait_until_gone();
    owner(&home, &["approve", &id, "--yes"]).assert_failure("is not pending");
    assert_eq!(fs.remaining_messages(), Vec::<Value>::new());
    assert_eq!(home.read("project/a.txt"), "alpha\n");
}

#[test]
fn a_dialog_does_not_outlive_a_killed_server() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    fs.begin_call("file-read", file("a.txt"));
    let dialog = script.next();
    fs.kill();
    dialog.process.wait_until_gone();
}

#[test]
fn the_mode_queue_holds_the_call_and_reports_its_id() {
    let home = home();
    let script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &["--ask", "queue"]));
    let params = json!({"name": "file-read", "arguments": file("a.txt"), "_meta": {"progressToken": 7}});
    let call = fs.begin("tools/call", params);
    let id = the_pending_id(&home);
    assert_contains(fs.message("notifications/progress")["params"]["message"].as_str().unwrap(), &id);
    assert_contains(&owner(&home, &["approve", &id, "--always", "--yes"]).assert_success().stdout, &read_rule(&home));
    assert_read(&fs.reply(call), "alpha\n");
    assert_read(&fs.call("file-read", file("b.txt")), "beta\n");
    assert_eq!((home.read(RULES), script.runs().len()), (read_rule(&home), 0));
}

#[test]
fn two_identical_calls_need_two_approvals() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &["--ask", "queue"]));
    let calls = [(); 2].map(|()| fs.begin_call("file-read", file("a.txt")));
    owner(&home, &["approve", &the_pending_id(&home), "--yes"]).assert_success();
    owner(&home, &["deny", &the_pending_id(&home)]).assert_success();
    assert_eq!(calls.into_iter().filter(|&call| fs.reply(call).is_error()).count(), 1);
}

#[test]
fn deleting_a_rule_that_was_saved_late_leaves_no_approval_behind() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    owner(&home, &["approve", &id_in(&fs.call("file-read", file("a.txt"))), "--always", "--yes"]).assert_success();
    assert_read(&fs.call("file-read", file("a.txt")), "alpha\n");
    home.write(RULES, "");
    id_in(&fs.call("file-read", file("a.txt")));
}

#[test]
fn deny_always_saves_a_rule_for_that_file() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    let id = id_in(&fs.call("file-read", file("a.txt")));
    owner(&home, &["deny", &id, "--always", "--reason", "private", "--lifetime", "900"]).assert_success();
    fs.call("file-read", file("a.txt")).assert_tool_error("private (decided by rule ");
    id_in(&fs.call("file-read", file("b.txt")));
    assert_contains(&home.read(RULES), "expires=");
}

#[test]
fn the_mode_none_leaves_nothing_pending_and_an_unknown_mode_stops_the_start() {
    let home = home();
    let mut command = fs_command(&home, &[]);
    let mut fs = open(command.env("PERL_ANYEVENT_MCP_PERMISSION_ASK", "none"));
    assert_lacks(&fs.call("file-read", file("a.txt")).assert_tool_error("nobody was asked").error_text(), "pending");
    assert!(pending(&home).is_empty());
    command.env("PERL_ANYEVENT_MCP_PERMISSION_ASK", "dialog").run().assert_failure("takes helper, tty, yad");
    id_in(&open(command.args(["--ask", "helper"])).call("file-read", file("a.txt")));
}

#[test]
fn approving_needs_a_terminal_or_the_owners_setting() {
    let home = home();
    home.settings("");
    home.write("own.ini", "approve_yes = true\n");
    let id = id_in(&open(&mut fs_command(&home, &[])).call("file-read", file("a.txt")));
    detached(&home, "anyevent-mcp", &["approve", &id]).run_with_input("y\n").assert_failure("there is no terminal");
    owner(&home, &["approve", &id, "--yes"]).assert_failure("approve_yes = true");
    owner(&home, &["--config", "own.ini", "approve", &id, "--yes"]).assert_failure("would ignore --config");
    owner(&home, &["answer", &id, "yes"]).assert_failure("asks for permission");
    assert_eq!(the_pending_id(&home), id);
}

#[test]
fn entries_are_private_and_expire() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    let id = id_in(&fs.call("file-read", file("a.txt")));
    let (dir, expires) = (home.state_dir().join("pending"), pending(&home)[0]["expires"].as_u64().unwrap());
    assert_eq!(expires - pending(&home)[0]["created"].as_u64().unwrap(), 900);
    let entry = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().path()).find(|path| path.is_file()).unwrap();
    assert_eq!([&dir, &entry].map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o700, 0o600]);
    let old = entry.to_str().unwrap().replace(&expires.to_string(), &(expires - 901).to_string());
    fs::rename(&entry, &old).unwrap();
    owner(&home, &["approve", &id, "--yes"]).assert_failure("may have expired");
    assert!(!home.exists(old));
}

#[test]
fn the_queue_has_a_limit_and_can_be_cleared() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &["--ask", "mcp"]));
    (0..100).for_each(|number| drop(id_in(&fs.call("file-read", file(&number.to_string())))));
    fs.call("file-read", file("a.txt")).assert_tool_error("100 requests are pending already");
    owner(&home, &["deny", "--all"]).assert_success();
    id_in(&fs.call("file-read", file("a.txt")));
}

#[test]
fn the_owner_finds_the_queue_of_a_server_whose_environment_was_stripped() {
    let home = home();
    let mut fs = open(fs_command(&home, &[]).env_remove("XDG_STATE_HOME").env("PATH", "/usr/bin:/bin"));
    let denied = fs.call("file-read", file("a.txt"));
    denied.assert_tool_error("there is no terminal");
    fs.wait_for_stderr("asking: helper");
    let mut approve = detached(&home, "anyevent-mcp", &["approve", &id_in(&denied), "--yes"]);
    approve.env("XDG_STATE_HOME", home.path("elsewhere")).run().assert_success();
    assert_read(&fs.call("file-read", file("a.txt")), "alpha\n");
}

#[test]
fn a_prompt_shows_every_variable_and_a_long_reason_cannot_push_the_request_away() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    for reason in ["fine\n".repeat(50), "fine ".repeat(400), "fine".to_owned() + &"\u{200B}".repeat(300)] {
        let exec = json!({"argv": ["true"], "env": {"A": "first", "B": "last"}, "reason": reason});
        let shown = owner(&home, &["pending", &id_in(&fs.call("exec", exec.clone()))]);
        let (before, request) = shown.stdout.split_once("Permission request\n").unwrap();
        assert_contains(request, "Environment: A=first\n    B=last\n");
        assert_contains(before, "  | fine");
        assert_lacks(request, "fine");
        owner(&home, &["deny", "--all"]).assert_success();
        fs.call("exec", exec).assert_tool_error("by the user");
    }
}

#[test]
fn what_the_owner_lists_holds_no_raw_control_or_direction_character() {
    let home = home();
    let name = "a\u{9B}\u{202E}\u{E0041}é\nallow: b";
    let id = id_in(&open(&mut fs_command(&home, &[])).call("file-read", file(name)));
    let lists: [&[&str]; 5] =
        [&["pending"], &["pending", "--json"], &["audit"], &["audit", "--json"], &["explain", "fs-default", &id]];
    for args in lists {
        let listed = owner(&home, args).assert_success().stdout.clone();
        assert_contains(&listed, "é");
        ["\u{9B}", "\u{202E}", "\u{E0041}", "\nallow"].iter().for_each(|raw| assert_lacks(&listed, raw));
    }
    assert_eq!(pending(&home)[0]["request"]["paths"][0], home.absolute(format!("project/{name}")));
}

#[test]
fn what_a_tool_will_do_is_shown_apart_from_the_reason() {
    let home = home();
    let unlink = json!({"path": "a.txt", "unlink": true, "reason": "mkdir"});
    let id = id_in(&open(&mut fs_command(&home, &[])).call("path-op", unlink));
    let shown = owner(&home, &["pending", &id]).stdout;
    let (facts, reason) = shown.split_once("\nReason: ").unwrap();
    assert_contains(facts.split_once("\nOperation: ").unwrap().1, "unlink");
    assert_eq!(reason, "mkdir\n");
    assert_contains(pending(&home)[0]["request"]["reason"].as_str().unwrap(), "unlink");
}

#[test]
fn relayed_calls_that_differ_in_any_way_have_their_own_approval() {
    let home = home();
    home.write(".config/anyevent-mcp/rules/multibroker-default.ini", "[rule]\ndecision=ask\naction=call\n");
    let child = built_program("mcp-ask-user");
    let args = ["--stdio", "--ask", "mcp", "user", "---", child.to_str().unwrap(), "--stdio", "---"];
    let mut broker = open(&mut detached(&home, "mcp-multibroker", &args));
    let calls = [
        r#"{"question":"one","x":1e999}"#,
        r#"{"question":"two","x":1e999}"#,
        r#"{"x":100000000000000000000001}"#,
        r#"{"x":100000000000000000000002}"#,
        r#"{"question":"one","\ud800":1}"#,
        r#"{"question":"two","\ud800":1}"#,
        r#"{"x":1e999,"reason":"the first again","question":"one"}"#,
    ];
    let mut ids = Vec::new();
    for (number, arguments) in (100..).zip(calls) {
        let params = format!(r#"{{"name":"user.ask-user","arguments":{arguments}}}"#);
        broker
            .send_bytes(format!(r#"{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{params}}}"#) + "\n");
        ids.push(id_in(&broker.reply(number)));
    }
    assert_eq!((pending(&home).len(), &ids[0]), (6, &ids[6]));
}
