//! Answers one request: the protocol's own methods, and the call path of a tool.
//!
//! Invariant: a tool that fails or panics costs its call and nothing else, and no result outgrows a message.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};
use std::time::Duration;

use serde_json::{Value, json};

use super::asking::Asking;
use super::log::{self, Log};
use super::tool::Definition;
use super::{Call, Changes, Service, stamp};
use crate::error::{Error, Result};
use crate::policy::Policy;
use crate::policy::audit::Trail;
use crate::protocol::{Output, Revision, RpcError, code, meta, sendable, wire};
use crate::sys::{lock, threads};
use crate::text::budget::Budget;
use crate::text::{escape, names};

pub(super) const BUG: &str =
    "internal error: this is a bug, and the server's log has details; the call may have had its effect";

/// A tool's work, with the service's state bound to it.
pub(super) type BoundRunner = Box<dyn Fn(Value, &Call) -> Result<Output> + Send + Sync>;

pub(super) struct Tool {
    pub definition: Definition,
    pub run: BoundRunner,
}

/// Everything that the sessions of a process share.
pub struct Server {
    /// The name under which it was started.
    pub program: String,
    /// Its `--name`.
    pub instance: String,
    /// Such as `fs-code`.
    pub profile: String,
    /// Its rules.
    pub policy: Arc<Policy>,
    /// How it asks.
    pub asking: Asking,
    /// Its log.
    pub log: Log,
    pub(super) audit: Option<Trail>,
    pub(crate) max_result_bytes: usize,
    pub(super) call_wait: Duration,
    pub(super) instructions: String,
    pub(super) tools: Vec<Tool>,
    pub(super) shared_arguments: Vec<&'static str>,
    pub(super) service: Arc<dyn Service>,
    pub(super) warmed_up: Once,
    pub(super) serves_broker: bool,
}

impl Server {
    /// The declared tools that are on offer.
    pub fn tools(&self) -> impl Iterator<Item = &Definition> {
        self.tools.iter().map(|tool| &tool.definition)
    }

    pub(super) fn may_wait(&self, method: &str) -> bool {
        !matches!(method, "initialize" | "server/discover" | "ping" | "tools/list") || self.service.may_wait(method)
    }

    /// The result object.
    pub(super) fn answer<'a>(&'a self, call: &mut Call<'a>) -> Result<String, RpcError> {
        call.check_log_level()?;
        let answer = catch_unwind(AssertUnwindSafe(|| self.service.answer(call).unwrap_or_else(|| self.route(call))));
        let outcome = match &answer {
            _ if call.cancel.is_cancelled() => "cancelled",
            Ok(Ok(result)) if !result.ends_with(r#""isError":true}"#) => "ok",
            _ => "error",
        };
        call.record_outcome(outcome);
        if let Some(asks) = lock(&call.state).input_required.take() {
            return Ok(stamp::signed(self, &asks, "", ""));
        }
        let result = match answer {
            Ok(answer) => answer?,
            Err(_) if call.tool.is_some() => call.failure(&Error::new(BUG).in_doubt(true)),
            Err(_) => {
                let data = Some(json!({meta::IN_DOUBT: true}));
                return Err(RpcError { data, ..RpcError::new(code::INTERNAL_ERROR, BUG) });
            }
        };
        Ok(stamp::finished(call, result))
    }

    /// Its name and version, as a JSON object.
    pub(crate) fn info(&self) -> String {
        format!(r#"{{"name":{},"version":"{}"}}"#, wire::string(&self.program), env!("CARGO_PKG_VERSION"))
    }

    fn route<'a>(&'a self, call: &mut Call<'a>) -> Result<String, RpcError> {
        let revision = call.client.revision;
        let declares = |pointer| self.service.capabilities(call).pointer(pointer).is_some_and(|it| *it != false);
        let about = || {
            let (capabilities, instructions) = (self.service.capabilities(call), wire::string(&self.instructions));
            format!(r#""capabilities":{capabilities},"instructions":{instructions}"#)
        };
        Ok(match (call.request.method.as_str(), revision.is_stateless()) {
            ("tools/call", _) => return self.call_tool(call),
            ("tools/list", _) => {
                let tools: Vec<_> = self.tools().map(|tool| self.listing(tool)).collect();
                format!(r#"{{"tools":[{}]}}"#, tools[call.params.page_start(tools.len())?..].join(","))
            }
            ("initialize", false) => {
                format!(r#"{{"protocolVersion":"{}","serverInfo":{},{}}}"#, revision.name(), self.info(), about())
            }
            ("server/discover", true) => {
                format!(r#"{{"supportedVersions":{},{}}}"#, json!(Revision::ALL.map(Revision::name)), about())
            }
            ("ping", false) => "{}".into(),
            ("logging/setLevel", false) if declares("/logging") => return call.set_log_level(),
            (method @ ("resources/subscribe" | "resources/unsubscribe"), false) if declares("/resources/subscribe") => {
                let following = call.session.following.get_or_init(Default::default);
                return following.subscribe(call, (method == "resources/subscribe").then(|| Arc::new(()) as _));
            }
            ("subscriptions/listen", true) => {
                return self.service.changes().unwrap_or(&Changes::default()).listen(call, &|_| true);
            }
            _ => return Err(not_found(call)),
        })
    }

    fn listing(&self, tool: &Definition) -> String {
        self.service.input_schema(tool.name).map_or_else(|| tool.listing(), |schema| tool.listing_with(&*schema))
    }

    fn call_tool<'a>(&'a self, call: &mut Call<'a>) -> Result<String, RpcError> {
        let name = call.tool_name();
        let Some(tool) = self.tools.iter().find(|tool| tool.definition.name == name) else {
            let hint = names::suggest(name, self.tools().map(|tool| tool.name));
            let why = format!("Unknown tool \"{}\"; {hint}", escape::shortened(name, 80));
            return Err(RpcError::new(code::INVALID_PARAMS, why));
        };
        call.tool = Some(&tool.definition);
        let result = self.run_tool(tool, call).and_then(|output| sendable(output.to_result(call.client.revision)));
        Ok(result.unwrap_or_else(|error| {
            let mut state = lock(&call.state);
            if state.input_required.is_none() {
                let first_line = escape::shortened(error.message().lines().next().unwrap_or_default(), 240);
                state.log_after_reply.push(format!("{} failed: {first_line}", tool.definition.name));
            }
            drop(state);
            call.failure(&Error::new(self.fit(vec![error.to_string()]).concat()).in_doubt(error.is_in_doubt()))
        }))
    }

    pub(super) fn run_tool(&self, Tool { definition, run }: &Tool, call: &mut Call) -> Result<Output> {
        let mut arguments = definition.decode(call.params.arguments)?;
        if self.log.shows_activity() {
            let line = log::describe_call(definition.name, &arguments);
            // Work on this machine is over in a moment, and its reply should not wait for the log.
            if definition.hints.open_world {
                self.log.activity(line)
            } else {
                lock(&call.state).log_after_reply.push(line)
            }
        }
        call.shared = self.shared_arguments.iter().filter_map(|name| arguments.swap_remove_entry(*name)).collect();
        let mut output = run(arguments.into(), call)?;
        self.service.amend(&mut output);
        Ok(match output {
            output if lock(&call.state).tool_keeps_budget => output,
            Output::Text(texts) => Output::Text(self.fit(texts)),
            Output::Object(json) if json.len() > self.max_result_bytes => Output::Text(self.fit(vec![json])),
            output => output,
        })
    }

    /// Cuts texts to the result budget.
    fn fit(&self, mut texts: Vec<String>) -> Vec<String> {
        let mut budget = Budget::of_result(self.max_result_bytes).reserve(256);
        let whole = texts.iter().take_while(|text| budget.take(text)).count();
        if let Some(text) = texts.get_mut(whole) {
            let kept = budget.take_start(text).len();
            text.replace_range(kept.., "\n[Cut here. Ask for less, or have the owner raise max_result_bytes.]");
            texts.truncate(whole + 1);
        }
        texts
    }

    pub(super) fn after_reply(&self, call: &Call) {
        lock(&call.state).log_after_reply.iter().for_each(|line| self.log.activity(line));
        if call.request.method == "tools/list" {
            self.warm_up();
        }
    }

    pub(crate) fn warm_up(&self) {
        self.warmed_up.call_once(|| {
            let service = Arc::clone(&self.service);
            // Without the thread, the first call does this work.
            threads::spawn("warm-up", move || service.warm_up()).ok();
        });
    }
}

fn not_found(call: &Call) -> RpcError {
    let (revision, method) = (call.client.revision.name(), escape::shortened(&call.request.method, 80));
    RpcError::new(code::METHOD_NOT_FOUND, format!("Method not found in revision {revision}: {method}"))
}
