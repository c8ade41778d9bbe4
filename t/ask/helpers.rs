//! The protocol of helper programs, from the server's side.

use super::rig::Script;
use super::*;
use crate::support::{assert_contains, assert_lacks};

#[test]
fn a_helper_is_told_the_request_and_what_it_may_answer() {
    let home = home();
    let mut script = Script::new(&home);
    let mut command = fs_command(&home, &[]);
    command.env("PERL_ANYEVENT_MCP_MULTIBROKER_ALIAS", "files");
    let mut fs = script.serve(command);
    let call = fs.begin_call("file-read", json!({"path": "a.txt", "reason": "to learn"}));
    let asked = script.next();
    let expected = json!({
        "version": 1, "name": "mcp-fs/default", "multibroker_alias": "files", "tool": "file-read", "action": "read",
        "action_matcher": "read", "reason": "to learn", "paths": [home.absolute("project/a.txt")],
        "sandbox_grants": ["workdir-read"], "sandbox_implementation": "bubblewrap",
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&asked.request[key], value, "{key}"));
    let choices = json!([{"label": "this host", "match": "local"}, {"label": "all hosts", "match": "^"}]);
    assert_eq!(
        asked.request["dimensions"]["host"],
        json!({"label": "Host", "value": "local", "choices": choices, "default": "local"})
    );
    assert_eq!(asked.request["sandbox_grant_descriptions"]["workdir-read"], "Read the selected workdir");
    asked.allow_once();
    assert_read(&fs.reply(call), "alpha\n");
    assert!(!home.exists(RULES));
}

#[test]
fn a_broken_helper_denies_with_its_cause_and_leaves_the_request_pending() {
    let home = home();
    let allow = r#"echo '{"decision":"allow-once","sandbox_grants":["workdir-read"]}'"#;
    for (script, cause) in [
        (format!("{allow}; exit 3"), "Helper exited with status 3"),
        (format!("{allow}; kill -KILL $$"), "Helper ended with signal: 9"),
        ("true".into(), "Invalid helper JSON"),
        ("echo yes".into(), "Invalid helper JSON"),
        ("exec cat /dev/zero".into(), "Helper output exceeds size limit"),
        ("echo {}".into(), "missing field `decision`"),
        (r#"echo '{"decision":"sure"}'"#.into(), "unknown variant `sure`"),
        (r#"echo '{"decision":"back"}'"#.into(), "the decision back was not offered"),
        (r#"echo '{"decision":"allow-once"}'"#.into(), "needs sandbox_grants"),
        (r#"echo '{"decision":"allow-once","sandbox_grants":["all"]}'"#.into(), "the grant all was not offered"),
        (r#"printf %s '{"decision":"deny-once","message":"a\nb"}'"#.into(), "one line"),
        (r#"echo '{"decision":"deny-once","unasked":true}'"#.into(), "found no interface"),
    ] {
        let helper = home.script("broken", &format!("#!/bin/sh\n{script}\n"));
        let mut fs = open(fs_command(&home, &[]).env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", helper));
        id_in(
            fs.call("file-read", file("a.txt")).assert_tool_error("Permission denied: nobody").assert_tool_error(cause),
        );
    }
    let mut fs = open(fs_command(&home, &[]).env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", "/no/such helper"));
    fs.call("file-read", file("a.txt")).assert_tool_error("cannot start the helper /no/such helper");
}

#[test]
fn a_hanging_helper_delays_nothing_else_and_is_killed_even_if_it_ignores_sigterm() {
    let home = home();
    let helper = home.script("hangs", "#!/bin/sh\ntrap '' TERM\nexec tail -f \"$0\"\n");
    let mut command = fs_command(&home, &["--set", "call_wait=1", "--auto-allow", "stat"]);
    let mut fs = open(command.env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", &helper));
    let id = id_in(fs.call("file-read", file("a.txt")).assert_tool_error("nobody answered within 1 s"));
    fs.call("stat", json!({"paths": ["a.txt"]})).assert_ok();
    let is_tail = |process: &crate::support::Process| process.argv.first().is_some_and(|name| name == "tail");
    let hanging = crate::support::wait_for("the helper", || fs.process().descendants().into_iter().find(is_tail));
    owner(&home, &["deny", &id]).assert_success();
    hanging.wait_until_gone();
}

#[test]
fn a_helper_may_ignore_a_large_request_and_leave_a_child_behind() {
    let home = home();
    let script = "#!/bin/sh\ntail --pid=$PPID -f /dev/null &\necho '{\"decision\":\"deny-once\",\"message\":\"no\"}'\n";
    let mut fs = open(fs_command(&home, &[]).env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", home.script("curt", script)));
    let reply = fs.call("exec", json!({"argv": ["cat"], "stdin": "x".repeat(1 << 20)}));
    reply.assert_tool_error("Permission denied: no (decided by the user)");
}

#[test]
fn a_rule_that_was_not_offered_is_refused() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    for (key, value) in [
        ("action", json!("^")),
        ("decision", json!("deny")),
        ("sandbox-grants", json!("world-write")),
        ("match.workdir", json!("^/")),
        ("match.user", json!("^")),
        ("path", json!(home.absolute("project/a.txt"))),
    ] {
        let call = fs.begin_call("file-read", file("a.txt"));
        let asked = script.next();
        let mut answer = asked.always();
        answer["rule"][key] = value;
        asked.answer(answer);
        fs.reply(call).assert_tool_error(&format!("Invalid permission answer: rule: {key} "));
    }
    assert!(!home.exists(RULES));
}

#[test]
fn a_helper_can_reduce_the_grants_but_not_add_to_them() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let mut touch = |asked: &str, allowed: &str| {
        let call = fs.begin_call("exec", json!({"argv": ["touch", "new"], "sandbox_grants": [asked]}));
        script.next().answer(json!({"decision": "allow-once", "sandbox_grants": [allowed]}));
        fs.reply(call).object()["exit"] == 0
    };
    assert!(!touch("workdir-write", "workdir-read"));
    assert!(!touch("workdir-read", "workdir-write"));
    assert!(touch("workdir-write", "world-write"));
    let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": ""}));
    script.next().answer(json!({"decision": "allow-once", "sandbox_grants": ["workdir-read"]}));
    fs.reply(call).assert_tool_error("needs the grant workdir-write");
}

#[test]
fn a_rule_that_appears_while_the_dialog_is_open_wins() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let call = fs.begin_call("file-read", file("a.txt"));
    let asked = script.next();
    let rules = "[rule]\ndecision=deny\naction=read\n";
    home.write(RULES, rules);
    asked.answer(asked.always());
    fs.reply(call).assert_tool_error("fs-default.ini:1");
    assert_eq!(home.read(RULES), rules);
}

#[test]
fn always_is_neither_offered_nor_taken_below_an_ask_rule() {
    let home = home();
    home.write(RULES, "[rule]\ndecision=ask\naction=read\n");
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let call = fs.begin_call("file-read", file("a.txt"));
    let asked = script.next();
    assert_eq!(asked.request["dimensions"]["host"]["choices"], json!([]));
    assert_contains(asked.request["once_only"].as_str().unwrap(), "fs-default.ini:1");
    asked.answer(asked.always());
    let id = id_in(fs.reply(call).assert_tool_error("allow-always was not offered"));
    owner(&home, &["approve", &id, "--always", "--yes"]).assert_failure("says to ask every time");
}

#[test]
fn a_write_fails_if_the_file_changes_while_its_preview_is_shown() {
    let home = home();
    let mut script = Script::new(&home);
    let mut fs = script.serve(fs_command(&home, &[]));
    let call = fs.begin_call("file-edit", json!({"path": "a.txt", "edits": [{"old": "alpha", "new": "omega"}]}));
    let asked = script.next();
    assert_contains(&asked.request["details"].to_string(), r"-alpha\n+omega");
    home.write("project/a.txt", "alpha and more\n");
    asked.allow_once();
    fs.reply(call).assert_tool_error("changed");
    assert_eq!(home.read("project/a.txt"), "alpha and more\n");
}

#[test]
fn the_modes_tty_and_yad_ignore_a_custom_helper_and_do_not_fall_back() {
    let home = home();
    let script = Script::new(&home);
    for (mode, tried, untried) in [("tty", "no terminal", "YAD"), ("yad", "YAD cannot", "no terminal")] {
        let denied = script.serve(fs_command(&home, &["--ask", mode])).call("file-read", file("a.txt"));
        assert_lacks(&denied.assert_tool_error(tried).error_text(), untried);
    }
    assert!(script.runs().is_empty());
}

#[test]
fn our_helper_denies_as_unasked_without_an_interface_and_refuses_bad_input() {
    let home = home();
    let ask = |args: &[&str], input: &str| detached(&home, "anyevent-mcp-askpermission", args).run_with_input(input);
    let request = r#"{"version":1,"name":null,"action":"GET","reason":"r","sandbox_grants":[],"extra":1}"#;
    let reply: Value = serde_json::from_str(&ask(&[], request).assert_success().stdout).unwrap();
    assert_eq!((&reply["decision"], &reply["unasked"]), (&json!("deny-once"), &json!(true)));
    ask(&[], "").assert_failure("one JSON request");
    ask(&[], r#"{"version":2,"action":"x"}"#).assert_failure("\"version\": 1");
    ask(&["--tty", "--yad"], request).assert_failure("exclude each other");
}

#[test]
fn a_crashing_yad_is_no_answer() {
    let home = home();
    home.script("bin/yad", "#!/bin/sh\nkill -KILL $$\n");
    let mut command = fs_command(&home, &["--ask", "yad"]);
    let mut fs = open(command.env("PATH", format!("{}:/usr/bin:/bin", home.absolute("bin"))));
    id_in(fs.call("file-read", file("a.txt")).assert_tool_error("nobody could be asked (YAD ended with signal"));
}

#[test]
fn a_command_is_denied_if_nothing_could_hold_it_to_fewer_grants() {
    let home = home();
    let mut script = Script::new(&home);
    for (sandbox, timeout, missing) in [(&["--sandbox", "none"][..], 9, "network"), (&[], 999, "long-running")] {
        let mut fs = script.serve(fs_command(&home, sandbox));
        let touch = json!({"argv": ["touch", "new"], "sandbox_grants": ["workdir-write"], "timeout": timeout});
        let call = fs.begin_call("exec", touch);
        script.next().answer(json!({"decision": "allow-once", "sandbox_grants": ["workdir-write"]}));
        fs.reply(call).assert_tool_error("needs the grant").assert_tool_error(missing);
        assert!(!home.exists("project/new"));
    }
}

#[test]
fn a_backslash_in_the_label_of_a_detail_reaches_yad_as_text() {
    let home = home();
    home.script("bin/yad", "#!/bin/sh\nprintf '%s\\n' \"$@\" >\"$HOME/argv\"\nexit 252\n");
    let request = json!({"version": 1, "action": "read", "details": {r"\074b\076": "text"}});
    let mut command = detached(&home, "anyevent-mcp-askpermission", &["--yad"]);
    command.env("PATH", format!("{}:/usr/bin:/bin", home.absolute("bin")));
    command.run_with_input(request.to_string()).assert_success();
    assert_contains(&home.read("argv"), r"--field=\\074b\\076");
}
