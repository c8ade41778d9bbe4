//! Changes values in YAML by splicing its text, so that comments, order and style stay.
//!
//! Invariant: the new text is read again, and is returned only if it means exactly what was intended.
//! A comment is lost only with the list item that it stands in.

use std::ops::Range;

use serde_json::{Map, Value};

use super::spell::{block, entries, flow, items, scalar};
use super::yaml::{self, Entry, Kind, Node};
use crate::error::Result;

/// A step from a node to one in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// A parsed text.
pub struct Document {
    pub text: String,
    pub value: Value,
    root: Option<Node>,
}

/// Changes that touch different places of one document.
pub struct Edit<'a> {
    document: &'a Document,
    intended: Value,
    splices: Vec<(Range<usize>, String)>,
}

impl Document {
    pub fn parse(text: String) -> Result<Self> {
        let root = yaml::parse(&text)?;
        Ok(Self { value: root.as_ref().map_or(Value::Null, Node::value), root, text })
    }

    /// The document after the changes that `make` asks for.
    pub fn edited(&self, make: impl FnOnce(&mut Edit) -> Option<()>) -> Result<Self> {
        let mut edit = Edit { document: self, intended: self.value.clone(), splices: Vec::new() };
        let text = make(&mut edit).and_then(|()| edit.spliced());
        let edited = text.and_then(|text| Self::parse(text).ok()).filter(|edited| edited.value == edit.intended);
        edited.ok_or_else(|| {
            error!("it cannot be changed there without changing more, as with an anchor or alias; edit it as text")
        })
    }

    /// The line on which the node at `path` starts, or the nearest one around it.
    pub fn line(&self, path: &[Step]) -> usize {
        let node = (0..=path.len()).rev().find_map(|length| self.node(&path[..length]));
        yaml::line_at(&self.text, node.map_or(0, |node| node.range.start))
    }

    /// The item at `path` of a block list, with the comments just above it, as if its dash stood at the margin.
    pub fn item_text(&self, path: &[Step]) -> Option<String> {
        let (lines, column) = self.item_lines(path, true)?;
        let unindent = |line: &str| line[indent_of(line).min(column)..].to_owned();
        Some(self.text[lines].lines().map(unindent).collect::<Vec<_>>().join("\n"))
    }

    /// The text of the node at `path`, if it is in brackets or braces.
    pub fn flow_text(&self, path: &[Step]) -> Option<&str> {
        self.node(path).filter(|node| node.is_flow).map(|node| &self.text[node.range.clone()])
    }

    fn node(&self, path: &[Step]) -> Option<&Node> {
        path.iter().try_fold(self.root.as_ref()?, |node, step| match (&node.kind, step) {
            (Kind::List(items), Step::Index(index)) => items.get(*index),
            (Kind::Map(entries), Step::Key(key)) => entries.iter().find(|entry| entry.0 == *key).map(|entry| &entry.2),
            _ => None,
        })
    }

    /// The whole lines of an item of a block list, and the column of its dash.
    fn item_lines(&self, path: &[Step], with_comments: bool) -> Option<(Range<usize>, usize)> {
        let (Step::Index(index), list) = path.split_last()? else { return None };
        let list = self.node(list).filter(|list| !list.is_flow)?;
        let Kind::List(items) = &list.kind else { return None };
        let after = index.checked_sub(1).map_or(list.range.start, |before| items[before].range.end);
        let (dash, _) = yaml::outside_comments(&self.text, after..self.text.len()).find(|(_, c)| *c == '-')?;
        let mut start = self.line_start(dash);
        while with_comments && start > 0 {
            let above = self.line_start(start - 1);
            if (*index > 0 && above < after) || !self.text[above..start].trim_start().starts_with('#') {
                break;
            }
            start = above;
        }
        Some((start..self.line_end(items[*index].range.end), self.column(dash)))
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |at| at + 1)
    }

    /// Before the line's ending.
    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |length| at + length)
    }

    fn column(&self, at: usize) -> usize {
        at - self.line_start(at)
    }

    /// Whole `lines`, with the line ending before them: an addition after the last of them then still fits.
    fn with_ending(&self, lines: Range<usize>) -> Range<usize> {
        let before = &self.text[..lines.start];
        before.strip_suffix("\r\n").or(before.strip_suffix('\n')).unwrap_or(before).len()..lines.end
    }
}

impl Edit<'_> {
    /// Sets `key` in the mapping at `path`. If that is missing or empty, it is made.
    pub fn set(&mut self, path: &[Step], key: &str, value: Value) -> Option<()> {
        let document = self.document;
        let Some((map, entries)) = self.mapping(path) else {
            return self.replace(path, Map::from_iter([(key.into(), value)]).into());
        };
        let column = document.column(map.range.start);
        let written = if self.is_in_flow(path) { format!(" {}", flow(&value)) } else { block(&value, column) };
        match entries.iter().find(|(name, ..)| name == key) {
            Some((_, key, old)) => {
                let (colon, _) =
                    yaml::outside_comments(&document.text, key.range.end..old.range.end).find(|it| it.1 == ':')?;
                let mut range = colon + 1..old.range.end;
                // A comment after the key stays there if a block follows it.
                let first_line_end = document.line_end(colon);
                if written.starts_with('\n') && !self.is_in_flow(path) {
                    if old.range.end <= first_line_end {
                        self.splices.push((range, String::new()));
                        range = first_line_end..first_line_end;
                    } else if old.range.start > first_line_end && !matches!(old.kind, Kind::Scalar(_)) {
                        range.start = first_line_end;
                    }
                }
                self.rescue_comments(key, old, range.clone());
                self.splices.push((range, written));
            }
            None => {
                let last = entries.last()?.2.range.end;
                self.insert(match self.is_in_flow(path) {
                    true => (last, format!(", {}:{written}", scalar(key))),
                    false => (document.line_end(last), format!("\n{:column$}{}:{written}", "", scalar(key))),
                });
            }
        }
        self.intended(path)?.as_object_mut()?.insert(key.into(), value);
        Some(())
    }

    /// Takes `key` out of the mapping at `path`, if it is there. On a shared line it stays, as null.
    pub fn unset(&mut self, path: &[Step], key: &str) -> Option<()> {
        let document = self.document;
        let Some((_, written, old)) = self.mapping(path)?.1.iter().find(|(name, ..)| name == key) else {
            return Some(());
        };
        let lines = document.line_start(written.range.start)..document.line_end(old.range.end);
        if self.is_in_flow(path) || !document.text[lines.start..written.range.start].trim().is_empty() {
            return self.set(path, key, Value::Null);
        }
        self.rescue_comments(written, old, written.range.end..lines.end);
        self.splices.push((document.with_ending(lines), String::new()));
        self.intended(path)?.as_object_mut()?.shift_remove(key).map(drop)
    }

    /// Appends to the list at `path`. If that is missing or empty, it is made.
    pub fn push(&mut self, path: &[Step], values: Vec<Value>) -> Option<()> {
        let Some((list, last)) = self.document.node(path).and_then(|list| match &list.kind {
            Kind::List(items) => Some((list, items.last()?.range.end)),
            _ => None,
        }) else {
            return self.replace(path, values.into());
        };
        self.insert(match list.is_flow {
            true => (last, values.iter().map(|value| format!(", {}", flow(value))).collect()),
            false => (self.document.line_end(last), items(&values, self.document.column(list.range.start))),
        });
        self.intended(path)?.as_array_mut().map(|list| list.extend(values))
    }

    /// Removes the list item at `path`. The comments just above it go too only `with_comments`.
    pub fn remove(&mut self, path: &[Step], with_comments: bool) -> Option<()> {
        let document = self.document;
        let (&Step::Index(index), list_path) = path.split_last()? else { return None };
        let list = document.node(list_path)?;
        let Kind::List(items) = &list.kind else { return None };
        if let ([_], true, Some((Step::Key(key), parent))) = (&items[..], list.is_flow, list_path.split_last()) {
            return self.set(parent, key, Value::Array(Vec::new()));
        } else if list.is_flow {
            let item = items[index].range.clone();
            let mut after = yaml::outside_comments(&document.text, item.end..list.range.end);
            let comma = after.find(|(_, c)| !c.is_whitespace()).filter(|(_, c)| *c == ',');
            self.splices.extend(comma.map(|(at, _)| (at..at + 1, String::new())));
            self.splices.push((item, String::new()));
        } else {
            self.splices.push((document.with_ending(document.item_lines(path, with_comments)?.0), String::new()));
        }
        let intended = self.intended(list_path)?;
        intended.as_array_mut()?.remove(index);
        if items.len() == 1 && !list.is_flow {
            *intended = Value::Null;
        }
        Some(())
    }

    /// Spells the item at `path` of a block list as `text`, from [`Document::item_text`].
    pub fn respell(&mut self, path: &[Step], text: &str) -> Option<()> {
        let (lines, column) = self.document.item_lines(path, false)?;
        let indent = |line: &str| if line.is_empty() { String::new() } else { format!("{:column$}{line}", "") };
        self.splices.push((lines, text.lines().map(indent).collect::<Vec<_>>().join("\n")));
        Some(())
    }

    /// Spells the node at `path` as `text`, from [`Document::flow_text`].
    pub fn respell_flow(&mut self, path: &[Step], text: &str) -> Option<()> {
        let range = self.document.node(path)?.range.clone();
        let line_break = format!("\n{:1$}", "", self.document.column(range.start) + 1);
        self.splices.push((range, text.lines().map(str::trim_start).collect::<Vec<_>>().join(&line_break)));
        Some(())
    }

    /// Puts `value` where there is nothing, or an empty list or mapping.
    fn replace(&mut self, path: &[Step], value: Value) -> Option<()> {
        let is_empty = |node: &Node| matches!(&*node.value().to_string(), "null" | "[]" | "{}");
        let old = self.document.node(path);
        old.is_none_or(is_empty).then_some(())?;
        match path.split_last() {
            Some((Step::Key(key), parent)) => self.set(parent, key, value),
            Some((Step::Index(_), _)) => None,
            None => {
                let (text, written) = (&self.document.text, entries(value.as_object()?, 0));
                self.splices.extend(old.map(|root| (root.range.clone(), String::new())));
                let start = usize::from(text.is_empty() || text.ends_with('\n'));
                self.insert((text.len(), format!("{}\n", &written[start..])));
                self.intended = value;
                Some(())
            }
        }
    }

    fn insert(&mut self, (at, text): (usize, String)) {
        self.splices.push((at..at, text));
    }

    /// Moves the comments in `range`, which covers `value`, above the line of its `key`.
    fn rescue_comments(&mut self, key: &Node, value: &Node, range: Range<usize>) {
        let document = self.document;
        let mut leaves = Vec::new();
        value.add_leaves(&mut leaves);
        let line_start = document.line_start(key.range.start);
        let indent = indent_of(&document.text[line_start..]);
        let (mut at, mut rescued) = (range.start, String::new());
        for leaf in leaves.into_iter().chain(std::iter::once(range.end..range.end)) {
            for line in document.text.get(at..leaf.start).unwrap_or_default().lines() {
                rescued.extend(line.find('#').map(|hash| format!("\n{:indent$}{}", "", &line[hash..])));
            }
            at = at.max(leaf.end);
        }
        if !rescued.is_empty() {
            let at = document.with_ending(line_start..line_start).start;
            self.insert((at, if line_start == 0 { format!("{}\n", &rescued[1..]) } else { rescued }));
        }
    }

    fn is_in_flow(&self, path: &[Step]) -> bool {
        (0..=path.len()).any(|length| self.document.node(&path[..length]).is_some_and(|node| node.is_flow))
    }

    fn intended(&mut self, path: &[Step]) -> Option<&mut Value> {
        path.iter().try_fold(&mut self.intended, |value, step| match step {
            Step::Key(key) => value.get_mut(key),
            Step::Index(index) => value.get_mut(index),
        })
    }

    /// Nothing if two changes overlap.
    fn spliced(&mut self) -> Option<String> {
        let old = &self.document.text;
        let ending =
            if old.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut at) = (String::with_capacity(old.len()), 0);
        for (range, new) in &self.splices {
            text.extend([old.get(at..range.start)?, &new.replace('\n', ending)]);
            at = range.end;
        }
        Some(text + &old[at..])
    }
}

impl<'a> Edit<'a> {
    /// The mapping at `path`, if it has entries.
    fn mapping(&self, path: &[Step]) -> Option<(&'a Node, &'a [Entry])> {
        let node = self.document.node(path)?;
        match &node.kind {
            Kind::Map(entries) if !entries.is_empty() => Some((node, entries)),
            _ => None,
        }
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
