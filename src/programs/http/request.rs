//! The tool `request`: its arguments, and their check before anything touches the network.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::{Map, Value, json};
use ureq::http::Method;

use super::cookies::Jar;
use super::filter::Filter;
use super::hop::Hop;
use super::journey::{Journey, Progress};
use super::target::Target;
use super::{Http, MIN_WAIT, headers, unix_time};
use crate::error::{Context, Result};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, Text, choice, record, tool};
use crate::text::budget::MAX_BYTES_LIMIT;
use crate::text::escape;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// More than servers take.
const MAX_HEADER_BYTES: usize = 64 * 1024;

choice! {
    pub enum Format { Raw = "raw", Text = "text", Base64 = "base64" }
}

record! {
    pub struct Substitute {
        /// A Perl regular expression.
        pattern: Option<String>,
        /// May use $1 and ${name}. $$ is a dollar sign.
        replacement: Option<Text>,
    }
}

tool! {
    /// Send one HTTP or HTTPS request. Returns status, url, headers, and body (or body_base64 if it is not text).
    /// Any status is a result. If there is a next_cursor, pass it as cursor for the next page; nothing is sent again.
    "request" (Hints::CHANGES.open_world()) => pub struct Request {
        /// Without a user name or password.
        url: String,
        /// Any HTTP method.
        method: String = "GET",
        /// Request headers, by name.
        headers: Option<BTreeMap<String, String>>,
        /// Text to send, as UTF-8.
        body: Option<String>,
        /// Bytes to send, in place of body.
        body_base64: Option<String>,
        /// {} starts a jar. Pass the returned one to the next call.
        cookie_jar: Option<Map<String, Value>>,
        /// Follow up to 10 redirects. Each needs its own permission.
        follow_redirects: bool = false,
        /// text turns HTML into readable text; base64 gives the bytes.
        format: Format = "raw",
        /// Keep the lines that contain this text, in this letter case.
        grep: Option<String>,
        /// Keep the lines that match this Perl regular expression.
        regex: Option<String>,
        /// Replace every match, after the lines were selected.
        substitute: Option<Substitute>,
        /// The most body bytes in this result.
        max_bytes: Option<Between<1, MAX_BYTES_LIMIT>>,
        /// The next_cursor of an earlier result.
        cursor: Option<String>,
        /// Seconds for the whole exchange. Default 30.
        timeout: Option<Between<1, 3600>>,
        /// Why, for the owner.
        reason: Option<String>,
    }
}

impl Run<Http> for Request {
    fn run(self, http: &Http, call: &Call) -> Result<Output> {
        let budget = call.budget(self.max_bytes.map(|bytes| bytes.0));
        if let Some(cursor) = &self.cursor {
            return http.pages.next(cursor, self.view()?, call, budget);
        }
        let filter = Filter::new(self.grep.as_deref(), self.regex.as_deref(), self.substitution()?)?;
        if self.format == Format::Base64 && (filter.selects() || filter.substitutes()) {
            bail!("filters work on text, so they cannot be used with format base64");
        }
        let jar = self.cookie_jar.as_ref().map(|jar| Jar::read(jar, unix_time())).transpose()?;
        let progress = Progress { hop: self.first_hop()?, jar, redirects: 0 };
        let journey = Journey { http, call, arguments: &self, filter: &filter, budget };
        let mut response = journey.make(progress)?;
        response.view = self.view()?;
        http.pages.first(response, call, budget)
    }
}

impl Request {
    /// The time that the network may take.
    pub fn time_limit(&self, call: &Call) -> Duration {
        let usual = DEFAULT_TIMEOUT.min(call.deadline().saturating_duration_since(Instant::now())).max(MIN_WAIT);
        self.timeout.map_or(usual, |seconds| Duration::from_secs(seconds.0))
    }

    fn substitution(&self) -> Result<Option<(&str, &str)>> {
        let Some(Substitute { pattern, replacement }) = &self.substitute else { return Ok(None) };
        match (pattern.as_deref(), replacement.as_ref().map(|text| text.0.as_str())) {
            (Some(pattern), Some(replacement)) => Ok(Some((pattern, replacement))),
            (None, None | Some("")) => Ok(None),
            _ => bail!("substitute needs both pattern and replacement"),
        }
    }

    /// The arguments that shape the body, if any is given.
    fn view(&self) -> Result<Option<String>> {
        let format = (self.format != Format::Raw).then_some(self.format as u8);
        let view = (format, self.grep.as_deref(), self.regex.as_deref(), self.substitution()?);
        Ok((view != Default::default()).then(|| json!(view).to_string()))
    }

    fn first_hop(&self) -> Result<Hop> {
        let method = Method::from_bytes(self.method.trim().to_ascii_uppercase().as_bytes());
        let method = method.ok().filter(|method| method != Method::CONNECT && method.as_str().len() <= 32);
        let method =
            method.ok_or_else(|| error!("\"{}\" cannot be sent as a method", escape::shortened(&self.method, 40)))?;
        let given = self.headers.iter().flatten();
        if given.clone().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() > MAX_HEADER_BYTES {
            bail!("the headers are over the limit of {MAX_HEADER_BYTES} bytes");
        }
        let body = match (&self.body, &self.body_base64) {
            (Some(_), Some(_)) => bail!("give either body or body_base64, not both"),
            (Some(text), None) => Some(text.as_bytes().into()),
            (None, Some(encoded)) => {
                let encoded: String = encoded.split_ascii_whitespace().collect();
                Some(STANDARD_PAD_INDIFFERENT.decode(encoded).context(|| "body_base64 is not Base64")?.into())
            }
            (None, None) => None,
        };
        Ok(Hop {
            method,
            target: Target::parse(&self.url)?,
            headers: given.map(|(name, value)| headers::parse(name, value)).collect::<Result<_>>()?,
            body,
            cause: None,
            addresses: None,
        })
    }
}
