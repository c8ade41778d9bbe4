//! Jobs on the host.

use super::{ALLOW_ALL, Machines};
use crate::jobs::Job;
use crate::support::{Process, Session, json, wait_until};

fn is_busy(fs: &mut Session) -> bool {
    fs.request("anyevent-mcp/busy", json!({})).result()["busy"] == true
}

#[test]
fn a_job_keeps_the_server_busy_and_ends_with_its_link() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(ALLOW_ALL);
    assert!(!is_busy(&mut fs));
    let job = Job::start(&mut fs, "sleep 600", json!({}));
    assert!(is_busy(&mut fs));
    let processes = machines.remote_processes();
    machines.far.sshd().cut();
    processes.iter().for_each(Process::wait_until_gone);
    let note = json!(["the link failed, which ends the command"]);
    wait_until("the record", || machines.recorded("notes").contains(&note));
    assert!(!is_busy(&mut fs));
    fs.call("job", json!({"id": job.id, "operation": "poll"})).assert_tool_error(&job.id);
}

#[test]
fn a_server_that_ends_records_the_end_of_its_jobs() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(ALLOW_ALL);
    let job = Job::start(&mut fs, "sleep 600", json!({}));
    assert!(fs.close_stdin_and_wait().success());
    assert_eq!(machines.recorded("notes").last(), Some(&json!([format!("job {} ended", job.id)])));
}
