//! The arguments of `exec`, and how a command ends.

use super::*;

#[test]
fn arguments_arrive_untouched_and_an_exit_status_is_a_normal_result() {
    let home = Home::create();
    let mut fs = home.fs();
    let words = run(&mut fs, "exec", json!({"argv": ["printf", "[%s]", "a b", "", "$HOME;*", "é\n", "--"]}));
    assert_eq!(words.output(), "[a b][][$HOME;*][é\n][--]");
    let expected = json!({
        "exit": 3, "signal": null, "stdout": "out\n", "stderr": "err\n", "timed_out": false,
        "truncated": false, "stdout_truncated": false, "stderr_truncated": false, "capture_truncated": false,
    });
    assert_eq!(fs.sh(READ, "echo out; echo err >&2; exit 3").0, expected);
}

#[test]
fn a_signal_is_told_from_an_exit_status() {
    let home = Home::create();
    let mut fs = home.fs();
    for (script, exit, signal) in
        [("kill -TERM $$", None, Some(15)), ("kill -40 $$", None, Some(40)), ("exit 143", Some(143), None)]
    {
        let result = fs.sh(READ, script).0;
        assert_eq!((&result["exit"], &result["signal"]), (&json!(exit), &json!(signal)), "{script}");
    }
    assert_eq!(fs.sh(READ, "yes | head -1").0["stderr"], "", "SIGPIPE ends a writer silently");
    assert_eq!(
        run(&mut fs, "exec", json!({"argv": ["grep", "-c", "^SigBlk:.0*$", "/proc/self/status"]})).output(),
        "1\n"
    );
}

#[test]
fn a_program_is_found_as_a_shell_would_find_it() {
    let home = Home::create();
    home.script("project/bin/tool", "#!/bin/sh\necho $0\n");
    home.write("project/plain", "");
    let mut fs = home.fs();
    assert_eq!(run(&mut fs, "exec", json!({"argv": ["./tool"], "cwd": "bin"})).output(), "./tool\n");
    assert_eq!(run(&mut fs, "exec", json!({"argv": ["tool"], "env": {"PATH": "/none:bin"}})).output(), "bin/tool\n");
    assert_eq!(run(&mut fs, "exec", json!({"argv": ["./plain"]})).assert_failed("Permission denied").0["exit"], 126);
    assert_eq!(run(&mut fs, "exec", json!({"argv": ["tool"]})).assert_failed("command not found").0["exit"], 127);
    assert_contains(&run(&mut fs, "exec", json!({"argv": "ls -l | wc"})).notes(), "without a shell");
}

#[test]
fn variables_reach_the_command_alone() {
    let home = Home::create();
    let arguments =
        json!({"argv": ["printenv", "A", "LANG"], "env": {"A": "x=y z", "LANG": "C", "LD_PRELOAD": "/none.so"}});
    let ran = run(&mut home.fs(), "exec", arguments);
    assert_eq!(ran.output(), "x=y z\nC\n");
    assert_eq!(ran.0["stderr"].as_str().unwrap().lines().count(), 1, "only printenv tries to load the library");
}

#[test]
fn stdin_arrives_in_each_encoding_and_need_not_be_read() {
    let home = Home::create();
    let mut fs = home.fs();
    for (stdin, encoding, bytes) in
        [("é", "utf-8", " c3 a9\n"), ("é", "latin1", " e9\n"), ("AP8=", "base64", " 00 ff\n")]
    {
        let arguments = json!({"argv": ["od", "-An", "-tx1"], "stdin": stdin, "stdin_encoding": encoding});
        assert_eq!(run(&mut fs, "exec", arguments).output(), bytes);
    }
    let largest = "x".repeat(4 << 20);
    assert_eq!(run(&mut fs, "exec", json!({"argv": ["wc", "-c"], "stdin": largest})).output(), "4194304\n");
    run(&mut fs, "exec", json!({"argv": ["true"], "stdin": largest})).output();
}

#[test]
fn nothing_waits_for_a_terminal() {
    let home = Home::create();
    init_repository(&home);
    let mut fs = home.fs();
    assert_eq!(fs.sh(READ, "cat; git -p log --format=%s").output(), "first\n");
    fs.sh(READ, "cat /dev/tty").assert_failed("No such device");
    fs.sh(WRITE, "git commit --allow-empty").assert_failed("empty commit message");
    fs.sh(READ, "printf 'protocol=https\\nhost=a.test\\n' | git credential fill").assert_failed("prompts disabled");
}

#[test]
fn bad_arguments_are_refused_before_any_rule_is_asked() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--auto-deny", "exec"]);
    for (mut arguments, why) in [
        (json!({"argv": []}), "argv"),
        (json!({"argv": [""]}), "name a program"),
        (json!({"argv": ["echo", "a\0b"]}), "NUL"),
        (json!({"argv": ["echo", "x".repeat(200_000)]}), "stdin"),
        (json!({"env": {"A=B": "c"}}), "name of a variable"),
        (json!({"sandbox_grants": ["workdir-wirte"]}), "workdir-write"),
        (json!({"timeout": 0}), "above 0"),
        (json!({"timeout": 21601}), "21600"),
        (json!({"timeout": "soon"}), "timeout"),
        (json!({"grep": "("}), "invalid pattern"),
        (json!({"max_bytes": 0}), "max_bytes"),
        (json!({"max_line": 1}), "max_lines"),
        (json!({"stdin": "€", "stdin_encoding": "latin1"}), "U+20AC"),
        (json!({"stdin": "AAAA\n", "stdin_encoding": "base64"}), "Base64"),
        (json!({"stdin": "x".repeat((4 << 20) + 1)}), "stdin exceeds 4 MiB"),
    ] {
        arguments.as_object_mut().unwrap().entry("argv").or_insert(json!(["true"]));
        assert_lacks(&fs.call("exec", arguments).assert_tool_error(why).error_text(), "Permission denied");
    }
}

#[test]
fn loose_types_and_filler_are_taken_as_meant() {
    let home = Home::create();
    home.write("project/a", "1\n2\n");
    let mut fs = home.fs();
    let loose = json!({"argv": "[\"cat\",\"a\"]", "max_lines": "1", "timeout": "5", "cwd": "", "env": {}, "grep": "", "stdin": null});
    assert_eq!(run(&mut fs, "exec", loose).output(), "1\n");
    fs.sh(&[], "cat a").assert_failed("No such file");
}

#[test]
fn a_missing_cwd_is_a_failure_of_the_tool() {
    let home = Home::create();
    home.fs().call("exec", json!({"argv": ["true"], "cwd": "nowhere"})).assert_tool_error("cannot enter");
}

#[test]
fn progress_shows_the_latest_line_while_a_command_runs() {
    let home = Home::create();
    home.sh("mkfifo gate");
    let mut fs = home.fs();
    let arguments = json!({"argv": ["sh", "-c", "echo first; printf 'step\\033 2\\n'; cat gate"]});
    let id = fs.begin("tools/call", json!({"name": "exec", "arguments": arguments, "_meta": {"progressToken": "t"}}));
    let report = fs.receive("progress", |message| message["params"]["message"] == "step\\u{1B} 2");
    assert_eq!(report["params"]["progressToken"], "t");
    home.sh("echo > gate");
    assert_eq!(fs.reply(id).object()["exit"], 0);
}
