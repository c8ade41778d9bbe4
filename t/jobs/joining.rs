//! A second command on a job's loopback.

use super::*;
use crate::hosts::site::Site;

/// Answers every request on port 8000 with `dev server`.
const SERVER: &str = r#"exec perl -MIO::Socket::INET -e '
    $| = 1; $door = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5) or die; print "listening\n";
    while ($peer = $door->accept) { 1 while <$peer> =~ /\S/; print $peer "HTTP/1.0 200 OK\r\n\r\ndev server"; close $peer }'"#;

const FETCH: &str = "curl -sS http://127.0.0.1:8000/";

fn serving(fs: &mut Session, grants: &[&str]) -> Job {
    let mut job = Job::start(fs, SERVER, json!({"sandbox_grants": grants}));
    job.expect(fs, "listening");
    job
}

fn join(fs: &mut Session, job: &Job, grants: &[&str], script: &str) -> Reply {
    fs.call("exec", json!({"argv": ["sh", "-ec", script], "join": job.id, "sandbox_grants": grants}))
}

#[test]
fn a_dev_server_answers_a_command_that_joins_it_and_no_other() {
    need_programs!("curl", "perl");
    for home in homes() {
        let mut fs = home.fs();
        let (mut job, _neighbour) = (serving(&mut fs, READ), serving(&mut fs, READ));
        for _ in 0..2 {
            assert_eq!(Ran(join(&mut fs, &job, READ, FETCH).object()).output(), "dev server");
        }
        fs.sh(READ, FETCH).assert_failed("onnect");

        let mut joined = Job::start(&mut fs, "sleep 600", json!({"join": job.id}));
        assert_eq!(Ran(join(&mut fs, &joined, READ, FETCH).object()).output(), "dev server");
        joined.call(&mut fs, "stop", json!({}));
        job.call(&mut fs, "stop", json!({}));
        join(&mut fs, &job, READ, "true").assert_tool_error("nothing ran").assert_tool_error("it has ended");
    }
}

#[test]
fn joining_loosens_neither_sandbox() {
    need_programs!("unshare");
    let look = "id -u; id -g; grep ^Cap /proc/self/status; ls /proc/self/fd; touch file || echo read-only; \
                unshare -U true 2>/dev/null || echo no namespaces; ls -A /tmp; cat /proc/1/comm /proc/2/comm";
    for home in homes() {
        let mut fs = home.fs();
        let script = format!("touch /tmp/own; {AWAIT_GO}; unshare -U true 2>/dev/null || echo no namespaces");
        let mut job = Job::start(&mut fs, &script, json!({"sandbox_grants": WRITE}));
        let alone = fs.sh(READ, look);
        assert_eq!(Ran(join(&mut fs, &job, READ, look).object()).output(), alone.output());
        home.write("project/go", "");
        assert_eq!(job.finish(&mut fs).output().contains("no namespaces"), alone.output().contains("no namespaces"));
    }
}

#[test]
fn a_joining_command_is_asked_for_the_jobs_hosts_and_gets_no_more() {
    need_programs!("curl", "perl");
    let (home, site) = (Home::create(), Site::start("outside"));
    let grant = format!("network:localhost:{}", site.port);
    let mut fs = home.fs();
    let job = serving(&mut fs, &[&grant]);
    let both = format!("{FETCH}; curl -sS http://localhost:{}/", site.port);
    assert_eq!(Ran(join(&mut fs, &job, &[], &both).object()).output(), "dev serveroutside");
    assert_eq!(home.audit().last().unwrap()["grants"], json!([grant]));
    for wider in ["network", "network:localhost", "ssh-agent"] {
        join(&mut fs, &job, &[wider], "true").assert_tool_error(&format!("just its network grants ({grant})"));
    }

    let open = Job::start(&mut fs, "sleep 600", json!({"sandbox_grants": ["network"]}));
    assert_eq!(Ran(join(&mut fs, &open, &[], &format!("curl -sS {}", site.url())).object()).output(), "outside");
    assert_eq!(home.audit().last().unwrap()["grants"], json!(["network"]));
}
