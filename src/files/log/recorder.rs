//! Writes one record of the change log, in the worker, through a descriptor that the server lent it.
//!
//! Invariant: a change that fails leaves no record. A small change costs two writes and no new file.

use super::hashing::LARGEST_HASHED;
use super::node::{Blob, Effect, Entry};
use super::{BYTES, EFFECT, FRAME_BYTES, Frame, HEADER_BYTES, INTENT, Phase, Record, STEP, SUMMARY, Summary};
use crate::error::{Error, Result};
use crate::files::Location;
use crate::files::journal::Step;
use crate::files::scope::{Pulse, Scope};
use crate::sys::fs::errno_of;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const BUFFER_BYTES: usize = 64 << 10;

/// Where and how a worker is to record a change.
#[derive(Debug, Serialize, Deserialize)]
pub struct Keeping {
    pub id: String,
    /// The end of the segment.
    pub at: u64,
    /// The most that one change may take.
    pub limit: u64,
    pub intent: Box<RawValue>,
}

/// What a result says about undoing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// Why a change that takes `bytes` cannot be kept, if so.
pub fn obstacle(bytes: u64, limit: u64) -> Option<String> {
    match limit {
        0 => Some("undo is turned off".into()),
        _ if bytes > limit => Some(format!("it is too large to keep (over {limit} bytes; see undo_change_bytes)")),
        _ => None,
    }
}

/// Why a change of a file's end cannot be kept if it leaves `shared` bytes alone, if so.
pub fn obstacle_to_checking(shared: u64) -> Option<String> {
    (shared > LARGEST_HASHED)
        .then(|| format!("the file is too large to check for later changes (over {LARGEST_HASHED} bytes)"))
}

/// The record of the change under way. Without a log, it does nothing.
#[derive(Default)]
pub struct Recorder {
    log: Option<(File, Keeping)>,
    /// How much of the record is in the file.
    written: u64,
    buffer: Vec<u8>,
    entries: BTreeMap<PathBuf, Entry>,
    moved: Option<(Location, Location)>,
    obstacle: Option<String>,
    stand_ins: u64,
    summary_at: u64,
    is_committed: bool,
    has_failed: bool,
}

impl Recorder {
    pub fn new(log: Option<(File, Keeping)>) -> Self {
        Self { log, ..Self::default() }
    }

    /// The most that the change may take.
    pub fn limit(&self) -> u64 {
        self.log.as_ref().map_or(0, |(_, keeping)| keeping.limit)
    }

    /// Keeps no contents from now on, if there is a reason.
    pub fn give_up(&mut self, reason: Option<String>) {
        self.obstacle = self.obstacle.take().or(reason);
    }

    /// Whether contents are kept.
    pub fn keeps(&self) -> bool {
        self.log.is_some() && self.obstacle.is_none()
    }

    /// Whether writing to the log has failed.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// The log, which has all that was flushed.
    pub fn file(&self) -> Option<&File> {
        self.log.as_ref().map(|(file, _)| file)
    }

    /// Starts a frame, and returns where its payload will be.
    fn frame(&mut self, tag: u8, length: u64) -> Blob {
        let Some((_, keeping)) = &self.log else { return Blob::default() };
        let head = |tag, length: u64| [tag].into_iter().chain(length.to_le_bytes());
        if self.written == 0 && self.buffer.is_empty() {
            let intent = keeping.intent.get();
            self.buffer.reserve(8 << 10);
            self.buffer.extend(Record { at: keeping.at, phase: Phase::Open, length: 0, summary_at: 0 }.header());
            self.buffer.extend(head(INTENT, intent.len() as u64));
            self.buffer.extend_from_slice(intent.as_bytes());
        }
        self.buffer.extend(head(tag, length));
        Blob { at: keeping.at + self.written + self.buffer.len() as u64, length }
    }

    fn json(&mut self, tag: u8, json: &[u8]) -> u64 {
        let payload = self.frame(tag, json.len() as u64);
        self.buffer.extend_from_slice(json);
        payload.at - FRAME_BYTES
    }

    fn push(&mut self, bytes: &[u8]) -> nix::Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            return self.flush().and_then(|()| self.write(bytes));
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> nix::Result<()> {
        let Some((file, keeping)) = &self.log else { return Ok(()) };
        let outcome = file.write_all_at(bytes, keeping.at + self.written);
        self.written += bytes.len() as u64;
        self.checked(outcome)
    }

    fn checked(&mut self, outcome: io::Result<()>) -> nix::Result<()> {
        self.has_failed |= outcome.is_err();
        outcome.map_err(|error| errno_of(&error))
    }

    /// Puts all that was noted where a kill cannot lose it.
    pub fn flush(&mut self) -> nix::Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let outcome = self.write(&buffer);
        buffer.clear();
        self.buffer = buffer;
        outcome
    }

    /// The same for a power cut.
    pub fn sync(&mut self) -> nix::Result<()> {
        self.flush()?;
        self.checked(self.file().map_or(Ok(()), File::sync_data))
    }

    /// Notes a step that is about to be taken.
    pub fn note(&mut self, step: &Step) {
        if self.log.is_some() {
            self.json(STEP, &serde_json::to_vec(step).expect("plain data"));
        }
    }

    /// For bytes that are not kept. It equals no other blob, so that the file counts as changed.
    fn stand_in(&mut self, length: u64) -> Blob {
        self.stand_ins += 1;
        Blob { at: self.stand_ins, length }
    }

    /// Keeps these bytes.
    pub fn keep(&mut self, bytes: &[u8]) -> nix::Result<Blob> {
        if !self.keeps() {
            return Ok(self.stand_in(bytes.len() as u64));
        }
        let blob = self.frame(BYTES, bytes.len() as u64);
        self.push(bytes).map(|()| blob)
    }

    /// Keeps a range of `file`.
    pub fn keep_from(&mut self, scope: &Scope, file: &File, range: Blob) -> nix::Result<Blob> {
        if !self.keeps() {
            return Ok(self.stand_in(range.length));
        }
        let (blob, mut pulse) = (self.frame(BYTES, range.length), Pulse::new(scope));
        for chunk in range.chunks() {
            pulse.carry_on().map_err(|_| Errno::ECANCELED)?;
            self.push(&chunk.load(file).map_err(|error| errno_of(&error))?)?;
        }
        Ok(blob)
    }

    /// Records what became of a path. If it has an entry, that keeps its `before`.
    pub fn record(&mut self, entry: Entry) {
        match self.entries.get_mut(&entry.path.0) {
            Some(known) => known.after = entry.after,
            None => _ = self.entries.insert(entry.path.0.clone(), entry),
        }
    }

    /// What has been recorded for `path`.
    pub(super) fn recorded(&self, path: &Path) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub fn record_move(&mut self, from: &Path, to: &Path) {
        self.moved = Some((Location(from.into()), Location(to.into())));
    }

    /// Adds the summary and the effect of all that was recorded, and says what the result is to say.
    pub fn seal(&mut self, workdir: &Path) -> Receipt {
        let entries = std::mem::take(&mut self.entries).into_values().collect();
        let effect = Effect { entries, moved: self.moved.take() };
        let summary = effect.summary(workdir);
        let Some(id) = self.log.as_ref().filter(|_| summary.count > 0).map(|(_, keeping)| keeping.id.clone()) else {
            return Receipt::default();
        };
        let note = self.obstacle.as_ref().map(|reason| format!("This change cannot be undone: {reason}"));
        self.summarise(&Summary { note: note.clone(), ..summary });
        if note.is_none() {
            self.json(EFFECT, &serde_json::to_vec(&effect).expect("plain data"));
        }
        Receipt { change: note.is_none().then_some(id), warning: note }
    }

    fn summarise(&mut self, summary: &Summary) {
        self.summary_at = self.json(SUMMARY, &serde_json::to_vec(summary).expect("plain data"));
    }

    fn enter(&mut self, phase: Phase) -> nix::Result<()> {
        self.flush()?;
        let Some((file, keeping)) = self.log.as_ref().filter(|_| self.written > 0) else { return Ok(()) };
        let mut record = Record { at: keeping.at, phase, length: self.written, summary_at: self.summary_at };
        self.checked(record.enter(file, phase))
    }

    /// From here on the steps stand, whatever happens.
    pub fn commit(&mut self) -> nix::Result<()> {
        self.enter(Phase::Committed).inspect(|()| self.is_committed = true)
    }

    /// Forgets an attempt that changed nothing.
    pub fn reset(&mut self) {
        if let Some((file, keeping)) = self.log.as_ref().filter(|_| self.written > 0) {
            // If this fails, the server finds the record open, and has it taken back again.
            let _ = file.set_len(keeping.at);
        }
        *self = Self::new(self.log.take());
    }

    /// Ends the record, once the operation has ended in this way.
    pub fn close<T>(mut self, outcome: Result<T>) -> Result<T> {
        let has_failed = self.has_failed;
        if outcome.is_ok() || self.is_committed {
            let _ = self.enter(Phase::Done);
        } else {
            self.reset();
        }
        outcome.map_err(|error| if has_failed { blame_store(&error) } else { error })
    }

    /// Goes on with the record that another worker left. Returns its steps, and whether it was committed.
    pub fn resume(&mut self) -> io::Result<(Vec<Step>, bool)> {
        let Some((file, keeping)) = &self.log else { return Err(super::damaged()) };
        let record = Record::read(file, keeping.at)?.ok_or_else(super::damaged)?;
        let (size, mut at, mut steps) = (file.metadata()?.len(), record.at + HEADER_BYTES, Vec::new());
        while let Some(frame) = Frame::read(file, at).ok().filter(|frame| frame.payload.end() <= size) {
            match frame.tag {
                STEP => steps.push(frame.json(file, STEP)?),
                SUMMARY => self.summary_at = at,
                INTENT | BYTES | EFFECT => {}
                // After a power cut, a file may end in zeros.
                _ => break,
            }
            at = frame.payload.end();
        }
        file.set_len(at)?;
        self.written = at - record.at;
        Ok((steps, record.phase == Phase::Committed))
    }

    /// Ends a resumed record whose steps were taken back.
    pub fn interrupt(&mut self, note: String) {
        let length = self.written;
        self.summarise(&Summary { note: Some(note), ..Summary::default() });
        if self.flush().is_err() {
            (self.written, self.summary_at) = (length, 0);
        }
        let _ = self.enter(Phase::Interrupted);
        self.log = None;
    }

    /// Leaves a resumed record as it is, for another try.
    pub fn leave(&mut self) {
        self.log = None;
    }
}

fn blame_store(error: &Error) -> Error {
    error!(
        "{}. What failed is the log that undo needs, in the server's state directory, so nothing was changed; \
         the owner must make room there",
        error.message().trim_end_matches('.')
    )
}
