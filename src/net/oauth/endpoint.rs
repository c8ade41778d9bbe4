//! One request to an authorization server, answered in JSON.
//!
//! Invariant: it ends within a size and a time limit, and follows no redirect.

use std::time::Duration;

use serde_json::Value;
use ureq::Body;
use ureq::http::{Method, Request, Response, StatusCode};
use url::Url;

use super::origin;
use crate::error::{Context, Result};
use crate::net::agent;

/// How long one request may take.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);

const MAX_ANSWER_BYTES: u64 = 64 * 1024;

/// An answer of any status.
pub(super) struct Answer {
    pub status: StatusCode,
    /// Null unless the body is JSON.
    pub json: Value,
}

pub(super) fn get(url: &Url, headers: &[(&str, &str)]) -> Result<Answer> {
    send(Method::GET, url, &[&[("accept", "application/json")], headers].concat(), "")
}

pub(super) fn send(method: Method, url: &Url, headers: &[(&str, &str)], body: &str) -> Result<Answer> {
    let mut response = start(method, url, headers, body)?;
    // A stream of events need never end.
    let body = match response.body().mime_type() {
        Some("text/event-stream" | "text/html") => Vec::new(),
        _ => response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().context(|| failed(url))?,
    };
    Ok(Answer { status: response.status(), json: serde_json::from_slice(&body).unwrap_or_default() })
}

/// Leaves the body of the response unread.
pub(super) fn start(method: Method, url: &Url, headers: &[(&str, &str)], body: &str) -> Result<Response<Body>> {
    let uri = agent::parse_url(url.as_str())?;
    let agent = agent::for_one_request(&uri)?;
    let request = headers.iter().fold(Request::builder(), |request, (name, value)| request.header(*name, *value));
    let request = request.method(method).uri(uri).body(body).context(|| failed(url))?;
    agent.run(agent.configure_request(request).timeout_global(Some(TIME_LIMIT)).build()).context(|| failed(url))
}

fn failed(url: &Url) -> String {
    format!("the request to {} failed", origin(url))
}

/// The strings in a JSON array.
pub(super) fn strings(array: &Value) -> impl Iterator<Item = &str> {
    array.as_array().into_iter().flatten().filter_map(Value::as_str)
}
