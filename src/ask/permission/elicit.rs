//! A permission prompt as MCP elicitation: sent by a server, or taken over by a broker.
//!
//! Invariant: only an explicit, offered `decision` allows anything. No default is filled in for it or for a scope.

use super::conversation::Step;
use super::reply::invalid;
use super::{Prompt, Reply, Ruling, Stage, VERSION};
use crate::ask::client::{Client, Elicited};
use crate::ask::form::{Bounds, Choice, Content, Field, Form, Kind, Response, check_all};
use crate::ask::screen::{Pressed, Screen};
use crate::error::Result;
use crate::text::escape;
use crate::text::json::plain;
use serde_json::{Value, json};

/// Marks a form as a permission prompt.
const META_KEY: &str = "anyevent-mcp/permission";

const MAX_ROUNDS: usize = 32;
const GRANTS: &str = "sandbox_grants";

impl Prompt {
    /// Holds the conversation in the client's forms.
    pub fn elicit(&self, client: &dyn Client) -> Result<Elicited<Reply>> {
        let (prompt, mut stage) = (self.bounded(), Stage::default());
        for _ in 0..MAX_ROUNDS {
            let screen = prompt.screen(&stage);
            let result = match client.ask("permission", prompt.params(&stage, &screen, client.has_multiple_choice()))? {
                Elicited::Answered(result) => result,
                Elicited::Unasked(cause) => return Ok(Elicited::Unasked(cause)),
                Elicited::Dismissed => return Ok(Elicited::Dismissed),
            };
            let Response::Accept { mut content } = Response::parse(&result).map_err(|why| invalid(why.message()))?
            else {
                return Ok(Elicited::Dismissed);
            };
            if let Some(Value::String(list)) = content.get(GRANTS) {
                content[GRANTS] = list.split(',').map(str::trim).filter(|grant| !grant.is_empty()).collect();
            }
            match prompt.step(&stage, Some(pressed(&screen, &content).map_err(|why| invalid(why.message()))?)) {
                Step::Next(next) => stage = next,
                Step::Done(mut reply) => {
                    if let Some(fewer) = content.get(GRANTS).filter(|_| reply.decision == Ruling::AllowOnce) {
                        reply.sandbox_grants = serde_json::from_value(fewer.clone()).ok();
                    }
                    return Ok(Elicited::Answered(reply));
                }
            }
        }
        bail!("no decision was reached in {MAX_ROUNDS} forms")
    }

    fn params(&self, stage: &Stage, screen: &Screen, has_multiple_choice: bool) -> Value {
        let mut message = screen.summary() + &screen.details_inline();
        let mut fields = vec![decision_field(screen)];
        for field in &screen.fields {
            let mut field = Field { required: false, ..field.clone() };
            if let (Kind::Many(choices, _), false) = (&field.kind, has_multiple_choice) {
                message += &format!("{}:\n", field.title);
                message.extend(choices.iter().map(|choice| format!("    {}\n", escape::line(&choice.title))));
                field.description = "Names from the list above, separated by commas".into();
                field.default = Some(self.sandbox_grants.join(",").into());
                field.kind = Kind::Text(Bounds::default(), None);
            }
            fields.push(field);
        }
        let mut params = Form { message: message.trim_end().into(), fields }.params();
        params["_meta"][META_KEY] =
            json!({"version": VERSION, "request": self, "stage": stage.name(), "selection": stage.selection()});
        params
    }
}

fn decision_field(screen: &Screen) -> Field {
    let choices = screen.buttons.iter().map(|button| Choice::new(button.id, button.text())).collect();
    let default = screen.buttons.iter().find(|button| button.submits).map(|button| button.id);
    Field::new("decision", "Decision", Kind::One(choices)).preset(default)
}

fn pressed(screen: &Screen, content: &Content) -> Result<Pressed> {
    let decision = Field { title: "decision".into(), ..decision_field(screen) }.check(content.get("decision"))?;
    let button = screen.buttons.iter().find(|button| decision.as_ref().is_some_and(|id| id == button.id));
    let button = button.expect("the field is required and offers the buttons");
    let fields = screen.fields.iter().filter(|_| button.submits);
    let fields: Vec<_> =
        fields.map(|field| Field { required: field.required && field.name != "lifetime", ..field.clone() }).collect();
    Ok(Pressed { button: button.id, content: check_all(&fields, content)? })
}

impl Prompt {
    /// The stage of another server's prompt that an elicitation carries, unless it is an ordinary form.
    pub fn relayed(params: &Value) -> Result<Option<Self>> {
        let meta = &params["_meta"][META_KEY];
        if meta["version"] != VERSION || !meta["request"].is_object() {
            return Ok(None);
        }
        let stage = Some(meta["stage"].as_str().unwrap_or("choice").into());
        Ok(Some(Self { stage, selection: meta.get("selection").cloned(), ..Self::parse(&meta["request"])? }))
    }
}

impl Reply {
    /// This reply as the answer to a relayed stage. The server that asked checks it.
    pub fn relay(&self) -> Response {
        let mut content = Content::from_iter([("decision".into(), self.decision.id().into())]);
        let mut set = |key: &str, value: Option<String>| content.extend(value.map(|value| (key.into(), value.into())));
        set(GRANTS, self.sandbox_grants.as_ref().map(|grants| grants.join(",")));
        set("message", self.message.clone());
        set("lifetime", self.lifetime());
        for (key, value) in self.rule.iter().flatten() {
            match key.strip_prefix("match.") {
                Some(name) => set(&format!("dim_{name}"), Some(plain(value))),
                None if key == "path" => set(key, Some(plain(value))),
                None => {}
            }
        }
        Response::Accept { content }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ask::screen::Front;
    use std::cell::RefCell;

    /// Presses these buttons, last first, with the fields as they are preset.
    struct Person(Vec<&'static str>);

    impl Front for Person {
        fn show(&mut self, screen: &Screen) -> Result<Option<Pressed>> {
            let content = screen.fields.iter().filter_map(|field| Some((field.name.clone(), field.default.clone()?)));
            Ok(self.0.pop().map(|button| Pressed { button, content: content.collect() }))
        }
    }

    struct Broker(RefCell<Person>);

    impl Client for Broker {
        fn elicit(&self, _: &str, params: Value) -> Result<Result<Value, String>> {
            let prompt = Prompt::relayed(&params)?.expect("a permission prompt");
            Ok(Ok(json!(prompt.ask(&mut *self.0.borrow_mut())?.relay())))
        }

        fn has_multiple_choice(&self) -> bool {
            true
        }
    }

    #[test]
    fn a_relayed_conversation_ends_as_a_local_one_does() {
        let choices = json!([{"label": "this", "match": "a"}, {"label": "any", "match": "^"}]);
        let prompt = Prompt::parse(&json!({
            "version": 1, "action": "read", "paths": ["/a"], "sandbox_grants": ["g", "h"],
            "dimensions": {"host": {"value": "a", "choices": choices, "default": "^"}},
        }))
        .unwrap();
        let conversations: [&[_]; 4] = [
            &[],
            &["allow-once"],
            &["deny-always", "deny-always"],
            &["allow-always", "allow-always", "back", "deny-always"],
        ];
        for buttons in conversations {
            let local = prompt.ask(&mut Person(buttons.into())).unwrap();
            assert_eq!(prompt.accept(&local).unwrap().rule.is_some(), buttons.len() > 1);
            assert_eq!(prompt.elicit(&Broker(Person(buttons.into()).into())).unwrap(), Elicited::Answered(local));
        }
    }
}
