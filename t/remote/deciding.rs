//! Rules, prompts and the audit trail, which stay on the owner's machine.

use super::{ALLOW_ALL, Machines, RULES, assert_reads};
use crate::ask::rig::Script;
use crate::support::{assert_contains, json};

#[test]
fn a_rule_holds_for_its_host_alone_and_the_hosts_own_rules_count_for_nothing() {
    need_ssh!();
    let machines = Machines::new();
    let rule = |host| format!("[rule]\ndecision=allow\naction=read\nmatch.host={host}\nsandbox-grants=workdir-read\n");
    machines.far.rules("fs-default", &rule("^"));
    machines.near.rules("fs-default", &(rule("local") + &rule("remote other")));
    let mut fs = machines.serve(&[]);
    let denial = fs.call("file-read", json!({"path": "a.txt"}));
    denial.assert_tool_error("Permission denied").assert_tool_error("remote far");
    machines.near.rules("fs-default", &rule("remote far"));
    assert_reads(&mut fs, "alpha\n");
    assert_eq!(machines.recorded("decision"), ["deny", "allow"]);
    assert_eq!(machines.recorded("host"), ["far", "far"]);
    assert_eq!(machines.recorded("paths")[1], json!([machines.far.absolute("project/a.txt")]));
}

#[test]
fn a_path_denial_follows_the_links_of_the_host() {
    need_ssh!();
    let machines = Machines::new();
    let far = &machines.far;
    far.write("project/vault/key", "secret\n");
    far.symlink("vault", "project/alias");
    far.symlink("project/vault", "shortcut");
    machines
        .near
        .rules("fs-default", &format!("[rule]\ndecision=deny\naction=read\npath={}\n", far.absolute("shortcut")));
    let mut fs = machines.serve(ALLOW_ALL);
    fs.call("file-read", json!({"path": "alias/key"})).assert_tool_error("Permission denied by rule");
    assert_eq!(fs.call("exec", json!({"argv": ["cat", "vault/key"]})).object()["stdout"], "");
    assert_reads(&mut fs, "alpha\n");
}

#[test]
fn a_prompt_shows_the_hosts_diff_and_saves_a_rule_for_that_host() {
    need_ssh!();
    let machines = Machines::new();
    let mut script = Script::new(&machines.near);
    let mut command = machines.command(&[]);
    command.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK");
    let mut fs = script.serve(command);
    let write = json!({"path": "a.txt", "text": "beta\n", "reason": "to try"});

    let call = fs.begin_call("file-write", write.clone());
    let asked = script.next();
    assert_contains(asked.request["details"]["View change"].as_str().unwrap(), "-alpha\n+beta");
    assert_eq!(asked.request["reason"], "to try");
    machines.far.write("project/a.txt", "edited meanwhile\n");
    asked.allow_once();
    assert!(fs.reply(call).is_error());
    assert_eq!(machines.far.read("project/a.txt"), "edited meanwhile\n");

    let call = fs.begin_call("file-write", write);
    let asked = script.next();
    asked.answer(asked.always());
    fs.reply(call).assert_ok();
    assert_eq!(machines.far.read("project/a.txt"), "beta\n");
    assert_contains(&machines.near.read(RULES), "remote far");
    assert!(!machines.far.exists(RULES));
}

#[test]
fn a_command_reports_progress_and_can_be_cancelled() {
    need_ssh!();
    let machines = Machines::new();
    let mut fs = machines.serve(ALLOW_ALL);
    let arguments = json!({"argv": ["sh", "-c", "echo working; exec sleep 600"]});
    let call = fs.begin("tools/call", json!({"name": "exec", "arguments": arguments, "_meta": {"progressToken": "p"}}));
    fs.receive("progress", |message| {
        message["params"]["message"] == "working" && message["params"]["progressToken"] == "p"
    });
    let sleeper = machines.remote_processes().into_iter().find(|it| it.argv == ["sleep", "600"]);
    let sleeper = sleeper.unwrap();
    assert_reads(&mut fs, "alpha\n");
    fs.cancel(call);
    sleeper.wait_until_gone();
    crate::support::wait_until("the record", || machines.recorded("outcome").contains(&json!("cancelled")));
    assert_eq!(machines.far.sshd().connections(), 1);
}
