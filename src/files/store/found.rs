//! One change of the store, and what can be done with it: showing, undoing, applying and discarding.
//!
//! Invariant: an operation follows [`Found::reserve`], so the change is still what a prompt showed.

use super::segment::Segment;
use super::staging::{Staging, list_files, reading};
use super::{Listed, Origin, State, Store};
use crate::error::{Context, Result};
use crate::files::diff::{self, Cursor, Page};
use crate::files::log::{self, Effect, Entry, Intent, Phase, Purpose, Receipt, Record};
use crate::files::restore::{Apply, Plan, StagedDiff, Undo};
use crate::files::worker::{Loans, text_of};
use crate::files::{Caller, Operation};
use crate::policy::Grants;
use crate::sandbox::Guard;
use crate::text::budget::Budget;
use serde_json::{Map, Value, json};
use std::mem;

/// What can be done with a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Undo,
    Apply,
    Discard,
}

/// A change that was looked up.
pub struct Found {
    pub listed: Listed,
    pub origin: Origin,
    pub intent: Intent,
    pub(super) held: Held,
}

pub(super) enum Held {
    Recorded(Segment, Record),
    Staged(Box<Staging>),
}

impl Verb {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["undo", "apply", "discard"][self as usize]
    }
}

impl Found {
    /// Makes sure that `verb` fits the change, and keeps others from it until this is dropped.
    pub fn reserve(&mut self, verb: Verb) -> Result<()> {
        let Listed { id, state, note, .. } = &self.listed;
        let note = note.as_deref().unwrap_or_default();
        match (&mut self.held, verb, state) {
            (Held::Staged(_), Verb::Undo, _) => bail!("The change {id} is only staged; discard drops it"),
            (Held::Staged(staging), ..) => staging.lock().map(|()| self.intent = staging.meta.intent.clone()),
            (_, Verb::Apply | Verb::Discard, _) => {
                bail!("The change {id} is {}, and only a staged one can be applied or discarded", state.name())
            }
            (Held::Recorded(segment, record), Verb::Undo, State::Done) => {
                let is_done = || {
                    Record::read(&segment.file, record.at).is_ok_and(|it| it.is_some_and(|it| it.phase == Phase::Done))
                };
                if !segment.reserve(record) || !is_done() {
                    bail!("The change {id} is being undone by another call; see `changes`");
                }
                Ok(())
            }
            (.., State::Undone) => bail!("The change {id} has been undone already"),
            (.., State::Running) => bail!("The change {id} is still under way; see `changes`"),
            _ => bail!("There is nothing to undo in {id}. {note}"),
        }
    }

    /// The grants that undoing or applying it needs.
    pub fn grants(&self) -> Grants {
        if self.is_staged() { Grants::from(["workdir-write"]) } else { self.intent.grants.clone() }
    }

    /// Whether it has yet to be applied.
    pub fn is_staged(&self) -> bool {
        matches!(self.held, Held::Staged(_))
    }

    /// The diff of a change that was made, or of its undoing, without what `guard` hides.
    pub fn recorded_diff(&self, guard: Option<&Guard>, undoing: bool, cursor: Cursor, budget: Budget) -> Result<Page> {
        let Held::Recorded(segment, _) = &self.held else { bail!("the change is only staged") };
        if !matches!(self.listed.state, State::Done | State::Undone) {
            let Listed { state, note, .. } = &self.listed;
            let note = note.as_deref().unwrap_or_default();
            return Ok(Page::whole(format!("[No diff: the change is {}. {note}]\n", state.name())));
        }
        let mut effect = self.effect()?;
        let is_shown = |path: &_| guard.is_none_or(|guard| !guard.hides(path));
        effect.entries.retain(|entry| is_shown(&entry.path));
        effect.moved = effect.moved.filter(|(from, to)| is_shown(from) && is_shown(to));
        if undoing {
            effect.entries.iter_mut().for_each(|entry| mem::swap(&mut entry.before, &mut entry.after));
            effect.moved = effect.moved.map(|(from, to)| (to, from));
        }
        Ok(diff::render(&effect, &self.intent.workdir, cursor, budget, &|_, _, content| segment.load(content.blob)))
    }

    fn effect(&self) -> Result<Effect> {
        let Held::Recorded(segment, record) = &self.held else { return Ok(Effect::default()) };
        record.effect(&segment.file).context(|| format!("cannot read the change {}", self.listed.id))
    }
}

impl Store {
    fn plan<'f>(&self, found: &'f mut Found, caller: &Caller) -> Result<Option<(Plan, &'f Staging)>> {
        let Held::Staged(staging) = &mut found.held else { return Ok(None) };
        staging.lock()?;
        Ok(Some((staging.plan(&self.workers, caller)?, &**staging)))
    }

    /// The diff of a staged change against the real tree, after what it leaves out.
    pub fn staged_diff(&self, found: &mut Found, caller: &Caller, cursor: Cursor, budget: Budget) -> Result<Page> {
        let Some((plan, staging)) = self.plan(found, caller)? else { bail!("the change is not staged") };
        let left_out =
            list_files(&plan, &caller.workdir.resolved).remove("left_out").filter(|_| cursor.0 + cursor.1 == 0);
        let heading = left_out.map(|lines| format!("[left out: {lines}]\n")).unwrap_or_default();
        let (permit, budget) = (reading(caller.permit), budget.reserve(2 * heading.len()));
        let file = |number| staged_file(staging, &plan, number);
        let loans = Loans { log: None, files: Some(&file) };
        let operation = Operation::StagedDiff(StagedDiff(plan.clone(), cursor));
        let reply = self.workers.run_with(&Caller { permit: &permit, ..*caller }, &operation, &loans, budget)??;
        let mut page: Page = serde_json::from_str(&text_of(reply)).context(|| "the file worker sent a broken diff")?;
        page.text.insert_str(0, &heading);
        Ok(page)
    }

    /// How many names applying a staged change, or undoing another, removes.
    pub fn removals(&self, found: &mut Found, caller: &Caller) -> Result<usize> {
        Ok(match self.plan(found, caller)? {
            Some((plan, _)) => {
                plan.changed().filter(|(_, it)| Entry::removes(&it.entry.before, &it.entry.after)).count()
            }
            None => {
                let effect = found.effect()?;
                effect.entries.iter().filter(|it| Entry::removes(&it.after, &it.before)).count()
                    + effect.moved.iter().len()
            }
        })
    }

    /// Why applying a staged change could not be undone, if so.
    pub fn obstacle(&self, found: &mut Found, caller: &Caller) -> Result<Option<String>> {
        Ok(self.plan(found, caller)?.and_then(|(plan, _)| log::obstacle(plan.weight(), self.shelf.change_limit())))
    }

    /// Carries out `verb`, for which the change was reserved. Returns the fields for the result.
    pub fn operate(&self, mut found: Found, verb: Verb, caller: &Caller) -> Result<Map<String, Value>> {
        let id = found.listed.id.clone();
        let fail = || format!("cannot {} {id}", verb.name());
        let mut fields = Map::from_iter([("done".into(), json!(verb.name())), ("change".into(), json!(id))]);
        let intent = Intent { time: Intent::now(), grants: found.grants(), ..found.intent.clone() };
        match (&found.held, verb) {
            (Held::Staged(staging), Verb::Discard) => staging.discard()?,
            (Held::Staged(_), _) => fields.extend(self.apply(&mut found, caller, intent).context(fail)?),
            (Held::Recorded(segment, record), _) => {
                let undo = Operation::Undo(Undo { at: record.at, was_staged: intent.purpose != Purpose::Tool });
                let lend = |_| segment.for_reading().context(|| "cannot open the change log");
                let intent = Intent { purpose: Purpose::Undo(id.clone()), ..intent };
                self.run_lending(caller, &intent, &undo, Some(&lend), Budget::of_result(0)).context(fail)?;
                fields.insert("files".into(), found.listed.file_count.into());
            }
        }
        Ok(fields)
    }

    fn apply(&self, found: &mut Found, caller: &Caller, intent: Intent) -> Result<Map<String, Value>> {
        let intent = Intent { purpose: Purpose::Apply(found.listed.id.clone()), ..intent };
        let Some((plan, staging)) = self.plan(found, caller)? else { bail!("it is not staged") };
        let mut fields = list_files(&plan, &caller.workdir.resolved);
        fields.insert("files".into(), plan.changed().count().into());
        fields.shift_remove("more_files");
        if plan.changed().next().is_none() {
            return staging.discard().map(|()| fields);
        }
        let (lend, apply) = (|number| staged_file(staging, &plan, number), Operation::Apply(Apply(plan.clone())));
        let reply = self.run_lending(caller, &intent, &apply, Some(&lend), Budget::of_result(0))?;
        let Receipt { warning, .. } = serde_json::from_str(&text_of(reply)).unwrap_or_default();
        fields.extend(warning.map(|warning| ("warning".into(), warning.into())));
        Ok(fields)
    }
}

fn staged_file(staging: &Staging, plan: &Plan, number: usize) -> Result<std::fs::File> {
    staging.file(plan.items.get(number).map(|item| &*item.entry.path))
}
