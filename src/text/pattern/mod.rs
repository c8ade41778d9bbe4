//! Perl-style regular expressions.
//!
//! Invariant: a match ends in bounded time. One that backtracks too much is an error, never a miss.

mod perl;

pub use perl::from_perl;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use fancy_regex::{Assertion, Captures, Expander, Expr, Regex, RegexBuilder};

use crate::error::{Context, Result};
use crate::text::escape;

const TOO_COSTLY: &str = "the pattern is too costly; avoid nested repetition";
/// A longer text is searched [`InSteps`].
const LONG_TEXT_BYTES: usize = 8 << 10;
/// At how many places one step looks for the start of a match.
const STEP_CHARS: usize = 256;
const LONGEST_MATCHING: Duration = Duration::from_secs(10);

/// A compiled Perl-style pattern.
#[derive(Debug, Clone)]
pub struct Pattern {
    regex: Box<Regex>,
    /// What a matching text starts with. Among thousands of rules, this spares most a visit to their engine.
    start: String,
    in_steps: OnceLock<Option<Box<InSteps>>>,
    /// The slower form for a text that ends in a line feed, if the pattern has a `$`.
    with_perls_ends: OnceLock<Option<Result<Box<Self>>>>,
}

/// Searches a long text. The backtracking engine counts each place that it tries towards its limit of a million, so it
/// fails on a megabyte without a match; and it does not count what a look-ahead reads, which can take hours.
#[derive(Debug, Clone)]
struct InSteps {
    /// The pattern with hardly any leave to backtrack. It serves wherever the linear engine does.
    quick: Regex,
    /// The pattern at the next few places, or else an empty last group.
    step: Regex,
}

impl InSteps {
    /// Nothing for a pattern that depends on where a search starts, or that ends in a comment.
    fn new(source: &str) -> Option<Box<Self>> {
        let quick = RegexBuilder::new(source).backtrack_limit(STEP_CHARS).build().ok()?;
        let step = Regex::new(&format!(r"(?s:.){{0,{}}}?\K(?:{source})|()", STEP_CHARS - 1)).ok()?;
        (!source.contains(r"\G")).then(|| Self { quick, step }.into())
    }

    fn find<'a>(&self, text: &'a str, mut from: usize, deadline: Instant) -> Result<Option<Captures<'a>>> {
        if let Ok(found) = self.quick.captures_from_pos(text, from) {
            return Ok(found);
        }
        loop {
            let found = self.step.captures_from_pos(text, from).context(|| TOO_COSTLY)?;
            if found.as_ref().is_some_and(|groups| groups.get(groups.len() - 1).is_none()) {
                return Ok(found);
            }
            let Some(next) = after_chars(text, from, STEP_CHARS) else { return Ok(None) };
            if Instant::now() > deadline {
                bail!(
                    "the pattern is too costly for {} bytes of text; anchor it with ^, or drop its look-around",
                    text.len()
                );
            }
            from = next;
        }
    }
}

/// The offset that lies `count` characters after `from`, if the text is that long.
fn after_chars(text: &str, from: usize, count: usize) -> Option<usize> {
    text[from..].char_indices().map(|(at, _)| from + at).chain([text.len()]).nth(count)
}

impl Pattern {
    /// Compiles `perl`.
    pub fn new(perl: &str) -> Result<Self> {
        Self::compile(&from_perl(perl), perl)
    }

    /// Compiles `perl`, which starts with `^`, so that this holds for all of its alternatives.
    pub fn anchored(perl: &str) -> Result<Self> {
        let source = from_perl(perl);
        let has_alternatives = source.contains('|') && matches!(parsed(&source), Some(Expr::Alt(_)));
        Self::compile(&if has_alternatives { format!("^(?:{source})") } else { source }, perl)
    }

    fn compile(source: &str, perl: &str) -> Result<Self> {
        let regex = Regex::new(source).context(|| format!("invalid pattern {}", escape::shortened(perl, 200)))?;
        Ok(Self {
            regex: regex.into(),
            start: fixed_start(source),
            in_steps: OnceLock::new(),
            with_perls_ends: OnceLock::new(),
        })
    }

    /// Every match starts with one of these. One is empty if that is not plain to see.
    pub fn starts(&self) -> Vec<String> {
        parsed(self.regex.as_str()).map_or(vec![String::new()], |whole| starts_of(&whole))
    }

    /// Whether the pattern occurs in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        if !text.starts_with(&self.start) {
            return Ok(false);
        }
        let respell = || {
            let (source, respelt) = (self.regex.as_str(), perl::with_perls_ends(self.regex.as_str()));
            (respelt != source).then(|| Self::compile(&respelt, source).map(Box::new))
        };
        match text.ends_with('\n').then(|| self.with_perls_ends.get_or_init(respell)) {
            Some(Some(respelt)) => respelt.as_ref().map_err(Clone::clone)?.occurs_in(text),
            _ => self.occurs_in(text),
        }
    }

    fn occurs_in(&self, text: &str) -> Result<bool> {
        match self.steps_for(text) {
            Some(steps) => Ok(steps.find(text, 0, Instant::now() + LONGEST_MATCHING)?.is_some()),
            None => self.regex.is_match(text).context(|| TOO_COSTLY),
        }
    }

    fn steps_for(&self, text: &str) -> Option<&InSteps> {
        (text.len() > LONG_TEXT_BYTES)
            .then(|| self.in_steps.get_or_init(|| InSteps::new(self.regex.as_str())))?
            .as_deref()
    }

    /// Checks that every `$1` and `${name}` in `replacement` names a group.
    pub fn check_replacement(&self, replacement: &str) -> Result<()> {
        let checked = Expander::default().check(replacement, &self.regex);
        checked
            .map_err(|_| error!("a $ in the replacement names no group; write ${{1}}, ${{name}}, or $$ for a dollar"))
    }

    /// `text` with every match replaced. The result may have `max_bytes`.
    pub fn replace_all(&self, text: &str, replacement: &str, max_bytes: usize, deadline: Instant) -> Result<String> {
        let (mut result, mut copied, references) = (String::new(), 0, replacement.matches('$').count());
        let (mut next, mut last_end) = (Some(0), None);
        let find = |from| match self.steps_for(text) {
            Some(steps) => steps.find(text, from, deadline),
            None => self.regex.captures_from_pos(text, from).context(|| TOO_COSTLY),
        };
        while let Some(groups) = next.map(find).transpose()?.flatten() {
            let found = groups.get(0).expect("group 0 is the match").range();
            next = after_chars(text, found.end, usize::from(found.is_empty()));
            // An empty match does not count right after another match.
            if last_end.replace(found.end) == Some(found.end) && found.is_empty() {
                continue;
            }
            let longest = groups.iter().flatten().map(|group| group.range().len()).max().unwrap_or(0);
            if result.len().saturating_add(references.saturating_mul(longest)) > max_bytes {
                bail!("the replacements could make more than {max_bytes} bytes; select fewer lines first");
            }
            if Instant::now() > deadline {
                bail!("the time ran out while replacing; select fewer lines first");
            }
            result.push_str(&text[copied..found.start.max(copied)]);
            groups.expand(replacement, &mut result);
            copied = found.end.max(copied);
        }
        Ok(result + &text[copied..])
    }
}

fn parsed(source: &str) -> Option<Expr> {
    Expr::parse_tree(source).ok().map(|tree| tree.expr)
}

/// The plain characters after a leading `^`.
fn fixed_start(source: &str) -> String {
    let anchor = Expr::Assertion(Assertion::StartText);
    let is_anchored = |whole: &Expr| matches!(whole, Expr::Concat(parts) if parts.first() == Some(&anchor));
    let starts = parsed(source).filter(is_anchored).map_or(Vec::new(), |whole| starts_of(&whole));
    <[String; 1]>::try_from(starts).map_or(String::new(), |[only]| only)
}

/// The plain characters at the start of each alternative.
fn starts_of(expr: &Expr) -> Vec<String> {
    let plain = |part: &Expr| match part {
        Expr::Literal { val, casei: false } => Some(val.clone()),
        Expr::Assertion(Assertion::StartText) => Some(String::new()),
        _ => None,
    };
    match expr {
        Expr::Alt(choices) => choices.iter().flat_map(starts_of).collect(),
        Expr::Group(inner) => starts_of(inner),
        Expr::Concat(parts) => {
            let head: Vec<_> = parts.iter().map_while(plain).collect();
            match parts.get(head.len()) {
                Some(first) if head.concat().is_empty() => starts_of(first),
                _ => vec![head.concat()],
            }
        }
        other => vec![plain(other).unwrap_or_default()],
    }
}

/// A pattern that matches `literal`, in Perl and here.
pub fn quote(literal: &str) -> String {
    fancy_regex::escape(literal).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_every_match_starts_with_is_tested_first() {
        for (source, start, hit) in [
            (r"^/a\.b(?:/|\z)", "/a.b", "/a.b"),
            ("^ab?c", "a", "ac"),
            ("^(?:ab(?:c|d))e", "ab", "abde"),
            ("^(?:ab)?c", "", "c"),
            ("^ab|c", "", "c"),
            ("^a(?i)b", "a", "aB"),
            ("(?m)^a", "", "b\na"),
            ("ab", "", "cab"),
        ] {
            let pattern = Pattern::new(source).unwrap();
            assert_eq!((&*pattern.start, pattern.is_match(hit)), (start, Ok(true)), "{source}");
        }
    }

    #[test]
    fn a_megabyte_without_a_match_is_not_too_costly() {
        let (pattern, text) = (Pattern::new(r"(?<=a)x\b").unwrap(), "é".repeat(1_050_000) + "ax");
        assert_eq!(pattern.is_match(&text), Ok(true));
    }

    #[test]
    fn steps_replace_what_one_search_would() {
        let text: String =
            (250..262).map(|gap| format!("{}ab Ab\n", "é".repeat(gap))).collect::<String>().repeat(2) + "ab";
        assert!(text.len() > LONG_TEXT_BYTES);
        for source in [
            r"(?<=é)(a)b",
            r"(?i)\b(ab)\b",
            r"(\b)",
            r"(a)\Kb|(?<!b)$",
            r"(x*)",
            r"(?x)(a)\B # c",
            r"\G(é)",
            r"(?m)^(é)\1",
        ] {
            let (pattern, later) = (Pattern::new(source).unwrap(), Instant::now() + Duration::from_secs(600));
            let expected = pattern.regex.replace_all(&text, "<$0$1>");
            assert!(pattern.replace_all(&text, "<$0$1>", usize::MAX, later).unwrap() == expected, "{source}");
        }
    }

    #[test]
    fn a_look_ahead_that_reads_all_the_rest_each_time_ends_at_the_deadline() {
        let replaced =
            Pattern::new("(?=.*x)(?=.*y)").unwrap().replace_all(&"a".repeat(10_000), "", usize::MAX, Instant::now());
        assert!(replaced.unwrap_err().message().contains("too costly for 10000 bytes"));
    }

    #[test]
    fn runaway_backtracking_is_an_error() {
        assert!(Pattern::new(r"^(a*)*\1b").unwrap().is_match(&"a".repeat(60)).is_err());
    }

    #[test]
    fn an_anchor_holds_for_every_alternative() {
        for source in ["^a|b", r"^\Qa\E|b", r"^(?i)a|\Qb"] {
            let pattern = Pattern::anchored(source).unwrap();
            assert_eq!(["a", "b", "xb"].map(|text| pattern.is_match(text).unwrap()), [true, true, false], "{source}");
        }
        assert!(Pattern::anchored("^a)|(b").is_err());
    }
}
