//! One client of the broker, on its standard streams or over HTTP, which may cancel its calls.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use super::fuzz::Random;
use crate::http::rig::{Post, TOKEN, Wire};
use crate::support::*;

/// Why a call has no result.
#[derive(Debug, PartialEq, Eq)]
pub enum Setback {
    Cancelled,
    Failed(String),
}

pub struct Caller {
    /// In lower-case letters.
    name: &'static str,
    line: Line,
    marks: usize,
    pub random: Random,
    /// Whether it cancels one call in eight.
    pub is_fickle: bool,
}

enum Line {
    Stdio { session: Box<Session>, cancelled: HashSet<u64> },
    Http { port: u16, revision: Revision, wire: Wire },
}

impl Caller {
    pub fn on_stdio(session: Session, seed: u64) -> Self {
        Self::new("stdio", Line::Stdio { session: session.into(), cancelled: HashSet::new() }, seed)
    }

    pub fn over_http(name: &'static str, port: u16, revision: Revision, seed: u64) -> Self {
        Self::new(name, Line::Http { port, revision, wire: Wire::open(port) }, seed)
    }

    fn new(name: &'static str, line: Line, seed: u64) -> Self {
        Self { name, line, marks: 0, random: Random(seed), is_fickle: false }
    }

    /// A word that nobody has used, and the file for it. All callers share the files, which stay small.
    pub fn next_mark(&mut self) -> (String, String) {
        self.marks += 1;
        (format!("mark-{}-{}", self.name, self.marks), format!("page-{}", self.marks / 200))
    }

    /// Calls a tool. A form is filled in with the mark in its message.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Reply, Setback> {
        let params = json!({"name": tool, "arguments": arguments});
        let cancels = self.is_fickle && self.random.below(8) == 0;
        // From before the call has begun until after it has ended.
        let patience = cancels.then(|| Duration::from_micros(16 << self.random.below(12)));
        let reply = match &mut self.line {
            Line::Stdio { session, cancelled } => call_on_stdio(session, cancelled, params, patience),
            Line::Http { port, revision, wire } => {
                wire.send(Post::mcp(&format!("/{TOKEN}/"), *revision, "tools/call", params).text());
                patience.inspect(|&pause| thread::sleep(pause)).inspect(|_| *wire = Wire::open(*port));
                (!cancels).then(|| reply_over_http(wire))
            }
        };
        match reply.ok_or(Setback::Cancelled)? {
            Reply(message) if message["error"].is_object() => Err(Setback::Failed(message["error"].to_string())),
            reply if reply.is_error() => Err(Setback::Failed(reply.error_text())),
            reply => Ok(reply),
        }
    }

    /// Closes the broker's input, if this caller has it. The broker must end well, and owe or repeat no reply.
    pub fn finish(self) {
        let Line::Stdio { mut session, mut cancelled } = self.line else { return };
        for reply in session.remaining_messages().iter().filter(|message| message.get("method").is_none()) {
            assert!(cancelled.remove(&reply["id"].as_u64().unwrap()), "nobody waited for {reply}");
        }
        assert!(session.wait().success());
        let log = session.stderr();
        assert_eq!(log.lines().find(|line| line.contains("panicked")), None);
    }
}

fn call_on_stdio(
    session: &mut Session,
    cancelled: &mut HashSet<u64>,
    params: Value,
    patience: Option<Duration>,
) -> Option<Reply> {
    let id = session.begin("tools/call", params);
    if let Some(pause) = patience {
        thread::sleep(pause);
        session.cancel(id);
        cancelled.insert(id);
        return None;
    }
    loop {
        let message = session.receive("a reply", |_| true);
        match message["method"].as_str() {
            Some("elicitation/create") => {
                let text = message["params"]["message"].as_str().unwrap();
                let Some(at) = text.find("mark-stdio-") else { panic!("another client's form came: {message}") };
                session.respond(&message, json!({"action": "accept", "content": {"free_text": text[at..]}}));
            }
            Some(_) => {}
            None if message["id"] == id => return Some(Reply(message)),
            None => assert!(cancelled.remove(&message["id"].as_u64().unwrap()), "nobody waited for {message}"),
        }
    }
}

fn reply_over_http(wire: &mut Wire) -> Reply {
    let answer = wire.answer();
    if answer.header("content-type") != Some("text/event-stream") {
        return Reply(answer.json());
    }
    Reply(std::iter::from_fn(|| wire.event()).last().expect("the stream had no reply"))
}
