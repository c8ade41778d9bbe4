//! An OpenAI-style chat endpoint.
//!
//! Invariant: the API key goes to that endpoint alone, and in clear only to this machine.

use std::env;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Uri;

use super::events::Plan;
use crate::client::Patience;
use crate::error::{Context, Result};
use crate::net::agent::{self, Agents};
use crate::net::model_api;
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::sys::spawn::Waiter;
use crate::text::escape;

pub const KEY_VARIABLE: &str = "MCP_AGENT_API_KEY";

const PATH: &str = "/chat/completions";

/// The pauses before a busy endpoint is tried again, unless it names its own.
const PAUSES: [u64; 3] = [1, 4, 15];
const LONGEST_PAUSE: u64 = 120;

/// Ollama parses some models' calls itself, and reports a malformed one as its own failure.
const UNPARSED_CALL: &str = "error parsing tool call";

/// A model at its endpoint.
pub struct Model {
    /// What every request holds, as JSON members.
    constant_members: String,
    uri: Uri,
    key: Option<String>,
    agents: Agents,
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

struct Response {
    status: u16,
    retry_after: Option<u64>,
    body: Vec<u8>,
}

impl Model {
    /// Checks the endpoint's URL. The first request connects.
    pub fn new(plan: &Plan) -> Result<Self> {
        let uri = model_api::url(&plan.endpoint, PATH).context(|| "--endpoint")?;
        let key = env::var(KEY_VARIABLE).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        if key.is_some() && model_api::exposes_key(&uri) {
            bail!("{KEY_VARIABLE} would travel in clear to {}; use https, or unset it", agent::origin(&uri));
        }
        let members = plan.parameters.iter().map(|(key, value)| format!(",{}:{value}", json!(key)));
        let constant_members = format!(r#""model":{}{}"#, json!(plan.model), members.collect::<String>());
        Ok(Self { constant_members, agents: Agents::new(agent::config_for(&uri)?), uri, key })
    }

    /// The next reply in a conversation. Asking has no effect, so a busy endpoint is asked again.
    pub fn reply(&self, system: &str, messages: &[Value], tools: &[Value], patience: Patience) -> Result<Reply> {
        let system = json!({"role": "system", "content": system});
        let messages = serde_json::to_string(&[&system].into_iter().chain(messages).collect::<Vec<_>>());
        let (messages, tools) = (messages.expect("plain data"), serde_json::to_string(tools).expect("plain data"));
        let request = format!(r#"{{{},"messages":{messages},"tools":{tools}}}"#, self.constant_members);
        let (origin, mut pauses) = (agent::origin(&self.uri), PAUSES.into_iter());
        loop {
            let response = self.agents.lend(patience.cancel, |agent| self.post(agent, &request, patience.deadline));
            let Response { status, retry_after, body } = response
                .map_err(|cause| error!("no reply from {origin} ({cause}); check that the model's server runs"))?;
            let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
            let choice = &answer["choices"][0];
            if status == 200 && choice["message"].is_object() {
                let (is_cut, tokens) = (choice["finish_reason"] == "length", answer["usage"]["total_tokens"].as_u64());
                return Ok(Reply::Message { message: choice["message"].clone(), is_cut, tokens });
            }
            let complaint = self.complaint(&answer, &body);
            match (status, pauses.next()) {
                _ if complaint.contains(UNPARSED_CALL) => return Ok(Reply::Unparsed(complaint)),
                (408 | 429 | 500 | 502..=504, Some(pause)) => wait(retry_after.unwrap_or(pause), patience)?,
                (200, _) => bail!("the answer of {origin} is no chat completion: {complaint}"),
                (401 | 403, _) => bail!("{origin} answered {status}: {complaint}. Check {KEY_VARIABLE}"),
                _ => bail!("{origin} answered {status}: {complaint}"),
            }
        }
    }

    fn post(&self, agent: &Agent, request: &str, deadline: Option<Instant>) -> Result<Response, ureq::Error> {
        let limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut post = agent.post(&self.uri).config().timeout_global(limit).build().content_type("application/json");
        if let Some(key) = &self.key {
            post = post.header("authorization", format!("Bearer {key}"));
        }
        let mut response = post.send(request)?;
        let retry_after = response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.trim().parse().ok());
        let body = response.body_mut().with_config().limit(MAX_MESSAGE_BYTES as u64).read_to_vec()?;
        Ok(Response { status: response.status().as_u16(), retry_after, body })
    }

    /// Some endpoints quote the key that they refuse.
    fn complaint(&self, answer: &Value, body: &[u8]) -> String {
        let stated = answer["error"]["message"].as_str().or(answer["error"].as_str());
        let text = stated.map_or_else(|| String::from_utf8_lossy(body), Into::into);
        escape::shortened(&self.key.as_ref().map_or_else(|| text.to_string(), |key| text.replace(key, "[key]")), 400)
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
