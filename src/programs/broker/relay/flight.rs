//! A call to a 2025 child that runs on a thread of its own, so that it can stay open while a 2026 client is asked.
//!
//! Invariant: a flight that is dropped, or whose question nobody answers in time, is cancelled in the child.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Sending, questions};
use crate::ask::queue::LIFETIME;
use crate::client::Answer;
use crate::error::Result;
use crate::programs::broker::child::{Child, Connection, Lease};
use crate::protocol::{Id, Message, RpcError};
use crate::sys::cancel::{Cancel, HookGuard};

pub enum Event {
    Notification(String, Box<RawValue>),
    /// The child waits for [`Flight::answer`].
    Question(Id, String, Value),
    Done(Result<Answer>),
}

pub struct Flight {
    pub connection: Arc<Connection>,
    pub id: Id,
    events: Receiver<Event>,
    answers: SyncSender<Result<String, RpcError>>,
    stop: Cancel,
}

impl Flight {
    pub(super) fn start(child: &Arc<Child>, lease: Lease, sending: Sending, cancel: &Cancel) -> Result<Self> {
        let ((report, events), (answers, answered)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let stop = Cancel::default();
        let flight = Self { connection: lease.shared(), id: sending.id.clone(), events, answers, stop: stop.clone() };
        // A call that is cancelled already must not be sent.
        let _hook = flight.end_with(cancel);
        let has_started = child.in_background("flight", move |_| {
            let mut unanswered = None;
            let answer = sending.exchange(&lease, &stop, &mut |event| match event {
                Message::Notification { method, params } => drop(report.send(Event::Notification(method, params))),
                Message::Request(request) => {
                    let params = serde_json::from_str(request.params.get()).unwrap_or_default();
                    report.send(Event::Question(request.id.clone(), request.method.clone(), params)).ok();
                    match answered.recv_timeout(LIFETIME) {
                        Ok(answer) => questions::reply(&lease, &request.id, answer),
                        Err(_) => {
                            unanswered = Some(request);
                            stop.cancel();
                        }
                    }
                }
                Message::Response { .. } => {}
            });
            // Only after the cancellation, or the child would go on without the answer.
            if let Some(request) = unanswered {
                questions::reply(&lease, &request.id, Err(questions::unavailable(&request.method)));
            }
            drop(lease);
            report.send(Event::Done(answer)).ok();
        });
        if has_started { Ok(flight) } else { Err(error!("cannot start a thread; nothing was sent")) }
    }

    /// Ties it to the request that attends to it now.
    pub fn end_with(&self, cancel: &Cancel) -> HookGuard {
        let stop = self.stop.clone();
        cancel.on_cancel(move || stop.cancel())
    }

    pub fn next(&self) -> Result<Event> {
        self.events.recv().map_err(|_| error!("the call was lost; its outcome is unknown").in_doubt(true))
    }

    pub fn answer(&self, answer: Result<String, RpcError>) {
        self.answers.try_send(answer).ok();
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
