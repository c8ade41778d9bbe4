//! mcp-context, with the real sandbox, SQLite and gh. GitHub and the embeddings endpoint are stand-ins on loopback.
#![cfg(feature = "context")]

mod following;
#[cfg(feature = "http")]
mod github;
#[cfg(feature = "http")]
mod hub;
#[cfg(feature = "http")]
mod hybrid;
mod logs;
mod manual;
mod permissions;
mod repo;
mod search;
mod todos;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const TODO: &str = "project/docs/Project/TODO.yaml";

/// An mcp-context on `project` that allows everything. `options` come first, so an `--auto-deny` among them wins.
fn command(home: &Home, options: &[&str]) -> Command {
    home.command("mcp-context", &[options, &["--stdio", "--auto-allow", "*", "project"]].concat())
}

fn serve(home: &Home, options: &[&str]) -> Session {
    Session::open(&mut command(home, options), Revision::V2025_11)
}

/// The member `key` of each item of `list`, as text.
#[track_caller]
fn each(list: &Value, key: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    list.as_array().unwrap_or_else(|| panic!("no list: {list}")).iter().map(|item| text(&item[key])).collect()
}

#[track_caller]
fn search(server: &mut Session, query: &str) -> Value {
    server.call("context_search", json!({"query": query})).object()
}

/// The path of each hit, best first.
#[track_caller]
fn found(server: &mut Session, query: &str) -> Vec<String> {
    each(&search(server, query)["chunks"], "path")
}

#[track_caller]
fn submit(server: &mut Session, log: Value) -> Reply {
    server.call("sessionlog_submit", json!({"json": log.to_string()}))
}

/// A file that the server keeps about its only workdir.
fn kept(home: &Home, name: &str) -> PathBuf {
    fs::read_dir(home.state_dir().join("context")).unwrap().next().unwrap().unwrap().path().join(name)
}

const NOTHING: [&str; 0] = [];
