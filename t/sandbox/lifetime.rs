//! No process outlives its call or its server.

use super::*;
use std::time::{Duration, Instant};

/// A script whose descendants leave their group and session, ignore SIGTERM, and can be found by the home's path.
fn stubborn(home: &Home) -> Value {
    let script = "trap '' TERM HUP; (setsid sh -c 'touch ready; sleep 600; :' \"$0\" &); echo so far; sleep 600; :";
    json!({"argv": ["sh", "-c", script, marker(home)], "sandbox_grants": WRITE})
}

fn marker(home: &Home) -> String {
    home.absolute("marker")
}

#[test]
fn killing_the_server_ends_commands_and_workers() {
    for (home, mode) in homes().map(|home| (home, "bwrap")).chain([(Home::create(), "none")]) {
        let mut fs = home.fs_with(&["--sandbox", mode]);
        fs.call("list", json!({})).assert_ok();
        fs.begin_call("exec", stubborn(&home));
        wait_until("the command", || home.exists("project/ready"));
        let descendants = fs.process().descendants();
        assert!(descendants.len() >= 5, "{descendants:?}");
        fs.kill();
        descendants.iter().for_each(Process::wait_until_gone);
    }
}

#[test]
fn so_does_killing_it_at_any_moment_of_a_start() {
    let home = Home::create();
    for step in 0..if level() == 0 { 40 } else { 400 } {
        let mut fs = home.fs();
        fs.begin_call("exec", stubborn(&home));
        // The delay chooses the moment; the outcome must not depend on it.
        let moment = Instant::now() + Duration::from_micros(step % 40 * 400);
        while Instant::now() < moment {
            std::thread::yield_now();
        }
        fs.kill();
    }
    wait_until("the end of every sandbox", || Process::mentioning(&home.absolute("")).is_empty());
}

#[test]
fn cancelling_ends_all_descendants() {
    for mode in ["bwrap", "none"] {
        let home = Home::create();
        let mut fs = home.fs_with(&["--sandbox", mode]);
        let id = fs.begin_call("exec", stubborn(&home));
        wait_until("the command", || home.exists("project/ready"));
        assert!(Process::mentioning(&marker(&home)).len() >= 2);
        fs.cancel(id);
        wait_until("their end", || Process::mentioning(&marker(&home)).is_empty());
        fs.sh(READ, "true").output();
    }
}

#[test]
fn a_timeout_ends_all_descendants_and_returns_the_output_so_far() {
    let home = Home::create();
    let (mut fs, mut arguments) = (home.fs(), stubborn(&home));
    // On a busy machine, the first timeouts may come before the output.
    let mut results = (0..8).map(|round| {
        arguments["timeout"] = json!(0.2 * f64::from(1 << round));
        fs.call("exec", arguments.clone()).object()
    });
    let result = results.find(|result| result["stdout"] == "so far\n").unwrap();
    for (field, value) in
        [("exit", json!(null)), ("signal", json!(9)), ("timed_out", json!(true)), ("truncated", json!(true))]
    {
        assert_eq!(result[field], value, "{field}");
    }
    assert!(Process::mentioning(&marker(&home)).is_empty());
}

#[test]
fn a_background_process_neither_holds_up_the_result_nor_survives_it() {
    for mode in ["bwrap", "none"] {
        let home = Home::create();
        let ran =
            home.fs_with(&["--sandbox", mode]).sh(READ, &format!("sh -c 'sleep 600; :' {} & echo done", marker(&home)));
        assert_eq!(ran.output(), "done\n");
        assert_contains(&ran.notes(), "background");
        assert!(Process::mentioning(&marker(&home)).is_empty());
    }
}

#[test]
fn a_command_cannot_signal_its_way_out() {
    let home = Home::create();
    let mut fs = home.fs();
    assert_eq!(
        fs.sh(READ, "grep -q sandbox-init /proc/1/cmdline; kill -STOP 1; kill -KILL 1; echo on").output(),
        "on\n"
    );
    assert_eq!(fs.sh(READ, "kill -KILL 0").0["signal"], 9);
}

#[test]
fn a_command_outlives_other_calls_and_their_threads() {
    let home = Home::create();
    home.sh("mkfifo gate");
    let mut fs = home.fs();
    let waiting = fs.begin_call("exec", json!({"argv": ["cat", "gate"]}));
    let burst: Vec<_> = (0..12).map(|_| fs.begin_call("exec", json!({"argv": ["true"]}))).collect();
    burst.into_iter().for_each(|id| assert_eq!(fs.reply(id).object()["exit"], 0));
    home.sh("echo through > gate");
    assert_eq!(Ran(fs.reply(waiting).object()).output(), "through\n");
    let children = format!("/proc/{}/task", fs.process().id);
    let count = || home.sh(&format!("cat {children}/*/children 2>/dev/null | wc -w")).trim().parse::<u32>().unwrap();
    wait_until("all but the file worker to be reaped", || count() <= 1);
}

#[test]
fn a_sandbox_that_cannot_be_watched_is_ended_with_what_it_has_forked() {
    need_level_1!();
    need_programs!("strace");
    let home = Home::create();
    // The real one has a child that waits for it only for a moment.
    let bwrap = home.script("bwrap", "#!/bin/sh\nsh -c 'sleep 100; :' \"$0\" &\nwait\n");
    let mut command =
        home.command("strace", &["-o", "../trace", "--inject=pidfd_open:error=EMFILE:delay_enter=500000"]);
    command.current_dir(home.path("project")).arg(built_program("mcp-fs"));
    command.args(["--bwrap", &bwrap, "--exec-cmd", "workdir-read", "--", "true"]);
    command.run().assert_failure("cannot watch the process");
    wait_until("the end of its child", || Process::mentioning(&bwrap).is_empty());
}
