//! Commands and options in the prose, compared with what the programs and the Makefile define.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::links::{pages, prose};
use crate::support::*;

/// Options of other programs that the prose names by themselves.
const FOREIGN: [&str; 3] = ["--mcp", "--security-opt", "--target"];

/// The long options of one program: its own under `""`, and those of each command.
type Options = BTreeMap<String, BTreeSet<String>>;

fn long_option(word: &str) -> Option<&str> {
    let name = word.trim_start_matches(['[', '(']).split(|c: char| c != '-' && !c.is_ascii_alphanumeric()).next()?;
    name.strip_prefix("--")?.starts_with(|c: char| c.is_ascii_lowercase()).then_some(name)
}

fn options_in(help: &str) -> Options {
    let (mut options, mut command, mut among_commands) = (Options::new(), "", false);
    for line in help.lines().filter(|line| !line.is_empty()) {
        let mut words = line.split_whitespace();
        match (line.len() - line.trim_start().len(), among_commands) {
            (0, _) => {
                (command, among_commands) = ("", line == "Commands:");
                // The broker's options for a child stand in its description.
                options.entry(String::new()).or_default().extend(words.filter_map(long_option).map(Into::into));
            }
            (2, true) => {
                command = words.next().unwrap();
                options.entry(command.into()).or_default();
            }
            (2, false) | (6, true) if line.trim_start().starts_with('-') => {
                options.entry(command.into()).or_default().extend(words.find_map(long_option).map(Into::into));
            }
            _ => {}
        }
    }
    options
}

struct Tables {
    programs: BTreeMap<&'static str, Options>,
    makefile: String,
}

impl Tables {
    fn read() -> Self {
        let home = Home::create();
        let options = |program| (program, options_in(&home.run(program, &["--help"]).assert_success().stdout));
        let makefile = fs::read_to_string(repository().join("Makefile")).unwrap();
        Self { programs: programs().into_iter().map(options).collect(), makefile }
    }

    /// The first word of an inline command that its program does not know.
    fn unknown<'a>(&self, span: &'a str) -> Option<&'a str> {
        let words: Vec<_> = span.split_whitespace().take_while(|word| !["--", "|", "&&"].contains(word)).collect();
        let (&first, rest) = words.split_first()?;
        let mut options = words.iter().copied().filter_map(long_option);
        if first == "make" {
            return rest
                .iter()
                .copied()
                .find(|word| !word.contains('=') && !self.makefile.contains(&format!("\n{word}:")));
        }
        if first.starts_with("helpers/") {
            return (!repository().join(first).exists()).then_some(first);
        }
        if let Some(program) = self.programs.get(first) {
            let command = rest.iter().find_map(|word| program.get(*word));
            let needs_command = ["anyevent-mcp", "mcp-agent"].contains(&first) && command.is_none();
            let stray = rest.first().filter(|word| needs_command && word.starts_with(|c: char| c.is_ascii_lowercase()));
            let is_known = |option: &str| program[""].contains(option) || command.is_some_and(|it| it.contains(option));
            return stray.copied().or_else(|| options.find(|option| !is_known(option)));
        }
        // A command without its program, or an option without either.
        let owners = |name: &str| name == first || long_option(first).is_some() || name.is_empty();
        let is_ours = long_option(first).is_some() || self.programs.values().any(|it| it.contains_key(first));
        let tables = || self.programs.values().flatten().filter(|(name, _)| owners(name));
        options.find(|option| is_ours && !FOREIGN.contains(option) && !tables().any(|(_, it)| it.contains(*option)))
    }
}

#[test]
#[cfg(all(feature = "agent", feature = "browser", feature = "console", feature = "context"))]
#[cfg(all(feature = "http", feature = "imap"))]
fn every_command_and_option_in_the_prose_exists() {
    let (tables, mut faults) = (Tables::read(), Vec::new());
    for page in pages().iter().filter(|page| !page.ends_with("CHANGELOG.md")) {
        for span in prose(page).split('`').skip(1).step_by(2) {
            faults.extend(tables.unknown(span).map(|word| format!("{}: {word} in `{span}`", page.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_wrong_command_or_option_is_noticed() {
    let tables = Tables::read();
    for (span, word) in [
        ("anyevent-mcp aprove ID", Some("aprove")),
        ("anyevent-mcp approve ID --always", None),
        ("anyevent-mcp undo ID --always", Some("--always")),
        ("anyevent-mcp call list -- server --any", None),
        ("mcp-fs --name code --print-uri=a", Some("--print-uri")),
        ("service status [NAME] [--yaml]", Some("--yaml")),
        ("--auto-alow SPEC", Some("--auto-alow")),
        ("make deps tests", Some("tests")),
        ("git log --anything", None),
    ] {
        assert_eq!(tables.unknown(span), word, "{span}");
    }
}
