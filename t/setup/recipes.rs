//! The examples in docs/setup.md.

use crate::support::{Example, Home, assert_contains};

#[test]
fn the_first_steps_end_with_a_server_that_answers() {
    let home = Home::create();
    home.mkdir("src/project");
    assert_contains(&Example::at("setup.md").run(&home), "claude-code project: mcp-fs answers");
}

#[test]
fn doctor_reports_as_shown() {
    let home = Home::create();
    home.write(".codex/config.toml", "[mcp_servers.project]\ncommand = 'mcp-fs'\nargs = ['project']\n");
    let report = home.run("anyevent-mcp", &["doctor"]);
    Example::at("setup.md#doctor").lines().for_each(|line| assert_contains(&report.stdout, line.trim_end_matches('…')));
}
