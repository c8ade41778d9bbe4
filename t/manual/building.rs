//! The examples for developers and packagers.

use std::fs;
use std::process::Command;

use super::*;

/// Runs commands in the checkout, as a developer at level 0 would.
#[track_caller]
fn follow(commands: &str) -> String {
    in_checkout(Command::new("sh").args(["-ec", commands]).env_remove("PERL_ANYEVENT_MCP_TESTS"))
}

/// Runs an example in a fresh clone, with a scratch home for our programs' files.
#[track_caller]
fn follow_in_clone(example: &Example) -> String {
    let home = Home::create();
    commit_checkout(&home, &home.path("origin"));
    home.sh("git clone -q ../origin .");
    let top = home.dir().display().to_string();
    follow(&format!(
        "unset CARGO_TARGET_DIR ANYEVENT_MCP_NO_SKIPS
        export XDG_CONFIG_HOME='{top}/config' XDG_STATE_HOME='{top}/state'
        cd '{top}/project'
        {}",
        &**example
    ))
}

#[test]
fn the_tutorial_builds_a_server_that_takes_a_note() {
    need_level_2!();
    assert_contains(&follow_in_clone(&Example::at("library.md#a-whole-server 2")), "Noted.");
}

#[test]
fn the_commands_of_the_test_levels_are_the_readmes_and_the_one_that_ci_runs() {
    let without_comment = |line: Example| line.split('#').next().unwrap().trim().to_owned();
    let [level_0, level_1] = Example::at("testing.md").commands().map(without_comment);
    let [_, in_readme] = Example::at("README.md").commands().map(without_comment);
    assert_eq!(level_0, in_readme);
    assert!(fs::read_to_string(repository().join(".ci/run")).unwrap().ends_with(&format!("\nstep env {level_1}\n")));
}

#[test]
fn a_fresh_clone_shows_the_demo_and_passes_its_tests() {
    need_level_2!();
    let output = follow_in_clone(&Example::at("README.md"));
    ["== The audit trail", "Result: PASS"].iter().for_each(|part| assert_contains(&output, part));
}

#[test]
fn the_benchmark_prints_the_rows_that_are_asked_for() {
    need_level_2!();
    let [all, some, profiled] = Example::at("testing.md#benchmarks").commands().map(|command| follow(&command));
    println!("{all}");
    let rows =
        |table: &str| ["read/small", "grep/large", "exec", "size"].map(|row| table.contains(&format!("| {row}")));
    assert_eq!(
        [rows(&all), rows(&some), rows(&profiled)],
        [[true; 4], [true, true, false, false], [false, false, true, false]]
    );
}

#[test]
fn the_benchmark_of_mcp_context_measures_its_recall() {
    need_level_2!();
    let commands = Example::at("mcp-context.md#benchmark").with("/path/to/a/clone", ".");
    assert_contains(&follow(&commands), "Recall at 10");
}

#[test]
fn the_test_that_is_shown_is_the_next_one() {
    let source = fs::read_to_string(repository().join(file!())).unwrap();
    assert_contains(&source, &Example::at("testing.md#writing-a-test"));
}

#[test]
fn a_denied_write_changes_nothing() {
    let home = Home::create();
    home.write("project/a.txt", "old\n");
    let mut fs = home.fs_with(&["--auto-deny", "file-write"]);
    fs.call("file-write", json!({"path": "a.txt", "text": "new\n"})).assert_tool_error("Permission denied");
    assert_eq!(home.read("project/a.txt"), "old\n");
}
