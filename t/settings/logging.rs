//! The activity log.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{Home, Revision, Session, assert_contains, assert_lacks, json, wait_for};

#[test]
fn each_call_and_failure_gets_one_short_harmless_line() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--name", "code"]);
    fs.call("file-read", json!({"path": format!("\u{1B}[2J\n{}", "x".repeat(200))}));
    let log = fs.wait_for_stderr("file-read failed: ");
    assert_contains(&log, &format!(" mcp-fs/code[{}] file-read path=\\u{{1B}}[2J\\u{{A}}xxx", fs.process().id));
    assert_lacks(&log, "\u{1B}");
    let stamp: String = log.chars().take(15).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    assert_eq!((stamp.as_str(), log.lines().count()), ("00 00:00:00.00 ", 3));
}

#[test]
fn quiet_leaves_only_warnings() {
    let home = Home::create();
    let by_variable = home.fs_command(&["missing"]).env("PERL_ANYEVENT_LOG", "filter=warn").open();
    for mut fs in [home.fs_with(&["--quiet", "missing"]), by_variable] {
        fs.call("workdirs", json!({})).assert_ok();
        fs.close_stdin_and_wait();
        assert_contains(&fs.stderr(), "missing is unavailable");
        assert_eq!(fs.stderr().lines().count(), 1);
    }
}

#[test]
fn the_log_can_go_to_a_file() {
    let home = Home::create();
    let mut fs = home.fs_command(&[]).env("PERL_ANYEVENT_LOG", format!("log=file={}", home.absolute("log"))).open();
    fs.call("workdirs", json!({})).assert_ok();
    fs.close_stdin_and_wait();
    assert_contains(&home.read("log"), "] workdirs\n");
    assert_eq!(fs.stderr(), "");
}

#[test]
fn a_client_that_never_reads_the_log_is_served_all_the_same() {
    let home = Home::create();
    let mut command = home.fs_command(&[]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    let replies = std::thread::spawn(move || output.lines().count());
    let mut send = |id, method, params| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).unwrap();
    };
    send(0, "initialize", json!({"protocolVersion": "2025-11-25"}));
    (1..=1000).for_each(|id| send(id, "tools/call", json!({"name": "stat", "arguments": {"x".repeat(60): 1}})));
    drop(input);
    assert!(wait_for("the server to end", || server.try_wait().unwrap()).success());
    assert_eq!(replies.join().unwrap(), 1001);
}

trait Open {
    fn open(&mut self) -> Session;
}

impl Open for std::process::Command {
    fn open(&mut self) -> Session {
        Session::open(self, Revision::V2025_11)
    }
}

#[test]
fn the_client_gets_its_answer_when_nobody_reads_the_log() {
    let closed_pipe = "mkfifo log; exec 3<>log 4>log 3<&-";
    let tools = Home::create().sh(&format!("{closed_pipe}; anyevent-mcp tools -- mcp-ask-user --stdio 2>&4"));
    assert!(tools.contains("ask-form"), "{tools}");
}
