//! The starter rules of `--policy`.
//!
//! Invariant: they go after the owner's rules, so a denial still comes first. Only a starter rule that nobody has
//! edited is ever removed.

use std::path::Path;

use crate::config::{Dirs, ini, paths};
use crate::error::Result;
use crate::policy::vocabulary::FS;
use crate::policy::{Decision, Matcher, Rule, RuleText};
use crate::sandbox::Workdir;

/// The values of `--policy`. Each has one more of [`STEPS`] than the one before.
pub const POLICIES: &[&str] = &["read-only", "edit", "build"];

/// Actions, and the grant with which they are allowed.
const STEPS: [(&str, &str); 3] = [
    (r"^(inspect|read|vcs-status|vcs-diff|vcs-log)\z", "workdir-read"),
    (r"^(write|manage)\z", "workdir-write"),
    ("exec", "workdir-write"),
];

const MARK: &str = "# A starter rule. The next `anyevent-mcp setup --policy` replaces it, unless it was edited.";

/// Fails if `policy` would let a model change, unasked, what runs at the next login or at the next start of `server`.
pub fn check_reach(policy: &str, workdirs: &[Workdir], dirs: &Dirs, server: &Path) -> Result<()> {
    let settings = dirs.config.parent().unwrap_or(&dirs.config);
    for place in [&dirs.home, settings, &dirs.home.join(".local/bin"), server] {
        let holds_it = |it: &&Workdir| place.starts_with(&it.typed) || paths::resolve(place).starts_with(&it.resolved);
        if let Some(workdir) = workdirs.iter().find(holds_it).filter(|_| last_step(policy) > 0) {
            bail!(
                "with --policy {policy} for {}, a model could change {} unasked, and so run programs outside the \
                 sandbox; name a project's directory, or use --policy read-only",
                workdir.typed.display(),
                place.display()
            );
        }
    }
    Ok(())
}

/// Whether the result of [`with_policy`] allows more than that policy, for these workdirs or others.
pub fn allows_more(text: &str, file: &Path, policy: &str, workdirs: usize) -> Result<bool> {
    let allowances = Rule::parse_all(text, file, &FS)?.iter().filter(|rule| rule.decision == Decision::Allow).count();
    Ok(allowances > workdirs * (last_step(policy) + 1))
}

fn last_step(policy: &str) -> usize {
    POLICIES.iter().position(|name| *name == policy).unwrap_or_default()
}

/// The text of a rule file with the starter rules of `policy`, and of no other, for these workdirs.
pub fn with_policy(text: &str, file: &Path, policy: &str, workdirs: &[&str]) -> Result<String> {
    Rule::parse_all(text, file, &FS)?;
    let mut text = text.to_owned();
    for workdir in workdirs {
        for (step, (action, grant)) in STEPS.into_iter().enumerate() {
            let mut rule = RuleText::new(Decision::Allow, action);
            // Without it, the rule would hold for that path on every remote host too.
            rule.set("match.host", "local");
            rule.set("match.workdir", Matcher::exactly(workdir));
            rule.set("sandbox-grants", grant);
            match (find(&text, file, &rule)?, step <= last_step(policy)) {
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
