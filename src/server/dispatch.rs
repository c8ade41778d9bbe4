//! Answers one request: the protocol's own methods, and the call path of a tool.
//!
//! Invariant: a tool that fails or panics costs its call and nothing else, and no result outgrows a message.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::asking::Asking;
use super::listener::Guests;
use super::log::{self, Log};
use super::tool::Definition;
use super::{Call, Changes};
use crate::error::{Error, Result};
use crate::policy::Policy;
use crate::policy::audit::Trail;
use crate::protocol::{MAX_MESSAGE_BYTES, Output, Revision, RpcError, code, meta, wire};
use crate::sys::{lock, threads};
use crate::text::budget::Budget;
use crate::text::{escape, names};

pub(super) const BUG: &str =
    "internal error: this is a bug, and the server's log has details; the call may have had its effect";

/// The state of a server, and what it does beside its declared tools. Every method has a default.
pub trait Service: Send + Sync + 'static {
    /// Whether a declared tool is available in this process.
    fn offers(&self, _tool: &Definition) -> bool {
        true
    }

    /// Whether a tool name that is not declared must be a mistake.
    fn declares_all_tools(&self) -> bool {
        true
    }

    /// Runs once, before the first message is read.
    fn started(&self, _server: &Arc<Server>) {}

    /// Runs once, on a thread of its own, after the first list of tools was sent.
    fn warm_up(&self) {}

    /// Runs once, when the server has stopped serving.
    fn stopping(&self) {}

    /// Adds to each successful result of a declared tool.
    fn amend(&self, _output: &mut Output) {}

    /// The capabilities object for this client.
    fn capabilities(&self, _call: &Call) -> Value {
        json!({"tools": {}})
    }

    /// How many calls of one client on a stream run at once. Further ones wait in a queue.
    fn max_running_calls(&self) -> usize {
        64
    }

    /// Whether [`answer`](Self::answer) may take a while over a method that is otherwise answered at once.
    fn may_wait(&self, _method: &str) -> bool {
        false
    }

    /// An input schema that is listed in place of the tool's declared one. Over HTTP, its `x-mcp-header`
    /// arguments are checked against their headers.
    fn input_schema(&self, _tool: &str) -> Option<Arc<Value>> {
        None
    }

    /// Where it announces changes, if its capabilities say `listChanged` or `subscribe`.
    fn changes(&self) -> Option<&Changes> {
        None
    }

    /// What it does with connections that are not MCP over HTTP. With this, it listens beside stdio too.
    fn guests(&self) -> Option<&dyn Guests> {
        None
    }

    /// Gets the first say on every request. A result is a JSON object; `None` leaves the request to dispatch.
    fn answer(&self, _call: &Call) -> Option<Result<String, RpcError>> {
        None
    }
}

impl Service for () {}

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
        let asks = lock(&call.state).input_required.take();
        let result = match answer {
            _ if asks.is_some() => return Ok(self.stamp(asks.unwrap_or_default(), "", "")),
            Ok(answer) => answer?,
            Err(_) if call.tool.is_some() => call.failure(&Error::new(BUG).in_doubt(true)),
            Err(_) => {
                let data = Some(json!({meta::IN_DOUBT: true}));
                return Err(RpcError { data, ..RpcError::new(code::INTERNAL_ERROR, BUG) });
            }
        };
        let extra = std::mem::take(&mut lock(&call.state).result_meta);
        Ok(match call.client.revision.is_stateless() {
            // A relayed result is complete already.
            true if result.starts_with(r#"{"resultType":"#) => result,
            // A restart can change any list, and a client could not tell.
            true if lacks_caching(&call.request.method, &result) => {
                self.stamp(result, r#""resultType":"complete","ttlMs":0,"cacheScope":"private","#, &extra)
            }
            true => self.stamp(result, r#""resultType":"complete","#, &extra),
            false if extra.is_empty() => result,
            false => format!(r#"{{"_meta":{{{}}},{}"#, &extra[1..], &result[1..]),
        })
    }

    /// Adds what every result of a 2026 revision has.
    fn stamp(&self, result: String, first_members: &str, more_meta: &str) -> String {
        let members = result[1..].trim_start();
        let comma = if members.starts_with('}') { "" } else { "," };
        let start =
            format!(r#"{{{first_members}"_meta":{{"{}":{}{more_meta}}}{comma}"#, meta::SERVER_INFO, self.info());
        [&start, members].concat()
    }

    fn info(&self) -> String {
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
                return following.subscribe(call, method == "resources/subscribe");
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
        let result = self.run_tool(tool, call).and_then(|output| {
            let result = output.to_result(call.client.revision);
            if result.len() > MAX_MESSAGE_BYTES - 4096 {
                return Err(error!("the result is larger than a message may be; ask for less").in_doubt(true));
            }
            Ok(result)
        });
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

impl<'a> Call<'a> {
    /// The request's parameters, as a type of the caller's choice.
    pub fn params_as<T: Deserialize<'a>>(&self) -> Result<T, RpcError> {
        serde_json::from_str(self.request.params.get())
            .map_err(|cause| RpcError::new(code::INVALID_PARAMS, format!("Invalid params: {cause}")))
    }
}

fn not_found(call: &Call) -> RpcError {
    let (revision, method) = (call.client.revision.name(), escape::shortened(&call.request.method, 80));
    RpcError::new(code::METHOD_NOT_FOUND, format!("Method not found in revision {revision}: {method}"))
}

/// Whether a 2026 result must say how long it may be kept, and does not.
fn lacks_caching(method: &str, result: &str) -> bool {
    #[derive(Deserialize)]
    struct Caching {
        #[serde(rename = "ttlMs")]
        ttl: Option<IgnoredAny>,
    }
    let is_cacheable = matches!(
        method,
        "server/discover"
            | "tools/list"
            | "prompts/list"
            | "resources/list"
            | "resources/templates/list"
            | "resources/read"
    );
    is_cacheable && serde_json::from_str(result).is_ok_and(|found: Caching| found.ttl.is_none())
}
