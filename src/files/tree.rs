//! Checks, weighs, copies and removes whole trees.
//!
//! Invariant: no link is followed, and a tree is moved, copied or removed only if the guard admits
//! every entry, where it is and where it would be.

use crate::error::Result;
use crate::files::SET_ID_BITS;
use crate::files::place::Place;
use crate::files::scope::{Access, Scope};
use crate::sys::fs::{self, Kind};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat, futimens, mkdirat};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, symlinkat, unlinkat};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

/// Each level holds descriptors and stack.
pub const DEEPEST: usize = 200;
const BYTES_BETWEEN_CHECKS: u64 = 16 << 20;

/// An open directory and a name in it.
pub type Name<'a> = (&'a OwnedFd, &'a OsStr);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Remove,
    Move,
    Copy,
}

pub fn is_empty(directory: &Place) -> nix::Result<bool> {
    Ok(fs::entries(directory.open(OFlag::O_DIRECTORY)?)?.is_empty())
}

/// Makes sure, before anything is done, that all of `top` may serve the purpose and may lie at `destination`.
pub fn check(top: &Place, verb: &str, purpose: Purpose, destination: Option<&Path>) -> Result<()> {
    if purpose != Purpose::Copy && top.scope.workdir.starts_with(&top.real) {
        return Err(top.refusal(verb, "that would take away the workdir itself; name what lies in it"));
    }
    let located = top.status.and_then(|status| Ok((top.entry()?, Kind::of(&status))));
    let (name, kind) = located.map_err(|errno| top.failure(verb, errno))?;
    Check { top, verb, purpose }.entry(name, kind, &top.real, destination, 0)
}

struct Check<'a> {
    top: &'a Place<'a>,
    verb: &'a str,
    purpose: Purpose,
}

impl Check<'_> {
    fn entry(&self, name: Name, kind: Kind, path: &Path, destination: Option<&Path>, depth: usize) -> Result<()> {
        let scope = self.top.scope;
        let refuse = |reason: &str| self.top.refusal(self.verb, &format!("{}: {reason}", scope.show(path)));
        let changed_source = (self.purpose != Purpose::Copy).then_some(path);
        scope.admit(path, Access::Look)?;
        for changed in changed_source.into_iter().chain(destination) {
            scope.admit(changed, Access::Change)?;
            if !scope.guard.writable(changed) {
                return Err(self.top.refusal(self.verb, &format!("the sandbox has {} read-only", scope.show(changed))));
            }
        }
        if kind != Kind::Directory {
            return Ok(());
        }
        if depth >= DEEPEST {
            return Err(self.top.refusal(self.verb, &format!("it is more than {DEEPEST} levels deep; use exec")));
        }
        scope.carry_on()?;
        let directory = fs::open_in(name.0, name.1, OFlag::O_DIRECTORY).map_err(|errno| refuse(errno.desc()))?;
        let entries = fs::entries(&directory).map_err(|errno| refuse(errno.desc()))?;
        if self.purpose == Purpose::Remove && !entries.is_empty() {
            faccessat(name.0, name.1, AccessFlags::W_OK | AccessFlags::X_OK, AtFlags::empty())
                .map_err(|_| refuse("the directory is read-only; chmod it first"))?;
        }
        if self.purpose == Purpose::Remove && fs::is_mount_point(name) {
            return Err(refuse("it is a mount point"));
        }
        entries.iter().try_for_each(|(child, kind)| {
            let destination = destination.map(|path| path.join(child));
            self.entry((&directory, child), *kind, &path.join(child), destination.as_deref(), depth + 1)
        })
    }
}

/// About how many bytes it takes to keep all at `place`. It stops counting above `limit`.
pub fn weigh(place: &Place, limit: u64) -> u64 {
    weigh_within(place, limit, DEEPEST)
}

fn weigh_within(place: &Place, limit: u64, levels: usize) -> u64 {
    let size = place.status.ok().filter(|_| place.kind() == Some(Kind::File)).map_or(0, |status| status.st_size as u64);
    let mut weight = entry_weight(&place.real) + size;
    let is_open = levels > 0 && place.kind() == Some(Kind::Directory) && !place.scope.withholds(&place.real);
    if let Some(Ok(directory)) = is_open.then(|| place.open(OFlag::O_DIRECTORY).map(Arc::new)) {
        for (name, _) in fs::entries(&directory).unwrap_or_default() {
            let Some(left) = limit.checked_sub(weight) else { break };
            weight += weigh_within(&place.child(&directory, &name), left, levels - 1);
        }
    }
    weight
}

/// About how many bytes the log takes for a path, apart from its content.
pub fn entry_weight(path: &Path) -> u64 {
    200 + path.as_os_str().len() as u64
}

/// Removes a name, and a directory's content if asked.
pub fn remove(name: Name, with_content: bool) -> nix::Result<()> {
    remove_within(name, if with_content { DEEPEST + 1 } else { 0 })
}

fn remove_within((parent, name): Name, levels: usize) -> nix::Result<()> {
    match unlinkat(parent, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::EISDIR) => {}
        other => return other,
    }
    if levels > 0 {
        // A copy that is taken back may already have its read-only modes.
        let all = AccessFlags::R_OK | AccessFlags::W_OK | AccessFlags::X_OK;
        if faccessat(parent, name, all, AtFlags::empty()).is_err() {
            let _ = fs::change_mode((parent, name), 0o700);
        }
        let directory = fs::open_in(parent, name, OFlag::O_DIRECTORY)?;
        fs::entries(&directory)?.iter().try_for_each(|(child, _)| remove_within((&directory, child), levels - 1))?;
    }
    unlinkat(parent, name, UnlinkatFlags::RemoveDir)
}

/// How to copy. Modes are kept, apart from a file's set-ID bits.
#[derive(Clone, Copy)]
pub struct Copying {
    /// Whether the copy is to stand for the original, with its time and extended attributes.
    pub is_move: bool,
    /// For a single file: the length that an earlier step gives it.
    pub length: Option<u64>,
}

impl Copying {
    pub fn copy(self, from: &Place, to: &Place) -> io::Result<()> {
        self.entry(from.scope, from.entry()?, &from.real, to.entry()?, 0)
    }

    fn entry(self, scope: &Scope, from: Name, path: &Path, to: Name, depth: usize) -> io::Result<()> {
        // The tree may have changed since it was checked.
        scope.admit(path, Access::Look).and_then(|()| scope.carry_on()).map_err(io::Error::other)?;
        match Kind::of(&fs::status_in(from.0, from.1)?) {
            Kind::Symlink => Ok(symlinkat(readlinkat(from.0, from.1)?.as_os_str(), to.0, to.1)?),
            Kind::File => {
                let source = File::from(fs::open_in(from.0, from.1, OFlag::O_RDONLY)?);
                let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
                let mut copy = File::from(openat(to.0, to.1, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
                let status = fstat(&source)?;
                let mut rest = (&source).take(self.length.unwrap_or(u64::MAX));
                while io::copy(&mut (&mut rest).take(BYTES_BETWEEN_CHECKS), &mut copy)? == BYTES_BETWEEN_CHECKS {
                    scope.carry_on().map_err(io::Error::other)?;
                }
                self.length.map_or(Ok(()), |length| copy.set_len(length))?;
                self.finish(copy.as_fd(), source.as_fd(), &status)
            }
            Kind::Directory if depth < DEEPEST => {
                let source = fs::open_in(from.0, from.1, OFlag::O_DIRECTORY)?;
                mkdirat(to.0, to.1, Mode::S_IRWXU)?;
                let copy = fs::open_in(to.0, to.1, OFlag::O_DIRECTORY)?;
                for (name, _) in fs::entries(&source)? {
                    self.entry(scope, (&source, &name), &path.join(&name), (&copy, &name), depth + 1)?;
                }
                self.finish(copy.as_fd(), source.as_fd(), &fstat(&source)?)
            }
            other => {
                Err(io::Error::other(format!("the {} {} cannot be copied; use exec", other.name(), scope.show(path))))
            }
        }
    }

    fn finish(self, copy: BorrowedFd, source: BorrowedFd, status: &FileStat) -> io::Result<()> {
        if self.is_move {
            // As with mv, what the other file system or the sandbox cannot hold does not stop the move.
            fs::attributes(source).iter().flatten().for_each(|attribute| _ = fs::set_attribute(copy, attribute));
            futimens(copy, &TimeSpec::UTIME_OMIT, &TimeSpec::new(status.st_mtime, status.st_mtime_nsec))?;
        }
        let dropped = if Kind::of(status) == Kind::File { SET_ID_BITS } else { Mode::empty() };
        Ok(fchmod(copy, Mode::from_bits_truncate(status.st_mode) - dropped)?)
    }
}
