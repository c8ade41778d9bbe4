//! Tells the clients that asked for it when a server's lists or resources change.
//!
//! Invariant: announcing never waits for a client, and a slow client's backlog holds each change once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, Outlet, Session};
use crate::protocol::{RpcError, code, meta, wire};
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// The most resources that one session or stream follows.
const MAX_SUBSCRIPTIONS: usize = 256;
/// The longest URI of one.
pub const MAX_URI_BYTES: usize = 2048;
/// Beyond this many waiting changes, a part of a resource is reported as the resource that was subscribed to.
const MAX_BACKLOG: usize = 256;

/// Whether `uri` names the resource `whole` or a part of it. A subscription covers both.
pub fn is_part_of(uri: &str, whole: &str) -> bool {
    uri.strip_prefix(whole)
        .is_some_and(|rest| rest.is_empty() || whole.ends_with('/') || rest.starts_with(['/', '?', '#']))
}

/// Something that is no longer as a client last saw it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources.
    Resources,
    /// The content of the resource with this URI.
    Resource(String),
}

impl Change {
    fn notification(&self, mut params: Value) -> String {
        let method = match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
            Self::Resource(uri) => {
                params["uri"] = uri.as_str().into();
                "notifications/resources/updated"
            }
        };
        wire::notification(method, params)
    }
}

/// Where a service announces changes. It returns this from [`Service::changes`](super::Service::changes).
#[derive(Default)]
pub struct Changes(Mutex<Vec<Weak<Inbox>>>);

impl Changes {
    /// Tells every client that follows this kind of change.
    pub fn announce(&self, change: &Change) {
        for inbox in lock(&self.0).iter().filter_map(Weak::upgrade) {
            let Some(followed) = lock(&inbox.interests).covering(change) else { continue };
            let mut backlog = lock(&inbox.backlog);
            let is_long = matches!(change, Change::Resource(uri) if uri.len() > MAX_URI_BYTES);
            let fits = !is_long && backlog.len() < MAX_BACKLOG;
            backlog.insert(if fits { change.clone() } else { followed });
            inbox.wake.notify_one();
        }
    }

    /// Answers `resources/subscribe`. `source` is dropped when the client unsubscribes or its session ends.
    pub fn subscribe(call: &Call, source: Arc<dyn Send + Sync>) -> Result<String, RpcError> {
        call.session.following.get_or_init(Following::default).subscribe(call, Some(source))
    }

    fn open_inbox(&self, interests: Arc<Mutex<Interests>>) -> Arc<Inbox> {
        let inbox = Arc::new(Inbox { interests, backlog: Mutex::default(), wake: Condvar::new() });
        let mut inboxes = lock(&self.0);
        inboxes.retain(|inbox| inbox.strong_count() > 0);
        inboxes.push(Arc::downgrade(&inbox));
        inbox
    }

    /// Answers `subscriptions/listen`, which lasts until it is cancelled or the client's input ends.
    /// Only the resources that `follow` accepts are acknowledged.
    pub fn listen(&self, call: &Call, follow: &dyn Fn(&str) -> bool) -> Result<String, RpcError> {
        #[derive(Deserialize)]
        struct Listen {
            notifications: Interests,
        }
        let Listen { notifications: mut interests } = call.params_as()?;
        interests.limit_to(&call.server.service.capabilities(call));
        check_subscriptions(&interests.resource_subscriptions)?;
        interests.resource_subscriptions.retain(|uri| follow(uri));
        let id: Value = serde_json::from_str(&call.request.id.to_string()).unwrap_or_default();
        let tagged = json!({"_meta": {meta::SUBSCRIPTION_ID: id}});
        let mut acknowledgement = tagged.clone();
        acknowledgement["notifications"] = json!(interests);
        let inbox = self.open_inbox(Arc::new(Mutex::new(interests)));
        if !call.outlet.send(&wire::notification("notifications/subscriptions/acknowledged", acknowledgement)) {
            return Err(RpcError::new(code::INVALID_REQUEST, "Listening needs a stream; accept text/event-stream"));
        }
        inbox.forward(call.outlet, &tagged, [call.cancel, &call.session.input_ended]);
        if call.session.input_ended.is_cancelled() {
            let mut end = tagged.clone();
            end["requestId"] = id;
            call.notify("notifications/cancelled", &end);
        }
        Ok(tagged.to_string())
    }
}

/// What one client wants to hear of, as `subscriptions/listen` spells it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Interests {
    #[serde(skip_serializing_if = "is_false")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "is_false")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "is_false")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "HashSet::is_empty")]
    resource_subscriptions: HashSet<String>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Interests {
    /// What the client follows that makes it want to hear of `change`.
    fn covering(&self, change: &Change) -> Option<Change> {
        match change {
            Change::Tools => self.tools_list_changed.then_some(Change::Tools),
            Change::Prompts => self.prompts_list_changed.then_some(Change::Prompts),
            Change::Resources => self.resources_list_changed.then_some(Change::Resources),
            Change::Resource(uri) => {
                self.resource_subscriptions.iter().find(|whole| is_part_of(uri, whole)).cloned().map(Change::Resource)
            }
        }
    }

    fn limit_to(&mut self, capabilities: &Value) {
        self.tools_list_changed &= capabilities["tools"]["listChanged"] == true;
        self.prompts_list_changed &= capabilities["prompts"]["listChanged"] == true;
        self.resources_list_changed &= capabilities["resources"]["listChanged"] == true;
        self.resource_subscriptions.retain(|_| capabilities["resources"]["subscribe"] == true);
    }
}

fn check_subscriptions(uris: &HashSet<String>) -> Result<(), RpcError> {
    if uris.len() > MAX_SUBSCRIPTIONS || uris.iter().any(|uri| uri.len() > MAX_URI_BYTES) {
        let why =
            format!("A client may follow {MAX_SUBSCRIPTIONS} resources, with URIs of up to {MAX_URI_BYTES} bytes");
        return Err(RpcError::new(code::INVALID_PARAMS, why));
    }
    Ok(())
}

/// The changes that one stream has yet to carry.
struct Inbox {
    interests: Arc<Mutex<Interests>>,
    backlog: Mutex<BTreeSet<Change>>,
    wake: Condvar,
}

impl Inbox {
    /// Sends changes as they come, until the outlet fails or one of `stops` is set.
    fn forward<const N: usize>(self: &Arc<Self>, outlet: &dyn Outlet, params: &Value, stops: [&Cancel; N]) {
        let _hooks = stops.map(|stop| {
            let inbox = self.clone();
            stop.on_cancel(move || {
                let _not_between_check_and_wait = lock(&inbox.backlog);
                inbox.wake.notify_one();
            })
        });
        let is_stopped = || stops.iter().any(|stop| stop.is_cancelled());
        loop {
            let backlog = self.wake.wait_while(lock(&self.backlog), |backlog| backlog.is_empty() && !is_stopped());
            let change = backlog.unwrap_or_else(PoisonError::into_inner).pop_first().filter(|_| !is_stopped());
            if !change.is_some_and(|change| outlet.send(&change.notification(params.clone()))) {
                return;
            }
        }
    }
}

/// What a 2025 session follows: every list, and the resources that it subscribed to.
pub(super) struct Following {
    interests: Arc<Mutex<Interests>>,
    /// What the service keeps for each subscription.
    sources: Mutex<HashMap<String, Arc<dyn Send + Sync>>>,
    /// Stops the one stream that carries the changes.
    stream: Mutex<Option<Cancel>>,
}

impl Default for Following {
    fn default() -> Self {
        let (tools_list_changed, prompts_list_changed, resources_list_changed) = (true, true, true);
        let interests =
            Interests { tools_list_changed, prompts_list_changed, resources_list_changed, ..Interests::default() };
        Self { interests: Arc::new(Mutex::new(interests)), sources: Mutex::default(), stream: Mutex::default() }
    }
}

impl Following {
    pub fn has_subscriptions(&self) -> bool {
        !lock(&self.interests).resource_subscriptions.is_empty()
    }

    /// Answers `resources/subscribe`, or without a `source`, `resources/unsubscribe`.
    pub fn subscribe(&self, call: &Call, source: Option<Arc<dyn Send + Sync>>) -> Result<String, RpcError> {
        #[derive(Deserialize)]
        struct Subscribe {
            uri: String,
        }
        let Subscribe { uri } = call.params_as()?;
        let uris = &mut lock(&self.interests).resource_subscriptions;
        uris.insert(uri.clone());
        let verdict = if source.is_some() { check_subscriptions(uris) } else { Ok(()) };
        if let Some(source) = source.filter(|_| verdict.is_ok()) {
            lock(&self.sources).insert(uri, source);
        } else {
            lock(&self.sources).remove(&uri);
            uris.remove(&uri);
        }
        verdict.map(|()| "{}".into())
    }
}

/// The changes for a 2025 session, from the moment that this was made.
pub struct Feed<'a> {
    inbox: Arc<Inbox>,
    replaced: Cancel,
    input_ended: &'a Cancel,
}

impl Feed<'_> {
    /// Sends them as they come, until `stop` is set, the client's input ends or a later feed takes over.
    pub fn forward(self, outlet: &dyn Outlet, stop: &Cancel) {
        self.inbox.forward(outlet, &json!({}), [stop, &self.replaced, self.input_ended]);
    }
}

impl Session {
    /// A feed in place of any earlier one, if the service announces changes.
    pub fn feed(&self) -> Option<Feed<'_>> {
        let (changes, replaced) = (self.server.service.changes()?, Cancel::default());
        let following = self.following.get_or_init(Following::default);
        let inbox = changes.open_inbox(following.interests.clone());
        let earlier = lock(&following.stream).replace(replaced.clone());
        earlier.inspect(Cancel::cancel);
        Some(Feed { inbox, replaced, input_ended: &self.input_ended })
    }

    /// The one feed of a transport that is always open. It is given once, after the handshake.
    pub fn first_feed(&self) -> Option<Feed<'_>> {
        self.server.service.changes()?;
        let was_given = self.following.get().is_some_and(|following| lock(&following.stream).is_some());
        self.handshake().filter(|_| !was_given).and_then(|_| self.feed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_client_hears_of_the_whole_when_too_many_parts_have_changed() {
        let (changes, resource_subscriptions) = (Changes::default(), ["a://x".into()].into());
        let inbox =
            changes.open_inbox(Arc::new(Mutex::new(Interests { resource_subscriptions, ..Default::default() })));
        (0..2 * MAX_BACKLOG).for_each(|part| changes.announce(&Change::Resource(format!("a://x/{part}"))));
        let backlog = lock(&inbox.backlog);
        assert!(backlog.len() == MAX_BACKLOG + 1 && backlog.contains(&Change::Resource("a://x".into())));
    }
}
