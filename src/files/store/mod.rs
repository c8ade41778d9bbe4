//! The change store, in the state directory: the segments of the log, and the staged changes.
//!
//! Invariant: a worker gets single open files of the store, never a directory.

mod found;
mod listed;
mod origin;
mod owner;
mod recovery;
mod segment;
mod shelf;
mod stage;
mod staging;
mod upper;

pub use found::{Found, Verb};
pub use listed::{Listed, State};
pub use origin::Origin;
pub use owner::Owner;
pub use shelf::Shelf;
pub use stage::Stage;

use super::log::{Intent, Keeping, Phase, Purpose, Record};
use super::worker::Loans;
use super::{Caller, Operation, Workers};
use crate::error::{Context, Result};
use crate::policy::vocabulary::FS;
use crate::policy::{Grants, Permit, Restrictions};
use crate::protocol::Output;
use crate::sandbox::Workdir;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::budget::Budget;
use origin::Viewer;
use segment::Lease;
use std::fs::File;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

const MOST_IDLE_LEASES: usize = 4;

/// The store as one server uses it.
pub struct Store {
    /// Its files.
    pub shelf: Shelf,
    origin: Origin,
    workers: Workers,
    read_only: bool,
    idle: Mutex<Vec<Lease>>,
    recovered: Once,
}

impl Store {
    /// Opens nothing yet.
    pub fn new(shelf: Shelf, origin: Origin, workers: Workers, read_only: bool) -> Self {
        Self { shelf, origin, workers, read_only, idle: Mutex::default(), recovered: Once::new() }
    }

    /// Runs an operation that changes files, and records it.
    pub fn run(&self, caller: &Caller, intent: &Intent, operation: &Operation, budget: Budget) -> Result<Output> {
        self.run_lending(caller, intent, operation, None, budget)
    }

    fn run_lending(
        &self,
        caller: &Caller,
        intent: &Intent,
        operation: &Operation,
        files: Option<&dyn Fn(usize) -> Result<File>>,
        budget: Budget,
    ) -> Result<Output> {
        let mut lease =
            self.lease().context(|| "nothing was changed, since the log that undo needs cannot be written")?;
        let id = match &intent.purpose {
            Purpose::Apply(id) => id.clone(),
            _ => lease.next_id(),
        };
        let keeping = self.keeping(id, lease.end, intent);
        let loans = Loans { log: Some((&lease.log, &keeping)), files };
        let reply = self.workers.run_with(caller, operation, &loans, budget);
        match (reply, Record::read(&lease.log, lease.end)) {
            (Ok(reply), Ok(None)) => {
                self.give_back(lease);
                reply
            }
            (Ok(reply), Ok(Some(record))) if !record.is_unfinished() => {
                // After a failure here the segment is let go, and the next recovery tries again.
                if let Ok(stays) = self.follow_up(&lease.log, &lease.next_id(), record, &intent.purpose) {
                    if stays {
                        lease.advance(record);
                    }
                    self.give_back(lease);
                }
                reply
            }
            (reply, _) => {
                let at = lease.end;
                let outcome = self.recover_segment(lease.revoke(), at);
                let is_in_doubt = outcome != Ok(None);
                let state = match outcome {
                    Ok(Some(note)) => note,
                    Ok(None) => "The files are unchanged; try again.".into(),
                    Err(error) => format!("The change may be half made ({error}); `changes` completes or reverts it."),
                };
                reply
                    .and_then(|reply| reply)
                    .map_err(|error| error!("{}. {state}", error.message().trim_end_matches('.')).in_doubt(is_in_doubt))
            }
        }
    }

    fn keeping(&self, id: String, at: u64, intent: &Intent) -> Keeping {
        let intent = serde_json::value::to_raw_value(intent).expect("plain data");
        Keeping { id, at, limit: self.shelf.change_limit(), intent }
    }

    fn lease(&self) -> Result<Lease> {
        let idle = lock(&self.idle).pop();
        match idle.filter(|lease| !lease.is_gone()) {
            Some(lease) if !lease.is_spent(&self.shelf) => Ok(lease),
            spent => {
                spent.into_iter().for_each(|lease| self.give_back(lease));
                Lease::create(&self.shelf, &self.origin)
            }
        }
    }

    fn give_back(&self, lease: Lease) {
        if !lease.is_spent(&self.shelf) {
            let mut idle = lock(&self.idle);
            if idle.len() < MOST_IDLE_LEASES {
                return idle.push(lease);
            }
        }
        lease.close();
        self.shelf.prune();
    }

    /// Does what is due once a record is finished, which may be done twice. Returns whether the record stays.
    fn follow_up(&self, log: &File, id: &str, record: Record, purpose: &Purpose) -> Result<bool> {
        match purpose {
            Purpose::Apply(staged) if record.phase != Phase::Interrupted => self.shelf.mark_applied(staged, id)?,
            Purpose::Undo(undone) if record.phase != Phase::Interrupted => {
                self.shelf.mark_undone(undone)?;
                return log.set_len(record.at).map(|()| false).context(|| "cannot shorten the log");
            }
            _ => {}
        }
        Ok(true)
    }

    /// The newest `limit` changes that `user` made through this instance in `workdir`.
    pub fn list(&self, user: Option<&str>, workdir: &Workdir, limit: usize) -> Vec<Listed> {
        self.shelf.list(Viewer::Caller { server: &self.origin, user, workdir: Some(&workdir.resolved) }, limit)
    }

    /// The change `id`, if `user` made it through this instance in one of its workdirs.
    pub fn find(&self, user: Option<&str>, id: &str) -> Result<Found> {
        self.shelf.find(Viewer::Caller { server: &self.origin, user, workdir: None }, id)
    }
}

/// Does `work` under these grants, for someone who needs no rule.
fn as_caller<T>(workdir: &Workdir, grants: &Grants, time: Duration, work: impl FnOnce(&Caller) -> T) -> T {
    let (permit, cancel) = (Permit::new(FS.closure(grants), Restrictions::default()), Cancel::default());
    work(&Caller { permit: &permit, workdir, deadline: Instant::now() + time, cancel: &cancel })
}
