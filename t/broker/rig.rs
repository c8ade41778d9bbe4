//! Starts brokers, and children that do as a test tells them.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

/// A child that runs `child.pl`. It has the tools `do` and `other`.
pub struct Mock<'a> {
    home: &'a Home,
    dir: PathBuf,
    /// For the broker's command line.
    pub target: String,
}

impl<'a> Mock<'a> {
    /// One of revision 2025-11-25.
    pub fn new(home: &'a Home, name: &str) -> Self {
        Self::of(home, name, Revision::V2025_11)
    }

    pub fn of(home: &'a Home, name: &str, revision: Revision) -> Self {
        let (dir, script) = (home.path("mocks").join(name), repository().join("t/broker/child.pl"));
        let capabilities = json!({
            "tools": {"listChanged": true}, "prompts": {"listChanged": true}, "resources": {"subscribe": true},
            "completions": {}, "logging": {},
        });
        let setup =
            json!({"revision": revision.name(), "capabilities": capabilities, "tools": [tool("do"), tool("other")]});
        home.write(dir.join("setup.json"), setup.to_string());
        Self { home, target: format!("stdio:exec perl '{}' '{}'", script.display(), dir.display()), dir }
    }

    /// Changes a member of its set-up, which holds from its next message on.
    pub fn set(&self, member: &str, value: Value) -> &Self {
        let (file, draft) = (self.dir.join("setup.json"), self.dir.join("draft"));
        let mut setup: Value = serde_json::from_str(&self.home.read(&file)).unwrap();
        setup[member] = value;
        self.home.write(&draft, setup.to_string());
        std::fs::rename(draft, file).unwrap();
        self
    }

    /// Its directory, which it names in the resources and prompts that it gives.
    pub fn dir(&self) -> &str {
        self.dir.to_str().unwrap()
    }

    fn lines(&self, name: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.dir.join(name)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
    }

    pub fn starts(&self) -> usize {
        self.lines("starts").len()
    }

    /// Its latest process.
    pub fn process(&self) -> Process {
        wait_for("the child's start", || Process::with_id(self.lines("starts").last()?.parse().ok()?))
    }

    /// The messages of this method that it has read, in all its starts.
    pub fn heard(&self, method: &str) -> Vec<Value> {
        let messages = self.lines("heard").into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// Waits until it has read `count` of them, and returns the last of those.
    #[track_caller]
    pub fn hears(&self, method: &str, count: usize) -> Value {
        wait_for(method, || self.heard(method).get(count - 1).cloned())
    }
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "description": format!("The tool {name}."), "inputSchema": {"type": "object"}})
}

/// The arguments that make a mock take these steps.
pub fn steps(steps: Value) -> Value {
    json!({"steps": steps})
}

/// The arguments that make a mock ask for a name, and return the answer under `q`.
pub fn asking() -> Value {
    steps(json!([["ask", {"q": name_form()}]]))
}

pub fn name_form() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": schema}})
}

/// The JSON in a mock's answer: the request as it arrived, or the answers to its questions.
#[track_caller]
pub fn echoed(reply: &Reply) -> Value {
    serde_json::from_str(&reply.text()).unwrap()
}

/// A broker on stdio. Its lists wait for slow children as long as a test does.
pub fn command(home: &Home, args: &[&str]) -> Command {
    home.command("mcp-multibroker", &[&["--stdio", "--list-wait", "50"], args].concat())
}

#[track_caller]
pub fn broker(home: &Home, args: &[&str]) -> Session {
    Session::open(&mut command(home, args), Revision::V2025_11)
}

/// A session with a client that has these capabilities.
#[track_caller]
pub fn broker_for(home: &Home, revision: Revision, capabilities: Value, args: &[&str]) -> Session {
    let mut session = Session::start(&mut command(home, args), revision);
    session.handshake(capabilities).result();
    session
}

/// Calls a tool as a client does that gives each question to `answer`.
pub fn call_answering(
    session: &mut Session,
    tool: &str,
    arguments: Value,
    answer: &mut dyn FnMut(&Value) -> Value,
) -> Reply {
    let mut params = json!({"name": tool, "arguments": arguments});
    let mut id = session.begin("tools/call", params.clone());
    loop {
        let message = session.receive("a question or the result", |it| {
            it.get("id").is_some_and(|own| *own == id || it["method"].is_string())
        });
        if message["method"].is_string() {
            session.respond(&message, answer(&message));
        } else if let Some(requests) = message["result"]["inputRequests"].as_object() {
            params["requestState"] = message["result"]["requestState"].clone();
            params["inputResponses"] = requests.iter().map(|(key, request)| (key.clone(), answer(request))).collect();
            id = session.begin("tools/call", params.clone());
        } else {
            return Reply(message);
        }
    }
}

/// The listed names that have a prefix.
#[track_caller]
pub fn childrens_tools(session: &mut Session) -> Vec<String> {
    session.tool_names().into_iter().filter(|name| name.contains(['.', '_'])).collect()
}

/// The ID of the one request that waits for the owner.
#[track_caller]
pub fn pending_id(home: &Home) -> String {
    wait_for("a pending request", || {
        let listed = home.run("anyevent-mcp", &["pending", "--json"]).stdout;
        Some(serde_json::from_str::<Value>(listed.lines().next()?).unwrap()["id"].as_str()?.to_owned())
    })
}

/// Approves the pending request as its owner would. The settings must have `approve_yes`.
#[track_caller]
pub fn approve(home: &Home) {
    home.run("anyevent-mcp", &["approve", "--yes", &pending_id(home)]).assert_success();
}

pub const APPROVE_YES: &str = "[global]\napprove_yes = true\n";
