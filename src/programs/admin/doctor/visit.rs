//! Talks to one of our servers, to see that it answers.
//!
//! Invariant: only a port that one of our servers holds on this machine is called.

use std::time::Instant;

use serde_json::{Value, json};

use super::processes;
use super::report::Topic;
use crate::client::http::{HttpTransport, Target};
use crate::client::{self, Patience, Transport};
use crate::error::Result;
use crate::net::address::HostPort;
use crate::net::agent;
use crate::programs::admin::host;
use crate::sys::cancel::Cancel;
use crate::text::count;

/// The length of a managed user's token.
const TOKEN_CHARS: usize = 43;

/// Checks a server that a URL names, if it is on this machine.
pub fn check_url(topic: &Topic, target: Target) {
    let Some(uri) = topic.expect(agent::parse_url(&target.url)) else { return };
    let (origin, port) =
        (agent::origin(&uri), uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 }));
    if !HostPort::parse(uri.host().unwrap_or_default()).is_ok_and(|place| place.is_loopback()) {
        return topic.ok(format!("{origin} is another machine, so it was not called"));
    }
    let looks_like_ours = uri.path().split('/').nth(1).is_some_and(|token| token.len() == TOKEN_CHARS);
    match processes::listening_on(port) {
        Some(holder) if holder.server().is_some() => {
            match Visit::start(&|| Ok(Box::new(HttpTransport::new(&target)?) as _)) {
                Ok(visit) => topic.ok(format!("{origin} answers, with {}", count(visit.tools.len(), "tool"))),
                Err(why) => topic.fault(format!("{why}; --print-url with that server's --name gives the current URL")),
            }
        }
        Some(holder) => topic.ok(format!("{holder} listens at {origin}; it is not ours, so it was not called")),
        None if processes::has_listener(port) => topic.ok(format!("another account listens at {origin}")),
        None if looks_like_ours => {
            topic.fault(format!("nothing listens at {origin}; start the server, as --print-url does not"))
        }
        None => topic.note(format!("nothing listens at {origin}; start that server")),
    }
}

/// A connection to a server that has tools.
pub struct Visit {
    connection: client::Client,
    pub tools: Vec<Value>,
}

impl Visit {
    pub fn start(open: &dyn Fn() -> Result<Box<dyn Transport>>) -> Result<Self> {
        let connection = patiently(|patience| client::Client::connect(open, patience))?;
        let tools = patiently(|patience| connection.tools(patience))?;
        if tools.is_empty() {
            bail!("it answers, but offers no tools; check its --allow-tools and --deny-tools");
        }
        Ok(Self { connection, tools })
    }

    /// The object that a tool without arguments returns, or null if the tool is not offered.
    pub fn call(&self, tool: &str) -> Result<Value> {
        if self.tools.iter().all(|offered| offered["name"] != tool) {
            return Ok(Value::Null);
        }
        let params = json!({"name": tool, "arguments": {}});
        let mut result = patiently(|patience| self.connection.request("tools/call", params, patience, &mut |_, _| {}))?;
        Ok(result["structuredContent"].take())
    }
}

fn patiently<T>(work: impl FnOnce(Patience) -> T) -> T {
    work(Patience { deadline: Some(Instant::now() + host::PATIENCE), cancel: &Cancel::default() })
}
