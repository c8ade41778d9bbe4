//! What a call asks leave for, in the terms that rules test and prompts show.

use serde::{Deserialize, Serialize};

use super::{Decision, Grants, Matcher, RuleText};

/// One permission check. Start from [`Request::new`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The tool that was called. The server fills it in if it is empty.
    pub tool: String,
    /// The class of operation, such as `read`.
    pub action: String,
    /// The sandbox privileges needed, without what they imply.
    pub grants: Grants,
    /// The facts that rules can test.
    pub dimensions: Vec<Dimension>,
    /// Further values of dimensions that only deny rules test, such as the workdirs that a wide grant reaches.
    pub denied_as: Vec<(String, String)>,
    /// The absolute paths affected.
    pub paths: Vec<String>,
    /// The argv to be run.
    pub command: Vec<String>,
    /// Why, in the caller's words or ours. It may have several lines.
    pub reason: String,
    /// Short labelled values for a prompt, such as a command's directory. They are never matched or recorded.
    pub facts: Vec<(String, String)>,
    /// Labelled texts for a prompt, such as `View stdin`. They are never matched or recorded.
    pub details: Vec<(String, String)>,
    /// What confines the call: `bubblewrap`, or a text containing `UNSANDBOXED`.
    pub sandbox: Option<String>,
}

/// A named fact about a request, and the scopes that a new rule may give it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimension {
    /// What follows `match.` in a rule.
    pub name: String,
    /// Its name in a prompt.
    pub label: String,
    /// The fact.
    pub value: String,
    /// Narrowest first. Without any, no rule can be saved for the request.
    pub scopes: Vec<Scope>,
}

/// How far a new rule reaches in one dimension.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// In words, such as `this workdir`.
    pub label: String,
    /// The value of the rule's `match.` key.
    pub matcher: String,
}

impl Scope {
    /// A scope with this matcher.
    pub fn new(label: impl Into<String>, matcher: impl Into<String>) -> Self {
        Self { label: label.into(), matcher: matcher.into() }
    }
}

impl Dimension {
    /// A dimension with two scopes: exactly `value`, called `this`, and anything, called `any`.
    pub fn this_or_any(name: &str, label: &str, value: &str, this: &str, any: &str) -> Self {
        let scopes = vec![Scope::new(this, Matcher::exactly(value)), Scope::new(any, Matcher::ANY)];
        Self { name: name.into(), label: label.into(), value: value.into(), scopes }
    }
}

impl Request {
    /// The label of a fact that repeats the tool's own words, with which `reason` ends.
    pub const OPERATION: &str = "Operation";

    /// The label of a preview's detail that quotes no file, and that every prompt shows as a fact.
    pub const WARNING: &str = "Warning";

    /// A request for `action` that needs no grants.
    pub fn new(action: &str) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    /// Whether a request with this `sandbox` runs unconfined, whatever its grants.
    pub fn is_unsandboxed(sandbox: Option<&str>) -> bool {
        sandbox.is_some_and(|text| text.contains("UNSANDBOXED"))
    }

    /// The value of a dimension.
    pub fn dimension(&self, name: &str) -> Option<&str> {
        self.dimensions.iter().find(|dimension| dimension.name == name).map(|dimension| dimension.value.as_str())
    }

    /// The machine that its paths are on, unless that is this one.
    pub fn remote_host(&self) -> Option<&str> {
        self.dimension("host")?.strip_prefix("remote ")
    }

    /// The narrowest rule that would allow this request.
    pub fn allowing_rule(&self) -> RuleText {
        let mut rule = RuleText::new(Decision::Allow, &Matcher::exactly(&self.action));
        for dimension in &self.dimensions {
            let narrowest = dimension.scopes.first().map(|scope| scope.matcher.clone());
            rule.set(
                &format!("match.{}", dimension.name),
                narrowest.unwrap_or_else(|| Matcher::exactly(&dimension.value)),
            );
        }
        rule.set("sandbox-grants", self.grants.to_string());
        rule
    }
}
