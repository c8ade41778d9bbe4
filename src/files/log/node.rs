//! What a path was before a change and after it.
//!
//! Invariant: nodes are compared by kind, mode and content, so that changes can be undone one after another.
//! A time counts only for bytes that cannot be hashed.

use super::{Summary, checksum};
use crate::files::location::spell;
use crate::files::place::Place;
use crate::files::{Location, SET_ID_BITS};
use crate::sys::fs::Kind;
use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};
use nix::sys::stat::FileStat;
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const CHUNK_BYTES: u64 = 128 << 10;
const FILES_IN_SUMMARY: usize = 5;

/// A range of bytes in a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub at: u64,
    pub length: u64,
}

/// A file's bytes: some that the change left alone, then those in the log, then zeros up to its size.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub size: u64,
    pub shared: u64,
    /// Of the shared bytes, if there are any and they could be hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// The mtime of a file of which no byte changed, for when it cannot be hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<(i64, i64)>,
    pub blob: Blob,
}

/// What a name stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    Absent,
    File(u32, Content),
    Directory(u32),
    Link(Location),
    Fifo(u32),
    /// A socket or a device, which is never made again.
    Other,
}

/// What became of one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: Location,
    pub before: Node,
    pub after: Node,
    /// A directory that was made only to hold something. It stays if it has come to hold more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_parent: bool,
    /// The extended attributes of what was removed, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Blob>,
}

/// All that a change did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Effect {
    /// Sorted by path.
    pub entries: Vec<Entry>,
    /// A rename, which came after all else.
    pub moved: Option<(Location, Location)>,
}

impl Blob {
    /// All of a file with this size.
    pub fn whole(size: u64) -> Self {
        Self { at: 0, length: size }
    }

    pub fn end(self) -> u64 {
        self.at.saturating_add(self.length)
    }

    pub fn load(self, file: &File) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length as usize];
        file.read_exact_at(&mut bytes, self.at).map(|()| bytes)
    }

    /// In pieces that are small enough to load.
    pub fn chunks(self) -> impl Iterator<Item = Self> {
        let starts = (self.at..self.end()).step_by(CHUNK_BYTES as usize);
        starts.map(move |at| Self { at, length: CHUNK_BYTES.min(self.end() - at) })
    }

    /// Writes these bytes of `from` into `to`, from `offset` on.
    pub fn copy(self, from: &File, to: &File, offset: u64) -> io::Result<()> {
        self.chunks().try_for_each(|chunk| to.write_all_at(&chunk.load(from)?, offset + chunk.at - self.at))
    }
}

/// The mtime, in seconds and nanoseconds.
#[allow(clippy::useless_conversion, reason = "times are narrower on 32-bit systems")]
pub fn modified(status: &FileStat) -> (i64, i64) {
    (status.st_mtime.into(), status.st_mtime_nsec.into())
}

/// The mode that may be given back. A file of another's would come back as ours, so it loses its set-ID bits.
pub fn mode_of(status: &FileStat) -> u32 {
    let mode = status.st_mode & 0o7777;
    let is_foreign = || (status.st_uid, status.st_gid) != (geteuid().as_raw(), getegid().as_raw());
    let is_unsafe = mode & SET_ID_BITS.bits() != 0 && Kind::of(status) == Kind::File && is_foreign();
    if is_unsafe { mode & !SET_ID_BITS.bits() } else { mode }
}

impl Content {
    /// All of a file that has just this `blob`.
    pub fn of(blob: Blob) -> Self {
        Self { size: blob.length, blob, ..Self::default() }
    }

    /// The bytes in `range` of the file, which lies past the shared ones.
    fn part(&self, log: &File, range: Blob) -> io::Result<Vec<u8>> {
        let skipped = range.at - self.shared;
        let length = self.blob.length.saturating_sub(skipped).min(range.length);
        let mut bytes = Blob { at: self.blob.at + skipped, length }.load(log)?;
        bytes.resize(range.length as usize, 0);
        Ok(bytes)
    }

    /// The first offset in `from..to` at which `file` differs from this, or else `to`.
    pub fn agrees_until(&self, log: &File, file: &File, from: u64, to: u64) -> io::Result<u64> {
        for chunk in (Blob { at: from, length: to.saturating_sub(from) }).chunks() {
            let (found, wanted) = (chunk.load(file)?, self.part(log, chunk)?);
            if found != wanted {
                return Ok(chunk.at + found.iter().zip(&wanted).take_while(|(one, other)| one == other).count() as u64);
            }
        }
        Ok(to)
    }

    /// Gives `file`, which starts with the shared bytes, the rest.
    pub fn write(&self, log: &File, file: &File) -> io::Result<()> {
        self.blob.copy(log, file, self.shared)?;
        let filled = self.shared + self.blob.length;
        file.set_len(filled)?;
        if filled < self.size { file.set_len(self.size) } else { Ok(()) }
    }
}

impl Node {
    /// What is at `place`. All of a file counts as shared, and is not read.
    pub fn at(place: &Place) -> nix::Result<Self> {
        let status = match &place.status {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => return Ok(Self::Absent),
            other => other.as_ref().map_err(|errno| *errno)?,
        };
        let (mode, size) = (mode_of(status), status.st_size as u64);
        Ok(match Kind::of(status) {
            Kind::File => Self::File(mode, Content { size, shared: size, ..Content::default() }),
            Kind::Directory => Self::Directory(mode),
            Kind::Symlink => Self::Link(Location(place.entry().and_then(|(dir, name)| readlinkat(dir, name))?.into())),
            Kind::Fifo => Self::Fifo(mode),
            Kind::Socket | Kind::Device => Self::Other,
        })
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory(_))
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::File(mode, _) | Self::Directory(mode) | Self::Fifo(mode) => Some(*mode),
            _ => None,
        }
    }

    #[must_use]
    pub fn with_mode(mut self, new: u32) -> Self {
        if let Self::File(mode, _) | Self::Directory(mode) | Self::Fifo(mode) = &mut self {
            *mode = new;
        }
        self
    }

    /// Whether this is what `place` has.
    pub fn is_at(&self, place: &Place, log: &File) -> io::Result<bool> {
        let found = Self::at(place)?;
        let (Self::File(mode, wanted), Self::File(found_mode, found)) = (self, &found) else {
            return Ok(*self == found);
        };
        if (mode, wanted.size) != (found_mode, found.size) {
            return Ok(false);
        }
        let has_its_time = wanted.modified.is_none() || wanted.modified == place.status.ok().as_ref().map(modified);
        let file = match place.open(OFlag::O_RDONLY) {
            Err(Errno::EACCES) if wanted.shared == wanted.size => return Ok(has_its_time),
            other => File::from(other?),
        };
        let starts_alike = match wanted.checksum {
            Some(_) => wanted.checksum == checksum(&file, wanted.shared),
            None => wanted.shared == 0 || has_its_time,
        };
        Ok(starts_alike && wanted.agrees_until(log, &file, wanted.shared, wanted.size)? == wanted.size)
    }
}

impl Entry {
    pub fn new(path: &Path, before: Node, after: Node) -> Self {
        Self { path: Location(path.into()), before, after, is_parent: false, attributes: None }
    }

    /// `A`, `D` or `M`, and the path.
    pub fn line(&self, workdir: &Path) -> String {
        let (letter, node) = match (&self.before, &self.after) {
            (Node::Absent, after) => ('A', after),
            (before, Node::Absent) => ('D', before),
            (_, after) => ('M', after),
        };
        format!("{letter} {}{}", self.path.shown_from(workdir), if node.is_directory() { "/" } else { "" })
    }

    /// Whether getting from one of these to the other removes a name, or all that it stood for.
    pub fn removes(from: &Node, to: &Node) -> bool {
        *from != Node::Absent && std::mem::discriminant(from) != std::mem::discriminant(to)
    }

    /// Whether it lies in a repository's own directory, which people want to see last.
    pub fn is_internal(&self) -> bool {
        self.path.iter().any(|name| matches!(&*spell(name), ".git" | ".hg"))
    }
}

impl Effect {
    /// The entries that differ, in the order for showing them.
    pub fn shown(&self) -> Vec<&Entry> {
        let differing = self.entries.iter().filter(|entry| entry.before != entry.after && !entry.is_parent);
        let (internal, mut shown): (Vec<_>, Vec<_>) = differing.partition(|entry| entry.is_internal());
        shown.extend(internal);
        shown
    }

    /// What a list says of it.
    pub fn summary(&self, workdir: &Path) -> Summary {
        let (files, count) = self.lines(workdir, FILES_IN_SUMMARY);
        Summary { files, count, note: None }
    }

    /// The first `most` lines, and how many there are.
    pub fn lines(&self, workdir: &Path, most: usize) -> (Vec<String>, usize) {
        let shown = self.shown();
        let rename =
            |(from, to): &(Location, Location)| format!("R {} -> {}", from.shown_from(workdir), to.shown_from(workdir));
        let lines = self.moved.iter().map(rename).chain(shown.iter().map(|entry| entry.line(workdir)));
        (lines.take(most).collect(), shown.len() + self.moved.iter().len())
    }
}
