//! Reads the audit trail back, and verifies its chain.
//!
//! Invariant: a reader holds up the writers only while it opens the files, and sees the trail as it was then.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};

use super::audit::{Head, Link, OLD_FILES, Trail, hash};
use crate::error::{Context, Result};

/// Past this many, further faults say nothing new.
const MAX_FAULTS: usize = 20;

/// How much is read at a time from the end. A longer line doubles it.
const BLOCK_BYTES: u64 = 128 << 10;

/// The start of a line. It stays valid when rotation renames the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// Of the file.
    pub inode: u64,
    /// Within it.
    pub offset: u64,
}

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

    /// Passes each line before `start`, or else each line, to `visit`: newest first, and reading no more than that
    /// takes. Returns the position of the line at which `visit` broke off.
    pub fn for_each_back(
        &self,
        mut start: Option<Position>,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Option<Position>> {
        for (path, file, size) in self.files.iter().rev() {
            let failed = || format!("cannot read {}", path.display());
            let inode = file.metadata().context(failed)?.ino();
            if start.is_some_and(|start| start.inode != inode) {
                continue;
            }
            let end = start.take().map_or(*size, |start| start.offset.min(*size));
            if let Some(offset) = lines_back(file, end, visit).context(failed)? {
                return Ok(Some(Position { inode, offset }));
            }
        }
        Ok(None)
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

fn lines_back(file: &File, mut end: u64, visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>) -> io::Result<Option<u64>> {
    let (mut block, mut length) = (Vec::new(), BLOCK_BYTES);
    while end > 0 {
        let start = end.saturating_sub(length);
        block.resize((end - start) as usize, 0);
        file.read_exact_at(&mut block, start)?;
        let mut rest = block.len();
        // What precedes the first line feed is a whole line only at the start of the file.
        for line_start in memchr::memrchr_iter(b'\n', &block).map(|at| at + 1).chain((start == 0).then_some(0)) {
            let line = block[line_start..rest].trim_ascii_end();
            if !line.is_empty() && visit(line).is_break() {
                return Ok(Some(start + line_start as u64));
            }
            rest = line_start;
        }
        length = if rest == block.len() { 2 * length } else { BLOCK_BYTES };
        end = start + rest as u64;
    }
    Ok(None)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_back_in_pages_gives_every_line_once_across_a_rotation() {
        let dir = tempfile::tempdir().unwrap();
        let trail = Trail::new(dir.path(), u64::MAX);
        let block = BLOCK_BYTES as usize;
        let lengths = [3, block - 1, 1, block, 3 * block, 2, block + 1, 5];
        let lines: Vec<_> = (b'a'..).zip(lengths).map(|(letter, length)| vec![letter; length]).collect();
        for page in 1..=lines.len() {
            std::fs::write(trail.file(1), [lines[..3].join(&b'\n'), b"\n\n".into()].concat()).unwrap();
            std::fs::write(trail.file(0), lines[3..].join(&b'\n')).unwrap();
            let (mut seen, mut position) = (Vec::new(), None);
            loop {
                let mut visit = |line: &[u8]| {
                    seen.insert(0, line.to_vec());
                    if seen.len() % page == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                };
                position = History::open(&trail).unwrap().for_each_back(position, &mut visit).unwrap();
                if trail.file(0).exists() {
                    std::fs::rename(trail.file(1), trail.file(2)).unwrap();
                    std::fs::rename(trail.file(0), trail.file(1)).unwrap();
                }
                if position.is_none() {
                    break;
                }
            }
            assert!(seen == lines, "pages of {page}");
            std::fs::remove_file(trail.file(2)).unwrap();
        }
    }
}
