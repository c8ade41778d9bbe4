//! The examples of mcp-multibroker.

use super::*;
use crate::http::rig::{Listening, TOKEN};

#[test]
fn the_first_command_serves_three_kinds_of_child() {
    let home = furnished();
    let remote = Listening::fs(&home, &[]);
    let shown = Example::at("mcp-multibroker.md").with("TOKEN", TOKEN);
    let mut broker = shown.with("https://example.org/mcp/", format!("http://127.0.0.1:{}/", remote.port)).serve(&home);
    broker.call("code.grep", json!({"pattern": "TODO"})).assert_tool_error("Permission denied");
    assert_eq!(broker.call("questions.ask-user", json!({"question": "Well?"})).object()["status"], "declined");
    assert_contains(&broker.call("remote.list", json!({})).text(), "README.md");
}

#[test]
fn the_synopsis_is_the_programs_own() {
    let help = Home::create().run("mcp-multibroker", &["--help"]).stdout;
    assert_contains(&help, &Example::at("mcp-multibroker.md#command-line"));
}

#[test]
fn a_server_connects_at_the_printed_url() {
    let home = Home::create();
    let [listen, print, connect] = Example::at("mcp-multibroker.md#reverse-connections").commands();
    let mut broker = listen.with(":31740", ":0").serve(&home);
    let log = broker.wait_for_stderr(" TLS\n");
    let address = log.split_once("listening on ").unwrap().1.split(' ').next().unwrap();
    let url = print.with("127.0.0.1:31740", address).run(&home);
    let connect = connect.with("http://127.0.0.1:31740/TOKEN/", url.trim_end());
    let _child = Session::start(&mut connect.server(&home), Revision::V2025_11);
    broker.message("notifications/tools/list_changed");
    assert_contains(&broker.call("files.workdirs", json!({})).text(), &home.absolute("project"));
}

#[test]
fn the_guard_holds_for_a_child_of_the_command_line_and_of_a_file() {
    need_clients!();
    let home = furnished();
    let (docs, editor) = (home.absolute("project"), prepare_guard(&home));
    let [pin, edit, serve] = Example::at("mcp-multibroker.md#the-guard").with("/srv/docs", &docs).commands();
    pin.run(&home);
    edit.shell(&home).envs(editor).run().assert_success();
    let assert_guarded = |broker: &mut Session| {
        let path = format!("{docs}/README.md");
        assert_contains(&broker.call("files.read_text_file", json!({"path": path})).texts().concat(), "TODO");
        broker.call("files.write_file", json!({"path": path, "content": ""})).assert_tool_error("Permission denied");
        assert_eq!(broker.tool_names().iter().filter(|name| name.starts_with("files.")).count(), 2);
    };
    assert_guarded(&mut serve.serve(&home));

    let notes = Listening::fs(&home, &[]);
    let children = Example::at("mcp-multibroker.md#a-file-of-children").with("/srv/docs", &docs);
    home.write(
        "children.json",
        &*children.with("https://notes.example.org/mcp", format!("http://127.0.0.1:{}/", notes.port)),
    );
    let mut command =
        home.command("sh", &["-c", "PATH=~/bin:$PATH exec mcp-multibroker --stdio --children children.json"]);
    let mut broker = Session::open(command.env("NOTES_TOKEN", TOKEN), Revision::V2025_11);
    assert_guarded(&mut broker);
    assert_contains(&broker.call("notes.list", json!({})).text(), "README.md");
}

#[test]
fn a_sandboxed_child_reads_its_workdir_and_cannot_write_there() {
    let home = furnished();
    let program = built_program("mcp-ask-user").display().to_string();
    home.settings(&format!("[program mcp-multibroker]\nmount.server = ro:{program}\n"));
    let server = format!("sh -c 'test -r README.md && ! touch new && exec \"$0\" --stdio' '{program}'");
    let shown = Example::at("mcp-multibroker.md#sandboxed-children").with("/srv/docs", home.absolute("project"));
    shown.with("some-server", server).serve(&home).call("docs.meta-instructions", json!({})).assert_ok();
}
