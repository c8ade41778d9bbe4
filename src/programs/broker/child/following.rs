//! Hears of a child's changes, in whichever way its revision and transport offer, and passes them on.
//!
//! Invariant: a subscription outlasts a restart of the child. Listening never starts a process.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::subscriptions::{CONFIRMATION_LIMIT, tell};
use super::{Child, Connection, Kind, Need};
use crate::client::{LISTEN, Patience};
use crate::programs::broker::resources;
use crate::protocol::Message;
use crate::server::{Change, MAX_URI_BYTES};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::escape;

/// The most resources of one child that are remembered as linked to. The oldest give way.
const MAX_LINKS: usize = 256;
/// The pause before a broken stream is opened again. It doubles while streams keep breaking.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl Child {
    /// Takes a notification that belongs to no call.
    pub fn hear(self: &Arc<Self>, method: &str, params: &str) {
        let params = || serde_json::from_str::<Value>(params).unwrap_or_default();
        match method.strip_prefix("notifications/").unwrap_or_default() {
            "resources/updated" => {
                if let Some(uri) = params()["uri"].as_str().filter(|uri| self.subscriptions.cover(uri)) {
                    self.hub.changes.announce(&Change::Resource(uri.into()));
                    self.hub.changes.announce(&Change::Resource(resources::qualified(self.prefix(), uri)));
                }
            }
            "message" if self.hub.log.shows_activity() => {
                let text = escape::shortened(&params()["data"].to_string(), 400);
                self.hub.log.activity(format_args!("{}: logs {text}", self.prefix()));
            }
            other => {
                let changed =
                    Kind::ALL.into_iter().filter(|kind| other.strip_suffix("/list_changed") == Some(kind.capability()));
                changed.for_each(|kind| self.note_change(kind));
            }
        }
    }

    /// Remembers that a result of this child named a resource.
    pub fn note_link(&self, uri: &str) {
        let links = &mut lock(&self.state).links;
        if uri.len() <= MAX_URI_BYTES && links.iter().all(|known| known != uri) {
            links.push_back(uri.into());
        }
        if links.len() > MAX_LINKS {
            links.pop_front();
        }
    }

    pub fn has_linked_to(&self, uri: &str) -> bool {
        lock(&self.state).links.iter().any(|known| known == uri)
    }

    /// Starts to follow a new connection. The lists of an earlier one are checked against it.
    pub(super) fn follow(self: &Arc<Self>, connection: &Arc<Connection>) {
        if !connection.revision().is_stateless() {
            for uri in &self.subscriptions.uris() {
                tell(connection, "resources/subscribe", uri, &self.retired).ok();
            }
        }
        let announces =
            ["/tools/listChanged", "/prompts/listChanged", "/resources/listChanged", "/resources/subscribe"];
        let needs_stream = match connection.revision().is_stateless() {
            true => announces.into_iter().any(|capability| connection.declares(capability)),
            // It may ask its questions there too.
            false => self.is_remote(),
        };
        if needs_stream {
            self.listen(connection);
        }
        self.recheck_idle_lists();
    }

    /// Replaces the connection's listener, and waits until the new one is heard.
    pub(super) fn listen(self: &Arc<Self>, connection: &Arc<Connection>) {
        let (stop, (confirm, confirmed), ours) = (Cancel::default(), mpsc::sync_channel(1), connection.clone());
        let earlier = std::mem::replace(&mut *lock(&connection.listener), stop.clone());
        self.in_background("listen", move |child| child.keep_listening(&ours, &stop, &|| _ = confirm.try_send(())));
        if connection.revision().is_stateless() {
            confirmed.recv_timeout(CONFIRMATION_LIMIT).ok();
        }
        earlier.cancel();
    }

    fn keep_listening(self: &Arc<Self>, connection: &Arc<Connection>, stop: &Cancel, confirm: &dyn Fn()) {
        let (mut pause, mut has_paused) = (FIRST_PAUSE, false);
        while connection.is_live() && !stop.is_cancelled() {
            if has_paused {
                self.recheck_idle_lists();
            }
            let began = Instant::now();
            let may_work = self.read_stream(connection, stop, confirm);
            confirm();
            if !may_work {
                break;
            }
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            Patience { deadline: None, cancel: stop }.pause(pause);
            (pause, has_paused) = (LONGEST_PAUSE.min(pause * 2), true);
        }
        // The next session takes the subscriptions over. One that ends at once gets no successor, or that would not end.
        if has_paused && !stop.is_cancelled() && self.has_lost_session(connection) {
            self.request(Kind::Tools, Need::Current);
        }
    }

    /// Says whether another stream is worth trying.
    fn read_stream(self: &Arc<Self>, connection: &Arc<Connection>, stop: &Cancel, confirm: &dyn Fn()) -> bool {
        let client = &connection.client;
        if !connection.revision().is_stateless() {
            let followed = client.transport().follow(connection.revision(), stop, &mut |message| match message {
                Message::Notification { method, params } => self.hear(&method, params.get()),
                Message::Request(request) => connection.route_request(request),
                Message::Response { .. } => {}
            });
            return followed != Ok(false);
        }
        let uris = self.subscriptions.uris();
        let wanted = json!({"notifications": {
            "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": uris,
        }});
        let answer =
            client.exchange(LISTEN, wanted, Patience { deadline: None, cancel: stop }, &mut |method, params| {
                if method == "notifications/subscriptions/acknowledged" {
                    let agreed: Value = serde_json::from_str(params.get()).unwrap_or_default();
                    *lock(&connection.acknowledged) = agreed["notifications"].clone();
                }
                confirm();
                self.hear(method, params.get());
            });
        // A listener that was stopped has a successor.
        if !stop.is_cancelled() {
            lock(&connection.acknowledged).take();
        }
        !matches!(answer, Ok(Err(_)))
    }
}
