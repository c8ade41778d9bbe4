//! The question whether a call may go ahead, in the form that helpers and brokers are given. Nothing here does I/O.
//!
//! Invariant: an answer counts only if it is among what the prompt offered.

mod conversation;
mod elicit;
mod reply;
mod screens;

pub use conversation::Stage;
pub use reply::{Answer, Reply, Ruling};

use super::screen::bounded;
use crate::error::{Context, Result};
use crate::policy::{Decider, Decision, Matcher, Policy, Request, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// The format of a prompt.
const VERSION: u32 = 1;

/// Everything that a person is told about a request, and the rules that they may make of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompt {
    version: u32,
    /// The server's name.
    pub name: Option<String>,
    /// Its prefix under a broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multibroker_alias: Option<String>,
    /// The tool that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The class of operation.
    pub action: String,
    action_matcher: Option<String>,
    action_description: Option<String>,
    /// Why, perhaps in a model's words.
    pub reason: String,
    /// The files affected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The grants asked for.
    pub sandbox_grants: Vec<String>,
    sandbox_grant_choices: Vec<String>,
    sandbox_grant_descriptions: BTreeMap<String, Option<String>>,
    sandbox_implementation: Option<String>,
    #[serde(with = "ordered", skip_serializing_if = "Vec::is_empty")]
    dimensions: Vec<(String, Offer)>,
    /// Short labelled values that no rule tests.
    #[serde(with = "ordered", skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<(String, String)>,
    /// Long labelled texts that no rule tests.
    #[serde(with = "ordered", skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<(String, String)>,
    /// Why no rule can be saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub once_only: Option<String>,
    #[serde(rename = "_permission_stage", skip_serializing_if = "Option::is_none")]
    stage: Option<String>,
    #[serde(rename = "_permission_selection", skip_serializing_if = "Option::is_none")]
    selection: Option<Value>,
}

/// A dimension, and the scopes offered for it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Offer {
    label: String,
    value: String,
    choices: Vec<OfferedScope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OfferedScope {
    label: String,
    #[serde(rename = "match")]
    matcher: String,
}

impl Prompt {
    /// The prompt of the server `name` for a request that `verdict` leaves to a person.
    pub fn new(name: &str, request: &Request, policy: &Policy, verdict: &Verdict) -> Result<Self> {
        let (vocabulary, saved) = (policy.vocabulary(), policy.saved()?);
        let once_only = (verdict.by != Decider::Default).then(|| {
            format!("No rule can be saved, because the {} says to ask every time.", policy.describe(&verdict.by))
        });
        let offer = |dimension: &crate::policy::Dimension| {
            let scopes = dimension.scopes.iter().filter(|_| once_only.is_none());
            let choices: Vec<_> = scopes
                .map(|scope| OfferedScope { label: scope.label.clone(), matcher: scope.matcher.clone() })
                .collect();
            // A wide denial is no reason to suggest a wide allowance.
            let mut allowances = saved.iter().rev().filter(|rule| rule.decision == Decision::Allow);
            let latest = allowances.find_map(|rule| rule.dimensions.get(&dimension.name)).map(Matcher::source);
            let default = choices.iter().find(|scope| Some(&*scope.matcher) == latest).or(choices.first());
            let default = default.map(|scope| scope.matcher.clone());
            let (label, value) = (dimension.label.clone(), dimension.value.clone());
            (dimension.name.clone(), Offer { label, value, choices, default })
        };
        let mut descriptions: BTreeMap<_, _> =
            vocabulary.grants.iter().map(|grant| (grant.name.to_owned(), Some(grant.description.into()))).collect();
        descriptions.extend(request.grants.iter().map(|grant| (grant.into(), vocabulary.describe_grant(grant))));
        let reason = Some(request.reason.trim()).filter(|reason| !reason.is_empty());
        Ok(Self {
            version: VERSION,
            name: Some(name.into()),
            tool: Some(request.tool.clone()),
            action: request.action.clone(),
            action_matcher: Some(Matcher::exactly(&request.action)),
            action_description: vocabulary.describe_action(&request.action).map(Into::into),
            reason: reason.unwrap_or("(none given)").into(),
            paths: request.paths.clone(),
            sandbox_grants: request.grants.iter().map(Into::into).collect(),
            sandbox_grant_choices: descriptions.keys().cloned().collect(),
            sandbox_grant_descriptions: descriptions,
            sandbox_implementation: request.sandbox.clone(),
            dimensions: request.dimensions.iter().map(offer).collect(),
            facts: joined_by_label(&request.facts),
            details: joined_by_label(&request.details),
            once_only,
            ..Self::default()
        })
    }

    /// Reads a helper's request.
    pub fn parse(request: &Value) -> Result<Self> {
        let prompt = Self::deserialize(request).context(|| "invalid permission request")?;
        if prompt.version != VERSION || prompt.action.is_empty() {
            bail!("invalid permission request: it needs \"version\": {VERSION} and an action");
        }
        Ok(prompt)
    }

    /// The same prompt with no more of the reason and of each detail than is ever shown.
    #[must_use]
    pub fn bounded(&self) -> Self {
        let details = self.details.iter().map(|(label, detail)| (label.clone(), bounded(detail))).collect();
        Self { details, reason: bounded(&self.reason), ..self.clone() }
    }

    /// The command, or else the paths, or else the first dimension.
    pub fn subject(&self) -> String {
        let command = self.dimensions.iter().find(|(name, _)| name == "subject");
        match command.or(self.dimensions.first().filter(|_| self.paths.is_empty())) {
            Some((_, offer)) => offer.value.clone(),
            None => self.paths.join(" "),
        }
    }

    /// The same prompt without the caller's reason, which may differ between identical calls.
    #[must_use]
    pub fn without_reason(&self) -> Self {
        Self { reason: String::new(), ..self.clone() }
    }

    /// Whether the answer may be a rule.
    pub fn offers_rules(&self) -> bool {
        self.once_only.is_none() && self.dimensions.iter().all(|(_, offer)| !offer.choices.is_empty())
    }

    fn action_matcher(&self) -> &str {
        self.action_matcher.as_deref().unwrap_or(&self.action)
    }

    fn is_unsandboxed(&self) -> bool {
        Request::is_unsandboxed(self.sandbox_implementation.as_deref())
    }
}

/// A JSON object holds each label once, so texts that share one become the lines of one text.
fn joined_by_label(texts: &[(String, String)]) -> Vec<(String, String)> {
    let (mut joined, mut places) = (Vec::<(String, String)>::new(), BTreeMap::new());
    for (label, text) in texts {
        let place = *places.entry(label).or_insert(joined.len());
        match joined.get_mut(place) {
            Some((_, earlier)) => earlier.extend(["\n", text]),
            None => joined.push((label.clone(), text.clone())),
        }
    }
    joined
}

/// Pairs as a JSON object that keeps their order.
mod ordered {
    use serde::de::{DeserializeOwned, Error};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::{Map, Value};

    pub fn serialize<T: Serialize, S: Serializer>(pairs: &[(String, T)], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(pairs.iter().map(|(key, value)| (key, value)))
    }

    pub fn deserialize<'a, T: DeserializeOwned, D: Deserializer<'a>>(from: D) -> Result<Vec<(String, T)>, D::Error> {
        let pairs = Option::<Map<String, Value>>::deserialize(from)?.unwrap_or_default().into_iter();
        pairs.map(|(key, value)| Ok((key, T::deserialize(value).map_err(D::Error::custom)?))).collect()
    }
}
