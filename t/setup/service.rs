//! `service`, with the real `systemd-analyze`. A script stands in for `systemctl`, so that no real manager is touched.

use std::process::Command;

use super::admin;
use crate::support::{Finished, Home, Run, SYSTEM_PATH, assert_contains, assert_lacks, built_program};

const UNIT: &str = ".config/systemd/user/anyevent-mcp-code.service";

/// Its `systemctl` records each call, and answers with the file `state`, or fails without it.
fn home_with_manager() -> Home {
    let home = Home::create();
    let failure = "{ echo 'Failed to connect to bus' >&2; exit 1; }";
    home.script("bin/systemctl", &format!("#!/bin/sh\necho \"$*\" >>~/calls\ncat ~/state 2>/dev/null || {failure}\n"));
    home.write("state", "ExecMainStatus=0\nActiveState=active\nSubState=running\n");
    home
}

fn managed(home: &Home, args: &[&str]) -> Command {
    let mut command = admin(home, args);
    command.env("PATH", format!("{}:{SYSTEM_PATH}", home.absolute("bin")));
    command
}

fn service(home: &Home, args: &[&str]) -> Finished {
    managed(home, &[&["service"], args].concat()).run()
}

#[test]
fn a_service_is_installed_watched_and_removed() {
    need_programs!("systemd-analyze");
    let home = home_with_manager();
    service(&home, &["install", "code", "--", "mcp-fs", "--name", "code", "project"]).assert_success();
    assert_contains(&home.read(UNIT), &built_program("mcp-fs").to_string_lossy());
    let started = format!("--user enable {}\n--user restart anyevent-mcp-code.service\n", home.absolute(UNIT));
    assert_eq!(home.read("calls"), started);
    assert_contains(&service(&home, &["status"]).assert_success().stdout, "code: active (running)");
    home.write("state", "ExecMainStatus=2\nActiveState=activating\nSubState=auto-restart\n");
    let status = service(&home, &["status", "code"]);
    assert!(!status.status.success());
    assert_contains(&status.stdout, "failing with status 2; its log: journalctl --user -u anyevent-mcp-code.service");
    assert_contains(&managed(&home, &["doctor"]).run().assert_failure("1 fault").stdout, "FAULT service code: failing");
    service(&home, &["remove", "cod"]).assert_failure("did you mean code?");
    service(&home, &["remove", "code"]).assert_success();
    assert!(!home.exists(UNIT));
    assert!(home.read("calls").ends_with("disable --now anyevent-mcp-code.service\n--user daemon-reload\n"));
}

#[test]
fn systemd_reads_every_word_as_it_was_given() {
    need_programs!("systemd-analyze");
    let home = home_with_manager();
    let program = home.script("100% $dir/run", "#!/bin/sh\n");
    let words = ["a b", "%h", "$HOME", ";", "", "q\"\\", "x\nUser=root"];
    let options = ["service", "install", "code", "--no-start", "--env", "A=%n \"b\"", "--env", "LANG", "--", "./run"];
    managed(&home, &[&options[..], &words].concat()).current_dir(home.path("100% $dir")).run().assert_success();
    assert!(!home.exists("calls"));
    home.mkdir("run");
    let mut analyze = home.command("systemd-analyze", &["--user", "--man=no", "verify", &home.absolute(UNIT)]);
    let read = analyze.env("XDG_RUNTIME_DIR", home.path("run")).env("SYSTEMD_LOG_LEVEL", "debug").run();
    let dump = &read.assert_success().stdout;
    assert_contains(
        dump,
        &format!(r#""{}" "a b" %h "\$HOME" ";" "" "q\"\\" "x\nUser=root""#, program.replace('$', r"\$")),
    );
    for line in ["Environment: A=%n \"b\"\n", "Environment: LANG=C.UTF-8\n", "100% $dir\n"] {
        assert_contains(dump, line);
    }
    assert_lacks(dump, "User: root");
}

#[test]
fn what_could_not_run_is_refused_and_a_strangers_unit_stays() {
    need_programs!("systemd-analyze");
    let home = home_with_manager();
    home.write(UNIT, "[Service]\n");
    for (args, message) in [
        (&["install", "code", "--", "true"][..], "was not written by this command"),
        (&["remove", "code"], "no service code"),
        (&["install", "../a", "--", "true"], "letters, digits"),
        (&["install", "a", "--", "no-such-program"], "cannot find an executable"),
        (&["install", "a", "--", "mcp-fs", "--stdio", "project"], "leave that option out"),
        (&["install", "a", "--env", "UNSET", "--", "true"], "not set here"),
        (&["install", "a", "true"], "usage: service install"),
    ] {
        service(&home, args).assert_failure(message);
    }
    assert_eq!(home.read(UNIT), "[Service]\n");
    assert!(!home.exists("calls") && !home.exists(UNIT.replace("code", "a")));
}

#[test]
fn without_a_manager_the_unit_is_written_and_the_cause_named() {
    need_programs!("systemd-analyze");
    let home = home_with_manager();
    std::fs::remove_file(home.path("state")).unwrap();
    let program = home.script("tunnel", "#!/bin/sh\n");
    service(&home, &["install", "code", "--", &program]).assert_failure("needs your own login");
    std::fs::remove_file(&program).unwrap();
    let report = managed(&home, &["doctor"]).run();
    assert_contains(&report.assert_failure("1 fault").stdout, "FAULT service code: systemd refuses the unit");
}
