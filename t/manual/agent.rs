//! The examples of mcp-agent, with a scripted endpoint in Ollama's place.

use super::*;
use crate::agent::rig::{Site, assert_stops, calls, endpoint, offered, says};
use crate::ask::rig::Pane;

fn run_until_paused(home: &Home, example: &Example, site: &Site, editor: &[(&str, String)]) -> Finished {
    let mut shell = example.with("--model", format!("--endpoint {} --model", site.url("/v1"))).shell(home);
    let paused = shell.env_remove("PERL_ANYEVENT_MCP_PERMISSION_ASK").envs(editor.iter().cloned()).run();
    assert_eq!(paused.status.code(), Some(3), "{paused:#?}");
    paused
}

#[test]
fn a_run_reads_pauses_at_its_edit_and_goes_on_after_the_printed_commands() {
    need_programs!("tmux");
    let home = furnished();
    let edit = json!({"path": "README.md", "edits": [{"old": "mroe", "new": "more"}]});
    let site = endpoint([calls("read-lines", json!({"path": "README.md"})), calls("file-edit", edit), says("Fixed.")]);
    let paused = run_until_paused(&home, &Example::at("mcp-agent.md"), &site, &[]);
    assert_stops(&paused, 3, "file-edit");
    let printed = offered(&paused);
    let id = |line: usize| printed[line].rsplit(' ').next().unwrap();
    let shown = Example::at("mcp-agent.md 2").with("5c1e77a0", id(0)).with("9b02d4e1", id(1));
    assert_eq!(Vec::from_iter(shown.lines()), printed);
    let mut pane = Pane::run(&home, shown.trim_end());
    pane.reply("[y/N]", "y");
    assert_contains(&pane.expect("exit 0"), "Fixed.");
    assert_eq!(home.read("project/README.md"), "TODO: more\n");
}

#[test]
fn a_guarded_server_is_read_and_its_write_pauses_the_run() {
    need_clients!();
    let home = Home::create();
    home.write("project/a.txt", "A long text.\n");
    let site = endpoint([
        calls("files.read_text_file", json!({"path": home.absolute("project/a.txt")})),
        calls("files.write_file", json!({"path": home.absolute("project/b.txt"), "content": "Long."})),
    ]);
    let shown = Example::at("mcp-agent.md#other-peoples-servers").with("/srv/docs", home.absolute("project"));
    assert_contains(&run_until_paused(&home, &shown, &site, &prepare_guard(&home)).stderr, "files.write_file");
    assert_contains(&String::from_utf8_lossy(&site.seen()[1].body), "A long text.");
    assert!(!home.exists("project/b.txt"));
}
