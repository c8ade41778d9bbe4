//! The change store, in the state directory: the segments of the log, and the staged changes.
//!
//! Invariant: a worker gets single open files of the store, never a directory. A change that a kill cut short
//! is completed or taken back, under the grants that it had, before the next one in its workdir.

mod found;
mod owner;
mod segment;
mod shelf;
mod stage;
mod upper;

pub use found::{Found, Verb};
pub use owner::Owner;
pub use shelf::{Listed, Origin, Shelf, State};
pub use stage::Stage;

use super::log::{Intent, Keeping, Phase, Purpose, Record};
use super::worker::{Loans, text_of};
use super::{Caller, Operation, Workers};
use crate::error::{Context, Result};
use crate::policy::vocabulary::FS;
use crate::policy::{Permit, Restrictions};
use crate::protocol::Output;
use crate::sandbox::Workdir;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::budget::Budget;
use segment::{Lease, Segment};
use std::fs::File;
use std::path::Path;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

const MOST_IDLE_LEASES: usize = 4;
const TIME_TO_RECOVER: Duration = Duration::from_secs(300);
const REPORT_BYTES: usize = 4000;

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
        match idle {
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

    /// Deals with what ended servers have left, the first time that it is called. Returns what is worth telling.
    pub fn recover_once(&self) -> Vec<String> {
        let mut notes = Vec::new();
        self.recovered.call_once(|| {
            notes = self.recover();
            self.shelf.prune();
        });
        notes
    }

    /// The same at every call. If another process is at it in one of our workdirs, this waits for that one.
    pub fn recover(&self) -> Vec<String> {
        let recover = |segment: Segment| {
            if self.shares_files_with(&segment.origin) && !segment.await_recovery(TIME_TO_RECOVER) {
                bail!("another process is still reverting an interrupted change, so files may be half changed");
            }
            if segment.claim() { self.recover_segment(segment, u64::MAX) } else { Ok(None) }
        };
        let notes = self.shelf.open_segments().map(recover);
        notes.filter_map(|note| note.unwrap_or_else(|error| Some(error.to_string()))).collect()
    }

    fn shares_files_with(&self, other: &Origin) -> bool {
        let overlaps = |theirs: &Path| {
            self.origin.workdirs.iter().any(|(_, ours)| ours.starts_with(theirs) || theirs.starts_with(&**ours))
        };
        other.workdirs.iter().any(|(_, theirs)| overlaps(theirs))
    }

    /// Finishes the last record of a segment, and closes that. Says what became of a record that was unfinished,
    /// or that starts at `awaited`.
    fn recover_segment(&self, segment: Segment, awaited: u64) -> Result<Option<String>> {
        let fail = || "cannot read the change log";
        let log = segment.outlast_worker()?;
        let records: Vec<_> = segment.records().collect();
        let Some(mut record) = records.last().copied() else {
            segment.close(None);
            return Ok(None);
        };
        let Ok(intent) = record.intent(&log) else {
            // No step comes before the intent.
            segment.close(Some(record.at));
            return Ok(None);
        };
        let mut note = (record.at == awaited).then(|| "The change had been made, and stands.".to_owned());
        if record.is_unfinished() {
            let Some(workdir) = self.workdir_to_recover(&segment.origin, &intent) else { return Ok(None) };
            let permit = Permit::new(FS.closure(&intent.grants), Restrictions::default());
            let (deadline, cancel) = (Instant::now() + TIME_TO_RECOVER, Cancel::default());
            let caller = Caller { permit: &permit, workdir: &workdir, deadline, cancel: &cancel };
            let keeping = self.keeping(String::new(), record.at, &intent);
            let loans = Loans { log: Some((&log, &keeping)), files: None };
            let reply = self.workers.run_with(&caller, &Operation::Recover, &loans, Budget::of_result(REPORT_BYTES));
            note = Some(text_of(reply.and_then(|reply| reply).context(|| "cannot revert an interrupted change")?));
            record = Record::read(&log, record.at)
                .context(fail)?
                .filter(|it| !it.is_unfinished())
                .ok_or_else(|| error!("{}", fail()))?;
        }
        self.follow_up(&log, &segment.id(records.len()), record, &intent.purpose)?;
        segment.close(None);
        Ok(note)
    }

    /// The workdir of an interrupted change, if our sandboxes can hold all that it may have touched.
    fn workdir_to_recover(&self, origin: &Origin, intent: &Intent) -> Option<Workdir> {
        let is_ours = |(_, resolved): &(_, _)| self.origin.workdir(resolved).is_some();
        let reaches_all = !intent.grants.contains("all-workdirs-write") || origin.workdirs.iter().all(is_ours);
        self.origin.workdir(&intent.workdir).filter(|_| reaches_all && !self.read_only)
    }
}
