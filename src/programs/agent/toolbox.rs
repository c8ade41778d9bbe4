//! The server's tools as a model sees them, and the way from the model's words to a call.
//!
//! Invariant: only a call of a listed tool, with an object of arguments, is sent. Any other goes back with its fault.

use std::collections::{HashMap, HashSet};
use std::env;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::events::{Outcome, Plan, ToolCall};
use super::{model, trace};
use crate::ask::mode::MODE_VARIABLE;
use crate::client::http::{HttpTransport, Target};
use crate::client::stdio::{Launch, StdioTransport};
use crate::client::{Client, Patience, Transport, text_of};
use crate::error::{Context, Result};
use crate::protocol::meta;
use crate::server::brokered::PROTOCOL_VARIABLE;
use crate::text::budget::Budget;
use crate::text::{escape, names};

/// Endpoints take letters, digits, `_` and `-`, and this many.
const LONGEST_NAME: usize = 64;
const MAX_RESULT_BYTES: usize = 64 << 10;
const MAX_CALLS_PER_REPLY: usize = 64;

/// A connected server.
pub struct Toolbox {
    client: Client,
    /// By the name that the model sees.
    tools: HashMap<String, Tool>,
    /// In the endpoint's form.
    pub definitions: Vec<Value>,
    /// What a broker's guard keeps closed, and why.
    pub closed: Map<String, Value>,
}

struct Tool {
    name: String,
    is_terminal: bool,
}

/// What a server made of a call.
pub enum Answer {
    Finished {
        outcome: Outcome,
        text: String,
        completes_run: bool,
    },
    /// It waits for the owner under this ID.
    Pending(String),
}

impl Toolbox {
    /// Starts or reaches the server. No tool is known before [`refresh`](Self::refresh).
    pub fn connect(plan: &Plan, patience: Patience) -> Result<Self> {
        let client = Client::connect(&|| open(plan), patience).context(|| "cannot use the server")?;
        Ok(Self { client, tools: HashMap::new(), definitions: Vec::new(), closed: Map::new() })
    }

    /// Whether the connection is over, as when an HTTP server has ended its session.
    pub fn is_closed(&self) -> bool {
        self.client.transport().is_closed()
    }

    /// What the server tells models.
    pub fn instructions(&self) -> &str {
        self.client.about["instructions"].as_str().unwrap_or_default()
    }

    /// The server's names of the tools on offer, sorted.
    pub fn offered(&self) -> Vec<String> {
        let mut names: Vec<_> = self.tools.values().map(|tool| tool.name.clone()).collect();
        names.sort();
        names
    }

    /// Lists the tools, which may change from step to step.
    pub fn refresh(&mut self, patience: Patience) -> Result<()> {
        let (listed, about) = self.client.tools_with_meta(patience)?;
        self.closed = about[meta::CLOSED].as_object().cloned().unwrap_or_default();
        (self.tools, self.definitions) = Default::default();
        for tool in &listed {
            let Some(name) = tool["name"].as_str() else { continue };
            let alias = alias(name, |alias| self.tools.contains_key(alias));
            let mut parameters = tool["inputSchema"].as_object().cloned().unwrap_or_default();
            parameters.entry("type").or_insert("object".into());
            parameters.entry("properties").or_insert(json!({}));
            let description = tool["description"].as_str().unwrap_or_default();
            let function = json!({"name": alias, "description": description, "parameters": parameters});
            self.definitions.push(json!({"type": "function", "function": function}));
            self.tools.insert(alias, Tool { name: name.into(), is_terminal: tool["_meta"][meta::TERMINAL] == true });
        }
        if self.tools.is_empty() {
            bail!("the server offers no tool");
        }
        Ok(())
    }

    /// The calls in a model's message. Mends the message too, as endpoints refuse a history with a malformed call.
    pub fn calls_in(&self, message: &mut Value, used_ids: &HashSet<String>) -> Vec<ToolCall> {
        let asked = match message.as_object_mut().and_then(|message| message.shift_remove("tool_calls")) {
            Some(Value::Array(asked)) => asked,
            None | Some(Value::Null) => Vec::new(),
            Some(single) => vec![single],
        };
        let mut calls: Vec<ToolCall> = Vec::new();
        for mut asked in asked.into_iter().take(MAX_CALLS_PER_REPLY) {
            let is_free = |id: &String| !used_ids.contains(id) && calls.iter().all(|call| call.id != *id);
            let given = asked["id"].as_str().filter(|id| !id.is_empty()).map(String::from);
            let made_up = (used_ids.len() + calls.len()..).map(|number| format!("call{number:05}"));
            let id = given.into_iter().chain(made_up).find(is_free).expect("the supply is endless");
            let name = asked["function"]["name"].as_str().unwrap_or_default();
            let (tool, arguments) = (self.tool_named(name), arguments_in(&asked["function"]["arguments"]));
            let fault = tool.as_ref().err().or(arguments.as_ref().err()).map(ToString::to_string);
            let (tool, arguments) = (tool.unwrap_or_else(|_| name.into()), arguments.unwrap_or_default());
            let function = json!({"name": alias(name, |_| false), "arguments": json!(arguments).to_string()});
            if !asked.is_object() {
                asked = json!({});
            }
            (asked["id"], asked["type"], asked["function"]) = (json!(id), json!("function"), function);
            match message["tool_calls"].as_array_mut() {
                Some(mended) => mended.push(asked),
                None => message["tool_calls"] = json!([asked]),
            }
            calls.push(ToolCall { id, tool, arguments, fault });
        }
        calls
    }

    /// Whether `text` is a call. An endpoint passes on one that it cannot parse as if the model had said it.
    pub fn is_call_in_text(&self, text: &str) -> bool {
        let compact: String = text.split_whitespace().collect();
        let bare = compact.trim_start_matches("```json").trim_start_matches(['`', '[']);
        let named = bare.strip_prefix(r#"{"name":""#).and_then(|rest| rest.split_once(r#"",""#));
        let has_arguments = |rest: &str| rest.starts_with("arguments") || rest.starts_with("parameters");
        bare.starts_with("<tool_call>")
            || named.is_some_and(|(name, rest)| has_arguments(rest) && self.tool_named(name).is_ok())
    }

    /// Instructions may give the server's own name for a tool, so that counts too.
    fn tool_named(&self, name: &str) -> Result<String> {
        let known = self.tools.get(name).or_else(|| self.tools.values().find(|tool| tool.name == name));
        known.map(|tool| tool.name.clone()).ok_or_else(|| {
            let offered = self.definitions.iter().filter_map(|tool| tool["function"]["name"].as_str());
            error!("there is no tool \"{}\"; {}", escape::shortened(name, 80), names::suggest(name, offered))
        })
    }

    /// Sends a call, once. After an error, it may or may not have run.
    pub fn call(&self, call: &ToolCall, patience: Patience) -> Result<Answer> {
        let params = json!({"name": call.tool, "arguments": call.arguments, "_meta": {meta::PROGRESS_TOKEN: call.id}});
        let finished = |outcome, text: &str| {
            let is_terminal = self.tools.values().any(|tool| tool.is_terminal && tool.name == call.tool);
            Answer::Finished { outcome, text: fit(text), completes_run: is_terminal && outcome == Outcome::Ran }
        };
        let mut notified = |method: &str, params: &RawValue| {
            let params: Value = serde_json::from_str(params.get()).unwrap_or_default();
            if let ("notifications/progress", Some(message)) = (method, params["message"].as_str()) {
                trace::tell("progress", &escape::shortened(message, 200));
            }
        };
        let result: Value = match self.client.exchange("tools/call", params, patience, &mut notified) {
            Ok(Ok(result)) => serde_json::from_str(result.get()).context(|| "invalid answer to tools/call")?,
            Ok(Err(error)) if error.data.as_ref().is_some_and(|data| data[meta::IN_DOUBT] == true) => {
                bail!("{}", escape::shortened(&error.message, 400))
            }
            Ok(Err(refusal)) => return Ok(finished(Outcome::Failed, &refusal.to_string())),
            Err(cause) if self.is_closed() && !cause.is_in_doubt() => {
                return Ok(finished(Outcome::Failed, &format!("the call did not run, so make it again: {cause}")));
            }
            Err(cause) => return Err(cause),
        };
        // The ID is printed in a command for the owner to copy.
        let is_id = |id: &&str| (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let text = text_of(&result);
        Ok(match (result["isError"] == true, result["_meta"][meta::PENDING].as_str().filter(is_id)) {
            (true, Some(id)) => Answer::Pending(id.into()),
            (true, None) if result["_meta"][meta::IN_DOUBT] == true => {
                bail!("{}", escape::shortened(text.lines().next().unwrap_or_default(), 400))
            }
            (true, None) if text.starts_with("Permission denied") => finished(Outcome::Refused, &text),
            (true, None) => finished(Outcome::Failed, &text),
            _ if result["resultType"] == "input_required" => {
                finished(Outcome::Failed, "this tool needs a form to be filled in, and nobody is here to do that")
            }
            _ => finished(Outcome::Ran, &text),
        })
    }
}

fn open(plan: &Plan) -> Result<Box<dyn Transport>> {
    if let Some(url) = &plan.url {
        return Ok(Box::new(HttpTransport::new(&Target::named(url)?)?));
    }
    // We have no forms, so in the mode mcp a request becomes pending at once.
    let mode = env::var(MODE_VARIABLE).ok().filter(|mode| !mode.is_empty()).unwrap_or_else(|| "mcp".into());
    let key = env::var_os(model::KEY_VARIABLE).map(|_| (model::KEY_VARIABLE, ""));
    let variables = [(PROTOCOL_VARIABLE, "stdio"), (MODE_VARIABLE, &mode)];
    let launch = Launch {
        argv: plan.server.iter().map(Into::into).collect(),
        environment: variables.into_iter().chain(key).map(|(name, value)| (name.into(), value.into())).collect(),
        workdir: Some(plan.directory.clone().into()),
        confinement: None,
        is_detached: true,
    };
    Ok(Box::new(StdioTransport::launch(launch, None, Arc::new(()))?))
}

/// A name that endpoints take.
fn alias(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = if name.is_empty() { "unnamed".into() } else { name.chars().map(plain).collect() };
    let ending_in = |suffix: String| format!("{}{suffix}", &name[..name.len().min(LONGEST_NAME - suffix.len())]);
    let suffixes = [String::new()].into_iter().chain((2..).map(|number| format!("_{number}")));
    suffixes.map(ending_in).find(|alias| !is_taken(alias)).expect("the supply is endless")
}

/// The standard form is JSON in a string. Some endpoints send the object itself.
fn arguments_in(given: &Value) -> Result<Map<String, Value>> {
    let text = crate::text::json::plain(given);
    if matches!(text.trim(), "" | "null") {
        return Ok(Map::new());
    }
    serde_json::from_str(&text).map_err(|cause| {
        error!("the arguments must be one JSON object ({cause}), but were: {}", escape::shortened(&text, 400))
    })
}

fn fit(text: &str) -> String {
    let text = text.strip_suffix('\n').unwrap_or(text);
    match Budget::of_content(MAX_RESULT_BYTES).take_start(text) {
        start if start.len() == text.len() => text.into(),
        start => format!("{start}\n[{} more bytes were cut; ask for less at a time]", text.len() - start.len()),
    }
}
