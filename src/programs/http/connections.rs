//! Keeps connections open between requests, and words their failures.
//!
//! Invariant: a request goes to the addresses that were judged, or to the proxy. No name is looked up again, and
//! a connection is reused only for the same addresses.

use std::collections::{BTreeSet, VecDeque};
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use ureq::Timeout;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

use super::target::Target;
use crate::error::{Error, Result};
use crate::net::agent::{self, Agents};
use crate::sys::lock;
use crate::text::escape;

const MAX_ORIGINS: usize = 32;

type Route = (String, BTreeSet<IpAddr>);

/// The most recently used come first.
#[derive(Default)]
pub struct Connections(Mutex<VecDeque<(Route, Arc<Agents>)>>);

impl Connections {
    pub fn to(&self, target: &Target, addresses: &[IpAddr]) -> Result<Arc<Agents>> {
        let route = (target.origin().to_owned(), addresses.iter().copied().collect());
        let mut known = lock(&self.0);
        let agents = match known.iter().position(|(other, _)| *other == route).and_then(|index| known.remove(index)) {
            Some((_, agents)) => agents,
            None => {
                let config = agent::config_for(target.uri())?;
                let judged = Judged {
                    places: addresses.iter().map(|address| SocketAddr::new(*address, target.port())).collect(),
                    proxy: config.proxy().map(|proxy| proxy.uri().clone()),
                };
                Arc::new(Agents::with_resolver(config, judged))
            }
        };
        known.truncate(MAX_ORIGINS - 1);
        known.push_front((route, Arc::clone(&agents)));
        Ok(agents)
    }
}

#[derive(Debug, Clone)]
struct Judged {
    places: Vec<SocketAddr>,
    proxy: Option<Uri>,
}

impl Resolver for Judged {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        if self.proxy.as_ref() == Some(uri) {
            return DefaultResolver::default().resolve(uri, config, timeout);
        }
        let mut places = self.empty();
        self.places.iter().for_each(|place| places.push(*place));
        if places.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(places) }
    }
}

/// Why there is no response, and whether the request may have had its effect.
pub fn failure(target: &Target, changes_things: bool, cause: ureq::Error) -> Error {
    use ErrorKind::{AddrNotAvailable, ConnectionRefused, HostUnreachable, NetworkUnreachable};
    const UNKNOWN: &str = "the request may have had its effect, and was not repeated";
    let (origin, text) = (target.origin(), escape::shortened(&cause.to_string(), 300));
    let unreached = || match agent::proxy_for(target.uri()) {
        Ok(Some(proxy)) => error!("cannot connect to {origin} through the proxy {}: {text}", proxy.host()),
        _ => error!("cannot connect to {origin}, so nothing was sent: {text}"),
    };
    match cause {
        ureq::Error::Io(cause)
            if matches!(cause.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | AddrNotAvailable) =>
        {
            unreached()
        }
        ureq::Error::HostNotFound
        | ureq::Error::ConnectionFailed
        | ureq::Error::ConnectProxyFailed(_)
        | ureq::Error::Timeout(Timeout::Connect | Timeout::Resolve) => unreached(),
        ureq::Error::Timeout(_) => {
            error!("{origin} did not answer in time; {UNKNOWN}. A larger timeout may help").in_doubt(changes_things)
        }
        _ if text.contains("invalid peer certificate") => {
            error!("cannot trust {origin}, so nothing was sent: {text}; {}", agent::trust_advice(&text))
        }
        _ => error!("the exchange with {origin} failed: {text}; {UNKNOWN}").in_doubt(changes_things),
    }
}
