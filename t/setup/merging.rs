//! `setup --write` and the files that people have.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{CLIENTS, admin, entry, setup};
use crate::support::{Home, Run, assert_contains, json};

const VSCODE: &str = ".config/Code/User/mcp.json";
const CODEX: &str = ".codex/config.toml";

#[test]
fn json_keeps_its_comments_mark_line_ends_and_other_servers() {
    let home = Home::create();
    let start = "\u{FEFF}// mine\r\n{\r\n\t\"servers\": {\r\n\t\t/* é */ \"other\": {\"command\": \"true\", \"args\": [\"//\",]}, // keep";
    let end = "\r\n\t},\r\n\t\"inputs\": [1.50, 1e3],\r\n}";
    home.write(VSCODE, [start, end].concat());
    setup(&home, &["vscode", "project", "--write"]).assert_success();
    let text = home.read(VSCODE);
    let added = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).expect(&text);
    assert!(added.starts_with("\r\n\t\t\"project\": {\r\n\t\t\t\"type\": \"stdio\","), "{added}");
    assert_eq!(added.matches('\n').count(), added.matches("\r\n").count());
    let checked = admin(&home, &["doctor", "vscode"]).run();
    assert_contains(&checked.assert_success().stdout, "vscode project: mcp-fs answers");
}

#[test]
fn toml_keeps_every_byte_that_it_had() {
    let home = Home::create();
    let old = "\u{FEFF}# mine\r\nmodel = 'x'\r\n\r\n[mcp_servers.other]  # keep\r\ncommand = \"true\"\r\nnote = '''\r\n[a]'''";
    home.write(CODEX, old);
    setup(&home, &["codex", "project", "--write"]).assert_success();
    assert!(home.read(CODEX).starts_with(&format!("{old}\r\n\r\n[mcp_servers.project]\r\n")));
    assert_eq!(entry(&home, "codex", "project")["args"][5], home.absolute("project"));
}

#[test]
fn a_link_and_a_mode_stay_and_a_new_file_is_private() {
    let home = Home::create();
    home.write("dotfiles/claude.json", "{\"userID\": \"\\ud83d\"}");
    fs::set_permissions(home.path("dotfiles/claude.json"), Permissions::from_mode(0o640)).unwrap();
    home.symlink("dotfiles/claude.json", ".claude.json");
    for client in ["claude-code", "cursor"] {
        setup(&home, &[client, "project", "--write"]).assert_success();
    }
    let mode = |file| fs::metadata(home.path(file)).unwrap().permissions().mode() & 0o777;
    assert!(home.path(".claude.json").is_symlink());
    assert_contains(&home.read("dotfiles/claude.json"), "{\"userID\": \"\\ud83d\", \"mcpServers\": {\"project\"");
    assert_eq!((mode("dotfiles/claude.json"), mode(".cursor/mcp.json")), (0o640, 0o600));
}

#[test]
fn a_file_that_cannot_be_parsed_is_left_alone_and_its_line_named() {
    let home = Home::create();
    for (client, file, content, message) in [
        ("vscode", VSCODE, &b"{\n/* a\nb */\n\"a\": 1\n\"b\": 2}"[..], ":5: invalid JSON"),
        ("vscode", VSCODE, b"{\n\"servers\": []}", ":2: servers must be an object"),
        ("vscode", VSCODE, b"\xff\xfe{\0}\0", ":1: this is not UTF-8"),
        ("codex", CODEX, b"a = 1\r\n\r\nb = \r\n", ":3: invalid TOML"),
        ("codex", CODEX, b"[a]\n[a]\n", ":2: invalid TOML"),
        ("codex", CODEX, b"mcp_servers = 1\n", ": mcp_servers must be a table"),
    ] {
        home.write(file, content);
        let before = home.snapshot("");
        setup(&home, &[client, "project", "--write", "--policy", "build"]).assert_failure(&format!("{file}{message}"));
        assert_eq!(home.snapshot(""), before);
    }
}

#[test]
fn what_the_client_would_refuse_is_merged_and_pointed_out() {
    let home = Home::create();
    home.write(".gemini/settings.json", "{\n  // fine\n  \"a\": 1,\n}\n");
    let merged = setup(&home, &["gemini", "project", "--write"]);
    assert_contains(&merged.assert_success().stderr, "settings.json:16: gemini refuses a file with a trailing comma");
    assert_contains(&admin(&home, &["doctor"]).run().assert_failure("1 fault").stdout, "FAULT gemini: ");
}

#[test]
fn replacing_an_entry_keeps_the_owners_restrictions() {
    let home = Home::create();
    let args =
        ["--read-only", "/old", "--stdio", "--name=x", "--auto-deny", "exec", "--ask", "tty", "-s", "hide.a=b", "/b"];
    home.write(".cursor/mcp.json", json!({"mcpServers": {"x": {"command": "mcp-fs", "args": args}}}).to_string());
    setup(&home, &["cursor", "project", "--name", "x", "--write", "--replace"]).assert_success();
    let kept = ["--read-only", "--auto-deny", "exec", "-s", "hide.a=b", &home.absolute("project")];
    assert_eq!(entry(&home, "cursor", "x")["args"].as_array().unwrap()[5..], kept);
    setup(&home, &["cursor", "project", "--name", "x", "--write"]).assert_success();
}

#[test]
fn an_earlier_entry_changes_only_with_replace_and_keeps_what_the_owner_added() {
    let home = Home::create();
    home.mkdir("second");
    for (client, file, _) in CLIENTS {
        setup(&home, &[client, "project", "--write"]).assert_success();
        let (command, added) = match client {
            "codex" => ("command =", "# why\nenv = { MINE = '1' }\ncommand ="),
            _ => ("\"command\"", "\"timeout\":  5, \"env\": {\"MINE\": \"1\"}, \"command\""),
        };
        let edited = home.read(file).replace(command, added);
        home.write(file, &edited);
        assert_contains(&setup(&home, &[client, "project", "--write"]).assert_success().stderr, "was already");
        setup(&home, &[client, "project", "second", "--write"]).assert_failure("with other args; add --replace");
        assert_eq!(home.read(file), edited);
        setup(&home, &[client, "project", "second", "--write", "--replace"]).assert_success();
        assert_contains(&home.read(file), added);
        assert_eq!(entry(&home, client, "project")["args"][6], home.absolute("second"));
    }
}

#[test]
fn another_makers_server_is_never_replaced() {
    let home = Home::create();
    let old = json!({"mcpServers": {"project": {"url": "http://localhost:1/"}}}).to_string();
    home.write(".cursor/mcp.json", &old);
    setup(&home, &["cursor", "project", "--write", "--replace"]).assert_failure("choose a different --name");
    assert_eq!(home.read(".cursor/mcp.json"), old);
}

#[test]
fn replacing_an_entry_keeps_the_comments_among_its_args() {
    let home = Home::create();
    for (client, file, old) in [
        ("vscode", VSCODE, r#"{"servers": {"project": {"command": "mcp-fs", "args": [ // one|"/a" // two|]}}}"#),
        ("codex", CODEX, "[mcp_servers.project]|command = 'mcp-fs'|args = [ # one|'/a', # two|]|"),
    ] {
        home.write(file, old.replace('|', "\r\n"));
        setup(&home, &[client, "project", "--write", "--replace"]).assert_success();
        [" one\r\n", " two\r\n"].iter().for_each(|comment| assert_contains(&home.read(file), comment));
        assert_contains(&setup(&home, &[client, "project", "--write"]).assert_success().stderr, "was already");
    }
}

#[test]
fn replacing_an_entry_keeps_a_moved_credential_store() {
    let home = Home::create();
    let old = json!({"command": "mcp-fs", "env": {"GNUPGHOME": "/keys", "XDG_CONFIG_HOME": "/stale"}});
    home.write(".cursor/mcp.json", json!({"mcpServers": {"project": old}}).to_string());
    setup(&home, &["cursor", "project", "--write", "--replace"]).assert_success();
    assert_eq!(entry(&home, "cursor", "project")["env"], json!({"GNUPGHOME": "/keys"}));
}

#[test]
fn an_entry_for_another_host_is_never_replaced() {
    let home = Home::create();
    for args in [json!(["-h", "far", "project"]), json!(["--stdio", "--host=far", "project"])] {
        let old = json!({"mcpServers": {"project": {"command": "mcp-fs", "args": args}}}).to_string();
        home.write(".cursor/mcp.json", &old);
        setup(&home, &["cursor", "project", "--write", "--replace"]).assert_failure("choose a different --name");
        assert_eq!(home.read(".cursor/mcp.json"), old);
    }
}

#[test]
fn a_special_file_is_never_replaced() {
    let home = Home::create();
    home.sh("mkfifo pipe");
    setup(&home, &["cursor", "project", "--write", "--file", "project/pipe"]).assert_failure("no regular file");
    home.sh("test -p pipe");
}
