//! The sessions of 2025 clients.
//!
//! A session's ID spells what its client said in the handshake, so any instance can serve it, also after a
//! restart. Invariant: a session takes memory only while it has a request open, or has set a log level or
//! subscribed; and it is found only with the token that used it.

use std::collections::{HashMap, VecDeque};
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::protocol::{ClientFacts, Revision};
use crate::server::{Server, Session};
use crate::sys::{lock, random};

const NONCE_BYTES: usize = 16;
const MAX_NAME_CHARS: usize = 64;
const MAX_CAPABILITIES_BYTES: usize = 600;
const MAX_ID_BYTES: usize = 2048;

/// The most sessions that are remembered with no request open, and the most ended ones.
const MAX_REMEMBERED: usize = 1024;

/// How long an unused session's log level and subscriptions last.
const IDLE_LIMIT: Duration = Duration::from_secs(3600);

/// A new ID for a client. It needs no signature: it holds only the client's own claims.
pub(super) fn new_id(client: &ClientFacts) -> String {
    let mut capabilities = client.capabilities.clone();
    if capabilities.to_string().len() > MAX_CAPABILITIES_BYTES {
        let is_kept = |name: &&str| {
            (1..MAX_CAPABILITIES_BYTES / 4)
                .contains(&client.capabilities.get(name).map_or(0, |it| it.to_string().len()))
        };
        let kept = ["elicitation", "sampling", "roots"].into_iter().filter(is_kept);
        capabilities = kept.map(|name| (name, client.capabilities[name].clone())).collect();
    }
    let name: String = client.name.chars().take(MAX_NAME_CHARS).collect();
    let facts = json!([client.revision.name(), name, capabilities]).to_string();
    URL_SAFE_NO_PAD.encode([&random::bytes::<NONCE_BYTES>()[..], facts.as_bytes()].concat())
}

fn client_in(id: &str) -> Option<ClientFacts> {
    let bytes = URL_SAFE_NO_PAD.decode(Some(id).filter(|id| id.len() <= MAX_ID_BYTES)?).ok()?;
    let (revision, name, capabilities): (&str, String, Value) =
        serde_json::from_slice(bytes.get(NONCE_BYTES..)?).ok()?;
    Some(ClientFacts { revision: Revision::parse(revision).filter(|known| !known.is_stateless())?, name, capabilities })
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By ID and token. The ID comes first, so that comparing keys tells nothing about another's token.
    known: HashMap<String, Entry>,
    ended: VecDeque<String>,
}

struct Entry {
    session: Arc<Session>,
    open_requests: usize,
    used: Instant,
}

/// A session, for the time of one request.
pub(super) struct Lease<'a> {
    sessions: &'a Sessions,
    key: String,
    session: Arc<Session>,
    /// Whether the session had another request open here.
    pub was_busy: bool,
}

impl Sessions {
    /// The session with this ID, unless the ID is none of ours or was ended.
    pub fn lease(&self, server: &Arc<Server>, token: &str, id: &str) -> Option<Lease<'_>> {
        let (key, mut table) = ([id, " ", token].concat(), lock(&self.0));
        if !table.known.contains_key(&key) {
            let client = client_in(id).filter(|_| !table.ended.contains(&key))?;
            let session = Arc::new(Session::new(server.clone(), Some(client)).with_repeatable_ids());
            table.known.insert(key.clone(), Entry { session, open_requests: 0, used: Instant::now() });
        }
        let entry = table.known.get_mut(&key)?;
        entry.open_requests += 1;
        Some(Lease { sessions: self, session: entry.session.clone(), was_busy: entry.open_requests > 1, key })
    }

    /// Forgets the sessions that have long been unused.
    pub fn expire(&self) {
        lock(&self.0).known.retain(|_, entry| entry.open_requests > 0 || entry.used.elapsed() < IDLE_LIMIT);
    }
}

impl Lease<'_> {
    /// Ends the session and its requests.
    pub fn end(self) {
        let mut table = lock(&self.sessions.0);
        table.known.remove(&self.key);
        table.ended.truncate(MAX_REMEMBERED - 1);
        table.ended.push_front(self.key.clone());
        drop(table);
        self.session.end_input();
        self.session.cancel_all();
    }
}

impl Deref for Lease<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let known = &mut lock(&self.sessions.0).known;
        let Some(entry) = known.get_mut(&self.key).filter(|entry| Arc::ptr_eq(&entry.session, &self.session)) else {
            return;
        };
        (entry.open_requests, entry.used) = (entry.open_requests - 1, Instant::now());
        if entry.open_requests == 0 && !self.session.has_wishes() {
            known.remove(&self.key);
            return;
        }
        if known.len() > MAX_REMEMBERED {
            let idle = known.iter().filter(|(_, entry)| entry.open_requests == 0);
            let oldest = idle.min_by_key(|(_, entry)| entry.used).map(|(key, _)| key.clone());
            oldest.map(|key| known.remove(&key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_carries_the_handshake_and_stays_short() {
        let mut client = ClientFacts {
            revision: Revision::V2025_06,
            name: "é \"x\"".into(),
            capabilities: json!({"elicitation": {}}),
        };
        assert_eq!(client_in(&new_id(&client)), Some(client.clone()));
        assert_ne!(new_id(&client), new_id(&client));

        client.name = "\u{1}".repeat(9999);
        client.capabilities["experimental"] = "x".repeat(9999).into();
        assert_eq!(client_in(&new_id(&client)).unwrap().capabilities, json!({"elicitation": {}}));
        assert_eq!(client_in("not-ours"), None);
    }
}
