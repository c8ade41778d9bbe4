//! The makers' own programs read what `setup` wrote.
//!
//! None of them starts the server here: Codex's list never does, and the others do only in a folder that their user
//! has trusted. `entries` has the handshake.
//!
//! Invariant: each runs only its commands that list and add servers, in a scratch home, with no variables but `HOME` and
//! `PATH`, in a network namespace that has only loopback.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::{entry, setup};
use crate::support::{Example, Home, Run, SYSTEM_PATH, Value, assert_contains, built_program, cache_dir, json};

const CLAUDE: &str = "@anthropic-ai/claude-code/cli-wrapper.cjs";

/// They are large, and slow to start on a busy machine.
const LIMIT: Duration = Duration::from_secs(120);

macro_rules! need_assistants {
    () => {
        need_level_1!();
        need_programs!("bwrap");
        if !cache_dir().join("npm-assistants/.installed").exists() {
            skip!("the assistants are missing; run helpers/install-tools clients");
        }
    };
}

fn package(file: &str) -> PathBuf {
    cache_dir().join("npm-assistants/node_modules").join(file)
}

/// What `mcp list` prints, on both streams.
fn list(home: &Home, script: &str, options: &[&str]) -> (String, String) {
    run(home, script, &[&["mcp", "list"], options].concat())
}

fn run(home: &Home, script: &str, args: &[&str]) -> (String, String) {
    let mut command = Command::new("bwrap");
    command.env_clear().env("HOME", home.dir()).env("PATH", SYSTEM_PATH).current_dir(home.path("project"));
    command.args(["--unshare-net", "--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/", "--proc", "/proc"]);
    command.arg(cache_dir().join("node/bin/node")).arg(package(script)).args(args);
    let finished = command.run_within(LIMIT, b"");
    finished.assert_success();
    (finished.stdout, finished.stderr)
}

/// The entry as the lists spell it.
fn listed(home: &Home, mode: &str) -> String {
    let (program, workdir) = (built_program("mcp-fs"), home.absolute("project"));
    format!("project: {} --stdio --name project --ask {mode} {workdir} ", program.display())
}

#[test]
fn claude_code_lists_our_command() {
    need_assistants!();
    let home = Home::create();
    home.write(".claude.json", "\u{FEFF}{\r\n}\r\n");
    setup(&home, &["claude-code", "project", "--write"]).assert_success();
    assert_contains(&list(&home, CLAUDE, &[]).0, &listed(&home, "auto"));
}

#[test]
fn claude_code_saves_the_manuals_command_for_questions() {
    need_assistants!();
    let (home, shown) = (Home::create(), Example::at("mcp-ask-user.md"));
    run(&home, CLAUDE, &Vec::from_iter(shown.strip_prefix("claude ").unwrap().split_whitespace()));
    let saved = entry(&home, "claude-code", "ask");
    let args: Vec<_> = saved["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(home.spawn(saved["command"].as_str().unwrap(), &args).tool_names()[0], "ask-user");
}

#[test]
fn gemini_lists_our_command() {
    need_assistants!();
    let home = Home::create();
    home.write(".gemini/settings.json", "{\n  // A comment.\n}\n");
    setup(&home, &["gemini", "project", "--write"]).assert_success();
    let (stdout, stderr) = list(&home, "@google/gemini-cli/bundle/gemini.js", &[]);
    assert_contains(&(stdout + &stderr), &listed(&home, "helper"));
}

#[test]
fn codex_lists_our_command() {
    need_assistants!();
    let home = Home::create();
    home.write(".codex/config.toml", "# A comment.\r\n");
    setup(&home, &["codex", "project", "--write"]).assert_success();
    let (listing, _) = list(&home, "@openai/codex/bin/codex.js", &["--json"]);
    let server = serde_json::from_str::<Value>(&listing).expect(&listing)[0].take();
    assert_eq!((&server["name"], &server["enabled"]), (&json!("project"), &json!(true)));
    assert_eq!(server["transport"]["command"], built_program("mcp-fs").to_str().unwrap());
    assert_eq!(server["transport"]["env_vars"][0], "DISPLAY");
}
