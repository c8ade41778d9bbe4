//! A form as MCP describes it: a message and a flat list of fields. Nothing here does I/O.
//!
//! Invariant: an accepted answer fits its form, whichever front end or client it came from.

mod check;
mod formats;
mod schema;
mod visible;

pub(super) use check::are_numbered;
pub use formats::Format;
pub use visible::make_visible;

use crate::error::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Field names and their values.
pub type Content = Map<String, Value>;

/// A question with typed fields.
#[derive(Debug, Clone)]
pub struct Form {
    /// What is being asked.
    pub message: String,
    /// In the order of the schema.
    pub fields: Vec<Field>,
}

/// One thing to fill in.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// Its key in the answer.
    pub name: String,
    /// Its name for people.
    pub title: String,
    /// A longer explanation, or nothing.
    pub description: String,
    /// Whether an answer must have it.
    pub required: bool,
    /// What it holds at first.
    pub default: Option<Value>,
    /// What it may hold.
    pub kind: Kind,
}

/// The types of field.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// A string, with bounds on its characters.
    Text(Bounds<u64>, Option<Format>),
    /// A whole number.
    Integer(Bounds<f64>),
    /// Any finite number.
    Number(Bounds<f64>),
    /// Yes or no.
    Boolean,
    /// One of these.
    One(Vec<Choice>),
    /// Some of these, with bounds on how many.
    Many(Vec<Choice>, Bounds<u64>),
}

/// Inclusive limits.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Bounds<T> {
    /// The least, if there is one.
    pub min: Option<T>,
    /// The most, if there is one.
    pub max: Option<T>,
}

/// Something to pick.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    /// What the answer holds.
    pub value: String,
    /// What people see.
    pub title: String,
}

impl Choice {
    /// A choice of `value` that is shown as `title`.
    pub fn new(value: impl Into<String>, title: impl Into<String>) -> Self {
        Self { value: value.into(), title: title.into() }
    }
}

impl Field {
    /// An optional field with no description and no default.
    pub fn new(name: impl Into<String>, title: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            description: String::new(),
            required: false,
            default: None,
            kind,
        }
    }

    /// The same field, required and holding `default` at first.
    #[must_use]
    pub fn preset(self, default: impl Into<Value>) -> Self {
        Self { required: true, default: Some(default.into()), ..self }
    }
}

/// How a form ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Response {
    /// It was filled in.
    Accept {
        /// The values. A field that was left empty is absent.
        content: Content,
    },
    /// It was refused.
    Decline,
    /// It was dismissed without a choice.
    Cancel,
}

impl Response {
    /// Reads the result of an elicitation, without judging its content.
    pub fn parse(result: &Value) -> Result<Self> {
        match (result["action"].as_str(), &result["content"]) {
            (Some("accept"), Value::Object(content)) => Ok(Self::Accept { content: content.clone() }),
            (Some("accept"), Value::Null) => Ok(Self::Accept { content: Content::new() }),
            (Some("accept"), _) => bail!("its content is not an object"),
            (Some("decline"), _) => Ok(Self::Decline),
            (Some("cancel"), _) => Ok(Self::Cancel),
            _ => bail!("its action is none of accept, decline and cancel"),
        }
    }
}

impl Form {
    /// Reads the result of an elicitation, and checks its content against this form.
    pub fn response(&self, result: &Value) -> Result<Response> {
        Ok(match Response::parse(result)? {
            Response::Accept { content } => Response::Accept { content: check_all(&self.fields, &content)? },
            other => other,
        })
    }
}

/// The values of `content` that belong to `fields`, if they all fit.
pub fn check_all(fields: &[Field], content: &Content) -> Result<Content> {
    let mut checked = Content::new();
    for field in fields {
        checked.extend(field.check(content.get(&field.name))?.map(|value| (field.name.clone(), value)));
    }
    Ok(checked)
}
