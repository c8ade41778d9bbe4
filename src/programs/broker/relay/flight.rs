//! A call to a 2025 child that runs on a thread of its own. So it can stay open while a 2026 client is asked, and its
//! caller can take the questions that an HTTP child sends on another stream.
//!
//! Invariant: a flight that is dropped, or whose question nobody answers in time, is cancelled in the child.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};

use serde_json::value::RawValue;

use super::{Sending, questions};
use crate::ask::queue::LIFETIME;
use crate::client::Answer;
use crate::error::Result;
use crate::programs::broker::child::{Attendant, Child, Connection, Lease};
use crate::protocol::{Id, Message, Request, RpcError};
use crate::sys::cancel::{Cancel, HookGuard};
use crate::sys::lock;

pub enum Event {
    Notification(String, Box<RawValue>),
    /// The child waits for [`Flight::answer`].
    Question {
        request: Request,
        /// It must be meant for this call's client.
        is_ours: bool,
    },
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
        let pilot = Arc::new(Pilot { report, answered: answered.into(), unanswered: Some(Vec::new()).into(), stop });
        lease.add_attendant(Arc::<Pilot>::downgrade(&pilot));
        let has_started = child.in_background("flight", move |child| pilot.fly(child, lease, &sending));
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

/// The side of a flight that talks to the child.
struct Pilot {
    report: SyncSender<Event>,
    /// Whoever holds this has the one question that is open.
    answered: Mutex<Receiver<Result<String, RpcError>>>,
    /// The questions to refuse when the exchange has ended, until it has. Any sooner, the child would go on.
    unanswered: Mutex<Option<Vec<Request>>>,
    stop: Cancel,
}

impl Pilot {
    fn fly(&self, child: &Child, lease: Lease, sending: &Sending) {
        let answer = sending.exchange(&lease, &self.stop, &mut |event| match event {
            Message::Notification { method, params } => drop(self.report.send(Event::Notification(method, params))),
            Message::Request(request) => self.attend(&lease, request, child.tells_callers_apart(&lease)),
            Message::Response { .. } => {}
        });
        let unanswered = lock(&self.unanswered).take();
        unanswered.iter().flatten().for_each(|request| questions::refuse(&lease, request));
        drop(lease);
        self.report.send(Event::Done(answer)).ok();
    }
}

impl Attendant for Pilot {
    fn is_open(&self) -> bool {
        lock(&self.unanswered).is_some()
    }

    fn attend(&self, connection: &Connection, request: Request, is_ours: bool) {
        let answered = lock(&self.answered);
        // After a question was given up, its late answer must not be taken for the next one's.
        if !self.stop.is_cancelled() {
            self.report.send(Event::Question { request: request.clone(), is_ours }).ok();
            if let Ok(answer) = answered.recv_timeout(LIFETIME) {
                return questions::reply(connection, &request.id, answer);
            }
            self.stop.cancel();
        }
        if let Some(unanswered) = &mut *lock(&self.unanswered) {
            return unanswered.push(request);
        }
        questions::refuse(connection, &request);
    }
}
