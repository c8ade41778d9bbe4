//! Lends connections to calls, one each, so that a slow call holds up no other.
//!
//! Invariant: work is started again only if its connection was dead before the server had answered anything, or
//! failed to open the mailbox, which comes before any change.

use std::net::Shutdown;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::account::Account;
use super::connection::Connection;
use super::sign_in::{self, Failure};
use crate::error::Result;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// Servers allow an account ten or fifteen, and the owner's mail programs need some.
const MAX_CONNECTIONS: usize = 5;

/// The most that are kept for later calls.
const MAX_IDLE: usize = 2;

/// After this long, a router or a suspended laptop may have dropped a connection without a word.
const TRUSTED_IDLE: Duration = Duration::from_secs(30);

/// How long such a connection has to show that it lives.
const PROBE_LIMIT: Duration = Duration::from_secs(3);

/// The connections of one process.
#[derive(Default)]
pub struct Pool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Idle>,
    /// The calls that hold a place.
    lent: usize,
    /// Those of them that wait because the server allows no further connection.
    turned_away: usize,
}

struct Idle {
    connection: Connection,
    account: Arc<Account>,
    since: Instant,
}

/// Which idle connection a call wants.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// The one that was used last.
    Any,
    /// One that has this large mailbox open, or else any.
    With(&'a str),
    /// One that does not, or else a new one.
    Without(&'a str),
}

impl Choice<'_> {
    fn take(self, idle: &mut Vec<Idle>) -> Option<Idle> {
        let index = match self {
            Self::Any => None,
            Self::With(name) => idle.iter().rposition(|each| each.has_open(name)),
            Self::Without(name) => Some(idle.iter().rposition(|each| !each.has_open(name))?),
        };
        index.map(|index| idle.remove(index)).or_else(|| idle.pop())
    }
}

/// The right to hold one connection.
struct Place<'a>(&'a Shared);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).lent -= 1;
        self.0.changed.notify_all();
    }
}

impl Pool {
    /// Whether an idle connection has this large mailbox open.
    pub fn has_open(&self, name: &str) -> bool {
        lock(&self.0.state).idle.iter().any(|each| each.has_open(name))
    }

    /// Ends the idle connections.
    pub fn log_out(&self) {
        lock(&self.0.state).idle.drain(..).for_each(|idle| idle.connection.log_out());
    }

    /// Lets `work` use a connection that is signed in to `account`. Cancelling closes it.
    pub fn lend<T>(
        &self,
        account: &Arc<Account>,
        (deadline, cancel): (Instant, &Cancel),
        mut choice: Choice,
        mut work: impl FnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let shared = Arc::clone(&self.0);
        let _wakes = cancel.on_cancel(move || {
            let _state = lock(&shared.state);
            shared.changed.notify_all();
        });
        let _place = self.wait_for_place(deadline, cancel)?;
        loop {
            let idle = choice.take(&mut lock(&self.0.state).idle);
            let is_reused = idle.is_some();
            let mut connection = match idle.map(|idle| idle.revive(account, deadline)) {
                Some(Some(connection)) => connection,
                Some(None) => {
                    // What ended this one has probably ended the others.
                    lock(&self.0.state).idle.clear();
                    continue;
                }
                None => match sign_in::connect(account, deadline, cancel) {
                    Err(Failure::Busy(_)) if self.wait_for_idle(deadline, cancel) => {
                        choice = Choice::Any;
                        continue;
                    }
                    connected => connected?,
                },
            };
            let stream = Arc::clone(connection.stream());
            let hook = cancel.on_cancel(move || stream.shut(Shutdown::Both));
            connection.begin_call(deadline);
            let outcome = work(&mut connection);
            drop(hook);
            if cancel.is_cancelled() {
                return outcome;
            }
            if is_reused && connection.may_be_outdated {
                // The others have seen the same files.
                connection.log_out();
                self.log_out();
                continue;
            }
            if connection.is_in_step() {
                let idle = &mut lock(&self.0.state).idle;
                idle.push(Idle { connection, account: Arc::clone(account), since: Instant::now() });
                idle.drain(..idle.len().saturating_sub(MAX_IDLE)).for_each(|extra| extra.connection.log_out());
            } else if is_reused && connection.was_stale() && Instant::now() < deadline {
                continue;
            }
            return outcome;
        }
    }

    fn wait_for_place(&self, deadline: Instant, cancel: &Cancel) -> Result<Place<'_>> {
        let mut state = self.wait_while(deadline, cancel, |state| state.lent == MAX_CONNECTIONS);
        if cancel.is_cancelled() {
            bail!("the call was cancelled");
        }
        if state.lent == MAX_CONNECTIONS {
            bail!("nothing was done: all {MAX_CONNECTIONS} connections are busy; call again when others have ended");
        }
        state.lent += 1;
        Ok(Place(&self.0))
    }

    /// Waits for another call to hand back its connection, and says whether one did.
    fn wait_for_idle(&self, deadline: Instant, cancel: &Cancel) -> bool {
        lock(&self.0.state).turned_away += 1;
        let mut state = self.wait_while(deadline, cancel, |it| it.idle.is_empty() && it.lent > it.turned_away);
        state.turned_away -= 1;
        !state.idle.is_empty() && !cancel.is_cancelled()
    }

    fn wait_while(&self, deadline: Instant, cancel: &Cancel, holds: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let limit = deadline.saturating_duration_since(Instant::now());
        let goes_on = |state: &mut State| holds(state) && !cancel.is_cancelled();
        self.0.changed.wait_timeout_while(lock(&self.0.state), limit, goes_on).unwrap_or_else(PoisonError::into_inner).0
    }
}

impl Idle {
    fn has_open(&self, name: &str) -> bool {
        self.connection.kept(name).is_some()
    }

    fn revive(mut self, account: &Arc<Account>, deadline: Instant) -> Option<Connection> {
        if !Arc::ptr_eq(&self.account, account) {
            self.connection.log_out();
            return None;
        }
        if self.since.elapsed() > TRUSTED_IDLE {
            self.connection.begin_call(deadline.min(Instant::now() + PROBE_LIMIT));
            self.connection.ping().ok()?;
        }
        Some(self.connection)
    }
}
