//! Gives back what a recorded change replaced.
//!
//! Invariant: a path is restored only if it is still as the change left it.

use super::transition::{self, Target, Targets};
use super::{conflict, guarded, stranger};
use crate::error::{Context, Result};
use crate::files::journal::Journal;
use crate::files::log::{Effect, Entry, Node, Record, Recorder};
use crate::files::path_op;
use crate::files::scope::{Access, Pulse, Scope};
use crate::files::tree::{self, Purpose};
use crate::protocol::Output;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::rc::Rc;

const ADVICE: &str = "undo the later changes first, or take the old text from this change's diff";
/// Each takes a descriptor.
const MOST_TURNS: usize = 32;

/// The operation. The file that it fetches is the segment with the change.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undo {
    /// Where the record is.
    pub at: u64,
    /// Whether the change came from a staged command.
    pub was_staged: bool,
}

impl Undo {
    pub(in crate::files) fn run(&self, scope: &Scope, recorder: &mut Recorder) -> Result<Output> {
        let log = Rc::new(scope.fetch(0)?);
        let effect =
            Record::read(&log, self.at).and_then(|record| record.ok_or(std::io::ErrorKind::NotFound)?.effect(&log));
        let effect = effect.context(|| "cannot read the change")?;
        let mut turns = Vec::new();
        let mut journal = Journal::new(scope, recorder);
        let work = move_back(scope, &effect, &log, &mut journal).and_then(|()| {
            let targets = self.check(scope, &effect, &log, &mut turns)?;
            transition::carry_out(scope, &mut journal, &targets, &|_| Ok(Rc::clone(&log)))
        });
        journal.conclude(work).map(|_| Output::text(""))
    }

    /// `turns` gets the locks that keep file tools away meanwhile.
    fn check<'e>(&self, scope: &Scope, effect: &'e Effect, log: &File, turns: &mut Vec<File>) -> Result<Targets<'e>> {
        let (mut targets, mut going, mut conflicts) = (Targets::new(), BTreeSet::new(), Vec::new());
        let mut pulse = Pulse::new(scope);
        let differing = || effect.entries.iter().filter(|entry| entry.before != entry.after);
        // From the outside in, so that a refusal names nothing inside a hidden directory.
        differing().try_for_each(|entry| pulse.carry_on().and_then(|()| self.admit(scope, entry)))?;
        for entry in differing().rev() {
            pulse.carry_on()?;
            let mut place = scope.at(&entry.path);
            if effect.entries.len() <= MOST_TURNS {
                let opened = place.status.is_ok().then(|| place.open_file("restore", OFlag::O_RDONLY).ok()).flatten();
                // Two names of one file would wait for each other.
                if let Some((file, _)) = opened.filter(|(_, status)| status.st_nlink == 1) {
                    place.take_turn("restore", &file)?;
                    place.status = place.current_status();
                    turns.push(file);
                }
            }
            let fail = |error: std::io::Error| place.failure("restore", error);
            let found = Node::at(&place).map_err(|errno| fail(errno.into()))?;
            let is_going = found.is_directory() && !entry.before.is_directory();
            let obstacle = match entry.after.is_at(&place, log).map_err(fail)? {
                true => is_going.then(|| stranger(&place, &going)).flatten(),
                false => Some(place.real.clone()),
            };
            match obstacle {
                Some(_) if entry.is_parent => {}
                Some(path) => conflicts.push(path),
                None => {
                    let (status, wanted) = (place.status.ok(), &entry.before);
                    let attributes = Entry::removes(wanted, &entry.after).then(|| entry.attributes.unwrap_or_default());
                    targets.insert(&entry.path, Target { found, status, wanted, attributes, source: 0, rank: 0 });
                }
            }
            // What is in conflict is named once, and not again for its directory.
            if entry.before == Node::Absent && (!entry.is_parent || targets.contains_key(&*entry.path)) {
                going.insert(&*entry.path);
            }
        }
        if conflicts.is_empty() { Ok(targets) } else { Err(conflict(scope, conflicts, ADVICE)) }
    }

    fn admit(&self, scope: &Scope, entry: &Entry) -> Result<()> {
        if !self.was_staged || guarded::objection(scope, entry).is_some() {
            scope.admit(&entry.path, Access::Change)?;
        }
        if !scope.guard.writable(&entry.path) {
            bail!("the sandbox no longer has {} writable, so nothing was touched", scope.show(&entry.path));
        }
        Ok(())
    }
}

fn move_back(scope: &Scope, effect: &Effect, log: &File, journal: &mut Journal) -> Result<()> {
    let Some((from, to)) = &effect.moved else { return Ok(()) };
    let (origin, moved) = (scope.at(from), scope.at(to));
    tree::check(&moved, "restore", Purpose::Move, Some(from))
        .or_else(|error| moved.status.map_or(Ok(()), |_| Err(error)))?;
    let as_left = effect.entries.iter().find(|entry| entry.path == *from).map(|entry| &entry.after);
    if !as_left.is_some_and(|node| node.is_at(&moved, log).unwrap_or(false)) {
        return Err(conflict(scope, vec![moved.real], ADVICE));
    }
    if origin.status.is_ok() || origin.entry().is_err() {
        return Err(conflict(scope, vec![origin.real], ADVICE));
    }
    path_op::rename(&moved, "restore", &origin, journal)
}
