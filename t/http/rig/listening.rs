//! A server that listens on a loopback port of the kernel's choosing.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use tempfile::NamedTempFile;

use super::{Answer, Post, Wire};
use crate::support::{Home, Process, Reply, Revision, Value, built_program, json, wait_for};

/// The explicit token of [`Listening::fs`] and [`Listening::fixture`].
pub const TOKEN: &str = "s3cret-for-tests";

/// The command for one of the programs in `examples/`.
pub fn example(home: &Home, name: &str, args: &[&str]) -> Command {
    let program = built_program(&format!("examples/{name}"));
    assert!(program.is_file(), "the example {name} is not built; run cargo build --examples");
    home.command(program.to_str().unwrap(), args)
}

/// Dropping it kills the server, and shows its standard error if the test failed.
pub struct Listening {
    child: Child,
    log: NamedTempFile,
    pub port: u16,
    /// The path that requests go to.
    pub path: String,
}

impl Listening {
    /// Starts `command`, which must name its address, and waits until it listens.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stderr = File::options().append(true).open(&log).unwrap();
        let child = command.stdin(Stdio::null()).stderr(stderr).spawn().unwrap();
        let mut server = Self { child, log, port: 0, path: format!("/{TOKEN}/") };
        server.port = wait_for("the server to listen", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the server ended");
            let log = server.log();
            let (line, _) = log.split_once("listening on ")?.1.split_once('\n')?;
            line.split(' ').next()?.rsplit(':').next()?.parse().ok()
        });
        server
    }

    /// An mcp-fs on `project` that allows everything to whoever has [`TOKEN`].
    #[track_caller]
    pub fn fs(home: &Home, options: &[&str]) -> Self {
        let mut command = home.command("mcp-fs", &["--bind", ":0", "--token", TOKEN]);
        Self::start(command.args(options).args(["--auto-allow", "*"]).arg(home.path("project")))
    }

    /// The same for two managed users, with the path of each.
    #[track_caller]
    pub fn fs_for_two_users(home: &Home) -> (Self, [String; 2]) {
        home.run("anyevent-mcp", &["init"]).assert_success();
        home.run("anyevent-mcp", &["create-user", "alice"]).assert_success();
        let server = Self::start(&mut home.command("mcp-fs", &["--bind", ":0", "--auto-allow", "*", "project"]));
        let paths = ["alice", "default"].map(|user| {
            let url = home.run("mcp-fs", &[&format!("--print-url={user}")]).assert_success().stdout.clone();
            format!("/{}/", url.trim().split('/').nth(3).unwrap())
        });
        (server, paths)
    }

    /// The conformance suite's fixture, for whoever has [`TOKEN`].
    #[track_caller]
    pub fn fixture(home: &Home, options: &[&str]) -> Self {
        Self::start(example(home, "conformance", &["--bind", ":0", "--token", TOKEN]).args(options))
    }

    /// The endpoint's plain URL.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.path)
    }

    /// A new connection.
    pub fn connect(&self) -> Wire {
        Wire::open(self.port)
    }

    /// Sends one request on a connection of its own.
    #[track_caller]
    pub fn ask(&self, request: &Post) -> Answer {
        self.connect().ask(request)
    }

    /// A request for the list of tools.
    pub fn listing(&self) -> Post {
        Post::mcp(&self.path, Revision::V2026_07, "tools/list", json!({}))
    }

    /// A request that calls a tool.
    pub fn calling(&self, revision: Revision, tool: &str, arguments: Value) -> Post {
        Post::mcp(&self.path, revision, "tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Calls a tool.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.ask(&self.calling(Revision::V2026_07, tool, arguments)).reply(200)
    }

    /// Shakes hands as a 2025 client, and returns the session's ID.
    #[track_caller]
    pub fn initialize(&self, capabilities: Value) -> String {
        let (revision, client) = (Revision::V2025_11, json!({"name": "t", "version": "1"}));
        let params = json!({"protocolVersion": revision.name(), "capabilities": capabilities, "clientInfo": client});
        self.ask(&Post::mcp(&self.path, revision, "initialize", params)).header("mcp-session-id").unwrap().into()
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Waits until standard error contains `part`, and returns all of it.
    #[track_caller]
    pub fn wait_for_log(&self, part: &str) -> String {
        wait_for(&format!("{part:?} on stderr"), || Some(self.log()).filter(|log| log.contains(part)))
    }

    /// The server's process.
    pub fn process(&self) -> Process {
        Process::with_id(self.child.id()).expect("the server has ended")
    }

    /// How many descriptors and threads it has.
    pub fn descriptors_and_threads(&self) -> [usize; 2] {
        ["fd", "task"].map(|dir| fs::read_dir(format!("/proc/{}/{dir}", self.child.id())).unwrap().count())
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the server's end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if thread::panicking() {
            let log = self.log();
            let last_lines: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(40)).collect();
            eprintln!("--- the end of the server's stderr\n{}", last_lines.join("\n"));
        }
    }
}
