//! Undo and staged commands on the host.

use nix::sys::signal::Signal;

use super::{ALLOW_ALL, Machines};
use crate::ask::rig::Script;
use crate::jobs::Job;
use crate::support::{assert_contains, json, wait_for, wait_until};

#[test]
fn a_change_can_be_undone_over_a_new_link() {
    need_ssh!();
    let machines = Machines::new();
    let (before, mut fs) = (machines.far.snapshot("project"), machines.serve(ALLOW_ALL));
    let change = fs.call("path-op", json!({"path": "a.txt", "unlink": true})).object()["change"].clone();
    machines.far.sshd().cut();
    fs.wait_for_stderr("Lost the link");
    assert_contains(&fs.call("changes", json!({})).text(), change.as_str().unwrap());
    fs.call("change-op", json!({"id": change, "operation": "undo"})).assert_ok();
    assert_eq!(machines.far.snapshot("project"), before);
}

#[test]
fn a_slow_apply_that_loses_its_link_is_settled_without_a_new_one() {
    need_ssh!();
    need_overlays!();
    let machines = Machines::new();
    let mut fs = machines.serve(ALLOW_ALL);
    let staged = fs.call("exec", json!({"argv": ["sh", "-c", "touch $(seq 500)"], "stage": true})).object();
    Job::start(&mut fs, "exec sleep 600", json!({}));
    let job = wait_for("the job", || machines.remote_processes().into_iter().find(|it| it.argv == ["sleep", "600"]));
    let earlier: Vec<_> = machines.remote_processes().iter().map(|process| process.id).collect();
    let names = || std::fs::read_dir(machines.far.path("project")).unwrap().count();
    let before = machines.far.snapshot("project");

    fs.begin_call("change-op", json!({"id": staged["change"], "operation": "apply"}));
    wait_until("the first file", || names() > 1);
    let processes = machines.remote_processes();
    let workers = || processes.iter().filter(|process| !earlier.contains(&process.id));
    workers().for_each(|worker| worker.signal(Signal::SIGSTOP));
    machines.far.sshd().cut();
    // Jobs end once the calls have had their usual time.
    job.wait_until_gone();
    workers().for_each(|worker| worker.signal(Signal::SIGCONT));
    processes.iter().for_each(|process| process.wait_until_gone());
    let is_whole = names() == 501 && machines.far.sh("ls | wc -l").trim() == "501";
    assert!(is_whole || machines.far.snapshot("project") == before, "{}", machines.far.sh("ls -A"));
}

#[test]
fn a_staged_command_is_applied_after_one_prompt_with_its_diff() {
    need_ssh!();
    need_overlays!();
    let machines = Machines::new();
    let mut script = Script::new(&machines.near);
    let mut command = machines.command(&["--auto-allow", "exec"]);
    command.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK");
    let mut fs = script.serve(command);
    let staged = fs.call("exec", json!({"argv": ["sh", "-c", "rm a.txt; echo beta >b.txt"], "stage": true})).object();
    assert_eq!(machines.far.sh("ls"), "a.txt\n");
    let call = fs.begin_call("change-op", json!({"id": staged["change"], "operation": "apply"}));
    let asked = script.next();
    assert_contains(asked.request["details"]["View change"].as_str().unwrap(), "+beta");
    asked.allow_once();
    fs.reply(call).assert_ok();
    assert_eq!((machines.far.sh("ls").as_str(), script.runs().len()), ("b.txt\n", 1));
    assert!(machines.recorded("action").contains(&json!("manage")));
}
