//! Rules from the command line and from global.ini.

use super::{project, read, ruled, run_with, write};
use crate::support::json;

#[test]
fn options_decide_in_their_order_and_before_saved_rules() {
    let home = project();
    let options = ["--auto-deny", "file_write", "--auto-allow", "*,*,workdir-write", "--auto-deny", "file-read"];
    let mut fs = ruled(&home, "[rule]\ndecision=deny\naction=read\n", &options);
    write(&mut fs, "a.txt").assert_tool_error("Permission denied by automatic rule --auto-deny file_write");
    read(&mut fs, "a.txt").assert_ok();
    run_with(&mut fs, &[]).assert_ok();
    run_with(&mut fs, &["network"]).assert_tool_error("nobody");
}

#[test]
fn a_denied_grant_is_found_in_the_closure() {
    let home = project();
    let mut fs = home.fs_with(&["--auto-deny", "*,exec,workdir-write"]);
    run_with(&mut fs, &["workdir-read"]).assert_ok();
    run_with(&mut fs, &["world-write"]).assert_tool_error("Permission denied");
}

#[test]
fn configured_rules_go_by_key_and_an_instance_can_cancel_one() {
    let home = project();
    home.settings(
        "[program mcp-fs]\nauto-rule.9 = allow *\nauto-rule.10 = deny *,read\nauto-rule.2 = deny list\n\
         [instance default]\nauto-rule.2 =\n",
    );
    let mut fs = ruled(&home, "", &[]);
    read(&mut fs, "a.txt").assert_tool_error("auto-rule.10").assert_tool_error("global.ini:3");
    fs.call("list", json!({})).assert_ok();
    read(&mut ruled(&home, "", &["--auto-allow", "file-read"]), "a.txt").assert_ok();
}

#[test]
fn a_rule_that_could_not_match_stops_the_start() {
    let home = project();
    for (spec, cause) in [
        ("", "write TOOL[,ACTION[,GRANT]]"),
        ("exec,,network", "write TOOL[,ACTION[,GRANT]]"),
        ("exec, exec", "write TOOL[,ACTION[,GRANT]]"),
        ("file-*", "write TOOL[,ACTION[,GRANT]]"),
        ("*,*,*,*", "write TOOL[,ACTION[,GRANT]]"),
        ("*,*,netwrok", "did you mean network?"),
        ("*,wirte", "did you mean write?"),
        ("file-wirte", "did you mean file-write?"),
    ] {
        home.run("mcp-fs", &["--stdio", "--auto-deny", spec, "project"]).assert_failure(cause);
    }
    home.settings("[instance default]\nauto-rule.a = permit *\n");
    home.run("mcp-fs", &["--stdio", "project"]).assert_failure("global.ini:2: auto-rule.a: start with allow or deny");
}
