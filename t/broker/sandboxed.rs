//! Children in a sandbox.

use super::rig::*;
use crate::support::*;

/// Runs `probe` in the sandbox, and then serves. What it prints goes to the broker's log.
fn probing(home: &Home, probe: &str) -> String {
    let mock = Mock::new(home, "a");
    home.write("mocks/child.pl", home.read(repository().join("t/broker/child.pl")));
    home.settings(&format!("[program mcp-multibroker]\nmount.mock = rw:{}\n", home.absolute("mocks")));
    format!("stdio:({probe}) >&2; exec perl {} {}", home.absolute("mocks/child.pl"), mock.dir())
}

#[test]
fn a_sandboxed_child_has_its_grants_and_nothing_else() {
    need_programs!("bwrap");
    let home = Home::create();
    home.write("private.txt", "private\n");
    home.write("project/a.txt", "in the workdir\n");
    let probe =
        "cat a.txt ../private.txt; touch new; echo \"[$API_KEY][$WANTED]\"; ls ../.config/anyevent-mcp; echo done";
    let target = probing(&home, probe);
    for (grants, may_write) in [("workdir-read", false), ("workdir-write", true)] {
        let mut broker =
            command(&home, &["a", &target, "--sandbox", grants, "--workdir", "project", "--env", "WANTED"]);
        let mut session = Session::open(broker.env("API_KEY", "s3cret").env("WANTED", "yes"), Revision::V2025_11);
        session.call("a.do", json!({})).assert_ok();
        let log = session.wait_for_stderr("a: done");
        assert!(log.contains("a: in the workdir") && log.contains("a: [][yes]"), "{log}");
        assert!(!log.contains("a: private") && !log.contains("global.ini"), "{log}");
        assert_eq!(home.exists("project/new"), may_write);
        let family = session.process().descendants();
        session.kill();
        family.iter().for_each(Process::wait_until_gone);
    }
}

#[test]
fn one_without_grants_needs_no_workdir_can_be_pinned_and_is_told_what_it_lacks() {
    need_programs!("bwrap");
    let home = Home::create();
    let target = probing(&home, "ls $HOME/project; echo done");
    let pinned = home.run("anyevent-mcp", &["pin", "a", &target, "--sandbox", ""]);
    assert_contains(&pinned.assert_success().stderr, "No such file");
    let outside = home.script("bin/server", "#!/bin/sh\n");
    let mut session = broker(&home, &["a", &target, "--sandbox", "", "b", "---", &outside, "---", "--sandbox", ""]);
    session.call("a.do", json!({})).assert_ok();
    session.call("b.do", json!({})).assert_tool_error("exit status: 127").assert_tool_error("mount");
}
