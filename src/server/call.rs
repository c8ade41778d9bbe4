//! One request while it is being answered: who sent it, its limits, and the ways back to the client.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::asking::Replay;
use super::authorize::Checked;
use super::delegation::{Delegate, Principal};
use super::tool::Definition;
use super::{Server, Session};
use crate::error::{Error, Result};
use crate::protocol::{ClientFacts, Output, Params, Request, RpcError, meta, wire};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::budget::Budget;

/// Who sent a message, as far as the transport knows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Caller {
    /// A managed user's principal, such as `global:alice`.
    pub user: Option<String>,
    /// The peer's network address.
    pub address: Option<String>,
    /// Names the HTTP request.
    pub request_id: Option<String>,
}

/// Where messages to the client go while a request is open.
pub trait Outlet: Sync {
    /// Sends one line, and says whether it could.
    fn send(&self, line: &str) -> bool;
}

/// An open request.
pub struct Call<'a> {
    /// The server that answers it.
    pub server: &'a Server,
    /// The connection that it came on.
    pub session: &'a Session,
    /// Who sent it.
    pub caller: &'a Caller,
    /// What the client said about itself.
    pub client: &'a ClientFacts,
    /// As it was sent.
    pub request: &'a Request,
    /// The usual members of its parameters.
    pub params: &'a Params<'a>,
    pub(super) outlet: &'a dyn Outlet,
    pub(super) cancel: &'a Cancel,
    pub(super) tool: Option<&'a Definition>,
    pub(super) shared: Map<String, Value>,
    pub(super) state: Mutex<CallState>,
}

pub(super) struct CallState {
    pub deadline: Instant,
    pub tool_keeps_budget: bool,
    pub progress: Option<f64>,
    /// What is added to relayed progress.
    pub progress_shift: f64,
    pub input_required: Option<String>,
    pub replay: Replay,
    pub pending_id: Option<String>,
    /// Further members for the result's `_meta`, each after a comma.
    pub result_meta: String,
    pub checks: Vec<Checked>,
    pub notes: Vec<String>,
    pub log_after_reply: Vec<String>,
    /// Set in a delegate.
    pub principal: Option<Arc<dyn Principal>>,
    /// Set in a principal.
    pub delegate: Option<Arc<dyn Delegate>>,
}

impl CallState {
    pub fn new(call_wait: Duration) -> Mutex<Self> {
        Mutex::new(Self {
            deadline: Instant::now() + call_wait,
            tool_keeps_budget: false,
            progress: None,
            progress_shift: 0.0,
            input_required: None,
            replay: Replay::default(),
            pending_id: None,
            result_meta: String::new(),
            checks: Vec::new(),
            notes: Vec::new(),
            log_after_reply: Vec::new(),
            principal: None,
            delegate: None,
        })
    }
}

impl<'a> Call<'a> {
    /// The request's parameters, as a type of the caller's choice.
    pub fn params_as<T: Deserialize<'a>>(&self) -> Result<T, RpcError> {
        serde_json::from_str(self.request.params.get()).map_err(RpcError::invalid_params)
    }

    /// The tool that was called.
    pub fn tool_name(&self) -> &str {
        self.params.name.as_deref().unwrap_or_default()
    }

    /// Whether that tool declares that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        self.tool.is_some_and(|tool| tool.hints.read_only)
    }

    /// The value of a string argument that [`Tools::share`](super::Tools::share) added.
    pub fn shared(&self, name: &str) -> Option<&str> {
        self.shared.get(name)?.as_str()
    }

    /// The tool's arguments in one spelling, with defaults and without `reason`. Two identical calls have equal ones.
    pub fn decoded_arguments(&self) -> Result<Map<String, Value>> {
        let mut arguments = match self.tool {
            Some(tool) => tool.decode(self.params.arguments)?,
            None => self.params.arguments.map(members_as_sent).unwrap_or_default(),
        };
        arguments.shift_remove("reason");
        Ok(arguments)
    }

    /// Set when the result is no longer wanted.
    pub fn cancel(&self) -> &Cancel {
        self.cancel
    }

    /// When the setting `call_wait` runs out.
    pub fn deadline(&self) -> Instant {
        lock(&self.state).deadline
    }

    /// Moves the deadline, for time that the client knows it is waiting.
    pub fn extend_deadline(&self, by: Duration) {
        lock(&self.state).deadline += by;
    }

    /// The room for the result. A tool that asks must keep to it; any other tool's text is cut to fit.
    pub fn budget(&self, max_bytes: Option<u64>) -> Budget {
        lock(&self.state).tool_keeps_budget = true;
        max_bytes.map_or(Budget::of_result(self.server.max_result_bytes), |bytes| Budget::of_content(bytes as usize))
    }

    /// Tells the client, and not its model, `value` under `key` in the result's `_meta`.
    pub fn annotate(&self, key: &str, value: &Value) {
        lock(&self.state).result_meta += &format!(",{}:{value}", wire::string(key));
    }

    /// The result of a `tools/call` that ends with `error`.
    pub fn failure(&self, error: &Error) -> String {
        if error.is_in_doubt() && !self.is_read_only() {
            self.annotate(meta::IN_DOUBT, &true.into());
        }
        Output::failure(error.message())
    }

    /// The ID under which this call was left pending, if it was.
    pub fn pending_id(&self) -> Option<String> {
        lock(&self.state).pending_id.clone()
    }

    /// Whether a question was left open, so that the caller is expected to make this very call again.
    pub fn awaits_repetition(&self) -> bool {
        let state = lock(&self.state);
        state.input_required.is_some() || state.pending_id.is_some()
    }

    /// Whether a prompt of this server has used up the call's `requestState`.
    pub fn has_resumed(&self) -> bool {
        lock(&self.state).replay.is_resumed
    }

    /// Adds a remark to this call's audit record.
    pub fn note(&self, remark: impl Into<String>) {
        lock(&self.state).notes.push(remark.into());
    }

    /// Whether the client asked for progress reports.
    pub fn wants_progress(&self) -> bool {
        self.params.progress_token().is_some()
    }

    /// Reports progress, if the client asked for that and `done` has grown.
    pub fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        let Some(token) = self.params.progress_token() else { return };
        {
            let last = &mut lock(&self.state).progress;
            if last.is_some_and(|last| done <= last) {
                return;
            }
            *last = Some(done);
        }
        if let Some(principal) = self.principal() {
            return principal.progress(done, total, message);
        }
        let mut params = json!({"progressToken": token, "progress": done});
        if let Some(total) = total {
            params["total"] = total.into();
        }
        if !message.is_empty() {
            params["message"] = message.into();
        }
        self.notify("notifications/progress", &params);
    }

    /// What to add to another server's report of `done`, so that this call's progress grows although that server
    /// counts from its own start.
    pub fn progress_shift(&self, done: f64) -> f64 {
        let state = &mut *lock(&self.state);
        if let Some(last) = state.progress.filter(|last| done + state.progress_shift <= *last) {
            state.progress_shift = (last - done).floor() + 1.0;
        }
        state.progress = Some(done + state.progress_shift);
        state.progress_shift
    }

    /// Sends a notification that belongs to this request. `params` is a JSON object.
    pub fn notify(&self, method: &str, params: &dyn Display) {
        if !self.cancel.is_cancelled() {
            self.outlet.send(&wire::notification(method, params));
        }
    }

    /// Sends a request to a client of a 2025 revision and waits for its result.
    pub fn ask_client(&self, method: &str, params: &Value, timeout: Duration) -> Result<Box<RawValue>> {
        let answer = self.exchange_with_client(method, params, timeout, self.cancel)?;
        answer.map_err(|error| error!("the client answered {method} with: {error}"))
    }

    /// As [`ask_client`](Self::ask_client), with the client's error as it was written. `cancel` takes the request back.
    pub fn exchange_with_client(
        &self,
        method: &str,
        params: &Value,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<Result<Box<RawValue>, RpcError>> {
        self.session.ask_client(method, params, timeout, self.outlet, cancel)
    }

    /// Ends the call by asking a 2026 client for input. Return the error; the client then calls again with
    /// `request_state` and its answers, under the keys of `input_requests`.
    pub fn input_required(&self, request_state: &str, input_requests: Value) -> Error {
        let result =
            json!({"resultType": "input_required", "requestState": request_state, "inputRequests": input_requests});
        lock(&self.state).input_required = Some(result.to_string());
        error!("waiting for the client's answer")
    }
}

/// The arguments of another server's tool, each as its JSON text. Decoding would make some different ones equal.
fn members_as_sent(arguments: &RawValue) -> Map<String, Value> {
    match serde_json::from_str::<BTreeMap<String, &RawValue>>(arguments.get()) {
        Ok(members) => members.into_iter().map(|(name, json)| (name, json.get().into())).collect(),
        Err(_) => Map::from_iter([(String::new(), json!([arguments.get()]))]),
    }
}
