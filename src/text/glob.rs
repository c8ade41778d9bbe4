//! Globs as a shell or Git reads them, on top of `globset`.
//!
//! Invariant: a form that `globset` would silently read in another way is respelled first.

use globset::{Glob, GlobBuilder};

/// `globset` would take `[:digit:]` for seven characters.
const CLASSES: [(&str, &str); 9] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:blank:]", " \t"),
    ("[:cntrl:]", "\x01-\x1F\x7F"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:space:]", " \t-\r"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

/// Compiles a glob with braces. If it `is_path`, only `**` crosses a slash.
pub fn compile(pattern: &str, is_path: bool) -> Result<Glob, globset::Error> {
    GlobBuilder::new(&respell(pattern, "")).literal_separator(is_path).empty_alternates(true).build()
}

/// A pattern of Git's, in which braces mean themselves, as `globset` must be given it.
pub fn from_git(pattern: &str) -> String {
    respell(pattern, "{}")
}

/// A glob that matches `literal`.
pub fn quote(literal: &str) -> String {
    globset::escape(literal).replace('\\', r"\\")
}

/// Spells out named classes, and quotes the `plain` characters.
fn respell(pattern: &str, plain: &str) -> String {
    let (mut spelt, mut rest) = (String::with_capacity(pattern.len()), pattern);
    // Where the members of the open bracket start in `spelt`.
    let mut members = None;
    while let Some(next) = rest.chars().next() {
        if let Some((name, range)) = members.and_then(|_| CLASSES.iter().find(|(name, _)| rest.starts_with(name))) {
            spelt += range;
            rest = &rest[name.len()..];
            continue;
        }
        let mut length = next.len_utf8();
        match (members, next) {
            (None, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (None, '[') => members = Some(spelt.len() + 1 + usize::from(rest[1..].starts_with(['!', '^']))),
            (None, _) if plain.contains(next) => spelt.push('\\'),
            (Some(start), ']') if spelt.len() > start => members = None,
            _ => {}
        }
        spelt += &rest[..length];
        rest = &rest[length..];
    }
    spelt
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
            (from_git("{{name}}.{a,b}"), "{{name}}.{a,b}", "name.a"),
            (from_git(r"\{[]{]}"), "{{}", r"{\}"),
            (quote(r"a\b[[:digit:]]*{,}"), r"a\b[[:digit:]]*{,}", "ab7"),
        ] {
            let glob = compile(&pattern, true).unwrap().compile_matcher();
            assert!(glob.is_match(hit) && !glob.is_match(miss), "{pattern}");
        }
    }
}
