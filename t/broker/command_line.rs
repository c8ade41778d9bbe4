//! The command line, and what reaches a child of it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::rig::*;
use crate::support::*;

#[test]
fn a_faulty_command_line_is_refused_with_its_cause() {
    let (home, url) = (Home::create(), "http://127.0.0.1:1/s3cret");
    let cases: [(&[&str], &str); 16] = [
        (&["a", "---", "---"], "Empty stdio argv"),
        (&["a", "---", "", "x", "---"], "Empty stdio argv"),
        (&["a", "stdio: "], "Empty stdio argv"),
        (&["a", "---", "cat"], "Missing closing ---"),
        (&["a", url, "--eager"], "--eager requires a stdio broker"),
        (&["a", url, "--required"], "--required requires a stdio broker"),
        (&["a", "stdio:cat", "--bearer", "s3cret"], "Authentication options require an HTTP broker"),
        (&["a", url, "--bearer", "s3cret word"], "one word"),
        (&["a", "stdio:cat", "--eagre"], "Unknown option --eagre for a child; did you mean --eager?"),
        (&["a", "stdio:cat", "--token=s3cret"], "before the first prefix"),
        (&["a", "stdio:cat", "--timeout", "soon"], "--timeout takes seconds"),
        (&["a", "stdio:cat", "--sandbox", "workdir-write"], "needs --workdir"),
        (&["a", "stdio:cat", "--sandbox", "netwrk"], "did you mean network?"),
        (&["a", "stdio:cat", "a", "stdio:cat"], "given twice"),
        (&["a", "mcp-fs"], "after the prefix comes a target"),
        (&[url], "starts with a prefix"),
    ];
    for (args, cause) in cases {
        assert_lacks(&command(&home, args).run().assert_failure(cause).stderr, "s3cret");
    }
}

#[test]
fn a_direct_command_gets_its_bytes_the_brokers_variables_and_no_other_descriptor() {
    let home = Home::create();
    let script = home.script("show", "#!/bin/sh\nprintf '[%s]' \"$@\" >argv; env >env; exec ls /proc/self/fd >fds\n");
    let mut broker = home.command("sh", &["-c", "exec \"$@\" 7</dev/null", "-", "mcp-multibroker", "--stdio"]);
    broker.args(["my-child", "---", &script, "", "--eager", "--", "a b"]).arg(OsStr::from_bytes(b"\xff"));
    broker.args(["---", "--workdir", "project", "--env", "MORE=1"]).env("KEPT", "yes");
    Session::open(&mut broker, Revision::V2025_11).call("my-child.x", json!({})).assert_tool_error("ended");

    assert_eq!(home.read_bytes("project/argv"), b"[][--eager][--][a b][\xff]");
    for variable in
        ["MULTIBROKER_PROTOCOL=stdio", "MULTIBROKER_ALIAS=my-child", "PERMISSION_ASK=mcp", "KEPT=yes", "MORE=1"]
    {
        assert_contains(&home.read("project/env"), variable);
    }
    assert_eq!(home.read("project/fds"), "0\n1\n2\n3\n", "3 is the directory that ls reads");
}

#[test]
fn a_broker_with_stdio_children_creates_no_configuration() {
    let home = Home::create();
    let mut session = broker(&home, &["a", &Mock::new(&home, "a").target]);
    session.call("a.do", json!({})).assert_ok();
    assert!(session.close_stdin_and_wait().success());
    assert!(!home.config_dir().exists());
}
