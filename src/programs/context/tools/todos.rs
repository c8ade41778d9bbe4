//! The tools `todo_list`, `todo_get`, `todo_create`, `todo_update` and `todo_delete`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::squeeze::{page, squeeze};
use super::{MaxBytes, Memory, room, with_next_offset};
use crate::error::Result;
use crate::programs::context::todo::{self, Fields, Item, List, Priority, as_lines, folded};
use crate::programs::context::workspace::Workspace;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, choice, record, tool};

tool! {
    /// List to-dos in the order of TODO.yaml. If cut, go on at nextOffset.
    "todo_list" (Hints::READS) => pub struct TodoList {
        section: Option<String>,
        priority: Option<Priority>,
        done: Option<bool>,
        offset: Between<0> = 0,
    }
}

impl Run<Memory> for TodoList {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let list = read(memory, call)?;
        let is_wanted = |item: &&Item| {
            self.section.as_ref().is_none_or(|section| folded(section) == folded(&item.section))
                && self.priority.is_none_or(|priority| priority == item.priority)
                && self.done.is_none_or(|done| done == item.is_done())
        };
        let (wanted, offset) = (list.items.iter().filter(is_wanted).collect::<Vec<_>>(), self.offset.0 as usize);
        let items = page(&mut room(call, None), wanted.iter().skip(offset).map(|item| item.shown()));
        let (mut result, doubts) = (json!({"items": items, "totalCount": wanted.len()}), list.doubts());
        if !doubts.is_empty() {
            result["notes"] = doubts.into();
        }
        Ok(Output::object(&with_next_offset(result, offset, wanted.len())))
    }
}

tool! {
    /// Get one to-do. If it is truncated, raise max_bytes.
    "todo_get" (Hints::READS) => pub struct TodoGet {
        id: String,
        max_bytes: MaxBytes,
    }
}

impl Run<Memory> for TodoGet {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let item = read(memory, call)?.get(&self.id)?.shown();
        Ok(Output::object(&squeeze(&mut room(call, self.max_bytes), item)))
    }
}

record! {
    pub struct Task {
        task: String,
        done: bool = false,
    }
}

tool! {
    /// Add a to-do to TODO.yaml.
    "todo_create" (Hints::ADDS) => pub struct TodoCreate {
        /// Default: the section's next, such as APP-001. ISSUE-N is tied to GitHub's issue N.
        id: Option<String>,
        title: String,
        section: String,
        priority: Priority = "medium",
        estimate: Option<String>,
        description: Option<String>,
        note: Option<String>,
        /// IDs of other to-dos.
        dependsOn: Option<Vec<String>>,
        implementationTasks: Option<Vec<Task>>,
    }
}

impl Run<Memory> for TodoCreate {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let id = self.id.as_deref().map(str::trim).filter(|id| !id.is_empty());
        let fields = given([
            ("id", Some(id.into())),
            ("title", Some(title(&self.title)?)),
            ("done", Some(false.into())),
            ("estimate", self.estimate.map(Value::from)),
            ("note", self.note.map(Value::from)),
            ("description", self.description.as_deref().map(as_lines)),
            ("depends-on", self.dependsOn.map(Value::from)),
            ("implementation-tasks", self.implementationTasks.map(tasks)),
        ]);
        let sent = format!("Add to {}, at {} priority:\n{:#}", self.section, self.priority.word(), json!(fields));
        let made = std::cell::Cell::new(String::new());
        let list = todo::change(&Workspace::of(memory, call)?, &sent, &|list| {
            let (mut fields, id) = (fields.clone(), id.map_or_else(|| list.next_id(&self.section), String::from));
            fields["id"] = id.clone().into();
            made.set(id);
            list.with_new(&self.section, self.priority, vec![fields])
        })?;
        changed(call, &list, &made.take())
    }
}

tool! {
    /// Change a to-do. What is not given stays as it is.
    "todo_update" (Hints::CHANGES) => pub struct TodoUpdate {
        id: String,
        title: Option<String>,
        section: Option<String>,
        priority: Option<Priority>,
        done: Option<bool>,
        note: Option<String>,
        estimate: Option<String>,
        description: Option<String>,
        doneSummary: Option<String>,
        remaining: Option<String>,
        dependsOn: Option<Vec<String>>,
        implementationTasks: Option<Vec<Task>>,
        /// Names of the arguments above whose values are to be removed.
        clear: Option<Vec<Optional>>,
    }
}

choice! {
    pub enum Optional {
        Note = "note",
        Estimate = "estimate",
        Description = "description",
        DoneSummary = "doneSummary",
        Remaining = "remaining",
        DependsOn = "dependsOn",
        Tasks = "implementationTasks",
    }
}

impl Run<Memory> for TodoUpdate {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let clear = self.clear.unwrap_or_default();
        let or_cleared = |value: Option<Value>, which| value.or(clear.contains(&which).then_some(Value::Null));
        let fields = given([
            ("title", self.title.as_deref().map(title).transpose()?),
            ("done", self.done.map(Value::from)),
            ("estimate", or_cleared(self.estimate.map(Value::from), Optional::Estimate)),
            ("note", or_cleared(self.note.map(Value::from), Optional::Note)),
            ("done-summary", or_cleared(self.doneSummary.map(Value::from), Optional::DoneSummary)),
            ("remaining", or_cleared(self.remaining.map(Value::from), Optional::Remaining)),
            ("description", or_cleared(self.description.as_deref().map(as_lines), Optional::Description)),
            ("depends-on", or_cleared(self.dependsOn.map(Value::from), Optional::DependsOn)),
            ("implementation-tasks", or_cleared(self.implementationTasks.map(tasks), Optional::Tasks)),
        ]);
        let place = given([
            ("section", self.section.clone().map(Value::from)),
            ("priority", self.priority.map(|priority| priority.word().into())),
        ]);
        if fields.is_empty() && place.is_empty() {
            bail!("give at least one value to change, such as done");
        }
        let sent = format!("Change {}:\n{:#}", self.id, place.into_iter().chain(fields.clone()).collect::<Value>());
        let list = todo::change(&Workspace::of(memory, call)?, &sent, &|list| {
            let changed = list.with_changes(&[(list.get(&self.id)?, fields.clone())])?;
            changed.with_moved(&self.id, self.section.as_deref(), self.priority)
        })?;
        changed(call, &list, &self.id)
    }
}

tool! {
    /// Remove a to-do on which no other depends.
    "todo_delete" (Hints::CHANGES) => pub struct TodoDelete {
        id: String,
    }
}

impl Run<Memory> for TodoDelete {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        todo::change(&Workspace::of(memory, call)?, &format!("Remove {}", self.id), &|list| list.without(&self.id))?;
        Ok(Output::object(&json!({"success": true})))
    }
}

fn read(memory: &Memory, call: &Call) -> Result<Arc<List>> {
    let workspace = Workspace::of(memory, call)?;
    let permit = workspace.permit_to_read(&todo::File::places(&workspace)?)?;
    Ok(todo::File::read(&workspace, &permit)?.list)
}

fn changed(call: &Call, list: &List, id: &str) -> Result<Output> {
    Ok(Output::object(&json!({"success": true, "item": squeeze(&mut room(call, None), list.get(id)?.shown())})))
}

fn given<const N: usize>(values: [(&str, Option<Value>); N]) -> Fields {
    values.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn title(text: &str) -> Result<Value> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Value::from).ok_or_else(|| error!("the title is blank"))
}

fn tasks(tasks: Vec<Task>) -> Value {
    tasks.into_iter().map(|Task { task, done }| json!({"task": task, "done": done})).collect()
}
