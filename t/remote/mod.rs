//! mcp-fs in remote mode, against real OpenSSH on loopback.

/// These tests start a server with a key exchange each.
macro_rules! need_ssh {
    () => {
        need_level_1!();
        need_programs!("ssh", "sshd", "ssh-keygen");
    };
}

mod changes;
mod deciding;
mod distrust;
mod faults;
mod jobs;
mod starting;
mod topics;

use std::process::Command;

use crate::support::sshd::far_end;
use crate::support::{Home, Process, Revision, Session, Value, json, wait_for};

const RULES: &str = ".config/anyevent-mcp/rules/fs-default.ini";
const ALLOW_ALL: &[&str] = &["--auto-allow", "*"];

/// Two homes: the owner's, and that of the host, whose workdir holds `a.txt`.
struct Machines {
    near: Home,
    far: Home,
}

impl Machines {
    fn new() -> Self {
        let machines = Self { near: Home::create(), far: Home::create() };
        machines.far.write("project/a.txt", "alpha\n");
        machines
    }

    /// The command for a server on the host's workdir.
    fn command(&self, options: &[&str]) -> Command {
        let mut command = self.near.command("mcp-fs", &["--stdio"]);
        command.args(self.far.sshd().options()).args(options).arg("project");
        command
    }

    fn serve(&self, options: &[&str]) -> Session {
        Session::open(&mut self.command(options), Revision::V2025_11)
    }

    /// The remote mcp-fs and all that it has started.
    fn remote_processes(&self) -> Vec<Process> {
        let top = wait_for("the remote mcp-fs", || far_end(&self.far.dir()));
        top.descendants().into_iter().chain([top]).collect()
    }

    /// The named field of each record in the owner's audit trail.
    fn recorded(&self, field: &str) -> Vec<Value> {
        self.near.audit().iter().map(|record| record[field].clone()).collect()
    }
}

#[track_caller]
fn assert_reads(fs: &mut Session, expected: &str) {
    assert_eq!(fs.call("file-read", json!({"path": "a.txt"})).object()["text"], expected);
}
