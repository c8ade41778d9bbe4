//! Shows the effect of a change as a unified diff, page by page.
//!
//! Invariant: what a diff cannot say, such as a mode or a link, is said in a line in brackets. A page that
//! is cut ends with the cursor for the next.

use super::log::{Content, Effect, Entry, Node};
use crate::error::{Error, Result};
use crate::text::budget::Budget;
use crate::text::{diff, escape, utf16};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display, Write};
use std::path::Path;
use std::str::FromStr;

/// The lines of a larger file are not compared.
pub const LARGEST_SHOWN: u64 = 16 << 20;
const NOTE_BYTES: usize = 150;

/// Where a page starts: the number of a path, and a byte in its diff.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cursor(pub usize, pub usize);

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, byte) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
        let parsed = path.parse().ok().zip(byte.parse().ok()).map(|(path, byte)| Self(path, byte));
        parsed.ok_or_else(|| error!("\"{}\" is no cursor; pass one from a result", escape::shortened(text, 40)))
    }
}

impl Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

/// A part of a diff. It displays with a last line that says how to go on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// It is not escaped.
    pub text: String,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
    /// How many paths the whole diff has.
    count: usize,
}

impl Page {
    /// A page that is all there is.
    pub(super) fn whole(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)?;
        let Self { next: Some(next), count, .. } = self else { return Ok(()) };
        let left = count.saturating_sub(next.0);
        write!(f, "\n[Cut, with {left} of {count} paths to go. For more, pass cursor \"{next}\".]\n")
    }
}

#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
}

/// Gets the bytes of one side of an entry, without those that both share.
pub type Load<'a> = &'a dyn Fn(&Entry, Side, &Content) -> Result<Vec<u8>>;

/// The page of the diff that starts at `cursor`.
pub fn render(effect: &Effect, workdir: &Path, cursor: Cursor, budget: Budget, load: Load) -> Page {
    let (mut budget, mut page) = (budget.reserve(NOTE_BYTES), String::new());
    let shown = effect.shown();
    let count = shown.len() + effect.moved.iter().len();
    for number in cursor.0..count {
        let text = match (shown.get(number), &effect.moved) {
            (Some(entry), _) => of_entry(entry, workdir, load),
            (None, Some((from, to))) => {
                format!("[renamed {} to {}]\n", from.shown_from(workdir), to.shown_from(workdir))
            }
            (None, None) => break,
        };
        let start = if number == cursor.0 { cursor.1 } else { 0 };
        let rest = text.get(start..).unwrap_or_default();
        let fitting = budget.take_start(rest);
        if fitting.len() == rest.len() {
            page.push_str(rest);
            continue;
        }
        let whole_lines = fitting.rfind('\n').map(|at| at + 1);
        let kept = whole_lines.unwrap_or(if page.is_empty() { fitting.len() } else { 0 });
        page.push_str(&fitting[..kept]);
        return Page { text: page, next: Some(Cursor(number, start + kept)), count };
    }
    Page::whole(if count == 0 { "[No files differ.]\n".into() } else { page })
}

fn of_entry(entry: &Entry, workdir: &Path, load: Load) -> String {
    let path = entry.path.shown_from(workdir);
    let name = |node: &Node, prefix| match node {
        Node::Absent => "/dev/null".into(),
        _ => format!("{prefix}/{}", path.trim_start_matches('/')),
    };
    let mut text = format!("--- {}\n+++ {}\n", name(&entry.before, "a"), name(&entry.after, "b"));
    let [old, new] = [&entry.before, &entry.after].map(describe);
    let _ = match (&entry.before, &entry.after) {
        _ if old == new => Ok(()),
        (Node::Absent, _) => writeln!(text, "[new {new}]"),
        (_, Node::Absent) => writeln!(text, "[deleted {old}]"),
        _ => writeln!(text, "[{old} becomes {new}]"),
    };
    let content = |node: &'_ Node| if let Node::File(_, content) = node { Some(content.clone()) } else { None };
    let (old, new) = (content(&entry.before), content(&entry.after));
    if old != new {
        text += &of_contents(entry, [old, new], load).unwrap_or_else(|error| format!("[not shown: {error}]\n"));
    }
    text
}

fn describe(node: &Node) -> String {
    match node {
        Node::Absent => String::new(),
        Node::File(mode, _) => format!("file, mode {mode:04o}"),
        Node::Directory(mode) => format!("directory, mode {mode:04o}"),
        Node::Link(target) => format!("link to {target}"),
        Node::Fifo(mode) => format!("fifo, mode {mode:04o}"),
        Node::Other => "socket or device".into(),
    }
}

fn of_contents(entry: &Entry, contents: [Option<Content>; 2], load: Load) -> Result<String> {
    let [old_size, new_size] = contents.each_ref().map(|side| side.as_ref().map_or(0, |content| content.size));
    let shared = contents.iter().map(|side| side.as_ref().map_or(0, |content| content.shared)).min().unwrap_or(0);
    let sizes = format!("{old_size} bytes before, {new_size} after");
    if old_size.max(new_size) - shared > LARGEST_SHOWN {
        return Ok(format!("[too large to show: {sizes}]\n"));
    }
    let bytes = |side, content: &Option<Content>| content.as_ref().map_or(Ok(Vec::new()), |it| load(entry, side, it));
    let (old, new) = (bytes(Side::Before, &contents[0])?, bytes(Side::After, &contents[1])?);
    let is_binary = |bytes: &[u8]| bytes.contains(&0) && utf16::decode(bytes).is_none();
    if is_binary(&old) || is_binary(&new) || shared + (new.len() as u64) < new_size {
        return Ok(format!("[binary: {sizes}]\n"));
    }
    let heading = if shared > 0 { format!("[after the first {shared} bytes, which stay]\n") } else { String::new() };
    Ok(heading + &of_bytes(&old, &new))
}

/// The hunks between two contents. UTF-16 is shown as text, unless that would hide a change of the encoding.
pub fn of_bytes(old: &[u8], new: &[u8]) -> String {
    let as_text = |own: &[u8], other: &[u8]| match own.get(..2) {
        Some(mark) if other.is_empty() || other.starts_with(mark) => utf16::decode(own),
        _ => own.is_empty().then(String::new),
    };
    match as_text(old, new).zip(as_text(new, old)) {
        Some((old, new)) => diff::unified(old.as_ref(), new.as_ref()),
        None => diff::unified(old, new),
    }
}
