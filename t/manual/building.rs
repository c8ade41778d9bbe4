//! The examples for developers and packagers.

use std::fs;
use std::process::Command;

use super::*;

/// What a line with `make` would run in the checkout.
#[track_caller]
fn recipes(line: &Example) -> String {
    let mut shell = line.with("make ", "make -n ").shell(&Home::create());
    shell.current_dir(repository()).run().assert_success().stdout.clone()
}

#[test]
fn the_make_commands_reach_their_recipes() {
    need_programs!("make");
    let [demo, test] = Example::at("README.md").commands();
    let [level_0, level_1, bench] = Example::at("testing.md").commands();
    for (line, recipe) in [(demo, "helpers/demo"), (test, "prove"), (level_0, "prove"), (level_1, "--jobs 1")] {
        assert_contains(recipes(&line).split_once("helpers/install-deps\n").unwrap().1, recipe);
    }
    assert_contains(&recipes(&bench), "--bench race");
}

#[test]
fn the_benchmark_has_the_rows_the_profile_and_the_tools_that_are_named() {
    need_programs!("make", "grep");
    let [some, profiled] = Example::at("testing.md#benchmarks").commands();
    let [context, install, recall] = Example::at("mcp-context.md#benchmark").commands();
    let in_sources = |text: &str, path| Command::new("grep").args(["-rqF", text]).arg(repository().join(path)).run();
    for line in [&some, &profiled, &context, &recall] {
        let recipe = recipes(line);
        let (profile, rows) = recipe.split_once("--profile ").unwrap().1.split_once(" --bench race -- ").unwrap();
        in_sources(&format!("[profile.{profile}]"), "Cargo.toml").assert_success();
        for row in rows.split_whitespace() {
            in_sources(&format!("\"{}", row.trim_end_matches("/small")), "t/bench").assert_success();
        }
    }
    in_sources(&format!("\"{}\"", recall.split('=').next().unwrap()), "t/bench").assert_success();
    let (script, set) = install.split_once(' ').unwrap();
    in_sources(&format!("    {set})"), script).assert_success();
}

#[test]
fn cargo_takes_the_options_for_fewer_features() {
    need_level_1!();
    need_programs!("make");
    let recipe = recipes(&Example::at("packaging.md#features"));
    let options = recipe.split_once("--profile release").unwrap().1.lines().next().unwrap().split_whitespace();
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--edges", "normal"]).args(options).current_dir(repository());
    assert_lacks(&tree.run().assert_success().stdout, "rustls");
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
