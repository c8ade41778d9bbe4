//! Makes changes to names in a way that can be taken back, by this worker or by a later one.
//!
//! Invariant: unless it is committed, a journal undoes what it did, last first. Each step is logged before
//! it is taken. Removals and truncations are carried out by the commit.

mod step;

pub use step::Step;

use super::Location;
use super::log::{Entry, Node, Receipt, Recorder};
use super::place::Place;
use super::scope::Scope;
use crate::error::{Context, Error, Result};
use crate::protocol::Output;
use crate::sys::clock;
use crate::sys::fs::{self, Kind};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{fsync, symlinkat, syncfs};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use step::When;

const MOST_FAILURES_NAMED: usize = 10;
/// With more files, flushing the whole file system is quicker.
pub const MOST_SYNCED_SINGLY: usize = 16;

pub struct Journal<'a> {
    pub recorder: &'a mut Recorder,
    scope: &'a Scope<'a>,
    taken: Vec<Step>,
    truncation: Option<(Place<'a>, File, u64)>,
    /// Whether the commit is to outlast a power cut.
    is_durable: bool,
}

impl<'a> Journal<'a> {
    pub fn new(scope: &'a Scope, recorder: &'a mut Recorder) -> Self {
        Self { recorder, scope, taken: Vec::new(), truncation: None, is_durable: false }
    }

    /// Logs `step`, and takes it by `act`.
    pub fn take(&mut self, step: Step, act: &dyn Fn() -> nix::Result<()>) -> nix::Result<()> {
        self.recorder.note(&step);
        self.recorder.flush().and_then(|()| act())?;
        self.taken.push(step);
        Ok(())
    }

    /// Logs all `steps` for good, then takes each once `check` agrees.
    pub fn take_all(&mut self, steps: Vec<Step>, check: &mut dyn FnMut(&Step) -> Result<()>) -> Result<()> {
        steps.iter().for_each(|step| self.recorder.note(step));
        self.recorder.sync().map_err(|errno| error!("{}", errno.desc()))?;
        self.is_durable = true;
        for step in steps {
            check(&step)?;
            step.take(self.scope).map_err(|errno| self.scope.at(step.path()).failure("change", errno))?;
            self.taken.push(step);
        }
        self.sync_names();
        Ok(())
    }

    /// The log may lie on another disk, and must not say that steps stand which a power cut can still lose.
    fn sync_names(&self) {
        let directories: BTreeSet<_> = self.taken.iter().filter_map(|step| step.path().parent()).collect();
        // Some have been removed or closed, and not every file system flushes a directory.
        let mut opened = directories.iter().filter_map(|path| self.scope.at(path).open(OFlag::O_DIRECTORY).ok());
        match directories.len() {
            ..=MOST_SYNCED_SINGLY => opened.for_each(|directory| _ = fsync(directory)),
            _ => _ = opened.next().map(syncfs),
        }
    }

    /// Creates what is missing above `place`, and returns it located anew.
    pub fn make_parents(&mut self, place: Place<'a>, verb: &str) -> Result<Place<'a>> {
        let Some(parent) = place.real.parent().filter(|_| place.entry().err() == Some(Errno::ENOENT)) else {
            return Ok(place);
        };
        match self.make_directories(parent, None) {
            Ok(()) | Err(Errno::EEXIST) => Ok(Place::at(place.scope, place.asked, place.real.clone())),
            Err(errno) => Err(place.failure(verb, errno)),
        }
    }

    /// Creates the link-free `path` and its missing parents. Without a mode the umask decides.
    pub fn make_directories(&mut self, path: &Path, mode: Option<u32>) -> nix::Result<()> {
        let scope = self.scope;
        let is_missing = |path: &&Path| scope.at(path).status.err() == Some(Errno::ENOENT);
        let wanted: Vec<_> = [path].into_iter().chain(path.ancestors().skip(1).take_while(is_missing)).collect();
        let first_mode = Mode::from_bits_truncate(if mode.is_some() { 0o700 } else { 0o777 });
        let mut made = Vec::new();
        for directory in wanted.into_iter().rev() {
            let place = scope.at(directory);
            let (parent, name) = place.entry()?;
            match self.make(&place, Kind::Directory, &|| mkdirat(parent, name, first_mode)) {
                // Another call needed the same parent.
                Err(Errno::EEXIST) if directory != path => continue,
                other => other?,
            }
            let entry = Entry::new(directory, Node::Absent, Node::at(&scope.at(directory))?);
            self.recorder.record(Entry { is_parent: mode.is_none() || directory != path, ..entry });
            made.push(directory);
        }
        // Innermost first, since the mode may close a directory.
        let Some(mode) = mode else { return Ok(()) };
        made.into_iter().rev().try_for_each(|directory| {
            let place = scope.at(directory);
            self.recorder.record_status(&place, Some(mode)).and_then(|()| self.change_mode(&place, mode))
        })
    }

    pub fn make_link(&mut self, place: &Place, target: &Location) -> nix::Result<()> {
        let (parent, name) = place.entry()?;
        self.make(place, Kind::Symlink, &|| symlinkat(&target.0, parent, name))?;
        self.recorder.record(Entry::new(&place.real, Node::Absent, Node::Link(target.clone())));
        Ok(())
    }

    /// What is already there must not come into the log as ours.
    fn make(&mut self, place: &Place, kind: Kind, act: &dyn Fn() -> nix::Result<()>) -> nix::Result<()> {
        if place.status.is_ok() { Err(Errno::EEXIST) } else { self.take(Step::Make(place.location(), kind), act) }
    }

    /// A spare name beside `place`, for something that the caller makes.
    pub fn draft<'p>(&mut self, place: &Place<'p>) -> nix::Result<Place<'p>> {
        let draft = place.spare_sibling();
        self.take(Step::Draft(draft.location()), &|| Ok(())).map(|()| draft)
    }

    /// Gives a complete draft its name.
    pub fn install(&mut self, draft: &Place, to: &Place) -> nix::Result<()> {
        self.move_name(draft, to, Some(clock::now()))
    }

    pub fn change_mode(&mut self, place: &Place, mode: u32) -> nix::Result<()> {
        let before = place.current_status()?.st_mode & 0o7777;
        let step = Step::Mode { path: place.location(), before, after: mode, is_new: false };
        self.take(step, &|| fs::change_mode(place.entry()?, mode))
    }

    pub fn rename(&mut self, from: &Place, to: &Place) -> nix::Result<()> {
        self.move_name(from, to, None)
    }

    fn move_name(&mut self, from: &Place, to: &Place, drafted: Option<std::time::Duration>) -> nix::Result<()> {
        let step =
            Step::Rename { from: from.location(), to: to.location(), inode: from.current_status()?.st_ino, drafted };
        self.take(step, &|| fs::rename_to_new(from.entry()?, to.entry()?))
    }

    /// Moves a name aside, to be removed by the commit.
    pub fn remove(&mut self, place: &Place, with_content: bool) -> nix::Result<()> {
        let aside = place.spare_sibling();
        let path = match self.rename(place, &aside) {
            Ok(()) => aside.location(),
            // A full disk or an overlay refuses the move, but not the removal.
            Err(Errno::ENOSPC | Errno::EDQUOT | Errno::EXDEV) if !self.recorder.has_failed() => place.location(),
            Err(errno) => return Err(errno),
        };
        self.take(Step::Remove { path, with_content }, &|| Ok(()))
    }

    pub fn truncate(&mut self, place: Place<'a>, file: File, length: u64) {
        self.truncation = Some((place, file, length));
    }

    /// The length that the commit will give the file.
    pub fn pending_length(&self) -> Option<u64> {
        self.truncation.as_ref().map(|(_, _, length)| *length)
    }

    /// Commits if the `work` has succeeded, and else takes it back.
    pub fn conclude(mut self, work: Result<()>) -> Result<Receipt> {
        let receipt = match work.and_then(|()| self.commit()) {
            Ok(receipt) => receipt,
            Err(cause) => return Err(self.abandon(cause)),
        };
        let taken = std::mem::take(&mut self.taken);
        let removals = taken.iter().filter(|step| matches!(step, Step::Remove { .. }));
        match describe(self.scope, &mut removals.map(|step| (step, step.tidy(self.scope).map_err(Into::into)))) {
            Some(left) => bail!("The change is made, but not all could be removed. This is left: {left}"),
            None => Ok(receipt),
        }
    }

    fn commit(&mut self) -> Result<Receipt> {
        let fail = |errno: Errno| error!("{}", errno.desc());
        self.scope.carry_on()?;
        let receipt = self.recorder.seal(self.scope.workdir);
        self.recorder.flush().map_err(fail)?;
        if let Some((place, file, length)) = self.truncation.take() {
            file.set_len(length).map_err(|error| place.failure("truncate", error))?;
        }
        self.recorder.commit().map_err(fail)?;
        if self.is_durable {
            // The change is made by now, so a failure here is no reason to take it back.
            let _ = self.recorder.sync();
        }
        Ok(receipt)
    }

    /// Lets the steps stand, after a last one that made the change by itself.
    pub fn keep(mut self) {
        self.taken.clear();
    }

    /// Undoes everything, and adds the outcome to the `cause`.
    fn abandon(mut self, cause: Error) -> Error {
        let had_steps = !self.taken.is_empty();
        match self.roll_back(When::AtOnce) {
            Some(failure) => error!("{cause}. Undoing the earlier steps failed too, so check the paths: {failure}"),
            None if had_steps => error!("{cause}. The earlier steps were undone."),
            None => cause,
        }
    }

    /// Goes on after a failure, and describes the failures.
    fn roll_back(&mut self, when: When) -> Option<String> {
        let (steps, scope, log) = (std::mem::take(&mut self.taken), self.scope, self.recorder.file());
        describe(scope, &mut steps.iter().rev().map(|step| (step, step.take_back(scope, log, when))))
    }
}

impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.roll_back(When::AtOnce);
    }
}

/// Runs through all `outcomes`, and names the first few failures.
fn describe(scope: &Scope, outcomes: &mut dyn Iterator<Item = (&Step, std::io::Result<()>)>) -> Option<String> {
    let failure = |(step, outcome): (&Step, std::io::Result<()>)| {
        outcome.err().map(|error| format!("{}: {error}", scope.show(step.path())))
    };
    let failures: Vec<_> = outcomes.filter_map(failure).collect();
    let more = if failures.len() > MOST_FAILURES_NAMED { "; and more" } else { "" };
    (!failures.is_empty()).then(|| failures[..failures.len().min(MOST_FAILURES_NAMED)].join("; ") + more)
}

/// Completes or takes back the change that a worker left unfinished in the log.
pub fn recover(scope: &Scope, recorder: &mut Recorder) -> Result<Output> {
    let (steps, is_committed) =
        recorder.resume().inspect_err(|_| recorder.leave()).context(|| "cannot read the log")?;
    if is_committed || steps.iter().any(|step| step.has_landed(scope)) {
        // A name that could not be moved aside may have been used again since.
        let is_spare = |step: &&Step| super::place::is_spare(step.path());
        steps.iter().filter(is_spare).for_each(|step| _ = step.tidy(scope));
        steps.iter().for_each(|step| step.close_again(scope));
        return Ok(Output::text("The change had been made, and stands."));
    }
    let mut journal = Journal::new(scope, recorder);
    journal.taken = steps;
    let note = match journal.roll_back(When::Later) {
        Some(left) => format!("The change was interrupted, and was taken back except for {left}."),
        None => "The change was interrupted and was taken back, so the files are as they were before it.".into(),
    };
    journal.recorder.interrupt(note.clone());
    Ok(Output::text(note))
}
