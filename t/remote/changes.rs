//! Undo and staged commands on the host.

use super::{ALLOW_ALL, Machines};
use crate::ask::rig::Script;
use crate::support::{assert_contains, json};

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
fn a_staged_command_is_applied_after_one_prompt_with_its_diff() {
    need_ssh!();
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
