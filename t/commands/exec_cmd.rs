//! `mcp-fs --exec-cmd`.

use super::*;
use std::process::Command;

fn exec_cmd(home: &Home, grants: &str, script: &str) -> Command {
    let mut command = home.command("mcp-fs", &["--exec-cmd", grants, "--", "sh", "-c", script]);
    command.current_dir(home.path("project"));
    command
}

#[test]
fn streams_and_status_pass_through() {
    for home in homes() {
        let finished = exec_cmd(&home, "workdir-read", "cat; pwd >&2; exit 7").run_with_input("input");
        assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(7), "input"));
        assert_eq!(finished.stderr.trim_end(), home.absolute("project"));
        assert_eq!(exec_cmd(&home, "", "kill -TERM $$").run().status.code(), Some(143));
    }
}

#[test]
fn the_terminal_of_the_caller_does_not_become_the_commands() {
    need_programs!("script");
    let home = Home::create();
    let probe = "sh -c 'true < /dev/tty && echo has || echo lacks' 2> /dev/null";
    let line = format!("cd project; {probe}; mcp-fs --exec-cmd '' -- {probe}");
    assert_eq!(home.run("script", &["-qec", &line, "/dev/null"]).stdout, "has\r\nlacks\r\n");
}

#[test]
fn grants_and_settings_count_and_rules_do_not() {
    let home = Home::create();
    home.rules("fs-default", "[rule]\ndecision=deny\naction=^\n");
    home.settings("[program mcp-fs]\nenv.a = NAME=made\n");
    exec_cmd(&home, "workdir-read", "touch $NAME").run().assert_failure("Read-only");
    let finished = exec_cmd(&home, "network,workdir-write", "touch $NAME .mcp.json").run();
    assert_contains(&finished.assert_success().stderr, ".mcp.json is new");
    assert!(home.exists("project/made"));
    exec_cmd(&home, "workdir", "true").run().assert_failure("unknown grant");
}
