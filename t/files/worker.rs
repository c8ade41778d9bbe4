//! The life of the warm workers.

use std::fs::{self, File};

use nix::fcntl::{Flock, FlockArg};
use nix::sys::signal::Signal;

use super::{names, project};
use crate::support::{Home, Process, Session, json, wait_for, wait_until};

/// The server's own executable, wherever it runs below the server.
fn workers(fs: &Session) -> Vec<Process> {
    let is_sandbox = |process: &Process| process.argv.first().is_none_or(|name| name.ends_with("bwrap"));
    fs.process().descendants().into_iter().filter(|process| !is_sandbox(process)).collect()
}

fn has_open(process: &Process, name: &str) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten();
    descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|path| path.ends_with(name))
}

fn is_stopped(process: &Process) -> bool {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id)).into_iter().flatten().flatten();
    threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok()).all(|stat| stat.contains(") T "))
}

/// Starts a write to `held` that waits, in its worker, until the returned lock is dropped.
fn stuck_write(home: &Home, fs: &mut Session) -> (u64, Process, Flock<File>) {
    let lock = Flock::lock(File::open(home.path("project/held")).unwrap(), FlockArg::LockExclusive).unwrap();
    let id = fs.begin_call("file-write", json!({"path": "held", "text": "late", "append": true}));
    let worker = wait_for("a worker to open the file", || workers(fs).into_iter().find(|w| has_open(w, "held")));
    (id, worker, lock)
}

#[test]
fn alternating_reads_and_writes_keep_their_workers() {
    let home = project(&[]);
    let mut fs = home.fs();
    let mut round = |text: &str| {
        fs.call("file-write", json!({"path": "a", "text": text})).assert_ok();
        assert_eq!(fs.call("file-read", json!({"path": "a"})).object()["text"], text);
        let mut ids: Vec<_> = workers(&fs).iter().map(|worker| worker.id).collect();
        ids.sort_unstable();
        ids
    };
    let first = round("1");
    assert_eq!((first.len(), round("2"), round("3")), (2, first.clone(), first));
}

#[test]
fn only_a_few_workers_are_kept() {
    let home = project(&[]);
    let workdirs: Vec<_> = (0..9).map(|n| format!("w{n}")).collect();
    workdirs.iter().for_each(|name| home.write(format!("{name}/{name}"), ""));
    let options = ["--stdio", "--auto-allow", "*"].into_iter().chain(workdirs.iter().map(String::as_str));
    let mut fs = home.spawn("mcp-fs", &options.collect::<Vec<_>>());
    for name in &workdirs {
        assert_eq!(names(&mut fs, "list", json!({"workdir": name})), [name.as_str()]);
    }
    wait_until("the oldest workers to end", || workers(&fs).len() <= 6);
}

#[test]
fn a_slow_call_delays_no_other_in_the_same_worker() {
    let home = project(&[("held", "")]);
    let mut fs = home.fs();
    let (id, _, lock) = stuck_write(&home, &mut fs);
    fs.call("file-write", json!({"path": "other", "text": "x"})).assert_ok();
    assert_eq!(home.read("project/held"), "");
    drop(lock);
    fs.reply(id).assert_ok();
    assert_eq!(home.read("project/held"), "late");
}

#[test]
fn a_cancelled_change_never_runs_late() {
    let home = project(&[("held", "")]);
    let mut fs = home.fs();
    let (id, worker, lock) = stuck_write(&home, &mut fs);
    fs.cancel(id);
    wait_until("the worker to let go", || !has_open(&worker, "held"));
    drop(lock);
    fs.call("file-write", json!({"path": "held", "text": "next", "append": true})).assert_ok();
    assert_eq!(home.read("project/held"), "next");
    assert!(worker.is_alive());
}

#[test]
fn a_worker_that_dies_in_a_call_fails_it_and_it_is_not_repeated() {
    let home = project(&[("held", "")]);
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    let (id, worker, lock) = stuck_write(&home, &mut fs);
    worker.signal(Signal::SIGKILL);
    worker.wait_until_gone();
    drop(lock);
    fs.reply(id).assert_tool_error("worker ended").assert_tool_error("The files are unchanged").assert_in_doubt(false);
    assert_eq!(home.snapshot("project"), before);
    fs.call("file-write", json!({"path": "held", "text": "next"})).assert_ok();
}

#[test]
fn a_worker_that_died_idle_is_replaced_unnoticed() {
    let home = project(&[]);
    let mut fs = home.fs();
    for _ in 0..3 {
        fs.call("file-write", json!({"path": "log", "text": "x", "append": true})).assert_ok();
        for worker in workers(&fs) {
            worker.signal(Signal::SIGKILL);
            worker.wait_until_gone();
        }
    }
    assert_eq!(home.read("project/log"), "xxx");
}

#[test]
fn a_frozen_worker_costs_one_call_which_never_runs_late() {
    need_level_1!();
    let home = project(&[]);
    let mut fs = home.fs_with(&["--set", "call_wait=1"]);
    let append = |text| json!({"path": "log", "text": text, "append": true});
    fs.call("file-write", append("1")).assert_ok();
    let frozen = workers(&fs);
    frozen.iter().for_each(|worker| worker.signal(Signal::SIGSTOP));
    wait_until("every thread to stop", || frozen.iter().all(is_stopped));
    fs.call("file-write", append("2")).assert_tool_error("did not answer in time");
    frozen.iter().for_each(|worker| worker.signal(Signal::SIGCONT));
    fs.call("file-write", append("3")).assert_ok();
    assert_eq!(home.read("project/log"), "13");
}

#[test]
fn a_replaced_workdir_is_noticed() {
    let home = project(&[("old", "")]);
    let mut fs = home.fs();
    assert_eq!(names(&mut fs, "list", json!({})), ["old"]);
    fs.call("file-write", json!({"path": "old", "text": "x"})).assert_ok();
    fs::rename(home.path("project"), home.path("retired")).unwrap();
    home.write("project/fresh", "");
    fs.call("file-write", json!({"path": "written", "text": "x"})).assert_ok();
    assert_eq!(names(&mut fs, "list", json!({})), ["fresh", "written"]);
    assert!(!home.exists("retired/written"));
}

#[test]
fn workers_end_with_their_server() {
    let home = project(&[("held", "")]);
    let mut fs = home.fs();
    let (_, _, _lock) = stuck_write(&home, &mut fs);
    let processes = fs.process().descendants();
    fs.kill();
    processes.iter().for_each(Process::wait_until_gone);
    assert_eq!(home.read("project/held"), "");
}

#[test]
fn the_tools_work_without_a_sandbox_too() {
    let home = project(&[(".env", "secret")]);
    let mut fs = home.fs_with(&["--sandbox", "none", "--set", "hide.env=**/.env"]);
    fs.call("file-write", json!({"path": "a", "text": "x"})).assert_ok();
    assert_eq!(names(&mut fs, "list", json!({})), ["a"]);
}
