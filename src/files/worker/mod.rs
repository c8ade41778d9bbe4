//! Keeps a few workers warm, and runs operations in them.
//!
//! Invariant: a worker serves only permits with its own mounts and guard. An operation is sent again
//! only if the kernel says that no worker ever read it.

mod handle;
mod inner;
mod wire;

pub use inner::serve;
pub(super) use wire::fetch;

use super::log::Keeping;
use super::{Change, Operation, Preview};
use crate::error::{Context, Result};
use crate::policy::{Permit, Restrictions};
use crate::protocol::Output;
use crate::sandbox::{Sandbox, Workdir};
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};
use crate::text::budget::Budget;
use handle::{Failure, Worker};
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

const MOST_WORKERS: usize = 6;
const IDLE_TIME: Duration = Duration::from_secs(300);
/// How much of a change a prompt can show.
pub const PREVIEW_BYTES: usize = 1 << 20;

/// On whose behalf an operation runs.
pub struct Caller<'a> {
    pub permit: &'a Permit,
    pub workdir: &'a Workdir,
    pub deadline: Instant,
    pub cancel: &'a Cancel,
}

/// The files of the state directory that a worker may use during one call. It never gets a directory.
#[derive(Default)]
pub(super) struct Loans<'a> {
    /// The segment in which to record the change.
    pub log: Option<(&'a File, &'a Keeping)>,
    /// Opens a file for reading, by the number under which the operation knows it.
    pub files: Option<&'a dyn Fn(usize) -> Result<File>>,
}

/// The workers of one server.
#[derive(Clone)]
pub struct Workers {
    sandbox: Arc<Sandbox>,
    pool: Arc<Mutex<Pool>>,
}

/// Calls that arrive while a worker starts wait for that one start.
type Slot = Arc<OnceLock<Result<Worker>>>;

#[derive(Default)]
struct Pool {
    /// The one used longest ago comes first. A worker that is dropped here ends with its last call.
    kept: Vec<Kept>,
    has_reaper: bool,
}

struct Kept {
    /// With the workdir, it decides the mounts and the guard.
    permit: Permit,
    workdir: PathBuf,
    slot: Slot,
    last_used: Instant,
}

impl Workers {
    /// Starts nothing yet.
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox, pool: Arc::default() }
    }

    /// Starts the worker that such a permit will need. A failure is left for the first call to report.
    pub fn warm_up(&self, permit: &Permit, workdir: &Workdir) {
        let _ = self.with_worker(permit, workdir, Worker::prepare_lane);
    }

    /// Runs `operation` with the permit's grants, and keeps nothing for an undo.
    pub fn run(&self, caller: &Caller, operation: &Operation, budget: Budget) -> Result<Output> {
        self.run_with(caller, operation, &Loans::default(), budget)?
    }

    /// The outer error is for a worker that gave no reply.
    pub(super) fn run_with(
        &self,
        caller: &Caller,
        operation: &Operation,
        loans: &Loans,
        budget: Budget,
    ) -> Result<Result<Output>> {
        let run = |worker: &Worker| worker.run(operation, loans, budget, caller.deadline, caller.cancel);
        self.with_worker(caller.permit, caller.workdir, run)
    }

    /// What `change` would do, and whether it fits in `limit` bytes for an undo. The permit needs no grant to write.
    pub fn preview(&self, caller: &Caller, change: &Change, limit: u64) -> Result<Preview> {
        let made = self.run(caller, &Operation::Preview(change.clone(), limit), Budget::of_result(PREVIEW_BYTES))?;
        serde_json::from_str(&text_of(made)).context(|| "the file worker sent a broken preview")
    }

    fn with_worker<T>(
        &self,
        permit: &Permit,
        workdir: &Workdir,
        work: impl Fn(&Worker) -> Result<T, Failure>,
    ) -> Result<T> {
        let mut may_try_another = true;
        loop {
            let mut slot = self.slot(permit, workdir);
            if matches!(slot.get(), Some(Ok(worker)) if worker.is_stale()) {
                self.retire(&slot);
                slot = self.slot(permit, workdir);
            }
            let failure = match slot.get_or_init(|| Worker::start(&self.sandbox, permit, workdir)).as_ref().map(&work) {
                Ok(Ok(done)) => return Ok(done),
                Ok(Err(failure)) => failure,
                Err(error) => Failure::Lost(error.clone()),
            };
            self.retire(&slot);
            match failure {
                Failure::Unread(_) if may_try_another => may_try_another = false,
                Failure::Unread(error) | Failure::Lost(error) => return Err(error),
            }
        }
    }

    fn retire(&self, slot: &Slot) {
        lock(&self.pool).kept.retain(|kept| !Arc::ptr_eq(&kept.slot, slot));
    }

    fn slot(&self, permit: &Permit, workdir: &Workdir) -> Slot {
        let mut pool = lock(&self.pool);
        let mut kept = match pool.kept.iter().rposition(|kept| kept.permit == *permit && kept.workdir == workdir.typed)
        {
            Some(index) => pool.kept.remove(index),
            None => {
                let (hidden, denied) = (permit.hidden_paths().into(), permit.denied_paths().into());
                let permit = Permit::new(permit.grants().clone(), Restrictions { hidden, denied });
                Kept { permit, workdir: workdir.typed.clone(), slot: Slot::default(), last_used: Instant::now() }
            }
        };
        kept.last_used = Instant::now();
        let slot = Arc::clone(&kept.slot);
        if pool.kept.len() == MOST_WORKERS {
            pool.kept.remove(0);
        }
        pool.kept.push(kept);
        if !pool.has_reaper {
            let shared = Arc::downgrade(&self.pool);
            pool.has_reaper = threads::spawn("idle-workers", move || reap(&shared)).is_ok();
        }
        slot
    }
}

/// The text or the JSON of a reply.
pub(super) fn text_of(reply: Output) -> String {
    match reply {
        Output::Object(json) => json,
        Output::Text(items) => items.concat(),
        _ => String::new(),
    }
}

/// Sleeps until a worker may have been idle for long enough, and ends with the last of them.
fn reap(shared: &Weak<Mutex<Pool>>) {
    while let Some(pause) = shared.upgrade().and_then(|pool| lock(&pool).stop_idle(Instant::now())) {
        thread::sleep(pause);
    }
}

impl Pool {
    /// Returns how long the next worker has left.
    fn stop_idle(&mut self, now: Instant) -> Option<Duration> {
        self.kept.retain(|kept| now < kept.last_used + IDLE_TIME);
        self.has_reaper = !self.kept.is_empty();
        self.kept.first().map(|kept| kept.last_used + IDLE_TIME - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Grants;

    #[test]
    fn the_reaper_sleeps_until_the_next_worker_is_due_and_ends_with_the_last() {
        let (start, minute) = (Instant::now(), Duration::from_secs(60));
        let kept = [start, start + minute].map(|last_used| {
            let permit = Permit::new(Grants::default(), Restrictions::default());
            Kept { permit, workdir: PathBuf::new(), slot: Slot::default(), last_used }
        });
        let mut pool = Pool { kept: kept.into(), has_reaper: true };
        assert_eq!((pool.stop_idle(start + minute), pool.kept.len()), (Some(IDLE_TIME - minute), 2));
        assert_eq!((pool.stop_idle(start + IDLE_TIME), pool.kept.len()), (Some(minute), 1));
        assert_eq!((pool.stop_idle(start + IDLE_TIME + minute), pool.has_reaper), (None, false));
    }
}
