//! Maps fields to the rows of a YAD form, and what YAD prints back to values.
//!
//! Invariant: a choice is told by its position, never by its text, and what was entered survives a failed check.

use super::{ITEM_END, markup, unescaped_later, without_mnemonic, wrap};
use crate::ask::form::{Content, Field, Format, Kind};
use crate::error::Result;
use crate::text::escape;
use serde_json::Value;

const LABEL_CHARS: usize = 36;
const ITEM_CHARS: usize = 84;
const NOTE_COLUMNS: usize = 110;
const NOTE_LINES: usize = 12;

/// Small print, with a gap that ties it to the field above.
const NOTE: (&str, &str) = ("<span size='small' alpha='70%'>", "</span>\n<span size='3000'> </span>");

/// Text that may be longer than this gets a box of several lines.
const LINE_CHARS: u64 = 2048;

/// The rows of a form, in order.
pub(super) struct Rows<'a> {
    fields: Vec<(&'a Field, Vec<Row>)>,
}

pub(super) struct Row {
    /// The value of `--field`.
    pub declaration: String,
    /// What it holds, as YAD takes it.
    pub value: String,
    widget: Widget,
}

enum Widget {
    Label {
        lines: usize,
    },
    Entry,
    Area,
    Check,
    /// The titles and values of the items, and which one is selected.
    Menu(Vec<(String, Value)>, usize),
}

impl<'a> Rows<'a> {
    pub fn new(fields: &'a [Field]) -> Self {
        Self { fields: fields.iter().map(|field| (field, rows_of(field))).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Row> {
        self.fields.iter().flat_map(|(_, rows)| rows)
    }

    /// In pixels, roughly.
    pub fn height(&self) -> usize {
        let height = |row: &Row| match row.widget {
            Widget::Label { lines } => 10 + 17 * lines,
            Widget::Entry | Widget::Menu(..) => 40,
            Widget::Area => 110,
            Widget::Check => 26,
        };
        self.iter().map(height).sum()
    }

    pub fn has_text_area(&self) -> bool {
        self.iter().any(|row| matches!(row.widget, Widget::Area))
    }

    /// Takes one printed value for each row. The last one is the end of the line.
    pub fn take_values(&mut self, printed: &[String]) -> Result<()> {
        if self.iter().count() != printed.len().saturating_sub(1) {
            bail!("YAD's answer does not fit the form");
        }
        for (row, value) in self.fields.iter_mut().flat_map(|(_, rows)| rows).zip(printed) {
            row.value = match &mut row.widget {
                Widget::Menu(items, selected) => {
                    let place = value.parse::<usize>().ok().filter(|place| (1..=items.len()).contains(place));
                    *selected = place.ok_or_else(|| error!("YAD's answer is none of the choices"))? - 1;
                    menu_value(items, *selected)
                }
                _ => value.clone(),
            };
        }
        Ok(())
    }

    /// What the rows hold, if it is valid.
    pub fn content(&self) -> Result<Content> {
        let mut content = Content::new();
        for (field, rows) in &self.fields {
            let mut inputs = rows.iter().filter(|row| row.takes_input());
            let value = if let Kind::Many(choices, _) = &field.kind {
                let ticked = inputs.zip(choices).filter(|(row, _)| row.value.eq_ignore_ascii_case("true"));
                field.check(Some(&ticked.map(|(_, choice)| choice.value.as_str()).collect()))?
            } else {
                let row = inputs.next().expect("every field has an input");
                match &row.widget {
                    Widget::Menu(items, selected) => field.check(Some(&items[*selected].1))?,
                    Widget::Area => field.check_typed(&unescape(&row.value))?,
                    _ => field.check_typed(&row.value)?,
                }
            };
            content.extend(value.map(|value| (field.name.clone(), value)));
        }
        Ok(content)
    }
}

impl Row {
    pub fn takes_input(&self) -> bool {
        !matches!(self.widget, Widget::Label { .. })
    }

    fn new(label: &str, yad_type: &str, value: String, widget: Widget) -> Self {
        Self { declaration: format!("{}:{yad_type}", unescaped_later(label)), value, widget }
    }

    /// Escaped text on a row of its own, between two pieces of markup.
    fn label(text: &str, (before, after): (&str, &str)) -> Self {
        let lines: Vec<_> = text.lines().flat_map(|line| wrap(line, NOTE_COLUMNS)).collect();
        let mut shown = lines[..lines.len().min(NOTE_LINES)].join("\n");
        if lines.len() > NOTE_LINES {
            shown += &format!(" [{} more lines]", lines.len() - NOTE_LINES);
        }
        let widget = Widget::Label { lines: lines.len().min(NOTE_LINES) };
        Self::new(&format!("{before}{}{after}", markup(&shown)), "LBL", String::new(), widget)
    }
}

fn rows_of(field: &Field) -> Vec<Row> {
    let needs_mark = field.required && field.default.is_none();
    let title = escape::line(&field.title) + if needs_mark { " *" } else { "" };
    let is_long = title.chars().count() > LABEL_CHARS;
    let has_own_row = is_long || matches!(field.kind, Kind::Many(..));
    let mut rows: Vec<_> = has_own_row.then(|| Row::label(&title, ("", ""))).into_iter().collect();
    let label = if has_own_row { " ".into() } else { markup(&title) };
    let beside = without_mnemonic(&label);
    let typed = match &field.default {
        Some(Value::String(text)) => escape::block(text),
        other => other.as_ref().map(Value::to_string).unwrap_or_default(),
    };
    match &field.kind {
        Kind::Text(length, None) if length.max.is_none_or(|max| max > LINE_CHARS) || typed.contains('\n') => {
            rows.push(Row::new(&label, "TXT", unescaped_later(&typed), Widget::Area));
        }
        Kind::Text(_, Some(Format::Date)) => rows.push(Row::new(&beside, "DT", typed, Widget::Entry)),
        Kind::Text(..) | Kind::Integer(_) | Kind::Number(_) => {
            rows.push(Row::new(&beside, "TEXT", typed, Widget::Entry))
        }
        Kind::Boolean => {
            rows.push(menu(field, &beside, vec![("Yes".into(), true.into()), ("No".into(), false.into())]))
        }
        Kind::One(choices) => {
            let items = choices.iter().map(|choice| (choice.title.clone(), choice.value.as_str().into()));
            rows.push(menu(field, &beside, items.collect()));
        }
        Kind::Many(choices, _) => rows.extend(choices.iter().map(|choice| {
            let preset = field.default.as_ref().and_then(Value::as_array);
            let ticked = preset.is_some_and(|values| values.iter().any(|value| *value == choice.value));
            Row::new(&escape::shortened(&choice.title, ITEM_CHARS + 16), "CHK", ticked.to_string(), Widget::Check)
        })),
    }
    let is_generous =
        matches!(field.kind, Kind::Text(length, None) if length.min.is_none() && length.max >= Some(LINE_CHARS));
    let description = Some(escape::block(&field.description)).filter(|text| !text.trim().is_empty());
    let notes: Vec<_> = description.into_iter().chain(field.kind.hint().filter(|_| !is_generous)).collect();
    rows.extend((!notes.is_empty()).then(|| Row::label(&notes.join(" — "), NOTE)));
    rows
}

/// A drop-down list. Unless a required field has a default, it starts with an item that means no answer.
fn menu(field: &Field, label: &str, mut items: Vec<(String, Value)>) -> Row {
    let can_be_empty = items.iter().any(|(_, value)| value == "");
    if field.default.is_none() || (!field.required && !can_be_empty) {
        items.insert(0, ("(not set)".into(), Value::Null));
    }
    let selected = items.iter().position(|(_, value)| Some(value) == field.default.as_ref()).unwrap_or(0);
    Row::new(label, "CB", menu_value(&items, selected), Widget::Menu(items, selected))
}

/// A leading `^` selects an item, so one in a title is spelt in octal.
fn menu_value(items: &[(String, Value)], selected: usize) -> String {
    let item = |(index, (title, _)): (usize, &(String, Value))| {
        let title = unescaped_later(&escape::shortened(title, ITEM_CHARS)).replace('^', r"\136");
        if index == selected { format!("^{title}") } else { title }
    };
    items.iter().enumerate().map(item).collect::<Vec<_>>().join(&ITEM_END.to_string())
}

/// Undoes what YAD does to the text of a box.
fn unescape(printed: &str) -> String {
    let parts = printed.split(r"\\").map(|part| part.replace(r"\n", "\n").replace(r"\t", "\t"));
    parts.collect::<Vec<_>>().join(r"\")
}
