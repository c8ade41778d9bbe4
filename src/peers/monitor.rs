//! A value whose changes threads can wait for, under a deadline and a cancellation.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::Failure;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

#[derive(Default)]
pub(super) struct Monitor<T> {
    /// A change that nobody waits for can be made here directly.
    pub value: Mutex<T>,
    changed: Condvar,
}

impl<T: Send + 'static> Monitor<T> {
    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let outcome = change(&mut lock(&self.value));
        self.changed.notify_all();
        outcome
    }

    /// Waits until `found` gives something. What is there already counts, even past the deadline.
    pub fn wait<R>(
        self: &Arc<Self>,
        deadline: Instant,
        cancel: &Cancel,
        mut found: impl FnMut(&mut T) -> Option<R>,
    ) -> Result<R, Failure> {
        let monitor = self.clone();
        let _hook = cancel.on_cancel(move || monitor.change(|_| ()));
        let mut value = lock(&self.value);
        loop {
            match (found(&mut value), deadline.saturating_duration_since(Instant::now())) {
                (Some(outcome), _) => return Ok(outcome),
                _ if cancel.is_cancelled() => return Err(Failure::Cancelled),
                (None, Duration::ZERO) => return Err(Failure::TimedOut),
                (None, left) => value = self.changed.wait_timeout(value, left).unwrap_or_else(|it| it.into_inner()).0,
            }
        }
    }
}
