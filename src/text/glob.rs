//! Globs as a shell or Git reads them, on top of `globset`.
//!
//! Invariant: a form that `globset` would silently read in another way is respelled first.

use crate::error::Result;
use globset::{Glob, GlobBuilder};
use std::collections::BTreeSet;

/// Each name with the two ends of each of its ranges.
const CLASSES: [(&str, &[u8]); 12] = [
    ("[:alnum:]", b"09AZaz"),
    ("[:alpha:]", b"AZaz"),
    ("[:blank:]", b"  \t\t"),
    ("[:cntrl:]", b"\x01\x1F\x7F\x7F"),
    ("[:digit:]", b"09"),
    ("[:graph:]", b"!~"),
    ("[:lower:]", b"az"),
    ("[:print:]", b" ~"),
    ("[:punct:]", b"!/:@[`{~"),
    ("[:space:]", b"  \t\r"),
    ("[:upper:]", b"AZ"),
    ("[:xdigit:]", b"09AFaf"),
];

/// Any character beyond ASCII. `globset` matches bytes, and takes the second bracket for 0x80 to 0xC2.
const WIDE: &str = "[!\x01-\x7F][\u{80}-\u{81}]{,[\u{80}-\u{81}]{,[\u{80}-\u{81}]}}";
/// A bracket with more members beyond ASCII than this matches every such character.
const MOST_WIDE_MEMBERS: usize = 500;
const MOST_CHOICES: usize = 1000;
/// `globset` recurses into braces without a limit, and panics if its regular expression is too deep or too large.
const DEEPEST_BRACES: usize = 32;
const LONGEST_SPELLING: usize = 32 << 10;

/// Compiles a glob with braces. If it `is_path`, only `**` crosses a slash.
pub fn compile(pattern: &str, is_path: bool) -> Result<Glob> {
    let (mut spelt, mut depth) = (String::new(), 0usize);
    for (text, bracket) in pieces(pattern) {
        depth = (depth + usize::from(text == "{")).saturating_sub(usize::from(text == "}"));
        match bracket {
            Some(bracket) => spelt += &bracket.for_characters(),
            None if text == "?" => spelt.extend(["{?,", WIDE, "}"]),
            None => spelt += text,
        }
        if depth > DEEPEST_BRACES || spelt.len() > LONGEST_SPELLING {
            bail!("it is too long, or its braces nest too deeply; split it into several");
        }
    }
    let built = GlobBuilder::new(&spelt).literal_separator(is_path).empty_alternates(true).build();
    built.map_err(|cause| error!("{}", cause.kind()))
}

/// A glob in which braces mean themselves, spelt so that `globset`, Git and Mercurial read it alike.
pub fn portable(pattern: &str) -> String {
    let mut spelt = String::new();
    for (text, bracket) in pieces(pattern) {
        match bracket {
            Some(bracket) => spelt += &bracket.for_bytes(),
            None if matches!(text, "{" | "}") => spelt.extend(["\\", text]),
            None => spelt += text,
        }
    }
    spelt
}

/// A line of a `.gitignore`, as the `ignore` crate must be given it.
pub fn from_git(line: &str) -> String {
    let is_anchored = |line: &str| line.trim_end().trim_end_matches('/').contains('/');
    // Git matches nothing with a bracket that is not closed.
    if pieces(line).any(|(text, _)| text == "[") {
        return String::new();
    }
    let parts = line
        .split('/')
        .map(|part| if part.starts_with("***") && part.bytes().all(|byte| byte == b'*') { "**" } else { part });
    let mut spelt = portable(&Vec::from_iter(parts).join("/"));
    if is_anchored(&spelt) && !is_anchored(line) {
        spelt.insert_str(line.starts_with('!').into(), "**/");
    }
    spelt
}

/// A glob that matches `literal`.
pub fn quote(literal: &str) -> String {
    literal.chars().flat_map(|c| r"\*?[]{}".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The globs without braces that a shell makes of `pattern`. Names such as `[id]` and `{{name}}` are common, so
/// brackets, and braces without a comma, stand for themselves as well.
pub fn choices(pattern: &str) -> Result<BTreeSet<String>> {
    let (mut done, mut waiting) = (BTreeSet::new(), BTreeSet::from([pattern.to_owned()]));
    while let Some(glob) = waiting.pop_first() {
        let parts: Vec<_> = pieces(&glob).map(|(text, _)| text).collect();
        let close = parts.iter().position(|part| *part == "}");
        let open = close.and_then(|close| parts[..close].iter().rposition(|part| *part == "{"));
        if let Some((open, close)) = open.zip(close) {
            let (before, inside, after) =
                (parts[..open].concat(), &parts[open + 1..close], parts[close + 1..].concat());
            if !inside.contains(&",") {
                let word = inside.concat();
                if word.contains("..") {
                    bail!("{{{word}}} is not counted out; list the choices, as in {{1,2,3}}, or use [1-3]");
                }
                waiting.insert(format!(r"{before}\{{{word}\}}{after}"));
            }
            for choice in inside.split(|part| *part == ",") {
                waiting.insert(format!("{before}{}{after}", choice.concat()));
            }
        } else {
            let plain = |part: &&str| if part.starts_with('[') { quote(part) } else { (*part).to_owned() };
            done.insert(parts.iter().map(plain).collect());
            done.insert(glob);
        }
        if done.len() + waiting.len() > MOST_CHOICES {
            bail!("the braces make more than {MOST_CHOICES} patterns; use * or [...] for some");
        }
    }
    Ok(done)
}

/// Splits a glob into brackets, characters behind a backslash, and other characters.
fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, Option<Bracket>)> {
    let mut can_close = true;
    std::iter::from_fn(move || {
        let (first, mut after) = member(rest)?;
        let mut bracket = None;
        if first == '[' && rest.starts_with('[') && can_close {
            match Bracket::read(after) {
                Some((read, beyond)) => (bracket, after) = (Some(read), beyond),
                None => can_close = false,
            }
        }
        let text = &rest[..rest.len() - after.len()];
        rest = after;
        Some((text, bracket))
    })
}

/// The first character of `text`, which a backslash may quote, and what follows it.
fn member(text: &str) -> Option<(char, &str)> {
    let mut chars = text.strip_prefix('\\').filter(|quoted| !quoted.is_empty()).unwrap_or(text).chars();
    Some((chars.next()?, chars.as_str()))
}

/// A `[...]`. Inside one, `globset` knows no backslash and no named class, and it lets one match a slash.
struct Bracket {
    is_negated: bool,
    ranges: Vec<(char, char)>,
}

impl Bracket {
    /// Reads what follows a `[`, and returns what follows the `]`.
    fn read(text: &str) -> Option<(Self, &str)> {
        let mut rest = text.strip_prefix(['!', '^']).unwrap_or(text);
        let (is_negated, mut ranges) = (rest.len() < text.len(), Vec::new());
        while ranges.is_empty() || !rest.starts_with(']') {
            if let Some((name, ends)) = CLASSES.iter().find(|(name, _)| rest.starts_with(name)) {
                ranges.extend(ends.chunks(2).map(|pair| (char::from(pair[0]), char::from(pair[1]))));
                rest = &rest[name.len()..];
                continue;
            }
            let (low, after) = member(rest)?;
            let end = after.strip_prefix('-').filter(|end| !end.starts_with(']'));
            let (high, after) = end.map_or(Some((low, after)), member)?;
            ranges.push((low, high.max(low)));
            rest = after;
        }
        Some((Self { is_negated, ranges }, &rest[1..]))
    }

    fn has(&self, c: char) -> bool {
        self.ranges.iter().any(|(low, high)| (low..=high).contains(&&c))
    }

    fn wide_members(&self) -> impl Iterator<Item = char> {
        self.ranges.iter().flat_map(|&(low, high)| low.max('\u{80}')..=high)
    }

    /// Matches one byte, as in Git.
    fn for_bytes(&self) -> String {
        self.spell(&self.wide_members().take(MOST_WIDE_MEMBERS).collect::<String>())
    }

    /// Matches one character, as in a shell.
    fn for_characters(&self) -> String {
        let mut choices = self.spell("");
        if self.is_negated || self.wide_members().nth(MOST_WIDE_MEMBERS).is_some() {
            choices.extend([",", WIDE]);
        } else if self.wide_members().next().is_none() {
            return choices;
        } else {
            choices.extend(self.wide_members().flat_map(|c| [',', c]));
        }
        format!("{{{choices}}}")
    }

    /// Lists the ASCII members and `more`, each where it has no other meaning.
    fn spell(&self, more: &str) -> String {
        let ordinary = ('\x01'..='\x7F').filter(|c| !"]!^-/".contains(*c));
        let mut members = String::new();
        for c in [']'].into_iter().chain(ordinary).filter(|c| self.has(*c)) {
            match c {
                '\\' => members += r"\\",
                // A line of an ignore file cannot hold it.
                '\n' => members += "\t-\x0B",
                _ => members.push(c),
            }
        }
        members += more;
        let is_led = self.is_negated || !members.is_empty();
        let last = String::from_iter(['!', '^', '-'].into_iter().filter(|c| self.has(*c)));
        match (is_led, last.len()) {
            _ if self.is_negated => format!("[!{members}/{last}]"),
            (true, _) => format!("[{members}{last}]"),
            (false, 1) => format!(r"\{last}"),
            // Something must come first, and this is next to unheard of in a name.
            (false, _) => format!("[\x01{last}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_matches_what_its_author_meant() {
        for (pattern, hit, miss) in [
            (".env{,.local}".into(), ".env", ".env."),
            ("v[[:digit:]_]".into(), "v7", "vd]"),
            ("[![:upper:]]x".into(), "ax", "Ax"),
            ("[:digit:]".into(), "d", "7"),
            (r"k[\]1\-3]".into(), "k-", "k2"),
            (r"k[\!]".into(), "k!", r"k\"),
            ("k[[:punct:]]".into(), "k]", "k/"),
            ("a[!x]b".into(), "aüb", "a/b"),
            ("schl[uü]ssel".into(), "schlüssel", "schlössel"),
            ("[à-ÿ]".into(), "é", "e"),
            ("a?".into(), "a😀", "aüü"),
            (from_git("*[!a-z]*"), "d/a1", "d/a"),
            (from_git("{{name}}.{a,b}"), "{{name}}.{a,b}", "name.a"),
            (from_git(r"\{[]{]}"), "{{}", r"{\}"),
            (quote(r"a\b[[:digit:]]*{,}"), r"a\b[[:digit:]]*{,}", "ab7"),
        ] {
            let glob = compile(&pattern, true).unwrap().compile_matcher();
            assert!(glob.is_match(hit) && !glob.is_match(miss), "{pattern}");
        }
    }

    #[test]
    fn braces_are_multiplied_out_within_a_limit() {
        let list = |pattern| choices(pattern).map(|all| Vec::from_iter(all).join(" "));
        assert_eq!(list(r"{a\,,{b,c/}}{,x}").unwrap(), r"a\, a\,x b bx c/ c/x");
        assert_eq!(list("{a}[,}]").unwrap(), r"\{a\}[,}] \{a\}\[,\}\] a[,}] a\[,\}\]");
        assert!(list("k{1..3}").is_err() && list(&"{a,b}".repeat(40)).is_err());
    }

    #[test]
    fn the_largest_glob_can_be_matched_and_a_larger_is_refused() {
        let nested = |depth| "a{b,".repeat(depth) + "?" + &"}".repeat(depth);
        for pattern in [nested(DEEPEST_BRACES), "*a".repeat(LONGEST_SPELLING / 2)] {
            assert!(!compile(&pattern, true).unwrap().compile_matcher().is_match("c"));
        }
        assert!([nested(100_000), "?".repeat(100_000)].iter().all(|pattern| compile(pattern, true).is_err()));
    }
}
