//! How a server rests and how it ends: nothing wakes it, and nothing outlives it.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::Gate;
use crate::support::{
    Home, Process, Revision, Run, Session, Value, assert_contains, assert_lacks, json, level, servers, wait_for,
    wait_until,
};

/// A session that has a worker and has run a command.
fn warmed_up(home: &Home) -> Session {
    let mut fs = home.fs();
    fs.call("file-write", json!({"path": "a.txt", "text": "x"})).assert_ok();
    fs.call("grep", json!({"pattern": "x"})).assert_ok();
    fs.call("exec", json!({"argv": ["true"]})).assert_ok();
    fs
}

#[test]
fn every_server_ends_quietly_on_empty_input() {
    let home = Home::create();
    for server in servers() {
        assert_eq!(home.server_command(server, &[]).run().assert_success().stdout, "");
    }
}

#[test]
fn requests_can_come_from_a_regular_file() {
    let home = Home::create();
    home.write("project/a.txt", "from a file");
    let call = json!({"name": "file-read", "arguments": {"path": "a.txt"}, "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
    let finished = home.fs_command(&[]).run_with_input(format!("{request}\n"));
    let reply: Value = serde_json::from_str(&finished.assert_success().stdout).unwrap();
    assert_eq!(reply["result"]["structuredContent"]["text"], "from a file");
}

#[test]
fn running_calls_finish_after_the_input_has_ended() {
    let home = Home::create();
    let (mut fs, gate) = (warmed_up(&home), Gate::new(&home, "gate"));
    let id = gate.enter(&mut fs);
    let descendants = fs.process().descendants();
    let last = fs.begin_call("file-read", json!({"path": "a.txt"}));
    fs.close_stdin();
    fs.reply(last).assert_ok();
    gate.open();
    assert_eq!(fs.reply(id).object()["exit"], 0);
    assert!(fs.wait().success() && gate.has_finished());
    descendants.iter().for_each(Process::wait_until_gone);
}

#[test]
fn a_signal_ends_the_server_its_calls_and_all_its_processes() {
    // Under nohup, the server inherits that hang-ups are ignored.
    let ends_on_hang_up = !Home::create().run("sh", &["-c", "kill -HUP $$; echo ignored"]).stdout.contains("ignored");
    let hang_up = ends_on_hang_up.then_some(Signal::SIGHUP);
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL].into_iter().chain(hang_up) {
        let home = Home::create();
        let (mut fs, gate) = (warmed_up(&home), Gate::new(&home, "gate"));
        gate.enter(&mut fs);
        let descendants = fs.process().descendants();
        assert!(descendants.len() >= 2, "expected a worker and a command: {descendants:?}");
        fs.signal(signal);
        fs.wait();
        descendants.iter().for_each(Process::wait_until_gone);
        assert_eq!(fs.remaining_messages(), [] as [Value; 0], "after {signal}");
        assert!(!gate.has_finished());
        assert_lacks(&fs.stderr(), "panicked");
    }
}

#[test]
fn a_signal_ends_a_server_that_is_stuck_in_a_write() {
    need_level_1!();
    let home = Home::create();
    let mut command = home.command("mcp-ask-user", &["--stdio"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // The reply repeats the ID, which no pipe holds.
    let ping = json!({"jsonrpc": "2.0", "id": "x".repeat(2 << 20), "method": "ping"}).to_string();
    writeln!(server.stdin.as_ref().unwrap(), "{ping}").unwrap();
    std::io::Read::read_exact(server.stdout.as_mut().unwrap(), &mut [0; 1000]).unwrap();
    Process::with_id(server.id()).unwrap().signal(Signal::SIGTERM);
    wait_until("the server's end", || server.try_wait().unwrap().is_some());
    assert_eq!(server.wait().unwrap().code(), Some(1));
}

#[test]
fn a_call_that_meets_an_ending_server_is_told_so() {
    let home = Home::create();
    let refusal = wait_for("a call that is read after the signal", || {
        let mut server = home.spawn("mcp-ask-user", &["--stdio"]);
        server.signal(Signal::SIGSTOP);
        (0..50).for_each(|_| _ = server.begin_call("meta-instructions", json!({})));
        server.signal(Signal::SIGTERM);
        server.signal(Signal::SIGCONT);
        server.wait();
        server.remaining_messages().into_iter().find_map(|reply| reply.get("error").cloned())
    });
    assert_contains(&refusal.to_string(), "told to end, so this call did not run");
}

#[test]
fn a_server_whose_output_nobody_reads_any_more_ends() {
    let home = Home::create();
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = home.fs_command(&[]);
    let mut server =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
    server.stdout = None;
    let mut id = 0;
    wait_until("the server's end", || {
        // Repeated, since another test's fork may hold the pipe open for a moment.
        id += 1;
        writeln!(server.stdin.as_ref().unwrap(), "{}", json!({"jsonrpc": "2.0", "id": id, "method": "ping"})).ok();
        server.try_wait().unwrap().is_some()
    });
    server.wait().unwrap();
    assert_lacks(&home.read(log.path()), "panicked");
}

#[test]
fn a_log_that_cannot_be_written_fails_no_call() {
    let home = Home::create();
    let script = "exec mcp-fs --stdio --auto-allow '*' project 2>/dev/full";
    let mut fs = Session::open(&mut home.command("sh", &["-c", script]), Revision::V2025_11);
    fs.call("file-write", json!({"path": "a.txt", "text": "x"})).assert_ok();
    fs.call("file-read", json!({"path": "missing"})).assert_tool_error("missing");
    assert!(fs.close_stdin_and_wait().success());
}

#[test]
fn an_idle_server_and_its_workers_do_not_wake() {
    let home = Home::create();
    let fs = warmed_up(&home);
    let server = fs.process();
    let activity = || server.descendants().iter().chain([&server]).map(Process::activity).collect::<Vec<_>>();
    // Start-up may still be settling, so this waits for a quiet spell. Polling at any shorter period never allows one.
    let spell = Duration::from_secs(if level() > 0 { 6 } else { 1 });
    let (mut since, mut seen) = (Instant::now(), activity());
    wait_for("a spell without a context switch", || {
        let now = activity();
        if now != seen {
            (since, seen) = (Instant::now(), now);
        }
        (since.elapsed() > spell).then_some(())
    });
    assert!(server.is_alive());
}
