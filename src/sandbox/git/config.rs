//! Reads Git's configuration files, as git-config(1) describes them.
//!
//! Invariant: no content makes this block, run a program or read without bound.

use super::read_small;
use crate::text::glob;
use globset::GlobBuilder;
use std::path::{Path, PathBuf};

/// Files read for one configuration, includes and all.
const MOST_FILES: usize = 32;

/// Keys such as `user.name` with their values, in the order read.
#[derive(Debug, Default)]
pub struct Config {
    pub entries: Vec<(String, String)>,
    /// Every file that was named, whether or not it exists or its condition holds.
    pub files: Vec<PathBuf>,
    /// Those of them whose condition does not hold.
    pub skipped: Vec<PathBuf>,
}

impl Config {
    /// Adds `file` and what it includes. Of the conditions, only `gitdir` can hold.
    pub fn read(&mut self, file: &Path, home: &Path, git_dir: &Path) {
        self.files.push(file.to_owned());
        let Some(text) = read_small(file).filter(|_| self.files.len() <= MOST_FILES) else { return };
        let directory = file.parent().unwrap_or(file);
        for (key, value) in parse(&text) {
            let condition = key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path"));
            if key == "include.path" || condition.is_some_and(|test| holds(test, directory, home, git_dir)) {
                self.read(&expand(&value, directory, home), home, git_dir);
            } else if condition.is_some() {
                self.skipped.push(expand(&value, directory, home));
                self.files.extend(self.skipped.last().cloned());
            } else {
                self.entries.push((key, value));
            }
        }
    }

    /// The value that counts for a lower-case `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// The absolute form of a path value.
pub fn expand(value: &str, directory: &Path, home: &Path) -> PathBuf {
    value.strip_prefix("~/").map_or_else(|| directory.join(value), |rest| home.join(rest))
}

/// The lines that set `key` to `value`.
pub fn render(key: &str, value: &str) -> String {
    let quote = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    match section.split_once('.') {
        Some((section, sub)) => format!("[{section} \"{}\"]\n\t{name} = \"{}\"\n", quote(sub), quote(value)),
        None => format!("[{section}]\n\t{name} = \"{}\"\n", quote(value)),
    }
}

fn holds(condition: &str, directory: &Path, home: &Path, git_dir: &Path) -> bool {
    let Some((test @ ("gitdir" | "gitdir/i"), pattern)) = condition.split_once(':') else { return false };
    let pattern = glob::portable(pattern);
    let below = |base: &Path, rest| format!("{}/{rest}", glob::quote(&base.to_string_lossy()));
    let mut glob = match pattern.split_once('/') {
        Some(("~", rest)) => below(home, rest),
        Some((".", rest)) => below(directory, rest),
        Some(("", _)) => pattern.clone(),
        _ => format!("**/{pattern}"),
    };
    if glob.ends_with('/') {
        glob.push_str("**");
    }
    let glob = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(test == "gitdir/i").build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(git_dir))
}

type Chars<'a> = std::iter::Peekable<std::str::Chars<'a>>;

/// The keys and values in a Git configuration file.
pub fn parse(text: &str) -> Vec<(String, String)> {
    let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n");
    let (mut chars, mut section, mut entries) = (text.chars().peekable(), String::new(), Vec::new());
    while let Some(c) = chars.next() {
        match c {
            '#' | ';' => _ = chars.find(|&c| c == '\n'),
            '[' => section = parse_section(&mut chars),
            _ if c.is_ascii_alphabetic() => {
                let rest = std::iter::from_fn(|| chars.next_if(|&c| c.is_ascii_alphanumeric() || c == '-'));
                let name = [c].into_iter().chain(rest).collect::<String>().to_ascii_lowercase();
                while chars.next_if(|&c| c == ' ' || c == '\t').is_some() {}
                let value = if chars.next_if_eq(&'=').is_some() { parse_value(&mut chars) } else { "true".into() };
                entries.push((format!("{section}.{name}"), value));
            }
            _ => {}
        }
    }
    entries
}

fn parse_section(chars: &mut Chars<'_>) -> String {
    let (mut section, mut quoted) = (String::new(), false);
    while let Some(c) = chars.next() {
        match (c, quoted) {
            ('\n', _) | (']', false) => break,
            ('"', _) => {
                section.extend((!quoted).then_some('.'));
                quoted = !quoted;
            }
            ('\\', true) => section.extend(chars.next()),
            (_, true) => section.push(c),
            (_, false) => section.extend((!c.is_whitespace()).then(|| c.to_ascii_lowercase())),
        }
    }
    section
}

fn parse_value(chars: &mut Chars<'_>) -> String {
    let (mut value, mut end, mut quoted) = (String::new(), 0, false);
    while let Some(c) = chars.next_if(|&c| c != '\n' && (quoted || (c != '#' && c != ';'))) {
        match c {
            '"' => quoted = !quoted,
            '\\' => match chars.next() {
                Some('\n') | None => {}
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some('b') => value.push('\u{8}'),
                Some(other) => value.push(other),
            },
            ' ' | '\t' if !quoted => {
                value.extend((!value.is_empty()).then_some(c));
                continue;
            }
            _ => value.push(c),
        }
        end = value.len();
    }
    value.truncate(end);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_git_reads_them() {
        let text = "\u{FEFF}[User] Name = A  B ; note\r\n#x = 1\n[filter \"L\\\"fs\"]\n\trequired\n\tclean = \"a # \"b\\\n c\n";
        let expected = [("user.name", "A  B"), ("filter.L\"fs.required", "true"), ("filter.L\"fs.clean", "a # b c")];
        assert_eq!(parse(text), expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    #[test]
    fn what_is_rendered_reads_back() {
        let (key, value) = ("filter.a.\"b.clean", " x\\\"\n[core]\n#; ");
        assert_eq!(parse(&render(key, value)), [(key.to_owned(), value.to_owned())]);
    }

    #[test]
    fn gitdir_conditions_match_as_documented() {
        let test = |condition| holds(condition, Path::new("/h"), Path::new("/h"), Path::new("/h/work/a/.git"));
        assert!(["gitdir:~/work/", "gitdir:work/", "gitdir/i:/H/Work/", "gitdir:./work/a/.git"].into_iter().all(test));
        assert!(!["gitdir:~/wor/", "gitdir:~/work", "onbranch:main"].into_iter().any(test));
    }
}
