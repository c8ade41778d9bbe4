//! Removes, creates, copies and moves names.
//!
//! Invariant: all steps happen or none. What cannot be taken back waits until every step has succeeded.

use super::journal::{self, Journal};
use super::log::{self, Content, Entry, Node, Receipt, Recorder};
use super::place::{Link, Place};
use super::scope::{Access, Scope};
use super::tree::{self, Copying, Purpose};
use super::{Location, SET_ID_BITS};
use crate::error::Result;
use crate::protocol::Output;
use crate::sys::fs::Kind;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::fs::File;

/// The `path-op` operation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PathOp {
    pub path: Location,
    pub steps: Vec<Step>,
    /// Lets `Rmdir` and `Copy` take a directory's content too.
    pub recursive: bool,
}

/// One thing to do with the path.
#[derive(Debug, Clone, Serialize, Deserialize)]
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

#[derive(Serialize)]
struct Done {
    done: Vec<&'static str>,
    #[serde(flatten)]
    receipt: Receipt,
}

impl PathOp {
    pub(super) fn run(&self, scope: &Scope, recorder: &mut Recorder) -> Result<Output> {
        let _turn = self.take_turn(scope)?;
        recorder.give_up(self.obstacle(scope, recorder.limit()));
        let mut journal = Journal::new(scope, recorder);
        let prepared = self.steps.iter().try_for_each(|step| self.prepare(step, scope, &mut journal));
        let receipt = journal.conclude(prepared)?;
        Ok(Output::object(&Done { done: self.steps.iter().map(Step::name).collect(), receipt }))
    }

    /// Why it could not be undone, if so.
    pub(super) fn obstacle(&self, scope: &Scope, limit: u64) -> Option<String> {
        let locate = |link| Place::locate(scope, &self.path, link, Access::Look).ok();
        let size = || Some(locate(Link::Target)?.status.ok()?.st_size as u64);
        let shared = |step: &Step| if let Step::Truncate(length) = step { Some(size()?.min(*length)) } else { None };
        let weigh = |step: &Step| match step {
            Step::Unlink | Step::Rmdir => Some(tree::weigh(&locate(Link::Itself)?, limit)),
            Step::Copy(_) => Some(tree::weigh(&locate(Link::Target)?, limit)),
            Step::Truncate(length) => Some(size()?.abs_diff(*length)),
            _ => None,
        };
        log::obstacle(self.steps.iter().filter_map(weigh).fold(0, u64::saturating_add), limit)
            .or_else(|| log::obstacle_to_checking(self.steps.iter().find_map(shared)?))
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
                journal
                    .recorder
                    .record_tree(&place, false)
                    .and_then(|()| journal.remove(&place, self.recursive))
                    .map_err(fail)
            }
            Step::Mkpath(_) if place.kind() == Some(Kind::Directory) => Ok(()),
            Step::Mkpath(mode) => journal.make_directories(&place.real, Some(*mode)).map_err(fail),
            Step::Mkdir(_) if place.entry().err() == Some(Errno::ENOENT) => refuse("its parent is missing; use mkpath"),
            Step::Mkdir(mode) => journal.make_directories(&place.real, Some(*mode)).map_err(fail),
            Step::Symlink(target) => {
                let link = journal.make_parents(place.clone(), verb)?;
                journal.make_link(&link, target).map_err(fail)
            }
            Step::Truncate(length) => {
                let (file, status) = place.open_file(verb, OFlag::O_WRONLY)?;
                place.check_single_link(verb, &status)?;
                record_truncation(&place, *length, journal).map_err(fail)?;
                journal.truncate(place.clone(), file, *length);
                Ok(())
            }
            Step::Chmod(mode) if mode & SET_ID_BITS.bits() != 0 && kind()? != Kind::Directory => {
                refuse("a set-ID file would run with its owner's rights outside the sandbox; choose a mode below 2000")
            }
            Step::Chmod(mode) => journal
                .recorder
                .record_status(&place, Some(*mode))
                .and_then(|()| journal.change_mode(&place, *mode))
                .map_err(fail),
            Step::Copy(_) if kind()? == Kind::Directory && !self.recursive => {
                refuse("it is a directory; pass recursive=true to copy what it holds")
            }
            Step::Copy(to) => {
                let to = destination(&place, verb, to, Purpose::Copy, journal)?;
                copy(&place, verb, &to, false, journal)?;
                journal.recorder.record_tree(&scope.at(&to.real), true).map_err(fail)
            }
            Step::Rename(to) => {
                let to = destination(&place, verb, to, Purpose::Move, journal)?;
                journal.recorder.record_status(&place, None).map_err(fail)?;
                journal.recorder.record_move(&place.real, &to.real);
                rename(&place, verb, &to, journal)
            }
        }
    }
}

fn record_truncation(place: &Place, length: u64, journal: &mut Journal) -> nix::Result<()> {
    let Node::File(mode, before) = journal.recorder.capture(place, length)? else { return Err(Errno::ENODATA) };
    let after = if length == before.size {
        before.clone()
    } else {
        Content { size: length, blob: Default::default(), ..before.clone() }
    };
    let new_mode = mode & !SET_ID_BITS.bits();
    let (old, new) = (Node::File(mode, before.clone()), Node::File(new_mode, after.clone()));
    journal.recorder.record(Entry::new(&place.real, old, new));
    // The kernel would drop some of the bits by itself, and an undo must know which.
    if new_mode != mode {
        journal.change_mode(place, new_mode)?;
    }
    if !journal.recorder.keeps() {
        return Ok(());
    }
    journal.take(journal::Step::Rewrite { path: place.location(), before, after }, &|| Ok(()))
}

/// Moves all at `place` to the free place `to`.
pub(super) fn rename(place: &Place, verb: &str, to: &Place, journal: &mut Journal) -> Result<()> {
    match journal.rename(place, to) {
        // Each grant is a mount of its own, even on one file system.
        Err(Errno::EXDEV) => {
            tree::check(place, verb, Purpose::Remove, None)?;
            copy(place, verb, to, true, journal)?;
            journal.remove(place, true).map_err(|errno| place.failure(verb, errno))
        }
        Err(errno @ (Errno::EEXIST | Errno::EROFS)) => Err(to.failure("rename to", errno)),
        other => other.map_err(|errno| place.failure(verb, errno)),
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
fn copy(source: &Place, verb: &str, to: &Place, is_move: bool, journal: &mut Journal) -> Result<()> {
    let verb_to = format!("{verb} {} to", source.scope.show(source.asked));
    let draft = journal.draft(to).map_err(|errno| to.failure(&verb_to, errno))?;
    let how = Copying { is_move, length: journal.pending_length() };
    how.copy(source, &draft).map_err(|error| to.failure(&verb_to, error))?;
    journal.install(&draft, to).map_err(|errno| to.failure(&verb_to, errno))
}
