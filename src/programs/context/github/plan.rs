//! Works out what makes each to-do `ISSUE-N` and issue N alike in title, description and whether they are done.
//!
//! Invariant: a value moves only from the side that changed since the two last agreed. If both changed it, or they
//! never agreed, that is a conflict and neither side is touched. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::Issue;
use crate::programs::context::todo::{Fields, Item, List, as_lines, folded};
use crate::server::choice;
use crate::text::escape;

/// The keys of a to-do that are synchronised, in the order of a [`State`].
const KEYS: [&str; 3] = ["done", "title", "description"];
const LONGEST_VALUE_SHOWN: usize = 200;

choice! {
    pub enum Mode { Fetch = "fetch", FromGithub = "from-github", ToGithub = "to-github", Both = "both" }
}

choice! {
    pub enum Side { Todo = "todo", Github = "github" }
}

/// What a call asks for.
pub struct Order {
    pub mode: Mode,
    /// Only this one.
    pub issue: Option<u64>,
    /// The side that wins that issue's conflicts.
    pub keep: Option<Side>,
}

/// What was done, by the IDs of to-dos.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub repository: String,
    /// Whether the time sufficed.
    pub complete: bool,
    pub created: Vec<String>,
    pub updated_todos: Vec<String>,
    pub updated_issues: Vec<String>,
    pub conflicts: Vec<Value>,
    pub failed: Vec<Value>,
}

/// The values of [`KEYS`], without the differences that editors and GitHub make by themselves.
#[derive(Clone, PartialEq, Eq)]
pub struct State(pub [Value; 3]);

impl State {
    pub fn new(is_done: bool, title: &str, description: &str) -> Self {
        let description = description.trim_end().replace('\r', "");
        Self([is_done.into(), title.trim().into(), description.into()])
    }

    fn of_item(item: &Item) -> Self {
        Self::new(item.is_done(), &item.text("title"), &item.text("description"))
    }

    pub fn of_issue(issue: &Issue) -> Self {
        Self::new(issue.state == "closed", &issue.title, issue.body.as_deref().unwrap_or_default())
    }

    /// The keys in which this differs from `old`, as the to-do file has them.
    fn fields(&self, old: Option<&Self>) -> Fields {
        let field = |at: usize| match KEYS[at] {
            key @ "description" => (key.into(), as_lines(self.0[at].as_str().unwrap_or_default())),
            key => (key.into(), self.0[at].clone()),
        };
        [1, 0, 2].into_iter().filter(|at| old.is_none_or(|old| old.0[*at] != self.0[*at])).map(field).collect()
    }

    /// The same as GitHub takes them.
    pub fn patch(&self, old: &Self) -> Value {
        let state = Value::from(if self.0[0] == true { "closed" } else { "open" });
        let all = [("state", &state), ("title", &self.0[1]), ("body", &self.0[2])].into_iter().enumerate();
        all.filter(|(at, _)| self.0[*at] != old.0[*at]).map(|(_, (key, value))| (key, value.clone())).collect()
    }
}

/// What both sides should become, or the indexes of the keys in conflict.
fn merge(todo: &State, github: &State, agreed: Option<&State>, keep: Option<Side>) -> Result<State, Vec<usize>> {
    let (mut merged, mut conflicts) = (todo.clone(), Vec::new());
    for at in (0..KEYS.len()).filter(|at| todo.0[*at] != github.0[*at]) {
        let is_old = |side: &State| agreed.is_some_and(|agreed| agreed.0[at] == side.0[at]);
        match (is_old(todo), is_old(github), keep) {
            (true, ..) | (_, false, Some(Side::Github)) => merged.0[at] = github.0[at].clone(),
            (_, true, _) | (.., Some(Side::Todo)) => {}
            (.., None) => conflicts.push(at),
        }
    }
    if conflicts.is_empty() { Ok(merged) } else { Err(conflicts) }
}

/// A change of one issue.
pub struct Push {
    pub number: u64,
    pub id: String,
    pub from: State,
    pub to: State,
    /// What the two agree on afterwards.
    pub agreed: State,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub new: Vec<Fields>,
    pub pulls: Vec<(&'a Item, Fields)>,
    pub pushes: Vec<Push>,
    /// Holds once the to-do file is saved.
    pub agreed: Vec<(u64, State)>,
}

pub fn plan<'a>(
    list: &'a List,
    issues: &BTreeMap<u64, State>,
    agreed: &BTreeMap<u64, State>,
    order: &Order,
    report: &mut Report,
) -> Plan<'a> {
    let (pulls, pushes) = (order.mode != Mode::ToGithub, order.mode != Mode::FromGithub);
    let mut linked: BTreeMap<u64, Vec<&Item>> = BTreeMap::new();
    for item in &list.items {
        if let Some(number) = folded(&item.id()).strip_prefix("issue-").and_then(|number| number.parse().ok()) {
            linked.entry(number).or_default().push(item);
        }
    }
    let (mut plan, used) = (Plan::default(), list.used_ids());
    let numbers: BTreeSet<u64> = issues.keys().chain(linked.keys()).copied().collect();
    for number in numbers.into_iter().filter(|number| order.issue.is_none_or(|only| only == *number)) {
        let (old, id) = (agreed.get(&number), format!("ISSUE-{number}"));
        let (item, github) = match (linked.get(&number).map_or(&[][..], Vec::as_slice), issues.get(&number)) {
            ([item], Some(github)) => (*item, github),
            ([], Some(github)) => {
                // A to-do that was here once was deleted on purpose.
                let is_wanted = order.issue.is_some() || (old.is_none() && github.0[0] == false);
                if pulls && is_wanted && !used.contains(&folded(&id)) {
                    plan.new.push([("id".into(), id.clone().into())].into_iter().chain(github.fields(None)).collect());
                    plan.agreed.push((number, github.clone()));
                    report.created.push(id);
                }
                continue;
            }
            (items, _) => {
                let error = if items.len() > 1 { "several to-dos have this number" } else { "there is no such issue" };
                report.failed.push(json!({"id": id, "error": error}));
                continue;
            }
        };
        let (id, todo) = (item.id(), State::of_item(item));
        let merged = match merge(&todo, github, old, order.keep) {
            Ok(merged) => merged,
            Err(keys) => {
                let shown = |side: &State, at: usize| match side.0[at].as_str() {
                    Some(text) => escape::shortened(text, LONGEST_VALUE_SHOWN).into(),
                    None => side.0[at].clone(),
                };
                let conflict =
                    |at| json!({"id": id, "field": KEYS[at], "todo": shown(&todo, at), "github": shown(github, at)});
                report.conflicts.extend(keys.into_iter().map(conflict));
                continue;
            }
        };
        // Where they still differ, the side that is to give way counts as unchanged, so a later sync finishes the job.
        let settled = |todo: &State, github: &State| {
            State(std::array::from_fn(|at| {
                if todo.0[at] == merged.0[at] { &github.0[at] } else { &todo.0[at] }.clone()
            }))
        };
        let todo_after = if pulls { &merged } else { &todo };
        if *todo_after != todo {
            plan.pulls.push((item, merged.fields(Some(&todo))));
            report.updated_todos.push(id.clone());
        }
        if pushes && merged != *github {
            let (from, to, agreed) = (github.clone(), merged.clone(), settled(todo_after, &merged));
            plan.pushes.push(Push { number, id, from, to, agreed });
        }
        plan.agreed.extend(Some(settled(todo_after, github)).filter(|new| Some(new) != old).map(|new| (number, new)));
    }
    plan
}
