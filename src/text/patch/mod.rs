//! Applies a relaxed unified diff to one file or buffer: parse, find each hunk's place, then splice.
//!
//! Invariant: every hunk is placed in the original text before anything is spliced, so a patch applies
//! wholly or not at all. Context lines are never rewritten.

mod excerpt;
#[cfg(test)]
mod fuzz;
mod parse;
mod place;
mod standard;
#[cfg(test)]
mod tests;

use super::diff::lines;
use crate::error::Result;
use std::ops::Range;

/// A parsed diff.
#[derive(Debug)]
pub struct Patch<'a> {
    hunks: Vec<Hunk<'a>>,
}

#[derive(Debug)]
struct Hunk<'a> {
    /// The number in the header: where the old side starts, counting from 1.
    stated_line: Option<usize>,
    lines: Vec<Line<'a>>,
}

#[derive(Debug, Clone, Copy)]
struct Line<'a> {
    kind: Kind,
    body: &'a [u8],
    /// Empty if the diff says that there is no newline.
    ending: &'static [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Context,
    Removed,
    Added,
}

/// One run of changed lines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replacement {
    /// The original lines that go, counting from 0. Empty for an insertion.
    pub lines: Range<usize>,
    /// The lines that come, with their endings.
    pub text: Vec<u8>,
}

impl Patch<'_> {
    /// For a diff that came as text: refuses `content` in an encoding that the added lines would damage.
    pub fn check_encoding(&self, content: &[u8]) -> Result<()> {
        let added = self.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.kind == Kind::Added);
        lines::check_same_encoding(content, added.map(|line| line.body))
    }

    /// Whether the diff says of a line that it has no newline.
    pub fn marks_missing_newline(&self) -> bool {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| line.ending.is_empty())
    }

    /// The patched `content`.
    pub fn apply(&self, content: &[u8]) -> Result<Vec<u8>> {
        Ok(splice(content, &self.replacements(content)?))
    }
}

/// Carries out replacements that are in order and do not overlap.
pub fn splice(content: &[u8], replacements: &[Replacement]) -> Vec<u8> {
    let mut result = Vec::with_capacity(content.len());
    let (mut rest, mut next_line) = (content, 0);
    let mut take_lines = |count: usize| {
        let taken;
        (taken, rest) = rest.split_at(lines::split(rest).take(count).map(<[u8]>::len).sum());
        taken
    };
    for replacement in replacements {
        result.extend_from_slice(take_lines(replacement.lines.start - next_line));
        take_lines(replacement.lines.len());
        result.extend_from_slice(&replacement.text);
        next_line = replacement.lines.end;
    }
    result.extend_from_slice(rest);
    result
}
