//! The cases of mcp-context, apart from GitHub.

use std::process::Command;

use super::caller::{Caller, serve, unique};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::measure::time_process;
use crate::support::{Home, Value, json, repository};

/// In a tenth of the input.
const TODOS: usize = 200;
const LOGS: usize = 50;

pub const SCENE: Scene = Scene {
    name: "context",
    program: "mcp-context",
    input: "10 copies of `src/programs`, 2,000 to-dos, 500 logs",
    needs: &[],
    set_up,
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "sync_run")),
        Case("context_search", LINEAR, |c| c.time(json!({"query": "rank tools with BM25"}), "broker/search.rs")),
        Case("context_pack", LINEAR, |c| c.time(json!({"query": "rank tools with BM25"}), "broker/search.rs")),
        Case("sync_run", LINEAR, |c| c.time(json!({}), r#""status":"Completed""#)),
        Case("sync_status", CONSTANT, |c| c.time(json!({}), r#""pending":0"#)),
        Case("repo_read", CONSTANT, |c| c.time(json!({"path": "copy-0/mod.rs"}), "mod broker")),
        Case("repo_list", CONSTANT, |c| c.time(json!({"path": "copy-0"}), "broker")),
        Case("repo_write", LINEAR, |c| {
            let content = format!("{} is a line of text\n", unique()).repeat(4000 * c.tenths);
            c.time(json!({"path": "written", "content": content}), r#""written":true"#)
        }),
        Case("todo_list", LINEAR, |c| c.time(json!({"done": false}), "APP-1")),
        Case("todo_get", LINEAR, |c| c.time(json!({"id": "APP-7"}), "Task number 7")),
        Case("todo_update", LINEAR, |c| {
            let note = unique().to_string();
            c.time(json!({"id": "APP-7", "note": note}), &note)
        }),
        Case("todo_create", LINEAR, |c| c.time(json!({"section": "app", "title": "One more"}), "One more")),
        Case("todo_delete", LINEAR, |c| {
            let made = c.call("todo_create", json!({"section": "app", "title": "Brief"}), "Brief");
            c.time(json!({"id": made["item"]["id"]}), r#""success":true"#)
        }),
        Case("sessionlog_query", CONSTANT, |c| c.time(json!({"limit": 5}), "Answer 9")),
        Case("sessionlog_query/text", LINEAR, |c| c.time(json!({"text": "title of 7."}), r#""totalCount":1,"#)),
        Case("sessionlog_submit", CONSTANT, |c| c.time(log(1), "race/1")),
    ],
};

fn set_up(tenths: usize) -> [Caller; 3] {
    let home = Home::create();
    for copy in (0..tenths).map(|copy| home.path(format!("project/copy-{copy}"))) {
        time_process(Command::new("cp").arg("-R").arg(repository().join("src/programs")).arg(copy));
    }
    let todo = |number| {
        let more = "      done: false\n      description:\n        - What is to be done,\n        - and why.\n";
        format!("    - id: APP-{number}\n      title: Task number {number}\n{more}")
    };
    let todos: String = (1..=TODOS * tenths).map(todo).collect();
    home.write("project/TODO.yaml", format!("app:\n  medium-priority:\n{todos}"));
    let mut callers = serve(home, "mcp-context", &["project"], tenths);
    (1..=LOGS * tenths).for_each(|number| _ = callers[0].call("sessionlog_submit", log(number), "success"));
    callers[0].call("sync_run", json!({}), "Completed");
    callers
}

fn log(number: usize) -> Value {
    let entry =
        |turn| json!({"queryText": format!("Question {turn}"), "response": format!("Answer {turn}. ").repeat(40)});
    let (title, entries) = (format!("Title of {number}."), (0..10).map(entry).collect::<Value>());
    let log = json!({"sourceType": "race", "sessionId": number.to_string(), "title": title, "entries": entries});
    json!({"json": log.to_string()})
}
