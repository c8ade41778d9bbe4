//! Selects the lines of a body as it arrives, and substitutes in what was selected.
//!
//! Invariant: the selection sees every line, and holds only one at a time.

use std::time::Instant;

use memchr::memmem::Finder;

use crate::error::{Context, Result};
use crate::text::pattern::Pattern;

/// A longer line is tested in pieces.
pub const MAX_LINE_BYTES: usize = 4 << 20;

/// The arguments `grep`, `regex` and `substitute`, compiled.
pub struct Filter {
    literal: Option<Finder<'static>>,
    pattern: Option<Pattern>,
    substitution: Option<(Pattern, String)>,
}

impl Filter {
    pub fn new(grep: Option<&str>, regex: Option<&str>, substitute: Option<(&str, &str)>) -> Result<Self> {
        if grep.is_some_and(|text| text.contains('\n')) {
            bail!("grep tests one line at a time, so it cannot contain a line break");
        }
        let substitution = substitute.map(|(pattern, replacement)| {
            let pattern = Pattern::new(pattern)?;
            pattern.check_replacement(replacement).map(|()| (pattern, replacement.to_owned()))
        });
        Ok(Self {
            literal: grep.map(|text| Finder::new(text).into_owned()),
            pattern: regex.map(Pattern::new).transpose().context(|| "regex")?,
            substitution: substitution.transpose().context(|| "substitute")?,
        })
    }

    pub fn selects(&self) -> bool {
        self.literal.is_some() || self.pattern.is_some()
    }

    pub fn substitutes(&self) -> bool {
        self.substitution.is_some()
    }

    /// Appends to `kept` the lines of `lines` that pass.
    pub fn select(&self, mut lines: &str, kept: &mut String, deadline: Instant) -> Result<()> {
        while !lines.is_empty() {
            let Some(hit) = self.literal.as_ref().map_or(Some(0), |literal| literal.find(lines.as_bytes())) else {
                break;
            };
            let start = memchr::memrchr(b'\n', &lines.as_bytes()[..hit]).map_or(0, |before| before + 1);
            let end = memchr::memchr(b'\n', &lines.as_bytes()[hit..]).map_or(lines.len(), |last| hit + last + 1);
            let line = &lines[start..end];
            let matches = |pattern: &Pattern| {
                if Instant::now() > deadline {
                    bail!("the time ran out while regex was applied");
                }
                pattern.is_match(line.trim_end_matches(['\n', '\r']))
            };
            if self.pattern.as_ref().map_or(Ok(true), matches)? {
                kept.push_str(line);
            }
            lines = &lines[end..];
        }
        Ok(())
    }

    pub fn substitute(&self, text: String, max_bytes: usize, deadline: Instant) -> Result<String> {
        match &self.substitution {
            Some((pattern, replacement)) => pattern.replace_all(&text, replacement, max_bytes, deadline),
            None => Ok(text),
        }
    }
}
