//! Decides a request from the rules.
//!
//! Invariant: a path denial wins wherever it stands; otherwise the first match decides, and no match means ask.
//! Nothing here does I/O: the caller supplies the rules, the time and the way to resolve links.

use std::path::{Path, PathBuf};

use super::{AutoRule, Decision, Grants, Matcher, Request, Restrictions, Rule};
use crate::error::{Context, Result};

/// What settled a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decider {
    /// An automatic rule, by its origin.
    Auto(String),
    /// The rule that starts at this line.
    Rule(usize),
    /// No rule matched.
    Default,
}

/// What the rules say about a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    /// Allow, deny or ask.
    pub decision: Decision,
    /// Who says so.
    pub by: Decider,
    /// The denying rule's message.
    pub message: Option<String>,
    /// The closure of the request's grants.
    pub grants: Grants,
    /// What stays closed even if the request is allowed.
    pub restrictions: Restrictions,
}

/// Judges `request`, whose grants have the closure `grants`, at the Unix second `now`.
/// Of the two resolvers, the first is for the paths of rules and the second for those of the request.
pub fn decide(
    request: &Request,
    grants: Grants,
    (automatic, saved): (&[AutoRule], &[Rule]),
    now: u64,
    [resolve_rule, resolve]: [&dyn Fn(&Path) -> PathBuf; 2],
) -> Result<Verdict> {
    let mut verdict = Verdict {
        decision: Decision::Ask,
        by: Decider::Default,
        message: None,
        grants,
        restrictions: Default::default(),
    };
    let live = || saved.iter().filter(|rule| rule.is_live(now));
    let in_rule = |rule: &Rule| format!("the rule at line {}", rule.lines.start());
    let mut spellings = None;
    for (rule, path) in live().filter_map(|rule| Some((rule, rule.path.as_deref()?))) {
        let test = |action| Ok(rule.action.matches(action)? && failed_dimension(rule, request)?.is_none());
        let tests: Result<_> = test("read").and_then(|hides| Ok((hides, test(&request.action)?)));
        let (hides, denies) = tests.context(|| in_rule(rule))?;
        if !hides && !denies {
            continue;
        }
        let resolved = resolve_rule(path);
        let is_linked = resolved.as_os_str() != path.as_os_str();
        let spellings: &Vec<_> = spellings.get_or_insert_with(|| {
            request.paths.iter().flat_map(|path| [path.into(), resolve(path.as_ref())]).collect()
        });
        if spellings
            .iter()
            .any(|asked: &PathBuf| asked.starts_with(path) || (is_linked && asked.starts_with(&resolved)))
        {
            return Ok(verdict.settled_by(rule));
        }
        let Restrictions { hidden, denied } = &mut verdict.restrictions;
        if hides { hidden } else { denied }.push(resolved);
    }
    if let Some(rule) = automatic.iter().find(|rule| rule.matches(request, &verdict.grants)) {
        return Ok(Verdict { decision: rule.decision, by: Decider::Auto(rule.origin.clone()), ..verdict });
    }
    for rule in live().filter(|rule| rule.path.is_none()) {
        if mismatch(rule, request, &verdict.grants).context(|| in_rule(rule))?.is_none() {
            return Ok(verdict.settled_by(rule));
        }
    }
    Ok(verdict)
}

impl Verdict {
    fn settled_by(self, rule: &Rule) -> Self {
        Self { decision: rule.decision, by: Decider::Rule(*rule.lines.start()), message: rule.message.clone(), ..self }
    }
}

/// The part of a rule that a request fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mismatch<'a> {
    /// Its action.
    Action,
    /// The dimension of this name.
    Dimension(&'a str),
    /// Its grants.
    Grants,
}

/// Why `rule` does not match `request`, whose grants have this closure. A rule's `path` is not looked at.
pub fn mismatch<'a>(rule: &'a Rule, request: &Request, closure: &Grants) -> Result<Option<Mismatch<'a>>> {
    let grants_match = |own: &Grants| match rule.decision {
        Decision::Deny => own.denies(closure),
        Decision::Allow | Decision::Ask => closure.is_subset(own),
    };
    if !rule.action.matches(&request.action)? {
        return Ok(Some(Mismatch::Action));
    }
    if let Some(name) = failed_dimension(rule, request)? {
        return Ok(Some(Mismatch::Dimension(name)));
    }
    Ok((rule.path.is_none() && !rule.grants.as_ref().is_none_or(grants_match)).then_some(Mismatch::Grants))
}

fn failed_dimension<'a>(rule: &'a Rule, request: &Request) -> Result<Option<&'a str>> {
    let wider = if rule.decision == Decision::Deny { &request.denied_as[..] } else { &[] };
    for (name, matcher) in &rule.dimensions {
        let wider = wider.iter().filter(|(other, _)| other == name).map(|(_, value)| value.as_str());
        if !any_matches(matcher, request.dimension(name).into_iter().chain(wider))? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

fn any_matches<'a>(matcher: &Matcher, mut values: impl Iterator<Item = &'a str>) -> Result<bool> {
    values.try_fold(false, |found, value| Ok(found || matcher.matches(value)?))
}
