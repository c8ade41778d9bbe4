//! Rule files, automatic rules and the audit trail, as a client of mcp-fs meets them.

mod audit;
mod automatic;
mod denials;
mod saved;
mod walkthrough;

use crate::support::{Home, Reply, Session, json};

const ALLOW_ALL: &str = "[rule]\ndecision=allow\naction=^\nsandbox-grants=world-write,network,shared-tmp\n";

/// A home whose project holds `a.txt`.
fn project() -> Home {
    let home = Home::create();
    home.write("project/a.txt", "old\n");
    home
}

/// An mcp-fs on `project` under these rules.
fn ruled(home: &Home, rules: &str, options: &[&str]) -> Session {
    home.rules("fs-default", rules);
    home.spawn("mcp-fs", &[options, &["--stdio", "project"]].concat())
}

fn read(fs: &mut Session, path: &str) -> Reply {
    fs.call("file-read", json!({"path": path}))
}

fn write(fs: &mut Session, path: &str) -> Reply {
    fs.call("file-write", json!({"path": path, "text": "new\n"}))
}

fn run_with(fs: &mut Session, grants: &[&str]) -> Reply {
    fs.call("exec", json!({"argv": ["true"], "sandbox_grants": grants}))
}
