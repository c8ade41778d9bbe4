//! A raw MCP client on a server's standard streams. It shares no code with the client that we ship.
//!
//! Invariant: a message that nobody has asked for yet is kept, so replies can be taken in any order.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use nix::sys::signal::Signal;

use super::sshd::{self, EVERYTHING_REMOTE};
use super::{DEADLINE, Process, Reply, Value, assert_match_schema, json, wait_for, wait_until};

/// A revision of MCP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Revision {
    V2025_03,
    V2025_06,
    V2025_11,
    V2026_07,
}

impl Revision {
    /// Every revision that we serve, oldest first.
    pub const ALL: [Self; 4] = [Self::V2025_03, Self::V2025_06, Self::V2025_11, Self::V2026_07];

    /// The name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::V2025_03 => "2025-03-26",
            Self::V2025_06 => "2025-06-18",
            Self::V2025_11 => "2025-11-25",
            Self::V2026_07 => "2026-07-28",
        }
    }
}

/// A running server. Dropping it kills the server, and shows its standard error if the test failed.
pub struct Session {
    child: Child,
    /// Where the work is done, if a test that knows nothing of it runs over SSH.
    remote_home: Option<PathBuf>,
    stdin: Option<ChildStdin>,
    lines: Receiver<Vec<u8>>,
    unclaimed: VecDeque<Value>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: JoinHandle<()>,
    revision: Revision,
    capabilities: Value,
    last_id: u64,
    methods_by_id: HashMap<Value, String>,
    /// Every line taken from the server so far, as it was sent.
    pub transcript: Vec<String>,
}

impl Session {
    /// Starts a server and shakes hands, as a client with no capabilities.
    #[track_caller]
    pub fn open(command: &mut Command, revision: Revision) -> Self {
        let mut session = Self::start(command, revision);
        session.handshake(json!({})).result();
        session
    }

    /// Starts a server and sends nothing.
    #[track_caller]
    pub fn start(command: &mut Command, revision: Revision) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || stdout.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let stderr = Arc::new(Mutex::new(Vec::new()));
        let (mut pipe, collected) = (child.stderr.take().unwrap(), Arc::clone(&stderr));
        let stderr_reader = thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                collected.lock().unwrap().extend(&chunk[..length]);
            }
        });
        let is_remote = std::env::var_os(EVERYTHING_REMOTE).is_some() && command.get_args().any(|it| it == "--rsh");
        Self {
            remote_home: command.get_current_dir().filter(|_| is_remote).map(Into::into),
            stdin: child.stdin.take(),
            child,
            lines,
            unclaimed: VecDeque::new(),
            stderr,
            stderr_reader,
            revision,
            capabilities: json!({}),
            last_id: 0,
            methods_by_id: HashMap::new(),
            transcript: Vec::new(),
        }
    }

    /// Opens as the revision prescribes, and returns the reply to `initialize` or `server/discover`.
    #[track_caller]
    pub fn handshake(&mut self, capabilities: Value) -> Reply {
        self.capabilities = capabilities;
        if self.revision == Revision::V2026_07 {
            return self.request("server/discover", json!({}));
        }
        let params =
            json!({"protocolVersion": self.revision.name(), "capabilities": self.capabilities, "clientInfo": client()});
        let reply = self.request("initialize", params);
        self.notify("notifications/initialized", json!({}));
        reply
    }

    /// Calls a tool and waits for its result.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let id = self.begin_call(tool, arguments);
        self.reply(id)
    }

    /// Calls a tool without waiting. Pass the returned id to [`Self::reply`] or [`Self::cancel`].
    #[track_caller]
    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The entries of `tools/list`.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({})).result()["tools"].as_array().unwrap().clone()
    }

    /// The names in `tools/list`, in its order.
    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Sends a request and waits for its reply.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Reply {
        let id = self.begin(method, params);
        self.reply(id)
    }

    /// Sends a request under a fresh id, which it returns.
    #[track_caller]
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(&self.envelope(self.last_id, method, params));
        self.last_id
    }

    /// A request with the metadata that the revision demands.
    pub fn envelope(&self, id: impl Into<Value>, method: &str, mut params: Value) -> Value {
        if self.revision == Revision::V2026_07 {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = self.revision.name().into();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            meta["io.modelcontextprotocol/clientInfo"] = client();
        }
        json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
    }

    /// Sends a notification.
    #[track_caller]
    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Cancels a request.
    #[track_caller]
    pub fn cancel(&mut self, id: impl Into<Value>) {
        self.notify("notifications/cancelled", json!({"requestId": id.into()}));
    }

    /// Answers a request of the server's, as [`Self::message`] returned it.
    #[track_caller]
    pub fn respond(&mut self, request: &Value, result: Value) {
        self.send(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    /// Sends any JSON as one line.
    #[track_caller]
    pub fn send(&mut self, message: &Value) {
        if let Some(method) = message["method"].as_str() {
            self.methods_by_id.insert(message["id"].clone(), method.to_owned());
        }
        self.send_bytes(format!("{message}\n"));
    }

    /// Sends bytes as they are, with no line end added.
    #[track_caller]
    pub fn send_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("stdin is closed").write_all(bytes.as_ref()).expect("the server closed its input");
    }

    /// Waits for the reply with this id. `Value::Null` finds an error that has none.
    #[track_caller]
    pub fn reply(&mut self, id: impl Into<Value>) -> Reply {
        let id = id.into();
        let is_reply = |message: &Value| message.is_object() && message.get("method").is_none() && message["id"] == id;
        Reply(self.receive(&format!("the reply to {id}"), is_reply))
    }

    /// Waits for a notification or request from the server.
    #[track_caller]
    pub fn message(&mut self, method: &str) -> Value {
        self.receive(method, |message| message["method"] == method)
    }

    /// Waits for the first message that is `wanted`; `what` names it if none comes.
    #[track_caller]
    pub fn receive(&mut self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + DEADLINE;
        loop {
            if let Some(index) = self.unclaimed.iter().position(&wanted) {
                return self.unclaimed.remove(index).unwrap();
            }
            if let Err(cause) = self.take_line(deadline) {
                panic!("{what} did not come ({cause}); other messages: {:?}", self.unclaimed);
            }
        }
    }

    /// Ends the input, and returns every message up to the end of the output that nobody has claimed.
    #[track_caller]
    pub fn remaining_messages(&mut self) -> Vec<Value> {
        self.close_stdin();
        let deadline = Instant::now() + DEADLINE;
        loop {
            match self.take_line(deadline) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return self.unclaimed.drain(..).collect(),
                Err(RecvTimeoutError::Timeout) => panic!("the server did not close its output"),
            }
        }
    }

    fn take_line(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()))?;
        let line = String::from_utf8(line).expect("the server sent invalid UTF-8");
        self.unclaimed.push_back(serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line:?}")));
        self.transcript.push(line);
        Ok(())
    }

    /// Every message taken so far is valid in the session's revision. The test must begin with `need_clients!`.
    #[track_caller]
    pub fn assert_matches_schema(&self) {
        let messages = self.transcript.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let method_of = |message: &Value| self.methods_by_id.get(&message["id"]).map_or("", String::as_str);
        assert_match_schema(self.revision, &messages.map(|message| (method_of(&message), message)).collect::<Vec<_>>());
    }

    /// Standard error so far; complete after [`Self::wait`].
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    /// Waits until standard error contains `part`, and returns all of it.
    #[track_caller]
    pub fn wait_for_stderr(&self, part: &str) -> String {
        wait_for(&format!("{part:?} on stderr"), || Some(self.stderr()).filter(|text| text.contains(part)))
    }

    /// The server's process; under [`EVERYTHING_REMOTE`], the one that has the sandboxes.
    pub fn process(&self) -> Process {
        let found = self.remote_home.as_deref().map_or_else(|| Process::with_id(self.child.id()), sshd::far_end);
        found.expect("the server has ended")
    }

    /// Sends the server a signal.
    pub fn signal(&self, signal: Signal) {
        Process::with_id(self.child.id()).expect("the server has ended").signal(signal);
    }

    /// Kills the server with SIGKILL and reaps it.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Ends the server's input.
    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Waits until the server has ended and nothing holds its standard error open.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let status = wait_for("the server's end", || self.child.try_wait().unwrap());
        wait_until("the end of the server's stderr", || self.stderr_reader.is_finished());
        status
    }

    /// Ends the server's input and waits for its end.
    #[track_caller]
    pub fn close_stdin_and_wait(&mut self) -> ExitStatus {
        self.close_stdin();
        self.wait()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- the server's stderr\n{}", self.stderr());
        }
    }
}

fn client() -> Value {
    json!({"name": "t", "version": "1"})
}
