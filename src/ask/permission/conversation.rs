//! The course of a permission prompt: what each button leads to, and the reply that it ends in.
//!
//! Invariant: closing either screen denies once.

use super::{Prompt, Reply, Ruling};
use crate::ask::form::Content;
use crate::ask::screen::{Front, Pressed};
use crate::error::Result;
use serde_json::{Value, json};

/// Where a conversation stands.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stage {
    /// The "always" that leads to the rule editor. Without it, the four decisions are shown.
    pub always: Option<Ruling>,
    /// The denial reason so far.
    pub message: String,
}

/// What a screen led to.
pub(super) enum Step {
    Next(Stage),
    Done(Reply),
}

impl Stage {
    pub(super) fn name(&self) -> &'static str {
        if self.always.is_some() { "rule" } else { "choice" }
    }

    pub(super) fn selection(&self) -> Value {
        match (self.always, self.message.as_str()) {
            (Some(ruling), message) => json!({"decision": ruling, "message": message}),
            (None, "") => json!({}),
            (None, message) => json!({"message": message}),
        }
    }
}

impl Prompt {
    /// Holds the conversation on `front`: all of it, or the one stage that a broker relays.
    pub fn ask(&self, front: &mut dyn Front) -> Result<Reply> {
        let mut stage = self.first_stage();
        loop {
            match self.step(&stage, front.show(&self.screen(&stage))?) {
                Step::Done(reply) => return Ok(reply),
                Step::Next(next) if self.stage.is_none() => stage = next,
                Step::Next(Stage { always, message }) => {
                    return Ok(Reply::new(always.unwrap_or(Ruling::Back)).with_message(&message));
                }
            }
        }
    }

    /// Goes straight to the rule editor for `ruling`. Returns nothing if it is left without saving.
    pub fn edit_rule(&self, ruling: Ruling, message: &str, front: &mut dyn Front) -> Result<Option<Reply>> {
        let stage = Stage { always: Some(ruling), message: message.into() };
        let pressed = front.show(&self.screen(&stage))?.filter(|pressed| pressed.button == ruling.id());
        Ok(pressed.map(|pressed| self.rule_reply(ruling, message, &pressed.content)))
    }

    /// The reply that the rule editor gives if nothing is changed but that each scope is the narrowest.
    pub fn narrowest_rule(&self, ruling: Ruling, message: &str, lifetime: Option<&str>) -> Reply {
        let fields = self.rule_fields(ruling).into_iter().filter(|field| !field.name.starts_with("dim_"));
        let mut content: Content = fields.filter_map(|field| Some((field.name, field.default?))).collect();
        content.extend(lifetime.map(|lifetime| ("lifetime".into(), lifetime.into())));
        self.rule_reply(ruling, message, &content)
    }

    /// The reply that allows this call alone.
    pub fn allow_once(&self) -> Reply {
        Reply { sandbox_grants: Some(self.sandbox_grants.clone()), ..Reply::new(Ruling::AllowOnce) }
    }

    pub(super) fn first_stage(&self) -> Stage {
        let selected = |key| self.selection.as_ref().and_then(|selection| selection[key].as_str());
        let always = selected("decision").and_then(Ruling::from_id).filter(|ruling| ruling.is_always());
        let always = always.filter(|_| self.stage.as_deref() == Some("rule"));
        Stage { always, message: selected("message").unwrap_or_default().into() }
    }

    pub(super) fn step(&self, stage: &Stage, pressed: Option<Pressed>) -> Step {
        let Some(Pressed { button, content }) = pressed else { return Step::Done(Reply::new(Ruling::DenyOnce)) };
        let typed = content.get("message").and_then(Value::as_str).unwrap_or_default();
        let message = match stage.always {
            None => typed.replace(char::is_control, " ").trim().to_owned(),
            Some(_) => stage.message.clone(),
        };
        match Ruling::from_id(button).expect("each button is a ruling") {
            Ruling::AllowOnce => Step::Done(self.allow_once()),
            Ruling::DenyOnce => Step::Done(Reply::new(Ruling::DenyOnce).with_message(&message)),
            Ruling::Back => Step::Next(Stage { always: None, message }),
            always if stage.always.is_none() => Step::Next(Stage { always: Some(always), message }),
            always => Step::Done(self.rule_reply(always, &message, &content)),
        }
    }

    /// A dimension that `content` does not mention gets its first scope.
    fn rule_reply(&self, ruling: Ruling, message: &str, content: &Content) -> Reply {
        let text = |name: &str| content.get(name).and_then(Value::as_str);
        let ticked = content.get("sandbox_grants").and_then(Value::as_array).into_iter().flatten();
        let ticked: Vec<String> = ticked.filter_map(|grant| Some(grant.as_str()?.into())).collect();
        let mut reply = Reply::new(ruling).with_message(if ruling.allows() { "" } else { message });
        reply.sandbox_grants = ruling.allows().then_some(ticked);
        reply.lifetime = text("lifetime").map(Into::into);
        let mut rule = self.rule_start(&reply);
        for (name, offer) in &self.dimensions {
            let matcher = text(&format!("dim_{name}")).or(offer.choices.first().map(|scope| &*scope.matcher));
            rule.set(&format!("match.{name}"), matcher.unwrap_or_default());
        }
        if let Some(path) = text("path").filter(|path| !path.is_empty()) {
            rule.set("path", path);
        }
        if let Ok(Some(expires)) = reply.expiry() {
            rule.set("expires", expires.to_string());
        }
        Reply { rule: Some(rule.0.into_iter().map(|(key, value)| (key, value.into())).collect()), ..reply }
    }
}
