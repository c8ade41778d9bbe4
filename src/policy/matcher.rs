//! How a rule tests an action or a dimension: by its whole text, or by a pattern for its start.
//!
//! Invariant: a matcher that is made for a value reads back from a rule file as just that.

use super::vocabulary::literal;
use crate::config::ini;
use crate::error::Result;
use crate::text::pattern::{Pattern, quote};

/// A test of an action or a dimension.
#[derive(Debug, Clone)]
pub enum Matcher {
    /// Every value.
    Any,
    /// This whole string.
    Exact(String),
    /// A pattern, anchored at the start, and its source.
    Pattern(Box<Pattern>, String),
}

impl Matcher {
    /// The matcher for every value.
    pub const ANY: &str = "^";

    /// A matcher for `value` alone that survives being written to a rule file.
    pub fn exactly(value: &str) -> String {
        let is_plain =
            !value.is_empty() && !value.starts_with('^') && value.trim() == value && ini::check_bare(value).is_ok();
        let is_plain = is_plain && !value.contains(char::is_control) && !literal::is_like_a_glob(value);
        if is_plain { value.into() } else { Self::starting(value) + r"\z" }
    }

    /// A matcher for every value that starts with `prefix`.
    pub fn starting(prefix: &str) -> String {
        let spell = |c: char| match c.is_control() || c.is_whitespace() {
            true => format!(r"\x{{{:X}}}", u32::from(c)),
            false => quote(c.encode_utf8(&mut [0; 4])),
        };
        Some(Self::ANY.to_owned()).into_iter().chain(prefix.chars().map(spell)).collect()
    }

    /// The matcher `source` in words. Only a pattern that is more than a quoted text stays a pattern.
    pub fn in_words(source: &str) -> String {
        let Some(pattern) = source.strip_prefix(Self::ANY) else { return source.into() };
        match (pattern.strip_suffix(r"\z").and_then(unquote), unquote(pattern)) {
            _ if pattern.is_empty() => "any".into(),
            (Some(whole), _) => whole,
            (_, Some(start)) => format!("starting with {start}"),
            _ => format!("matching {source}"),
        }
    }

    /// Reads a matcher.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match text.strip_prefix('^') {
            None => Self::Exact(text.into()),
            Some("") => Self::Any,
            Some(_) => Self::Pattern(Box::new(Pattern::anchored(text)?), text.into()),
        })
    }

    /// Whether `value` passes. A pattern that takes too long is an error.
    pub fn matches(&self, value: &str) -> Result<bool> {
        match self {
            Self::Any => Ok(true),
            Self::Exact(exact) => Ok(exact == value),
            Self::Pattern(pattern, _) => pattern.is_match(value),
        }
    }

    /// Every value that passes starts with one of these.
    pub(super) fn starts(&self) -> Vec<String> {
        match self {
            Self::Any => vec![String::new()],
            Self::Exact(exact) => vec![exact.to_string()],
            Self::Pattern(pattern, _) => pattern.starts(),
        }
    }

    /// Whether it might pass a value that starts with one of `starts`.
    pub(super) fn may_start_with(&self, starts: &[&str]) -> bool {
        let may_go_on = !matches!(self, Self::Exact(_));
        let fits = |own: &str, start: &str| own.starts_with(start) || (may_go_on && start.starts_with(own));
        self.starts().iter().any(|own| starts.iter().any(|start| fits(own, start)))
    }

    /// As written in a rule.
    pub fn source(&self) -> &str {
        match self {
            Self::Any => Self::ANY,
            Self::Exact(source) | Self::Pattern(_, source) => source,
        }
    }
}

/// The one text that `pattern` spells, if it is nothing but quoted characters.
fn unquote(pattern: &str) -> Option<String> {
    let (mut text, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' if chars.as_str().starts_with("x{") => {
                let (digits, rest) = chars.as_str()[2..].split_once('}')?;
                chars = rest.chars();
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
            }
            '\\' => chars.next().filter(|quoted| !quoted.is_ascii_alphanumeric())?,
            _ if ".*+?()[]{}|^$".contains(c) => return None,
            _ => c,
        });
    }
    Some(text)
}
