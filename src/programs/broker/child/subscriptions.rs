//! The resources that a child is told to report on.
//!
//! Invariant: it reports on one for as long as any client follows that, and hears of starts and ends in their order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Child, Connection};
use crate::client::Patience;
use crate::error::Result;
use crate::server::{MAX_URI_BYTES, is_part_of};
use crate::sys::cancel::Cancel;
use crate::sys::line::{Line, Place};
use crate::sys::lock;

/// The most resources of one child that all clients together follow.
const MAX_FOLLOWED: usize = 256;
/// How long a child may take to confirm a subscription or its end.
pub(super) const CONFIRMATION_LIMIT: Duration = Duration::from_secs(5);

/// Shared by the clients that follow one resource. The child is told when the last lets go.
pub struct Subscription(Weak<Child>);

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(child) = self.0.upgrade() else { return };
        let is_due = &child.subscriptions.is_sweep_due;
        if !is_due.swap(true, Ordering::SeqCst) && !child.in_background("unsubscribe", Child::sweep_subscriptions) {
            is_due.store(false, Ordering::SeqCst);
        }
    }
}

pub(super) struct Subscriptions {
    /// One that nobody holds stays until the child is told.
    by_uri: Mutex<BTreeMap<String, Weak<Subscription>>>,
    /// Held while they change and the child is told.
    turns: Line,
    is_sweep_due: AtomicBool,
}

impl Default for Subscriptions {
    fn default() -> Self {
        Self { by_uri: Mutex::default(), turns: Line::new(1), is_sweep_due: false.into() }
    }
}

impl Subscriptions {
    /// Those that a client follows.
    pub fn uris(&self) -> Vec<String> {
        lock(&self.by_uri).iter().filter(|(_, held)| held.strong_count() > 0).map(|(uri, _)| uri.clone()).collect()
    }

    pub fn cover(&self, uri: &str) -> bool {
        lock(&self.by_uri).keys().any(|whole| is_part_of(uri, whole))
    }

    /// Forgets those that nobody holds, and returns them.
    fn take_unwanted(&self) -> Vec<String> {
        let mut unwanted = Vec::new();
        lock(&self.by_uri).retain(|uri, held| {
            let is_held = held.strong_count() > 0;
            unwanted.extend((!is_held).then(|| uri.clone()));
            is_held
        });
        unwanted
    }
}

impl Child {
    /// Has the child report on a resource, until the result is dropped.
    pub fn subscribe(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        uri: &str,
        cancel: &Cancel,
    ) -> Result<Arc<Subscription>> {
        if !connection.declares("/resources/subscribe") {
            bail!("the server does not report changes of its resources");
        }
        if uri.len() > MAX_URI_BYTES {
            bail!("a URI of more than {MAX_URI_BYTES} bytes cannot be followed");
        }
        let turn = self.turn_at_subscriptions(cancel);
        let _turn = turn.ok_or_else(|| error!("the server is still busy with other subscriptions; try again"))?;
        let by_uri = &self.subscriptions.by_uri;
        if let Some(shared) = lock(by_uri).get(uri).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        if self.subscriptions.uris().len() >= MAX_FOLLOWED {
            bail!("{MAX_FOLLOWED} of the server's resources are followed already; unsubscribe from one first");
        }
        let subscription = Arc::new(Subscription(Arc::downgrade(self)));
        lock(by_uri).insert(uri.into(), Arc::downgrade(&subscription));
        match connection.revision().is_stateless() {
            true => self.listen(connection),
            false => tell(connection, "resources/subscribe", uri, cancel)?,
        }
        Ok(subscription)
    }

    /// Tells the running child of those that nobody holds any more.
    fn sweep_subscriptions(self: &Arc<Self>) {
        let mut turn = None;
        while turn.is_none() && !self.retired.is_cancelled() {
            turn = self.turn_at_subscriptions(&self.retired);
        }
        self.subscriptions.is_sweep_due.store(false, Ordering::SeqCst);
        let unwanted = self.subscriptions.take_unwanted();
        let live = lock(&self.state).live().cloned();
        let Some(connection) = live.filter(|_| turn.is_some() && !unwanted.is_empty()) else { return };
        if connection.revision().is_stateless() {
            return self.listen(&connection);
        }
        for uri in &unwanted {
            tell(&connection, "resources/unsubscribe", uri, &self.retired).ok();
        }
    }

    fn turn_at_subscriptions(&self, cancel: &Cancel) -> Option<Place<'_>> {
        self.subscriptions.turns.enter_by(Instant::now() + self.target.timeout, cancel)
    }
}

pub(super) fn tell(connection: &Connection, method: &str, uri: &str, cancel: &Cancel) -> Result<()> {
    let patience = Patience { deadline: Some(Instant::now() + CONFIRMATION_LIMIT), cancel };
    connection.client.request(method, json!({"uri": uri}), patience, &mut |_, _| {}).map(drop)
}
