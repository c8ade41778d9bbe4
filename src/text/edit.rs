//! Replaces exact pieces of text in a file.
//!
//! Invariant: bytes outside a match never change. Only line endings are matched loosely,
//! and new lines end as their neighbours do.

use super::diff::lines::{self, body, ending};
use super::diff::miss::{self, Bounds};
use crate::error::{Context, Result};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

const PLACES_NAMED: usize = 5;

/// One replacement.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    /// The text to find.
    pub old: String,
    /// What takes its place.
    pub new: String,
    /// Whether `old` may occur more than once.
    pub all: bool,
}

/// Applies each edit to the result of the one before. No result may be longer than `size_limit`.
pub fn apply(content: &[u8], edits: &[Edit], size_limit: usize) -> Result<Vec<u8>> {
    let mut content = Cow::from(content);
    for (index, edit) in edits.iter().enumerate() {
        content = edit.apply(&content, size_limit).context(|| format!("edit {} of {}", index + 1, edits.len()))?.into();
    }
    Ok(content.into_owned())
}

impl Edit {
    fn apply(&self, content: &[u8], size_limit: usize) -> Result<Vec<u8>> {
        if self.old.is_empty() {
            bail!("`old` is empty; give the text to replace, or use file-write for a whole file");
        }
        lines::check_same_encoding(content, [self.new.as_bytes()])?;
        // Whoever spells out the file's own CRs has chosen the endings, and may be converting them.
        let literal = self.old.contains('\r') && memmem::find(content, self.old.as_bytes()).is_some();
        let view = |bytes| if literal { View::literal(bytes) } else { View::with_lf(bytes) };
        let (file, old) = (view(content), view(self.old.as_bytes()));
        let new = if old.dropped.is_empty() { View::literal(self.new.as_bytes()) } else { view(self.new.as_bytes()) };

        let mut result = Vec::with_capacity(content.len() + new.text.len());
        let (mut copied, mut next_feed) = (0, None);
        for start in self.find(&file.text, &old.text)? {
            let span = file.original(start..start + old.text.len());
            result.extend_from_slice(&content[copied..span.start]);
            if file.dropped.is_empty() {
                result.extend_from_slice(&new.text);
            } else {
                // Remembered, so that many matches in one long line do not each search for its end.
                let feed = next_feed.filter(|&feed| feed >= span.start).unwrap_or_else(|| {
                    memchr::memchr(b'\n', &content[span.start..]).map_or(content.len(), |at| span.start + at)
                });
                next_feed = Some(feed);
                let usual = content.get(..=feed).map_or(file.last_ending, ending);
                push_with_endings(&mut result, &new.text, &content[span.clone()], usual);
            }
            copied = span.end;
            if result.len() > size_limit {
                bail!("the file would grow beyond {size_limit} bytes; replace less, or run a command");
            }
        }
        result.extend_from_slice(&content[copied..]);
        Ok(result)
    }

    fn find<'a>(&self, text: &'a [u8], old: &'a [u8]) -> Result<impl Iterator<Item = usize> + 'a> {
        let after = |from: usize| memmem::find(&text[from..], old).map(|at| from + at);
        let Some(first) = after(0) else {
            let wanted: Vec<_> = lines::split(old).collect();
            bail!("`old` was not found: {}", miss::explain(text, &wanted, Bounds::Anywhere));
        };
        if !self.all && after(first + 1).is_some() {
            let places = std::iter::successors(Some(first), |at| after(at + 1)).take(PLACES_NAMED);
            let numbers: Vec<_> = places.map(|at| (lines::count(&text[..at]) + 1).to_string()).collect();
            bail!(
                "`old` is ambiguous: it occurs more than once, first in lines {}; add surrounding text, or pass all=true",
                numbers.join(", ")
            );
        }
        let matches = memmem::find_iter(&text[first..], old).map(move |at| first + at);
        Ok(matches.take(if self.all { usize::MAX } else { 1 }))
    }
}

/// Appends `new`. A line that `replaced` also has keeps its ending, and the others get the `usual` one.
fn push_with_endings(result: &mut Vec<u8>, new: &[u8], replaced: &[u8], usual: &'static [u8]) {
    let mut endings: HashMap<&[u8], VecDeque<&[u8]>> = HashMap::new();
    for line in lines::split(replaced).filter(|line| line.ends_with(b"\n")) {
        endings.entry(body(line)).or_default().push_back(ending(line));
    }
    for line in lines::split(new) {
        result.extend_from_slice(body(line));
        result.extend_from_slice(match ending(line) {
            b"\n" => endings.get_mut(body(line)).and_then(VecDeque::pop_front).unwrap_or(usual),
            chosen => chosen,
        });
    }
}

/// Text as it is searched, with the way back to the original.
struct View<'a> {
    text: Cow<'a, [u8]>,
    /// The positions in `text` of the line feeds that lost a CR.
    dropped: Vec<usize>,
    /// The last line ending in the original, if any CR was dropped.
    last_ending: &'static [u8],
}

impl<'a> View<'a> {
    fn literal(bytes: &'a [u8]) -> Self {
        Self { text: bytes.into(), dropped: Vec::new(), last_ending: b"\n" }
    }

    fn with_lf(bytes: &'a [u8]) -> Self {
        if memchr::memchr(b'\r', bytes).is_none() {
            return Self::literal(bytes);
        }
        let (mut text, mut dropped, mut last_ending) = (Vec::with_capacity(bytes.len()), Vec::new(), &b"\n"[..]);
        for line in lines::split(bytes) {
            text.extend_from_slice(body(line));
            if ending(line) == b"\r\n" {
                dropped.push(text.len());
            }
            if line.ends_with(b"\n") {
                text.push(b'\n');
                last_ending = ending(line);
            }
        }
        Self { text: text.into(), dropped, last_ending }
    }

    fn original(&self, span: Range<usize>) -> Range<usize> {
        let position = |at: usize| at + self.dropped.partition_point(|&feed| feed < at);
        position(span.start)..position(span.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn edit(content: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>> {
        apply(content, &[Edit { old: old.into(), new: new.into(), all }], 1000)
    }

    #[test]
    fn endings_and_foreign_bytes_survive() {
        let cases: [(&[u8], &str, &str, &[u8]); 9] = [
            (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
            (b"a\r\nb\nc\r\nd\r\n", "a\nb\nc\n", "A\nb\nC\n", b"A\r\nb\nC\r\nd\r\n"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
            (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
            (b"a\r\n", "\r\n", "\n", b"a\n"),
            (b"\xEF\xBB\xBFa\n", "a", "\u{E9}", b"\xEF\xBB\xBF\xC3\xA9\n"),
            (b"caf\xE9 a1\n", "a1", "b2", b"caf\xE9 b2\n"),
            (b"\xC3\xA9\xC3\xA9\xFF a", "a", "\u{E9}", b"\xC3\xA9\xC3\xA9\xFF \xC3\xA9"),
        ];
        for (content, old, new, expected) in cases {
            assert_eq!(edit(content, old, new, false).as_deref(), Ok(expected), "{old:?} to {new:?}");
        }
    }

    #[test]
    fn doubt_is_refused_with_its_reason() {
        let cases: [(&[u8], &str, &str, &str); 7] = [
            (b"x\ny\nx\n", "x", "z", "lines 1, 3"),
            (b"aaa", "aa", "b", "ambiguous"),
            (b"\tx = 1\n", "  x = 1", "", "white space"),
            (b"x", "", "y", "empty"),
            (b"caf\xE9 x", "x", "\u{E9}", "byte E9 in line 1"),
            // GBK, of which one character passes for UTF-8.
            (b"\xD5\xE2\xCA\xC7\xD2\xBB\xB8\xF6 x", "x", "\u{4E2D}", "byte D5 in line 1"),
            (b"\xFF\xFEa\0", "a", "bc", "UTF-16"),
        ];
        for (content, old, new, part) in cases {
            let error = edit(content, old, new, false).unwrap_err();
            assert!(error.message().contains(part), "{error}");
        }
        assert!(edit(&[b'a'; 100], "a", &"b".repeat(100), true).unwrap_err().message().contains("grow"));
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(500))]

        #[test]
        fn an_edit_is_plain_replacement_in_either_ending(
            content in "[ab\n]{0,12}\n[ab\n]{0,12}", old in "[ab\n]{1,4}", new in "[abc\n]{0,5}", all: bool, crlf: bool,
        ) {
            let saved = |text: &str| if crlf { text.replace('\n', "\r\n") } else { text.to_owned() }.into_bytes();
            let places = (0..content.len()).filter(|&at| content[at..].starts_with(&old)).count();
            let expected = (places == 1 || (all && places > 1)).then(|| saved(&content.replace(&old, &new)));
            prop_assert_eq!(edit(&saved(&content), &old, &new, all).ok(), expected);
        }

        #[test]
        fn replacing_text_by_itself_changes_no_byte(content in "(a|b|\n|\r\n){0,20}", old in "[ab\n]{1,5}") {
            if let Ok(result) = edit(content.as_bytes(), &old, &old, true) {
                prop_assert_eq!(result, content.as_bytes());
            }
        }
    }
}
