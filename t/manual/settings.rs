//! The examples of settings, rules and the log.

use super::*;

#[test]
fn the_settings_hide_a_file_and_describe_an_instance() {
    let home = Home::create();
    home.write("project/.env", "secret\n");
    home.settings(&Example::at("configuration.md#globalini").with("/opt", home.outside().to_str().unwrap()));
    assert_contains(&home.fs().call("workdirs", json!({})).object()["mounts"].to_string(), "outside");
    let mut fs = home.fs_with(&["--name", "notes"]);
    assert_contains(&fs.call("meta-instructions", json!({})).text(), "My notes.");
    assert_eq!(fs.call("workdirs", json!({})).object()["mounts"], json!([]));
    fs.call("file-read", json!({"path": ".env"})).assert_tool_error("hidden");
}

#[test]
fn a_call_is_logged_as_shown() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--name", "code"]);
    fs.call("file-write", json!({"path": "notes.txt", "text": "x".repeat(312)})).assert_ok();
    let shown = Example::at("configuration.md#the-log").with("4711", fs.process().id.to_string());
    let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    assert_contains(&without_digits(&fs.wait_for_stderr("[312 bytes]\n")), &without_digits(&format!("\n{}", &*shown)));
}

#[test]
fn the_rules_allow_reading_but_for_one_file_and_forbid_commands() {
    let home = furnished();
    home.write("project/.env", "secret\n");
    let rules = Example::at("permissions.md#the-rule-file").then(&Example::at("permissions.md#denying-a-path"));
    home.rules("fs-default", &rules.with("/home/me/project", home.absolute("project")));
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project"]);
    fs.call("list", json!({})).assert_ok();
    fs.call("file-read", json!({"path": "README.md"})).assert_ok();
    fs.call("file-read", json!({"path": ".env"})).assert_tool_error("Permission denied");
    fs.call("file-write", json!({"path": "a", "text": ""})).assert_tool_error("nobody");
    fs.call("exec", json!({"argv": ["true"]})).assert_tool_error("Ask me to run it.");
}

#[test]
fn the_automatic_rules_allow_work_in_the_workdir_without_the_network() {
    let home = Home::create();
    let mut fs = Example::at("permissions.md#automatic-rules").serve(&home);
    let mut touch = |grant| fs.call("exec", json!({"argv": ["touch", "a"], "sandbox_grants": [grant]}));
    touch("network").assert_tool_error("--auto-deny");
    touch("homedir-write").assert_tool_error("nobody");
    touch("workdir-write").assert_ok();
    assert!(home.exists("project/a"));
}
