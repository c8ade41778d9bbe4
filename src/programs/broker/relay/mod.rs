//! Sends one request to a child, and passes on all that comes back for it.
//!
//! Invariant: a request is sent again only because the child's own result asks for that. The caller's thread does
//! the work, unless the call may have to outlive the caller's request.

mod flight;
mod questions;
mod suspended;
mod translate;

use std::sync::Arc;
use std::time::{Duration, Instant};

use flight::{Event, Flight};
use questions::Fate;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
pub use suspended::Suspended;
use suspended::Waiting;

use super::child::{Child, Connection, Kind, Lease, Need};
use super::members::Members;
use super::{Broker, library};
use crate::ask::Mode;
use crate::client::target::Place;
use crate::client::{Answer, MAX_ROUNDS, Outgoing, Patience, ROUND_PAUSE, between_rounds};
use crate::error::{Context, Result};
use crate::protocol::{Id, Message, RpcError, meta, wire};
use crate::server::{Call, LogLevel};
use crate::sys::cancel::Cancel;

/// The members that the broker reads or sets. Some servers would take another letter case for the same.
const KNOWN_MEMBERS: [&str; 7] = ["name", "arguments", "uri", "ref", "_meta", "requestState", "inputResponses"];

/// The child's result or error. The outer error is the broker's.
type Outcome = Result<Result<String, RpcError>>;

/// A request in the child's own names.
pub struct Job {
    pub child: Arc<Child>,
    pub method: &'static str,
    /// The tool, prompt or resource.
    pub name: String,
    /// The parameters that stay the same in every round, as a JSON object.
    pub params: String,
    /// The caller's `_meta`, as it was written.
    pub meta: Option<String>,
    /// How long it may take in all.
    pub limit: Option<Duration>,
    /// The caller named the resource with the child's prefix.
    pub is_qualified: bool,
}

impl Job {
    pub fn new(child: &Arc<Child>, method: &'static str, name: &str, mut params: Members) -> Self {
        let meta = params.take("_meta").map(Into::into);
        // Some letters outside ASCII, such as the long s, have their capital in it.
        let is_look_alike = |key: &str| {
            !KNOWN_MEMBERS.contains(&key)
                && KNOWN_MEMBERS.iter().any(|known| key.to_uppercase().eq_ignore_ascii_case(known))
        };
        // We offer no tasks, so a request for one is served as a plain request.
        params.retain(|key| !is_look_alike(key) && !matches!(key, "requestState" | "inputResponses" | "task"));
        Self {
            child: child.clone(),
            method,
            name: name.into(),
            params: params.to_json(),
            meta,
            limit: None,
            is_qualified: false,
        }
    }
}

/// What a 2026 child is told when its request is sent again.
#[derive(Default)]
struct Continuation {
    /// The child's `requestState`, as JSON.
    state: Option<String>,
    /// Each key with its answer, as JSON.
    answers: Vec<(String, String)>,
    rounds: usize,
}

/// One request as it goes to the child.
struct Sending {
    id: Id,
    line: String,
    method: &'static str,
    limit: Option<Duration>,
    session: u64,
}

impl Sending {
    fn exchange(&self, connection: &Connection, cancel: &Cancel, events: &mut dyn FnMut(Message)) -> Result<Answer> {
        let request = Outgoing { line: &self.line, revision: connection.revision(), method: self.method };
        let patience = Patience { deadline: self.limit.map(|limit| Instant::now() + limit), cancel };
        let answer = connection.client.transport().exchange(&self.id, &request, patience, events);
        answer.inspect_err(|_| connection.note_abandoned(self.session))
    }
}

/// A job and the call that waits for it now.
struct Relay<'a> {
    broker: &'a Broker,
    call: &'a Call<'a>,
    job: Job,
}

/// Does a job on the connection of `lease`.
pub fn run(broker: &Broker, call: &Call, job: Job, lease: Lease) -> Outcome {
    let child = job.child.clone();
    let relay = Relay { broker, call, job };
    if let Some(level) = call.log_level() {
        lease.ask_for_logs(level, call.cancel());
    }
    // Starting afresh would repeat whatever the child did before it asked.
    let is_stale = call.params.request_state.is_some() && !call.has_resumed();
    let outcome = if is_stale && !(relay.is_transparent() && lease.revision().is_stateless()) {
        Err(error!("Invalid or expired continuation; repeat the call without requestState"))
    } else if lease.revision().is_stateless() {
        relay.first_continuation().and_then(|continuation| relay.in_rounds(&lease, continuation))
    } else if call.client.revision.is_stateless() && questions::may_go_to_client(call) {
        let sending = relay.sending(&lease, &Continuation::default());
        Flight::start(&child, lease, sending, call.cancel()).and_then(|flight| relay.attend(flight))
    } else {
        relay.at_once(&lease)
    };
    outcome.context(|| child.prefix())
}

/// Goes on with a call that the broker had handed back to its client. Nothing if this is no such call.
pub fn resume(broker: &Broker, call: &Call) -> Option<Result<String, RpcError>> {
    let outcome = broker.suspended.take(call)?.and_then(|(mut job, waiting, answers)| {
        job.meta = Members::parse(call.request.params.get()).and_then(|mut it| it.take("_meta")).map(Into::into);
        let child = job.child.clone();
        Relay { broker, call, job }.go_on(waiting, answers).context(|| child.prefix())
    });
    Some(outcome.unwrap_or_else(|error| match call.request.method.as_str() {
        "tools/call" => Ok(call.failure(&error)),
        _ => Err(library::failed(error)),
    }))
}

impl Relay<'_> {
    /// Whether a child's `input_required` goes to the client as it is. After a prompt of the broker's own it
    /// cannot: the repeated call would bring the child's state to that prompt.
    fn is_transparent(&self) -> bool {
        let (call, asking) = (self.call, &self.call.server.asking);
        call.client.revision.is_stateless()
            && (asking.asks_client(call) || asking.mode() == Mode::Mcp)
            && !self.job.child.target.is_guarded
            && !call.has_resumed()
    }

    /// Where the broker asks, a client cannot bring answers of its own.
    fn first_continuation(&self) -> Result<Continuation> {
        let params = self.call.params;
        if !self.is_transparent() || (params.request_state.is_none() && params.input_responses.is_none()) {
            return Ok(Continuation::default());
        }
        let members = Members::parse(self.call.request.params.get()).unwrap_or_default();
        let answers = Members::parse(members.get("inputResponses").filter(|it| *it != "null").unwrap_or("{}"));
        let answers = answers.ok_or_else(|| error!("inputResponses must be an object"))?;
        let answers = answers.iter().map(|(key, answer)| (key.into(), answer.into())).collect();
        Ok(Continuation { state: members.get("requestState").map(Into::into), answers, rounds: 0 })
    }

    fn go_on(self, waiting: Waiting, mut answers: Vec<(String, String)>) -> Outcome {
        match waiting {
            Waiting::InFlight(flight) => {
                flight.answer(Ok(answers.pop().unwrap_or_default().1));
                self.attend(flight)
            }
            Waiting::BetweenRounds(mut continuation) => {
                let child = &self.job.child;
                let (lease, tools) = child.ready(Kind::Tools, Need::Known, self.call)?;
                let is_registered =
                    tools.items.iter().flat_map(|item| &item.guarded).any(|tool| tool.name == self.job.name);
                if child.target.is_guarded && !is_registered {
                    bail!("the tool changed while the client was asked; call again without requestState");
                }
                continuation.answers.append(&mut answers);
                self.in_rounds(&lease, continuation)
            }
        }
    }

    /// For a 2026 child, which asks by its result.
    fn in_rounds(self, connection: &Connection, mut continuation: Continuation) -> Outcome {
        while continuation.rounds <= MAX_ROUNDS {
            let answer = self.exchange(connection, &continuation);
            let has_begun = continuation.state.is_some();
            let result = match answer.map_err(|cause| if has_begun { between_rounds(cause) } else { cause })? {
                Ok(result) => result,
                Err(error) => return Ok(Err(translate::error(error, connection.revision(), &self))),
            };
            let mut members = translate::object(result.get())?;
            if members.get("resultType") != Some("\"input_required\"") || self.is_transparent() {
                if continuation.rounds > 0 {
                    // It depends on answers that the caller's cache knows nothing of.
                    members.retain(|key| !matches!(key, "ttlMs" | "cacheScope"));
                }
                return translate::members(members, connection.revision(), &self).map(Ok);
            }
            let state = members.get("requestState").filter(|state| *state != "null").map(Into::into);
            let requests: Map<String, Value> = members.decode("inputRequests").unwrap_or_default();
            if state.is_none() && requests.is_empty() {
                // The child could not tell another round from a new call.
                return Err(error!("the server asked for input, but named none; the outcome is unknown").in_doubt(true));
            }
            continuation = Continuation { state, answers: Vec::new(), rounds: continuation.rounds + 1 };
            let mut for_client = Map::new();
            for (key, request) in requests {
                let method = request["method"].as_str().unwrap_or_default();
                match questions::put(&self, connection, method, &request["params"], self.call.cancel())? {
                    Fate::Answered(answer) => {
                        continuation.answers.push((key, answer.map_err(|it| error!("{}", it.message))?))
                    }
                    Fate::ForClient => drop(for_client.insert(key, request)),
                }
            }
            if !for_client.is_empty() {
                return Err(self.broker.suspended.add(
                    self.call,
                    self.job,
                    Waiting::BetweenRounds(continuation),
                    for_client,
                ));
            }
            if continuation.answers.is_empty() {
                Patience { deadline: None, cancel: self.call.cancel() }.pause(ROUND_PAUSE);
            }
        }
        Err(error!("the server asked for input {MAX_ROUNDS} times in one call, and was given up on").in_doubt(true))
    }

    /// For a 2025 child whose questions can be answered while the caller's request is open.
    fn at_once(self, connection: &Connection) -> Outcome {
        self.finish(connection, self.exchange(connection, &Continuation::default())?)
    }

    /// For a 2025 child whose question may end the request of a 2026 caller.
    fn attend(self, flight: Flight) -> Outcome {
        let _hook = flight.end_with(self.call.cancel());
        loop {
            match flight.next()? {
                Event::Notification(method, params) => self.notify(&flight.connection, &flight.id, &method, &params),
                Event::Done(answer) => {
                    return self.finish(&flight.connection, self.checked(&flight.connection, answer)?);
                }
                Event::Question(id, method, params) => {
                    match questions::put_request(&self, &flight.connection, &id, &method, &params)? {
                        Fate::Answered(answer) => flight.answer(answer),
                        Fate::ForClient => {
                            let request = [("question".into(), json!({"method": method, "params": params}))];
                            let requests = request.into_iter().collect();
                            return Err(self.broker.suspended.add(
                                self.call,
                                self.job,
                                Waiting::InFlight(flight),
                                requests,
                            ));
                        }
                    }
                }
            }
        }
    }

    fn finish(&self, connection: &Connection, answer: Answer) -> Outcome {
        match answer {
            Ok(result) => translate::result(result, connection.revision(), self).map(Ok),
            Err(error) => Ok(Err(translate::error(error, connection.revision(), self))),
        }
    }

    /// Sends the request once, and answers what the child asks meanwhile.
    fn exchange(&self, connection: &Connection, continuation: &Continuation) -> Result<Answer> {
        let (sending, stop, mut trouble) = (self.sending(connection, continuation), Cancel::default(), None);
        let stopper = stop.clone();
        let _hook = self.call.cancel().on_cancel(move || stopper.cancel());
        let answer = sending.exchange(connection, &stop, &mut |event| match event {
            Message::Notification { method, params } => self.notify(connection, &sending.id, &method, &params),
            Message::Request(request) => {
                let params = serde_json::from_str(request.params.get()).unwrap_or_default();
                let answer = match questions::put_request(self, connection, &request.id, &request.method, &params) {
                    Ok(Fate::Answered(answer)) => answer,
                    Ok(Fate::ForClient) => Err(questions::unavailable(&request.method)),
                    Err(cause) => {
                        trouble = Some((cause, request));
                        return stop.cancel();
                    }
                };
                questions::reply(connection, &request.id, answer);
            }
            Message::Response { .. } => {}
        });
        let Some((cause, request)) = trouble else { return self.checked(connection, answer) };
        // Only after the cancellation, or the child would go on without the answer.
        questions::reply(connection, &request.id, Err(questions::unavailable(&request.method)));
        Err(cause)
    }

    fn checked(&self, connection: &Connection, answer: Result<Answer>) -> Result<Answer> {
        match &answer {
            Ok(_) => connection.note_answer(),
            Err(_) if self.call.cancel().is_cancelled() => {}
            Err(_) => self.job.child.check_pulse(),
        }
        answer
    }

    /// Whether what the child sends without naming a call must be meant for this caller.
    fn is_ours(&self, connection: &Connection) -> bool {
        matches!(self.job.child.target.place, Place::Http(_)) || connection.serves_one_client()
    }

    fn notify(&self, connection: &Connection, id: &Id, method: &str, params: &RawValue) {
        let (call, mut members) = (self.call, Members::parse(params.get()).unwrap_or_default());
        match method {
            "notifications/progress" => {
                let is_ours = members.decode::<u64>(meta::PROGRESS_TOKEN).is_some_and(|token| Id::from(token) == *id);
                let token = call.params.meta(meta::PROGRESS_TOKEN).filter(|_| is_ours);
                let Some((token, done)) = token.zip(members.decode("progress")) else { return };
                let shift = call.progress_shift(done);
                for key in ["progress", "total"] {
                    if let Some(count) = members.decode::<f64>(key).filter(|_| shift > 0.0) {
                        members.set(key, json!(count + shift).to_string());
                    }
                }
                call.notify(method, &members.set(meta::PROGRESS_TOKEN, token.to_string()).to_json());
            }
            "notifications/message" if self.is_ours(connection) => {
                let level = members.decode::<LogLevel>("level");
                if level.zip(call.log_level()).is_some_and(|(level, mildest)| level >= mildest) {
                    call.notify(method, &params);
                }
            }
            _ => self.job.child.hear(method, params.get()),
        }
    }

    fn sending(&self, connection: &Connection, continuation: &Continuation) -> Sending {
        let Job { method, params, limit, .. } = &self.job;
        let (id, mut more) = (connection.client.next_id(), Members::default());
        more.set("_meta", translate::meta(self, connection.revision(), &id));
        if let Some(state) = &continuation.state {
            more.set("requestState", state.as_str());
        }
        if !continuation.answers.is_empty() {
            let answers: Vec<_> =
                continuation.answers.iter().map(|(key, it)| [&wire::string(key), ":", it].concat()).collect();
            more.set("inputResponses", format!("{{{}}}", answers.join(",")));
        }
        // Every job has a name or a reference, so its parameters are never empty.
        let line = wire::request(&id, method, format_args!("{},{}", &params[..params.len() - 1], &more.to_json()[1..]));
        Sending { id, line, method, limit: *limit, session: self.call.session.serial }
    }
}
