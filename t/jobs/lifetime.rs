//! How jobs end, and what is recorded then.

use super::*;
use nix::sys::signal::Signal;

#[test]
fn stopping_a_job_ends_all_its_processes() {
    let home = Home::create();
    let mut fs = home.fs();
    let mut job = Job::start(&mut fs, "trap '' TERM; setsid sleep 600 & wait", json!({}));
    let process = sleeper(&fs.process());
    assert_eq!(job.call(&mut fs, "stop", json!({}))["running"], false);
    assert!(!process.is_alive());
}

#[test]
fn a_job_ends_with_the_server_however_that_ends() {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        let home = Home::create();
        let mut fs = home.fs();
        Job::start(&mut fs, "sleep 600", json!({}));
        let process = sleeper(&fs.process());
        match signal {
            Some(signal) => fs.signal(signal),
            None => fs.close_stdin(),
        }
        fs.wait();
        process.wait_until_gone();
    }
}

#[test]
fn what_a_job_plants_is_recorded_though_nobody_polls() {
    for ends_by_itself in [true, false] {
        let home = Home::create();
        init_repository(&home);
        let mut fs = home.fs();
        let script = format!("echo elsewhere > .git/commondir; touch .mcp.json; {AWAIT_GO}");
        let job = Job::start(&mut fs, &script, json!({"sandbox_grants": WRITE}));
        wait_until("the file", || home.exists("project/.mcp.json"));
        if ends_by_itself {
            home.write("project/go", "")
        } else {
            fs.close_stdin()
        }
        let is_end = |record: &Value| record["notes"][0] == format!("job {} ended", job.id);
        let record = wait_for("the record", || home.audit().into_iter().find(is_end));
        assert_contains(&record["notes"].to_string(), ".mcp.json is new");
        assert!(!home.exists("project/.git/commondir"));
    }
}

#[test]
fn a_broker_does_not_stop_an_idle_server_before_its_job_is_done_and_seen() {
    need_level_1!();
    let home = Home::create();
    let child = "stdio:mcp-fs --stdio --auto-allow '*' project";
    let options = ["--stdio", "--auto-allow", "*", "fs", child, "--idle", "0.1", "clock", child, "--idle", "0.4"];
    let mut broker = home.spawn("mcp-multibroker", &options);
    let script = format!("{AWAIT_GO}; echo done");
    let id = Job::of(broker.call("fs.exec", json!({"argv": ["sh", "-c", script], "wait": 0})).object()).id;
    for round in 1..=2 {
        broker.call("clock.workdirs", json!({})).assert_ok();
        wait_until("the clock", || broker.stderr().matches("clock: stopped, as it was idle").count() >= round);
        home.write("project/go", "");
    }
    let result = broker.call("fs.job", json!({"operation": "poll", "id": id, "wait": 50})).object();
    assert_eq!(result["stdout"], "done\n");
    let stops = |broker: &Session| broker.stderr().matches("fs: stopped, as it was idle").count();
    wait_until("the idle stop", || stops(&broker) > 0);
}
