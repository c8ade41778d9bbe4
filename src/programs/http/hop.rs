//! One request of a call: getting leave for it, sending it, and working out the one after a redirect.
//!
//! Invariant: a name is looked up only after its URL was approved, and only an [`Approved`] hop can be sent.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ureq::http::{self, HeaderMap, HeaderValue, Method, StatusCode, header};
use ureq::{Agent, AsSendBody, Body};

use super::cookies::Jar;
use super::failure::failure;
use super::target::Target;
use super::{addresses, headers, media};
use crate::error::{Context, Result};
use crate::net::address::is_public;
use crate::net::proxy;
use crate::policy::Request;
use crate::server::Call;

const PRIVATE_NETWORK: &str = "private-network";

const USER_AGENT: &str = concat!("mcp-http/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub struct Hop {
    pub method: Method,
    pub target: Target,
    pub headers: HeaderMap,
    pub body: Option<Arc<[u8]>>,
    /// The redirect that led here, in words.
    pub cause: Option<String>,
    /// Set once the URL was approved and its name looked up. Empty if only the proxy can look it up.
    pub addresses: Option<Vec<IpAddr>>,
}

/// Leave to send one hop to these addresses.
pub struct Approved<'a> {
    hop: &'a Hop,
    pub addresses: &'a [IpAddr],
}

/// What a prompt says beside the hop itself.
pub struct Circumstances<'a> {
    pub reason: Option<&'a str>,
    pub jar: Option<&'a Jar>,
    /// The headers from the owner's settings.
    pub configured: &'a HeaderMap,
}

impl Hop {
    /// The lookup's time is taken from `time_left`; a person's is not.
    pub fn approve(&mut self, call: &Call, about: &Circumstances, time_left: &mut Duration) -> Result<Approved<'_>> {
        if self.addresses.is_none() {
            self.addresses = addresses::evident(&self.target);
        }
        let is_named = self.addresses.is_none();
        if is_named {
            drop(call.authorize(self.describe(about, false))?);
            let start = Instant::now();
            let found = addresses::look_up(self.target.host_text(), *time_left, call.cancel());
            *time_left = time_left.saturating_sub(start.elapsed());
            let has_proxy = proxy::proxy_for(self.target.uri())?.is_some();
            self.addresses = Some(if has_proxy { found.unwrap_or_default() } else { found? });
        }
        let addresses = self.addresses.as_deref().unwrap_or_default();
        let is_private = addresses.is_empty() || !addresses.iter().copied().all(is_public);
        if is_private || !is_named {
            let permit = call.authorize(self.describe(about, is_private))?;
            if is_private && !permit.grants().contains(PRIVATE_NETWORK) {
                bail!("Permission denied by the user: {} needs the grant {PRIVATE_NETWORK}", self.target.origin());
            }
        }
        Ok(Approved { hop: self, addresses })
    }

    fn describe(&self, about: &Circumstances, is_private: bool) -> Request {
        let (method, target) = (self.method.as_str(), &self.target);
        let mut request = Request {
            dimensions: vec![target.dimension()],
            denied_as: target.loose_spelling().map(|loose| ("url".into(), loose)).into_iter().collect(),
            command: vec![method.into(), target.without_query().into()],
            reason: about.reason.map_or_else(|| format!("Send a {method} request to {}.", target.origin()), Into::into),
            ..Request::new(method)
        };
        let mut fact = |label: &str, text: String| {
            request.facts.extend((!text.is_empty()).then(|| (label.into(), text)));
        };
        fact("Redirect", self.cause.clone().unwrap_or_default());
        fact("Headers from your settings", listed(about.configured.keys()));
        let cookies = about.jar.map(|jar| jar.pairs(target)).unwrap_or_default();
        fact("Cookies", listed(cookies.iter().filter_map(|pair| pair.split('=').next())));
        fact("Body", self.body.as_ref().map(|body| format!("{} bytes", body.len())).unwrap_or_default());
        if is_private {
            let addresses = listed(self.addresses.iter().flatten());
            fact("Address", if addresses.is_empty() { "known only to the proxy".into() } else { addresses });
            request.grants.insert(PRIVATE_NETWORK);
        }
        if !self.headers.is_empty() {
            request.details.push(("View headers".into(), headers::describe(&self.headers)));
        }
        request.details.extend(self.body.as_deref().filter(|body| !body.is_empty()).map(shown_body));
        request
    }

    /// The request that a redirect with this status asks for, by the rules that browsers follow.
    pub fn redirected(&self, status: StatusCode, target: Target) -> Self {
        let becomes_get = match status.as_u16() {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            _ => false,
        };
        let stays = target.origin() == self.target.origin();
        let headers = headers::retain(&self.headers, |name| {
            (stays || headers::is_harmless(name)) && !(becomes_get && name.as_str().starts_with("content-"))
        });
        Self {
            method: if becomes_get { Method::GET } else { self.method.clone() },
            target,
            headers,
            body: self.body.clone().filter(|_| !becomes_get),
            cause: Some(format!("{} {} answered {status}", self.method, self.target.without_query())),
            addresses: None,
        }
    }
}

impl Approved<'_> {
    /// Sends the request, once, and reads the head of the response.
    pub fn send(&self, agent: &Agent, about: &Circumstances, limit: Duration) -> Result<http::Response<Body>> {
        let Hop { method, target, body, .. } = self.hop;
        let mut request = http::Request::new(());
        (*request.method_mut(), *request.uri_mut()) = (method.clone(), target.uri().clone());
        *request.headers_mut() = self.all_headers(about)?;
        let expects_body = [Method::POST, Method::PUT, Method::PATCH].contains(method);
        let outcome = match body.as_deref().or(expects_body.then_some(&[])) {
            Some(body) => run(agent, request.map(|()| body), limit),
            None => run(agent, request, limit),
        };
        outcome.map_err(|cause| failure(target, !method.is_safe(), cause))
    }

    fn all_headers(&self, about: &Circumstances) -> Result<HeaderMap> {
        let mut headers = self.hop.headers.clone();
        if !about.configured.is_empty() {
            // A secret in a body that we cannot decompress could not be masked.
            headers.remove(header::ACCEPT_ENCODING);
        }
        headers.extend(about.configured.clone());
        let own = headers.get_all(header::COOKIE).into_iter().map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let cookies: Vec<String> = own.chain(about.jar.iter().flat_map(|jar| jar.pairs(&self.hop.target))).collect();
        if !cookies.is_empty() {
            let cookies = HeaderValue::from_bytes(cookies.join("; ").as_bytes()).context(|| "cookie_jar")?;
            headers.insert(header::COOKIE, cookies);
        }
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        // A range of a compressed body cannot be decompressed.
        let codings = if headers.contains_key(header::RANGE) { "identity" } else { media::ACCEPTED_CODINGS };
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static(codings));
        Ok(headers)
    }
}

fn run(
    agent: &Agent,
    request: http::Request<impl AsSendBody>,
    limit: Duration,
) -> Result<http::Response<Body>, ureq::Error> {
    agent.run(agent.configure_request(request).timeout_global(Some(limit)).allow_non_standard_methods(true).build())
}

fn listed(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn shown_body(body: &[u8]) -> (String, String) {
    match std::str::from_utf8(body) {
        Ok(text) => ("View body".into(), text.into()),
        Err(_) => ("View body (Base64)".into(), STANDARD.encode(body)),
    }
}
