//! The to-dos in a TODO.yaml: sections, each with a list for each priority.
//!
//! Invariant: a change touches only the keys that it names. It never repeats an ID, whatever the case, nor adds a
//! dependency that is missing or circular. Nothing here does I/O.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::item::{Fields, Item, Priority, TASKS, lines_of, merged};
use super::splice::{Document, Edit, Step};
use super::yaml::text_of;
use crate::error::Result;
use crate::text::{escape, names};

/// Top-level keys that are no sections.
const SPECIAL: [&str; 3] = ["notes", "completed", "code-review-remediation"];
const BOM: &str = "\u{FEFF}";

/// The content of the file.
pub struct List {
    document: Document,
    has_bom: bool,
    /// In the file's order.
    pub items: Vec<Item>,
}

impl List {
    pub fn parse(text: &str) -> Result<Self> {
        let body = text.strip_prefix(BOM);
        Self::of(Document::parse(body.unwrap_or(text).into())?, body.is_some())
    }

    fn of(document: Document, has_bom: bool) -> Result<Self> {
        if !(document.value.is_object() || document.value.is_null()) {
            bail!("line {}: the top level must be a mapping of sections", document.line(&[]));
        }
        let mut items = Vec::new();
        let sections = document.value.as_object().into_iter().flatten();
        for (section, lists) in sections.filter(|(name, _)| !SPECIAL.contains(&&***name)) {
            for (key, list) in lists.as_object().into_iter().flatten().filter(|(_, list)| !list.is_null()) {
                let Some(priority) = Priority::of_key(key) else { continue };
                let path = |index| [Step::Key(section.clone()), Step::Key(key.clone()), Step::Index(index)];
                let misshapen = |index| {
                    error!("line {}: {key} must be a list of items with an id and a title", document.line(&path(index)))
                };
                for (index, item) in list.as_array().ok_or_else(|| misshapen(0))?.iter().enumerate() {
                    let written = item.as_object().ok_or_else(|| misshapen(index))?.clone();
                    let fields = merged(&written);
                    items.push(Item { section: section.clone(), priority, fields, written, path: path(index) });
                }
            }
        }
        Ok(Self { document, has_bom, items })
    }

    pub fn text(&self) -> String {
        [if self.has_bom { BOM } else { "" }, &self.document.text].concat()
    }

    /// Names the first list that looks like to-dos but stands under no priority, and the first item without an ID.
    pub fn doubts(&self) -> Vec<String> {
        let has_items = |list: &Value| list[0].get("id").is_some();
        let sections = self.document.value.as_object().into_iter().flatten();
        let stray = sections.filter(|(name, _)| !SPECIAL.contains(&&***name)).find_map(|(name, section)| {
            let mut lists = section.as_object().into_iter().flatten();
            let key = lists.find(|(key, list)| Priority::of_key(key).is_none() && has_items(list)).map(|it| it.0);
            let path = [Some(name), key].into_iter().flatten().cloned().map(Step::Key);
            (key.is_some() || has_items(section)).then(|| self.document.line(&path.collect::<Vec<_>>()))
        });
        let stray = stray.map(|line| {
            format!("The list at line {line} is left out: put it under high-priority, medium-priority or low-priority.")
        });
        let nameless = self.items.iter().find(|item| item.id().is_empty()).map(|item| self.document.line(&item.path));
        let nameless = nameless.map(|line| format!("The item at line {line} has no id; keys are in lower case."));
        stray.into_iter().chain(nameless).collect()
    }

    /// The one item with this ID.
    pub fn get(&self, id: &str) -> Result<&Item> {
        let (key, shown) = (folded(id), escape::shortened(id, 80));
        let mut found = self.items.iter().filter(|item| folded(&item.id()) == key);
        match (found.next(), found.next()) {
            (Some(item), None) => Ok(item),
            (Some(one), Some(other)) => {
                let [one, other] = [one, other].map(|item| self.document.line(&item.path));
                bail!("the ID {shown} stands at both line {one} and line {other}; give one of them another")
            }
            _ => {
                let ids: Vec<_> = self.items.iter().map(Item::id).collect();
                let nearest = names::nearest(id, ids.iter().map(|id| &**id)).map(|id| format!("; did you mean {id}?"));
                bail!("there is no to-do {shown}{}", nearest.unwrap_or("; todo_list shows them all".into()))
            }
        }
    }

    /// The IDs of all items, those that were moved to `completed` included, in lower case.
    pub fn used_ids(&self) -> HashSet<String> {
        let days = self.document.value["completed"].as_array().into_iter().flatten();
        let completed = days.flat_map(|day| day["items"].as_array().into_iter().flatten());
        completed
            .map(|item| text_of(&item["id"]))
            .chain(self.items.iter().map(Item::id))
            .map(|id| folded(&id))
            .collect()
    }

    /// `SECTION-NNN`, one past the highest in use.
    pub fn next_id(&self, section: &str) -> String {
        let words: Vec<_> = section.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        // `ISSUE-N` would tie the item to an issue.
        let prefix = Some(words.join("-").to_uppercase()).filter(|it| !it.is_empty() && it != "ISSUE");
        let prefix = prefix.unwrap_or("TODO".into()) + "-";
        let number = |id: &String| id.strip_prefix(&folded(&prefix))?.parse::<u32>().ok();
        format!("{prefix}{:03}", u64::from(self.used_ids().iter().filter_map(number).max().unwrap_or(0)) + 1)
    }

    /// Adds items, each of which has an `id`.
    pub fn with_new(&self, section: &str, priority: Priority, new: Vec<Fields>) -> Result<Self> {
        let mut used = self.used_ids();
        for fields in &new {
            let id = text_of(&fields["id"]);
            if !used.insert(folded(&id)) {
                bail!("the ID {} is taken; choose another, or give none", escape::shortened(&id, 80));
            }
            self.check_dependencies(&id, fields)?;
        }
        let values = new.into_iter().map(|fields| fields.into_iter().filter(|(_, value)| !value.is_null()).collect());
        let path = self.list_path(section, priority)?;
        self.edited(|edit| edit.push(&path, values.collect()))
    }

    /// Sets keys of items of this list.
    pub fn with_changes(&self, changes: &[(&Item, Fields)]) -> Result<Self> {
        changes.iter().try_for_each(|(item, fields)| self.check_dependencies(&item.id(), fields))?;
        self.edited(|edit| {
            for (item, fields) in changes {
                let differs =
                    |(key, value): &(&String, &Value)| item.fields.get(*key).unwrap_or(&Value::Null) != *value;
                // A new key goes after the last one, so what is added to that one must come first.
                let (old, new): (Vec<_>, Vec<_>) =
                    fields.iter().filter(differs).partition(|(key, _)| item.written.contains_key(*key));
                for (key, value) in old.into_iter().chain(new) {
                    match value {
                        // Only a null of its own hides a value that is merged in.
                        Value::Null if !item.written.contains_key("<<") => edit.unset(&item.path, key),
                        Value::Array(tasks) if key == TASKS => item.set_tasks(edit, tasks),
                        _ => edit.set(&item.path, key, value.clone()),
                    }?;
                }
            }
            Some(())
        })
    }

    /// Moves an item to the end of another list, with its comments.
    pub fn with_moved(self, id: &str, section: Option<&str>, priority: Option<Priority>) -> Result<Self> {
        let item = self.get(id)?;
        let target = self.list_path(section.unwrap_or(&item.section), priority.unwrap_or(item.priority))?;
        if target == item.path[..2] {
            return Ok(self);
        }
        let copied = self.edited(|edit| edit.push(&target, vec![item.written.clone().into()]))?;
        let copy = copied.items.iter().rfind(|it| it.path[..2] == target).expect("it was just added");
        let text = self.document.item_text(&item.path);
        let is_respelt = text.is_some() && copied.document.item_text(&copy.path).is_some();
        let old_text = text.as_deref().unwrap_or_default();
        // The copy is only a placeholder: it has no comments or tags, and has dates and fractions in quotes.
        let respelt = match self.document.flow_text(&item.path).filter(|_| !old_text.contains('#')) {
            _ if is_respelt => copied.edited(|edit| edit.respell(&copy.path, old_text))?,
            Some(braced) => copied.edited(|edit| edit.respell_flow(&copy.path, braced))?,
            None => bail!("it cannot go into a list in brackets as it is written; move it as text"),
        };
        respelt.edited(|edit| edit.remove(&item.path, is_respelt))
    }

    pub fn without(&self, id: &str) -> Result<Self> {
        let item = self.get(id)?;
        let needs_it = |other: &&Item| other.lines("depends-on").iter().any(|needed| folded(needed) == folded(id));
        if let Some(other) = self.items.iter().filter(|other| other.path != item.path).find(needs_it) {
            bail!("{} depends on {}; change its dependsOn first", other.id(), item.id());
        }
        self.edited(|edit| edit.remove(&item.path, false))
    }

    fn edited(&self, make: impl FnOnce(&mut Edit) -> Option<()>) -> Result<Self> {
        Self::of(self.document.edited(make)?, self.has_bom)
    }

    /// In the file's own spelling, where the section or list exists.
    fn list_path(&self, section: &str, priority: Priority) -> Result<[Step; 2]> {
        let spelt = |within: &Value, name: &str| {
            let keys = || within.as_object().into_iter().flat_map(Map::keys);
            let found = keys().find(|key| *key == name).or_else(|| keys().find(|key| folded(key) == folded(name)));
            found.map_or(name.trim().into(), String::clone)
        };
        let section = spelt(&self.document.value, section);
        let lists = &self.document.value[&section];
        if section.is_empty() || SPECIAL.contains(&&*folded(&section)) || !(lists.is_object() || lists.is_null()) {
            bail!(
                "\"{}\" cannot be a section, as the file uses it otherwise; choose another",
                escape::shortened(&section, 80)
            );
        }
        let list = spelt(lists, &priority.key());
        Ok([section, list].map(Step::Key))
    }

    fn check_dependencies(&self, id: &str, fields: &Fields) -> Result<()> {
        let Some(mut open) = fields.get("depends-on").map(lines_of).filter(|all| !all.is_empty()) else {
            return Ok(());
        };
        let used = self.used_ids();
        if let Some(missing) = open.iter().find(|needed| !used.contains(&folded(needed))) {
            bail!("dependsOn names {}, which does not exist; create it first", escape::shortened(missing, 80));
        }
        let mut unvisited: HashMap<_, _> = self.items.iter().map(|item| (folded(&item.id()), item)).collect();
        while let Some(needed) = open.pop() {
            if folded(&needed) == folded(id) {
                bail!("{id} would depend on itself; take out a dependency that leads back to it");
            }
            open.extend(unvisited.remove(&folded(&needed)).map(|item| item.lines("depends-on")).unwrap_or_default());
        }
        Ok(())
    }
}

/// The form in which names are compared.
pub fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}
