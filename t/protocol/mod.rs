//! MCP on the wire, in every revision.

mod arguments;
mod calls;
mod ending;
mod framing;
mod handshake;
mod instructions;
mod results;
mod tool_list;
mod utilities;

use std::fs::File;
use std::io::Write;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::support::{Home, Process, Revision, Session, Value, json, servers, wait_until};

/// Runs `check` on a fresh session with each server that we ship, in each revision, before any handshake.
fn for_every_server(options: &[&str], check: impl Fn(Session, Revision)) {
    let home = Home::create();
    for (server, revision) in servers().into_iter().flat_map(|server| Revision::ALL.map(|each| (server, each))) {
        println!("{server} in {}", revision.name());
        check(Session::start(&mut home.server_command(server, options), revision), revision);
    }
}

/// The server is still serving.
#[track_caller]
fn assert_serving(session: &mut Session) {
    session.call("meta-instructions", json!({})).assert_ok();
}

/// A command that runs until the test lets it go, and then creates the file `NAME.finished` in the workdir.
struct Gate<'a> {
    home: &'a Home,
    /// Absolute, so that it marks the command's processes.
    path: String,
    fifo: File,
}

impl<'a> Gate<'a> {
    fn new(home: &'a Home, name: &str) -> Self {
        let path = home.absolute(format!("project/{name}"));
        mkfifo(path.as_str(), Mode::S_IRWXU).unwrap();
        Self { home, fifo: File::options().read(true).write(true).open(&path).unwrap(), path }
    }

    /// The parameters of the `tools/call` that runs it.
    fn params(&self) -> Value {
        let script = r#"echo waiting; : >"$0.started"; read -r line <"$0"; : >"$0.finished""#;
        json!({"name": "exec", "arguments": {"argv": ["sh", "-c", script, self.path], "sandbox_grants": ["workdir-write"]}})
    }

    /// Starts the command, and returns the call's id once it runs.
    #[track_caller]
    fn enter(&self, session: &mut Session) -> u64 {
        let id = session.begin("tools/call", self.params());
        self.wait_until_started();
        id
    }

    #[track_caller]
    fn wait_until_started(&self) {
        wait_until("the command's start", || self.home.exists(format!("{}.started", self.path)));
    }

    #[track_caller]
    fn wait_until_gone(&self) {
        wait_until("the command's end", || Process::mentioning(&self.path).is_empty());
    }

    fn open(&self) {
        (&self.fifo).write_all(b"\n").unwrap();
    }

    fn has_finished(&self) -> bool {
        self.home.exists(format!("{}.finished", self.path))
    }
}
