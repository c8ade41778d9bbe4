//! Sets up `ureq` for outgoing requests, and lets one of them be interrupted.
//!
//! Invariant: no redirect is followed, so a credential goes only where its owner sent it.

use super::address::{HostPort, is_local_host};
use super::tls;
use crate::error::Result;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use std::env;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::http::uri::Authority;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Proxy};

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

/// The addresses of `localhost` and the names below it (RFC 6761). They are trusted with credentials in clear,
/// and many systems would ask the DNS for them.
pub fn localhost(name: &str) -> Option<[IpAddr; 2]> {
    let is_local = name.parse::<IpAddr>().is_err() && HostPort { host: name, port: None }.is_loopback();
    is_local.then_some([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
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
    let mut config = Config::builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_LIMIT))
        .timeout_per_write(Some(WRITE_LIMIT))
        .proxy(proxy_for(uri)?);
    if uri.scheme_str() == Some("https") {
        config = tls::with_trust(config)?;
    }
    Ok(config.build())
}

/// An agent for a request to `uri` that need not be interrupted.
pub fn for_one_request(uri: &Uri) -> Result<Agent> {
    Ok((Agents::new(config_for(uri)?).fresh)())
}

/// The proxy that the environment names for `uri`. This machine is reached directly.
///
/// Left to itself, `ureq` would use one variable for both schemes, and go round a proxy that is misspelt.
pub fn proxy_for(uri: &Uri) -> Result<Option<Proxy>> {
    let is_local = is_local_host(uri.host().unwrap_or_default());
    let exemptions = variable("no_proxy").map(|(list, _)| list).unwrap_or_default();
    if is_local || exemptions.split([',', ' ']).any(|entry| exempts(entry, uri)) {
        return Ok(None);
    }
    let set = variable(&format!("{}_proxy", uri.scheme_str().unwrap_or_default())).or_else(|| variable("all_proxy"));
    let invalid = |name| error!("the variable {name} is not a proxy's URL, such as http://HOST:PORT");
    set.map(|(value, name)| Proxy::new(&value).map_err(|_| invalid(name))).transpose()
}

/// The value and the spelling of a variable that is not empty. Lower case comes first.
fn variable(name: &str) -> Option<(String, String)> {
    let mut names = [name.into(), name.to_uppercase()].into_iter();
    names.find_map(|name| Some((env::var(&name).ok().filter(|value| !value.is_empty())?, name)))
}

/// Whether an entry of `no_proxy` covers `uri`. As for curl, and unlike `ureq`, a name covers those below it.
fn exempts(entry: &str, uri: &Uri) -> bool {
    let bare = |host: &str| host.trim_matches(['[', ']', '.']).to_ascii_lowercase();
    let host = bare(uri.host().unwrap_or_default());
    if let Some(start) = entry.strip_suffix('*') {
        return host.starts_with(&start.to_ascii_lowercase());
    }
    let (network, length) = entry.split_once('/').unwrap_or((entry, "128"));
    let bits = |address: &str| match address.parse().ok()? {
        IpAddr::V4(address) => Some((32, u128::from(address.to_bits()))),
        IpAddr::V6(address) => Some((128, address.to_bits())),
    };
    if let (Some((width, network)), Ok(length)) = (bits(&bare(network)), length.parse::<u32>()) {
        let shift = width - length.min(width);
        return bits(&host).is_some_and(|it| it.0 == width && (it.1 ^ network).checked_shr(shift).unwrap_or(0) == 0);
    }
    let name = bare(entry.trim_start_matches('*'));
    !name.is_empty() && host.strip_suffix(&name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_and_networks() {
        for (entry, exempt, other) in [
            ("Corp.test", "a.corp.test", "xcorp.test"),
            (".corp.test", "CORP.test.", "corp.test.org"),
            ("*.corp.test", "a.corp.test:8080", "test"),
            ("192.0.*", "192.0.2.1", "192.1.2.1"),
            ("192.0.2.1", "192.0.2.1", "192.0.2.11"),
            ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
            ("[2001:db8::1]", "[2001:DB8:0::1]", "[2001:db8::2]"),
            ("::/0", "[2001:db8::1]", "192.0.2.1"),
        ] {
            let covers = |entry, host| exempts(entry, &format!("http://{host}/").parse().unwrap());
            assert!(
                covers(entry, exempt) && !covers(entry, other) && covers("*", other) && !covers("", other),
                "{entry}"
            );
        }
    }
}
