//! Signals, crashes and damage to the journal.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::rig::*;
use crate::support::*;

/// A call that counts its runs in `count`, and ends once `go` exists.
fn slow_call() -> Vec<u8> {
    slow_call_of("exec")
}

fn slow_call_of(tool: &str) -> Vec<u8> {
    let script = "printf x >>count; until [ -e go ]; do sleep 0.02; done";
    calls(tool, json!({"argv": ["sh", "-c", script], "sandbox_grants": ["workdir-write"]}))
}

/// A run in a process group of its own, like a shell's foreground job.
struct Foreground(Child);

impl Foreground {
    fn start(home: &Home, command: &mut Command) -> Self {
        Self(command.stderr(File::create(home.path("log")).unwrap()).process_group(0).spawn().unwrap())
    }

    fn in_a_call(home: &Home, site: &Site) -> Self {
        Self::in_a_call_to(home, site, FS)
    }

    fn in_a_call_to(home: &Home, site: &Site, server: &[&str]) -> Self {
        let run = Self::start(home, &mut start(home, site, &[], server));
        wait_until("the call's start", || home.exists("project/count") && home.read("project/count") == "x");
        run
    }

    fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    fn end(&mut self) -> Option<i32> {
        wait_for("the run's end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn ctrl_c_lets_the_call_finish_and_stops_before_the_next_step() {
    let (home, site) = (Home::create(), endpoint([slow_call(), says("ok")]));
    let mut run = Foreground::in_a_call(&home, &site);
    resume(&home, &[]).assert_failure("another mcp-agent is driving");
    run.signal(Signal::SIGINT);
    wait_until("the notice", || home.read("log").contains("stopping"));
    home.write("project/go", "");
    assert_eq!((run.end(), site.seen().len()), (Some(130), 1));
    assert_contains(&home.read("log"), &format!("mcp-agent resume {}\n", run_id(&home)));
    resume(&home, &[]).assert_success();
    assert_contains(&told(&site, "tool")[0], r#""exit":0"#);
    assert_eq!(home.read("project/count"), "x");
}

#[test]
fn a_signal_does_not_wait_for_the_model() {
    let (home, site) = (Home::create(), Site::start(|_, mut socket| socket.read(&mut [0]).map(drop)));
    let mut run = Foreground::start(&home, &mut start(&home, &site, &[], FS));
    wait_until("the request", || !site.seen().is_empty());
    run.signal(Signal::SIGTERM);
    assert_eq!((run.end(), story(&home)), (Some(130), "task tools interrupted".into()));
}

#[test]
fn after_a_crash_a_call_is_repeated_only_when_asked() {
    let (home, site) = (Home::create(), endpoint([slow_call(), says("ok")]));
    let mut run = Foreground::in_a_call(&home, &site);
    let servers = Process::with_id(run.0.id()).unwrap().descendants();
    run.signal(Signal::SIGKILL);
    run.end();
    servers.iter().for_each(Process::wait_until_gone);
    home.write("project/go", "");
    assert_stops(&resume(&home, &[]), 3, "may have run already: exec");
    assert_eq!(home.read("project/count"), "x");
    resume(&home, &["--repeat"]).assert_success();
    assert_eq!(home.read("project/count"), "xx");
}

#[test]
fn a_skipped_call_is_not_repeated_by_the_model_either() {
    let (home, site) = (Home::create(), endpoint([slow_call(), slow_call(), says("ok")]));
    let mut run = Foreground::in_a_call(&home, &site);
    run.signal(Signal::SIGINT);
    wait_until("the notice", || home.read("log").contains("stopping"));
    run.signal(Signal::SIGINT);
    assert_eq!(run.end(), None);
    assert_stops(&resume(&home, &["--skip"]), 3, "may have run already");
    assert_contains(&told(&site, "tool")[0], "may or may not");
    resume(&home, &["--skip"]).assert_success();
    assert_eq!(home.read("project/count"), "x");
}

#[test]
fn a_server_that_dies_in_a_call_leaves_it_in_doubt() {
    let broker = ["mcp-multibroker", "--list-wait", "50", "fs", "stdio:mcp-fs --auto-allow '*' project"];
    for (server, tool) in [(FS, "exec"), (&broker, "fs_exec")] {
        let (home, site) = (Home::create(), endpoint([slow_call_of(tool)]));
        let mut run = Foreground::in_a_call_to(&home, &site, server);
        let below = Process::with_id(run.0.id()).unwrap().descendants();
        below.iter().find(|process| process.argv[0] == "mcp-fs").unwrap().signal(Signal::SIGKILL);
        assert_eq!(run.end(), Some(3));
        assert_contains(&home.read("log"), "--repeat");
    }
}

#[test]
fn a_journal_cut_at_any_line_resumes_without_doing_anything_twice() {
    let home = Home::create();
    let site = Site::answering(|seen| match String::from_utf8_lossy(&seen.body).contains("tool_call_id") {
        true => says("ok"),
        false => calls("file-write", json!({"path": "a", "text": "x"})),
    });
    start(&home, &site, &[], FS).run().assert_success();
    let file = home.state_dir().join(format!("agent/{}.jsonl", run_id(&home)));
    let whole = home.read(&file);
    let sent = whole.find("step.tool_started").unwrap();
    for (end, _) in whole.match_indices('\n').take(whole.lines().count() - 1) {
        home.sh("rm -f a");
        home.write(&file, &whole[..end + 20]);
        let mut resumed = resume(&home, &[]);
        if resumed.status.code() == Some(3) {
            resumed = resume(&home, &["--skip"]);
        }
        assert_eq!((&*resumed.assert_success().stdout, home.exists("project/a")), ("ok\n", end < sent), "{end}");
        assert!(story(&home).ends_with("completed"));
    }
}

#[test]
fn a_damaged_or_newer_journal_is_named_and_left_alone() {
    let (home, site) = (Home::create(), endpoint([]));
    start(&home, &site, &[], FS).run().assert_failure("the script has ended");
    let file = home.state_dir().join(format!("agent/{}.jsonl", run_id(&home)));
    let whole = home.read(&file);
    resume(&home, &["--repeat"]).assert_failure("no call of this run has an unknown outcome");
    for (old, new, message) in [
        ("tools.listed", "tools.lost", ".jsonl:2: this line is damaged"),
        (r#""seq":2"#, r#""seq":3"#, "a line before it is missing"),
        (r#""version":1"#, r#""version":2"#, "newer mcp-agent"),
    ] {
        home.write(&file, whole.replace(old, new));
        resume(&home, &[]).assert_failure(message);
        assert_eq!(home.read(&file), whole.replace(old, new));
    }
}
