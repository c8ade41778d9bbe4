//! Pending requests and questions, as the screens that every other front end shows.
//!
//! Invariant: the page only presses buttons. The dialog's own code turns them into an answer.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{VIA, done, read};
use crate::ask::form::{Choice, Content, Field, Form, Kind};
use crate::ask::queue::{Entry, Subject};
use crate::ask::screen::{Front, Pressed, Screen, bounded};
use crate::config::Dirs;
use crate::error::Result;
use crate::programs::admin::owner::{answer, pending};
use crate::text::escape;

/// A button, with the fields as they stood.
#[derive(Deserialize)]
struct Press {
    button: String,
    #[serde(default)]
    content: Content,
}

/// Holds a conversation again from its start, and keeps the first screen for which no press is left.
struct Replay {
    presses: std::vec::IntoIter<Press>,
    unanswered: Option<Screen>,
}

enum Reached {
    Screen(Box<Screen>),
    Answer(Value),
}

/// Every open entry, oldest first. Those that the page names as `known` come without their screen.
pub fn list(_: &Dirs, input: Value) -> Result<Value> {
    let known = input["known"].as_array().map_or(&[][..], Vec::as_slice);
    let describe = |(_, entry): &(_, Entry)| {
        let Entry { id, expires, server, user, subject, .. } = entry;
        if known.iter().any(|known| known == id) {
            return json!({"id": id});
        }
        let screen = match follow(entry, Vec::new()) {
            Ok(Reached::Screen(screen)) => *screen,
            Ok(Reached::Answer(_)) => unreachable!("an answer takes a press"),
            Err(error) => Screen { warning: Some(error.to_string()), ..Screen::default() },
        };
        json!({
            "id": id,
            "expires": expires,
            "server": escape::line(server),
            "user": user.as_deref().map(escape::line),
            "tool": subject.prompt().map(|prompt| escape::line(prompt.tool.as_ref().unwrap_or(&prompt.action))),
            "screen": screen_json(&screen),
        })
    };
    Ok(pending::all()?.iter().map(describe).collect())
}

/// Takes all presses so far. Returns the next screen, or settles the entry.
pub fn press(_: &Dirs, input: Value) -> Result<Value> {
    #[derive(Deserialize)]
    struct Input {
        id: String,
        presses: Vec<Press>,
    }
    let Input { id, presses } = read(input)?;
    let (queue, entry) = pending::find(&id)?;
    match follow(&entry, presses)? {
        Reached::Screen(screen) => Ok(json!({"screen": screen_json(&screen)})),
        Reached::Answer(output) => {
            let conclusion = queue.settle(&id, &output, Some(VIA), None)?;
            answer::report(&entry, &output, conclusion).map(|report| done(&report))
        }
    }
}

fn follow(entry: &Entry, presses: Vec<Press>) -> Result<Reached> {
    let mut replay = Replay { presses: presses.into_iter(), unanswered: None };
    let output = match &entry.subject {
        Subject::Permission { prompt, .. } | Subject::Relayed { prompt } => json!(prompt.ask(&mut replay)?),
        Subject::Question { params } => json!(Form::parse(params)?.fill_in(&mut replay)?),
    };
    Ok(replay.unanswered.map_or(Reached::Answer(output), |screen| Reached::Screen(screen.into())))
}

impl Front for Replay {
    fn show(&mut self, screen: &Screen) -> Result<Option<Pressed>> {
        let Some(press) = self.presses.next() else {
            self.unanswered = Some(screen.clone());
            return Ok(None);
        };
        let Some(button) = screen.buttons.iter().find(|button| button.id == press.button) else {
            bail!("the button {} was not offered", escape::shortened(&press.button, 40))
        };
        let mut content = Content::new();
        for field in screen.fields.iter().filter(|_| button.submits) {
            let checked = match (&field.kind, press.content.get(&field.name)) {
                (Kind::Text(..) | Kind::Integer(_) | Kind::Number(_), Some(Value::String(typed))) => {
                    field.check_typed(typed)?
                }
                (_, value) => field.check(value)?,
            };
            content.extend(checked.map(|value| (field.name.clone(), value)));
        }
        Ok(Some(Pressed { button: button.id, content }))
    }
}

fn screen_json(screen: &Screen) -> Value {
    let fact = |(label, items): &(String, Vec<String>)| {
        json!([escape::line(label), items.iter().map(|item| escape::line(item)).collect::<Value>()])
    };
    let detail = |(label, text): &(String, String)| {
        json!([escape::line(label.strip_prefix("View ").unwrap_or(label)), escape::block(&bounded(text))])
    };
    let buttons =
        screen.buttons.iter().map(|button| json!({"id": button.id, "label": button.text(), "key": button.key}));
    json!({
        "warning": screen.warning.as_deref().map(escape::line),
        "message": escape::block(screen.message.trim_end()),
        "facts": screen.facts.iter().map(fact).collect::<Value>(),
        "details": screen.details.iter().map(detail).collect::<Value>(),
        "note": screen.note.as_deref().map(escape::line),
        "fields": screen.fields.iter().map(field_json).collect::<Value>(),
        "buttons": buttons.collect::<Value>(),
        "default": screen.default,
    })
}

/// The name and the values of choices are only sent back, never shown.
fn field_json(field: &Field) -> Value {
    let (kind, choices): (_, &[Choice]) = match &field.kind {
        Kind::Text(_, None) => ("text", &[]),
        Kind::Text(..) | Kind::Integer(_) | Kind::Number(_) => ("word", &[]),
        Kind::Boolean => ("boolean", &[]),
        Kind::One(choices) => ("one", choices),
        Kind::Many(choices, _) => ("many", choices),
    };
    let default = field.default.as_ref().map(|default| match default {
        Value::String(text) if choices.is_empty() => escape::block(text).into(),
        // JavaScript would round a large one.
        Value::Number(number) => number.to_string().into(),
        other => other.clone(),
    });
    let choices = choices.iter().map(|choice| json!({"value": choice.value, "title": escape::line(&choice.title)}));
    json!({
        "name": field.name,
        "title": escape::line(&field.title),
        "description": escape::block(&field.description),
        "hint": field.kind.hint(),
        "required": field.required,
        "default": default,
        "kind": kind,
        "choices": choices.collect::<Value>(),
    })
}
