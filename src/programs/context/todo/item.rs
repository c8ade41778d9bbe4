//! One to-do: its keys as the file has them, and as results show them. Nothing here does I/O.

use serde_json::{Map, Value};

use super::splice::{Edit, Step};
use super::yaml::text_of;
use crate::server::choice;

/// Keys that results spell in camel case.
const COMPOUND_KEYS: [&str; 7] = [
    "done-summary",
    "priority-note",
    "technical-details",
    "depends-on",
    "functional-requirements",
    "technical-requirements",
    "implementation-tasks",
];
pub const TASKS: &str = "implementation-tasks";

choice! {
    pub enum Priority { High = "high", Medium = "medium", Low = "low" }
}

impl Priority {
    const ALL: [Self; 3] = [Self::High, Self::Medium, Self::Low];

    pub(super) fn key(self) -> String {
        format!("{}-priority", self.word())
    }

    pub(super) fn of_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|priority| priority.key().eq_ignore_ascii_case(key))
    }
}

/// Keys of an item, as the file spells them. Null stands for none.
pub type Fields = Map<String, Value>;

/// One to-do.
pub struct Item {
    pub section: String,
    pub priority: Priority,
    /// With those that `<<` brings in.
    pub fields: Fields,
    pub(super) written: Fields,
    pub(super) path: [Step; 3],
}

impl Item {
    /// The value of `key`. A list is its lines.
    pub fn text(&self, key: &str) -> String {
        self.lines(key).join("\n")
    }

    pub fn id(&self) -> String {
        self.text("id")
    }

    pub fn is_done(&self) -> bool {
        self.fields.get("done").is_some_and(is_yes)
    }

    /// As results show it.
    pub fn shown(&self) -> Value {
        let mut shown = Fields::from_iter([
            ("id".into(), self.id().into()),
            ("title".into(), self.text("title").into()),
            ("section".into(), self.section.clone().into()),
            ("priority".into(), self.priority.word().into()),
            ("done".into(), self.is_done().into()),
        ]);
        for (key, value) in self.fields.iter().filter(|(_, value)| !value.is_null()) {
            let key = match key.split_once('-').filter(|_| COMPOUND_KEYS.contains(&&**key)) {
                Some((first, second)) => format!("{first}{}{}", second[..1].to_uppercase(), &second[1..]),
                None => key.clone(),
            };
            shown.entry(key).or_insert_with(|| value.clone());
        }
        shown.into()
    }

    pub(super) fn lines(&self, key: &str) -> Vec<String> {
        self.fields.get(key).map(lines_of).unwrap_or_default()
    }

    /// A task that stays keeps its other keys, and unless tasks go or move, its very text.
    pub(super) fn set_tasks(&self, edit: &mut Edit, new: &[Value]) -> Option<()> {
        let old = self.fields.get(TASKS).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let is_same = |old: &Value, new: &Value| old.is_object() && text_of(&old["task"]) == text_of(&new["task"]);
        let all_stay = old.len() <= new.len() && old.iter().zip(new).all(|(old, new)| is_same(old, new));
        if all_stay && !old.is_empty() && self.written.contains_key(TASKS) {
            let list = [&self.path[..], &[Step::Key(TASKS.into())]].concat();
            for at in (0..old.len()).filter(|at| is_yes(&old[*at]["done"]) != is_yes(&new[*at]["done"])) {
                edit.set(&[&list[..], &[Step::Index(at)]].concat(), "done", new[at]["done"].clone())?;
            }
            return edit.push(&list, new[old.len()..].into());
        }
        let mut unmatched: Vec<_> = old.iter().collect();
        let completed = |new: &Value| {
            let found = unmatched.iter().position(|old| is_same(old, new)).map(|at| unmatched.remove(at));
            let mut task = found.unwrap_or(new).clone();
            task["done"] = new["done"].clone();
            task
        };
        edit.set(&self.path, TASKS, new.iter().map(completed).collect())
    }
}

fn is_yes(value: &Value) -> bool {
    ["true", "yes", "on"].iter().any(|word| word.eq_ignore_ascii_case(&text_of(value)))
}

/// The keys of a mapping, and after them those that YAML's merge key lends it.
pub fn merged(written: &Fields) -> Fields {
    let mut fields = written.clone();
    let lent = fields.shift_remove("<<").unwrap_or_default();
    for lender in lent.as_array().map_or(std::slice::from_ref(&lent), Vec::as_slice) {
        for (key, value) in lender.as_object().map(merged).unwrap_or_default() {
            fields.entry(key).or_insert(value);
        }
    }
    fields
}

/// YAML takes the line `- Fix: this` for a mapping, but its writer did not.
fn line_of(value: &Value) -> String {
    match value.as_object().filter(|members| members.len() == 1).and_then(|members| members.iter().next()) {
        Some((key, rest)) => format!("{key}: {}", text_of(rest)).trim_end().into(),
        None => text_of(value),
    }
}

pub fn lines_of(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(line_of).collect(),
        other => vec![text_of(other)],
    }
}

/// Text as the file keeps it: a list of lines, or null if there are none.
pub fn as_lines(text: &str) -> Value {
    if text.trim().is_empty() { Value::Null } else { text.trim_end().lines().collect() }
}
