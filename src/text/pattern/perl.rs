//! Respells a Perl pattern for Rust's engines.
//!
//! Invariant: a form that they would silently read in another way is respelled.

use std::str::Chars;

/// Perl's `\h` and `\v`. Rust's engines read a hex digit and a vertical tab.
const HORIZONTAL_SPACE: &str = r"\t\x20\xA0\x{1680}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}";
const VERTICAL_SPACE: &str = r"\x0A-\x0D\x85\x{2028}\x{2029}";

/// `perl` with `\Q...\E`, `\h`, `\v`, `\Z`, brackets and quoted non-letters as Rust's engines must be given them.
pub fn from_perl(perl: &str) -> String {
    let unquoted = without_quoting(perl);
    let (mut rust, mut chars, mut can_close) = (String::with_capacity(perl.len()), unquoted.chars(), true);
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.as_str().starts_with('Z') => {
                chars.next();
                rust += r"(?=\n?\z)";
            }
            '\\' => rust += &escape(&mut chars).0,
            '[' if can_close => match bracket(chars.clone()) {
                Some((spelt, rest)) => {
                    rust += &spelt;
                    chars = rest;
                }
                // An error, unless it stands in a comment.
                None => {
                    rust.push(c);
                    can_close = false;
                }
            },
            _ => rust.push(c),
        }
    }
    rust
}

/// What [`from_perl`] made, with each `$` also matching before a last line feed. Only the backtracking engine can do that.
pub(super) fn with_perls_ends(rust: &str) -> String {
    let (mut spelt, mut chars) = (String::new(), rust.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => spelt.extend([c].into_iter().chain(chars.next())),
            '$' => spelt += r"(?:$|(?=\n\z))",
            _ => spelt.push(c),
        }
    }
    spelt
}

/// Puts a backslash before each mark between `\Q` and `\E`, as Perl does before it reads a pattern.
fn without_quoting(perl: &str) -> String {
    let (mut plain, mut chars) = (String::with_capacity(perl.len()), perl.chars());
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('Q')) => {
                let (literal, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
                let quoted = |c: char| (!c.is_ascii_alphanumeric()).then_some('\\').into_iter().chain([c]);
                plain.extend(literal.chars().flat_map(quoted));
                chars = rest.chars();
            }
            (_, Some('E')) => {}
            (c, escaped) => plain.extend([c].into_iter().chain(escaped)),
        }
    }
    plain
}

/// Reads what follows a backslash. Returns its spelling, and whether it stands for a set of characters.
fn escape(chars: &mut Chars) -> (String, bool) {
    match chars.next() {
        Some(c @ ('h' | 'H' | 'v' | 'V')) => {
            let members = if c.eq_ignore_ascii_case(&'h') { HORIZONTAL_SPACE } else { VERTICAL_SPACE };
            ([if c.is_ascii_uppercase() { "[^" } else { "[" }, members, "]"].concat(), true)
        }
        Some(c @ ('p' | 'P' | 'x')) => {
            let rest = chars.as_str();
            let usual = rest.char_indices().nth(if c == 'x' { 2 } else { 1 }).map_or(rest.len(), |(at, _)| at);
            let length = if rest.starts_with('{') { rest.find('}').map_or(rest.len(), |at| at + 1) } else { usual };
            *chars = rest[length..].chars();
            (format!(r"\{c}{}", &rest[..length]), c != 'x')
        }
        Some(c) if c == '<' || c == '>' || !c.is_ascii() => (c.into(), false),
        Some(c) => (format!(r"\{c}"), "dDsSwW".contains(c)),
        None => (r"\".into(), false),
    }
}

/// Reads what follows a `[`, up to its `]`. In Rust, brackets nest, `&&`, `~~` and `--` are operators, and a dash
/// beside a set such as `\w` is an error.
fn bracket(mut chars: Chars) -> Option<(String, Chars)> {
    let is_negated = chars.as_str().starts_with('^') && chars.next().is_some();
    let (mut spelt, mut is_first) = (String::from(if is_negated { "[^" } else { "[" }), true);
    while std::mem::take(&mut is_first) || !chars.as_str().starts_with(']') {
        let (low, is_set) = member(&mut chars)?;
        spelt += &low;
        let mut beyond = chars.clone();
        if !is_set && beyond.next() == Some('-') && !beyond.as_str().starts_with(']') {
            if let (high, false) = member(&mut beyond)? {
                spelt.extend(["-", &high]);
                chars = beyond;
            }
        }
    }
    chars.next();
    Some((spelt + "]", chars))
}

/// As [`escape`], for any one member of a bracket.
fn member(chars: &mut Chars) -> Option<(String, bool)> {
    let text = chars.as_str();
    let after_name =
        text.strip_prefix("[:").map(|name| name.trim_start_matches(|c: char| c == '^' || c.is_ascii_lowercase()));
    if let Some(rest) = after_name.and_then(|rest| rest.strip_prefix(":]")) {
        *chars = rest.chars();
        return Some((text[..text.len() - rest.len()].into(), true));
    }
    Some(match chars.next()? {
        '\\' => escape(chars),
        c if "[]&~- #$".contains(c) => (format!(r"\{c}"), false),
        c => (c.into(), false),
    })
}

#[cfg(test)]
mod tests {
    use super::super::{Pattern, quote};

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
    fn spaces_ends_and_brackets_are_perls() {
        for (source, hit, miss) in [
            (r"^\h+$", " \t\u{A0}", "a"),
            (r"^\H$", "a", " "),
            (r"^(?=.)[\hx]+$", "x ", "a"),
            (r"^\v$", "\x0C", " "),
            (r"^\V$", " ", "\x0C"),
            (r"^a\Z", "a\n", "a\n\n"),
            (r"^a$", "a\n", "a\n\n"),
            (r"^[$]\$$\n", "$$\n", "$$\nb"),
            (r"^(?!a$)", "a\nb", "a\n"),
            (r"^a\E$", "a", "aE"),
            (r"^[\w-.]+$", "a-.", ","),
            (r"^[.-\d]+$", ".-1", "/"),
            (r"^[^[]+$", "a]", "["),
            (r"^[][]+$", "][", "a"),
            (r"^[[a]b]$", "[b]", "b"),
            (r"^[a&&b~~c]+$", "a&b~c", "d"),
            (r"^[+--a-c-e]+$", ",-be", "d"),
            (r"^[\Qa-c\E]+$", "a-c", "b"),
            (r"^[[:digit:]-\x41-\x{43}\p{Greek}-z]+$", "1-Bλz", "D"),
            (r"(?x)^[ #]+$ # [", " #", "a"),
        ] {
            let pattern = Pattern::new(source).unwrap();
            assert!(pattern.is_match(hit).unwrap() && !pattern.is_match(miss).unwrap(), "{source}");
        }
    }
}
