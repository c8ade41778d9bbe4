//! Deals with the segments whose server or worker has ended.
//!
//! Invariant: a change that a kill cut short is completed or taken back, under the grants that it had, before the
//! next one in its workdir.

use super::segment::Segment;
use super::{Origin, Store, as_caller};
use crate::error::{Context, Result};
use crate::files::Operation;
use crate::files::log::{Intent, Record};
use crate::files::worker::{Loans, text_of};
use crate::sandbox::Workdir;
use crate::text::budget::Budget;
use std::path::Path;
use std::time::Duration;

const TIME_TO_RECOVER: Duration = Duration::from_secs(300);
const REPORT_BYTES: usize = 4000;

impl Store {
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
    pub(super) fn recover_segment(&self, segment: Segment, awaited: u64) -> Result<Option<String>> {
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
            let keeping = self.keeping(String::new(), record.at, &intent);
            let loans = Loans { log: Some((&log, &keeping)), files: None };
            let reply = as_caller(&workdir, &intent.grants, TIME_TO_RECOVER, |caller| {
                self.workers.run_with(caller, &Operation::Recover, &loans, Budget::of_result(REPORT_BYTES))
            });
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
