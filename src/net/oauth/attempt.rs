//! One run of the authorization-code flow: the URL to open, the check of the redirect, and the exchange.
//!
//! Invariant: nothing in a redirect is used or shown before its `state` and issuer have been checked.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::Url;

use super::tokens::Failure;
use super::{Client, Tokens, protected_url};
use crate::error::{Error, Result};
use crate::sys::random;
use crate::text::escape;

pub(super) struct Attempt<'a> {
    client: &'a Client,
    redirect_uri: &'a str,
    state: String,
    verifier: String,
}

/// What a redirect means.
pub(super) enum Redirect {
    Code(String),
    /// This attempt is over.
    Refused(Error),
    /// It does not belong to this attempt, which goes on.
    Foreign(Error),
}

impl<'a> Attempt<'a> {
    pub fn new(client: &'a Client, redirect_uri: &'a str) -> Self {
        let unguessable = || URL_SAFE_NO_PAD.encode(random::bytes::<32>());
        Self { client, redirect_uri, state: unguessable(), verifier: unguessable() }
    }

    /// Where the user approves.
    pub fn url(&self) -> Result<Url> {
        let client = self.client;
        let challenge = pkce_challenge(&self.verifier);
        let mut pairs = vec![
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", self.redirect_uri),
            ("state", &self.state),
        ];
        if !client.without_pkce {
            pairs.extend([("code_challenge", &*challenge), ("code_challenge_method", "S256")]);
        }
        pairs.extend((!client.scope.is_empty()).then_some(("scope", &*client.scope)));
        pairs.extend(client.resource.as_deref().map(|resource| ("resource", resource)));
        let mut url = protected_url(&client.authorization_endpoint)?;
        url.query_pairs_mut().extend_pairs(pairs).extend_pairs(&client.extra);
        Ok(url)
    }

    /// Judges the whole URL at which the browser has arrived.
    pub fn judge(&self, arrived: &str) -> Redirect {
        let values = match self.own_parameters(arrived) {
            Ok(values) => values,
            Err(why) => return Redirect::Foreign(why),
        };
        if let Some(issuer) = &self.client.issuer {
            if values.get("iss").map_or(issuer.signs_redirects, |named| *named != issuer.name) {
                let expected = escape::shortened(&issuer.name, 200);
                return Redirect::Refused(error!(
                    "the redirect does not name {expected} as its issuer; it is not used"
                ));
            }
        }
        match (values.get("error"), values.get("code")) {
            (None, Some(code)) if !code.is_empty() => Redirect::Code(code.clone()),
            (None, _) => Redirect::Refused(error!("the redirect has no code")),
            (Some(code), _) => {
                let said = values.get("error_description").map_or(code.clone(), |words| format!("{code}: {words}"));
                Redirect::Refused(error!("the sign-in was refused: {}", escape::shortened(&said, 400)))
            }
        }
    }

    fn own_parameters(&self, arrived: &str) -> Result<HashMap<String, String>> {
        let expected = protected_url(self.redirect_uri)?;
        let is_ours = |url: &Url| url.origin() == expected.origin() && url.path() == expected.path();
        let Some(url) = protected_url(arrived).ok().filter(is_ours) else {
            bail!("this is not the redirect; it starts with {expected}? and has no fragment");
        };
        let values: HashMap<_, _> = url.query_pairs().into_owned().collect();
        if values.len() != url.query_pairs().count() {
            bail!("the redirect repeats a parameter");
        }
        if !values.get("state").is_some_and(|state| state.as_bytes().ct_eq(self.state.as_bytes()).into()) {
            bail!("the redirect's state belongs to another sign-in; open the newest URL");
        }
        Ok(values)
    }

    pub fn exchange(&self, code: &str) -> Result<Tokens> {
        let mut grant = vec![("grant_type", "authorization_code"), ("code", code), ("redirect_uri", self.redirect_uri)];
        grant.extend((!self.client.without_pkce).then_some(("code_verifier", &*self.verifier)));
        self.client.request_tokens(&grant).map_err(|failure| match failure {
            Failure::Final(why) => error!("{why}; check the client's ID, secret and redirect URI, and sign in again"),
            Failure::Passing(why) => error!("{why}; sign in again"),
        })
    }
}

fn pkce_challenge(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_challenge_is_that_of_rfc_7636_appendix_b() {
        let challenge = pkce_challenge("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk");
        assert_eq!(challenge, "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM");
    }

    #[test]
    fn only_this_attempts_redirect_yields_a_code() {
        let client = Client::default();
        let attempt = Attempt::new(&client, "http://localhost:1/done");
        let judge = |url: &str| attempt.judge(&url.replace("STATE", &attempt.state));
        assert!(matches!(judge(" http://localhost:1/done?code=a%2Fb&state=STATE\r"), Redirect::Code(c) if c == "a/b"));
        assert!(matches!(judge("http://localhost:1/done?error=no&code=c&state=STATE"), Redirect::Refused(_)));
        for url in [
            "http://localhost:1/done?code=c",
            "http://localhost:1/done?error=no&state=other",
            "http://localhost:2/done?code=c&state=STATE",
            "http://localhost:1/done/x?code=c&state=STATE",
            "http://localhost:1/done?code=c&code=d&state=STATE",
            "http://localhost:1/done?code=c&state=STATE#x",
            "c",
        ] {
            assert!(matches!(judge(url), Redirect::Foreign(_)), "{url}");
        }
    }
}
