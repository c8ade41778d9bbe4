//! Collects rows that arrive in any order into one sorted, bounded page, and makes its cursor.
//!
//! Invariant: the page has every row from its start up to its end, and the cursor is that end.
//! So the pages of an unchanged tree repeat nothing and miss nothing, with no state kept between calls.

use super::Entry;
use crate::error::Result;
use crate::sys::lock;
use crate::text::budget::Budget;
use crate::text::escape;
use crate::text::json::encoded_len;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Room for the field names and the wording of the notes.
const FRAME_BYTES: usize = 300;
const REMARKS_KEPT: usize = 3;
const LONGEST_REMARK: usize = 200;

/// The arguments that all walks share.
#[derive(Debug, Serialize, Deserialize)]
pub struct Paging {
    pub no_ignore: bool,
    /// The most entries or matches. The budget may allow fewer.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

/// The place of a row in the order of a walk.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub path: PathBuf,
    pub line: u64,
    pub restart: Restart,
}

/// A line from which a search finds this row again, without going through the whole file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Restart {
    pub offset: u64,
    pub lines_before: u64,
}

impl Position {
    /// The start of an entry.
    pub fn of(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

pub struct Row {
    pub text: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Counts against the limit.
    Item,
    /// Context that belongs with the next item.
    Before,
    /// Context that belongs with the last item.
    After,
}

/// Why something has no row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    Problem,
    Withheld,
    Ignored,
}

pub struct Page {
    /// Ties a cursor to the question that it answers.
    question: u32,
    start: Position,
    no_ignore: bool,
    limit: usize,
    room: usize,
    content: Mutex<Content>,
}

#[derive(Default)]
struct Content {
    rows: BTreeMap<Position, Row>,
    bytes: usize,
    items: usize,
    end: Option<Position>,
    remarks: BTreeMap<Remark, BTreeMap<PathBuf, String>>,
}

/// A finished page.
pub struct Filled {
    pub rows: String,
    pub notes: Vec<(Remark, String)>,
    pub cursor: Option<String>,
}

impl Page {
    /// An empty page. `question` is whatever decides the rows.
    pub fn new(question: impl Hash, paging: &Paging, budget: Budget) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        (question, paging.no_ignore).hash(&mut hasher);
        let question = hasher.finish() as u32;
        let start = match paging.cursor.as_deref().map(parse_cursor) {
            None => Position::default(),
            Some(Some((asked, start))) if asked == question => start,
            Some(Some(_)) => {
                bail!("the cursor belongs to a call with other arguments; repeat them, or drop the cursor")
            }
            Some(None) => bail!("the cursor is not one of ours; pass it exactly as it came, or drop it"),
        };
        let (limit, room) = (paging.limit.unwrap_or(usize::MAX), budget.reserve(FRAME_BYTES).encoded);
        Ok(Self { question, start, no_ignore: paging.no_ignore, limit, room, content: Mutex::default() })
    }

    pub fn honours_ignores(&self) -> bool {
        !self.no_ignore
    }

    pub fn start(&self) -> &Position {
        &self.start
    }

    pub fn order_to_start(&self, path: &Path) -> Ordering {
        if self.start.path.as_os_str().is_empty() { Ordering::Greater } else { path.cmp(&self.start.path) }
    }

    pub fn is_after_start(&self, path: &Path) -> bool {
        self.order_to_start(path) == Ordering::Greater
    }

    /// Whether no page comes before or after this one.
    pub fn is_whole(&self) -> bool {
        self.start == Position::default() && lock(&self.content).end.is_none()
    }

    /// Whether rows at or after `path` can still get in.
    pub fn has_room_for(&self, path: &Path) -> bool {
        lock(&self.content).end.as_ref().is_none_or(|end| path <= end.path)
    }

    /// Adds a row. False if neither it nor any later one fits.
    pub fn add(&self, position: Position, row: Row) -> bool {
        let bytes = encoded_len(&row.text);
        let mut content = lock(&self.content);
        if content.end.as_ref().is_some_and(|end| position >= *end) {
            return false;
        }
        content.bytes += bytes;
        content.items += usize::from(row.role == Role::Item);
        content.rows.insert(position, row);
        while (content.bytes > self.room || content.items > self.limit) && content.drop_last() {}
        true
    }

    /// Leaves `position` and all that follows to the next page.
    pub fn end_before(&self, position: Position) {
        let mut content = lock(&self.content);
        if content.end.as_ref().is_none_or(|end| position < *end) {
            for row in content.rows.split_off(&position).values() {
                content.forget(row);
            }
            content.end = Some(position);
        }
    }

    /// Notes why `path` has no row. The first few of each kind are reported.
    pub fn remark(&self, remark: Remark, path: &Path, text: impl FnOnce() -> String) {
        let mut content = lock(&self.content);
        let kept = content.remarks.entry(remark).or_default();
        if kept.len() <= REMARKS_KEPT || kept.last_key_value().is_some_and(|(last, _)| path < last) {
            kept.insert(path.into(), escape::shortened(&text(), LONGEST_REMARK));
            if kept.len() > REMARKS_KEPT + 1 {
                kept.pop_last();
            }
        }
    }

    /// Notes that `entry` could not be read, or not to its end.
    pub fn problem(&self, entry: &Entry, cause: &str) {
        self.remark(Remark::Problem, entry.below_root, || format!("{}: {cause}", entry.shown()));
    }

    pub fn finish(self) -> Filled {
        let mut content = lock(&self.content);
        loop {
            let cursor = content.end.as_ref().map(|end| self.cursor(end));
            let notes = content.notes();
            let extras = notes.iter().map(|(_, note)| note).chain(&cursor).map(|text| encoded_len(text));
            let dangles =
                content.items > 0 && content.rows.values().next_back().is_some_and(|r| r.role == Role::Before);
            let overflows = content.bytes + extras.sum::<usize>() > self.room;
            if !((overflows || (dangles && cursor.is_some())) && content.drop_last()) {
                return Filled { rows: content.rows.values().map(|row| &*row.text).collect(), notes, cursor };
            }
        }
    }

    fn cursor(&self, end: &Position) -> String {
        let Restart { offset, lines_before } = end.restart;
        let path = BASE64_URL_SAFE_NO_PAD.encode(end.path.as_os_str().as_bytes());
        format!("{:x}.{:x}.{offset:x}.{lines_before:x}.{path}", self.question, end.line)
    }
}

fn parse_cursor(cursor: &str) -> Option<(u32, Position)> {
    let (numbers, path) = cursor.trim().rsplit_once('.')?;
    let number = |digits| i64::from_str_radix(digits, 16).ok()?.try_into().ok();
    let [question, line, offset, lines_before] = numbers.split('.').map(number).collect::<Option<Vec<u64>>>()?[..]
    else {
        return None;
    };
    let path = OsString::from_vec(BASE64_URL_SAFE_NO_PAD.decode(path).ok()?).into();
    Some((question.try_into().ok()?, Position { path, line, restart: Restart { offset, lines_before } }))
}

impl Content {
    /// Moves the last row to the next page, unless it is the only one: each page must make progress.
    fn drop_last(&mut self) -> bool {
        let Some((position, row)) = (self.rows.len() > 1).then(|| self.rows.pop_last()).flatten() else { return false };
        self.forget(&row);
        self.end = Some(position);
        true
    }

    fn forget(&mut self, row: &Row) {
        self.bytes -= encoded_len(&row.text);
        self.items -= usize::from(row.role == Role::Item);
    }

    fn notes(&self) -> Vec<(Remark, String)> {
        let note = |(remark, kept): (&Remark, &BTreeMap<PathBuf, String>)| {
            let on_page = kept.iter().filter(|(path, _)| self.end.as_ref().is_none_or(|end| **path <= end.path));
            let mut texts: Vec<_> = on_page.map(|(_, text)| text.as_str()).collect();
            texts.first()?;
            if let Some(beyond) = texts.get_mut(REMARKS_KEPT) {
                *beyond = "and more";
            }
            let note = match remark {
                Remark::Problem => texts.join("; "),
                Remark::Withheld => "Some entries are hidden or denied, and were left out".into(),
                Remark::Ignored => {
                    format!("Left out by ignore files: {}; no_ignore=true includes them", texts.join(", "))
                }
            };
            Some((*remark, note))
        };
        self.remarks.iter().filter_map(note).collect()
    }
}
