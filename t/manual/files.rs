//! The examples of mcp-fs and its file tools.

use super::*;

#[test]
fn the_first_command_serves_two_workdirs_and_allows_nothing() {
    let home = furnished();
    home.mkdir("notes");
    let mut fs = Example::at("mcp-fs.md").serve(&home);
    let workdirs = json!({"1": home.absolute("project"), "2": home.absolute("notes")});
    assert_eq!(fs.call("workdirs", json!({})).object()["workdirs"], workdirs);
    fs.call("list", json!({"workdir": 1})).assert_tool_error("Permission denied");
}

#[test]
fn the_shell_commands_list_the_tools_and_search() {
    let output = Example::at("mcp-fs.md#from-the-shell").run(&furnished());
    assert_contains(&output, "file-edit");
    assert_contains(&output, "README.md:1:TODO: mroe");
}

#[test]
fn a_listing_and_a_range_look_as_shown() {
    let home = Home::create();
    home.write("project/src/main.rs", "x".repeat(1270));
    let (mut fs, size) = (home.fs(), home.path("project/src").metadata().unwrap().len());
    fs.call("list", json!({"depth": 2}))
        .assert_text(&Example::at("file-tools.md#list-and-find").with("4096", size.to_string()));

    home.write("project/a.txt", "one\ntwo\nthree\nfour\n");
    let reply = fs.call("read-lines", Example::at("file-tools.md#read-lines").json());
    let (header, lines) = (reply.texts()[0].trim_end(), reply.texts()[1]);
    assert_eq!(format!("{header}\n{lines}"), *Example::at("file-tools.md#read-lines 2"));
}

#[test]
fn a_missed_edit_is_explained_as_shown() {
    let home = Home::create();
    home.write("project/a.go", format!("{}func one() int {{\n\treturn 1\n}}\n", "\n".repeat(6)));
    let edits = json!([{"old": "func one() int {\n    return 1\n", "new": ""}]);
    let reply = home.fs().call("file-edit", json!({"path": "a.go", "edits": edits}));
    assert_eq!(reply.error_text().trim_end(), Example::at("file-tools.md#file-edit").trim_end());
}

#[test]
fn the_patch_applies() {
    let home = Home::create();
    let source = |call| format!("{}fn main() {{\n    {call}();\n}}\n", "\n".repeat(11));
    home.write("project/a.rs", source("old"));
    home.fs().call("file-patch", json!({"path": "a.rs", "diff": *Example::at("file-tools.md#file-patch")})).assert_ok();
    assert_eq!(home.read("project/a.rs"), source("new"));
}

#[test]
fn a_job_serves_a_page_to_a_command_that_joins_it() {
    need_level_1!();
    need_programs!("curl", "python3");
    let home = Home::create();
    home.write("project/index.html", "Hello");
    Example::at("commands.md#jobs").play(&mut home.fs());
}
