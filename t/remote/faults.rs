//! Links that break, and servers that end.

use nix::sys::signal::Signal;

use super::{ALLOW_ALL, Machines, assert_reads};
use crate::ask::rig::Script;
use crate::support::{Process, Session, json, wait_until};

/// Starts a command that adds a line to `runs` and then waits.
fn begin_command(machines: &Machines, fs: &mut Session) -> (u64, Vec<Process>) {
    let argv = ["sh", "-c", "echo once >>runs; exec sleep 600"];
    let call = fs.begin_call("exec", json!({"argv": argv, "sandbox_grants": ["workdir-write"]}));
    wait_until("the command", || machines.remote_processes().iter().any(|it| it.argv == ["sleep", "600"]));
    (call, machines.remote_processes())
}

#[test]
fn a_call_that_loses_its_link_says_so_and_is_not_repeated() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(ALLOW_ALL);
    let (call, processes) = begin_command(&machines, &mut fs);
    machines.far.sshd().cut();
    fs.reply(call).assert_tool_error("The link to far failed").assert_tool_error("may have run").assert_in_doubt(true);
    processes.iter().for_each(Process::wait_until_gone);
    assert!(machines.recorded("notes").contains(&json!(["the link failed, so the outcome is unknown"])));

    machines.far.sshd().refuse(true);
    fs.call("file-write", json!({"path": "a.txt", "text": "x"})).assert_tool_error("Nothing was done: cannot use far");
    machines.far.sshd().refuse(false);
    let calls = [(); 8].map(|()| fs.begin_call("file-read", json!({"path": "runs"})));
    calls.into_iter().for_each(|call| assert_eq!(fs.reply(call).object()["text"], "once\n"));
    assert_reads(&mut fs, "alpha\n");
    assert_eq!(machines.far.sshd().connections(), 2);
}

#[test]
fn a_write_that_loses_its_link_is_made_wholly_or_not_at_all() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(ALLOW_ALL);
    let text = "a line of the new content\n".repeat(10_000);
    // The cut comes when the call has been sent, when it has been allowed, and when it has had its effect.
    let moments: [&dyn Fn(usize) -> bool; 3] = [&|_| true, &|records| machines.near.audit().len() > records, &|_| {
        machines.far.read("project/a.txt") != "alpha\n"
    }];
    for has_come in moments {
        machines.far.write("project/a.txt", "alpha\n");
        assert_reads(&mut fs, "alpha\n");
        let (records, processes) = (machines.near.audit().len(), machines.remote_processes());
        let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": text}));
        wait_until("the moment", || has_come(records));
        machines.far.sshd().cut();
        let reply = fs.reply(call);
        processes.iter().for_each(Process::wait_until_gone);
        let (now, said) = (machines.far.read("project/a.txt"), reply.texts().concat());
        let may_be_old = reply.is_error();
        let may_be_new = !reply.is_error() || said.contains("wholly or not at all");
        assert!((may_be_old && now == "alpha\n") || (may_be_new && now == text), "{said}");
        assert_eq!(machines.far.sh("ls -A"), "a.txt\n");
        wait_until("a working link", || !fs.call("stat", json!({"paths": ["."]})).is_error());
    }
}

#[test]
fn a_link_that_is_lost_during_a_prompt_changes_nothing() {
    need_ssh!();
    let machines = Machines::new();
    let mut script = Script::new(&machines.near);
    let mut command = machines.command(&["--auto-allow", "file-read"]);
    command.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK");
    let mut fs = script.serve(command);
    let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": "beta\n"}));
    let asked = script.next();
    machines.far.sshd().cut();
    fs.wait_for_stderr("Lost the link to far");
    asked.allow_once();
    fs.reply(call).assert_tool_error("Nothing was changed").assert_in_doubt(false);
    assert_reads(&mut fs, "alpha\n");
}

#[test]
fn both_ends_give_up_a_link_that_has_fallen_silent() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(&["--link-timeout", "5", "--auto-allow", "*"]);
    let (call, processes) = begin_command(&machines, &mut fs);
    let sshd = machines.far.sshd().latest();
    let carriers = sshd.descendants().into_iter().filter(|process| process.argv[0].starts_with("sshd"));
    carriers.chain([sshd]).for_each(|process| process.signal(Signal::SIGSTOP));
    fs.reply(call).assert_tool_error("silent for 5 s");
    processes.iter().for_each(Process::wait_until_gone);
    assert_reads(&mut fs, "alpha\n");
}

#[test]
fn a_quiet_command_is_not_taken_for_a_silent_link() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(&["--link-timeout", "5", "--auto-allow", "*"]);
    assert_eq!(fs.call("exec", json!({"argv": ["sleep", "6"]})).object()["exit"], 0);
}

#[test]
fn nothing_outlives_the_server() {
    need_ssh!();
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let machines = Machines::new();
        let mut fs = machines.serve(ALLOW_ALL);
        let (_, remote) = begin_command(&machines, &mut fs);
        let local = fs.process().descendants();
        fs.signal(signal);
        remote.iter().chain(&local).for_each(Process::wait_until_gone);
    }
}
