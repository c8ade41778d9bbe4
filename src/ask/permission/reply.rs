//! What a helper answers to a permission prompt, and the checks that turn it into a decision.
//!
//! Invariant: a rule is built from what the prompt offered; the helper's own must merely agree with it.

use super::Prompt;
use crate::ask::form::Content;
use crate::error::{Context, Result};
use crate::policy::{Decision, Rule, RuleText};
use crate::sys::clock;
use crate::text::escape;
use crate::text::json::plain;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How long a rule can last, and the words for it.
pub(super) const LIFETIMES: [(&str, &str); 3] =
    [("indefinite", "Indefinite"), ("900", "900 seconds"), ("57600", "16 hours")];

/// The buttons of a permission prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ruling {
    /// This call may go ahead.
    AllowOnce,
    /// This call may not.
    DenyOnce,
    /// This call may, and a rule is saved.
    AllowAlways,
    /// This call may not, and a rule is saved.
    DenyAlways,
    /// From the rule editor to the first screen.
    Back,
}

impl Ruling {
    pub(super) fn id(self) -> &'static str {
        ["allow-once", "deny-once", "allow-always", "deny-always", "back"][self as usize]
    }

    pub(super) fn from_id(id: &str) -> Option<Self> {
        Self::deserialize(Value::from(id)).ok()
    }

    /// Whether the call may go ahead.
    pub fn allows(self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowAlways)
    }

    /// Whether it decides this call alone.
    pub fn is_once(self) -> bool {
        matches!(self, Self::AllowOnce | Self::DenyOnce)
    }

    pub(super) fn is_always(self) -> bool {
        matches!(self, Self::AllowAlways | Self::DenyAlways)
    }
}

/// A helper's output. Nothing in it has been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The button.
    pub decision: Ruling,
    /// What an allowance covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_grants: Option<Vec<String>>,
    /// The reason for a denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The keys of the rule to save.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Content>,
    /// `indefinite`, or seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<Value>,
    /// Marks a denial that no person gave.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unasked: bool,
    /// Why nobody was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// A person's decision, within what was offered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The grants that the call may use, unless it is denied.
    pub allowed: Option<Vec<String>>,
    /// The reason for a denial.
    pub message: Option<String>,
    /// The rule to save.
    pub rule: Option<RuleText>,
}

impl Reply {
    /// A reply that holds only the button.
    pub fn new(decision: Ruling) -> Self {
        Self { decision, sandbox_grants: None, message: None, rule: None, lifetime: None, unasked: false, cause: None }
    }

    /// The denial of a helper that found nobody to ask.
    pub fn unasked(cause: &str) -> Self {
        Self { unasked: true, cause: Some(cause.into()), ..Self::new(Ruling::DenyOnce) }
    }

    /// The same with a denial reason, unless that is empty.
    #[must_use]
    pub fn with_message(self, message: &str) -> Self {
        Self { message: (!message.is_empty()).then(|| message.into()), ..self }
    }

    /// Reads a helper's output. It is an error if the helper found nobody to ask.
    pub fn parse(output: &Value) -> Result<Self> {
        let reply = Self::deserialize(output).map_err(|cause| invalid(&cause.to_string()))?;
        if reply.unasked {
            bail!("{}", escape::shortened(reply.cause.as_deref().unwrap_or("the helper found no interface"), 300));
        }
        Ok(reply)
    }

    /// `lifetime` as a string.
    pub(super) fn lifetime(&self) -> Option<String> {
        self.lifetime.as_ref().map(plain)
    }

    /// The Unix second at which a rule of this lifetime ends.
    pub(super) fn expiry(&self) -> Result<Option<u64>> {
        match self.lifetime() {
            Some(lifetime) if LIFETIMES.iter().all(|(offered, _)| *offered != lifetime) => {
                bail!("lifetime must be indefinite, 900 or 57600")
            }
            lifetime => {
                Ok(lifetime.and_then(|text| text.parse::<u64>().ok()).map(|seconds| clock::now().as_secs() + seconds))
            }
        }
    }
}

impl Prompt {
    /// Checks `reply` against what this prompt offered.
    pub fn accept(&self, reply: &Reply) -> Result<Answer> {
        self.check(reply).map_err(|cause| invalid(cause.message()))
    }

    fn check(&self, reply: &Reply) -> Result<Answer> {
        let ruling = reply.decision;
        if ruling == Ruling::Back || (ruling.is_always() && !self.offers_rules()) {
            bail!("the decision {} was not offered", ruling.id());
        }
        let allowed = match &reply.sandbox_grants {
            _ if !ruling.allows() => None,
            None => bail!("an allowance needs sandbox_grants"),
            Some(grants) => Some(grants.clone()),
        };
        let is_known = |grant| self.sandbox_grant_choices.contains(grant) || self.sandbox_grants.contains(grant);
        if let Some(grant) = allowed.iter().flatten().find(|grant| !is_known(grant)) {
            bail!("the grant {grant} was not offered");
        }
        let message = reply.message.clone().filter(|message| !ruling.allows() && !message.is_empty());
        if message
            .as_ref()
            .is_some_and(|text| text.chars().count() > Rule::MAX_MESSAGE || text.contains(char::is_control))
        {
            bail!("message must be one line of at most {} characters", Rule::MAX_MESSAGE);
        }
        let rule = ruling.is_always().then(|| self.check_rule(reply).context(|| "rule")).transpose()?;
        Ok(Answer { allowed, message, rule })
    }

    fn check_rule(&self, reply: &Reply) -> Result<RuleText> {
        let Some(theirs) = &reply.rule else { bail!("it is missing") };
        let given = |key: &str| theirs.get(key).map(plain);
        let mut rule = self.rule_start(reply);
        for (name, offer) in &self.dimensions {
            let key = format!("match.{name}");
            let offered = given(&key).filter(|matcher| offer.choices.iter().any(|scope| scope.matcher == *matcher));
            rule.set(&key, offered.ok_or_else(|| error!("{key} must be one of the offered scopes"))?);
        }
        if let Some(path) = given("path").filter(|path| !reply.decision.allows() && self.paths.contains(path)) {
            rule.set("path", path);
        }
        let expiry = reply.expiry()?.map(|second| second.to_string());
        if let Some(expires) = given("expires").or(expiry) {
            rule.set("expires", expires);
        }
        let may_be_absent = |key: &str| key == "expires" || (key == "decision" && reply.decision.allows());
        let differs = |key: &&String| match given(key) {
            Some(value) => rule.0.get(*key) != Some(&value),
            None => !may_be_absent(key),
        };
        match rule.0.keys().chain(theirs.keys()).find(differs) {
            Some(key) => bail!("{key} does not agree with the request and the answer"),
            None => Ok(rule),
        }
    }

    /// The keys of a rule that follow from the prompt and the rest of the reply.
    pub(super) fn rule_start(&self, reply: &Reply) -> RuleText {
        let allows = reply.decision.allows();
        let mut rule = RuleText::new(if allows { Decision::Allow } else { Decision::Deny }, self.action_matcher());
        let grants = reply.sandbox_grants.as_ref().filter(|_| allows).unwrap_or(&self.sandbox_grants);
        rule.set("sandbox-grants", grants.join(","));
        if let Some(message) = reply.message.as_ref().filter(|message| !allows && !message.is_empty()) {
            rule.set("message", message);
        }
        rule
    }
}

pub(super) fn invalid(cause: &str) -> crate::error::Error {
    error!("Invalid permission answer: {}", escape::shortened(cause, 500))
}
