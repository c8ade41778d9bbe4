//! Shows a staged change, and carries it over to the real tree.
//!
//! Invariant: only what the plan lists as changed is written, and only if the real tree is still its base.

use super::survey::Plan;
use super::transition::{self, Target, Targets};
use super::{conflict, guarded, stranger};
use crate::error::{Context, Result};
use crate::files::diff::{self, Cursor, Side};
use crate::files::journal::Journal;
use crate::files::log::{self, Blob, Content, Entry, Node, Recorder};
use crate::files::scope::{Pulse, Scope};
use crate::protocol::Output;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::rc::Rc;

const ADVICE: &str = "discard this change and stage the command again";

/// The operation. It fetches the staged files by their place in the plan.
#[derive(Debug, Serialize, Deserialize)]
pub struct Apply(pub Plan);

/// The operation for a page of the diff, which fetches in the same way.
#[derive(Debug, Serialize, Deserialize)]
pub struct StagedDiff(pub Plan, pub Cursor);

impl Apply {
    pub(in crate::files) fn run(&self, scope: &Scope, recorder: &mut Recorder) -> Result<Output> {
        let targets = self.check(scope)?;
        recorder.give_up(log::obstacle(self.0.weight(), recorder.limit()));
        let mut pulse = Pulse::new(scope);
        for (path, target) in &targets {
            pulse.carry_on()?;
            let entry = record(scope, path, target, recorder)?;
            recorder.record(entry);
        }
        let mut journal = Journal::new(scope, recorder);
        let work = transition::carry_out(scope, &mut journal, &targets, &|number| scope.fetch(number).map(Rc::new));
        journal.conclude(work).map(|receipt| Output::object(&receipt))
    }

    fn check(&self, scope: &Scope) -> Result<Targets<'_>> {
        let (mut targets, mut going, mut conflicts) = (Targets::new(), BTreeSet::new(), Vec::new());
        let mut pulse = Pulse::new(scope);
        // From the outside in, so that a refusal names nothing inside a hidden directory.
        for (_, item) in self.0.changed() {
            pulse.carry_on()?;
            let path = &item.entry.path;
            let read_only = || (!scope.guard.writable(path)).then_some("read-only in the sandbox");
            if let Some(why) = guarded::objection(scope, &item.entry).or_else(read_only) {
                bail!("Permission denied: {} is {why}, or denied by a rule, so nothing was touched", scope.show(path));
            }
        }
        for (source, item) in self.0.changed().rev() {
            pulse.carry_on()?;
            let Entry { path, before, after, .. } = &item.entry;
            let place = scope.at(path);
            let found = Node::at(&place).map_err(|errno| place.failure("change", errno))?;
            if !item.base.holds(before, &found, &place) {
                conflicts.push(place.real.clone());
            } else if found.is_directory() && !after.is_directory() {
                conflicts.extend(stranger(&place, &going));
            }
            going.insert(&**path);
            let (status, rank) = (place.status.ok(), item.written);
            targets.insert(path, Target { found, status, wanted: after, attributes: None, source, rank });
        }
        if conflicts.is_empty() { Ok(targets) } else { Err(conflict(scope, conflicts, ADVICE)) }
    }
}

/// Keeps both sides of one path for an undo.
fn record(scope: &Scope, path: &std::path::Path, target: &Target, recorder: &mut Recorder) -> Result<Entry> {
    let place = scope.at(path);
    let fail = |errno| place.failure("change", errno);
    if !recorder.keeps() {
        return Ok(Entry::new(path, target.found.clone(), target.wanted.clone()));
    }
    let Node::File(mode, staged) = target.wanted else {
        let before = recorder.capture(&place, 0).map_err(fail)?;
        return recorder.entry(&place, before, target.wanted.clone()).map_err(fail);
    };
    let before = if staged.shared == 0 { recorder.capture(&place, 0) } else { recorder.capture_untouched(&place) };
    let before = before.map_err(fail)?;
    let after = match staged.shared {
        0 => {
            let blob = recorder.keep_from(scope, &scope.fetch(target.source)?, staged.blob).map_err(fail)?;
            Node::File(*mode, Content::of(blob))
        }
        _ => before.clone().with_mode(*mode),
    };
    recorder.entry(&place, before, after).map_err(fail)
}

impl StagedDiff {
    pub(in crate::files) fn run(&self, scope: &Scope) -> Result<Output> {
        let Self(plan, cursor) = self;
        let mut effect = plan.effect();
        effect.entries.retain(|entry| !scope.withholds(&entry.path));
        let load = |entry: &Entry, side, _: &Content| {
            scope.carry_on()?;
            let file = match side {
                Side::Before => scope.at(&entry.path).open_file("read", OFlag::O_RDONLY)?.0,
                Side::After => scope.fetch(plan.items.partition_point(|item| item.entry.path.0 < entry.path.0))?,
            };
            let size = file.metadata().map(|found| found.len().min(diff::LARGEST_SHOWN));
            size.and_then(|size| Blob::whole(size).load(&file)).context(|| "cannot read it")
        };
        Ok(Output::object(&diff::render(&effect, scope.workdir, *cursor, scope.budget, &load)))
    }
}
