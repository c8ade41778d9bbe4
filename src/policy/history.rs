//! Reads the audit trail back, and verifies its chain.
//!
//! Invariant: a reader holds up the writers only while it opens the files, and sees the trail as it was then.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};

use super::audit::{Head, Link, OLD_FILES, Trail, hash};
use crate::error::{Context, Result};

/// Past this many, further faults say nothing new.
const MAX_FAULTS: usize = 20;

/// The trail at one moment.
pub struct History {
    head: Option<Head>,
    head_file: PathBuf,
    /// Oldest first, each with its size.
    files: Vec<(PathBuf, File, u64)>,
}

/// What verifying found.
#[derive(Debug, Default)]
pub struct Verification {
    /// How many lines were read.
    pub records: u64,
    /// The hash of the last record.
    pub last_hash: String,
    /// Each place where the chain is broken.
    pub faults: Vec<String>,
}

impl History {
    /// Opens all files of `trail`.
    pub fn open(trail: &Trail) -> Result<Self> {
        let head_file = trail.head_file();
        let attempt = || {
            let lock = |file| Flock::lock(file, FlockArg::LockShared).map_err(|(_, errno)| errno);
            let locked = open_if_there(&head_file)?.map(lock).transpose()?;
            let head = locked.as_deref().and_then(|file| serde_json::from_reader(BufReader::new(file)).ok());
            let mut files = Vec::new();
            for path in (0..=OLD_FILES).rev().map(|age| trail.file(age)) {
                if let Some(file) = open_if_there(&path)? {
                    let size = file.metadata()?.len();
                    files.push((path, file, size));
                }
            }
            io::Result::Ok((head, files))
        };
        let (head, files) = attempt().context(|| format!("cannot read the audit trail {}", trail.file(0).display()))?;
        Ok(Self { head, head_file, files })
    }

    /// Passes each line to `visit`, oldest first, with its file and its number there.
    pub fn for_each(self, mut visit: impl FnMut(&Path, u64, &[u8]) -> Result<()>) -> Result<()> {
        for (path, file, size) in self.files {
            for (number, line) in (1..).zip(BufReader::with_capacity(64 << 10, file.take(size)).split(b'\n')) {
                visit(&path, number, &line.context(|| format!("cannot read {}", path.display()))?)?;
            }
        }
        Ok(())
    }

    /// Follows the chain from the oldest record that is kept to the head.
    pub fn verify(self) -> Result<Verification> {
        let (head, head_file) = (self.head.clone(), self.head_file.clone());
        let mut found = Verification::default();
        let (mut seq, mut last_prev) = (head.as_ref().map_or(0, |head| head.dropped), String::new());
        let mut last_place = String::new();
        self.for_each(|file, number, line| {
            let place = format!("{}:{number}", file.display());
            let fault = match serde_json::from_slice::<Link>(line) {
                Err(_) => Some(format!("{place}: this line is not a record")),
                Ok(link) => {
                    // Rotation has dropped the line that the oldest record points to.
                    let is_chained = link.prev == found.last_hash || (found.records == 0 && seq > 0);
                    let fault = match link.seq.checked_sub(seq.saturating_add(1)) {
                        Some(0) if is_chained => None,
                        Some(0) if found.records == 0 => Some(format!("{place}: this record was altered")),
                        Some(0) => {
                            Some(format!("{last_place}: record {seq} was altered, or the link to it in the next"))
                        }
                        Some(_) => Some(format!("{place}: {} before this line", missing(seq + 1, link.seq - 1))),
                        None => Some(format!("{place}: record {} follows record {seq}", link.seq)),
                    };
                    (seq, last_prev, found.last_hash, last_place) = (link.seq, link.prev, hash(line), place);
                    fault
                }
            };
            found.records += 1;
            found.faults.extend(fault.filter(|_| found.faults.len() < MAX_FAULTS));
            Ok(())
        })?;
        found.faults.extend(match head {
            None if found.records == 0 => None,
            None => Some(format!("{} is missing or damaged, so the end cannot be checked", head_file.display())),
            Some(head) if head.seq > seq => Some(format!("{} at the end", missing(seq + 1, head.seq))),
            Some(head) if head.seq == seq && head.hash == found.last_hash => None,
            // A writer was killed between its record and the head.
            Some(head) if head.seq + 1 == seq && head.hash == last_prev => None,
            Some(_) => Some(format!("{last_place}: the last record was altered or added")),
        });
        Ok(found)
    }
}

fn missing(first: u64, last: u64) -> String {
    if first == last { format!("record {first} is missing") } else { format!("records {first} to {last} are missing") }
}

fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
