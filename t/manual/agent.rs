//! The examples of mcp-agent, with the real Ollama.

use super::*;
use crate::agent::rig::{assert_stops, offered, run_id};
use crate::ask::rig::Pane;
use crate::support::ollama::{MODEL_LIMIT, with_chat_model};

#[track_caller]
fn run(home: &Home, example: &Example, editor: &[(&str, String)]) -> Finished {
    let mut shell = example.shell(home);
    shell.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK").envs(editor.iter().cloned()).run_within(MODEL_LIMIT, b"")
}

#[test]
fn a_run_reads_pauses_at_its_edit_and_goes_on_after_the_printed_commands() {
    need_ollama!();
    need_programs!("tmux");
    let edit = json!({"path": "README.md", "edits": [{"old": "mroe", "new": "more"}]});
    let home =
        with_chat_model("qwen3", &[("read-lines", json!({"path": "README.md"})), ("file-edit", edit)], Some("Fixed."));
    furnish(&home);
    let paused = run(&home, &Example::at("mcp-agent.md"), &[]);
    assert_stops(&paused, 3, "file-edit");
    let printed = offered(&paused);
    let id = |line: usize| printed[line].rsplit(' ').next().unwrap();
    let shown = Example::at("mcp-agent.md 2").with("5c1e77a0", id(0)).with("9b02d4e1", id(1));
    assert_eq!(Vec::from_iter(shown.lines()), printed);
    let [approve, resume] = shown.commands();
    let mut pane = Pane::run(&home, &approve);
    pane.reply("[y/N]", "y");
    pane.expect("exit 0");
    assert_contains(&run(&home, &resume, &[]).assert_success().stdout, "Fixed.");
    assert_eq!(home.read("project/README.md"), "TODO: more\n");
}

#[test]
fn a_guarded_server_is_read_and_its_write_pauses_the_run() {
    need_ollama!();
    need_clients!();
    let write = json!({"path": "b.txt", "content": "Long."});
    let home = with_chat_model(
        "qwen3",
        &[("files_read_text_file", json!({"path": "a.txt"})), ("files_write_file", write)],
        None,
    );
    home.write("project/a.txt", "A long text.\n");
    let shown = Example::at("mcp-agent.md#other-peoples-servers").with("/srv/docs", home.absolute("project"));
    let paused = run(&home, &shown, &prepare_guard(&home));
    assert_eq!(paused.assert_failure("files.write_file").status.code(), Some(3));
    assert_contains(&home.run("mcp-agent", &["trace", &run_id(&home), "--json"]).stdout, "A long text.");
    assert!(!home.exists("project/b.txt"));
}
