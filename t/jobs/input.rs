//! Interactive jobs.

use super::*;
use crate::ask::rig::Script;

#[test]
fn a_job_answers_its_input_until_that_is_closed() {
    let home = Home::create();
    let mut fs = home.fs();
    let script = r#"while read line; do echo "<$line>"; done; echo bye"#;
    let mut job = Job::start(&mut fs, script, json!({"interactive": true, "stdin": "one\n"}));
    job.call(&mut fs, "input", json!({"stdin": "two\n"}));
    job.expect(&mut fs, "<two>");
    assert_eq!(job.call(&mut fs, "input", json!({"stdin": "three\n", "close": true, "wait": 50}))["exit"], 0);
    assert_eq!(job.stdout, "<one>\n<two>\n<three>\nbye\n");
    fs.call("job", json!({"operation": "input", "id": job.id, "stdin": "x"})).assert_tool_error("has ended");
}

#[test]
fn input_larger_than_a_pipe_arrives_whole() {
    let home = Home::create();
    let mut fs = home.fs();
    let mut job = Job::start(&mut fs, "wc -c", json!({"interactive": true}));
    job.call(&mut fs, "input", json!({"stdin": "x".repeat(1_000_000), "close": true, "wait": 50}));
    assert_eq!(job.stdout, "1000000\n");
}

#[test]
fn a_job_that_does_not_read_is_said_to_have_taken_only_a_part() {
    need_level_1!();
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "call_wait=1"]);
    let job = Job::start(&mut fs, "sleep 600", json!({"interactive": true}));
    let reply = fs.call("job", json!({"operation": "input", "id": job.id, "stdin": "x".repeat(2_000_000)}));
    reply.assert_tool_error("of 2000000 bytes; it is not reading now");

    let deaf = Job::start(&mut fs, "exec <&-; sleep 600", json!({"interactive": true}));
    let input = json!({"operation": "input", "id": deaf.id, "stdin": "x", "wait": 0});
    let reply = wait_for("a refusal", || Some(fs.call("job", input.clone())).filter(Reply::is_error));
    reply.assert_tool_error("the first 0 of 1 bytes; it has closed its input");
}

#[test]
fn input_is_asked_for_like_the_command_and_with_all_its_grants() {
    let home = Home::create();
    let mut helper = Script::new(&home);
    let mut fs = helper.serve(home.command("mcp-fs", &["--stdio", "--ask", "helper", "project"]));
    let call = fs.begin_call("exec", json!({"argv": ["sh"], "interactive": true, "wait": 0, "sandbox_grants": WRITE}));
    helper.next().allow_once();
    let mut job = Job::of(fs.reply(call).object());

    let input = |name: &str| json!({"operation": "input", "id": job.id, "stdin": format!("touch {name}; exit\n")});
    for answer in [json!({"decision": "deny-once"}), json!({"decision": "allow-once", "sandbox_grants": READ})] {
        let call = fs.begin_call("job", input("denied"));
        helper.next().answer(answer);
        fs.reply(call).assert_tool_error("Permission denied");
    }
    let call = fs.begin_call("job", input("allowed"));
    let asked = helper.next();
    assert_eq!(
        (&asked.request["action"], &asked.request["dimensions"]["subject"]["value"]),
        (&json!("exec"), &json!(r#"["sh"]"#))
    );
    assert_contains(asked.request["details"]["View stdin"].as_str().unwrap(), "touch allowed");
    asked.allow_once();
    fs.reply(call).assert_ok();
    job.finish(&mut fs).output();
    assert_eq!(home.sh("ls"), "allowed\n");
}
