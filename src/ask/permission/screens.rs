//! The two screens of a permission prompt: the request with its four decisions, and the rule editor.
//!
//! Invariant: scopes and grants appear in words.

use super::reply::LIFETIMES;
use super::{Prompt, Ruling, Stage};
use crate::ask::form::{Bounds, Choice, Field, Kind};
use crate::ask::screen::{Button, Screen};
use crate::policy::{Request, Rule};
use crate::text::escape;

/// More files than this are not offered one by one.
const MAX_PATH_CHOICES: usize = 50;

/// A reason with more lines or characters could scroll the request itself off a terminal, and becomes a detail.
const REASON_LINES: usize = 8;
const REASON_CHARS: usize = 600;
const REASON_LABEL: &str = "View reason";

const UNSANDBOXED: &str = "UNSANDBOXED: this runs with all your privileges, whatever the grants say.";

impl Prompt {
    /// What is shown at `stage`.
    pub fn screen(&self, stage: &Stage) -> Screen {
        let screen = match stage.always {
            None => self.choice_screen(&stage.message),
            Some(ruling) => self.rule_screen(ruling),
        };
        match self.is_unsandboxed() {
            true => {
                Screen { title: format!("{} (UNSANDBOXED)", screen.title), warning: Some(UNSANDBOXED.into()), ..screen }
            }
            false => screen,
        }
    }

    fn choice_screen(&self, message: &str) -> Screen {
        let length = Bounds { min: None, max: Some(Rule::MAX_MESSAGE as u64) };
        let reason = Field::new("message", "Denial reason (optional)", Kind::Text(length, None));
        let buttons = [
            (Ruling::DenyOnce, "_Deny once", 'n'),
            (Ruling::DenyAlways, "Deny al_ways…", 'd'),
            (Ruling::AllowAlways, "Allow _always…", 'a'),
            (Ruling::AllowOnce, "Allow _once", 'y'),
        ];
        let offered = buttons.into_iter().filter(|(ruling, ..)| self.offers_rules() || !ruling.is_always());
        let long_reason = self.has_long_reason().then(|| (REASON_LABEL.into(), self.callers_reason().into()));
        Screen {
            title: "MCP permission request".into(),
            message: "Permission request".into(),
            facts: self.all_facts(),
            details: self.details.iter().cloned().chain(long_reason).collect(),
            note: self.once_only.clone(),
            fields: vec![Field { default: (!message.is_empty()).then(|| message.into()), ..reason }],
            fields_key: Some('m'),
            buttons: offered.map(|(ruling, label, key)| button(ruling, label, key)).collect(),
            default: Ruling::DenyOnce.id(),
            ..Screen::default()
        }
    }

    /// What the request is comes first, and the caller's own words last.
    fn all_facts(&self) -> Vec<(String, Vec<String>)> {
        let grants = if self.sandbox_grants.is_empty() { "none".into() } else { self.sandbox_grants.join(", ") };
        let meanings: Vec<_> = self.sandbox_grants.iter().filter_map(|grant| self.describe_grant(grant)).collect();
        let has_grants = !self.sandbox_grant_choices.is_empty() || !self.sandbox_grants.is_empty();
        let mut facts = vec![
            fact("Server", self.name.clone()),
            fact("Broker alias", self.multibroker_alias.clone()),
            fact("Tool", self.tool.clone()),
            fact("Action", [self.action_in_words()]),
            fact("Paths", self.paths.clone()),
        ];
        facts.extend(self.dimension_facts());
        facts.extend(self.facts.iter().map(|(label, value)| fact(label, value.split('\n').map(Into::into))));
        facts.push(fact("Required grants", has_grants.then_some(grants)));
        facts.push(fact("Access", meanings.into_iter().map(Into::into)));
        facts.push(fact("Sandbox", self.sandbox_implementation.clone()));
        facts.push(match self.has_long_reason() {
            true => fact("Reason", [format!("[too long for this place; see “{REASON_LABEL}”]")]),
            false => fact("Reason", self.callers_reason().split_terminator('\n').map(Into::into)),
        });
        facts.retain(|(_, items)| !items.is_empty());
        facts
    }

    /// The reason without the operation, which is shown on its own.
    fn callers_reason(&self) -> &str {
        let operation = self.facts.iter().find(|(label, _)| label == Request::OPERATION);
        operation.and_then(|(_, words)| self.reason.strip_suffix(words)).unwrap_or(&self.reason)
    }

    fn has_long_reason(&self) -> bool {
        let (reason, is_wide) = (self.callers_reason(), |text: &str| text.chars().nth(REASON_CHARS).is_some());
        reason.lines().nth(REASON_LINES).is_some() || is_wide(reason) || is_wide(&escape::block(reason))
    }

    /// The command comes first. An empty value would be a row that says nothing.
    fn dimension_facts(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        let mut dimensions: Vec<_> = self.dimensions.iter().filter(|(_, offer)| !offer.value.is_empty()).collect();
        dimensions.sort_by_key(|(name, _)| name != "subject");
        dimensions.into_iter().map(|(name, offer)| fact(&label(name, &offer.label), [offer.value.clone()]))
    }

    fn action_in_words(&self) -> String {
        in_words(&self.action, self.action_description.as_deref())
    }

    fn describe_grant(&self, grant: &str) -> Option<&str> {
        self.sandbox_grant_descriptions.get(grant)?.as_deref()
    }

    fn rule_screen(&self, ruling: Ruling) -> Screen {
        let verb = if ruling.allows() { "Allow" } else { "Deny" };
        let mut facts = vec![fact("Action", [self.action_in_words()])];
        facts.extend(self.dimension_facts());
        if !ruling.allows() && !self.sandbox_grants.is_empty() {
            facts.push(fact("With the grants", [self.sandbox_grants.join(", ")]));
        }
        let unmatched = self.details.iter().map(|(label, _)| label.strip_prefix("View ").unwrap_or(label));
        let unmatched = unmatched.filter(|noun| self.dimensions.iter().all(|(name, _)| name != noun));
        let unmatched: Vec<_> = self.paths.first().map(|_| "paths").into_iter().chain(unmatched).collect();
        Screen {
            title: "Create MCP permission rule".into(),
            message: format!("{verb} future requests like this one"),
            facts,
            note: (ruling.allows() && !unmatched.is_empty())
                .then(|| format!("The rule also allows requests with other {}.", unmatched.join(" or another "))),
            fields: self.rule_fields(ruling),
            buttons: vec![button(Ruling::Back, "_Back", 'b'), button(ruling, "_Save rule", 's')],
            // Holding Enter through the questions must not end in a rule.
            default: Ruling::Back.id(),
            ..Screen::default()
        }
    }

    pub(super) fn rule_fields(&self, ruling: Ruling) -> Vec<Field> {
        let mut fields = Vec::new();
        for (name, offer) in self.dimensions.iter().filter(|(_, offer)| offer.choices.len() > 1) {
            let choices = offer.choices.iter().map(|scope| Choice::new(&scope.matcher, &scope.label));
            let default = offer.choices.iter().find(|scope| Some(&scope.matcher) == offer.default.as_ref());
            let title = format!("{} scope", label(name, &offer.label));
            let field = Field::new(format!("dim_{name}"), title, Kind::One(choices.collect()));
            fields.push(field.preset(default.unwrap_or(&offer.choices[0]).matcher.as_str()));
        }
        let mut paths: Vec<_> = self.paths.iter().filter(|path| is_savable(path)).take(MAX_PATH_CHOICES).collect();
        paths.dedup();
        if let Some(first) = paths.first().filter(|_| !ruling.allows()) {
            let each = paths.iter().map(|path| Choice::new(*path, format!("only {path}")));
            let field =
                Field::new("path", "File scope", Kind::One(each.chain([Choice::new("", "all files")]).collect()));
            fields.push(Field { default: Some(first.as_str().into()), ..field });
        }
        let lifetimes = LIFETIMES.map(|(value, words)| Choice::new(value, words));
        fields.push(Field::new("lifetime", "Rule lifetime", Kind::One(lifetimes.into())).preset(LIFETIMES[0].0));
        let others = self.sandbox_grant_choices.iter().filter(|grant| !self.sandbox_grants.contains(grant));
        let grants = self.sandbox_grants.iter().chain(others);
        let grants: Vec<_> =
            grants.map(|grant| Choice::new(grant, in_words(grant, self.describe_grant(grant)))).collect();
        if ruling.allows() && !grants.is_empty() {
            let field = Field::new("sandbox_grants", "Sandbox grants", Kind::Many(grants, Bounds::default()));
            fields.push(field.preset(self.sandbox_grants.clone()));
        }
        fields
    }
}

fn button(ruling: Ruling, label: &'static str, key: char) -> Button {
    Button { id: ruling.id(), label, key: Some(key), submits: ruling != Ruling::Back }
}

fn fact(label: &str, items: impl IntoIterator<Item = String>) -> (String, Vec<String>) {
    (label.into(), items.into_iter().collect())
}

fn label(name: &str, label: &str) -> String {
    let mut chars = if label.is_empty() { name } else { label }.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

fn in_words(name: &str, description: Option<&str>) -> String {
    description.map_or(name.into(), |description| format!("{name} — {description}"))
}

/// Whether a line of a rule file can hold this path.
fn is_savable(path: &str) -> bool {
    path.trim() == path && !path.contains(char::is_control)
}
