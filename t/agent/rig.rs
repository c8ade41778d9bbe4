//! A chat endpoint that says what a test has written, and ways to start and inspect runs.

use std::collections::VecDeque;
use std::process::Command;
use std::sync::Mutex;

use crate::support::*;
pub use crate::web::site::{Site, response};

/// An mcp-fs that allows everything.
pub const FS: &[&str] = &["mcp-fs", "--quiet", "--auto-allow", "*", "project"];

/// Answers each request with the next of these responses.
pub fn endpoint(responses: impl IntoIterator<Item = Vec<u8>>) -> Site {
    let script = Mutex::new(VecDeque::from_iter(responses));
    Site::answering(move |_| script.lock().unwrap().pop_front().unwrap_or(response(400, "", "the script has ended")))
}

pub fn completion(message: Value, finish_reason: &str) -> Vec<u8> {
    let body = json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": {"total_tokens": 7}});
    response(200, "Content-Type: application/json", body.to_string())
}

pub fn says(text: &str) -> Vec<u8> {
    completion(json!({"role": "assistant", "content": text}), "stop")
}

pub fn asks_for(tool_calls: Value) -> Vec<u8> {
    completion(json!({"role": "assistant", "content": null, "tool_calls": tool_calls}), "tool_calls")
}

/// Every call has the same ID, as with some real endpoints.
pub fn tool_call(tool: &str, arguments: Value) -> Value {
    json!({"id": "c1", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}})
}

pub fn calls(tool: &str, arguments: Value) -> Vec<u8> {
    asks_for(json!([tool_call(tool, arguments)]))
}

/// The bodies of the requests so far.
pub fn requests(site: &Site) -> Vec<Value> {
    site.seen().iter().map(|seen| serde_json::from_slice(&seen.body).unwrap()).collect()
}

/// The messages of the latest request.
pub fn conversation(site: &Site) -> Vec<Value> {
    requests(site).last().unwrap()["messages"].as_array().unwrap().clone()
}

/// The contents of those in this role.
pub fn told(site: &Site, role: &str) -> Vec<String> {
    let messages = conversation(site).into_iter().filter(|message| message["role"] == role);
    messages.map(|message| message["content"].as_str().unwrap().into()).collect()
}

pub fn agent(home: &Home, args: &[&str]) -> Command {
    let mut command = home.command("mcp-agent", args);
    command.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK");
    command
}

pub fn start(home: &Home, site: &Site, options: &[&str], server: &[&str]) -> Command {
    let first = ["run", "--model", "m", "--endpoint", &site.url("/v1"), "the task"];
    agent(home, &[&first, options, &["--"], server].concat())
}

/// The only run.
pub fn run_id(home: &Home) -> String {
    let listed = agent(home, &["trace", "--json"]).run();
    serde_json::from_str::<Value>(&listed.assert_success().stdout).unwrap()["run"].as_str().unwrap().into()
}

pub fn resume(home: &Home, options: &[&str]) -> Finished {
    agent(home, &[&["resume", &run_id(home)], options].concat()).current_dir(home.outside()).run()
}

pub fn trace(home: &Home) -> String {
    agent(home, &["trace", &run_id(home)]).run().assert_success().stdout.clone()
}

/// The first word of each line of the trace, after its time.
pub fn story(home: &Home) -> String {
    trace(home).lines().map(|line| line.split_whitespace().nth(1).unwrap()).collect::<Vec<_>>().join(" ")
}

/// The commands that a run printed for its owner.
pub fn offered(finished: &Finished) -> Vec<String> {
    finished.stderr.lines().filter_map(|line| line.strip_prefix("    ")).map(Into::into).collect()
}

#[track_caller]
pub fn assert_stops(finished: &Finished, status: i32, part: &str) {
    assert_eq!(finished.assert_failure(part).status.code(), Some(status), "{}", finished.stderr);
    assert_eq!(finished.stdout, "");
}
