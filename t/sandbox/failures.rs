//! The three modes, and what is said when bubblewrap cannot work.

use super::*;

/// Options for an outer bubblewrap. With parts of `/proc` covered, the kernel refuses a new one.
const AS_IN_A_CONTAINER: [&str; 6] = ["--ro-bind", "/proc/sys", "/proc/sys", "--ro-bind", "/dev/null", "/proc/uptime"];

/// A bubblewrap that fails with `words` when it is given `option`, and otherwise is the real one.
pub fn failing_at(home: &Home, option: &str, words: &str) -> String {
    let script = format!(
        "#!/bin/sh\ncase \" $* \" in *' {option} '*) echo \"bwrap: {words}\" >&2; exit 1;; esac\nexec bwrap \"$@\"\n"
    );
    home.script("bwrap", &script)
}

/// Runs `script` through a server that is itself inside a bubblewrap with these further options.
fn nested(home: &Home, options: &[&str], script: &str) -> Finished {
    let mut command = home.command("bwrap", &["--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]);
    command.args(options).args(["mcp-fs", "--exec-cmd", "workdir-write", "--", "sh", "-c", script]);
    command.current_dir(home.path("project")).run()
}

#[test]
fn a_missing_bubblewrap_stops_start_up_unless_the_mode_is_auto() {
    let home = Home::create();
    home.fs_command(&["--bwrap", "/none/bwrap"]).run().assert_failure("install the package bubblewrap");
    let mut fs = home.fs_with(&["--sandbox", "auto", "--bwrap", "/none/bwrap"]);
    fs.sh(READ, "touch unconfined").output();
    fs.wait_for_stderr("SANDBOX NONE");
    home.fs_with(&["--sandbox", "auto"]).sh(READ, "touch confined").assert_failed("Read-only");
}

#[test]
fn without_a_sandbox_a_narrow_approval_is_not_enough() {
    let home = Home::create();
    let mut fs =
        home.spawn("mcp-fs", &["--stdio", "--sandbox", "none", "--auto-allow", "*,*,workdir-write", "project"]);
    fs.try_sh(READ, "touch ran").assert_tool_error("Permission denied");
    assert!(!home.exists("project/ran"));
}

#[test]
fn apparmor_is_named_with_its_profile_and_nothing_runs() {
    for words in ["setting up uid map: Permission denied", "loopback: Failed RTM_NEWADDR: Operation not permitted"] {
        let home = Home::create();
        let mut fs = home.fs_with(&["--sandbox", "auto", "--bwrap", &failing_at(&home, "--unshare-user", words)]);
        for reply in [fs.try_sh(WRITE, "touch ran"), fs.call("list", json!({}))] {
            reply
                .assert_tool_error(words)
                .assert_tool_error("bwrap-userns-restrict")
                .assert_tool_error("/usr/bin/bwrap");
            assert_lacks(&reply.error_text(), "sysctl");
        }
        assert!(!home.exists("project/ran"));
    }
}

#[test]
fn blocked_namespaces_are_explained_and_nothing_runs() {
    let home = Home::create();
    nested(&home, &["--disable-userns"], "touch ran").assert_failure("could not start").assert_failure("seccomp");
    assert!(!home.exists("project/ran"));
}

#[test]
fn where_proc_cannot_be_mounted_the_sandbox_does_without() {
    let home = Home::create();
    let finished = nested(&home, &AS_IN_A_CONTAINER, "echo once >> ran; ls /proc; touch ../beside");
    finished.assert_failure("No such file").assert_failure("Read-only");
    assert_eq!(home.read("project/ran"), "once\n");
}

#[test]
fn a_server_goes_on_working_after_its_executable_is_replaced() {
    for outer in [&[][..], &AS_IN_A_CONTAINER] {
        let home = Home::create();
        home.sh(&format!("install {} ~/mcp-fs", built_program("mcp-fs").display()));
        let (program, around) = (home.absolute("mcp-fs"), ["--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]);
        let server = [&program, "--stdio", "--auto-allow", "*", "project"];
        let mut fs = home.spawn("bwrap", &[&around, outer, &server].concat());
        fs.sh(READ, "true").output();
        home.sh("rm ~/mcp-fs; touch ~/mcp-fs");
        assert_eq!(fs.sh(&["world-read"], "echo runs").output(), "runs\n");
        fs.call("file-write", json!({"path": "a", "text": "x"})).assert_ok();
    }
}

#[test]
fn an_older_bubblewrap_is_used_and_what_it_lacks_is_disclosed() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--bwrap", &failing_at(&home, "--disable-userns", "Unknown option --disable-userns")]);
    fs.sh(READ, "touch new").assert_failed("Read-only");
    assert_contains(&fs.call("workdirs", json!({})).text(), "can create user namespaces");
}

#[test]
fn a_bubblewrap_planted_in_the_workdir_is_passed_over() {
    let home = Home::create();
    home.script("project/bin/bwrap", "#!/bin/sh\nexit 1\n");
    let path = format!(".:{}:{SYSTEM_PATH}", home.absolute("project/bin"));
    fs_in_environment(&home, &[], &[("PATH", &path)]).sh(READ, "true").output();
}

#[test]
fn a_mount_that_is_swapped_during_the_start_stops_the_command() {
    let home = Home::create();
    home.mkdir("project/.vscode");
    let swap =
        format!("#!/bin/sh\ncd {}; mv .vscode old; mkdir .vscode\nexec bwrap \"$@\"\n", home.absolute("project"));
    let mut command = home.command("mcp-fs", &["--bwrap", &home.script("bwrap", &swap), "--exec-cmd", "workdir-write"]);
    command.args(["--", "touch", "ran"]).current_dir(home.path("project")).run().assert_failure("try again");
    assert!(!home.exists("project/ran"));
}

#[test]
fn a_denial_by_the_sandbox_names_the_grants_and_the_missing_one() {
    let home = Home::create();
    let mut fs = home.fs();
    let notes = fs.sh(READ, "touch new").assert_failed("Read-only").notes();
    assert_contains(&notes, "grants: workdir-read");
    assert_contains(&notes, "add workdir-write");
    assert_contains(&fs.sh(&[], "cat a").notes(), "add workdir-read");
    assert_eq!(fs.sh(READ, "exit 3").notes(), "");
}
