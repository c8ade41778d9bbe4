//! Saving rules: in parallel, under SIGKILL, and when it fails.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::rig::Script;
use super::*;
use crate::support::{assert_contains, wait_until};

#[test]
fn five_parallel_reads_and_one_always_make_one_prompt_and_one_rule() {
    let home = home();
    (0..5).for_each(|number| home.write(format!("project/{number}"), "text"));
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let calls: Vec<_> = (0..5).map(|number| fs.begin_call("file-read", file(&number.to_string()))).collect();
    wait_until("five waiting calls", || pending(&home).len() == 5);
    let asked = script.next();
    asked.answer(asked.always());
    calls.into_iter().for_each(|call| assert_read(&fs.reply(call), "text"));
    assert_eq!((script.runs().len(), home.read(RULES), pending(&home).len()), (1, read_rule(&home), 0));
    assert_eq!(home.audit().iter().filter(|record| record["decided_by"] == "the user").count(), 1);
}

#[test]
fn prompts_that_make_no_rule_come_one_after_another() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let first = fs.begin_call("file-read", file("a.txt"));
    let asked = script.next();
    let second = fs.begin_call("file-read", file("b.txt"));
    wait_until("two waiting calls", || pending(&home).len() == 2);
    assert_eq!(script.runs().len(), 1);
    asked.allow_once();
    script.next().answer(json!({"decision": "deny-once"}));
    assert_read(&fs.reply(first), "alpha\n");
    assert_eq!(fs.reply(second).error_text(), "Permission denied by the user");
}

#[test]
fn eight_processes_that_save_at_once_lose_no_rule() {
    let home = home();
    let mut script = Script::new(&home);
    let start = |number: usize| {
        home.write(format!("work{number}/a.txt"), "text");
        let mut command = detached(&home, "mcp-fs", &["--stdio", &home.absolute(format!("work{number}"))]);
        // With a queue each, nothing but the rule file's own lock keeps them apart.
        command.env("XDG_STATE_HOME", home.path(format!("state{number}")));
        let mut fs = script.serve(command);
        (fs.begin_call("file-read", file("a.txt")), fs)
    };
    let servers: Vec<_> = (0..8).map(start).collect();
    let prompts: Vec<_> = (0..8).map(|_| script.next()).collect();
    std::thread::scope(|scope| prompts.iter().for_each(|asked| drop(scope.spawn(|| asked.answer(asked.always())))));
    servers.into_iter().for_each(|(call, mut fs)| assert_read(&fs.reply(call), "text"));
    (0..8).for_each(|number| assert_contains(&home.read(RULES), &format!("/work{number}\n")));
    assert_contains(&owner(&home, &["check-rules", "fs-default"]).assert_success().stdout, "8 rules, valid");
}

#[test]
fn sigkill_during_a_save_leaves_the_old_file_or_the_new_one() {
    let home = home();
    let old = format!("# {}\n", "a long comment ".repeat(1 << 18));
    let new = format!("{old}\n{}", read_rule(&home));
    let mut fs = open(&mut fs_command(&home, &["--ask", "mcp"]));
    let mut caught_in_the_act = 0;
    for round in 0..200 {
        home.write(RULES, &old);
        let id = id_in(&fs.call("file-read", file(&round.to_string())));
        let mut approve = home.command("anyevent-mcp", &["approve", &id, "--always", "--yes"]);
        let mut saver = approve.stdout(Stdio::null()).spawn().unwrap();
        let draft = home.path(format!("{RULES}.{}~", saver.id()));
        while !draft.exists() && saver.try_wait().unwrap().is_none() {}
        saver.kill().unwrap();
        saver.wait().unwrap();
        let text = home.read(RULES);
        assert!(text == old || text == new, "the file has {} bytes", text.len());
        caught_in_the_act += usize::from(draft.exists());
        owner(&home, &["deny", "--all"]).assert_success();
        if caught_in_the_act == 3 {
            return;
        }
    }
    panic!("no save was interrupted");
}

#[test]
fn a_save_keeps_comments_mode_and_line_ends_and_drops_expired_rules() {
    let home = home();
    let kept = "# mine\r\n[rule]\r\n; why\r\ndecision=deny\r\naction=exec\r\n\r\n";
    home.write(RULES, format!("{kept}[rule]\r\ndecision=deny\r\naction=read\r\nexpires=5\r\n"));
    fs::set_permissions(home.path(RULES), Permissions::from_mode(0o640)).unwrap();
    let id = id_in(&open(&mut fs_command(&home, &[])).call("file-read", file("a.txt")));
    owner(&home, &["approve", &id, "--always", "--yes"]).assert_success();
    assert_eq!(home.read(RULES), format!("{kept}{}", read_rule(&home).replace('\n', "\r\n")));
    assert_eq!(home.path(RULES).metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_save_that_fails_fails_the_call() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    home.mkdir(format!("{RULES}.{}~/in-the-way", fs.process().id));
    let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": "new"}));
    let asked = script.next();
    asked.answer(asked.always());
    fs.reply(call).assert_tool_error("the rule could not be saved: cannot save");
    assert_eq!(home.read("project/a.txt"), "alpha\n");
}

#[test]
fn every_scope_of_an_awkward_command_matches_again_and_reaches_as_far_as_it_says() {
    let home = home();
    let mut script = Script::new(&home);
    let argv = json!({"argv": ["echo", "-n", "two\nlines \\ $(x) [é]\t ", "^"]});
    let others = [["echo", "-n", "else"], ["echo", "other", ""], ["true", "", ""]].map(|argv| json!({"argv": argv}));
    for scope in 0..4 {
        home.write(RULES, "");
        let mut fs = script.serve(fs_command(&home, &[]));
        let call = fs.begin_call("exec", argv.clone());
        let asked = script.next();
        let mut answer = asked.always();
        answer["rule"]["match.subject"] = asked.request["dimensions"]["subject"]["choices"][scope]["match"].clone();
        asked.answer(answer);
        fs.reply(call).assert_ok();
        let mut unattended = open(&mut fs_command(&home, &["--ask", "none"]));
        unattended.call("exec", argv.clone()).assert_ok();
        assert_eq!(others.iter().filter(|other| !unattended.call("exec", (*other).clone()).is_error()).count(), scope);
    }
}

#[test]
fn a_rule_that_does_not_cover_the_request_is_not_saved_twice() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    for _ in 0..2 {
        let call = fs.begin_call("exec", json!({"argv": ["true"], "sandbox_grants": ["workdir-write"]}));
        let asked = script.next();
        let mut answer = asked.always();
        (answer["sandbox_grants"], answer["rule"]["sandbox-grants"]) = (json!(["workdir-read"]), json!("workdir-read"));
        asked.answer(answer);
        fs.reply(call).assert_ok();
    }
    assert_eq!(home.read(RULES).matches("[rule]").count(), 1);
}

#[test]
fn a_denial_with_a_comment_or_quotes_is_invalid_but_a_real_name_like_that_can_be_saved() {
    let home = home();
    home.write("my #1/draft #2", "text");
    let mut fs = open(&mut detached(&home, "mcp-fs", &["--stdio", "my #1"]));
    for line in ["path = /p/.env # secret", "match.workdir = /p ; mine", "match.host = \"local\""] {
        home.write(RULES, format!("[rule]\ndecision=deny\naction=read\n{line}\n"));
        fs.call("file-read", file("draft #2")).assert_tool_error("ini:4").assert_tool_error("part of the value");
    }
    home.write(RULES, "");
    owner(&home, &["deny", &id_in(&fs.call("file-read", file("draft #2"))), "--always"]).assert_success();
    fs.call("file-read", file("draft #2")).assert_tool_error("Permission denied by rule ");
    id_in(&fs.call("file-read", file("issue")));
}
