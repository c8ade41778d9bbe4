//! What an entry of the queue asks, and what an answer to it comes to.
//!
//! Invariant: an answer is checked in the same way wherever it was given.

use crate::ask::form::{Form, Response};
use crate::ask::permission::{Answer, Prompt, Reply};
use crate::error::{Context, Result};
use crate::policy::{Policy, Request, Vocabulary};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;

/// What is asked.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Subject {
    /// Whether a call may go ahead.
    Permission {
        /// What the owner is shown.
        prompt: Box<Prompt>,
        /// What the rules test.
        request: Box<Request>,
        /// Where a rule would go.
        rule_file: PathBuf,
    },
    /// One stage of a prompt of a broker's child, which checks the answer and saves the rule.
    Relayed {
        /// What the owner is shown.
        prompt: Box<Prompt>,
    },
    /// A form. Its answer permits nothing.
    Question {
        /// The parameters of its elicitation.
        params: Value,
    },
}

/// A checked answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Conclusion {
    /// A decision. If it holds a rule, that was saved.
    Permission(Answer),
    /// A decision whose rule could not be saved, and why.
    Unsaved(String),
    /// The result of an elicitation.
    Response(Response),
}

impl Subject {
    /// The prompt, unless this is a question.
    pub fn prompt(&self) -> Option<&Prompt> {
        match self {
            Self::Permission { prompt, .. } | Self::Relayed { prompt } => Some(prompt),
            Self::Question { .. } => None,
        }
    }

    /// What a helper is given.
    pub(in crate::ask) fn helper_input(&self) -> Value {
        match self {
            Self::Permission { prompt, .. } | Self::Relayed { prompt } => json!(prompt),
            Self::Question { params } => params.clone(),
        }
    }

    /// The same with no more of each detail than is ever shown.
    pub(in crate::ask) fn bounded(&self) -> Self {
        match self {
            Self::Permission { prompt, request, rule_file } => Self::Permission {
                prompt: prompt.bounded().into(),
                request: request.clone(),
                rule_file: rule_file.clone(),
            },
            Self::Relayed { prompt } => Self::Relayed { prompt: prompt.bounded().into() },
            Self::Question { .. } => self.clone(),
        }
    }

    /// Checks what a helper printed, and saves the rule that it asks for.
    pub(in crate::ask) fn conclude(&self, output: &Value, policy: Option<&Policy>) -> Result<Conclusion> {
        match self {
            Self::Permission { prompt, request, rule_file } => {
                let mut answer = prompt.accept(&Reply::parse(output)?)?;
                let Some(rule) = &answer.rule else { return Ok(Conclusion::Permission(answer)) };
                let outside = Policy::new(rule_file.clone(), Vocabulary::of_file(rule_file), Vec::new());
                match policy.unwrap_or(&outside).add(rule, request) {
                    Ok(true) => {}
                    Ok(false) => answer.rule = None,
                    Err(cause) => return Ok(Conclusion::Unsaved(cause.to_string())),
                }
                Ok(Conclusion::Permission(answer))
            }
            Self::Relayed { .. } => Ok(Conclusion::Response(Reply::parse(output)?.relay())),
            Self::Question { params } => {
                Form::parse(params)?.response(output).map(Conclusion::Response).context(|| "Invalid answer")
            }
        }
    }
}
