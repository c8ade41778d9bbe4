//! The INI syntax of settings and rules.
//!
//! Invariant: a line stands by itself. There is no quoting, continuation or trailing comment.

use std::path::Path;

use crate::error::Result;
use crate::text::{escape, line_end};

/// A `[name]` line and the entries below it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section<'a> {
    /// What stands between the brackets, trimmed. Empty for entries before the first section.
    pub name: &'a str,
    /// Counting from 1. For the nameless section, the line of its first entry.
    pub line: usize,
    /// In file order, repeats included.
    pub entries: Vec<Entry<'a>>,
}

/// A `key = value` line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Has no blank and no `=`.
    pub key: &'a str,
    /// Trimmed, and perhaps empty.
    pub value: &'a str,
    /// Counting from 1.
    pub line: usize,
}

impl Section<'_> {
    /// The line of the last entry, or of the header if there is none.
    pub fn last_line(&self) -> usize {
        self.entries.last().map_or(self.line, |entry| entry.line)
    }
}

/// Splits `text` into sections. `file` is for messages.
pub fn parse<'a>(text: &'a str, file: &Path) -> Result<Vec<Section<'a>>> {
    let mut sections: Vec<Section> = Vec::new();
    for (line, content) in (1..).zip(text.lines()) {
        // Joining two files leaves a byte order mark in the middle.
        let content = content.trim_start_matches('\u{FEFF}').trim();
        let invalid = |why: &str| error!("{}:{line}: invalid INI line: {why}", file.display());
        if content.contains('\r') {
            return Err(invalid("it holds a bare carriage return; save the file with LF or CRLF line ends"));
        }
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = content.strip_prefix('[') {
            let name = header.strip_suffix(']').map(str::trim).filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| invalid("a section starts with [NAME] alone on its line"))?;
            sections.push(Section { name, line, entries: Vec::new() });
            continue;
        }
        // The line itself is not shown: it may hold a secret.
        let (key, value) = content.split_once('=').ok_or_else(|| invalid("expected KEY = VALUE or [SECTION]"))?;
        let key = key.trim_end();
        if key.is_empty() || key.contains(char::is_whitespace) {
            let word = escape::shortened(key.split_whitespace().next().unwrap_or_default(), 24);
            return Err(invalid(&format!("a key is one word, here \"{word}\", followed by =")));
        }
        if sections.is_empty() {
            sections.push(Section { name: "", line, entries: Vec::new() });
        }
        sections.last_mut().expect("pushed above").entries.push(Entry { key, value: value.trim_start(), line });
    }
    Ok(sections)
}

/// Fails if `value` seems to have quotes or a trailing comment. For a path or pattern, which would then fit nothing.
pub fn check_bare(value: &str) -> Result<()> {
    let is_mark = |c: char| "\"'“”‘’".contains(c);
    if value.starts_with(is_mark) && value.ends_with(is_mark) {
        bail!("quotes would be part of the value; leave them out");
    }
    if value.split_whitespace().skip(1).any(|word| word.starts_with(['#', ';'])) {
        bail!("a trailing comment would be part of the value; put it on a line of its own");
    }
    Ok(())
}

/// Appends `lines` to `text` after a blank line, with the line ends that `text` uses.
pub fn append(text: &str, lines: &str) -> String {
    let end = line_end(text);
    let gap = match text.lines().next_back() {
        None => 0,
        Some(last) => usize::from(!text.ends_with('\n')) + usize::from(!last.trim().is_empty()),
    };
    format!("{text}{}{}", end.repeat(gap), lines.replace('\n', end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_a_file_is_saved_does_not_matter() {
        let clean = parse("a=1\n# b\n[x y]\nk=v = # w\ne=", Path::new("f"));
        assert_eq!(
            parse("\u{FEFF}a = 1\r\n\t; b\r\n [ x y ] \r\n  k\t=  v = # w \r\ne =\r\n\r\n", Path::new("f")),
            clean
        );
        assert_eq!(clean.unwrap()[1].entries[0], Entry { key: "k", value: "v = # w", line: 4 });
    }

    #[test]
    fn a_broken_line_is_named() {
        for text in ["\n[x", "\n[]", "\nword", "\na b=c", "\n=c", "\n# a\rb=c"] {
            assert!(parse(text, Path::new("f")).unwrap_err().message().starts_with("f:2: invalid INI line"), "{text}");
        }
    }

    #[test]
    fn appended_lines_follow_one_blank_line() {
        assert_eq!(append("", "[a]\n"), "[a]\n");
        assert_eq!(append("k=v", "[a]\n"), "k=v\n\n[a]\n");
        assert_eq!(append("k=v\r\n\r\n", "[a]\n"), "k=v\r\n\r\n[a]\r\n");
    }
}
