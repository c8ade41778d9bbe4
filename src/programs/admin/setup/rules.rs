//! The starter rules of `--policy`.
//!
//! Invariant: they go after the owner's rules, so a denial still comes first. Only a starter rule that nobody has
//! edited is ever removed.

use std::path::Path;

use crate::config::ini;
use crate::error::Result;
use crate::policy::vocabulary::FS;
use crate::policy::{Decision, Matcher, Rule, RuleText};

/// The values of `--policy`. Each has one more of [`STEPS`] than the one before.
pub const POLICIES: &[&str] = &["read-only", "edit", "build"];

/// Actions, and the grant with which they are allowed.
const STEPS: [(&str, &str); 3] = [
    (r"^(inspect|read|vcs-status|vcs-diff|vcs-log)\z", "workdir-read"),
    (r"^(write|manage)\z", "workdir-write"),
    ("exec", "workdir-write"),
];

const MARK: &str = "# A starter rule. The next `anyevent-mcp setup --policy` replaces it, unless it was edited.";

/// The text of a rule file with the starter rules of `policy`, and of no other, for these workdirs.
pub fn with_policy(text: &str, file: &Path, policy: &str, workdirs: &[&str]) -> Result<String> {
    Rule::parse_all(text, file, &FS)?;
    let last_step = POLICIES.iter().position(|name| *name == policy).unwrap_or_default();
    let mut text = text.to_owned();
    for workdir in workdirs {
        for (step, (action, grant)) in STEPS.into_iter().enumerate() {
            let mut rule = RuleText::new(Decision::Allow, action);
            rule.set("match.workdir", Matcher::exactly(workdir));
            rule.set("sandbox-grants", grant);
            match (find(&text, file, &rule)?, step <= last_step) {
                (None, true) => text = ini::append(&text, &format!("{MARK}\n{rule}")),
                (Some((first, last)), false) => text = without_lines(&text, first, last),
                _ => {}
            }
        }
    }
    Rule::parse_all(&text, file, &FS)?;
    Ok(text)
}

/// The first and last line of `rule` with its mark, counting from 1.
fn find(text: &str, file: &Path, rule: &RuleText) -> Result<Option<(usize, usize)>> {
    let lines: Vec<_> = text.lines().collect();
    let is_it = |section: &&ini::Section| {
        let entries = section.entries.iter().map(|entry| (entry.key.into(), entry.value.into()));
        section.line > 1 && lines[section.line - 2].ends_with(MARK) && rule.0 == entries.collect()
    };
    Ok(ini::parse(text, file)?.iter().find(is_it).map(|section| (section.line - 1, section.last_line())))
}

/// Also drops the blank line before them.
fn without_lines(text: &str, first: usize, last: usize) -> String {
    let is_kept = |(number, line): &(usize, &str)| match number + 1 == first {
        true => !line.trim().is_empty(),
        false => !(first..=last).contains(number),
    };
    (1..).zip(text.split_inclusive('\n')).filter(is_kept).map(|(_, line)| line).collect()
}
