//! Reads the audit trail back.
//!
//! Invariant: a reader holds up the writers only while it opens the files, and sees the trail as it was then.

mod verify;

pub use verify::Verification;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::audit::{Head, OLD_FILES, TIME_TO_LOCK, Trail};
use crate::error::{Context, Result};
use crate::sys::fs::hold_shared;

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

impl History {
    /// Opens all files of `trail`.
    pub fn open(trail: &Trail) -> Result<Self> {
        let head_file = trail.head_file();
        let attempt = || {
            let locked = open_if_there(&head_file)?.map(|file| hold_shared(file, TIME_TO_LOCK)).transpose()?;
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
