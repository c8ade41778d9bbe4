//! The examples in docs/configuration.md, docs/permissions.md and docs/mcp-fs.md.

use crate::support::{Home, assert_contains, json};

fn block(page: &str, language: &str, index: usize) -> String {
    let mut blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language));
    blocks.nth(index).unwrap().trim_start().into()
}

fn project() -> Home {
    let home = Home::create();
    home.write("project/.env", "secret\n");
    home.write("project/notes", "TODO: more\n");
    home
}

#[test]
fn the_settings_hide_a_file_and_describe_an_instance() {
    let home = project();
    home.settings(&block(include_str!("../../docs/configuration.md"), "ini", 0));
    let mut fs = home.fs_with(&["--name", "notes"]);
    assert_contains(&fs.call("meta-instructions", json!({})).text(), "My notes.");
    assert_eq!(fs.call("workdirs", json!({})).object()["mounts"], json!([]));
    fs.call("file-read", json!({"path": ".env"})).assert_tool_error("hidden");
}

#[test]
fn the_rules_allow_reading_but_for_one_file_and_forbid_commands() {
    let (home, page) = (project(), include_str!("../../docs/permissions.md"));
    let rules = block(page, "ini", 0) + &block(page, "ini", 1);
    home.rules("fs-default", &rules.replace("/home/me/project", &home.absolute("project")));
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project"]);
    fs.call("file-read", json!({"path": "notes"})).assert_ok();
    fs.call("file-read", json!({"path": ".env"})).assert_tool_error("Permission denied");
    fs.call("exec", json!({"argv": ["true"]})).assert_tool_error("Ask me to run it.");
}

#[test]
fn the_shell_commands_list_the_tools_and_search() {
    let commands = block(include_str!("../../docs/mcp-fs.md"), "sh", 1);
    let output = project().sh(&commands);
    assert_contains(&output, "file-edit");
    assert_contains(&output, "notes:1:TODO: more");
}
