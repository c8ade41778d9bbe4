//! Sends one request to a child, and passes on all that comes back for it.
//!
//! Invariant: a tool call is sent again only because the child's own result asks for that. A request without effects
//! also goes again, once, if the child has ended its session.

mod flight;
mod job;
mod questions;
mod suspended;
mod translate;

use std::time::{Duration, Instant};

use flight::{Event, Flight};
pub use job::Job;
use questions::Fate;
use serde_json::json;
use serde_json::value::RawValue;
pub use suspended::Suspended;
use suspended::Waiting;

use super::child::{Connection, Kind, Lease, Need};
use super::members::Members;
use super::{Broker, library};
use crate::ask::Mode;
use crate::client::rounds::{Answers, Continuation, Flow, Questions};
use crate::client::{Answer, Outgoing, Patience};
use crate::error::{Context, Result};
use crate::protocol::{Id, Message, RpcError, meta, wire};
use crate::server::{Call, LogLevel};
use crate::sys::cancel::Cancel;

/// The child's result or error. The outer error is the broker's.
type Outcome = Result<Result<String, RpcError>>;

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
    // A call may rely on what the old session held, so its caller must hear that this is gone.
    let may_change_session = job.method != "tools/call";
    Relay { broker, call, job }.start(lease, may_change_session).context(|| child.prefix())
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
    fn start(self, lease: Lease, may_change_session: bool) -> Outcome {
        let call = self.call;
        if let Some(level) = call.log_level() {
            lease.ask_for_logs(level);
        }
        // Starting afresh would repeat whatever the child did before it asked.
        let is_stale = call.params.request_state.is_some() && !call.has_resumed();
        let may_outlive_call = call.client.revision.is_stateless() && questions::may_go_to_client(call);
        if is_stale && !(self.is_transparent() && lease.revision().is_stateless()) {
            bail!("Invalid or expired continuation; repeat the call without requestState")
        } else if lease.revision().is_stateless() {
            self.first_continuation().and_then(|continuation| self.in_rounds(&lease, continuation))
        } else if may_outlive_call || self.job.child.is_remote() {
            let sending = self.sending(&lease, &Continuation::default());
            let flight = Flight::start(&self.job.child, lease, sending, call.cancel())?;
            self.attend(flight, may_change_session)
        } else {
            self.finish(&lease, self.exchange(&lease, &Continuation::default())?)
        }
    }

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

    fn go_on(self, waiting: Waiting, mut answers: Answers) -> Outcome {
        match waiting {
            Waiting::InFlight(flight) => {
                flight.answer(Ok(answers.pop().unwrap_or_default().1));
                self.attend(flight, false)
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
        let mut send = |continuation: &Continuation| self.exchange(connection, continuation);
        if self.is_transparent() {
            return self.finish(connection, continuation.round(&mut send)?);
        }
        let (patience, mut handed_back) = (Patience { deadline: None, cancel: self.call.cancel() }, None);
        let answer = continuation.run(patience, &mut send, &mut |questions| {
            let (answers, for_client) = questions::put_all(&self, connection, questions)?;
            if for_client.is_empty() {
                return Ok(Flow::Answered(answers));
            }
            handed_back = Some((answers, for_client));
            Ok(Flow::HandBack)
        })?;
        if let Some((answers, for_client)) = handed_back {
            return self.suspend(Waiting::BetweenRounds(Continuation { answers, ..continuation }), for_client);
        }
        match answer {
            Ok(result) if continuation.rounds > 0 => {
                let mut members = translate::object(result.get())?;
                // It depends on answers that the caller's cache knows nothing of.
                members.retain(|key| !matches!(key, "ttlMs" | "cacheScope"));
                translate::members(members, connection, &self).map(Ok)
            }
            answer => self.finish(connection, answer),
        }
    }

    /// For a 2025 child whose call runs on a thread of its own.
    fn attend(self, flight: Flight, may_change_session: bool) -> Outcome {
        let (_hook, connection) = (flight.end_with(self.call.cancel()), &*flight.connection);
        loop {
            match flight.next()? {
                Event::Notification(method, params) => self.notify(connection, &flight.id, &method, &params),
                Event::Done(Err(cause))
                    if may_change_session && !cause.is_in_doubt() && self.job.child.has_lost_session(connection) =>
                {
                    let (lease, _) = self.job.child.ready(Kind::Tools, Need::Known, self.call)?;
                    return self.start(lease, false);
                }
                Event::Done(answer) => return self.finish(connection, self.checked(connection, answer)?),
                Event::Question { request, is_ours } => {
                    match questions::put_request(&self, connection, &request, is_ours)? {
                        Fate::Answered(answer) => flight.answer(answer),
                        Fate::ForClient => {
                            let question = json!({"method": request.method, "params": questions::params_of(&request)});
                            let questions = Questions::from_iter([("question".into(), question)]);
                            return self.suspend(Waiting::InFlight(flight), questions);
                        }
                    }
                }
            }
        }
    }

    /// Ends the call of a 2026 client with these questions.
    fn suspend(self, waiting: Waiting, questions: Questions) -> Outcome {
        Err(self.broker.suspended.add(self.call, self.job, waiting, questions))
    }

    fn finish(&self, connection: &Connection, answer: Answer) -> Outcome {
        match answer {
            Ok(result) => translate::result(result, connection, self).map(Ok),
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
                let is_ours = self.job.child.tells_callers_apart(connection);
                let answer = match questions::put_request(self, connection, &request, is_ours) {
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
        questions::refuse(connection, &request);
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

    fn notify(&self, connection: &Connection, id: &Id, method: &str, params: &RawValue) {
        let (call, mut members) = (self.call, Members::parse(params.get()).unwrap_or_default());
        match method {
            "notifications/progress" => {
                let is_ours = members.decode::<u64>(meta::PROGRESS_TOKEN).is_some_and(|token| Id::from(token) == *id);
                let token = call.params.progress_token().filter(|_| is_ours);
                let Some((token, done)) = token.zip(members.decode("progress")) else { return };
                let shift = call.progress_shift(done);
                for key in ["progress", "total"] {
                    if let Some(count) = members.decode::<f64>(key).filter(|_| shift > 0.0) {
                        members.set(key, json!(count + shift).to_string());
                    }
                }
                call.notify(method, &members.set(meta::PROGRESS_TOKEN, token.to_string()).to_json());
            }
            "notifications/message" if self.job.child.tells_callers_apart(connection) => {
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
        let id = connection.client.next_id();
        let (meta, more) = (translate::meta(self, connection.revision(), &id), continuation.members());
        // Every job has a name or a reference, so its parameters are never empty.
        let line = wire::request(&id, method, format_args!("{},\"_meta\":{meta}{more}}}", &params[..params.len() - 1]));
        Sending { id, line, method, limit: *limit, session: self.call.session.serial }
    }
}
