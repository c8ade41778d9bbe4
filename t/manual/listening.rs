//! The examples of the listener, its clients, OAuth, and a server of one's own.

use super::*;
use crate::http::rig::{Listening, TOKEN};
use crate::oauth::rig::{BROWSER, Provider};

#[test]
fn a_server_is_called_at_its_printed_url_with_our_client_and_with_curl() {
    need_programs!("curl");
    let home = furnished();
    let [start, print, call] = Example::at("http.md").commands();
    let _server = Listening::start(&mut start.server(&home));
    assert_contains(&print.then(&call).run(&home), "TODO: mroe");
    let answer: Value = print.then(&Example::at("http.md#routes")).run(&home).parse().unwrap();
    assert_eq!(answer["text"], "TODO: mroe\n");
}

#[test]
fn the_rule_for_a_user_holds_for_that_user_only() {
    let home = furnished();
    home.rules("fs-default", &Example::at("http.md#users-and-tokens"));
    home.run("anyevent-mcp", &["create-user", "alice"]).assert_success();
    let server = Listening::start(&mut home.command("mcp-fs", &["--bind", ":0", "project"]));
    let read_as = |user| {
        let url = format!("$(mcp-fs --bind :{} --print-url={user})", server.port);
        home.command("sh", &["-c", &format!("anyevent-mcp call read-lines path=README.md --url \"{url}\"")]).run()
    };
    assert_contains(&read_as("alice").assert_success().stdout, "TODO");
    assert_contains(&read_as("default").stdout, "Permission denied");
}

#[test]
fn a_client_section_holds_the_url_and_the_token() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    let url = format!("http://127.0.0.1:{}/", server.port);
    home.settings(&Example::at("http.md#the-client").with("https://mcp.example.com/", url).with("TOKEN", TOKEN));
    assert_contains(&home.sh("anyevent-mcp tools --url code"), "file-edit");
}

#[test]
fn the_broker_uses_a_login() {
    need_clients!();
    let provider = Provider::start();
    provider.home.settings("");
    let [login, serve] = Example::at("oauth.md").with("https://notes.example.org", &provider.origin).commands();
    login.shell(&provider.home).env("BROWSER", BROWSER).run().assert_success();
    serve.serve(&provider.home).call("notes.count", json!({})).assert_text("counted");
}

#[test]
fn the_tutorials_server_takes_a_note_from_curl_under_the_rule_shown() {
    need_programs!("curl");
    let home = Home::create();
    assert_eq!(*Example::at("library.md#a-whole-server"), home.read(repository().join("examples/notes.rs")));
    home.symlink(built_program("examples/notes"), "bin/notes");
    home.rules("notes-default", &Example::at("library.md#a-whole-server 3"));
    let [start, call] = Example::at("library.md#a-whole-server 4").commands();
    let _server = Listening::start(&mut start.server(&home));
    assert_contains(&call.run(&home), "Noted.");
    assert_eq!(home.read("project/notes.txt"), "hello\n");
}
