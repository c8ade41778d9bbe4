//! Reads and edits TOML, as JSON values.
//!
//! Invariant: an edit is returned only if it parses and differs from the old text in that one value.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use similar::DiffTag;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use crate::config::ini;
use crate::error::Result;
use crate::text::{diff, escape, line_end};

/// After this, unchanged lines among changed ones are written anew, with the usual line end of the file.
const DIFF_LIMIT: Duration = Duration::from_secs(10);

/// The value at `path`, or null.
pub fn get(text: &str, file: &Path, path: &[&str]) -> Result<Value> {
    let whole = to_json(parse(text, file)?.as_item());
    Ok(path.iter().fold(&whole, |value, key| &value[key]).clone())
}

/// The text with `value` at `path`. Missing tables on the way are made.
pub fn set(text: &str, file: &Path, path: &[&str], value: &Value) -> Result<String> {
    let mut document = parse(text, file)?;
    let (unchanged, mut expected) = (document.to_string(), to_json(document.as_item()));
    let no_table = || error!("{}: {} must be a table", file.display(), escape::line(path[0]));
    put(document.as_item_mut(), path, value).ok_or_else(no_table)?;
    *path.iter().fold(&mut expected, |value, key| &mut value[key]) = value.clone();
    let mut alone = DocumentMut::new();
    put(alone.as_item_mut(), path, value);
    let appended = ini::append(text, alone.to_string().trim_start());
    let is_right = |new: &String| get(new, file, &[]).is_ok_and(|found| found == expected);
    [appended, carry_over(text, &unchanged, &document.to_string())].into_iter().find(is_right).ok_or_else(|| {
        error!(
            "{} cannot be changed without rearranging it; paste in what setup prints without --write",
            file.display()
        )
    })
}

fn parse(text: &str, file: &Path) -> Result<DocumentMut> {
    text.parse().map_err(|cause: toml_edit::TomlError| {
        let before = text.bytes().take(cause.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        error!("{}:{line}: invalid TOML: {}; mend that line", file.display(), escape::line(cause.message()))
    })
}

fn put(parent: &mut Item, path: &[&str], value: &Value) -> Option<()> {
    let is_inline = parent.is_inline_table();
    let (table, (key, rest)) = (parent.as_table_like_mut()?, path.split_first()?);
    if !rest.is_empty() {
        let mut missing = Table::new();
        missing.set_implicit(true);
        let missing = if is_inline { toml_edit::value(InlineTable::new()) } else { Item::Table(missing) };
        return put(table.entry(key).or_insert(missing), rest, value);
    }
    match (table.get_mut(key), from_json(value)) {
        (Some(Item::Value(old)), mut new) => {
            *new.decor_mut() = old.decor().clone();
            if let (Some(old), Some(new)) = (old.as_array(), new.as_array_mut()) {
                keep_comments(old, new);
            }
            *old = new;
        }
        (Some(Item::Table(old)), toml_edit::Value::InlineTable(_)) => {
            old.retain(|key, _| value.get(key).is_some());
            for (key, member) in value.as_object()? {
                if old.get(key).map(to_json).as_ref() != Some(member) {
                    old[key] = toml_edit::value(from_json(member));
                }
            }
        }
        (_, toml_edit::Value::InlineTable(new)) if !is_inline => drop(table.insert(key, Item::Table(new.into_table()))),
        (_, new) => drop(table.insert(key, Item::Value(new))),
    }
    Some(())
}

/// Puts the comments between the items of `old` before the first item of `new`.
fn keep_comments(old: &Array, new: &mut Array) {
    let gaps = old.iter().flat_map(|item| [item.decor().prefix(), item.decor().suffix()]).chain([Some(old.trailing())]);
    let lines = gaps.filter_map(|gap| gap?.as_str()).flat_map(str::lines).map(str::trim);
    let comments: String = lines.filter(|line| !line.is_empty()).flat_map(|line| ["\n    ", line]).collect();
    if let Some(first) = new.get_mut(0).filter(|_| !comments.is_empty()) {
        first.decor_mut().set_prefix(comments + "\n    ");
        new.set_trailing("\n");
    }
}

/// Makes the change from `before` to `after` in `text`, whose line ends and byte order mark the library would drop.
fn carry_over(text: &str, before: &str, after: &str) -> String {
    let (mark, text) = text.split_at(text.len() - text.trim_start_matches('\u{FEFF}').len());
    let end = line_end(text);
    let [own, before, after] = [text, before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let [old_lines, new_lines] = [&before, &after].map(|lines| Vec::from_iter(lines.iter().map(|it| it.as_bytes())));
    let (mut own, mut after, mut new) = (own.into_iter(), after.into_iter(), String::from(mark));
    for step in diff::steps(&old_lines, &new_lines, Instant::now() + DIFF_LIMIT) {
        let kept: String = own.by_ref().take(step.old_range().len()).collect();
        let added: Vec<_> = after.by_ref().take(step.new_range().len()).collect();
        if step.tag() == DiffTag::Equal {
            new += &kept;
            continue;
        }
        for line in added {
            let is_at_line_start = new.len() == mark.len() || new.ends_with('\n');
            new.extend([if is_at_line_start { "" } else { end }, line.trim_end_matches(['\r', '\n']), end]);
        }
    }
    new
}

fn to_json(item: &Item) -> Value {
    let members = |table: &dyn TableLike| table.iter().map(|(key, item)| (key.to_owned(), to_json(item))).collect();
    match item {
        Item::None => Value::Null,
        Item::Table(table) => members(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| members(table)).collect::<Vec<Value>>().into(),
        Item::Value(toml_edit::Value::InlineTable(table)) => members(table),
        Item::Value(toml_edit::Value::Array(items)) => {
            items.iter().map(|it| to_json(&Item::Value(it.clone()))).collect()
        }
        Item::Value(toml_edit::Value::String(text)) => json!(text.value()),
        Item::Value(toml_edit::Value::Boolean(flag)) => json!(flag.value()),
        Item::Value(toml_edit::Value::Integer(number)) => json!(number.value()),
        Item::Value(toml_edit::Value::Float(number)) => json!(number.value()),
        Item::Value(toml_edit::Value::Datetime(time)) => json!(time.value().to_string()),
    }
}

/// An entry holds only strings, in arrays and tables.
fn from_json(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key, from_json(member))).collect(),
        other => crate::text::json::plain(other).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_table_takes_a_new_entry() {
        for (old, new) in [
            ("", "[s.n]\nc = \"x\"\n"),
            ("\u{FEFF}a = 1 # b\r\n[s.o]\nc='y'", "\u{FEFF}a = 1 # b\r\n[s.o]\nc='y'\r\n\r\n[s.n]\r\nc = \"x\"\r\n"),
            ("s.o.c = 1\na = 2\ns.p.c = 3\n", "s.o.c = 1\na = 2\ns.p.c = 3\n\n[s.n]\nc = \"x\"\n"),
            ("# a\r\ns = {} # b\r\nz = 1", "# a\r\ns = { n = { c = \"x\" } } # b\r\nz = 1"),
        ] {
            assert_eq!(set(old, Path::new("f"), &["s", "n"], &json!({"c": "x"})).unwrap(), new);
        }
    }

    #[test]
    fn a_changed_value_keeps_its_comments() {
        let old = "\u{FEFF}[s.n] # a\r\n# b\r\nc  =  'old' # d\r\n\r\n[s.n.e]\r\n# f\r\nG='1'\r\nH='2'\r\n";
        let with = |key, value| set(old, Path::new("f"), &["s", "n", key], &value).unwrap();
        assert_eq!(with("c", json!("x")), old.replace("'old'", "\"x\""));
        assert_eq!(with("e", json!({"G": "1", "I": "3"})), old.replace("H='2'", "I = \"3\""));
    }
}
