//! The usual ways to combine servers, each with the real programs.

use super::rig::*;
use crate::ask::rig::Script;
use crate::http::rig::{Listening, Post, TOKEN};
use crate::support::*;

const CODE: &str = "stdio:mcp-fs --name code project";
const NOTES: &str = "stdio:mcp-fs --name notes notes";

/// Only the profiles of the named instances allow anything.
fn furnished() -> Home {
    let home = Home::create();
    home.write("project/main.c", "int main;\n");
    home.write("notes/plan.txt", "plan\n");
    for profile in ["fs-code", "fs-notes"] {
        home.rules(profile, "[rule]\naction=^\ndecision=allow\nsandbox-grants=workdir-read\n");
    }
    home
}

#[test]
fn two_file_servers_behind_the_printed_url() {
    let home = furnished();
    let server = Listening::start(
        &mut home.command("mcp-multibroker", &["--name", "tools", "--bind", ":0", "code", CODE, "notes", NOTES]),
    );
    let printed =
        home.run("mcp-multibroker", &["--name", "tools", "--bind", &format!(":{}", server.port), "--print-url"]);
    let url = printed.stdout.split_whitespace().next().unwrap();
    assert_contains(&home.run("anyevent-mcp", &["call", "--url", url, "code.grep", "pattern=main"]).stdout, "int main");
    assert_contains(&home.run("anyevent-mcp", &["call", "--url", url, "notes.find"]).stdout, "plan.txt");
    assert_eq!(server.ask(&Post::mcp("/", Revision::V2026_07, "tools/list", json!({}))).status, 401);
}

#[test]
fn two_file_servers_for_a_client_that_starts_the_broker() {
    let home = furnished();
    let mut session = broker(&home, &["--name", "tools", "code", CODE, "notes", NOTES]);
    let listed = session.call("list-tools", json!({})).text();
    for name in ["code.grep", "code.read-lines", "notes.find", "notes.meta-instructions"] {
        assert!(childrens_tools(&mut session).contains(&name.into()) && listed.contains(name), "{name}");
    }
    assert_contains(session.call("discover-brokers", json!({})).object()["code"].as_str().unwrap(), "workdirs");
    assert_contains(
        &session.call("call-tool", json!({"name": "code.read-lines", "arguments": {"path": "main.c"}})).text(),
        "int main",
    );
}

#[test]
fn a_server_connects_to_the_printed_url_with_an_alias() {
    let home = furnished();
    let mut session = broker(&home, &["--listen", "--bind", "127.0.0.1:0"]);
    let log = session.wait_for_stderr(" TLS\n");
    let address = log.split("listening on ").nth(1).unwrap().split(' ').next().unwrap();
    let printed = home.run("mcp-multibroker", &["--bind", address, "--print-url"]).stdout;
    let url = format!("{}files", printed.split_whitespace().next().unwrap());
    let _guest = Session::start(
        &mut home.command("mcp-fs", &["--name", "code", "--connect", &url, "project"]),
        Revision::V2025_11,
    );
    session.message("notifications/tools/list_changed");
    assert_contains(&session.call("files.find", json!({})).text(), "main.c");
}

#[test]
fn an_http_child_takes_its_token_from_the_option_the_settings_or_the_url() {
    let home = furnished();
    let remote = Listening::fs(&home, &[]);
    let (bare, whole) = (format!("http://127.0.0.1:{}/", remote.port), remote.url());
    home.settings(&format!(
        "[client remote]\nurl = http://127.0.0.1:1/\nbearer = {TOKEN}\ntimeout = 300\n[client given]\nbearer = stale\n"
    ));
    let args = ["code", CODE, "given", &bare, "--bearer", TOKEN, "remote", &bare, "inline", &whole, "without", &bare];
    let mut session = broker(&home, &args);
    for prefix in ["code", "given", "remote", "inline"] {
        assert_contains(&session.call(&format!("{prefix}.find"), json!({})).text(), "main.c");
    }
    session.call("without.find", json!({})).assert_tool_error("401");
    assert_lacks(&session.stderr(), TOKEN);
}

#[test]
fn a_direct_command_may_have_spaces_and_be_eager() {
    let home = furnished();
    home.write("project with spaces/a.txt", "a\n");
    let mut session =
        broker(&home, &["code", "---", "mcp-fs", "--name", "code", "project with spaces", "---", "--eager"]);
    session.wait_for_stderr("code: connected");
    assert_contains(&session.call("code.find", json!({})).text(), "a.txt");
}

#[test]
fn a_question_is_shown_by_the_broker() {
    let home = furnished();
    let mut script = Script::new(&home);
    let mut session =
        script.serve(command(&home, &["--ask", "helper", "code", CODE, "questions", "stdio:mcp-ask-user"]));
    let call = session.begin_call("questions.ask-form", name_form()["params"].clone());
    let asked = script.next();
    assert_eq!(asked.request["message"], "Server: questions\n\nWho?");
    asked.answer(json!({"action": "accept", "content": {"name": "me"}}));
    assert_eq!(session.reply(call).object()["content"]["name"], "me");
}

#[test]
fn the_mail_and_web_servers_can_be_children() {
    let home = Home::create();
    for (server, prefix, tool) in [("mcp-imap", "mail", "lsub"), ("mcp-http", "web", "request")] {
        if servers().contains(&server) {
            let mut session = broker(&home, &[prefix, "---", server, "--stdio", "---"]);
            assert!(childrens_tools(&mut session).contains(&format!("{prefix}.{tool}")), "{server}");
        }
    }
}

#[test]
fn a_broker_can_be_a_child() {
    let home = furnished();
    let mut session = broker(&home, &["outer", "---", "mcp-multibroker", "code", CODE, "---"]);
    assert_contains(&session.call("outer_code_find", json!({})).text(), "main.c");
}
