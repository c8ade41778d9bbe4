//! Sets up `ureq` for outgoing requests, and lets one of them be interrupted.
//!
//! Invariant: no redirect is followed, so a credential goes only where its owner sent it.

use super::address::{HostPort, localhost};
use super::proxy::proxy_for;
use super::tls;
use crate::error::Result;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::http::uri::Authority;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Proxy, ProxyProtocol};

/// How long connecting may take, with the TLS handshake.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// How long a server may take nothing of what we send.
const WRITE_LIMIT: Duration = Duration::from_secs(30);

/// The most connections to one server that are kept for later requests.
const MAX_IDLE: usize = 32;

/// How long a server's addresses are believed.
const ADDRESS_LIFE: Duration = Duration::from_secs(10);

/// Reads an `http` or `https` URL. The error does not repeat it, since it may hold a token.
pub fn parse_url(url: &str) -> Result<Uri> {
    match url.trim().parse::<Uri>() {
        Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => {
            let authority = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
            match HostPort::parse(authority.unwrap_or_default()) {
                Ok(place) if !place.host.is_empty() => Ok(uri),
                _ => bail!("the URL has no valid HOST[:PORT] after its scheme"),
            }
        }
        Ok(_) => bail!("the URL must start with http:// or https://"),
        Err(cause) => bail!("the URL is not valid ({cause}); it must look like http://HOST:PORT/PATH"),
    }
}

/// `SCHEME://HOST[:PORT]`: the part of a URL that is safe to show.
pub fn origin(uri: &Uri) -> String {
    let port = uri.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default())
}

/// What to do about a certificate that rustls refused in these `words`. It is stricter than OpenSSL.
pub fn trust_advice(words: &str) -> &'static str {
    if words.contains("CaUsedAsEndEntity") {
        "the server shows an authority's certificate, and needs one with basicConstraints=CA:FALSE"
    } else if words.contains("not valid for name") {
        "use a name from the certificate's subjectAltName; its common name does not count"
    } else if words.contains("expired") || words.contains("not valid yet") {
        "the certificate must be renewed, unless this machine's clock is wrong"
    } else {
        "the owner can add its authority to the system's, or name it in PERL_ANYEVENT_CA_FILE"
    }
}

/// The settings for requests to `uri`.
pub fn config_for(uri: &Uri) -> Result<Config> {
    let proxy = proxy_for(uri)?;
    let needs_tls =
        uri.scheme_str() == Some("https") || proxy.as_ref().map(Proxy::protocol) == Some(ProxyProtocol::Https);
    let mut config = Config::builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_LIMIT))
        .timeout_per_write(Some(WRITE_LIMIT))
        .proxy(proxy);
    if needs_tls {
        config = tls::with_trust(config)?;
    }
    Ok(config.build())
}

/// An agent for a request to `uri` that need not be interrupted.
pub fn for_one_request(uri: &Uri) -> Result<Agent> {
    Ok((Agents::new(config_for(uri)?).fresh)())
}

/// Connections to one server. Each request has an agent to itself, as only a whole agent can be interrupted.
pub struct Agents {
    fresh: Box<dyn Fn() -> Agent + Send + Sync>,
    idle: Mutex<Vec<Agent>>,
}

impl Agents {
    /// No connection is made yet.
    pub fn new(config: Config) -> Self {
        Self::with_resolver(config, LastLookup::default())
    }

    /// The same, with another source of addresses.
    pub fn with_resolver(config: Config, resolver: impl Resolver + Clone) -> Self {
        let fresh = move || Agent::with_parts(config.clone(), DefaultConnector::new(), resolver.clone());
        Self { fresh: Box::new(fresh), idle: Mutex::default() }
    }

    /// Lends an agent to `exchange`. Cancelling closes its connection, which fails whatever waits on it.
    pub fn lend<T>(&self, cancel: &Cancel, exchange: impl FnOnce(&Agent) -> T) -> T {
        let agent = lock(&self.idle).pop().unwrap_or_else(&self.fresh);
        let interruptible = agent.clone();
        let hook = cancel.on_cancel(move || interruptible.shutdown());
        let outcome = exchange(&agent);
        drop(hook);
        let mut idle = lock(&self.idle);
        if !cancel.is_cancelled() && idle.len() < MAX_IDLE {
            idle.push(agent);
        }
        outcome
    }
}

/// Saves a DNS query per request: ureq resolves the name even when it then uses an open connection.
#[derive(Debug, Clone, Default)]
struct LastLookup(Arc<Mutex<Option<Lookup>>>);

#[derive(Debug)]
struct Lookup {
    name: Option<Authority>,
    time: Instant,
    found: ResolvedSocketAddrs,
}

impl Resolver for LastLookup {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        // With a proxy, `uri` may be the proxy's, which has other default ports.
        if let Some(addresses) = uri.host().and_then(localhost).filter(|_| config.proxy().is_none()) {
            let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
            let mut found = self.empty();
            addresses.into_iter().for_each(|address| found.push(SocketAddr::new(address, port)));
            return Ok(found);
        }
        let holds = |last: &&Lookup| last.name.as_ref() == uri.authority() && last.time.elapsed() < ADDRESS_LIFE;
        if let Some(last) = lock(&self.0).as_ref().filter(holds) {
            return Ok(last.found.clone());
        }
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        *lock(&self.0) = Some(Lookup { name: uri.authority().cloned(), time: Instant::now(), found: found.clone() });
        Ok(found)
    }
}
