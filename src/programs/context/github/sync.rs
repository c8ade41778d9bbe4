//! Synchronises to-dos and issues: fetches, plans, and carries the plan out.
//!
//! Invariant: all permits are had before the first change, and an agreement is saved only once it holds.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row, params};
use serde_json::json;

use super::mirror::{self, Listed};
use super::plan::{Mode, Order, Plan, Push, Report, State, plan};
use super::{Comment, Gh, Issue};
use crate::error::Result;
use crate::policy::Permit;
use crate::programs::context::store::Store;
use crate::programs::context::todo::{self, Priority};
use crate::programs::context::workspace::Workspace;
use crate::text::escape;

const NEW_SECTION: &str = "issues";

/// `reading` is a permit to read the workdir.
pub fn run(workspace: &Workspace, reading: &Permit, order: &Order) -> Result<Report> {
    let gh = Gh::to_read(workspace)?;
    let store = Store::open(workspace.folder)?;
    let repository = gh.repository.to_string();
    let _turn = workspace.turn(&workspace.folder.shared("github.lock"), "GitHub")?;
    let mut report = Report { repository: repository.clone(), complete: true, ..Report::default() };
    match order.issue {
        Some(number) => {
            if refetch(&gh, &store, number)?.pull_request.is_some() && order.mode != Mode::Fetch {
                bail!("{number} is a pull request, and only issues become to-dos");
            }
        }
        None => report.complete = mirror::fetch::<Issue>(&gh, &store)?,
    }
    if order.mode != Mode::Fetch && report.complete {
        let file = todo::File::read(workspace, reading)?;
        let [issues, agreed] =
            ["issues WHERE NOT is_pull AND", "agreed WHERE"].map(|rows| states(&store, rows, &repository));
        let plan = plan(&file.list, &issues?, &agreed?, order, &mut report);
        carry_out(workspace, &gh, &store, &file, plan, &mut report)?;
    }
    if order.issue.is_none() && report.complete {
        // The to-dos may have changed, and the report of that must not be lost.
        match mirror::fetch::<Comment>(&gh, &store) {
            Ok(complete) => report.complete = complete,
            Err(cause) => report.failed.push(json!({"error": format!("comments were not fetched: {cause}")})),
        }
    }
    Ok(report)
}

fn refetch(gh: &Gh, store: &Store, number: u64) -> Result<Issue> {
    let issue = gh.issue(number)?;
    store.change(|db| issue.save(db, &gh.repository.to_string())).map(|()| issue)
}

fn states(store: &Store, rows: &str, repository: &str) -> Result<BTreeMap<u64, State>> {
    let state = |row: &Row| {
        let (number, is_closed, title, body): (u64, bool, String, String) = row.try_into()?;
        Ok((number, State::new(is_closed, &title, &body)))
    };
    let sql = format!("SELECT number, is_closed, title, body FROM {rows} repository = ?");
    store.read(|db| db.prepare(&sql)?.query_map([repository], state)?.collect())
}

fn carry_out(
    workspace: &Workspace,
    gh: &Gh,
    store: &Store,
    file: &todo::File,
    plan: Plan,
    report: &mut Report,
) -> Result<()> {
    let repository = gh.repository.to_string();
    let mut saving = None;
    if !(plan.new.is_empty() && plan.pulls.is_empty()) {
        let mut list = file.list.with_changes(&plan.pulls)?;
        if !plan.new.is_empty() {
            list = list.with_new(NEW_SECTION, Priority::Medium, plan.new)?;
        }
        let ids = [&report.created[..], &report.updated_todos].concat().join(", ");
        let draft = move |permit: &Permit| file.draft(workspace, permit, &list);
        let sent = format!("Take from {repository}: {ids}");
        let (permit, previewed) = workspace.permit_to_write(std::slice::from_ref(&file.path), &sent, &draft)?;
        saving = Some((previewed.map_or_else(|| draft(&permit), Ok)?, permit));
    }
    let mut writer = None;
    if !plan.pushes.is_empty() {
        let numbers: Vec<_> = plan.pushes.iter().map(|push| format!("#{}", push.number)).collect();
        let text = plan.pushes.iter().map(|push| format!("#{}: {:#}\n", push.number, push.to.patch(&push.from)));
        let what = format!("Change {}", escape::shortened(&numbers.join(", "), 400));
        writer = Some(Gh::to_write(workspace, gh.repository.clone(), &what, text.collect())?);
    }

    if let Some((draft, permit)) = saving {
        let _turn = todo::turn(workspace)?;
        workspace.write(&permit, &draft.path, &draft.text, Some(draft.fingerprint))?;
    }
    store.change(|db| {
        plan.agreed.iter().try_for_each(|(number, state)| state.save_as_agreed(db, &repository, *number))
    })?;
    let Some(writer) = writer else { return Ok(()) };
    for (index, push) in plan.pushes.iter().enumerate() {
        if index > 0 && workspace.is_late() {
            report.complete = false;
            break;
        }
        match send(&writer, store, push) {
            Ok(()) => report.updated_issues.push(push.id.clone()),
            Err(cause) => report.failed.push(json!({"id": push.id, "error": cause.message()})),
        }
    }
    Ok(())
}

/// GitHub has no conditional change, so the issue is looked at once more just before.
fn send(gh: &Gh, store: &Store, push: &Push) -> Result<()> {
    if State::of_issue(&refetch(gh, store, push.number)?) != push.from {
        bail!("the issue changed meanwhile; sync again");
    }
    let changed: Issue = gh.send("PATCH", &format!("issues/{}", push.number), &push.to.patch(&push.from))?;
    let repository = gh.repository.to_string();
    store.change(|db| {
        changed.save(db, &repository).and_then(|()| push.agreed.save_as_agreed(db, &repository, push.number))
    })
}

impl State {
    fn save_as_agreed(&self, db: &Connection, repository: &str, number: u64) -> rusqlite::Result<()> {
        let [is_done, title, description] = &self.0;
        let row = params![repository, number, is_done.as_bool(), title.as_str(), description.as_str()];
        db.execute("INSERT OR REPLACE INTO agreed VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }
}
