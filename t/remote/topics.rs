//! Runs other topics' tests once more, with every mcp-fs of theirs in remote mode.

use std::env;
use std::process::Command;

use crate::support::assert_contains;
use crate::support::sshd::EVERYTHING_REMOTE;

/// The report of this very program. Each of its tests has its own deadlines.
#[track_caller]
fn run_tests(arguments: &[&str]) -> String {
    let output =
        Command::new(env::current_exe().unwrap()).args(arguments).env(EVERYTHING_REMOTE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    report
}

/// Leaves out the tests whose names contain one of `but`. The harness's own filter would match other topics too.
#[track_caller]
fn assert_pass_over_ssh(topic: &str, but: &[&str]) {
    let listing = run_tests(&["--list"]);
    let names = listing.lines().filter_map(|line| line.strip_suffix(": test"));
    let mut names: Vec<_> = names.filter(|name| name.split("::").next() == Some(topic)).collect();
    names.retain(|name| !but.iter().any(|part| name.contains(part)));
    assert!(!names.is_empty());
    assert_contains(&run_tests(&[&["--exact"], &names[..]].concat()), &format!("ok. {} passed", names.len()));
}

#[test]
fn the_file_tool_tests_pass() {
    need_ssh!();
    assert_pass_over_ssh("files", &[]);
}

#[test]
fn the_tests_of_changes_pass() {
    need_ssh!();
    // Crashes and full disks are staged around a local server. Random sequences make the same calls many times.
    assert_pass_over_ssh("changes", &["::crashes::", "::disks::", "::random::"]);
}

#[test]
fn the_command_tests_pass() {
    need_ssh!();
    // Projects spend their time in compilers.
    assert_pass_over_ssh("commands", &["exec_cmd", "::projects::"]);
}

#[test]
fn the_tests_of_jobs_pass() {
    need_ssh!();
    assert_pass_over_ssh("jobs", &["exec_cmd"]);
}

#[test]
fn the_tests_of_single_hosts_pass() {
    need_ssh!();
    // Those of names replace the resolver of the process that they start, which is not the one that dials.
    assert_pass_over_ssh("hosts", &["exec_cmd", "::names::"]);
}
