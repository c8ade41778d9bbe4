//! Puts a form to a person: a tool's own, or one that a broker's child sent.
//!
//! Invariant: where nobody answered there is an error or a marked result, never an empty answer.

use serde_json::{Value, json};

use super::client::CallClient;
use super::{Asking, in_client, key_of, still_pending};
use crate::ask::client::{Client, Elicited, brokers_result, unasked_result};
use crate::ask::form::{Form, Kind, Response};
use crate::ask::permission::Prompt;
use crate::ask::queue::{Conclusion, Settled, Subject};
use crate::ask::{Mode, Outcome};
use crate::error::Result;
use crate::server::Call;
use crate::sys::cancel::Cancel;

impl Call<'_> {
    /// Asks for the form that `params` describe, and checks the answer against it. An answer permits nothing.
    ///
    /// `name` is the form's key in an `input_required` result. Return an error from the tool as it is.
    pub fn ask_form(&self, name: &str, params: Value) -> Result<Response> {
        let has_multiple_choice = Form::parse(&params)?.fields.iter().any(|field| matches!(field.kind, Kind::Many(..)));
        let (asking, key) = (&self.server.asking, key_of(self, json!({"form": params}))?);
        if asking.mode() == Mode::None {
            return Ok(Response::Decline);
        }
        let subject = Subject::Question { params: params.clone() };
        let outcome = asking.consult(self, self.cancel(), subject.clone(), key.clone(), || {
            let client = CallClient::new(self, &key)?;
            if has_multiple_choice && !client.has_multiple_choice() {
                return Ok(Elicited::Unasked("this client's forms have no multiple choice".into()));
            }
            let result = client.ask(name, params)?;
            result.try_map(|result| asking.asker.conclude(&subject, &result).map(in_client))
        })?;
        response(self, outcome, "answer")
    }
}

impl Asking {
    /// Answers on this machine the `elicitation/create` that a child sent while working on `call`, be it a stage of a
    /// permission prompt or an ordinary form. Where [`asks_client`](Self::asks_client), pass it upstream instead.
    ///
    /// Returns the result for the child, which is marked as unasked if there is no way to ask. If `call_wait` runs
    /// out, the error is for the model, and the answer is kept for an identical call. `cancel` closes the form.
    pub fn answer_for_child(&self, call: &Call, params: &Value, cancel: &Cancel) -> Result<Value> {
        let relayed = Prompt::relayed(params);
        let is_permission = matches!(relayed, Ok(Some(_)));
        let result = |response| if is_permission { brokers_result(&response) } else { json!(response) };
        if self.mode() == Mode::None {
            return Ok(result(Response::Decline));
        }
        let (subject, matter, command) = match relayed? {
            Some(prompt) => {
                let matter = json!({"relayed": prompt.without_reason()});
                (Subject::Relayed { prompt: prompt.into() }, matter, "approve")
            }
            None => {
                Form::parse(params)?;
                let form = json!({"form": [params["message"], params["requestedSchema"]]});
                (Subject::Question { params: params.clone() }, form, "answer")
            }
        };
        let not_upstream = || Ok(Elicited::Unasked("the form is the child's".into()));
        match self.consult(call, cancel, subject, key_of(call, matter)?, not_upstream)? {
            // Our own children keep the request pending, and can save a rule for it.
            Some(Outcome::Pending { id, trouble: Some(_) }) => self.asker.withdraw(&id).map(|()| unasked_result()),
            outcome => response(call, outcome, command).map(result),
        }
    }
}

fn response(call: &Call, outcome: Option<Outcome>, command: &str) -> Result<Response> {
    match outcome {
        Some(Outcome::Settled(Settled { conclusion: Conclusion::Response(response), .. })) => Ok(response),
        Some(Outcome::Pending { id, trouble }) => {
            bail!("Not answered yet: {}", still_pending(call, &id, trouble.as_deref(), command))
        }
        _ => bail!("the answer was to another question"),
    }
}
