//! The examples of prompts, helpers, questions and the console.

use super::*;
use crate::ask::rig::{Pane, Script};

fn pending_id(home: &Home) -> String {
    wait_for("a pending request", || {
        let listed = home.run("anyevent-mcp", &["pending", "--json"]).stdout;
        Some(serde_json::from_str::<Value>(listed.lines().next()?).unwrap()["id"].as_str()?.to_owned())
    })
}

#[test]
fn a_call_that_nobody_can_be_asked_about_fails_as_shown() {
    need_level_1!();
    need_programs!("yad");
    let home = Home::create();
    let mut command = home.command("setsid", &["mcp-fs", "--stdio", "--ask", "helper", "project"]);
    let error = Session::open(&mut command, Revision::V2025_11).call("list", json!({})).error_text();
    let shown = Example::at("asking.md#pending-requests").with("3f9c01ab", pending_id(&home));
    assert_contains(&error, &shown.trim_end().replace('\n', " "));
}

#[test]
fn each_answer_of_a_helper_has_its_effect() {
    let home = furnished();
    let mut helper = Script::new(&home);
    let mut fs = helper.serve(home.command("mcp-fs", &["--stdio", "--ask", "helper", "project"]));
    let shown = Example::at("asking.md#your-own-helper");
    let mut ask = |answer: serde_json::Result<Value>| {
        let call = fs.begin_call("file-read", json!({"path": "README.md"}));
        helper.next().answer(answer.unwrap());
        fs.reply(call)
    };
    let replies: Vec<_> = serde_json::Deserializer::from_str(&shown).into_iter().map(&mut ask).collect();
    let [once, denied, unasked, always] = &replies[..] else { panic!("{replies:?}") };
    once.assert_ok();
    denied.assert_tool_error("use the other file");
    unasked.assert_tool_error("the phone is off").assert_tool_error("pending");
    always.assert_ok();
    assert_contains(&home.read(home.config_dir().join("rules/fs-default.ini")), "expires");
    fs.call("file-read", json!({"path": "README.md"})).assert_ok();
}

#[test]
fn a_waiting_question_is_listed_answered_in_three_ways_and_declined() {
    need_programs!("tmux");
    let home = Home::create();
    let [list, in_a_form, in_words, by_fields, decline] = Example::at("mcp-ask-user.md#questions-that-wait").commands();
    let mut server = home.spawn("mcp-ask-user", &["--stdio", "--ask", "queue"]);
    let mut pane = Pane::run(&home, "sh");
    let mut ask = |tool, arguments: &Value, command: &Example, typed: Option<(&str, &str)>| {
        let (call, id) = (server.begin_call(tool, arguments.clone()), pending_id(&home));
        assert_contains(&list.run(&home), &id);
        pane.type_line(&command.with("3f9c01ab", id));
        typed.map(|(prompt, line)| pane.reply(prompt, line));
        server.reply(call).object()
    };
    let question = json!({"question": "Which port?"});
    let fields = json!({"name": {"type": "string"}, "sure": {"type": "boolean"}});
    let form = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}});
    assert_eq!(ask("ask-user", &question, &in_a_form, Some(("\n>", "80")))["answer"], "80");
    assert_eq!(ask("ask-user", &question, &in_words, Some(("[y/N]", "y")))["answer"], "port 8080");
    assert_eq!(
        ask("ask-form", &form, &by_fields, Some(("[y/N]", "y")))["content"],
        json!({"name": "Ann", "sure": true})
    );
    assert_eq!(ask("ask-user", &question, &decline, None)["status"], "declined");
}

#[test]
fn the_form_program_turns_a_request_into_a_response() {
    need_programs!("tmux");
    let home = Home::create();
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    home.write("request.json", json!({"message": "Who?", "requestedSchema": schema}).to_string());
    let mut pane = Pane::run(&home, Example::at("mcp-ask-user.md#the-form-program").trim_end());
    pane.reply("\n>", "Ann");
    pane.expect("exit 0");
    assert_eq!(home.read("response.json"), "{\"action\":\"accept\",\"content\":{\"name\":\"Ann\"}}\n");
}

#[test]
#[cfg(feature = "console")]
fn the_console_of_another_machine_opens_through_ssh() {
    need_level_1!();
    need_programs!("ssh", "sshd", "tmux", "curl");
    let home = Home::on_own_machine(crate::support::machine::SSH_HOST);
    let mut pane = Pane::run(&home, Example::at("console.md#options").with("HOST", "host.example.com").trim_end());
    let shown = pane.expect("#login=");
    let link = shown.split_whitespace().last().unwrap();
    assert!(link.starts_with("http://127.0.0.1:8710/"), "{shown}");
    assert_contains(&home.sh(&format!("curl -sSf {link}")), "<title>");
}
