//! Settles the revision with a server: by `server/discover`, or else by `initialize`.
//!
//! Invariant: an older server that refuses the first question, ignores it or dies of it still gets its handshake.

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Client, Patience, REVISION_OF_2024, Transport, identity};
use crate::error::{Context, Result};
use crate::protocol::{Revision, code, wire};
use crate::text::escape;

/// Some older servers never answer a method that they do not know.
const DISCOVERY_WAIT: Duration = Duration::from_secs(3);

impl Client {
    /// Tries the newest revision, then a handshake. `open` is called again if the first try ends the server.
    pub fn connect(open: &dyn Fn() -> Result<Box<dyn Transport>>, patience: Patience) -> Result<Self> {
        Self::connect_as(open, json!({}), patience)
    }

    /// As [`connect`](Self::connect), for a client with these capabilities.
    pub fn connect_as(
        open: &dyn Fn() -> Result<Box<dyn Transport>>,
        capabilities: Value,
        patience: Patience,
    ) -> Result<Self> {
        let (revision, last_id) = (Revision::V2026_07, AtomicU64::new(0));
        let mut client = Self { transport: open()?, revision, last_id, capabilities, about: Value::Null };
        let soon = Instant::now() + DISCOVERY_WAIT;
        let deadline = Some(patience.deadline.map_or(soon, |end| end.min(soon)));
        let revision = client.discover(Patience { deadline, ..patience })?;
        if revision.is_stateless() {
            return Ok(client);
        }
        let may_be_dying = Instant::now() >= soon && !client.transport.is_closed();
        if client.transport.is_closed() {
            client.transport = open()?;
        }
        client.revision = revision;
        let capabilities = &client.capabilities;
        let hello = json!({"protocolVersion": revision.name(), "capabilities": capabilities, "clientInfo": identity()});
        let mut welcome = client.exchange("initialize", hello.clone(), patience, &mut |_, _| {});
        // Early Python servers crash on an unknown method, but end only when they have read another line.
        if welcome.is_err() && may_be_dying && client.transport.is_closed() {
            client.transport = open()?;
            welcome = client.exchange("initialize", hello, patience, &mut |_, _| {});
        }
        match welcome? {
            Ok(result) => {
                client.about = serde_json::from_str(result.get()).context(|| "invalid answer to initialize")?
            }
            // It may be a new server that was slow to start.
            Err(_) if client.discover(patience)?.is_stateless() => return Ok(client),
            Err(error) => bail!("the server refused the handshake: {}", escape::shortened(&error.to_string(), 400)),
        }
        let agreed = client.about["protocolVersion"].as_str().unwrap_or_default();
        client.revision = client
            .revision_named(agreed)
            .ok_or_else(|| error!("the server speaks only revision \"{}\"", escape::shortened(agreed, 40)))?;
        client.send("notifications/initialized", &wire::notification("notifications/initialized", "{}"))?;
        Ok(client)
    }

    fn revision_named(&self, name: &str) -> Option<Revision> {
        Revision::parse(name)
            .or((name == REVISION_OF_2024 && self.transport.serves_2024()).then_some(Revision::V2025_03))
    }

    /// The best revision among those that the server names. One that names none needs a handshake.
    fn discover(&mut self, patience: Patience) -> Result<Revision> {
        self.revision = Revision::V2026_07;
        let (named, candidates) = match self.exchange("server/discover", json!({}), patience, &mut |_, _| {}) {
            Ok(Ok(result)) => {
                self.about = serde_json::from_str(result.get()).unwrap_or_default();
                (self.about["supportedVersions"].clone(), &Revision::ALL[..])
            }
            Ok(Err(error)) if error.code == code::UNSUPPORTED_REVISION => {
                (error.data.unwrap_or_default()["supported"].clone(), &Revision::ALL[1..])
            }
            Ok(Err(error)) if matches!(error.code, code::HEADER_MISMATCH | code::MISSING_CAPABILITY) => {
                bail!("the server refused server/discover: {}", escape::shortened(&error.to_string(), 400))
            }
            _ => return Ok(Revision::V2025_11),
        };
        let Some(names) = named.as_array().filter(|names| !names.is_empty()) else { return Ok(Revision::V2025_11) };
        let theirs = names.iter().filter_map(|name| self.revision_named(name.as_str()?));
        theirs.filter(|theirs| candidates.contains(theirs)).max().ok_or_else(|| {
            error!("the server speaks only the revisions {}", escape::shortened(&named.to_string(), 200))
        })
    }
}
