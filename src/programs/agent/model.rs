//! Asks an OpenAI-style chat endpoint for the model's next reply.

use std::env;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::events::Plan;
use crate::client::Patience;
use crate::error::{Context, Result};
use crate::net::model_api::{Answer, Api};
use crate::sys::spawn::Waiter;

pub const KEY_VARIABLE: &str = "MCP_AGENT_API_KEY";

/// The pauses before a busy endpoint is tried again, unless it names its own.
const PAUSES: [u64; 3] = [1, 4, 15];
const LONGEST_PAUSE: u64 = 120;

/// Ollama parses some models' calls itself, and reports a malformed one as its own failure.
const UNPARSED_CALL: &str = "error parsing tool call";

/// A model at its endpoint.
pub struct Model {
    /// What every request holds, as JSON members.
    constant_members: String,
    api: Api,
}

/// What the model said.
pub enum Reply {
    Message {
        message: Value,
        /// It reached the endpoint's limit on tokens.
        is_cut: bool,
        tokens: Option<u64>,
    },
    /// The endpoint could not make out the model's call, for this reason.
    Unparsed(String),
}

impl Model {
    /// Checks the endpoint's URL. The first request connects.
    pub fn new(plan: &Plan) -> Result<Self> {
        let api = Api::new(&plan.endpoint, "/chat/completions").context(|| "--endpoint")?;
        let api = api.with_key(&env::var(KEY_VARIABLE).unwrap_or_default()).context(|| KEY_VARIABLE)?;
        let members = plan.parameters.iter().map(|(key, value)| format!(",{}:{value}", json!(key)));
        let constant_members = format!(r#""model":{}{}"#, json!(plan.model), members.collect::<String>());
        Ok(Self { constant_members, api })
    }

    /// The next reply in a conversation. Asking has no effect, so a busy endpoint is asked again.
    pub fn reply(&self, system: &str, messages: &[Value], tools: &[Value], patience: Patience) -> Result<Reply> {
        let system = json!({"role": "system", "content": system});
        let messages = serde_json::to_string(&[&system].into_iter().chain(messages).collect::<Vec<_>>());
        let (messages, tools) = (messages.expect("plain data"), serde_json::to_string(tools).expect("plain data"));
        let request = format!(r#"{{{},"messages":{messages},"tools":{tools}}}"#, self.constant_members);
        let (origin, mut pauses) = (self.api.origin(), PAUSES.into_iter());
        loop {
            let limit = patience.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let posted = self.api.post(&request, limit, patience.cancel);
            let Answer { status, retry_after, body } = posted
                .map_err(|cause| error!("no reply from {origin} ({cause}); check that the model's server runs"))?;
            let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
            let choice = &answer["choices"][0];
            if status == 200 && choice["message"].is_object() {
                let (is_cut, tokens) = (choice["finish_reason"] == "length", answer["usage"]["total_tokens"].as_u64());
                return Ok(Reply::Message { message: choice["message"].clone(), is_cut, tokens });
            }
            let stated = answer["error"]["message"].as_str().or(answer["error"].as_str());
            let complaint = self.api.quote(&stated.map_or_else(|| String::from_utf8_lossy(&body), Into::into));
            match (status, pauses.next()) {
                _ if complaint.contains(UNPARSED_CALL) => return Ok(Reply::Unparsed(complaint)),
                (408 | 429 | 500 | 502..=504, Some(pause)) => wait(retry_after.unwrap_or(pause), patience)?,
                (200, _) => bail!("the answer of {origin} is no chat completion: {complaint}"),
                (401 | 403, _) => bail!("{origin} answered {status}: {complaint}. Check {KEY_VARIABLE}"),
                _ => bail!("{origin} answered {status}: {complaint}"),
            }
        }
    }
}

/// Reads the value of `--param`. What is not JSON is a string.
pub fn parameter(assignment: &str) -> Result<(String, Value)> {
    let (key, value) = assignment.split_once('=').ok_or_else(|| error!("--param takes KEY=JSON"))?;
    if ["model", "messages", "tools", "stream"].contains(&key.trim()) {
        bail!("--param cannot set {key}, which the run needs for itself");
    }
    Ok((key.trim().into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

fn wait(seconds: u64, Patience { deadline, cancel }: Patience) -> Result<()> {
    let until = Instant::now() + Duration::from_secs(seconds.min(LONGEST_PAUSE));
    let until = deadline.map_or(until, |deadline| deadline.min(until));
    Waiter::new(cancel).and_then(|waiter| waiter.wait(&[], Some(until))).context(|| "cannot wait")?;
    if cancel.is_cancelled() {
        bail!("the request was cancelled");
    }
    Ok(())
}
