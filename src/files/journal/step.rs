//! One step of a change, as the log has it, and the way to take it back.
//!
//! Invariant: taking a step back does nothing if it was never taken or is already back, and never
//! destroys what someone else has written since.

use crate::files::Location;
use crate::files::log::Content;
use crate::files::place::Place;
use crate::files::scope::Scope;
use crate::files::tree;
use crate::sys::fs::{self, Kind};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

/// With these bits, a directory's owner can change it.
const OPEN: u32 = 0o700;

/// Something done to a link-free path.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// A spare name comes into use. What it stands for goes when the change ends, either way.
    Draft(Location),
    /// A directory is made, or a link.
    Make(Location, Kind),
    /// An empty directory with this mode is removed.
    Rmdir(Location, u32),
    /// `drafted` is when the draft `from` was complete. Taking that rename back destroys it.
    Rename { from: Location, to: Location, inode: u64, drafted: Option<Duration> },
    Mode {
        path: Location,
        before: u32,
        after: u32,
        /// Whether it is for a directory that an earlier step makes. Until then the name may be a file's.
        #[serde(default)]
        is_new: bool,
    },
    /// A file is written in place.
    Rewrite { path: Location, before: Content, after: Content },
    /// The path is removed once the change is committed.
    Remove { path: Location, with_content: bool },
    /// The change is made by one last call, after which the path has this inode.
    Land(Location, u64),
}

/// Who takes a step back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    AtOnce,
    /// Another worker, after any time.
    Later,
}

impl Step {
    /// The path that it concerns.
    pub fn path(&self) -> &Location {
        match self {
            Self::Draft(path) | Self::Make(path, _) | Self::Rmdir(path, _) | Self::Land(path, _) => path,
            Self::Rename { to: path, drafted: Some(_), .. } | Self::Rename { from: path, .. } => path,
            Self::Mode { path, .. } | Self::Rewrite { path, .. } | Self::Remove { path, .. } => path,
        }
    }

    /// Whether the step has made the whole change.
    pub fn has_landed(&self, scope: &Scope) -> bool {
        matches!(self, Self::Land(path, inode) if scope.at(path).status.is_ok_and(|found| found.st_ino == *inode))
    }

    /// Takes a step that concerns names or modes.
    pub fn take(&self, scope: &Scope) -> nix::Result<()> {
        match self {
            Self::Make(path, _) => make_directory(&scope.at(path)),
            Self::Rmdir(path, _) => scope.at(path).entry().and_then(remove_directory),
            Self::Rename { from, to, .. } => fs::rename_to_new(scope.at(from).entry()?, scope.at(to).entry()?),
            Self::Mode { path, after, .. } => fs::change_mode(scope.at(path).entry()?, *after),
            Self::Draft(_) | Self::Rewrite { .. } | Self::Remove { .. } | Self::Land(..) => Ok(()),
        }
    }

    /// Removes what a committed change no longer needs.
    pub fn tidy(&self, scope: &Scope) -> nix::Result<()> {
        let (path, with_content) = match self {
            Self::Draft(path) => (path, true),
            Self::Remove { path, with_content } => (path, *with_content),
            _ => return Ok(()),
        };
        let remove = || scope.at(path).entry().and_then(|entry| tree::remove(entry, with_content));
        match despite_modes(scope, path, &remove) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(()),
            other => other,
        }
    }

    /// Closes a directory again that a killed worker had opened while it tidied.
    pub fn close_again(&self, scope: &Scope) {
        let Self::Mode { path, after, .. } = self else { return };
        let place = scope.at(path);
        if place.status.is_ok_and(|found| found.st_mode == libc::S_IFDIR | after | OPEN) {
            let _ = self.take(scope);
        }
    }

    pub fn take_back(&self, scope: &Scope, log: Option<&File>, when: When) -> io::Result<()> {
        let place = scope.at(self.path());
        match self {
            Self::Draft(_) => self.tidy(scope)?,
            Self::Make(_, kind) if place.kind() == Some(*kind) => tree::remove(place.entry()?, false)?,
            Self::Rmdir(_, mode) if place.kind() != Some(Kind::Directory) => {
                make_directory(&place)?;
                fs::change_mode(place.entry()?, *mode)?;
            }
            Self::Rename { from, to, inode, drafted } => {
                let (origin, moved) = (scope.at(from), scope.at(to));
                let is_there = |place: &Place| place.status.is_ok_and(|found| found.st_ino == *inode);
                if is_there(&origin) || !is_there(&moved) {
                    return Ok(());
                }
                if drafted.is_some_and(|time| when == When::Later && is_newer(&moved, time)) {
                    return Err(io::Error::other("it has been written to since, and stays"));
                }
                fs::rename_to_new(moved.entry()?, origin.entry()?).map_err(|errno| {
                    io::Error::other(format!("{}; what it held is in {}", errno.desc(), scope.show(to)))
                })?;
            }
            Self::Mode { is_new: true, .. } if place.kind() != Some(Kind::Directory) => {}
            Self::Mode { before, after, .. } => {
                // The kernel may have withheld a set-ID bit.
                if place.status.is_ok_and(|found| (found.st_mode ^ after) & 0o1777 == 0) {
                    fs::change_mode(place.entry()?, *before)?;
                }
            }
            Self::Rewrite { before, after, .. } => log.map_or(Ok(()), |log| write_back(&place, before, after, log))?,
            Self::Make(..) | Self::Rmdir(..) | Self::Remove { .. } | Self::Land(..) => {}
        }
        Ok(())
    }
}

/// Does `act` on `path`, opening for a moment the directories above it that the change has closed.
fn despite_modes(scope: &Scope, path: &Path, act: &dyn Fn() -> nix::Result<()>) -> nix::Result<()> {
    let outcome = act();
    let (Err(Errno::EACCES), Some(parent)) = (outcome, path.parent()) else { return outcome };
    despite_modes(scope, parent, &|| {
        let place = scope.at(parent);
        let mode = place.status?.st_mode & 0o7777;
        fs::change_mode(place.entry()?, mode | OPEN)?;
        // If this was not the obstacle, no directory further up is.
        let outcome = act().map_err(|errno| if errno == Errno::EACCES { Errno::EPERM } else { errno });
        fs::change_mode(place.entry()?, mode).and(outcome)
    })
}

fn make_directory(place: &Place) -> nix::Result<()> {
    place.entry().and_then(|(parent, name)| mkdirat(parent, name, Mode::S_IRWXU))
}

fn remove_directory((parent, name): tree::Name) -> nix::Result<()> {
    unlinkat(parent, name, UnlinkatFlags::RemoveDir)
}

/// Whether anything at or below `place` was written after `time`.
fn is_newer(place: &Place, time: Duration) -> bool {
    let written = |status: FileStat| Duration::new(status.st_mtime.max(0) as u64, status.st_mtime_nsec as u32);
    let holds_newer = || {
        let directory = place.open(OFlag::O_DIRECTORY).ok()?.into();
        Some(fs::entries(&directory).ok()?.iter().any(|(name, _)| is_newer(&place.child(&directory, name), time)))
    };
    place.status.is_ok_and(|status| written(status) > time)
        || (place.kind() == Some(Kind::Directory) && holds_newer().unwrap_or(true))
}

/// Restores a file that has the start of the new bytes, followed by the rest of the old or by nothing.
fn write_back(place: &Place, before: &Content, after: &Content, log: &File) -> io::Result<()> {
    let file = File::from(place.open(OFlag::O_RDONLY)?);
    let size = file.metadata()?.len();
    let agrees = |content: &Content, from: u64| content.agrees_until(log, &file, from, size.min(content.size));
    if size == before.size && agrees(before, before.shared)? == size {
        return Ok(());
    }
    let reached = agrees(after, after.shared)?;
    let is_ours =
        size >= before.shared && (reached == size || (size <= before.size && agrees(before, reached)? == size));
    if !is_ours {
        return Err(io::Error::other("it has been written to since, and stays"));
    }
    before.write(log, &place.open(OFlag::O_WRONLY)?.into())
}
