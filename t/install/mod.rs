//! Installing, and what gets installed: programs, manual pages and completions. Also the demo.

mod completions;
mod copies;
mod demo;
mod linking;
mod manuals;
mod packages;

use std::collections::BTreeSet;

use crate::support::Home;

/// What `PROGRAM --generate KIND` prints.
#[track_caller]
fn generate(home: &Home, program: &str, kind: &str) -> String {
    home.run(program, &["--generate", kind]).assert_success().stdout.clone()
}

/// The long options that a program's `--help` defines, apart from those of its commands.
#[track_caller]
fn documented_options(home: &Home, program: &str) -> BTreeSet<String> {
    let help = home.run(program, &["--help"]).assert_success().stdout.clone();
    let definitions = help.lines().filter(|line| line.starts_with("  -"));
    let options: BTreeSet<String> = definitions.filter_map(|line| long_options(line).next()).collect();
    assert!(options.contains("--help"), "{program} defines {options:?} in:\n{help}");
    options
}

fn long_options(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|each: char| each != '-' && !each.is_ascii_alphanumeric());
    words.filter(|word| word.len() > 2 && word.starts_with("--")).map(str::to_owned)
}

/// `text` names every option of the program.
#[track_caller]
fn assert_names_every_option(home: &Home, program: &str, text: &str) {
    let named: BTreeSet<String> = long_options(text).collect();
    let missing: Vec<String> = documented_options(home, program).difference(&named).cloned().collect();
    assert!(missing.is_empty(), "{missing:?} of {program} are not in:\n{text}");
}
