//! The client of a call as a place to ask: by a request of ours in 2025, by `input_required` in 2026.
//!
//! Invariant: time in the client's own form does not count against `call_wait`.

use std::cell::Cell;
use std::time::Instant;

use serde_json::{Value, json};

use crate::ask::client::{Client, is_brokers, respell_for_first_forms};
use crate::ask::queue::{Key, LIFETIME};
use crate::error::Result;
use crate::protocol::Revision;
use crate::server::Call;
use crate::sys::line::Place;

pub(super) struct CallClient<'a> {
    call: &'a Call<'a>,
    matter: &'a Key,
    was_broker: Cell<bool>,
}

impl<'a> CallClient<'a> {
    /// `matter` is what the forms are about. Fails if the call brings a state that is not its own.
    pub fn new(call: &'a Call<'a>, matter: &'a Key) -> Result<Self> {
        call.server.asking.continuations.resume(call)?;
        Ok(Self { call, matter, was_broker: Cell::new(false) })
    }

    /// Whether the last answer was a broker's own.
    pub fn was_broker(&self) -> bool {
        self.was_broker.get()
    }

    /// Waits until no other prompt is open in this client, so that a rule made in one can spare the user the rest.
    /// A 2026 client holds no call open, so nothing can wait.
    pub fn wait_for_turn(&self) -> Result<Option<Place<'a>>> {
        let call = self.call;
        if call.client.revision.is_stateless() {
            return Ok(None);
        }
        match self.off_the_clock(|| call.session.prompts.enter_by(Instant::now() + LIFETIME, call.cancel())) {
            None => bail!("Another prompt is still open in this client; call again when that is answered"),
            turn => Ok(turn),
        }
    }

    fn off_the_clock<T>(&self, wait: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = wait();
        self.call.extend_deadline(started.elapsed());
        outcome
    }

    fn exchange(&self, name: &str, mut params: Value) -> Result<Result<Value, String>> {
        let call = self.call;
        if call.client.revision.is_stateless() {
            let question = Key::of(json!([self.matter, name, params]));
            return call.server.asking.continuations.answer_or_suspend(call, name, question, params).map(Ok);
        }
        if call.client.revision == Revision::V2025_06 {
            respell_for_first_forms(&mut params);
        }
        Ok(match self.off_the_clock(|| call.ask_client("elicitation/create", &params, LIFETIME)) {
            Ok(result) => Ok(serde_json::from_str(result.get()).unwrap_or_default()),
            Err(refusal) => Err(refusal.to_string()),
        })
    }
}

impl Client for CallClient<'_> {
    fn elicit(&self, name: &str, params: Value) -> Result<Result<Value, String>> {
        self.exchange(name, params).inspect(|answer| self.was_broker.set(answer.as_ref().is_ok_and(is_brokers)))
    }

    fn has_multiple_choice(&self) -> bool {
        self.call.client.revision >= Revision::V2025_11
    }
}
