//! mcp-ask-user: lets a model ask its user a question, or have a form filled in.
//!
//! Invariant: an answer is one that was offered or typed by a person, and it permits nothing.
#![allow(non_snake_case, reason = "the protocol names the argument requestedSchema")]

use std::collections::HashSet;
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use crate::ask::form::{Bounds, Choice, Content, Field, Form, Kind, Response};
use crate::config::options::Program;
use crate::error::Result;
use crate::protocol::Output;
use crate::server::{App, Call, Hints, Run, Start, record, tool};
use crate::text::escape;

const MAX_OPTIONS: usize = 12;

const PROGRAM: Program = Program {
    name: "mcp-ask-user",
    summary: "let a language model ask its user questions",
    description: "An MCP server with two tools: ask-user puts one question, with options to pick from or room for \
        the user's own words, and ask-form shows a form. --ask chooses where they appear. A question that cannot be \
        shown, or is not answered in time, waits for anyevent-mcp answer, and the same call then collects the answer.",
    ..Program::EMPTY
};

/// Runs the program.
pub fn main() -> ExitCode {
    let mut app = App::new(PROGRAM);
    app.short_instructions = "Ask the user when a choice is theirs to make or only they know the answer.";
    app.full_instructions = "Use ask-user for one question and ask-form for several values at once. Never ask for \
        passwords or keys. An answer grants no permission to any other tool. If the user declines or cancels, do not \
        ask the same again. If a question is pending, tell the user its ID, and repeat the call unchanged once they \
        have answered.";
    app.tools.add::<AskUser>().add::<AskForm>();
    app.main(|_| Ok(Start::Serve(())))
}

record! {
    /// An answer on offer.
    struct Offered {
        /// A few words, which are returned as the answer.
        label: String,
        /// What choosing it means.
        description: Option<String>,
    }
}

tool! {
    /// Ask the user one question. They pick an option or answer in their own words.
    /// Returns status answered, declined or cancelled, and the answer.
    "ask-user" (Hints::READS) => struct AskUser {
        /// The question, with what the user must know to answer it.
        question: String,
        /// Up to 12 answers to pick from.
        options: Option<Vec<Offered>>,
        /// Let the user pick several options. They are returned in answers.
        multiple: bool = false,
        /// A short heading.
        header: Option<String>,
        /// Returned with the answer.
        id: String = "question",
    }
}

tool! {
    /// Ask the user to fill in a form. Returns action accept with content, or decline, or cancel.
    "ask-form" (Hints::READS) => struct AskForm {
        /// What the form is for.
        message: String,
        /// An MCP elicitation schema: type object, with up to 32 properties that do not nest. Each is a string (format
        /// email, uri, date or date-time; enum or oneOf), number, integer, boolean, or an array of enum strings.
        requestedSchema: Map<String, Value>,
    }
}

impl Run for AskUser {
    fn run(self, _: &(), call: &Call) -> Result<Output> {
        let mut result = json!({"id": self.id, "status": "answered"});
        match call.ask_form("question", self.form()?.params())? {
            Response::Accept { content } => read_answer(&content, &mut result)?,
            Response::Decline => result["status"] = "declined".into(),
            Response::Cancel => result["status"] = "cancelled".into(),
        }
        Ok(Output::object(&result))
    }
}

impl AskUser {
    fn form(&self) -> Result<Form> {
        let options = self.options.as_deref().unwrap_or_default();
        if options.len() > MAX_OPTIONS {
            bail!("options: give at most {MAX_OPTIONS}, not {}; ask-form takes more", options.len());
        }
        let mut seen = HashSet::new();
        if let Some(twice) = options.iter().find(|option| !seen.insert(option.label.trim())) {
            bail!("options: the label {} occurs twice", escape::shortened(&twice.label, 80));
        }
        let explained = options.iter().filter_map(|option| {
            Some(format!("• {}: {}", escape::line(&option.label), escape::line(option.description.as_ref()?)))
        });
        let heading = self.header.as_deref().map(escape::line).unwrap_or_default();
        let mut paragraphs = vec![heading, self.question.clone(), explained.collect::<Vec<_>>().join("\n")];
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        let text = |title| Field::new("free_text", title, Kind::Text(Bounds::default(), None));
        let choices = options.iter().map(|option| Choice::new(&option.label, &option.label)).collect();
        let fields = match (options, self.multiple) {
            ([], _) => vec![Field { required: true, ..text("Your answer") }],
            (_, false) => {
                vec![Field::new("choice", "Choose one", Kind::One(choices)), text("Or answer in your own words")]
            }
            (_, true) => vec![
                Field::new("choice", "Choose any", Kind::Many(choices, Bounds::default())),
                text("Or answer in your own words"),
            ],
        };
        Ok(Form { message: paragraphs.join("\n\n"), fields })
    }
}

/// The user's own words beat a picked option.
fn read_answer(content: &Content, result: &mut Value) -> Result<()> {
    let typed = content.get("free_text").and_then(Value::as_str).filter(|text| !text.trim().is_empty());
    let (answer, source) = match (typed, content.get("choice")) {
        (Some(text), _) => (text.into(), "free_text"),
        (None, Some(Value::Array(labels))) => {
            (labels.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ").into(), "choice")
        }
        (None, Some(label)) => (label.clone(), "choice"),
        (None, None) => bail!("No answer: the form came back empty. Perhaps the client did not show it"),
    };
    result["answer"] = answer;
    result["source"] = source.into();
    if let Some(labels) = content.get("choice").filter(|choice| choice.is_array()) {
        result["answers"] = labels.clone();
    }
    Ok(())
}

impl Run for AskForm {
    fn run(self, _: &(), call: &Call) -> Result<Output> {
        let params = json!({"mode": "form", "message": self.message, "requestedSchema": self.requestedSchema});
        Ok(Output::object(&call.ask_form("form", params)?))
    }
}
