//! Compiles a search pattern for ripgrep's searcher.
//!
//! Invariant: the linear engine serves wherever it reads the pattern as Perl would.

use super::{Grep, Syntax};
use crate::error::Result;
use crate::text::escape;
use crate::text::pattern::{Pattern, from_perl};
use grep_matcher::{Match, Matcher, NoCaptures};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

/// The linear engine takes these possessive forms for a repetition of a repetition.
const POSSESSIVE: [&str; 4] = ["++", "*+", "?+", "}+"];
const CARRIAGE_RETURN: [&str; 6] = ["\r", r"\r", r"\x0d", r"\x0D", r"\x{0d}", r"\x{0D}"];
const LARGEST_PROGRAM: usize = 20 << 20;
/// What each thread may remember of the states that it has met. The crate's own limit is 1,000 MiB.
const LARGEST_CACHE: usize = 16 << 20;

#[derive(Clone)]
pub enum Engine {
    Linear(RegexMatcher),
    Backtracking(LineMatcher),
}

impl Engine {
    pub fn new(grep: &Grep) -> Result<Self> {
        // A CR is part of the line ending, unless it is what the pattern looks for.
        let skips_cr = !grep.pattern.split(r"\\").any(|part| CARRIAGE_RETURN.iter().any(|form| part.contains(form)));
        let linear = |pattern: &str| {
            let mut builder = RegexMatcherBuilder::new();
            builder.case_insensitive(grep.ignore_case).fixed_strings(grep.syntax == Syntax::Fixed);
            // In this order, `$` also matches before a CRLF while lines still end at LF.
            builder.multi_line(true).crlf(skips_cr).line_terminator(Some(b'\n'));
            builder.size_limit(LARGEST_PROGRAM).dfa_size_limit(LARGEST_CACHE).build(pattern).map(Self::Linear)
        };
        if grep.pattern.contains('\n') {
            bail!("the pattern has a line break, but each line is searched alone; search for one line, with `context`");
        }
        if grep.syntax != Syntax::Pcre {
            return linear(&grep.pattern).map_err(|error| {
                let error = error.to_string();
                error!(
                    "invalid pattern {}: {}; mode \"fixed\" takes plain text, and \"pcre\" look-around and backreferences",
                    escape::shortened(&grep.pattern, 200),
                    escape::shortened(error.rsplit("error: ").next().unwrap_or_default(), 200),
                )
            });
        }
        let possessive = POSSESSIVE.iter().any(|form| grep.pattern.contains(form));
        if let Some(Ok(engine)) = (!possessive).then(|| linear(&from_perl(&grep.pattern))) {
            return Ok(engine);
        }
        let flags = if grep.ignore_case { "(?i)" } else { "" };
        Pattern::new(&format!("{flags}{}", grep.pattern))
            .map(|pattern| Self::Backtracking(LineMatcher { pattern, skips_cr }))
    }

    /// Where the match in `line` starts, if that is known.
    pub fn start_in(&self, line: &[u8]) -> Option<usize> {
        match self {
            Self::Linear(matcher) => matcher.find(line).ok().flatten().map(|found| found.start()),
            Self::Backtracking(_) => None,
        }
    }
}

/// Promises nothing about line ends, so the searcher hands it one line at a time.
#[derive(Clone)]
pub struct LineMatcher {
    pattern: Pattern,
    skips_cr: bool,
}

impl Matcher for LineMatcher {
    type Captures = NoCaptures;
    type Error = crate::error::Error;

    fn find_at(&self, line: &[u8], at: usize) -> Result<Option<Match>> {
        let text = String::from_utf8_lossy(line.strip_suffix(b"\r").filter(|_| self.skips_cr).unwrap_or(line));
        Ok(self.pattern.is_match(&text)?.then_some(Match::zero(at)))
    }

    fn new_captures(&self) -> Result<NoCaptures> {
        Ok(NoCaptures::new())
    }
}
