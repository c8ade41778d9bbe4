//! The file tools of mcp-fs, through the real server and its sandboxed worker.

mod arguments;
mod editing;
mod guards;
mod listing;
mod paths;
mod reading;
mod searching;
mod spellings;
mod worker;
mod writing;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::{Home, Revision, Session, Value};

/// A home whose workdir holds these files.
fn project(files: &[(&str, &str)]) -> Home {
    let home = Home::create();
    for (path, content) in files {
        home.write(format!("project/{path}"), content);
    }
    home
}

/// A server whose rules allow everything within the workdir, and nothing else.
fn confined(home: &Home) -> Session {
    with_rules(home, "")
}

/// The same, with these rules first.
fn with_rules(home: &Home, rules: &str) -> Session {
    let allow = |action| format!("[rule]\ndecision=allow\naction={action}\nsandbox-grants=workdir-write\n");
    home.rules("fs-default", &(rules.to_owned() + &["inspect", "read", "write", "manage"].map(allow).concat()));
    Session::open(&mut home.command("mcp-fs", &["--stdio", &home.absolute("project")]), Revision::V2025_11)
}

/// The call fails with `part` in its text, and leaves the workdir as it was.
#[track_caller]
fn assert_refused(home: &Home, fs: &mut Session, tool: &str, arguments: Value, part: &str) {
    let before = home.snapshot("project");
    fs.call(tool, arguments.clone()).assert_tool_error(part);
    assert_eq!(home.snapshot("project"), before, "after {tool} {arguments}");
}

/// The last column of what `list` or `find` returns.
#[track_caller]
fn names(fs: &mut Session, tool: &str, arguments: Value) -> Vec<String> {
    let reply = fs.call(tool, arguments);
    reply.assert_ok().texts()[0].lines().map(|line| line.splitn(3, '\t').nth(2).unwrap().to_owned()).collect()
}

/// What `grep` prints.
#[track_caller]
fn grep(fs: &mut Session, arguments: Value) -> String {
    fs.call("grep", arguments).object()["stdout"].as_str().unwrap().to_owned()
}

fn mode(home: &Home, path: &str) -> u32 {
    fs::metadata(home.path("project").join(path)).unwrap().permissions().mode() & 0o7777
}

fn set_mode(home: &Home, path: &str, mode: u32) {
    fs::set_permissions(home.path("project").join(path), Permissions::from_mode(mode)).unwrap();
}

/// The lines `line 1` to `line COUNT`.
fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}
