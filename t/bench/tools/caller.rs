//! Starts one server in each of the three ways, and calls its tools alike through all of them.
//!
//! Invariant: a time runs from a request's first byte to its answer's last, and that answer was checked.

use std::any::Any;
use std::net::TcpListener;
use std::process::Command;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, mem};

use crate::http::rig::{self, Listening, Post, TOKEN};
use crate::support::{Home, Process, Reply, Revision, Value, json};
use crate::table::Figure;
use crate::wire::Wire;

/// The servers that listen for editors or tabs, whichever way their client comes.
const HOSTS: [&str; 2] = ["mcp-vim", "mcp-webbrowser"];

/// A server closes a connection that is idle for much longer, as while other contestants do slow work.
const LONGEST_IDLE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Stdio,
    Http,
    Broker,
}

enum Link {
    Lines(Wire),
    /// With when the connection was last used.
    Http(Listening, rig::Wire, Instant),
}

/// A client with a server of its own.
pub struct Caller {
    link: Link,
    way: Way,
    /// The tool of the case at hand.
    tool: &'static str,
    /// Of the full input.
    pub tenths: usize,
    /// Where editors and tabs connect.
    pub url: String,
    /// What the cases need to know of the input or of earlier answers.
    pub facts: Value,
    /// Dropped after the server.
    kept: Vec<Rc<dyn Any>>,
}

impl Caller {
    /// Runs `server`, a command without options for its transport, for stdio, for HTTP and behind a broker.
    pub fn in_each_way(home: &Home, server: &Command, tenths: usize) -> [Self; 3] {
        [Way::Stdio, Way::Http, Way::Broker].map(|way| Self::start(home, server, tenths, way))
    }

    fn start(home: &Home, server: &Command, tenths: usize, way: Way) -> Self {
        let program = server.get_program().to_str().unwrap();
        // Only over HTTP can we read which port the kernel chose.
        let mut port =
            if way == Way::Http { 0 } else { TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port() };
        let mut command = match way {
            Way::Broker => {
                home.command("mcp-multibroker", &["--stdio", "--quiet", "--ask", "mcp", "c", "---", program])
            }
            Way::Stdio | Way::Http => home.command(program, &[]),
        };
        command.envs(server.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(["--quiet", "--auto-allow", "*", "-s", "call_wait=3600"]);
        command.args((way != Way::Http).then_some("--stdio"));
        if way == Way::Http || HOSTS.iter().any(|host| program.ends_with(host)) {
            command.args(["--bind", &format!(":{port}"), "--token", TOKEN]);
        }
        command.args(server.get_args()).args((way == Way::Broker).then_some("---"));
        let link = if way == Way::Http {
            let server = Listening::start(&mut command);
            let connection = server.connect();
            port = server.port;
            Link::Http(server, connection, Instant::now())
        } else {
            Link::Lines(Wire::start(&mut command))
        };
        let url = format!("http://127.0.0.1:{port}/{TOKEN}/");
        let mut caller = Self { link, way, tool: "", tenths, url, facts: json!({}), kept: Vec::new() };
        // A broker starts its child at the first call.
        caller.call("meta-instructions", json!({}), "");
        caller
    }

    /// Lets `thing` live as long as the server.
    pub fn keeping(mut self, thing: &Rc<impl Any>) -> Self {
        self.kept.push(thing.clone());
        self
    }

    /// Starts a case: peak memory counts from now.
    pub fn begin(&mut self, tool: &'static str) {
        self.tool = tool;
        // proc_pid_clear_refs(5). A process may have ended meanwhile.
        self.processes().for_each(|process| _ = fs::write(format!("/proc/{}/clear_refs", process.id), "5"));
    }

    /// The sum of the peaks of the processes that still run.
    pub fn peak_memory(&self) -> Figure {
        Figure::Bytes(self.processes().filter_map(|process| process.figure("status", "VmHWM")).sum::<u64>() * 1024)
    }

    fn processes(&self) -> impl Iterator<Item = Process> {
        let server = match &self.link {
            Link::Lines(wire) => wire.process(),
            Link::Http(server, ..) => server.process(),
        };
        server.descendants().into_iter().chain([server])
    }

    /// The time of a call to the case's tool, whose answer must contain `expected`.
    #[track_caller]
    pub fn time(&mut self, arguments: Value, expected: &str) -> Duration {
        self.timed(arguments, expected).0
    }

    /// The same, with the answer's object.
    #[track_caller]
    pub fn timed(&mut self, arguments: Value, expected: &str) -> (Duration, Value) {
        self.checked(self.tool, arguments, expected)
    }

    /// The time of all pages of a result, and the `member` of each. The value of `next` goes back as `argument`.
    #[track_caller]
    pub fn pages(&mut self, mut arguments: Value, [next, argument]: [&str; 2], member: &str) -> (Duration, Vec<Value>) {
        let (mut total, mut members) = (Duration::ZERO, Vec::new());
        loop {
            let (time, mut page) = self.timed(arguments.clone(), member);
            total += time;
            members.push(page[member].take());
            if page[next].is_null() {
                return (total, members);
            }
            arguments[argument] = page[next].take();
        }
    }

    /// Calls any tool off the clock, to prepare or to check.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value, expected: &str) -> Value {
        self.checked(tool, arguments, expected).1
    }

    /// A form is answered at once, with the fact `form`.
    #[track_caller]
    fn checked(&mut self, tool: &str, arguments: Value, expected: &str) -> (Duration, Value) {
        let name = if self.way == Way::Broker { format!("c.{tool}") } else { tool.into() };
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": Revision::V2026_07.name(),
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        let mut params = json!({"name": name, "arguments": arguments, "_meta": meta});
        let (mut time, mut reply) = self.send(params.clone());
        if let Some(forms) = reply.result()["inputRequests"].as_object() {
            let answer = json!({"action": "accept", "content": self.facts["form"]});
            params["inputResponses"] = forms.keys().map(|key| (key.clone(), answer.clone())).collect();
            params["requestState"] = reply.result()["requestState"].clone();
            let (more, last) = self.send(params);
            (time, reply) = (time + more, last);
        }
        let text = reply.text();
        assert!(text.contains(expected), "{name}: expected {expected:?} in:\n{text:.2000}");
        (time, reply.0["result"]["structuredContent"].take())
    }

    fn send(&mut self, params: Value) -> (Duration, Reply) {
        match &mut self.link {
            Link::Lines(wire) => wire.request("tools/call", params),
            Link::Http(server, connection, used) => {
                if mem::replace(used, Instant::now()).elapsed() > LONGEST_IDLE {
                    *connection = server.connect();
                }
                let request = Post::mcp(&server.path, Revision::V2026_07, "tools/call", params).text();
                let start = Instant::now();
                let answer = connection.send(request).answer();
                // A slow call's answer comes as a stream.
                if answer.header("content-type") == Some("text/event-stream") {
                    let last = std::iter::from_fn(|| connection.event()).last().unwrap();
                    return (start.elapsed(), Reply(last));
                }
                (start.elapsed(), answer.reply(200))
            }
        }
    }
}

/// A number that no other call of this run has had.
pub fn unique() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1_000_000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The callers of `program` with these arguments. They keep `home`.
pub fn serve(home: Home, program: &str, args: &[&str], tenths: usize) -> [Caller; 3] {
    let home = Rc::new(home);
    Caller::in_each_way(&home, &home.command(program, args), tenths).map(|caller| caller.keeping(&home))
}
