//! Perl-style regular expressions.
//!
//! Invariant: a match ends in bounded time. One that backtracks too much is an error, never a miss.

use crate::error::{Context, Result};
use crate::text::escape;

/// A compiled Perl-style pattern.
#[derive(Debug, Clone)]
pub struct Pattern(fancy_regex::Regex);

impl Pattern {
    /// Compiles `perl`.
    pub fn new(perl: &str) -> Result<Self> {
        let compiled = fancy_regex::Regex::new(&from_perl(perl));
        compiled.map(Self).context(|| format!("invalid pattern {}", escape::shortened(perl, 200)))
    }

    /// Whether the pattern occurs in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.0.is_match(text).context(|| "the pattern is too costly; avoid nested repetition")
    }
}

/// Respells what Perl and Rust's engines read differently: `\Q...\E`, and a backslash before a non-letter.
pub fn from_perl(perl: &str) -> String {
    let mut rust = String::with_capacity(perl.len());
    let mut chars = perl.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            rust.push(c);
            continue;
        }
        match chars.next() {
            Some('Q') => {
                let (literal, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
                rust.push_str(&quote(literal));
                chars = rest.chars();
            }
            Some(c) if c == '<' || c == '>' || !c.is_ascii() => rust.push(c),
            escaped => rust.extend(Some('\\').into_iter().chain(escaped)),
        }
    }
    rust
}

/// A pattern that matches `literal`, in Perl and here.
pub fn quote(literal: &str) -> String {
    fancy_regex::escape(literal).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_perl_quotes_matches_itself() {
        let literal: String = (' '..='~').chain(['é', '\u{A0}']).collect();
        let quotemeta = |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { format!("\\{c}") };
        for source in [literal.chars().map(quotemeta).collect(), quote(&literal), format!(r"\Q{literal}\E")] {
            let pattern = Pattern::new(&format!(r"^(?:{source})\z")).unwrap();
            assert!(pattern.is_match(&literal).unwrap(), "{source}");
            assert!(!pattern.is_match(&literal[1..]).unwrap());
        }
    }

    #[test]
    fn runaway_backtracking_is_an_error() {
        assert!(Pattern::new(r"^(a*)*\1b").unwrap().is_match(&"a".repeat(60)).is_err());
    }
}
