//! Permission prompts, forms and questions, through every way of asking.
//!
//! Invariant: no program started here has the terminal or the display of whoever runs the tests.

mod elicitation;
mod helpers;
mod owner;
mod questions;
mod queue;
pub mod rig;
mod saving;
mod terminal;
mod trail;
mod windows;

use std::process::Command;

use crate::support::{Finished, Home, Reply, Revision, Run, Session, Value, built_program, json};

const RULES: &str = ".config/anyevent-mcp/rules/fs-default.ini";

/// A home with `project/a.txt` and `project/b.txt`, whose owner can approve without a terminal.
fn home() -> Home {
    let home = Home::create();
    home.write("project/a.txt", "alpha\n");
    home.write("project/b.txt", "beta\n");
    home.settings("[global]\napprove_yes = true\n");
    home
}

/// One of our programs with the default way of asking, in a session that has no terminal.
fn detached(home: &Home, program: &str, args: &[&str]) -> Command {
    let mut command = home.command("setsid", &[built_program(program).to_str().unwrap()]);
    command.args(args).env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK");
    command
}

fn fs_command(home: &Home, options: &[&str]) -> Command {
    let mut command = detached(home, "mcp-fs", options);
    command.arg("--stdio").arg(home.path("project"));
    command
}

fn open(command: &mut Command) -> Session {
    Session::open(command, Revision::V2025_11)
}

/// A session whose client says that it has forms.
fn open_with_forms(command: &mut Command, revision: Revision) -> Session {
    let mut session = Session::start(command, revision);
    session.handshake(json!({"elicitation": {}})).result();
    session
}

#[track_caller]
fn owner(home: &Home, args: &[&str]) -> Finished {
    detached(home, "anyevent-mcp", args).run()
}

#[track_caller]
fn pending(home: &Home) -> Vec<Value> {
    let listed = owner(home, &["pending", "--json"]);
    listed.assert_success().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Waits until exactly one entry is pending, and returns its ID.
#[track_caller]
fn the_pending_id(home: &Home) -> String {
    let entries = crate::support::wait_for("one pending entry", || Some(pending(home)).filter(|all| all.len() == 1));
    entries[0]["id"].as_str().unwrap().into()
}

/// The ID that a failed call names.
#[track_caller]
fn id_in(reply: &Reply) -> String {
    let text = reply.assert_tool_error("It is pending as ").error_text();
    text.split("pending as ").nth(1).unwrap().split(' ').next().unwrap().into()
}

fn file(path: &str) -> Value {
    json!({"path": path})
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[track_caller]
fn assert_read(reply: &Reply, text: &str) {
    assert_eq!(reply.object()["text"], text);
}

/// The rule that allows reading in `project`, as it is saved.
fn read_rule(home: &Home) -> String {
    let workdir = home.absolute("project");
    format!(
        "[rule]\naction=read\ndecision=allow\nmatch.host=local\nmatch.workdir={workdir}\nsandbox-grants=workdir-read\n"
    )
}
