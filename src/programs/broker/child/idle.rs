//! Stops a child that is not used: after `--idle`, or when it asks to leave.
//!
//! Invariant: a child is never stopped during a call, and the next use starts it again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Child, Connection, Slot};
use crate::client::Patience;
use crate::client::stdio::GRACE;
use crate::client::target::Place;
use crate::sys::lock;

/// How long a child may take to agree to an idle exit, and then to leave without a signal.
const IDLE_EXIT_LIMIT: Duration = Duration::from_secs(10);

impl Child {
    pub(super) fn stop_when_idle(&self, connection: &Arc<Connection>, limit: Duration) {
        while connection.is_live() && !self.retired.is_cancelled() {
            let state = lock(&self.state);
            let is_wanted = !self.subscriptions.uris().is_empty() || state.slots.iter().any(Slot::is_busy);
            let idle = connection.unused_for().filter(|_| !is_wanted).unwrap_or_default();
            if idle < limit {
                drop(self.wait(state, Instant::now() + (limit - idle)));
                continue;
            }
            drop(state);
            // A call that came while the child was being asked may have started a job.
            let is_still_idle = || connection.unused_for().is_some_and(|unused| unused >= limit);
            if self.is_busy(connection) {
                connection.restart_idle_clock();
            } else if is_still_idle() && self.stop_if_unused(connection, GRACE, || true) {
                self.hub.log.activity(format_args!("{}: stopped, as it was idle", self.prefix()));
            }
        }
    }

    /// Whether the child works between calls, as mcp-fs does for its jobs.
    fn is_busy(&self, connection: &Connection) -> bool {
        let patience = Patience { deadline: Some(Instant::now() + IDLE_EXIT_LIMIT), cancel: &self.retired };
        let ask = || connection.client.request("anyevent-mcp/busy", json!({}), patience, &mut |_, _| {});
        connection.declares("/experimental/anyevent-mcp~1busy") && ask().is_ok_and(|answer| answer["busy"] == true)
    }

    /// Takes `anyevent-mcp/idle-exit` from the start with this serial.
    pub(super) fn hear_wish_to_leave(self: &Arc<Self>, serial: u64) {
        let connection = lock(&self.state).live().filter(|connection| connection.serial == serial).cloned();
        let ours = connection.filter(|_| matches!(self.target.place, Place::Process(_)));
        if let Some(connection) = ours.filter(|connection| !connection.wants_to_leave.swap(true, Ordering::Relaxed)) {
            self.in_background("idle", move |child| child.agree_to_idle_exit(&connection));
        }
    }

    fn agree_to_idle_exit(&self, connection: &Arc<Connection>) {
        let agrees = || {
            let patience = Patience { deadline: Some(Instant::now() + IDLE_EXIT_LIMIT), cancel: &self.retired };
            let answer = connection.client.request("anyevent-mcp/shutdown", json!({}), patience, &mut |_, _| {});
            answer.is_ok_and(|answer| answer["accepted"] == true)
        };
        if self.stop_if_unused(connection, IDLE_EXIT_LIMIT, agrees) {
            self.hub.log.activity(format_args!("{}: left, as it was idle", self.prefix()));
        } else if connection.client.transport().is_closed() {
            self.lose(connection.serial, &error!("the server ended without agreeing to its idle exit"));
        }
        connection.wants_to_leave.store(false, Ordering::Relaxed);
    }
}
