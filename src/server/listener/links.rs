//! The open connections: accepting them, limiting their number and noticing when a peer hangs up.
//!
//! Invariant: the accepting thread never waits for a peer, and a request does not wake it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::{Backlog, listen};

use super::exchange::Exchange;
use crate::config::credentials::Holder;
use crate::error::{Context, Result};
use crate::net::address::is_loopback;
use crate::net::stream::Stream;
use crate::sys::{lock, signals, threads};

/// How many connections over the limit are being told so at one time. Further ones are just closed.
const MAX_SURPLUS: usize = 32;

/// Descriptors that connections leave to the rest of the process.
const SPARE_DESCRIPTORS: u64 = 128;

/// How often open connections are looked after. Without any, nothing wakes.
const ROUND: Duration = Duration::from_secs(10);

/// The wait after a failed `accept`, which would fail again at once while descriptors or memory are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// How long cancelled calls get to end before the process does.
const GRACE: Duration = Duration::from_secs(2);

/// The keys of the two events that belong to no link.
const HALT: u64 = 0;
const DOOR: u64 = 1;

/// One connection.
pub(super) struct Link {
    pub stream: Arc<Stream>,
    pub peer: SocketAddr,
    /// Whether it came in through a loopback address.
    pub is_local: bool,
    /// It is over the limit, and gets only a refusal.
    pub is_surplus: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whose token it presented last.
    holder: Option<Arc<Holder>>,
    exchange: Option<Arc<Exchange>>,
    hung_up: bool,
    handed_over: bool,
}

impl Link {
    /// Records a valid token, which ends the risk of being dropped for a newcomer.
    pub fn admit(&self, holder: &Arc<Holder>) {
        lock(&self.state).holder = Some(holder.clone());
    }

    /// Runs `work`. A hang-up before or during it cancels `exchange`.
    pub fn watching<T>(&self, exchange: &Arc<Exchange>, work: impl FnOnce() -> T) -> T {
        let mut state = lock(&self.state);
        state.exchange = Some(exchange.clone());
        if state.hung_up {
            exchange.cancel.cancel();
        }
        drop(state);
        let outcome = work();
        lock(&self.state).exchange = None;
        outcome
    }

    /// Leaves the connection to a program, so that it needs no rounds.
    pub fn hand_over(&self) {
        lock(&self.state).handed_over = true;
    }

    /// Keeps a slow request's connection alive, or ends it if its token no longer `counts`.
    pub fn look_after(&self, counts: impl Fn(&Holder) -> bool) {
        let state = lock(&self.state);
        let (Some(holder), Some(exchange)) = (state.holder.clone(), state.exchange.clone()) else { return };
        drop(state);
        if counts(&holder) { exchange.keep_alive() } else { self.end() }
    }

    /// Closes the connection and cancels its request.
    pub fn end(&self) {
        self.stream.shut(Shutdown::Both);
        self.hang_up();
    }

    fn hang_up(&self) {
        let mut state = lock(&self.state);
        state.hung_up = true;
        let exchange = state.exchange.take();
        drop(state);
        exchange.inspect(|exchange| exchange.cancel.cancel());
    }
}

/// What the owner of the socket does with its connections.
pub(super) trait Host: Send + Sync + 'static {
    /// Serves one connection to its end, on a thread of its own.
    fn serve(self: &Arc<Self>, link: &Link);
    /// Runs every few seconds while there are connections. It must not wait for a peer.
    fn make_round(&self, links: &[Arc<Link>]);
}

/// A listening socket and its connections.
pub(super) struct Links {
    socket: TcpListener,
    /// Not `mio`: it cannot ask for hang-ups alone, and would wake for every request.
    events: Epoll,
    max: usize,
    /// By age.
    open: Mutex<BTreeMap<u64, Arc<Link>>>,
    shrunk: Condvar,
}

impl Links {
    pub fn bind(address: SocketAddr, max: usize) -> Result<Arc<Self>> {
        let failed = || format!("cannot listen on {address}");
        let socket = match TcpListener::bind(address) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse => {
                bail!("{}: the port is already in use; stop what holds it, or pick another with --bind", failed())
            }
            bound => bound.context(failed)?,
        };
        listen(&socket, Backlog::MAXCONN).context(failed)?;
        socket.set_nonblocking(true).context(failed)?;
        let events = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).context(failed)?;
        events.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, DOOR)).context(failed)?;
        let termination = signals::termination().context(failed)?;
        events.add(termination, EpollEvent::new(EpollFlags::EPOLLIN, HALT)).context(failed)?;
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).context(failed)?.0;
        let room = descriptors.saturating_sub(SPARE_DESCRIPTORS + MAX_SURPLUS as u64).max(descriptors / 4);
        let max = room.min(max as u64) as usize;
        Ok(Arc::new(Self { socket, events, max, open: Mutex::default(), shrunk: Condvar::new() }))
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.socket.local_addr().context(|| "cannot find the listening address")
    }

    /// Accepts connections until the process is told to end, and then ends them.
    pub fn run(self: &Arc<Self>, host: &Arc<impl Host>) {
        let (mut ready, mut last_key, mut last_round) = ([EpollEvent::empty(); 64], DOOR, Instant::now());
        loop {
            if last_round.elapsed() >= ROUND {
                host.make_round(&self.all());
                last_round = Instant::now();
            }
            let needs_rounds = lock(&self.open).values().any(|link| !lock(&link.state).handed_over);
            let until_round = ROUND.saturating_sub(last_round.elapsed()).as_millis() as u16 + 1;
            let count = self.events.wait(&mut ready, EpollTimeout::from(needs_rounds.then_some(until_round)));
            for key in ready[..count.unwrap_or(0)].iter().map(EpollEvent::data) {
                match key {
                    HALT => return self.halt(),
                    DOOR => {
                        last_key += 1;
                        self.accept(last_key, host);
                    }
                    key => {
                        let link = lock(&self.open).get(&key).cloned();
                        link.inspect(|link| link.hang_up());
                    }
                }
            }
        }
    }

    fn all(&self) -> Vec<Arc<Link>> {
        lock(&self.open).values().cloned().collect()
    }

    fn halt(&self) {
        self.all().iter().for_each(|link| link.end());
        drop(self.shrunk.wait_timeout_while(lock(&self.open), GRACE, |open| !open.is_empty()));
    }

    fn accept(self: &Arc<Self>, key: u64, host: &Arc<impl Host>) {
        let (socket, peer) = match self.socket.accept() {
            Ok(accepted) => accepted,
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => return,
            Err(_) => return thread::sleep(ACCEPT_PAUSE),
        };
        let Some(link) = self.register(key, socket, peer) else { return };
        let (place, host) = (Place { links: self.clone(), key }, host.clone());
        // Without a thread the closure is dropped, and with it the connection and its place.
        let _ = threads::spawn("connection", move || {
            let _place = place;
            host.serve(&link);
        });
    }

    fn register(&self, key: u64, socket: TcpStream, peer: SocketAddr) -> Option<Arc<Link>> {
        let mut open = lock(&self.open);
        let mut is_surplus = false;
        if open.len() >= self.max {
            let surplus = open.values().filter(|link| link.is_surplus).count();
            // The oldest peer that has shown no token gives way, so that such peers cannot lock users out.
            let stranger = open.iter().find(|(_, link)| !link.is_surplus && lock(&link.state).holder.is_none());
            match stranger.map(|(key, _)| *key) {
                _ if open.len() - surplus < self.max => {}
                Some(stranger) => open.remove(&stranger)?.end(),
                None if surplus < MAX_SURPLUS => is_surplus = true,
                None => return None,
            }
        }
        let is_local = is_loopback(socket.local_addr().ok()?.ip());
        let stream = Arc::new(Stream::new(socket).ok()?);
        let hang_up = EpollEvent::new(EpollFlags::EPOLLRDHUP | EpollFlags::EPOLLONESHOT, key);
        self.events.add(&*stream, hang_up).ok()?;
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let link = Arc::new(Link { stream, peer, is_local, is_surplus, state: Mutex::default() });
        open.insert(key, link.clone());
        Some(link)
    }
}

/// A connection's place in the table, given up however its thread ends.
struct Place {
    links: Arc<Links>,
    key: u64,
}

impl Drop for Place {
    fn drop(&mut self) {
        let link = lock(&self.links.open).remove(&self.key);
        link.inspect(|link| link.end());
        self.links.shrunk.notify_one();
    }
}
