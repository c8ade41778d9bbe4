//! `anyevent-mcp setup`, `doctor` and `service`.

mod assistants;
mod doctor;
mod entries;
mod merging;
mod policies;
mod recipes;
mod service;

use std::process::Command;

use crate::support::{Finished, Home, Run, SYSTEM_PATH, Value, json};

/// Each client, its file, and the member that holds its servers.
const CLIENTS: [(&str, &str, &str); 6] = [
    ("claude-code", ".claude.json", "mcpServers"),
    ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
    ("codex", ".codex/config.toml", "mcp_servers"),
    ("gemini", ".gemini/settings.json", "mcpServers"),
    ("cursor", ".cursor/mcp.json", "mcpServers"),
    ("vscode", ".config/Code/User/mcp.json", "servers"),
];

/// `anyevent-mcp` as a user without XDG variables runs it.
fn admin(home: &Home, args: &[&str]) -> Command {
    let mut command = home.command("anyevent-mcp", args);
    command.env_remove("XDG_CONFIG_HOME").env_remove("XDG_STATE_HOME");
    command
}

#[track_caller]
fn setup(home: &Home, args: &[&str]) -> Finished {
    admin(home, &[&["setup"], args].concat()).run()
}

/// The entry `name` in the file of `client`, which holds no comments.
#[track_caller]
fn entry(home: &Home, client: &str, name: &str) -> Value {
    let (_, file, servers) = CLIENTS.into_iter().find(|known| known.0 == client).unwrap();
    let text = home.read(file);
    if client != "codex" {
        return serde_json::from_str::<Value>(&text).unwrap()[servers][name].take();
    }
    let document: toml_edit::DocumentMut = text.parse().unwrap();
    let member = |key| document[servers][name].get(key);
    let list =
        |key| member(key).and_then(|it| it.as_array()?.iter().map(|word| word.as_str()).collect::<Option<Value>>());
    let table = member("env").and_then(|it| it.as_table_like());
    let env = table.map(|table| table.iter().map(|(name, value)| (name, value.as_str())).collect::<Value>());
    json!({"command": member("command").unwrap().as_str(), "args": list("args"), "env_vars": list("env_vars"), "env": env})
}

/// The command of an entry, as a client starts it that passes on only `HOME` and `PATH`.
fn server(home: &Home, entry: &Value) -> Command {
    let mut command = Command::new(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    command.env_clear().env("HOME", home.dir()).env("PATH", SYSTEM_PATH).current_dir("/");
    command.envs(entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap())));
    command
}
