//! The calls that the broker has handed back to a 2026 client with `input_required`.
//!
//! Invariant: a state works once, for the same user and the same request, and brings only the answers that were
//! asked of the client.

use std::collections::VecDeque;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::Job;
use super::flight::Flight;
use crate::ask::queue::{Key, LIFETIME};
use crate::client::rounds::{Answers, Continuation, Questions};
use crate::error::{Error, Result};
use crate::server::Call;
use crate::sys::{lock, random};
use crate::text::hex;

/// It differs between processes, since a child can be a broker too.
static STATE_PREFIX: LazyLock<String> = LazyLock::new(|| format!("ae-mcp-broker-{}:", hex(&random::bytes::<8>())));
/// Beyond these, the oldest call is cancelled.
const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Suspended(Mutex<VecDeque<Entry>>);

/// Where a job stands with its child.
pub(super) enum Waiting {
    BetweenRounds(Continuation),
    InFlight(Flight),
}

struct Entry {
    state: String,
    since: Instant,
    identity: Key,
    /// The requests, as a JSON object.
    asked: String,
    job: Job,
    waiting: Waiting,
}

impl Entry {
    fn bytes(&self) -> usize {
        let continuation = match &self.waiting {
            Waiting::BetweenRounds(Continuation { state, answers, .. }) => {
                state.iter().chain(answers.iter().flat_map(|(key, answer)| [key, answer])).map(String::len).sum()
            }
            Waiting::InFlight(_) => 0,
        };
        continuation + self.job.meta.iter().chain([&self.asked, &self.job.params]).map(String::len).sum::<usize>()
    }
}

impl Suspended {
    /// Returns the error that ends `call` with these requests.
    pub(super) fn add(&self, call: &Call, job: Job, waiting: Waiting, requests: Questions) -> Error {
        let state = STATE_PREFIX.clone() + &hex(&random::bytes::<32>());
        let asked = json!(requests).to_string();
        let mut open = lock(&self.0);
        open.retain(|entry| entry.since.elapsed() < LIFETIME);
        while open.len() >= MAX_CALLS || open.iter().map(Entry::bytes).sum::<usize>() > MAX_BYTES {
            open.pop_front();
        }
        open.push_back(Entry {
            state: state.clone(),
            since: Instant::now(),
            identity: identity(call),
            asked,
            job,
            waiting,
        });
        call.note("the child asked the client");
        call.input_required(&state, requests.into())
    }

    /// The job, where it stands, and the client's answers. Nothing if `call` presents no state of ours.
    /// One that lacks an answer is asked again.
    pub(super) fn take(&self, call: &Call) -> Option<Result<(Job, Waiting, Answers)>> {
        let state = call.params.request_state.as_deref().filter(|state| state.starts_with(&*STATE_PREFIX))?;
        let (identity, mut open) = (identity(call), lock(&self.0));
        let fits =
            |entry: &Entry| entry.state == state && entry.identity == identity && entry.since.elapsed() < LIFETIME;
        let Some(index) = open.iter().position(fits) else {
            return Some(Err(error!("Invalid or expired continuation; repeat the call without requestState")));
        };
        let answer = |key: &String| {
            let given = call.params.input_responses.as_ref()?.get(key).filter(|given| given.is_object())?;
            Some((key.clone(), given.to_string()))
        };
        let asked: Questions = serde_json::from_str(&open[index].asked).unwrap_or_default();
        let Some(answers) = asked.keys().map(answer).collect() else {
            return Some(Err(call.input_required(state, asked.into())));
        };
        let Entry { job, waiting, .. } = open.remove(index).expect("just found");
        Some(Ok((job, waiting, answers)))
    }
}

fn identity(call: &Call) -> Key {
    let params: Value = call.params_as().unwrap_or_default();
    Key::of(json!([call.caller.user, call.request.method, params["name"], params["uri"], params["arguments"]]))
}
