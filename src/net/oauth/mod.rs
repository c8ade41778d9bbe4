//! OAuth 2.1 for a program on the user's machine: the code flow with PKCE, refreshing, and MCP's discovery.
//!
//! Invariant: a code, token or secret travels only under TLS or on loopback, and appears in no message.

mod attempt;
mod challenge;
mod discovery;
mod endpoint;
mod keeper;
mod receiver;
mod registration;
mod tokens;

pub use challenge::Challenge;
pub use discovery::Discovery;
pub use keeper::{Format, Keeper, renew};
pub use receiver::{Receiver, sign_in};
pub use tokens::Tokens;

use serde::{Deserialize, Serialize};
use url::Url;

use super::address::is_local_host;
use crate::error::{Context, Result};
use crate::text::escape;

/// The parameters of an authorization request that the flow itself sets.
const RESERVED: [&str; 7] =
    ["client_id", "redirect_uri", "response_type", "scope", "state", "code_challenge", "code_challenge_method"];

/// Our registration with an authorization server, and what we ask of it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    /// The client ID.
    pub id: String,
    /// The client secret.
    pub secret: Option<String>,
    /// How the secret is presented.
    pub authentication: Authentication,
    /// Where the user's browser goes.
    pub authorization_endpoint: String,
    /// Where codes and refresh tokens are exchanged.
    pub token_endpoint: String,
    /// Where the browser is sent afterwards.
    pub redirect_uri: String,
    /// Scopes, separated by spaces. May be empty.
    pub scope: String,
    /// For a provider that refuses PKCE.
    pub without_pkce: bool,
    /// Further parameters of the authorization request.
    pub extra: Vec<(String, String)>,
    /// The server that the tokens are for (RFC 8707).
    pub resource: Option<String>,
    /// Who must have sent the redirect (RFC 9207).
    pub issuer: Option<Issuer>,
}

/// An authorization server's identity.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issuer {
    /// As its metadata spells it.
    pub name: String,
    /// It has promised to name itself in every redirect.
    pub signs_redirects: bool,
}

/// How a client proves itself at the token endpoint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Authentication {
    /// By its ID alone.
    #[default]
    None,
    /// With its secret in the form.
    Post,
    /// With its secret in the `Authorization` header.
    Basic,
}

impl Authentication {
    /// The method that OAuth calls `name`.
    pub fn parse(name: &str) -> Result<Self> {
        [Self::None, Self::Post, Self::Basic].into_iter().find(|method| method.name() == name).ok_or_else(|| {
            let name = escape::shortened(name, 60);
            error!("the client authentication must be none, client_secret_post or client_secret_basic, not \"{name}\"")
        })
    }

    /// What OAuth calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Post => "client_secret_post",
            Self::Basic => "client_secret_basic",
        }
    }
}

impl Client {
    /// Finds what would make a sign-in fail or leak, before it starts.
    pub fn check(&self) -> Result<()> {
        protected_url(&self.authorization_endpoint).context(|| "the authorization endpoint")?;
        protected_url(&self.token_endpoint).context(|| "the token endpoint")?;
        if protected_url(&self.redirect_uri).context(|| "the redirect URI")?.query().is_some() {
            bail!("the redirect URI must have no query");
        }
        if self.id.is_empty() {
            bail!("the client ID is missing");
        }
        if self.authentication != Authentication::None && self.secret.is_none() {
            bail!("{} needs a client secret", self.authentication.name());
        }
        match self.extra.iter().find(|(name, _)| RESERVED.contains(&name.as_str())) {
            Some((name, _)) => bail!("the authorization parameter {name} is reserved; leave it out"),
            None => Ok(()),
        }
    }
}

/// Reads a URL to which a credential may be sent. The error does not repeat it, since it may hold one.
pub fn protected_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).context(|| "not a URL like https://HOST/PATH")?;
    if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
        bail!("it must use HTTPS, or HTTP on 127.0.0.1 or localhost");
    }
    if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
        bail!("it must have no user name, password or fragment");
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(is_local_host)
}

/// The part of a URL that is safe to show.
fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_only_under_tls_or_to_loopback() {
        for url in ["https://a.test/token?tenant=1", "http://127.0.0.1:9/t", "http://localhost/t", "http://[::1]/"] {
            assert!(protected_url(url).is_ok(), "{url}");
        }
        for url in
            ["http://a.test/", "http://localhost.a.test/", "https://u:p@a.test/", "https://a.test/#x", "file:///x"]
        {
            assert!(protected_url(url).is_err(), "{url}");
        }
    }
}
