//! The owner's commands agree with the servers that they speak of.

use std::thread;

use crate::support::{Home, Run, json, wait_until};

const WRITING: &str = "[rule]\ndecision=allow\naction=write\nsandbox-grants=workdir-write\n";

#[test]
fn explain_asks_for_the_grants_that_the_server_does() {
    let home = Home::create();
    home.rules("fs-default", WRITING);
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project"]);
    for (path, is_allowed) in [("a.txt", true), (".mcp.json", false), (&home.absolute("b.txt"), false)] {
        assert_eq!(fs.call("file-write", json!({"path": path, "text": ""})).is_error(), !is_allowed, "{path}");
        let explained = home.run("anyevent-mcp", &["explain", "fs-default", "write", path, "--workdir", "project"]);
        assert_eq!(explained.assert_success().stdout.starts_with("allow"), is_allowed, "{explained:?}");
    }
}

#[test]
fn a_new_rule_frees_the_call_of_a_server_with_another_state_directory() {
    for command in
        [&["edit-rules", "fs-default"][..], &["setup", "cursor", "project", "--name=default", "--policy=edit"]]
    {
        let home = Home::create();
        let editor = home.script("editor", &format!("#!/bin/sh\nprintf '{WRITING}' >\"$1\"\n"));
        let mut fs = home.spawn("mcp-fs", &["--stdio", "--ask", "queue", "-s", "call_wait=600", "project"]);
        let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": ""}));
        wait_until("the request", || !home.run("anyevent-mcp", &["pending", "--json"]).stdout.is_empty());
        let mut owner = home.command("anyevent-mcp", command);
        owner.env("XDG_STATE_HOME", home.path("elsewhere")).env("EDITOR", editor).run().assert_success();
        fs.reply(call).assert_ok();
    }
}

#[test]
fn deny_all_goes_past_what_someone_else_has_just_settled() {
    let home = Home::create();
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--ask", "mcp", "project"]);
    for number in 0..60 {
        fs.call("file-write", json!({"path": number.to_string(), "text": ""})).assert_tool_error("approve");
    }
    let deny = || home.run("anyevent-mcp", &["deny", "--all"]).assert_success().stdout.lines().count();
    let denied: usize =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(deny)).into_iter().map(|owner| owner.join().unwrap()).sum());
    assert_eq!(denied, 60);
}

#[test]
fn an_option_of_the_user_commands_is_not_ignored_by_another() {
    let home = Home::create();
    home.run("anyevent-mcp", &["--config", "other.ini", "doctor"]).assert_failure("doctor would ignore --config");
    home.run("anyevent-mcp", &["setup", "codex", "project", "--instance", "a"]).assert_failure("ignore --instance");
}
