//! Changes a rule file: adds, deletes and moves rules.
//!
//! Invariant: no comment is lost, and a new rule is saved only if it decides the request that it was made for.

use std::ops::Range;
use std::path::Path;

use super::{Decider, Decision, Policy, Request, Rule, RuleText};
use crate::config::{ini, store};
use crate::error::Result;
use crate::sys::clock;
use crate::text::line_end;

impl Policy {
    /// Appends `rule` and drops expired rules. Saves nothing, and returns false, if a rule decides `request` by now.
    pub fn add(&self, rule: &RuleText, request: &Request) -> Result<bool> {
        let mut added = false;
        store::update(self.file(), |old| {
            let parse = |text: &str| Rule::parse_all(text, self.file(), self.vocabulary());
            let rules = parse(old)?;
            match self.check_against(&rules, request)? {
                verdict if verdict.decision != Decision::Ask => return Ok(old.into()),
                verdict if verdict.by != Decider::Default => {
                    bail!("the {} says to ask, and would come first", self.describe(&verdict.by))
                }
                _ => {}
            }
            if rule.0.values().any(|value| value.contains(['\n', '\r', '\0'])) {
                bail!("a rule cannot hold a line break");
            }
            let now = clock::now().as_secs();
            let expired = rules.iter().filter(|rule| !rule.is_live(now));
            let kept = without(old, expired.map(|rule| *rule.lines.start() - 1..*rule.lines.end()));
            let new = ini::append(&kept, &rule.to_string());
            added = self.is_news(&parse(&new)?, request)?;
            Ok(if added { new } else { old.into() })
        })?;
        Ok(added)
    }

    /// Checks that the last of `rules` matches `request`, as far as its grants go. Says whether no earlier one does.
    fn is_news(&self, rules: &[Rule], request: &Request) -> Result<bool> {
        let (new, earlier) = rules.split_last().expect("a rule was appended");
        let mut request = request.clone();
        if let Some(grants) = new.grants.as_ref().filter(|_| new.decision == Decision::Allow) {
            request.grants = grants.clone();
        }
        if self.check_against(std::slice::from_ref(new), &request)?.decision == Decision::Ask {
            bail!("the rule would not match the request that it was made for");
        }
        let is_twin = |rule: &Rule| rule.decision == new.decision && rule.expires.is_none() && rule.covers(new);
        Ok(!earlier.iter().any(is_twin))
    }
}

/// A change that the owner makes to the list of rules. Rules are counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Deletes this rule.
    Delete(usize),
    /// Exchanges this rule and the next, each with the comment just above it.
    SwapWithNext(usize),
}

/// Makes `change` to `file`, unless that no longer holds `seen`. Returns whether it did.
pub fn apply(file: &Path, seen: &str, change: Change) -> Result<bool> {
    let mut is_current = false;
    store::update(file, |text| {
        is_current = text == seen;
        if is_current { changed(text, file, change) } else { Ok(text.into()) }
    })?;
    Ok(is_current)
}

fn changed(text: &str, file: &Path, change: Change) -> Result<String> {
    let sections = ini::parse(text, file)?;
    let span = |index: usize| match sections.get(index) {
        Some(section) if !section.name.is_empty() => Ok(section.line - 1..section.last_line()),
        _ => Err(error!("there is no rule {}", index + 1)),
    };
    let index = match change {
        Change::Delete(index) => return Ok(without(text, [span(index)?].into_iter())),
        Change::SwapWithNext(index) => index,
    };
    let (mark, text) = text.split_at(text.len() - text.trim_start_matches('\u{FEFF}').len());
    let ended = [text, if text.ends_with('\n') { "" } else { line_end(text) }].concat();
    let lines: Vec<_> = ended.split_inclusive('\n').collect();
    let with_comment = |span: Range<usize>| {
        span.start - lines[..span.start].iter().rev().take_while(|line| is_comment(line)).count()..span.end
    };
    let (first, second) = (with_comment(span(index)?), with_comment(span(index + 1)?));
    let order = [0..first.start, second.clone(), first.end..second.start, first, second.end..lines.len()];
    Ok([mark].into_iter().chain(order.into_iter().flat_map(|range| lines[range].iter().copied())).collect())
}

/// `text` without the rules on these lines, which count from 0, and the blank line after each.
fn without(text: &str, rules: impl Iterator<Item = Range<usize>>) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    for rule in rules {
        let is_commented = lines[rule.start.saturating_sub(1)..rule.end].iter().any(|line| is_comment(line));
        let blank = usize::from(!is_commented && lines.get(rule.end).is_some_and(|line| line.trim().is_empty()));
        lines[rule.start..rule.end + blank].iter_mut().filter(|line| !is_comment(line)).for_each(|line| *line = "");
    }
    lines.concat()
}

fn is_comment(line: &str) -> bool {
    line.trim_start_matches('\u{FEFF}').trim_start().starts_with(['#', ';'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_move_with_their_rule_and_outlive_it() {
        let text = "\u{FEFF}# top\r\n\r\n# one\r\n[rule]\r\na=1\r\n\r\n[rule]\r\n; inside\r\nb=2";
        let after = |change| changed(text, Path::new("f"), change);
        assert_eq!(
            after(Change::SwapWithNext(0)).unwrap(),
            "\u{FEFF}# top\r\n\r\n[rule]\r\n; inside\r\nb=2\r\n\r\n# one\r\n[rule]\r\na=1\r\n"
        );
        assert_eq!(
            after(Change::Delete(1)).unwrap(),
            "\u{FEFF}# top\r\n\r\n# one\r\n[rule]\r\na=1\r\n\r\n; inside\r\n"
        );
        assert_eq!(after(Change::SwapWithNext(1)).unwrap_err().message(), "there is no rule 3");
    }
}
