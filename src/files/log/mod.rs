//! The format of the change log, which the worker writes and both sides read.
//!
//! A segment is a line of JSON with the version, followed by records. A record is a header and frames: its
//! intent, file contents, the steps under way, and at last a summary and the effect.
//!
//! Invariant: a step is in the log before it is taken, and only a header is ever rewritten.

mod capture;
mod hashing;
mod node;
mod recorder;

pub use hashing::{Hash, checksum};
pub use node::{Blob, Content, Effect, Entry, Node, mode_of};
pub use recorder::{Keeping, Receipt, Recorder, obstacle, obstacle_to_checking};

use super::Location;
use crate::policy::Grants;
use crate::sys::clock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

/// Of segments and of staged changes.
pub const VERSION: u32 = 1;
/// The phase, the length and where the summary is.
const HEADER_BYTES: u64 = 17;
/// The tag and the length.
const FRAME_BYTES: u64 = 9;
const LARGEST_JSON: u64 = 256 << 20;

const INTENT: u8 = b'I';
const BYTES: u8 = b'B';
const STEP: u8 = b'S';
const SUMMARY: u8 = b'U';
const EFFECT: u8 = b'E';

/// How far a record has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Its steps are to be taken back. It reaches to the end of the segment.
    Open,
    /// Its steps stand, but what they moved aside may still be there.
    Committed,
    Done,
    Undone,
    /// It was found open, and taken back.
    Interrupted,
}

/// Who asked for a change, and with which grants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Intent {
    /// In Unix milliseconds.
    pub time: u64,
    pub user: Option<String>,
    pub workdir: Location,
    /// The tool, or the staged commands.
    pub what: String,
    pub grants: Grants,
    /// The paths that the call named.
    pub paths: Vec<String>,
    pub purpose: Purpose,
}

impl Intent {
    /// The value of `time` for this moment.
    pub fn now() -> u64 {
        clock::now().as_millis() as u64
    }
}

/// What a record is of.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Tool,
    /// Of applying the staged change with this ID.
    Apply(String),
    /// Of undoing the change with this ID.
    Undo(String),
}

/// What a list says of a change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    /// The first few, each as a letter and a path.
    pub files: Vec<String>,
    pub count: usize,
    /// Why it cannot be undone, or what became of it.
    pub note: Option<String>,
}

/// Where a record lies in its segment.
#[derive(Debug, Clone, Copy)]
pub struct Record {
    pub at: u64,
    pub phase: Phase,
    /// Of an open record, nothing.
    pub length: u64,
    summary_at: u64,
}

struct Frame {
    tag: u8,
    payload: Blob,
}

impl Record {
    /// The record at `at`, unless the segment ends before its header does.
    pub fn read(log: &File, at: u64) -> io::Result<Option<Self>> {
        const PHASES: [Phase; 5] = [Phase::Open, Phase::Committed, Phase::Done, Phase::Undone, Phase::Interrupted];
        let mut header = [0; HEADER_BYTES as usize];
        match log.read_exact_at(&mut header, at) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            other => other?,
        }
        let phase = *PHASES.get(usize::from(header[0])).ok_or_else(damaged)?;
        let (length, summary_at) = (number(&header[1..9]), number(&header[9..]));
        if phase != Phase::Open && (length < HEADER_BYTES || at.checked_add(length).is_none()) {
            return Err(damaged());
        }
        Ok(Some(Self { at, phase, length, summary_at }))
    }

    /// Whether a worker is at it, or was when it ended.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Committed)
    }

    /// Rewrites the header, which needs no room on the disk.
    pub fn enter(&mut self, log: &File, phase: Phase) -> io::Result<()> {
        self.phase = phase;
        log.write_all_at(&self.header(), self.at)
    }

    fn header(&self) -> Vec<u8> {
        [&[self.phase as u8][..], &self.length.to_le_bytes(), &self.summary_at.to_le_bytes()].concat()
    }

    /// Who asked for it.
    pub fn intent(&self, log: &File) -> io::Result<Intent> {
        Frame::read(log, self.at + HEADER_BYTES)?.json(log, INTENT)
    }

    /// What it changed, in short.
    pub fn summary(&self, log: &File) -> io::Result<Summary> {
        if self.summary_at == 0 {
            Ok(Summary::default())
        } else {
            Frame::read(log, self.summary_at)?.json(log, SUMMARY)
        }
    }

    /// What it changed. A record that is done has that unless its summary has a note.
    pub fn effect(&self, log: &File) -> io::Result<Effect> {
        Frame::read(log, Frame::read(log, self.summary_at)?.payload.end())?.json(log, EFFECT)
    }
}

impl Frame {
    fn read(log: &File, at: u64) -> io::Result<Self> {
        let mut head = [0; FRAME_BYTES as usize];
        log.read_exact_at(&mut head, at)?;
        Ok(Self { tag: head[0], payload: Blob { at: at + FRAME_BYTES, length: number(&head[1..]) } })
    }

    fn json<T: DeserializeOwned>(&self, log: &File, tag: u8) -> io::Result<T> {
        if self.tag != tag || self.payload.length > LARGEST_JSON {
            return Err(damaged());
        }
        Ok(serde_json::from_slice(&self.payload.load(log)?)?)
    }
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.try_into().expect("a number has eight bytes"))
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the change log is damaged")
}
