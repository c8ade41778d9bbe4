//! Finds the rules that are invalid, or that do not do what their author probably meant. Nothing here does I/O.
//!
//! Invariant: a rule is called shadowed only if no request can ever reach it.

use std::path::Path;

use serde::Serialize;

use super::{Decision, Matcher, Rule, Vocabulary};
use crate::config::ini;

/// What is the matter with a rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It makes the file invalid, so that every call is denied.
    Invalid,
    /// An earlier rule takes every request that it would.
    Shadowed,
    /// Its time is over.
    Expired,
    /// A pattern of an allowance also matches longer values.
    Unanchored,
    /// Its subject fits no command, so it holds for all.
    Widened,
}

/// One remark about a rule file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What is the matter.
    pub kind: Kind,
    /// Starts with the file and line.
    pub message: String,
}

/// The number of rules in `text`, and all that is to be said about them at the Unix second `now`.
pub fn review(text: &str, file: &Path, vocabulary: &Vocabulary, now: u64) -> (usize, Vec<Finding>) {
    let invalid = |error: crate::error::Error| Finding { kind: Kind::Invalid, message: error.to_string() };
    let sections = match ini::parse(text, file) {
        Ok(sections) => sections,
        Err(error) => return (0, vec![invalid(error)]),
    };
    let (mut earlier, mut findings) = (Vec::<Rule>::new(), Vec::new());
    for section in &sections {
        let rule = match Rule::parse(section, file, vocabulary) {
            Ok(rule) => rule,
            Err(error) => {
                findings.push(invalid(error));
                continue;
            }
        };
        let mut remark = |kind, text: String| {
            findings.push(Finding { kind, message: format!("{}:{}: {text}", file.display(), rule.lines.start()) });
        };
        if !rule.is_live(now) {
            remark(Kind::Expired, "expired; the next save removes it".into());
            continue;
        }
        if let Some(first) = earlier.iter().find(|first| first.covers(&rule)) {
            let (decision, line) = (first.decision.word(), first.lines.start());
            let until = if first.expires.is_some() { ", until that expires" } else { "" };
            remark(Kind::Shadowed, format!("shadowed by the {decision} rule at line {line}{until}"));
        }
        let open_ended = rule.dimensions.iter().filter(|(_, matcher)| is_open_ended(matcher));
        for (name, _) in open_ended.filter(|_| rule.decision == Decision::Allow) {
            remark(Kind::Unanchored, format!(r"match.{name} also matches longer names; end it with \z or /"));
        }
        findings.extend(rule.widened.clone().map(|message| Finding { kind: Kind::Widened, message }));
        earlier.push(rule);
    }
    (sections.len(), findings)
}

impl Rule {
    /// Whether this rule matches every request that `later` does.
    pub(super) fn covers(&self, later: &Self) -> bool {
        let (denies, later_denies) = (self.decision == Decision::Deny, later.decision == Decision::Deny);
        let grants = match (&self.grants, &later.grants) {
            _ if self.path.is_some() || later.path.is_some() => {
                self.path.as_ref().zip(later.path.as_ref()).is_some_and(|(own, theirs)| theirs.starts_with(own))
            }
            (None, _) => true,
            (Some(own), theirs) if denies => {
                own.is_empty() || (later_denies && theirs.as_ref().is_some_and(|theirs| own.denies_all_of(theirs)))
            }
            (Some(own), theirs) => !later_denies && theirs.as_ref().is_some_and(|theirs| theirs.is_subset(own)),
        };
        // A denial also tests the values that a request reaches through a wide grant.
        let sees_as_much = denies || !later_denies || self.dimensions.is_empty();
        let dimension =
            |(name, own): (&String, &Matcher)| later.dimensions.get(name).is_some_and(|it| includes(own, it));
        grants && sees_as_much && includes(&self.action, &later.action) && self.dimensions.iter().all(dimension)
    }
}

fn includes(wide: &Matcher, narrow: &Matcher) -> bool {
    match (wide, narrow) {
        (Matcher::Any, _) => true,
        (_, Matcher::Exact(value)) => wide.matches(value).unwrap_or(false),
        _ => wide.source() == narrow.source(),
    }
}

fn is_open_ended(matcher: &Matcher) -> bool {
    let Matcher::Pattern(_, source) = matcher else { return false };
    source.ends_with(char::is_alphanumeric) && ![r"\z", r"\Z", r"\b"].iter().any(|anchor| source.ends_with(anchor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::vocabulary::FS;

    #[test]
    fn only_a_rule_that_nothing_reaches_is_shadowed() {
        for (first, second, is_shadowed) in [
            ("ask action=^", "allow action=read sandbox-grants=", true),
            ("allow action=read sandbox-grants=world-read", "allow action=read sandbox-grants=workdir-read", true),
            ("allow action=read sandbox-grants=workdir-read", "allow action=read sandbox-grants=world-read", false),
            ("allow action=read sandbox-grants=world-read", "deny action=read sandbox-grants=workdir-read", false),
            ("deny action=exec sandbox-grants=network", "deny action=exec sandbox-grants=ssh-agent", true),
            ("deny action=exec sandbox-grants=network", "allow action=exec sandbox-grants=network", false),
            ("deny action=^vcs match.workdir=^/a/", "ask action=vcs-log match.workdir=/a/b", true),
            ("ask action=read match.workdir=/a", "ask action=read", false),
            ("ask action=read match.workdir=/a", "deny action=read match.workdir=/a", false),
            ("ask action=^", "deny action=read path=/a", false),
            ("deny action=read path=/a", "deny action=read path=/a/b", true),
            ("ask action=^ expires=5", "ask action=read", false),
        ] {
            let text = format!("[rule] decision={first} [rule] decision={second}").replace(' ', "\n");
            let (count, findings) = review(&text, Path::new("f"), &FS, 10);
            assert!(count == 2 && findings.iter().all(|finding| finding.kind != Kind::Invalid), "{findings:?}");
            assert_eq!(findings.iter().any(|finding| finding.kind == Kind::Shadowed), is_shadowed, "{text}");
        }
    }
}
