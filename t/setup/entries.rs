//! What `setup` writes for each client, and that it works.

use super::{CLIENTS, admin, entry, server, setup};
use crate::support::{Home, Revision, Run, Session, assert_contains, assert_lacks, json};

#[test]
fn every_clients_entry_answers_with_only_home_and_path() {
    let home = Home::create();
    home.write("my \"ü\" project/a.txt", "hello\n");
    for (client, ..) in CLIENTS {
        let args = ["setup", client, "--write", "--policy", "read-only"];
        let mut command = admin(&home, &args);
        // The server must find the rules although no client passes this on.
        command.env("XDG_STATE_HOME", home.path("state")).current_dir(home.path("my \"ü\" project"));
        command.run().assert_success();
        let mut fs = Session::open(&mut server(&home, &entry(&home, client, "my-project")), Revision::V2025_11);
        assert_eq!(fs.call("file-read", json!({"path": "a.txt"})).object()["text"], "hello\n", "{client}");
    }
    assert_eq!(home.read("state/anyevent-mcp/audit.jsonl").lines().count(), CLIENTS.len());
}

#[test]
fn without_write_the_entry_is_printed_and_nothing_changes() {
    let home = Home::create();
    for (client, file, _) in CLIENTS {
        let before = home.snapshot("");
        let printed = setup(&home, &[client, "project"]);
        assert_contains(&printed.assert_success().stderr, &home.absolute(file));
        assert_eq!(home.snapshot(""), before);
        setup(&home, &[client, "project", "--write"]).assert_success();
        assert_eq!(home.read(file), printed.stdout);
    }
}

#[test]
fn each_client_gets_the_variables_that_it_would_strip() {
    let home = Home::create();
    for (client, ..) in CLIENTS {
        let mut command = admin(&home, &["setup", client, "project", "--write"]);
        command.env("SSH_AUTH_SOCK", "/run/agent").env("GNUPGHOME", "/keys").env("API_TOKEN", "private");
        command.run().assert_success();
    }
    let variables = |client| entry(&home, client, "project")["env"].take();
    let with_agent = |value| json!({"GNUPGHOME": "/keys", "SSH_AUTH_SOCK": value});
    assert_eq!(variables("claude-desktop"), with_agent("/run/agent"));
    assert_eq!(variables("gemini"), with_agent("${SSH_AUTH_SOCK}"));
    assert_eq!(variables("cursor"), with_agent("${env:SSH_AUTH_SOCK}"));
    for client in ["claude-code", "vscode", "codex"] {
        assert_eq!(variables(client), json!({"GNUPGHOME": "/keys"}));
    }
    assert_contains(&entry(&home, "codex", "project")["env_vars"].to_string(), "\"DISPLAY\"");
    let modes = CLIENTS.map(|(client, ..)| entry(&home, client, "project")["args"][4].take());
    assert_eq!(modes, ["auto", "helper", "helper", "helper", "auto", "auto"]);
}

#[test]
fn a_moved_configuration_is_followed() {
    let home = Home::create();
    for (client, variable, file) in [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("vscode", "XDG_CONFIG_HOME", "Code/User/mcp.json"),
    ] {
        admin(&home, &["setup", client, "project", "--write"]).env(variable, home.path("moved")).run().assert_success();
        assert_contains(&home.read(format!("moved/{file}")), "mcp-fs");
    }
    setup(&home, &["claude-code", "project", "--write", "--file", "project/.mcp.json"]).assert_success();
    assert!(home.exists("project/.mcp.json") && !home.exists(".claude.json"));
}

#[test]
fn a_mistake_is_named_and_nothing_is_written() {
    let home = Home::create();
    home.mkdir("a$b");
    home.mkdir("${c}");
    let before = home.snapshot("");
    for (args, message) in [
        (&["codx", "project"][..], "did you mean codex?"),
        (&[], "name a client"),
        (&["codex", "missing"], "missing"),
        (&["codex"], "holds all your files"),
        (&["codex", "project", "--name", "a.b"], "--name takes"),
        (&["gemini", "a$b"], "without $"),
        (&["vscode", "${c}"], "without $"),
    ] {
        let refused = setup(&home, &[args, &["--write", "--policy", "edit"]].concat());
        assert_lacks(&refused.assert_failure(message).stdout, "mcp-fs");
    }
    assert_eq!(home.snapshot(""), before);
}
