//! An OpenAI-style API: its address as its users write it, and requests to it.
//!
//! Invariant: the key goes to that address alone, in clear only on this machine, and into no message.

use std::time::Duration;

use ureq::http::Uri;

use super::address::is_local_host;
use super::agent::{self, Agents, parse_url};
use crate::error::Result;
use crate::sys::cancel::Cancel;
use crate::text::escape;

const MAX_ANSWER_BYTES: u64 = 32 << 20;

/// One operation of an API.
pub struct Api {
    uri: Uri,
    key: Option<String>,
    agents: Agents,
}

/// What the API said.
pub struct Answer {
    /// Its HTTP status.
    pub status: u16,
    /// The seconds in `Retry-After`.
    pub retry_after: Option<u64>,
    /// Its body.
    pub body: Vec<u8>,
}

impl Api {
    /// The `operation` of the API at `given`. The first request connects.
    pub fn new(given: &str, operation: &str) -> Result<Self> {
        let uri = url(given, operation)?;
        Ok(Self { agents: Agents::new(agent::config_for(&uri)?), uri, key: None })
    }

    /// The same with a bearer token, unless that is blank.
    pub fn with_key(self, key: &str) -> Result<Self> {
        let key = Some(key.trim().to_owned()).filter(|key| !key.is_empty());
        let is_safe = self.uri.scheme_str() == Some("https") || is_local_host(self.uri.host().unwrap_or_default());
        if key.is_some() && !is_safe {
            bail!("the key would travel in clear to {}; use an https URL, or no key", self.origin());
        }
        Ok(Self { key, ..self })
    }

    /// The part of its URL that is safe to show.
    pub fn origin(&self) -> String {
        agent::origin(&self.uri)
    }

    /// Sends `json`, once.
    pub fn post(&self, json: &str, limit: Option<Duration>, cancel: &Cancel) -> Result<Answer, ureq::Error> {
        self.agents.lend(cancel, |agent| {
            let mut request = agent.post(&self.uri).config().timeout_global(limit).build();
            if let Some(key) = &self.key {
                request = request.header("authorization", format!("Bearer {key}"));
            }
            let mut response = request.content_type("application/json").send(json)?;
            let retry_after =
                response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.trim().parse().ok());
            let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
            Ok(Answer { status: response.status().as_u16(), retry_after, body })
        })
    }

    /// The API's `words`, fit for a message. Some quote the key that they refuse.
    pub fn quote(&self, words: &str) -> String {
        escape::shortened(&self.key.as_ref().map_or_else(|| words.into(), |key| words.replace(key, "[key]")), 400)
    }
}

/// The URL of `operation`, such as `/embeddings`. `given` is a bare host, the API's base, or that URL itself.
fn url(given: &str, operation: &str) -> Result<Uri> {
    let given = parse_url(given)?;
    let base = match given.path().trim_end_matches('/') {
        "" => "/v1",
        path => path.strip_suffix(operation).unwrap_or(path),
    };
    let query = given.query().map(|query| format!("?{query}")).unwrap_or_default();
    let (scheme, authority) = (given.scheme_str().unwrap_or_default(), given.authority().map_or("", |it| it.as_str()));
    parse_url(&format!("{scheme}://{authority}{base}{operation}{query}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_a_base_and_a_whole_url_lead_to_the_operation() {
        for (given, path) in [
            ("", "/v1/embeddings"),
            ("/api/v2/?version=1", "/api/v2/embeddings?version=1"),
            ("/v1/embeddings/", "/v1/embeddings"),
            ("/embeddings", "/embeddings"),
        ] {
            let found = url(&format!("http://localhost:1{given}"), "/embeddings").unwrap();
            assert_eq!(found.to_string(), format!("http://localhost:1{path}"));
        }
    }
}
