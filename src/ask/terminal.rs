//! Shows screens on the controlling terminal, a line at a time.
//!
//! Invariant: the terminal's modes are never changed, so being killed leaves it usable.

use super::form::{Choice, Content, Field, Kind, are_numbered, check_all};
use super::screen::{Button, Front, Pressed, Screen};
use crate::error::{Context, Result};
use crate::sys::terminal;
use crate::text::escape;
use serde_json::Value;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};

/// The limit on a text of several lines.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// Our turn on the controlling terminal.
pub struct Terminal {
    file: BufReader<File>,
}

/// How asking for a field ended.
enum Entered {
    Value(Option<Value>),
    Left(Option<&'static str>),
}

impl Terminal {
    /// Waits for other prompts on this terminal. Fails if there is none, or another program holds it.
    pub fn open() -> Result<Self> {
        let file = terminal::open()?;
        terminal::announce_withdrawal();
        Ok(Self { file: BufReader::new(file) })
    }

    /// Writes text that is already escaped.
    pub fn say(&mut self, text: &str) -> Result<()> {
        self.file.get_mut().write_all(text.as_bytes()).context(|| "cannot write to the terminal")
    }

    /// Asks for a line. Returns nothing at the end of input.
    pub fn ask(&mut self, prompt: &str) -> Result<Option<String>> {
        self.say(prompt)?;
        if self.file.buffer().is_empty() {
            terminal::wait_for_line(self.file.get_ref())?;
        }
        let mut line = Vec::new();
        self.file.read_until(b'\n', &mut line).context(|| "cannot read from the terminal")?;
        if line.pop() != Some(b'\n') {
            return self.say("\n").map(|()| None);
        }
        Ok(Some(String::from_utf8_lossy(&line).into_owned()))
    }

    /// Drops what was typed before a decision was asked for.
    pub fn discard_typed(&mut self) -> Result<()> {
        self.file.consume(self.file.buffer().len());
        terminal::discard_typed(self.file.get_ref())
    }

    /// Shows what a screen says. The details come first, so that they cannot push the facts out of sight.
    pub fn present(&mut self, screen: &Screen) -> Result<()> {
        let title = escape::line(&screen.title);
        self.say(&format!("\n=== {title} ===\n{}{}", screen.details_inline(), screen.summary()))
    }

    /// Asks for each field. Returns how the screen was left, if that happened on the way.
    fn fill(&mut self, screen: &Screen, content: &mut Content) -> Result<Option<Option<Pressed>>> {
        for field in &screen.fields {
            match self.field(field, &screen.buttons)? {
                Entered::Value(Some(value)) => drop(content.insert(field.name.clone(), value)),
                Entered::Value(None) => drop(content.remove(&field.name)),
                Entered::Left(button) => {
                    return Ok(Some(button.map(|button| Pressed { button, content: Content::new() })));
                }
            }
        }
        Ok(None)
    }

    fn field(&mut self, field: &Field, buttons: &[Button]) -> Result<Entered> {
        self.say(&introduce(field))?;
        let prompt = field.default.as_ref().map_or("> ".into(), |default| format!("[{}] > ", shown(field, default)));
        loop {
            let Some(line) = self.ask(&prompt)? else { return Ok(Entered::Left(None)) };
            let command = line.trim().strip_prefix(':');
            if let Some(button) = buttons.iter().find(|button| !button.submits && command == Some(button.id)) {
                return Ok(Entered::Left(Some(button.id)));
            }
            let checked = match line.trim() {
                ":omit" => field.check_typed(""),
                "" if field.default.is_some() => Ok(field.default.clone()),
                "<<" if matches!(field.kind, Kind::Text(_, None)) => match self.lines()? {
                    Some(text) if text.len() > MAX_TEXT_BYTES => Err(error!("The text is longer than 256 KiB")),
                    Some(text) => field.check_typed(&text),
                    None => return Ok(Entered::Left(None)),
                },
                _ => field.check_typed(&line),
            };
            match checked {
                Ok(value) => return Ok(Entered::Value(value)),
                Err(problem) => self.say(&format!("{problem}.\n"))?,
            }
        }
    }

    fn lines(&mut self) -> Result<Option<String>> {
        self.say("End the text with a line that holds only a dot.\n")?;
        let mut text = String::new();
        while let Some(line) = self.ask("")? {
            if line == "." {
                text.pop();
                return Ok(Some(text));
            }
            if text.len() <= MAX_TEXT_BYTES + 1 {
                text.extend([&line, "\n"]);
            }
        }
        Ok(None)
    }
}

impl Front for Terminal {
    fn show(&mut self, screen: &Screen) -> Result<Option<Pressed>> {
        let preset = |field: &Field| Some((field.name.clone(), field.default.clone()?));
        let mut content: Content = screen.fields.iter().filter_map(preset).collect();
        if screen.fields_key.is_some() {
            self.discard_typed()?;
        }
        self.present(screen)?;
        if screen.fields_key.is_none() && !screen.fields.is_empty() {
            self.say(&commands(screen))?;
            if let Some(left) = self.fill(screen, &mut content)? {
                return Ok(left);
            }
        }
        if screen.buttons.iter().all(|button| button.key.is_none()) {
            return Ok(Some(Pressed { button: screen.default, content: check_all(&screen.fields, &content)? }));
        }
        loop {
            let Some(line) = self.ask(&menu(screen))? else { return Ok(None) };
            let word = line.trim().to_lowercase();
            let is_key = |key: Option<char>| key.is_some_and(|key| word == key.to_string());
            let is_meant = |button: &&Button| {
                is_key(button.key)
                    || word.trim_start_matches(':') == button.id
                    || (word.is_empty() && button.id == screen.default)
            };
            if let Some(button) = screen.buttons.iter().find(is_meant) {
                return Ok(Some(Pressed { button: button.id, content }));
            }
            if !is_key(screen.fields_key) {
                self.say("Type one of the letters in brackets, then Enter.\n")?;
            } else if let Some(left) = self.fill(screen, &mut content)? {
                return Ok(left);
            }
        }
    }
}

fn commands(screen: &Screen) -> String {
    let leaving = screen.buttons.iter().filter(|button| !button.submits).map(|button| format!(":{}", button.id));
    let has_text = screen.fields.iter().any(|field| matches!(field.kind, Kind::Text(_, None)));
    format!(
        "\n(Enter keeps a [default], :omit leaves a field empty, {}{} leaves.)\n",
        if has_text { "<< starts several lines,\n " } else { "" },
        leaving.collect::<Vec<_>>().join(" or ")
    )
}

fn menu(screen: &Screen) -> String {
    let item = |key: char, label: &str| format!("[{key}] {}", label.trim_end_matches('…'));
    let buttons = screen.buttons.iter().filter_map(|button| Some(item(button.key?, &button.text())));
    let mut text = format!("\n{}\n", buttons.collect::<Vec<_>>().join("   "));
    if let Some((key, field)) = screen.fields_key.zip(screen.fields.first()) {
        text += &format!("{}\n", item(key, &escape::line(&field.title)));
    }
    let default = screen.buttons.iter().find(|button| button.id == screen.default).map(Button::text);
    format!("{text}Choice (Enter: {}) > ", default.unwrap_or_default())
}

fn introduce(field: &Field) -> String {
    let mut text = format!("\n{}{}", escape::line(&field.title), if field.required { " *" } else { "" });
    let (choices, how): (&[Choice], _) = match &field.kind {
        Kind::One(choices) => (choices, None),
        Kind::Many(choices, _) => (choices, Some("separate several with commas")),
        Kind::Boolean => (&[], Some("yes or no")),
        _ => (&[], None),
    };
    let hints: Vec<_> = field.kind.hint().into_iter().chain(how.map(String::from)).collect();
    if !hints.is_empty() {
        text += &format!(" ({})", hints.join("; "));
    }
    text.push('\n');
    text.extend(escape::block(&field.description).lines().map(|line| format!("  {line}\n")));
    let numbered = are_numbered(choices);
    for (place, choice) in (1..).zip(choices) {
        let mark = if numbered { format!("{place:>3})") } else { "   -".into() };
        text += &format!("{mark} {}\n", escape::line(&choice.title));
    }
    text
}

/// A value as one would type it.
fn shown(field: &Field, value: &Value) -> String {
    match (&field.kind, value) {
        (_, Value::Array(items)) if items.is_empty() => "none".into(),
        (_, Value::Array(items)) => items.iter().map(|item| shown(field, item)).collect::<Vec<_>>().join(", "),
        (Kind::One(choices) | Kind::Many(choices, _), _) => match choices.iter().position(|it| *value == it.value) {
            Some(index) if are_numbered(choices) => (index + 1).to_string(),
            found => found.map(|index| escape::line(&choices[index].title)).unwrap_or_default(),
        },
        (_, Value::Bool(yes)) => if *yes { "yes" } else { "no" }.into(),
        (_, Value::String(text)) => escape::shortened(text, 200),
        _ => value.to_string(),
    }
}
