//! The tools that run programs: `exec`, `job` and the version-control tools.
//!
//! Invariant: arguments are checked before anyone is asked, and each call gets a sandbox of its own.

pub mod busy;
mod capture;
mod exec;
mod follow;
mod jobs;
mod live;
mod progress;
mod report;
mod run;
mod stdin;
pub mod subject;
mod vcs;

pub use jobs::Jobs;
pub use vcs::backends_in;

use super::Fs;
use crate::error::{Context, Result};
use crate::policy::vocabulary::FS;
use crate::policy::{Grants, Permit, Restrictions};
use crate::sandbox::{Invocation, Sandbox, Workdir};
use crate::server::Tools;
use crate::sys::cancel::Cancel;
use crate::sys::spawn::Waiter;
use nix::poll::PollFlags;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;

/// Adds the tools.
pub fn add(tools: &mut Tools<Fs>) {
    tools.add::<exec::Exec>().add::<jobs::JobTool>().add::<vcs::Diff>().add::<vcs::Status>().add::<vcs::Log>();
}

/// Does `--exec-cmd`: runs `argv` on our own streams, and ends as a shell would after it.
/// No rule is asked, since whoever starts the program is its owner.
pub fn exec_cmd(sandbox: &Sandbox, grants: &Grants, workdir: &Workdir, argv: Vec<OsString>) -> Result<ExitCode> {
    let (permit, cancel) = (Permit::new(FS.closure(grants), Restrictions::default()), Cancel::default());
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let invocation = Invocation { argv, is_limited: true, ..Invocation::default() };
    let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
    let mut running = sandbox.start(&permit, workdir, &invocation, streams, &cancel)?;
    let waited = Waiter::new(&cancel).and_then(|waiter| waiter.wait(&[(running.ending_fd(), PollFlags::POLLIN)], None));
    let (ending, changes) = running.end();
    waited.context(|| "cannot wait for the command")?;
    let not_found = || running.hint(&format!("{}: not found", invocation.argv[0].to_string_lossy()));
    let hint = if ending.exit == Some(127) { not_found() } else { None };
    let excess = running.explain_excess(ending);
    let blocked = running.proxy().and_then(|proxy| report::about_blocked(&proxy.take_blocked()));
    for note in [follow::warning(&changes), excess, blocked, hint].into_iter().flatten() {
        remark!("mcp-fs: {note}");
    }
    Ok(ending.exit.unwrap_or_else(|| 128 + ending.signal.unwrap_or_default()).into())
}
