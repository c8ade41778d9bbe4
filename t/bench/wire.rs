//! The thinnest possible stdio client: one write and one blocking read, with JSON handled off the clock.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Process, Reply, Value, json};

/// A running server, killed on drop.
pub struct Wire {
    child: Child,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    last_id: u64,
}

impl Wire {
    /// Starts a server and shakes hands.
    pub fn open(command: &mut Command) -> Self {
        let mut wire = Self::start(command);
        let client = json!({"name": "race", "version": "1"});
        wire.request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}));
        wire.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        wire
    }

    /// Starts a program and sends nothing. With `cat`, each request comes back as its own reply: the floor.
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let output = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        Self { child, output, line: Vec::new(), last_id: 0 }
    }

    /// Calls a tool, and returns the time from the request's first byte to the reply's last.
    pub fn call(&mut self, tool: &str, arguments: Value) -> (Duration, Reply) {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The same for any method.
    pub fn request(&mut self, method: &str, params: Value) -> (Duration, Reply) {
        self.last_id += 1;
        let request =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        let start = Instant::now();
        self.write(request.as_bytes());
        loop {
            self.line.clear();
            let length = self.output.read_until(b'\n', &mut self.line).unwrap();
            let time = start.elapsed();
            assert!(length > 0, "the server ended before it answered {request}");
            let message: Value = serde_json::from_slice(&self.line).unwrap();
            if message["id"] == self.last_id {
                return (time, Reply(message));
            }
        }
    }

    /// The length of the latest reply on the wire.
    pub fn last_reply_bytes(&self) -> u64 {
        self.line.len() as u64
    }

    /// The server's process.
    pub fn process(&self) -> Process {
        Process::with_id(self.child.id()).expect("the server has ended")
    }

    fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(bytes).expect("the server closed its input");
    }
}

impl Drop for Wire {
    /// Waits for its sandboxes too, whose end would otherwise be on the next contestant's clock.
    fn drop(&mut self) {
        let descendants = Process::with_id(self.child.id()).map(|process| process.descendants());
        self.child.kill().ok();
        self.child.wait().ok();
        descendants.iter().flatten().for_each(Process::wait_until_gone);
    }
}
