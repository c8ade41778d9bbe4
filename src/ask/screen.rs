//! The one prompt model: what a person is shown, and what they can press.
//!
//! Invariant: a screen holds text as it came. Each front end escapes all of it, and says where it shortens any.

use super::form::{Content, Field, Form, Response};
use crate::error::Result;
use crate::text::{count, escape};
use std::fmt::Write;

/// How much of a detail is ever shown.
const MAX_DETAIL_CHARS: usize = 65536;

/// One step of a conversation.
#[derive(Debug, Clone, Default)]
pub struct Screen {
    /// A few words for the window's frame.
    pub title: String,
    /// What must not be overlooked.
    pub warning: Option<String>,
    /// The question.
    pub message: String,
    /// Labelled values. Each line of a value is one item.
    pub facts: Vec<(String, Vec<String>)>,
    /// Labelled texts that may be long.
    pub details: Vec<(String, String)>,
    /// A remark below the facts.
    pub note: Option<String>,
    /// What can be filled in.
    pub fields: Vec<Field>,
    /// In a terminal, the letter that asks for the fields. Without one they are asked for first.
    pub fields_key: Option<char>,
    /// From left to right.
    pub buttons: Vec<Button>,
    /// The ID of the button that Enter presses.
    pub default: &'static str,
}

/// A way to leave a screen.
#[derive(Debug, Clone, Copy)]
pub struct Button {
    /// Its name in answers.
    pub id: &'static str,
    /// An underscore marks the letter that presses it together with Alt.
    pub label: &'static str,
    /// The letter that presses it in a terminal. If no button has one, the last field presses the default.
    pub key: Option<char>,
    /// Whether the fields must be valid, and are returned.
    pub submits: bool,
}

/// How a screen was left, unless it was closed.
#[derive(Debug, Clone, PartialEq)]
pub struct Pressed {
    /// The button's ID.
    pub button: &'static str,
    /// The checked values.
    pub content: Content,
}

/// Something that can show screens.
pub trait Front {
    /// Shows `screen` until a button is pressed or it is closed. An error means that nobody was asked.
    fn show(&mut self, screen: &Screen) -> Result<Option<Pressed>>;
}

impl Button {
    /// The label without its underscore.
    pub fn text(&self) -> String {
        self.label.replace('_', "")
    }
}

impl Screen {
    /// The warning, message, facts and note as escaped text. Only our own labels start a line among the facts.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        if let Some(warning) = &self.warning {
            let _ = writeln!(text, "WARNING: {}", escape::line(warning));
        }
        if !self.message.is_empty() {
            let _ = writeln!(text, "{}", escape::block(self.message.trim_end()));
        }
        for (label, items) in &self.facts {
            let items: Vec<_> = items.iter().map(|item| escape::line(item)).collect();
            let _ = writeln!(text, "{}: {}", escape::line(label), items.join("\n    "));
        }
        if let Some(note) = &self.note {
            let _ = writeln!(text, "{}", escape::line(note));
        }
        text
    }

    /// The details as escaped text, each line behind a bar.
    pub fn details_inline(&self) -> String {
        let mut text = String::new();
        for (label, detail) in &self.details {
            let _ = writeln!(text, "{} ({}):", escape::line(label), size(detail));
            for line in escape::block(&bounded(detail)).lines() {
                let _ = writeln!(text, "  | {line}");
            }
        }
        text
    }
}

/// `detail`, or its start and a notice if it is too long to show. Cutting twice changes nothing.
pub fn bounded(detail: &str) -> String {
    const NOTICE_CHARS: usize = 100;
    if detail.chars().nth(MAX_DETAIL_CHARS).is_none() {
        return detail.into();
    }
    let start: String = detail.chars().take(MAX_DETAIL_CHARS - NOTICE_CHARS).collect();
    format!("{start}\n[Incomplete preview: {} more bytes are not shown.]", detail.len() - start.len())
}

/// The size of a detail in words.
pub(super) fn size(detail: &str) -> String {
    format!("{}, {}", count(detail.lines().count(), "line"), count(detail.len(), "byte"))
}

impl Form {
    /// What a person is shown.
    pub fn screen(&self) -> Screen {
        let button = |id, label, submits| Button { id, label, key: None, submits };
        let has_fields = !self.fields.is_empty();
        let key = |letter| Some(letter).filter(|_| !has_fields);
        Screen {
            title: "MCP question".into(),
            message: self.message.clone(),
            fields: self.fields.clone(),
            buttons: vec![
                button("cancel", "_Cancel", false),
                Button { key: key('n'), ..button("decline", "_Decline", false) },
                Button { key: key('y'), ..button("accept", if has_fields { "_Submit" } else { "_Accept" }, true) },
            ],
            // With nothing to fill in, a stray Enter must not count as consent.
            default: if has_fields { "accept" } else { "cancel" },
            ..Screen::default()
        }
    }

    /// Lets a person fill in this form.
    pub fn fill_in(&self, front: &mut dyn Front) -> Result<Response> {
        Ok(match front.show(&self.screen())? {
            Some(Pressed { button: "accept", content }) => Response::Accept { content },
            Some(Pressed { button: "decline", .. }) => Response::Decline,
            _ => Response::Cancel,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_detail_is_cut_once_and_says_so() {
        let cut = bounded(&"é".repeat(70_000));
        assert!(cut.ends_with("[Incomplete preview: 9128 more bytes are not shown.]"));
        assert_eq!(bounded(&cut), cut);
        assert_eq!(bounded(&"é".repeat(MAX_DETAIL_CHARS)).chars().count(), MAX_DETAIL_CHARS);
    }
}
