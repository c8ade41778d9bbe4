//! Removes, creates, copies and moves names.
//!
//! Invariant: all steps happen or none. What cannot be taken back waits until every step has succeeded.

mod journal;
mod tree;

pub(super) use journal::Journal;

use super::place::{Link, Place};
use super::scope::{Access, Scope};
use super::{Location, SET_ID_BITS};
use crate::error::Result;
use crate::protocol::Output;
use crate::sys::fs::{self, Kind};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::fs::File;
use tree::{Copying, Purpose};

/// The `path-op` operation.
#[derive(Debug, Serialize, Deserialize)]
pub struct PathOp {
    pub path: Location,
    pub steps: Vec<Step>,
    /// Lets `Rmdir` and `Copy` take a directory's content too.
    pub recursive: bool,
}

/// One thing to do with the path.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Unlink,
    Rmdir,
    Mkpath(u32),
    Mkdir(u32),
    /// Makes the path a link with this content.
    Symlink(Location),
    Truncate(u64),
    Chmod(u32),
    Copy(Location),
    Rename(Location),
}

impl Step {
    /// The argument that asks for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unlink => "unlink",
            Self::Rmdir => "rmdir",
            Self::Mkpath(_) => "mkpath",
            Self::Mkdir(_) => "mkdir",
            Self::Symlink(_) => "symlink",
            Self::Truncate(_) => "truncate",
            Self::Chmod(_) => "chmod",
            Self::Copy(_) => "copy",
            Self::Rename(_) => "rename",
        }
    }
}

/// As a prompt shows it.
impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Unlink | Self::Rmdir => Ok(()),
            Self::Mkpath(mode) | Self::Mkdir(mode) | Self::Chmod(mode) => write!(f, ": \"{mode:04o}\""),
            Self::Truncate(length) => write!(f, ": {length}"),
            Self::Symlink(path) | Self::Copy(path) | Self::Rename(path) => write!(f, ": \"{path}\""),
        }
    }
}

impl PathOp {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let _turn = self.take_turn(scope)?;
        let mut journal = Journal::default();
        let prepared = self.steps.iter().try_for_each(|step| self.prepare(step, scope, &mut journal));
        if let Err(error) = prepared.and_then(|()| scope.carry_on()) {
            return Err(journal.abandon(error));
        }
        journal.commit()?;
        let done: Vec<_> = self.steps.iter().map(Step::name).collect();
        Ok(Output::object(&serde_json::json!({"done": done})))
    }

    /// Keeps edits away from a regular file meanwhile. The steps report whatever prevents opening it.
    fn take_turn(&self, scope: &Scope) -> Result<Option<File>> {
        let verb = self.steps.first().map_or("change", Step::name);
        let link = if self.steps.iter().any(|step| matches!(step, Step::Truncate(_) | Step::Chmod(_))) {
            Link::Target
        } else {
            Link::Itself
        };
        loop {
            let Ok(place) = Place::locate(scope, &self.path, link, Access::Look) else { return Ok(None) };
            let Some(Ok((file, _))) = place.status.is_ok().then(|| place.open_file(verb, OFlag::O_RDONLY)) else {
                return Ok(None);
            };
            if place.take_turn(verb, &file)?.is_some() {
                return Ok(Some(file));
            }
            scope.carry_on()?;
        }
    }

    fn prepare<'a>(&'a self, step: &'a Step, scope: &'a Scope, journal: &mut Journal<'a>) -> Result<()> {
        let verb = step.name();
        let (link, access) = match step {
            Step::Copy(_) => (Link::Target, Access::Look),
            Step::Mkpath(_) | Step::Truncate(_) | Step::Chmod(_) => (Link::Target, Access::Change),
            _ => (Link::Itself, Access::Change),
        };
        let place = Place::locate(scope, &self.path, link, access)?;
        let fail = |errno: Errno| place.failure(verb, errno);
        let refuse = |reason| Err(place.refusal(verb, reason));
        let kind = || place.status.map(|status| Kind::of(&status)).map_err(fail);
        match step {
            Step::Unlink if kind()? == Kind::Directory => refuse("it is a directory; use rmdir"),
            Step::Rmdir if kind()? != Kind::Directory => refuse("it is no directory; use unlink"),
            Step::Rmdir if !self.recursive && !tree::is_empty(&place).map_err(fail)? => Err(fail(Errno::ENOTEMPTY)),
            Step::Unlink | Step::Rmdir => {
                tree::check(&place, verb, Purpose::Remove, None)?;
                journal.remove(place.clone(), self.recursive).map_err(fail)
            }
            Step::Mkpath(_) if place.kind() == Some(Kind::Directory) => Ok(()),
            Step::Mkpath(mode) => journal.make_directories(&place, &place.real, Some(*mode)).map_err(fail),
            Step::Mkdir(_) if place.entry().err() == Some(Errno::ENOENT) => refuse("its parent is missing; use mkpath"),
            Step::Mkdir(mode) => journal.make_directories(&place, &place.real, Some(*mode)).map_err(fail),
            Step::Symlink(target) => {
                let link = journal.make_parents(place.clone(), verb)?;
                journal.make_link(link, target).map_err(fail)
            }
            Step::Truncate(length) => {
                let (file, status) = place.open_file(verb, OFlag::O_WRONLY)?;
                place.check_single_link(verb, &status)?;
                journal.truncate(place.clone(), file, *length);
                Ok(())
            }
            Step::Chmod(mode) if mode & SET_ID_BITS.bits() != 0 && kind()? != Kind::Directory => {
                refuse("a set-ID file would run with its owner's rights outside the sandbox; choose a mode below 2000")
            }
            Step::Chmod(mode) => journal.change_mode(place.clone(), *mode).map_err(fail),
            Step::Copy(_) if kind()? == Kind::Directory && !self.recursive => {
                refuse("it is a directory; pass recursive=true to copy what it holds")
            }
            Step::Copy(to) => {
                let to = destination(&place, verb, to, Purpose::Copy, journal)?;
                copy(&place, verb, to, Copying { keep_times: false, length: journal.pending_length() }, journal)
            }
            Step::Rename(to) => {
                let to = destination(&place, verb, to, Purpose::Move, journal)?;
                match journal.rename(place.clone(), to.clone()) {
                    // Each grant is a mount of its own, even on one file system.
                    Err(Errno::EXDEV) => {
                        tree::check(&place, verb, Purpose::Remove, None)?;
                        copy(
                            &place,
                            verb,
                            to,
                            Copying { keep_times: true, length: journal.pending_length() },
                            journal,
                        )?;
                        journal.remove(place.clone(), true).map_err(fail)
                    }
                    Err(errno @ (Errno::EEXIST | Errno::EROFS)) => Err(to.failure("rename to", errno)),
                    other => other.map_err(fail),
                }
            }
        }
    }
}

/// A free place, with parents, that may take everything at `source`.
fn destination<'a>(
    source: &Place<'a>,
    verb: &str,
    path: &'a Location,
    purpose: Purpose,
    journal: &mut Journal<'a>,
) -> Result<Place<'a>> {
    source.status.map_err(|errno| source.failure(verb, errno))?;
    let place = Place::locate(source.scope, path, Link::Itself, Access::Change)?;
    let verb_to = format!("{verb} to");
    match place.kind() {
        Some(Kind::Directory) => {
            Err(place.refusal(&verb_to, "it already exists as a directory; give the whole new name"))
        }
        Some(_) => Err(place.failure(&verb_to, Errno::EEXIST)),
        None if place.real.starts_with(&source.real) => Err(place.refusal(&verb_to, "it lies inside the source")),
        None => {
            tree::check(source, verb, purpose, Some(&place.real))?;
            journal.make_parents(place, &verb_to)
        }
    }
}

/// The copy gets its name only when it is complete.
fn copy<'a>(source: &Place<'a>, verb: &str, to: Place<'a>, how: Copying, journal: &mut Journal<'a>) -> Result<()> {
    let draft = to.spare_sibling();
    let verb_to = format!("{verb} {} to", source.scope.show(source.asked));
    journal.own(draft.clone());
    how.copy(source, &draft).map_err(|error| to.failure(&verb_to, error))?;
    let named = draft.entry().and_then(|from| fs::rename_to_new(from, to.entry()?));
    named.map_err(|errno| to.failure(&verb_to, errno))?;
    journal.own(to);
    Ok(())
}
