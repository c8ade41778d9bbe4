//! Runs other topics' tests once more, with every mcp-fs of theirs in remote mode.

use std::env;
use std::process::Command;

use crate::support::assert_lacks;
use crate::support::sshd::EVERYTHING_REMOTE;

/// Each of those tests has its own deadlines.
#[track_caller]
fn assert_pass_over_ssh(selection: &[&str]) {
    let mut tests = Command::new(env::current_exe().unwrap());
    let output = tests.args(selection).args(["--skip", "remote::"]).env(EVERYTHING_REMOTE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert_lacks(&report, "ok. 0 passed");
}

#[test]
fn the_file_tool_tests_pass() {
    need_ssh!();
    assert_pass_over_ssh(&["files::", "--skip", "own_files::"]);
}

#[test]
fn the_command_tests_pass() {
    need_ssh!();
    assert_pass_over_ssh(&["commands::", "--skip", "exec_cmd"]);
}

#[test]
fn the_tests_of_jobs_and_single_hosts_pass() {
    need_ssh!();
    // Those of names replace the resolver of the process that they start, which is not the one that dials.
    assert_pass_over_ssh(&["jobs::", "hosts::", "--skip", "exec_cmd", "--skip", "hosts::names::"]);
}
