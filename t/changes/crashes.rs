//! Kills at every step of a change. strace stops a process after its Nth call of a kind, and the test kills it there.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Child, Stdio};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::Signal;

use super::{change, listing, operate, sample, stage, state, write};
use crate::support::{Home, Process, Session, Value, assert_contains, json, wait_until};

/// Every system call by which we change a file.
const CALLS: &str =
    "pwrite64,ftruncate,?renameat,renameat2,linkat,unlinkat,mkdirat,symlinkat,fchmod,fdatasync,?symlink,?unlink";
const SCRIPT: &str = "echo three >>a; rm -r src/deep run; mkdir -m 755 run; ln -s a run/link; chmod 700 bytes";

/// Which process is stopped, and which is killed.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Victim {
    Worker,
    ServerWhileWorkerIsAtIt,
    Server,
}

/// A tool and its arguments.
type Request = (&'static str, Value);

struct Tracer<'a>(&'a Home, Child, Vec<Process>);

impl<'a> Tracer<'a> {
    fn attach(home: &'a Home, fs: &Session, victim: Victim, stop: Option<(&str, usize)>) -> Self {
        let is_worker = |process: &Process| process.argv.first().is_some_and(|name| !name.ends_with("bwrap"));
        let traced = match victim {
            Victim::Server => vec![fs.process()],
            _ => fs.process().descendants().into_iter().filter(is_worker).collect(),
        };
        let mut strace = home.command("strace", &["-f", "-o", "trace", "-e", &format!("trace={CALLS}")]);
        strace.args(stop.map(|(call, number)| format!("--inject={call}:signal=STOP:when={number}")));
        strace.args(traced.iter().map(|process| format!("-p{}", process.id)));
        let messages = std::fs::File::create(home.path("attached")).unwrap();
        let child = strace.stdin(Stdio::null()).stderr(messages).spawn().unwrap();
        wait_until("strace to attach", || home.read("attached").matches(" attached").count() >= traced.len());
        Self(home, child, traced)
    }

    /// How often the busiest thread made each call.
    fn counts(&self) -> BTreeMap<String, usize> {
        let (trace, mut by_thread) = (self.0.read("trace"), BTreeMap::new());
        for (start, _) in trace.lines().filter_map(|line| line.split_once('(')) {
            let (thread, call) = start.split_once(' ').unwrap();
            *by_thread.entry((call.trim().to_owned(), thread.to_owned())).or_insert(0) += 1;
        }
        let mut counts = BTreeMap::new();
        for ((call, _), count) in by_thread.into_iter().filter(|((call, _), _)| CALLS.contains(call.as_str())) {
            let most = counts.entry(call).or_insert(0);
            *most = count.max(*most);
        }
        counts
    }
}

impl Drop for Tracer<'_> {
    fn drop(&mut self) {
        let _ = self.1.kill();
        let _ = self.1.wait();
    }
}

/// A server whose worker for writing runs, and the request that `prepare` makes ready.
fn set_up(prepare: &dyn Fn(&mut Session) -> Request) -> (Home, Session, Request) {
    let home = sample();
    let mut fs = home.fs();
    write(&mut fs, "warm", "");
    let request = prepare(&mut fs);
    (home, fs, request)
}

/// Makes the call, and kills the victim after the Nth system call of a kind. Returns a running server.
fn interrupt(
    home: &Home,
    mut fs: Session,
    (tool, arguments): Request,
    victim: Victim,
    stop: (&str, usize),
) -> (Session, String) {
    let tracer = Tracer::attach(home, &fs, victim, Some(stop));
    let call = fs.begin_call(tool, arguments);
    wait_until(&format!("a stop at {stop:?}"), || home.read("trace").contains("stopped by SIGSTOP"));
    if victim != Victim::Worker {
        fs.signal(Signal::SIGKILL);
    }
    // A stopped worker cannot see that its server has gone.
    tracer.2.iter().for_each(|process| process.signal(Signal::SIGKILL));
    drop(tracer);
    if victim == Victim::Worker {
        let said = fs.reply(call).error_text();
        return (fs, said);
    }
    fs.wait();
    let mut fs = home.fs();
    // Even the first command sees the tree only after the recovery.
    let seen = fs.call("exec", json!({"argv": ["ls", "-AR"]})).object();
    fs.call("stat", json!({"paths": ["a"]})).assert_ok();
    let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<BTreeSet<_>>();
    assert_eq!(words(seen["stdout"].as_str().unwrap()), words(&home.sh("ls -AR")), "{victim:?} at {stop:?}");
    (fs, String::new())
}

/// After each kill the tree is as before or as after, the server says which, and the other can still be had.
fn kill_at_every_step(victim: Victim, prepare: &dyn Fn(&mut Session) -> Request) {
    let (home, mut fs, (tool, arguments)) = set_up(prepare);
    let (before, tracer) = (home.snapshot("project"), Tracer::attach(&home, &fs, victim, None));
    fs.call(tool, arguments).assert_ok();
    let (after, counts) = (home.snapshot("project"), tracer.counts());
    assert!(before != after && counts.len() >= 2, "{counts:?}");
    drop(tracer);

    for stop in counts.iter().flat_map(|(call, count)| (1..=*count).map(|number| (call.as_str(), number))) {
        let (home, fs, request) = set_up(prepare);
        let (mut fs, said) = interrupt(&home, fs, request.clone(), victim, stop);
        let (found, listed) = (home.snapshot("project"), listing(&mut fs));
        let context = format!("{victim:?} at {stop:?}: {said}\n{listed}");
        assert!(found == before || found == after, "{:?} differ; {context}", found.changes_since(&before));
        assert_eq!(said.contains("had been made"), victim == Victim::Worker && found == after, "{context}");
        if found == before {
            fs.call(request.0, request.1).assert_ok();
            assert_eq!(home.snapshot("project"), after, "{context}");
        } else if request.1["operation"] == "undo" {
            assert_eq!(state(&mut fs, request.1["id"].as_str().unwrap()), "undone", "{context}");
        } else {
            operate(&mut fs, "undo", listed.split('\t').next().unwrap()).assert_ok();
            assert_eq!(home.snapshot("project"), before, "{context}");
        }
    }
}

fn applying(fs: &mut Session) -> Request {
    ("change-op", json!({"id": stage(fs, SCRIPT), "operation": "apply"}))
}

macro_rules! need_strace {
    () => {
        need_level_1!();
        need_programs!("strace");
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        if !crate::support::is_root() && !matches!(scope.trim(), "" | "0") {
            skip!("strace may not attach to a running process");
        }
    };
}

#[test]
fn a_server_killed_at_any_step_of_an_apply_leaves_all_or_nothing() {
    need_strace!();
    need_overlays!();
    kill_at_every_step(Victim::ServerWhileWorkerIsAtIt, &applying);
}

#[test]
fn a_server_killed_in_its_own_part_of_an_apply_leaves_all_or_nothing() {
    need_strace!();
    need_overlays!();
    kill_at_every_step(Victim::Server, &applying);
}

#[test]
fn a_server_killed_at_any_step_of_an_undo_leaves_all_or_nothing() {
    need_strace!();
    kill_at_every_step(Victim::ServerWhileWorkerIsAtIt, &|fs| {
        let id = change(fs, "path-op", json!({"path": "src/deep", "rmdir": true, "recursive": true, "symlink": "a"}));
        ("change-op", json!({"id": id, "operation": "undo"}))
    });
}

#[test]
fn a_worker_killed_between_the_steps_of_a_path_op_leaves_nothing_displaced() {
    need_strace!();
    for arguments in [
        json!({"path": "src", "rmdir": true, "recursive": true, "mkdir": "0750"}),
        json!({"path": "a", "truncate": 2, "copy": "x/b", "rename": "c"}),
    ] {
        kill_at_every_step(Victim::Worker, &|_| ("path-op", arguments.clone()));
    }
}

#[test]
fn a_kill_at_any_step_of_a_write_leaves_the_old_file_or_the_new() {
    need_strace!();
    for (victim, path) in [(Victim::ServerWhileWorkerIsAtIt, "a"), (Victim::Worker, "x/new")] {
        kill_at_every_step(victim, &|_| ("file-write", json!({"path": path, "text": "new"})));
    }
}

#[test]
fn what_is_written_between_a_crash_and_the_recovery_stays() {
    need_strace!();
    need_overlays!();
    let (home, mut fs, (tool, arguments)) =
        set_up(&|fs| ("change-op", json!({"id": stage(fs, "echo 1 >a; echo 2 >b"), "operation": "apply"})));
    let tracer = Tracer::attach(&home, &fs, Victim::Worker, Some(("renameat2", 2)));
    fs.begin_call(tool, arguments);
    wait_until("the first file to be in place", || home.read("trace").contains("stopped by SIGSTOP"));
    fs.kill();
    tracer.2.iter().for_each(|process| process.signal(Signal::SIGKILL));
    drop(tracer);
    // The disk's clock is coarse.
    home.sh("echo mine >>a && touch -d '1 minute' a");

    let listed = home.run("anyevent-mcp", &["changes"]).assert_success().stdout.clone();
    assert_contains(&listed, "taken back except for a: it has been written to since");
    assert_eq!((home.read("project/a"), home.exists("project/b")), ("1\nmine\n".into(), false));
    let aside = listed.split("what it held is in ").nth(1).unwrap().split(".tmp").next().unwrap();
    assert_eq!(home.read(format!("project/{aside}.tmp")), "one\ntwo\n");
}

/// Whether `server` has a segment of the log open, and has it locked if that is asked for.
fn has_segment(server: &Session, locked: bool) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", server.process().id)).unwrap();
    descriptors.flatten().any(|entry| {
        let facts = entry.path().to_string_lossy().replace("/fd/", "/fdinfo/");
        std::fs::read_link(entry.path()).is_ok_and(|path| path.extension() == Some("open".as_ref()))
            && (!locked || std::fs::read_to_string(facts).is_ok_and(|facts| facts.contains("lock:")))
    })
}

#[test]
fn a_server_that_starts_during_a_recovery_waits_for_it_or_takes_it_over() {
    need_strace!();
    need_overlays!();
    for fate in [Signal::SIGCONT, Signal::SIGKILL] {
        let (home, mut fs, (tool, arguments)) =
            set_up(&|fs| ("change-op", json!({"id": stage(fs, "echo 1 >a; echo 2 >b"), "operation": "apply"})));
        let tracer = Tracer::attach(&home, &fs, Victim::Worker, Some(("renameat2", 2)));
        fs.begin_call(tool, arguments);
        wait_until("the first file to be in place", || home.read("trace").contains("stopped by SIGSTOP"));
        let logs = std::fs::read_dir(home.state_dir().join("changes")).unwrap().flatten().map(|entry| entry.path());
        let logs: Vec<_> = logs.filter(|path| path.extension() == Some("open".as_ref())).collect();
        fs.kill();
        tracer.2.iter().for_each(|process| process.signal(Signal::SIGKILL));
        drop(tracer);
        // A recovery cannot get past its start while a worker lives.
        let worker = pose_as_worker(&logs[0]);

        let mut first = home.fs();
        first.begin_call("stat", json!({"paths": ["a"]}));
        wait_until("the recovery to begin", || has_segment(&first, true));
        first.signal(Signal::SIGSTOP);
        drop(worker);
        let mut second = home.fs();
        let read = second.begin_call("file-read", json!({"path": "a"}));
        wait_until("the second server to wait", || has_segment(&second, false));
        assert_eq!(home.read("project/a"), "1\n");
        first.signal(fate);
        assert_eq!(second.reply(read).object()["text"], "one\ntwo\n", "{fate}");
    }
}

/// Takes the lock that a worker has on a segment, until the file is dropped.
fn pose_as_worker(segment: &std::path::Path) -> std::fs::File {
    let file = std::fs::File::options().write(true).open(segment).unwrap();
    let lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 1, l_len: 1, l_pid: 0 };
    wait_until("the worker to end", || fcntl(&file, FcntlArg::F_OFD_SETLK(&lock)).is_ok());
    file
}

#[test]
fn new_content_is_ordered_before_its_name_for_a_power_cut() {
    need_strace!();
    let (home, mut fs, (tool, arguments)) = set_up(&|_| ("file-write", json!({"path": "a", "text": "new"})));
    let _tracer = Tracer::attach(&home, &fs, Victim::Worker, None);
    fs.call(tool, arguments).assert_ok();
    let trace = home.read("trace");
    let (earlier, rename) = trace.split_once("renameat").unwrap();
    let orders_by_itself = matches!(home.sh("stat -fc %T .").trim(), "ext2/ext3" | "btrfs" | "tmpfs");
    assert!(earlier.contains("fdatasync") || (orders_by_itself && !rename.contains("EXCHANGE")), "{trace}");
}
