//! Keeps connections open between requests.
//!
//! Invariant: a request goes to the addresses that were judged, or to the proxy. No name is looked up again, and
//! a connection is reused only for the same addresses.

use std::collections::{BTreeSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

use super::target::Target;
use crate::error::Result;
use crate::net::agent::{self, Agents};
use crate::sys::lock;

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
