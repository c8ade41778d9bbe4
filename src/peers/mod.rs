//! Named editors and tabs that dial in: who is connected, under which name, and who may take a name over.
//!
//! Invariant: a peer is listed exactly while its connection is served, and a name has one peer at a time.

mod monitor;
mod peer;
mod pending;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

pub use peer::{Framing, Peer};
pub use pending::{Failure, Pending};

use self::monitor::Monitor;
use crate::config::Settings;
use crate::error::{Context, Result};
use crate::server::Server;
use crate::server::listener::Guest;
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};
use crate::text::escape;

/// The longest name or instance ID, in bytes.
pub const MAX_NAME_BYTES: usize = 128;

/// How many peers may be connected at once.
pub const MAX_PEERS: usize = 256;

/// How long the holder of a name gets to show that its connection is dead.
const PROBE_LIMIT: Duration = Duration::from_millis(300);

/// What a program's peers are like.
#[derive(Debug, Clone, Copy)]
pub struct Kind {
    /// Such as `editor`.
    pub noun: &'static str,
    /// How the user connects one. It ends the error for a name that is not connected.
    pub how_to_connect: &'static str,
    /// Whether another instance takes a name from a live holder. The same instance always does: it has reconnected.
    pub newcomer_wins: bool,
}

/// The connected peers, each with a state `S` of the program's own.
pub struct Peers<S> {
    /// The setting `peer_timeout`.
    pub timeout: Duration,
    heartbeat: Duration,
    kind: Kind,
    listed: Arc<Monitor<BTreeMap<String, Arc<Peer<S>>>>>,
    server: OnceLock<Weak<Server>>,
}

impl<S: Send + Sync + 'static> Peers<S> {
    /// An empty registry, with the timing that `settings` give.
    pub fn new(kind: Kind, settings: &Settings) -> Result<Self> {
        let seconds = |key| settings.number(key, 1..=3600).map(|given| Duration::from_secs(given.unwrap_or(15)));
        let (timeout, heartbeat) = (seconds("peer_timeout")?, seconds("peer_heartbeat")?);
        Ok(Self { timeout, heartbeat, kind, listed: Arc::default(), server: OnceLock::new() })
    }

    /// Sends arrivals and departures to the server's log. Call it from `Service::started`.
    pub fn log_to(&self, server: &Arc<Server>) {
        self.server.get_or_init(|| Arc::downgrade(server));
    }

    /// Lists `peer` while `read` runs, which passes on what the peer says and returns why it stopped.
    /// An error means that the peer was turned away, and that nothing was written to it.
    pub fn serve(&self, peer: &Arc<Peer<S>>, guest: Guest, read: impl FnOnce(Incoming<S>) -> String) -> Result<()> {
        self.admit(peer)?;
        self.log(peer, format_args!("connected from {}", guest.peer));
        thread::scope(|scope| {
            let _listing = Listing { peers: self, peer };
            threads::spawn_in(scope, "peer", || peer.write_until_ended(self.heartbeat))
                .context(|| "no thread is left")?;
            peer.end(&read(Incoming { guest, peer: peer.clone() }));
            Ok(())
        })
    }

    fn admit(&self, peer: &Arc<Peer<S>>) -> Result<()> {
        let noun = self.kind.noun;
        let blocks = |holder: &Peer<S>| !self.kind.newcomer_wins && holder.instance != peer.instance;
        if let Some(holder) = self.find(&peer.name).filter(|holder| blocks(holder)) {
            holder.probe(PROBE_LIMIT);
        }
        self.listed.change(|listed| {
            match listed.get(&peer.name) {
                Some(holder) if blocks(holder) && holder.why_ended().is_none() => {
                    bail!("another {noun} is already connected as {}; choose another name", peer.name)
                }
                Some(holder) => holder.end("a newer connection took its name"),
                None if listed.len() >= MAX_PEERS => bail!("{MAX_PEERS} {noun}s are connected; disconnect one first"),
                None => {}
            }
            listed.insert(peer.name.clone(), peer.clone());
            Ok(())
        })
    }

    /// The peer of this name, if it is connected.
    pub fn find(&self, name: &str) -> Option<Arc<Peer<S>>> {
        lock(&self.listed.value).get(name).filter(|peer| peer.why_ended().is_none()).cloned()
    }

    /// The peer of this name. The error names no other peer: listing them needs a permission.
    pub fn get(&self, name: &str) -> Result<Arc<Peer<S>>> {
        let Kind { noun, how_to_connect, .. } = self.kind;
        let shown = || escape::shortened(name, MAX_NAME_BYTES);
        self.find(name).ok_or_else(|| error!("no {noun} is connected as \"{}\"; {how_to_connect}", shown()))
    }

    /// All connected peers, sorted by name.
    pub fn all(&self) -> Vec<Arc<Peer<S>>> {
        lock(&self.listed.value).values().filter(|peer| peer.why_ended().is_none()).cloned().collect()
    }

    /// Waits until a peer that is `wanted` has this name, as after a reconnect. `wanted` must not use the registry.
    pub fn wait_for(
        &self,
        name: &str,
        deadline: Instant,
        cancel: &Cancel,
        wanted: impl Fn(&Peer<S>) -> bool,
    ) -> Result<Arc<Peer<S>>, Failure> {
        self.listed.wait(deadline, cancel, |listed| {
            listed.get(name).filter(|peer| peer.why_ended().is_none() && wanted(peer)).cloned()
        })
    }

    fn log(&self, peer: &Peer<S>, event: std::fmt::Arguments) {
        if let Some(server) = self.server.get().and_then(Weak::upgrade) {
            server.log.activity(format_args!("{} {}: {event}", self.kind.noun, escape::line(&peer.name)));
        }
    }
}

/// Takes a peer off the list, even if its reader panics.
struct Listing<'a, S: Send + Sync + 'static> {
    peers: &'a Peers<S>,
    peer: &'a Arc<Peer<S>>,
}

impl<S: Send + Sync + 'static> Drop for Listing<'_, S> {
    fn drop(&mut self) {
        let Self { peers, peer } = *self;
        peer.end("the server could not read from it");
        peers.listed.change(|listed| listed.retain(|_, other| !Arc::ptr_eq(other, peer)));
        peers
            .log(peer, format_args!("disconnected: {}", escape::shortened(&peer.why_ended().unwrap_or_default(), 200)));
    }
}

/// What a peer sends. Every byte counts as a sign of life. Writes go straight out, for a WebSocket's own frames.
pub struct Incoming<S> {
    guest: Guest,
    peer: Arc<Peer<S>>,
}

impl<S> Read for Incoming<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.guest.read(buffer).inspect(|_| self.peer.heard())
    }
}

impl<S> Write for Incoming<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.guest.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
