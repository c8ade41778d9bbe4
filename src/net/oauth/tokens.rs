//! Requests to the token endpoint: a code or a refresh token in, tokens out.
//!
//! Invariant: of a refusal, only the status and a standard error code are shown. The rest may repeat a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use ureq::http::Method;
use url::form_urlencoded;

use super::endpoint::{self, Answer};
use super::{Authentication, Client, origin, protected_url};
use crate::error::{Context, Error, Result};
use crate::sys::clock;

/// The codes with which a server says that trying again will not help (RFC 6749, section 5.2; RFC 8707).
const FINAL_ERRORS: [&str; 7] = [
    "invalid_grant",
    "invalid_client",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
];

/// A token is given up this long before its end, or a tenth of its life if that is less.
const MARGIN_SECONDS: u64 = 60;

/// What a sign-in or a refresh yields.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// Presented with each request.
    pub access: Option<String>,
    /// Buys the next access token.
    pub refresh: Option<String>,
    /// The Unix second from which `access` is no longer used.
    pub expires: Option<u64>,
    /// The scopes granted, if the server named them.
    pub scope: Option<String>,
}

impl Tokens {
    /// The access token, unless it has expired.
    pub fn live(&self) -> Option<&str> {
        self.access.as_deref().filter(|_| self.expires.is_none_or(|end| clock::now().as_secs() < end))
    }
}

/// Why there are no tokens.
pub(super) enum Failure {
    /// The server refuses this grant or this client.
    Final(Error),
    /// The same request may work later.
    Passing(Error),
}

impl Client {
    /// Trades `grant` for tokens.
    pub(super) fn request_tokens(&self, grant: &[(&str, &str)]) -> Result<Tokens, Failure> {
        let url = protected_url(&self.token_endpoint).context(|| "the token endpoint").map_err(Failure::Final)?;
        let mut form = grant.to_vec();
        form.extend(self.resource.as_deref().map(|resource| ("resource", resource)));
        let Answer { status, json } = self.post(&url, form).map_err(Failure::Passing)?;
        let text = |key| json[key].as_str().filter(|text| !text.is_empty());
        let said = |what: &str| error!("the token endpoint at {} answered {status}{what}", origin(&url));
        if let Some(code) = text("error").filter(|code| FINAL_ERRORS.contains(code) && !status.is_server_error()) {
            return Err(Failure::Final(said(&format!(" ({code})"))));
        }
        if !status.is_success() {
            return Err(Failure::Passing(said("")));
        }
        let is_bearer = text("token_type").is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
        let access = text("access_token").filter(|token| is_bearer && token.bytes().all(|b| b.is_ascii_graphic()));
        let life = json["expires_in"].as_f64().map(|life| life as u64).or_else(|| text("expires_in")?.parse().ok());
        Ok(Tokens {
            access: Some(access.ok_or_else(|| Failure::Passing(said(", but with no bearer token")))?.into()),
            refresh: text("refresh_token").map(Into::into),
            expires: life.map(|life| clock::now().as_secs().saturating_add(life - MARGIN_SECONDS.min(life / 10))),
            scope: text("scope").map(Into::into),
        })
    }

    /// Asks the server to forget `tokens` (RFC 7009).
    pub fn revoke(&self, endpoint: &str, tokens: &Tokens) -> Result<()> {
        let url = protected_url(endpoint).context(|| "the revocation endpoint")?;
        let Some(token) = tokens.refresh.as_deref().or(tokens.access.as_deref()) else { return Ok(()) };
        match self.post(&url, vec![("token", token)])?.status {
            status if status.is_success() => Ok(()),
            status => bail!("{} answered {status}", origin(&url)),
        }
    }

    fn post<'a>(&'a self, url: &url::Url, mut form: Vec<(&'a str, &'a str)>) -> Result<Answer> {
        let mut headers = vec![("content-type", "application/x-www-form-urlencoded"), ("accept", "application/json")];
        let secret = self.secret.as_deref().unwrap_or_default();
        let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let basic = format!("Basic {}", STANDARD.encode(format!("{}:{}", encoded(&self.id), encoded(secret))));
        form.push(("client_id", &self.id));
        match self.authentication {
            Authentication::None => {}
            Authentication::Post => form.push(("client_secret", secret)),
            Authentication::Basic => headers.push(("authorization", &basic)),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        endpoint::send(Method::POST, url, &headers, &body)
    }
}
