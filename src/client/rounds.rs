//! Takes a request through the rounds that a 2026 server asks for with `input_required`.
//!
//! Invariant: a request goes again only with a state or answers, by which the server tells it from a new one.

use std::collections::HashMap;
use std::time::Duration;

use memchr::memmem;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Answer, Patience};
use crate::error::Result;
use crate::protocol::wire;

const INPUT_REQUIRED: &str = "\"input_required\"";
const MAX_ROUNDS: usize = 32;
/// The pause before the next round, if the server has asked no question.
const PAUSE: Duration = Duration::from_millis(200);

/// Each question's key with its answer, as JSON.
pub type Answers = Vec<(String, String)>;
/// An `inputRequests` object.
pub type Questions = Map<String, Value>;

/// What a server is told when its request is sent again.
#[derive(Default)]
pub struct Continuation {
    /// Its `requestState`, as JSON.
    pub state: Option<String>,
    /// The answers to its last questions.
    pub answers: Answers,
    /// How often it has asked for another round.
    pub rounds: usize,
}

/// What becomes of a round's questions.
pub enum Flow {
    /// The request goes again with these.
    Answered(Answers),
    /// The rounds stop here, with the `input_required` result as their answer.
    HandBack,
}

impl Continuation {
    /// What it adds to the request's parameters. Each member follows a comma.
    pub fn members(&self) -> String {
        let mut members = self.state.as_ref().map_or(String::new(), |state| format!(",\"requestState\":{state}"));
        if !self.answers.is_empty() {
            let answers: Vec<_> = self.answers.iter().map(|(key, it)| [&wire::string(key), ":", it].concat()).collect();
            members.extend([",\"inputResponses\":{", &answers.join(","), "}"]);
        }
        members
    }

    /// Makes one round with `send`. Even if this one never arrives, the one that gave the state did.
    pub fn round(&self, send: &mut dyn FnMut(&Self) -> Result<Answer>) -> Result<Answer> {
        send(self).map_err(|cause| match self.state.is_some() && !cause.is_in_doubt() {
            true => error!("{cause}; the server had begun the request, so its outcome is unknown").in_doubt(true),
            false => cause,
        })
    }

    /// Makes rounds until the server has an answer, or `ask` hands its questions back.
    pub fn run(
        &mut self,
        patience: Patience,
        send: &mut dyn FnMut(&Self) -> Result<Answer>,
        ask: &mut dyn FnMut(Questions) -> Result<Flow>,
    ) -> Result<Answer> {
        while self.rounds < MAX_ROUNDS {
            let answer = self.round(send)?;
            let Some((state, questions)) = answer.as_deref().ok().and_then(wanted_input) else { return Ok(answer) };
            *self = Self { state, answers: Answers::new(), rounds: self.rounds + 1 };
            if !questions.is_empty() {
                match ask(questions)? {
                    Flow::Answered(answers) => self.answers = answers,
                    Flow::HandBack => return Ok(answer),
                }
            } else if self.state.is_some() {
                patience.pause(PAUSE);
            } else {
                return Err(error!("the server asked for input, but named none; the outcome is unknown").in_doubt(true));
            }
        }
        Err(error!("the server asked for input {MAX_ROUNDS} times and was given up on; the outcome is unknown")
            .in_doubt(true))
    }
}

/// The state and the questions of an `input_required` result. Most other results are not even parsed.
fn wanted_input(result: &RawValue) -> Option<(Option<String>, Questions)> {
    memmem::find(result.get().as_bytes(), INPUT_REQUIRED.as_bytes())?;
    let members: HashMap<String, &RawValue> = serde_json::from_str(result.get()).ok()?;
    let member = |key| members.get(key).map(|json| json.get()).filter(|json| *json != "null");
    member("resultType").filter(|name| *name == INPUT_REQUIRED)?;
    let questions = member("inputRequests").and_then(|json| serde_json::from_str(json).ok());
    Some((member("requestState").map(Into::into), questions.unwrap_or_default()))
}
