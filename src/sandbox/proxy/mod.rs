//! The way out of a sandbox that has `network:HOST` grants: an HTTP proxy, whose port lies in the sandbox's own network.
//!
//! Invariant: a name is looked up only if it is granted, and what is dialled is what that one lookup gave.

mod exchange;
mod hello;

use crate::net::address::is_public;
use crate::net::agent::localhost;
use crate::policy::vocabulary::Hosts;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::sys::spawn::{Waiter, Woken};
use nix::poll::PollFlags;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Of one command. Further ones wait until one of these ends.
const MOST_CONNECTIONS: usize = 128;

/// How many blocked hosts are remembered until someone asks.
const MOST_BLOCKED: usize = 10;

/// The addresses of a host share this.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// The variables that name the proxy, in the spellings that programs look for.
const VARIABLES: [&str; 6] = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

/// A destination that the proxy refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blocked {
    /// What a grant would have to name.
    pub hosts: Hosts,
    /// How a request for a granted host led there, if one did.
    pub detour: Option<String>,
}

/// The proxy of one command.
pub struct Proxy {
    granted: Vec<Hosts>,
    blocked: Mutex<Vec<Blocked>>,
    connections: Mutex<usize>,
    connection_ended: Condvar,
    closed: Cancel,
}

/// Why a request goes no further.
enum Refusal {
    Blocked(Blocked),
    /// An HTTP status with its phrase, and the cause.
    Failed(&'static str, String),
}

/// The variables for a command whose proxy listens on `port`.
pub fn variables(port: u16) -> impl Iterator<Item = (&'static str, String)> {
    VARIABLES.into_iter().map(move |name| (name, format!("http://127.0.0.1:{port}")))
}

/// The variables that go with those. A local name means the sandbox's own loopback, unless it is granted.
pub fn companions(granted: &[Hosts]) -> [(&'static str, String); 3] {
    let is_own = |host: &&str| !granted.iter().any(|hosts| hosts.host.trim_start_matches("*.") == *host);
    let own = ["localhost", "127.0.0.1", "::1"].into_iter().filter(is_own).collect::<Vec<_>>().join(",");
    [("no_proxy", own.clone()), ("NO_PROXY", own), ("NODE_USE_ENV_PROXY", "1".into())]
}

/// Whether a variable of this name would send a command to another proxy, which it could not reach.
pub fn is_variable(name: &str) -> bool {
    VARIABLES.contains(&name) || name.eq_ignore_ascii_case("no_proxy")
}

impl Proxy {
    /// Serves `listener` until it is [closed](Self::close).
    pub(super) fn start(listener: TcpListener, granted: Vec<Hosts>) -> io::Result<Arc<Self>> {
        let (blocked, connections, connection_ended, closed) = Default::default();
        let proxy = Arc::new(Self { granted, blocked, connections, connection_ended, closed });
        let (serving, waiter) = (Arc::clone(&proxy), Waiter::new(&proxy.closed)?);
        listener.set_nonblocking(true)?;
        thread::Builder::new().name("proxy".into()).spawn(move || serving.accept(&listener, &waiter))?;
        Ok(proxy)
    }

    /// Ends all its connections.
    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    /// What was blocked since the last time that this was asked.
    pub fn take_blocked(&self) -> Vec<Blocked> {
        std::mem::take(&mut lock(&self.blocked))
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, waiter: &Waiter) {
        while let Ok(Woken::Ready(_)) = waiter.wait(&[(listener.as_fd(), PollFlags::POLLIN)], None) {
            drop(self.connection_ended.wait_while(lock(&self.connections), |open| *open >= MOST_CONNECTIONS));
            match listener.accept() {
                Ok((client, _)) => {
                    let slot = Slot::take(&self);
                    // Without a thread, the client finds its connection closed.
                    let _ =
                        thread::Builder::new().name("proxied".into()).spawn(move || exchange::serve(&slot.0, client));
                }
                // Descriptors have run out, and the listener stays ready.
                Err(_) => drop(waiter.wait(&[], Some(Instant::now() + Duration::from_millis(50)))),
            }
        }
    }

    fn allows(&self, target: &Hosts) -> bool {
        self.granted.iter().any(|hosts| hosts.covers(target))
    }

    /// Checks a `Host` header's or a TLS greeting's name. One address may serve many sites, and this name picks one.
    /// A grant of the address itself has them all.
    fn check_claim(&self, target: &Hosts, claimed: &str) -> Result<(), Refusal> {
        let claimed = Hosts { host: claimed.into(), port: target.port };
        if target.host.parse::<IpAddr>().is_ok() || self.allows(&claimed) {
            return Ok(());
        }
        let detour = format!("a request to {} asked for the site {}", target.host, claimed.host);
        Err(Refusal::Blocked(Blocked { hosts: claimed, detour: Some(detour) }))
    }

    /// Whoever controls a name can point it at this machine or its neighbours, so such an address needs its own grant.
    fn addresses(&self, target: &Hosts) -> io::Result<Result<Vec<IpAddr>, Blocked>> {
        let literal = target.host.parse().ok().map(|address| vec![address]);
        if let Some(evident) = literal.or_else(|| localhost(&target.host).map(Vec::from)) {
            return Ok(Ok(evident));
        }
        let named = |address: IpAddr| Hosts { host: address.to_canonical().to_string(), port: target.port };
        let found = (target.host.as_str(), 0).to_socket_addrs()?.map(|place| place.ip());
        let (usable, private): (Vec<_>, Vec<_>) = found.partition(|it| is_public(*it) || self.allows(&named(*it)));
        Ok(match private.first().filter(|_| usable.is_empty()) {
            Some(address) => {
                let detour = format!("{} has the private address {address}", target.host);
                Err(Blocked { hosts: named(*address), detour: Some(detour) })
            }
            None => Ok(usable),
        })
    }

    /// `target` must be granted, and have a port.
    fn dial(&self, target: &Hosts) -> Result<TcpStream, Refusal> {
        let failed = |cause| Refusal::Failed("502 Bad Gateway", format!("cannot reach {target}: {cause}"));
        let addresses = self.addresses(target).map_err(failed)?.map_err(Refusal::Blocked)?;
        let mut outcome = Err(ErrorKind::NotFound.into());
        for address in addresses.iter().take_while(|_| !self.closed.is_cancelled()) {
            let place = SocketAddr::new(*address, target.port.unwrap_or_default());
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_LIMIT / addresses.len() as u32));
        }
        outcome.map_err(failed)
    }

    fn remember(&self, blocked: &Blocked) {
        let mut known = lock(&self.blocked);
        if known.len() < MOST_BLOCKED && known.iter().all(|known| known.hosts != blocked.hosts) {
            known.push(blocked.clone());
        }
    }
}

/// Counts as one connection.
struct Slot(Arc<Proxy>);

impl Slot {
    fn take(proxy: &Arc<Proxy>) -> Self {
        *lock(&proxy.connections) += 1;
        Self(Arc::clone(proxy))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *lock(&self.0.connections) -= 1;
        self.0.connection_ended.notify_one();
    }
}
