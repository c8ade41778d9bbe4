//! Polling, listing and stopping, and their limits.

use super::*;
use crate::http::rig::Listening;

#[test]
fn a_command_that_ends_in_time_is_no_job() {
    let home = Home::create();
    let mut fs = home.fs();
    let result = fs.call("exec", json!({"argv": ["echo", "done"], "wait": 50})).object();
    assert_eq!((&result["stdout"], result.get("job"), result.get("running")), (&json!("done\n"), None, None));
    assert!(list(&mut fs).is_empty());
}

#[test]
fn each_piece_of_output_comes_once_and_the_last_poll_has_the_status() {
    let home = Home::create();
    let mut fs = home.fs();
    let script = format!(r"printf 'one \342\202'; {AWAIT_GO}; printf '\254 two'; echo bad >&2; exit 3");
    let mut job = Job::start(&mut fs, &script, json!({}));
    assert_eq!((&job.last["running"], &job.last["exit"]), (&json!(true), &Value::Null));
    if job.stdout.is_empty() {
        assert_eq!(job.call(&mut fs, "poll", json!({}))["running"], true, "output ends a plain poll");
    }
    assert_eq!(job.stdout, "one ");
    assert_eq!(list(&mut fs)[0]["running"], true);

    home.write("project/go", "");
    job.finish(&mut fs).assert_failed("bad");
    assert_eq!((job.stdout.as_str(), &job.last["exit"]), ("one € two", &json!(3)));
    let again = job.finish(&mut fs).0;
    assert_eq!((&again["exit"], &again["stdout"], &list(&mut fs)[0]["exit"]), (&json!(3), &json!(""), &json!(3)));
}

#[test]
fn no_call_waits_longer_than_call_wait() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "call_wait=1"]);
    let calls = [json!({"argv": ["sleep", "600"]}), json!({"argv": ["sleep", "600"], "wait": 1e300})];
    for call in calls.map(|arguments| fs.begin_call("exec", arguments)) {
        assert_eq!(fs.reply(call).object()["running"], true);
    }
}

#[test]
fn a_slow_version_control_client_becomes_a_job_too() {
    need_level_1!();
    let home = Home::create();
    init_repository(&home);
    let client = home.script("project/slow-git", &format!("#!/bin/sh\n{AWAIT_GO}; echo late\n"));
    let mut fs = home.fs_with(&["--set", "call_wait=1", "--set", &format!("executable.git={client}")]);
    let mut job = Job::of(fs.call("vcs-status", json!({})).object());
    home.write("project/go", "");
    job.expect(&mut fs, "late");
}

#[test]
fn unread_output_is_bounded_and_never_holds_the_job_up() {
    need_level_1!();
    let home = Home::create();
    let mut fs = home.fs();
    let script = format!("{AWAIT_GO}; echo first; head -c 60000000 /dev/zero | tr '\\0' x; echo; echo last");
    let mut job = Job::start(&mut fs, &script, json!({}));
    let peak = |fs: &Session| fs.process().figure("status", "VmHWM").unwrap();
    let before = peak(&fs);
    home.write("project/go", "");
    wait_until("the end", || list(&mut fs)[0]["running"] == false);
    let result = job.finish(&mut fs);
    assert!(result.output().starts_with("first\n") && result.0["stdout_tail"].as_str().unwrap().ends_with("last\n"));
    assert!(result.0.to_string().len() <= 48000 && result.0["truncated"] == true);
    assert!(peak(&fs) < before + 10_000, "KiB");
}

#[test]
fn the_filter_and_the_timeout_of_exec_hold_for_its_job() {
    let home = Home::create();
    let mut fs = home.fs();
    let mut filtered = Job::start(&mut fs, &format!("{AWAIT_GO}; seq 20"), json!({"grep": "0$"}));
    let mut timed = Job::start(&mut fs, "sleep 600", json!({"timeout": 0.3}));
    home.write("project/go", "");
    assert_eq!(filtered.finish(&mut fs).output(), "10\n20\n");
    assert_eq!(timed.finish(&mut fs).0["timed_out"], true);
}

#[test]
fn a_cancelled_poll_neither_stops_the_job_nor_takes_its_output() {
    let home = Home::create();
    let mut fs = home.fs();
    let script = format!("{AWAIT_GO}; echo kept; touch printed; sleep 600");
    let mut job = Job::start(&mut fs, &script, json!({"sandbox_grants": WRITE}));
    let arguments = json!({"operation": "poll", "id": job.id, "wait": 50});
    let poll = fs.begin("tools/call", json!({"name": "job", "arguments": arguments, "_meta": {"progressToken": 1}}));
    home.write("project/go", "");
    fs.receive("progress", |message| message["params"]["message"] == "kept");
    fs.cancel(poll);
    job.expect(&mut fs, "kept");
    assert_eq!(job.last["running"], true);
}

#[test]
fn at_the_cap_no_job_starts_and_nothing_is_lost() {
    need_level_1!();
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "max_jobs=1", "--set", "call_wait=1"]);
    let mut first = Job::start(&mut fs, "sleep 600", json!({}));
    fs.call("exec", json!({"argv": ["touch", "ran"], "sandbox_grants": WRITE, "wait": 0}))
        .assert_tool_error("max_jobs");
    assert!(!home.exists("project/ran"));
    let slow = fs.sh(READ, "sleep 1.1; echo whole");
    assert_eq!(slow.output(), "whole\n");
    assert_contains(&slow.notes(), "max_jobs");
    first.call(&mut fs, "stop", json!({}));
    Job::start(&mut fs, "sleep 600", json!({}));
}

#[test]
fn only_so_many_ended_jobs_are_remembered_and_an_unread_one_longest() {
    need_level_1!();
    let home = Home::create();
    let mut fs = home.fs();
    let mut unread = Job::start(&mut fs, &format!("{AWAIT_GO}; echo kept"), json!({}));
    home.write("project/go", "");
    (0..36).for_each(|_| _ = Job::start(&mut fs, "sleep 600", json!({})).call(&mut fs, "stop", json!({})));
    assert!((33..=34).contains(&list(&mut fs).len()));
    assert_eq!(unread.finish(&mut fs).output(), "kept\n");
}

#[test]
fn a_job_is_known_only_to_its_user() {
    let home = Home::create();
    let (mut server, [alice, other]) = Listening::fs_for_two_users(&home);
    server.path = alice.clone();
    let id = Job::of(server.call("exec", json!({"argv": ["cat"], "interactive": true, "wait": 0})).object()).id;

    server.path = other;
    assert_eq!(server.call("job", json!({"operation": "list"})).object(), json!({"jobs": []}));
    for (tool, arguments) in [
        ("job", json!({"operation": "poll", "id": id})),
        ("job", json!({"operation": "stop", "id": id})),
        ("job", json!({"operation": "input", "id": id, "close": true})),
        ("exec", json!({"argv": ["true"], "join": id})),
    ] {
        server.call(tool, arguments).assert_tool_error("there is no job").assert_tool_error("You have none");
    }
    server.path = alice;
    assert_eq!(server.call("job", json!({"operation": "poll", "id": id, "wait": 0})).object()["running"], true);
}

#[test]
fn bad_arguments_say_what_is_wrong_and_leave_the_job_running() {
    let home = Home::create();
    let mut fs = home.fs();
    let id = Job::start(&mut fs, "sleep 600", json!({})).id;
    for (arguments, part) in [
        (json!({"operation": "stop"}), "give the job's id"),
        (json!({"operation": "stop", "id": "j0"}), &*format!("nothing was done. Yours are {id}")),
        (json!({"operation": "stop", "id": id, "stdin": "x"}), "no other takes them"),
        (json!({"operation": "poll", "id": id, "wait": -1}), "wait must be 0 or more"),
        (json!({"operation": "input", "id": id}), "needs stdin or close"),
        (json!({"operation": "input", "id": id, "stdin": "x"}), "not started with interactive"),
    ] {
        fs.call("job", arguments).assert_tool_error(part);
    }
    assert_eq!(list(&mut fs)[0]["running"], true);
}

#[test]
fn there_are_jobs_wherever_the_tool_is_offered() {
    let home = Home::create();
    for options in [&["--read-only"][..], &["--sandbox", "none"]] {
        let mut fs = home.fs_with(options);
        assert_eq!(Job::start(&mut fs, "sleep 600", json!({})).call(&mut fs, "stop", json!({}))["signal"], 9);
    }
    let mut fs = home.fs_with(&["--deny-tools", "job"]);
    fs.call("exec", json!({"argv": ["true"], "wait": 0})).assert_tool_error("does not offer the tool job");
}
