//! `exec`, `--exec-cmd` and the version-control tools.

mod exec;
mod exec_cmd;
mod output;
mod permissions;
mod projects;
mod vcs;

use crate::sandbox::{READ, Ran, Shell, WRITE, homes, init_repository};
use crate::support::*;

/// Calls a tool that runs a command and must not itself fail.
#[track_caller]
fn run(fs: &mut Session, tool: &str, arguments: Value) -> Ran {
    Ran(fs.call(tool, arguments).object())
}
