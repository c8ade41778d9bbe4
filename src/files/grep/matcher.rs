//! Compiles a search pattern for ripgrep's searcher.
//!
//! Invariant: the linear engine serves wherever it reads the pattern as Perl would. Both engines see a line without
//! its ending.

use super::{Grep, Syntax};
use crate::error::Result;
use crate::text::escape;
use crate::text::pattern::{Pattern, from_perl};
use grep_matcher::{LineMatchKind, LineTerminator, Match, Matcher, NoCaptures};
use grep_regex::{ErrorKind, RegexMatcher, RegexMatcherBuilder};

/// The linear engine takes these possessive forms for a repetition of a repetition.
const POSSESSIVE: [&str; 4] = ["++", "*+", "?+", "}+"];
const CARRIAGE_RETURN: [&str; 6] = ["\r", r"\r", r"\x0d", r"\x0D", r"\x{0d}", r"\x{0D}"];
const LARGEST_PROGRAM: usize = 20 << 20;
/// What each thread may remember of the states that it has met. The crate's own limit is 1,000 MiB.
const LARGEST_CACHE: usize = 16 << 20;
const LINE_BREAK: &str =
    "the pattern has a line break, but each line is searched alone; search for one line, with `context`";

#[derive(Clone)]
pub struct LineMatcher {
    engine: Engine,
    /// A CR is part of the line ending, unless it is what the pattern looks for.
    skips_cr: bool,
}

#[derive(Clone)]
enum Engine {
    Linear(RegexMatcher),
    /// It promises nothing about line ends, so the searcher hands it one line at a time.
    Backtracking(Pattern),
}

impl LineMatcher {
    pub fn new(grep: &Grep) -> Result<Self> {
        let skips_cr = !grep.pattern.split(r"\\").any(|part| CARRIAGE_RETURN.iter().any(|form| part.contains(form)));
        Engine::new(grep, skips_cr).map(|engine| Self { engine, skips_cr })
    }

    /// Where the match in `line` starts, if that is known.
    pub fn start_in(&self, line: &[u8]) -> Option<usize> {
        self.linear()?.find(line).ok().flatten().map(|found| found.start())
    }

    fn linear(&self) -> Option<&RegexMatcher> {
        if let Engine::Linear(matcher) = &self.engine { Some(matcher) } else { None }
    }
}

impl Engine {
    fn new(grep: &Grep, skips_cr: bool) -> Result<Self> {
        let linear = |pattern: &str| {
            let mut builder = RegexMatcherBuilder::new();
            builder.case_insensitive(grep.ignore_case).fixed_strings(grep.syntax == Syntax::Fixed);
            // In this order, `$` also matches before a CRLF while lines still end at LF.
            builder.multi_line(true).crlf(skips_cr).line_terminator(Some(b'\n'));
            builder.size_limit(LARGEST_PROGRAM).dfa_size_limit(LARGEST_CACHE).build(pattern)
        };
        let backtracking = || {
            let flags = if grep.ignore_case { "(?i)" } else { "" };
            Pattern::new(&format!("{flags}{}", grep.pattern)).map(Self::Backtracking)
        };
        let built = match grep.syntax {
            _ if grep.pattern.contains('\n') => bail!("{LINE_BREAK}"),
            Syntax::Pcre if POSSESSIVE.iter().any(|form| grep.pattern.contains(form)) => return backtracking(),
            Syntax::Pcre => linear(&from_perl(&grep.pattern)),
            Syntax::Regex | Syntax::Fixed => linear(&grep.pattern),
        };
        match built {
            Ok(matcher) => Ok(Self::Linear(matcher)),
            Err(error) if matches!(error.kind(), ErrorKind::NotAllowed(_)) => bail!("{LINE_BREAK}"),
            Err(_) if grep.syntax == Syntax::Pcre => backtracking(),
            Err(error) => bail!(
                "invalid pattern {}: {}; mode \"fixed\" takes plain text, and \"pcre\" look-around and backreferences",
                escape::shortened(&grep.pattern, 200),
                escape::shortened(error.to_string().rsplit("error: ").next().unwrap_or_default(), 200),
            ),
        }
    }
}

impl Matcher for LineMatcher {
    type Captures = NoCaptures;
    type Error = crate::error::Error;

    /// The searcher passes one line without its LF, and only wants to know whether that matches.
    fn find_at(&self, line: &[u8], at: usize) -> Result<Option<Match>> {
        let body = line.strip_suffix(b"\r").filter(|_| self.skips_cr).unwrap_or(line);
        let is_match = match &self.engine {
            Engine::Linear(matcher) => matches!(matcher.is_match(body), Ok(true)),
            Engine::Backtracking(pattern) => pattern.is_match(&String::from_utf8_lossy(body))?,
        };
        Ok(is_match.then_some(Match::zero(at)))
    }

    /// A class such as `\s` may have matched the CR, so a line that ends in one is looked at again.
    fn find_candidate_line(&self, lines: &[u8]) -> Result<Option<LineMatchKind>> {
        let end_of_line = |at: usize| memchr::memchr(b'\n', &lines[at..]).map_or(lines.len(), |length| at + length);
        Ok(match self.linear().and_then(|matcher| matcher.find_candidate_line(lines).ok()?) {
            Some(LineMatchKind::Confirmed(at)) if lines[..end_of_line(at)].ends_with(b"\r") => {
                Some(LineMatchKind::Candidate(at))
            }
            other => other,
        })
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        self.linear()?.line_terminator()
    }

    fn new_captures(&self) -> Result<NoCaptures> {
        Ok(NoCaptures::new())
    }
}
