//! Lets the prompts of one session take turns, so that a rule made in one can spare the user the rest.

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::error::Result;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// The sessions in which a prompt is open.
#[derive(Default)]
pub(super) struct Turns(Arc<(Mutex<HashSet<u64>>, Condvar)>);

/// Ends when it is dropped.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    session: u64,
}

impl Turns {
    pub fn take(&self, session: u64, cancel: &Cancel, limit: Duration) -> Result<Turn<'_>> {
        let shared = Arc::clone(&self.0);
        let _hook = cancel.on_cancel(move || {
            let _no_waiter_is_between_its_test_and_its_sleep = lock(&shared.0);
            shared.1.notify_all();
        });
        let (busy, changed) = &*self.0;
        let must_wait = |busy: &mut HashSet<u64>| busy.contains(&session) && !cancel.is_cancelled();
        let (mut busy, _) =
            changed.wait_timeout_while(lock(busy), limit, must_wait).unwrap_or_else(PoisonError::into_inner);
        if cancel.is_cancelled() || !busy.insert(session) {
            bail!("Another prompt is still open in this client; call again when that is answered");
        }
        Ok(Turn { turns: self, session })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (busy, changed) = &*self.turns.0;
        lock(busy).remove(&self.session);
        changed.notify_all();
    }
}
