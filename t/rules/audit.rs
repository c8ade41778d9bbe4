//! What the audit trail holds, and that nothing changes without it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::fcntl::{Flock, FlockArg};
use sha2::{Digest, Sha256};

use super::{project, read, write};
use crate::support::{Home, Value, assert_lacks, json, wait_until};

fn column(home: &Home, field: &str) -> Vec<Value> {
    home.audit().iter().map(|record| record[field].clone()).collect()
}

/// Checks numbers and hashes across the files, oldest first, and returns how many records there are.
fn chain_length(home: &Home) -> usize {
    let files = (1..=8).rev().map(|age| format!("audit.{age}.jsonl")).chain(["audit.jsonl".into()]);
    let text: String = files.filter_map(|name| fs::read_to_string(home.state_dir().join(name)).ok()).collect();
    let mut previous = String::new();
    for (line, number) in text.lines().zip(1..) {
        let record: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&record["seq"], &record["prev"]), (&json!(number), &json!(previous)));
        previous = format!("{:x}", Sha256::digest(line));
    }
    text.lines().count()
}

#[test]
fn each_decision_is_recorded_with_its_decider_and_outcome() {
    let home = project();
    let mut fs = home.fs_with(&["--name", "code", "--auto-deny", "list"]);
    read(&mut fs, "a.txt").assert_ok();
    assert!(read(&mut fs, "missing").is_error());
    fs.call("list", json!({})).assert_tool_error("Permission denied");
    write(&mut fs, "a.txt").assert_ok();
    assert_eq!(column(&home, "outcome"), ["ok", "error", "denied", "started", "ok"]);
    assert_eq!(column(&home, "decision"), ["allow", "allow", "deny", "allow", "allow"]);
    let expected = json!({
        "v": 1, "program": "mcp-fs", "instance": "code", "user": null, "tool": "file-write", "action": "write",
        "grants": ["workdir-write"], "decided_by": "automatic rule --auto-allow *", "paths": [home.absolute("project/a.txt")],
    });
    let last = home.audit().pop().unwrap();
    expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&last[field], value, "{field}"));
    assert!(last["time"].as_str().unwrap().ends_with('Z'));
    assert_eq!(fs::metadata(home.state_dir()).unwrap().mode() & 0o777, 0o700);
    assert_eq!(fs::metadata(home.state_dir().join("audit.jsonl")).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn contents_input_and_variables_reach_neither_trail_nor_log() {
    let home = project();
    let mut fs = home.fs();
    fs.call("file-write", json!({"path": "b", "text": "hunter2"})).assert_ok();
    read(&mut fs, "b").assert_ok();
    fs.call("exec", json!({"argv": ["cat"], "stdin": "hunter2", "env": {"KEY": "hunter2"}})).assert_ok();
    assert_eq!(home.audit().pop().unwrap()["command"], json!(["cat"]));
    assert_lacks(&home.read(home.state_dir().join("audit.jsonl")), "hunter2");
    assert_lacks(&fs.wait_for_stderr("exec argv="), "hunter2");
}

#[test]
fn a_command_is_recorded_before_it_runs_and_when_it_is_cancelled() {
    let home = project();
    let mut fs = home.fs();
    let script = "touch began; sleep 600";
    let id = fs.begin_call("exec", json!({"argv": ["sh", "-c", script], "sandbox_grants": ["workdir-write"]}));
    wait_until("the command", || home.exists("project/began"));
    assert_eq!(column(&home, "outcome"), ["started"]);
    fs.cancel(id);
    assert!(fs.close_stdin_and_wait().success());
    assert_eq!(column(&home, "outcome"), ["started", "cancelled"]);
}

#[test]
fn a_change_that_cannot_be_recorded_is_refused() {
    let home = project();
    home.mkdir(home.state_dir().join("audit.jsonl"));
    let mut fs = home.fs();
    write(&mut fs, "a.txt").assert_tool_error("cannot write the audit trail");
    assert_eq!(read(&mut fs, "a.txt").object()["text"], "old\n");
    fs.wait_for_stderr("cannot write the audit trail");
    fs::remove_dir(home.state_dir().join("audit.jsonl")).unwrap();
    write(&mut fs, "a.txt").assert_ok();
}

#[test]
fn servers_share_one_chain_across_rotations() {
    let home = project();
    home.settings("audit_rotate_bytes = 16000\n");
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let mut fs = home.fs();
                (0..40).for_each(|_| assert!(!read(&mut fs, "a.txt").is_error()));
            });
        }
    });
    assert!(home.exists(home.state_dir().join("audit.3.jsonl")));
    assert_eq!(chain_length(&home), 160);
}

#[test]
fn a_writer_killed_between_record_and_head_does_not_break_the_chain() {
    let home = project();
    let mut fs = home.fs();
    read(&mut fs, "a.txt").assert_ok();
    let stale_head = home.read(home.state_dir().join("audit.head"));
    read(&mut fs, "a.txt").assert_ok();
    home.write(home.state_dir().join("audit.head"), stale_head);
    read(&mut fs, "a.txt").assert_ok();
    assert_eq!(chain_length(&home), 3);
}

#[test]
fn the_trail_can_be_turned_off() {
    let home = project();
    write(&mut home.fs_with(&["--set", "audit=false"]), "a.txt").assert_ok();
    assert_eq!(home.audit().len(), 0);
}

#[test]
fn a_huge_command_is_recorded_in_part_with_digests_of_the_rest() {
    let home = project();
    let mut argv = vec!["true".to_owned(), "é".repeat(50_000), "--after".into()];
    argv.extend((0..20_000).map(|number| format!("\u{1}{number}")));
    home.fs_with(&["--auto-deny", "exec"]).call("exec", json!({"argv": argv})).assert_tool_error("Permission denied");
    let record = home.audit().pop().unwrap();
    let command = record["command"].as_array().unwrap();
    let start = format!("{}[cut: 67232 bytes, SHA-256 {:x}]", &argv[1][..32768], Sha256::digest(&argv[1][32768..]));
    assert_eq!(command[..4], ["true", &start, "--after", &argv[3]]);
    let rest = &argv[command.len() - 1..];
    let mark = format!("[cut: {} items, SHA-256 {:x}]", rest.len(), Sha256::digest(json!(rest).to_string()));
    assert_eq!(command[command.len() - 1], mark);
    assert!(record.to_string().len() < 130 << 10);
    assert_eq!(chain_length(&home), 1);
}

#[test]
fn a_change_is_refused_while_another_process_keeps_the_trail_locked() {
    need_level_1!();
    let home = project();
    let mut fs = home.fs();
    write(&mut fs, "b.txt").assert_ok();
    let head = fs::File::open(home.state_dir().join("audit.head")).unwrap();
    let held = Flock::lock(head, FlockArg::LockExclusive).unwrap();
    write(&mut fs, "a.txt").assert_tool_error("another process keeps it locked");
    assert_eq!(home.read("project/a.txt"), "old\n");
    drop(held);
    write(&mut fs, "a.txt").assert_ok();
}
