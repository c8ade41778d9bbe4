//! Finds an MCP server's authorization server, as the authorization chapter of the MCP specification describes.
//!
//! Invariant: metadata is believed only about the server that it came from, and only a server on this machine
//! can direct us to this machine.

use serde_json::{Value, json};
use ureq::http::Method;
use url::Url;

use super::endpoint::{self, strings};
use super::{Authentication, Challenge, Client, Issuer, is_loopback, origin, protected_url};
use crate::error::{Context, Result};
use crate::protocol::{Revision, headers};
use crate::text::escape;

/// What an MCP server and its authorization server say about themselves.
pub struct Discovery {
    server: Url,
    resource: String,
    /// The scopes that the MCP server asks for.
    scope: String,
    /// The authorization server's metadata (RFC 8414).
    metadata: Value,
}

impl Discovery {
    /// Asks the MCP server at `server`.
    pub fn of(server: &Url) -> Result<Self> {
        let challenge = probe(server)?;
        let places = match &challenge.resource_metadata {
            Some(place) => vec![named_by(server, place).context(|| "the URL of the server's metadata")?],
            None => [server.path(), ""].map(|path| well_known(server, "oauth-protected-resource", path)).into(),
        };
        let (resource, offered, metadata) = match first_document(&places, "authorization_servers", &[])? {
            Some(about) => {
                let offered = strings(&about["scopes_supported"]).collect::<Vec<_>>().join(" ");
                (own_resource(server, &about)?, offered, first_usable_issuer(server, &about)?)
            }
            None if challenge.resource_metadata.is_some() => bail!("the metadata that the server names is not there"),
            None => {
                let resource = format!("{}{}", origin(server), server.path().trim_end_matches('/'));
                (resource, String::new(), own_issuer(server)?)
            }
        };
        if !strings(&metadata["code_challenge_methods_supported"]).any(|method| method == "S256") {
            bail!("the authorization server does not offer PKCE with S256, which MCP requires; use a bearer token");
        }
        Ok(Self { server: server.clone(), resource, scope: challenge.scope.unwrap_or(offered), metadata })
    }

    /// The authorization server's name.
    pub fn issuer(&self) -> &str {
        self.metadata["issuer"].as_str().unwrap_or_default()
    }

    /// The scopes to ask for: the server's and those in `more`, each once.
    pub fn scope_with(&self, more: &[&str]) -> String {
        let mut scopes = Vec::new();
        let lasting = strings(&self.metadata["scopes_supported"]).find(|scope| *scope == "offline_access");
        let wanted = more.iter().copied().chain([&*self.scope]).flat_map(str::split_whitespace);
        // Alone, `offline_access` would replace the default scopes.
        for scope in wanted.clone().chain(wanted.take(1).filter_map(|_| lasting)) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        scopes.join(" ")
    }

    /// The endpoint that the metadata has under `key`, if any.
    pub fn endpoint(&self, key: &str) -> Result<Option<Url>> {
        let url = self.metadata[key].as_str().map(|url| named_by(&self.server, url));
        url.transpose().context(|| format!("the authorization server's {key}"))
    }

    /// A client of this authorization server, with an ID that it already knows.
    pub fn client(&self, id: &str, secret: Option<&str>, redirect_uri: &str, scope: &str) -> Result<Client> {
        let required = |key| self.endpoint(key)?.ok_or_else(|| error!("the authorization server names no {key}"));
        let signs_redirects = self.metadata["authorization_response_iss_parameter_supported"] == true;
        // OpenID Connect ignores `offline_access` without this.
        let is_lasting = scope.split(' ').any(|scope| scope == "offline_access");
        Ok(Client {
            id: id.into(),
            secret: secret.map(Into::into),
            authentication: if secret.is_some() { self.secret_authentication() } else { Authentication::None },
            authorization_endpoint: required("authorization_endpoint")?.into(),
            token_endpoint: required("token_endpoint")?.into(),
            redirect_uri: redirect_uri.into(),
            scope: scope.into(),
            without_pkce: false,
            extra: is_lasting.then(|| ("prompt".into(), "consent".into())).into_iter().collect(),
            resource: Some(self.resource.clone()),
            issuer: Some(Issuer { name: self.issuer().into(), signs_redirects }),
        })
    }

    pub(super) fn offers(&self, method: Authentication) -> bool {
        strings(&self.metadata["token_endpoint_auth_methods_supported"]).any(|name| name == method.name())
    }

    pub(super) fn secret_authentication(&self) -> Authentication {
        let only_post = self.offers(Authentication::Post) && !self.offers(Authentication::Basic);
        if only_post { Authentication::Post } else { Authentication::Basic }
    }
}

/// Sends a harmless request without a token, to hear the refusal. Some servers list their tools to anyone.
fn probe(server: &Url) -> Result<Challenge> {
    let headers = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {}});
    Ok(Challenge::of(endpoint::start(Method::POST, server, &headers, &request.to_string())?.headers()))
}

fn named_by(server: &Url, text: &str) -> Result<Url> {
    let url = protected_url(text)?;
    if is_loopback(&url) && !is_loopback(server) {
        bail!("it is on this machine, although the server is not");
    }
    Ok(url)
}

fn well_known(base: &Url, name: &str, path: &str) -> Url {
    with_path(base, &format!("/.well-known/{name}{}", path.trim_end_matches('/')))
}

fn with_path(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(path);
    url.set_query(None);
    url
}

/// The first of these places that has a JSON object with `key`.
fn first_document(places: &[Url], key: &str, headers: &[(&str, &str)]) -> Result<Option<Value>> {
    let mut outage = None;
    for place in places {
        let answer = endpoint::get(place, headers)?;
        if answer.status.is_success() && answer.json.get(key).is_some() {
            return Ok(Some(answer.json));
        }
        if answer.status.is_server_error() {
            outage = Some(error!("{} answered {}; try again later", origin(place), answer.status));
        }
    }
    outage.map_or(Ok(None), Err)
}

/// Otherwise a server could collect tokens that are meant for another.
fn own_resource(server: &Url, about: &Value) -> Result<String> {
    let resource = about["resource"].as_str().unwrap_or_default();
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    match Url::parse(resource) {
        Ok(url) if url.origin() == server.origin() && folder(server).starts_with(&folder(&url)) => Ok(resource.into()),
        _ => bail!(
            "the server's metadata is about \"{}\", not about this URL; if that is the server, give that URL",
            escape::shortened(resource, 200)
        ),
    }
}

fn first_usable_issuer(server: &Url, about: &Value) -> Result<Value> {
    const MAX_TRIED: usize = 4;
    let mut outcome = Err(error!("the server's metadata names no authorization server"));
    for name in strings(&about["authorization_servers"]).take(MAX_TRIED) {
        outcome = outcome.or_else(|_| {
            let found = named_by(server, name).and_then(|issuer| issuer_metadata(&issuer, name, &[]));
            let found = found.and_then(|metadata| metadata.ok_or_else(|| error!("it publishes no metadata")));
            found.context(|| format!("the authorization server {}", escape::shortened(name, 200)))
        });
    }
    outcome
}

/// `name` is `issuer` as it was spelt.
fn issuer_metadata(issuer: &Url, name: &str, headers: &[(&str, &str)]) -> Result<Option<Value>> {
    let path = issuer.path().trim_end_matches('/');
    let mut places = vec![
        well_known(issuer, "oauth-authorization-server", path),
        well_known(issuer, "openid-configuration", path),
        with_path(issuer, &format!("{path}/.well-known/openid-configuration")),
    ];
    places.dedup();
    let Some(metadata) = first_document(&places, "token_endpoint", headers)? else { return Ok(None) };
    let claimed = metadata["issuer"].as_str().unwrap_or_default();
    if !is_same_issuer(issuer, name, claimed) {
        bail!("its metadata is about another issuer, \"{}\", and is not used", escape::shortened(claimed, 200));
    }
    Ok(Some(metadata))
}

/// The texts must be identical, but for the slash after a bare host, which URL libraries add unasked.
fn is_same_issuer(issuer: &Url, name: &str, claimed: &str) -> bool {
    let bare = |text| str::strip_suffix(text, '/').unwrap_or(text);
    name == claimed || (issuer.path() == "/" && bare(name) == bare(claimed))
}

/// Under revision 2025-03-26 a server is its own authorization server, with fixed paths if it has no metadata.
fn own_issuer(server: &Url) -> Result<Value> {
    let here = origin(server);
    let revision = [(headers::REVISION, Revision::V2025_03.name())];
    Ok(issuer_metadata(&with_path(server, "/"), &here, &revision)?.unwrap_or_else(|| {
        json!({
            "issuer": here,
            "authorization_endpoint": format!("{here}/authorize"),
            "token_endpoint": format!("{here}/token"),
            "registration_endpoint": format!("{here}/register"),
            "code_challenge_methods_supported": ["S256"],
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_whole_segments_of_its_own_origin() {
        let server = Url::parse("https://a.test/api/mcp").unwrap();
        let covers = |resource: &str| own_resource(&server, &json!({"resource": resource})).is_ok();
        assert!(["https://a.test", "https://A.test:443/api/", "https://a.test/api/mcp/"].into_iter().all(covers));
        assert!(!["https://a.test/ap", "https://a.test:1", "https://b.test/api/mcp", ""].into_iter().any(covers));
    }

    #[test]
    fn an_issuer_is_compared_as_text() {
        let is_same = |(name, claimed): (&str, &str)| is_same_issuer(&Url::parse(name).unwrap(), name, claimed);
        assert!(
            [("https://a.test/t", "https://a.test/t"), ("https://a.test/", "https://a.test")].into_iter().all(is_same)
        );
        for claimed in ["https://A.test/t", "https://a.test:443/t", "https://a.test/t/", "https://a.test/x/../t"] {
            assert!(!is_same(("https://a.test/t", claimed)), "{claimed}");
        }
    }

    #[test]
    fn a_remote_server_cannot_point_at_this_machine() {
        let server = Url::parse("https://a.test/mcp").unwrap();
        assert!(named_by(&server, "http://127.0.0.1:9/token").is_err());
        assert!(named_by(&server, "https://b.test/token").is_ok());
    }
}
