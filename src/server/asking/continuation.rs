//! Carries a call across `input_required` results. The repeated call starts afresh, and each form that it has had
//! answered before gets the same answer again.
//!
//! Invariant: a state works once, for the call that it was made for. An answer counts only for the very form that was
//! shown, so a request that has changed meanwhile is asked anew.

use std::collections::VecDeque;
use std::mem;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::{Value, json};

use crate::ask::queue::{Key, LIFETIME, Settled};
use crate::error::Result;
use crate::server::Call;
use crate::sys::{lock, random};
use crate::text::hex;

/// Beyond this many open states, the oldest is dropped.
const MAX_STATES: usize = 256;
const MAX_ANSWERS: usize = 64;
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The calls that wait for their client.
#[derive(Default)]
pub(super) struct Continuations(Mutex<VecDeque<Suspended>>);

struct Suspended {
    state: String,
    since: Instant,
    call: Key,
    /// The name and the key of the form that was sent last.
    asked: (String, Key),
    answers: Vec<(Key, Value)>,
}

/// The answers that one call has brought along.
#[derive(Default)]
pub(in crate::server) struct Replay {
    pub is_resumed: bool,
    /// What the owner has said to this call's permission checks.
    pub approvals: Vec<(Key, Settled)>,
    unused: Vec<(Key, Value)>,
    used: Vec<(Key, Value)>,
}

impl Continuations {
    /// Uses up the state that `call` presents, if it presents one.
    pub fn resume(&self, call: &Call) -> Result<()> {
        let Some(state) = &call.params.request_state else { return Ok(()) };
        if mem::replace(&mut lock(&call.state).replay.is_resumed, true) {
            return Ok(());
        }
        let (found, identity) = (self.take(state), identity(call)?);
        let Some(Suspended { asked: (name, question), mut answers, .. }) = found.filter(|found| found.call == identity)
        else {
            let kind = ["permission", "question", "form"].into_iter().find(|kind| state.starts_with(&prefix(kind)));
            let kind = kind.unwrap_or("permission");
            bail!("Invalid or expired {kind} continuation; repeat the call without requestState");
        };
        // A form whose answer is missing is sent again.
        let answer = call.params.input_responses.as_ref().and_then(|responses| responses.get(&name));
        answers.extend(answer.map(|answer| (question, answer.clone())));
        let bytes: usize = answers.iter().map(|(_, answer)| answer.to_string().len()).sum();
        if answers.len() > MAX_ANSWERS || bytes > MAX_ANSWER_BYTES {
            bail!("One call may have {MAX_ANSWERS} answers of 1 MiB in all");
        }
        lock(&call.state).replay.unused = answers;
        Ok(())
    }

    /// The answer that `call` has brought for `question`. Without one, the error ends the call with the form.
    pub fn answer_or_suspend(&self, call: &Call, name: &str, question: Key, params: Value) -> Result<Value> {
        let answers = {
            let replay = &mut lock(&call.state).replay;
            if let Some(index) = replay.unused.iter().position(|(asked, _)| *asked == question) {
                let (question, answer) = replay.unused.remove(index);
                replay.used.push((question, answer.clone()));
                return Ok(answer);
            }
            mem::take(&mut replay.used)
        };
        let (state, asked) = (prefix(name) + &hex(&random::bytes::<32>()), (name.into(), question));
        let suspended =
            Suspended { state: state.clone(), since: Instant::now(), call: identity(call)?, asked, answers };
        let mut open = lock(&self.0);
        open.retain(|suspended| suspended.since.elapsed() < LIFETIME);
        if open.len() == MAX_STATES {
            open.pop_front();
        }
        open.push_back(suspended);
        Err(call.input_required(&state, json!({name: {"method": "elicitation/create", "params": params}})))
    }

    fn take(&self, state: &str) -> Option<Suspended> {
        let mut open = lock(&self.0);
        let index = open.iter().position(|suspended| suspended.state == state)?;
        open.remove(index).filter(|suspended| suspended.since.elapsed() < LIFETIME)
    }
}

fn prefix(name: &str) -> String {
    format!("ae-mcp-{name}:")
}

fn identity(call: &Call) -> Result<Key> {
    Ok(Key::of(json!([call.client.revision.name(), call.caller.user, call.tool_name(), call.decoded_arguments()?])))
}
