//! Words what went wrong with an HTTP request, and says whether the server may have run it.
//!
//! Invariant: no error shows the URL's path, the bearer token or a header's value.

use std::fmt::Display;

use serde_json::Value;
use ureq::http::StatusCode;

use super::HttpTransport;
use crate::error::Error;
use crate::net::agent;
use crate::net::oauth::Format;
use crate::text::escape;

/// How much of a refusal's text is shown.
const MAX_QUOTED_CHARS: usize = 400;

impl HttpTransport {
    pub(super) fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        let has_ended = self.note_session_end(status, body);
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = parsed["error"]["message"].as_str().map_or_else(|| String::from_utf8_lossy(body), Into::into);
        let hint = match status.as_u16() {
            200..300 => ", but with no answer to the request; is this an MCP endpoint?",
            300..400 => ", a redirect, which is not followed; give the final URL",
            _ => "",
        };
        let text = if text.trim().is_empty() { String::new() } else { format!(": {}", self.quoted(text.trim())) };
        let next_step = match self.login.as_ref().filter(|_| status == StatusCode::UNAUTHORIZED) {
            // A server of 2025-03-26 has no way to say that it wants OAuth.
            Some(login) => format!("; if it uses OAuth, {}", login.remedy()),
            None if has_ended => "; it has ended the session, so nothing was done; call again".into(),
            None => String::new(),
        };
        // A gateway may have passed the request on.
        let may_have_run =
            status.is_success() || (status.is_server_error() && status != StatusCode::SERVICE_UNAVAILABLE);
        error!("{} answered {status}{hint}{text}{next_step}", agent::origin(&self.uri)).in_doubt(may_have_run)
    }

    pub(super) fn failure(&self, cause: ureq::Error) -> Error {
        use ureq::Timeout::{Connect, Resolve};
        let (server, text) = (agent::origin(&self.uri), self.quoted(&cause));
        match cause {
            ureq::Error::Io(cause) if cause.kind() == std::io::ErrorKind::ConnectionRefused => {
                error!("cannot connect to {server}: {cause}; is the server running?")
            }
            _ if text.contains("certificate") => {
                error!("cannot trust {server}: {text}; {}", agent::trust_advice(&text))
            }
            ureq::Error::HostNotFound | ureq::Error::Timeout(Connect | Resolve) => {
                error!("cannot connect to {server}: {text}")
            }
            ureq::Error::Timeout(_) => error!("{server} did not answer in time; the outcome is unknown").in_doubt(true),
            _ => error!("the exchange with {server} failed: {text}; the outcome is unknown").in_doubt(true),
        }
    }

    /// Someone else's text, without our credentials: error pages like to repeat the path.
    fn quoted(&self, text: impl Display) -> String {
        let path = self.uri.path_and_query().map(|path| path.as_str().trim_matches('/'));
        // Of a value such as `Bearer TOKEN`, the last word is the secret.
        let values = self.headers.iter().filter_map(|(_, value)| value.split_whitespace().next_back());
        let token = self.bearer.clone().or_else(|| self.login.as_ref()?.saved_token());
        let secrets = path.into_iter().chain(token.as_deref()).chain(values);
        let secrets = secrets.filter(|secret| secret.len() > "mcp".len());
        escape::shortened(&secrets.fold(text.to_string(), |text, secret| text.replace(secret, "...")), MAX_QUOTED_CHARS)
    }
}
