//! The tools `changes` and `change-op`.
//!
//! Invariant: old content is shown only under `read`, or in a local prompt. What removes a name needs `manage`.

use super::{Fs, warning};
use crate::error::Result;
use crate::files::{Caller, Cursor, Found, Listed, PREVIEW_BYTES, Verb};
use crate::policy::{Permit, Request, Restrictions};
use crate::protocol::Output;
use crate::sandbox::Workdir;
use crate::server::workdirs::caller;
use crate::server::workdirs::requests::Use;
use crate::server::{Call, Hints, Preview, Run, Tools, choice, tool};
use crate::sys::clock;
use crate::text::budget::Budget;
use crate::text::escape;
use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

const CHANGES_PER_PAGE: usize = 50;
const NOTE_BYTES: usize = 100;

/// Adds the tools.
pub fn add(tools: &mut Tools<Fs>) {
    tools.add::<Changes>().add::<ChangeOp>();
}

tool! {
    /// List your changes and staged commands, newest first, or show the diff of one.
    "changes" (Hints::READS) => struct Changes {
        id: Option<String>,
        cursor: Option<String>,
    }
}

choice! {
    /// What to do with a change.
    enum Operation {
        Undo = "undo",
        Apply = "apply",
        Discard = "discard",
    }
}

tool! {
    /// Undo a change, or apply or discard a staged one. All or nothing; refused if its files have changed since.
    "change-op" (Hints::CHANGES) => struct ChangeOp {
        id: String,
        operation: Operation,
    }
}

impl Run<Fs> for Changes {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let cursor = self.cursor.as_deref().filter(|text| !text.is_empty()).map(str::parse).transpose()?;
        let Some(id) = self.id.filter(|id| !id.is_empty()) else { return list(fs, call, cursor.unwrap_or_default()) };
        let (mut found, workdir) = fs.find_change(call, &id)?;
        let named = found.intent.paths.iter().filter(|_| !found.is_staged()).map(Path::new);
        let uses: Vec<_> = named.map(|path| (path, Use::Read)).collect();
        let mut request = fs.request(workdir, "read", &uses);
        request.grants.insert("workdir-read");
        request.reason = describe("Show", &found.listed);
        let permit = fs.authorize(call, workdir, request)?;
        let caller = caller(call, workdir, &permit);
        diff(fs, &mut found, &caller, false, cursor.unwrap_or_default(), call.budget(None)).map(Output::text)
    }
}

fn list(fs: &Fs, call: &Call, Cursor(skipped, _): Cursor) -> Result<Output> {
    let workdir = fs.workdir(call)?;
    let permit = fs.authorize(call, workdir, Request { grants: ["workdir-read"].into(), ..Request::new("read") })?;
    let most = skipped.saturating_add(CHANGES_PER_PAGE + 1);
    let mut listed = fs.changes.fresh_store().list(call.caller.user.as_deref(), workdir, most);
    let guard = fs.sandbox.hiding_guard(&permit)?;
    listed.iter_mut().for_each(|change| change.withhold(&guard));
    let (mut budget, mut text) = (call.budget(None).reserve(NOTE_BYTES), String::new());
    for (number, change) in listed.iter().enumerate().skip(skipped) {
        let Listed { id, time, state, what, note, .. } = change;
        let (time, note) = (clock::rfc3339(Duration::from_millis(*time)), note.as_deref().unwrap_or_default());
        let line = format!("{id}\t{}Z\t{}\t{what}\t{}\t{note}", &time[..19], state.name(), change.files_in_short());
        let line = line.trim_end().to_owned() + "\n";
        if number - skipped == CHANGES_PER_PAGE || (!budget.take(&line) && number > skipped) {
            let _ = writeln!(text, "[For older changes, pass cursor \"{number}\".]");
            break;
        }
        text.push_str(&line);
    }
    Ok(Output::text(if text.is_empty() { "There are no changes." } else { &text }))
}

fn diff(fs: &Fs, found: &mut Found, caller: &Caller, undoing: bool, cursor: Cursor, budget: Budget) -> Result<String> {
    let page = match found.is_staged() {
        true => fs.changes.store.staged_diff(found, caller, cursor, budget),
        false => found.recorded_diff(Some(&fs.sandbox.hiding_guard(caller.permit)?), undoing, cursor, budget),
    };
    Ok(page?.to_string())
}

fn describe(verb: &str, change: &Listed) -> String {
    format!("{verb} change {} ({})\n{}", change.id, escape::line(&change.what), change.files_in_short())
}

impl Run<Fs> for ChangeOp {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let (verb, title) = match self.operation {
            Operation::Undo => (Verb::Undo, "Undo"),
            Operation::Apply => (Verb::Apply, "Apply"),
            Operation::Discard => (Verb::Discard, "Discard"),
        };
        let (mut found, workdir) = fs.find_change(call, &self.id)?;
        found.reserve(verb)?;
        let mut request = Request { reason: describe(title, &found.listed), ..Request::new("write") };
        let (permit, found) = if verb == Verb::Discard {
            // It touches no file, and its command was allowed with no more than this.
            (request.action, request.grants) = ("read".into(), ["workdir-read"].into());
            (fs.authorize(call, workdir, request)?, found)
        } else {
            (request.grants, request.paths) = (found.grants(), found.intent.paths.clone());
            let found = RefCell::new(found);
            (authorize(fs, call, workdir, request, &found)?, found.into_inner())
        };
        call.note(format!("{} change {}", verb.name(), found.listed.id));
        fs.changes.store.operate(found, verb, &caller(call, workdir, &permit)).map(|fields| Output::object(&fields))
    }
}

/// Gets leave to write and, if names go, to manage. A person who has seen the whole change is asked once.
fn authorize(fs: &Fs, call: &Call, workdir: &Workdir, request: Request, found: &RefCell<Found>) -> Result<Permit> {
    let (store, was_shown) = (&fs.changes.store, Cell::new(false));
    let preview = |permit: &Permit| {
        let (found, caller) = (&mut *found.borrow_mut(), caller(call, workdir, permit));
        let diff = diff(fs, found, &caller, true, Cursor::default(), Budget::of_result(PREVIEW_BYTES))?;
        let mut details = vec![("View change".into(), diff)];
        details.extend(store.obstacle(found, &caller)?.as_deref().map(warning));
        if let count @ 1.. = store.removals(found, &caller)? {
            details.push((Request::WARNING.into(), format!("Files and directories that it removes: {count}")));
        }
        was_shown.set(true);
        // Each command that goes on in a staged change gives it a new time.
        Ok(Preview { details, fingerprint: found.intent.time.to_string() })
    };
    let writing = fs.authorize_change(call, workdir, request.clone(), &preview)?;
    if store.removals(&mut found.borrow_mut(), &caller(call, workdir, &writing))? == 0 {
        return Ok(writing);
    }
    let request = Request { action: "manage".into(), ..request };
    let managing = match was_shown.get() {
        true => fs.authorize_approved(call, workdir, request)?,
        false => fs.authorize_change(call, workdir, request, &preview)?,
    };
    let both = |paths: fn(&Permit) -> &[PathBuf]| {
        let mut all = [paths(&writing), paths(&managing)].concat();
        all.sort_unstable();
        all.dedup();
        all
    };
    let restrictions = Restrictions { hidden: both(Permit::hidden_paths), denied: both(Permit::denied_paths) };
    Ok(Permit::new(writing.grants().clone(), restrictions))
}
