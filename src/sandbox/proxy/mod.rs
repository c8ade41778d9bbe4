//! The way out of a sandbox that has `network:HOST` grants: an HTTP proxy, whose port lies in the sandbox's own network.
//!
//! Invariant: a name is looked up only if it is granted, and what is dialled is what that one lookup gave.

mod exchange;
mod hello;

use crate::net::address::{is_public, localhost};
use crate::policy::Hosts;
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};
use nix::sys::socket::{Shutdown, shutdown};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

/// Of one command, each with a thread. Further ones wait until one of these ends.
const MOST_CONNECTIONS: usize = 128;

/// How many threads stay for later connections.
const MOST_IDLE: usize = 4;

/// How many blocked hosts are remembered until someone asks.
const MOST_UNTOLD: usize = 10;

/// How many are remembered for the audit trail.
const MOST_RECORDED: usize = 50;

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
    untold: Mutex<Vec<Blocked>>,
    recorded: Mutex<Vec<Blocked>>,
    /// The threads own it, since it keeps the sandbox's network alive.
    listener: Weak<TcpListener>,
    threads: Mutex<Threads>,
    closed: Cancel,
}

#[derive(Default)]
struct Threads {
    all: usize,
    /// Those that wait for a connection.
    idle: usize,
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
        let (listener, (untold, recorded, threads, closed)) = (Arc::new(listener), Default::default());
        let proxy = Arc::new(Self { granted, untold, recorded, listener: Arc::downgrade(&listener), threads, closed });
        proxy.keep_one_idle(&mut lock(&proxy.threads), &listener)?;
        Ok(proxy)
    }

    /// Ends all its connections.
    pub(super) fn close(&self) {
        self.closed.cancel();
        if let Some(listener) = self.listener.upgrade() {
            // This wakes the threads that are in `accept`.
            let _ = shutdown(listener.as_raw_fd(), Shutdown::Both);
        }
    }

    /// What was blocked since the last time that this was asked.
    pub fn take_blocked(&self) -> Vec<Blocked> {
        std::mem::take(&mut lock(&self.untold))
    }

    /// What was blocked since the start.
    pub fn ever_blocked(&self) -> Vec<Blocked> {
        lock(&self.recorded).clone()
    }

    fn keep_one_idle(self: &Arc<Self>, threads: &mut Threads, listener: &Arc<TcpListener>) -> io::Result<()> {
        if threads.idle == 0 && threads.all < MOST_CONNECTIONS {
            let (proxy, listener) = (Arc::clone(self), Arc::clone(listener));
            threads::spawn("proxy", move || proxy.serve(&listener))?;
            *threads = Threads { all: threads.all + 1, idle: 1 };
        }
        Ok(())
    }

    /// Serves one connection after another, since starting a thread costs as much as a small request.
    fn serve(self: Arc<Self>, listener: &Arc<TcpListener>) {
        loop {
            let client = match listener.accept() {
                _ if self.closed.is_cancelled() => return,
                Ok((client, _)) => client,
                // Descriptors have run out.
                Err(_) => {
                    thread::sleep(Duration::from_millis(50));
                    continue;
                }
            };
            let mut threads = lock(&self.threads);
            threads.idle -= 1;
            // Without another thread, the next client waits for this one.
            let _ = self.keep_one_idle(&mut threads, listener);
            drop(threads);
            exchange::serve(&self, client);
            let mut threads = lock(&self.threads);
            if threads.idle >= MOST_IDLE {
                threads.all -= 1;
                return;
            }
            threads.idle += 1;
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
        for (known, most) in [(&self.untold, MOST_UNTOLD), (&self.recorded, MOST_RECORDED)] {
            let mut known = lock(known);
            if known.len() < most && known.iter().all(|known| known.hosts != blocked.hosts) {
                known.push(blocked.clone());
            }
        }
    }
}
