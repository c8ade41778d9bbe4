//! Matches what a server writes to the requests that are open.
//!
//! Invariant: reading never waits for a caller. A caller that falls behind loses notifications, never its answer.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Observer;
use crate::client::{Answer, LISTEN, Outgoing, Patience, answer_unasked};
use crate::error::{Error, Result};
use crate::protocol::lines::Lines;
use crate::protocol::{Cancellation, Id, MAX_MESSAGE_BYTES, Message, wire};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::escape;

/// The most events that wait for one caller. Together they may also be as large as one message.
const MAX_WAITING_EVENTS: usize = 4096;

/// The way to a server.
pub(super) trait Wire: Send + Sync {
    /// Sends a line, or queues it. `id` is that of a request.
    fn write(&self, id: Option<&Id>, line: &str) -> Result<()>;

    /// Takes back a request of which nothing has been sent, and says whether it could.
    fn withdraw(&self, id: &Id) -> bool;

    /// Calls `send`, and may then read on this thread until `is_done` or the deadline, which saves waking another.
    fn read_here(&self, _router: &Router, send: &dyn Fn(), _is_done: &dyn Fn() -> bool, _deadline: Option<Instant>) {
        send()
    }

    /// Makes [`read_here`](Self::read_here) look at `is_done`.
    fn interrupt(&self) {}

    /// Starts to end the connection.
    fn close(&self, grace: Duration);
}

pub(super) struct Router {
    pub wire: Arc<dyn Wire>,
    pub observer: Arc<dyn Observer>,
    timeout: Option<Duration>,
    state: Mutex<State>,
    has_ended: Condvar,
}

#[derive(Default)]
struct State {
    open: HashMap<Id, Open>,
    /// How many of them are answered soon, as a subscription is not.
    expecting: usize,
    /// The server's requests that callers are working on. Meanwhile its silence is no fault.
    questions: usize,
    last_question: Option<Instant>,
    /// For each of its requests that was passed to a caller and is not done with.
    withdrawals: HashMap<Id, Cancel>,
    junk_lines: u64,
    end: Option<Error>,
}

struct Open {
    /// A server may log and ask while it works on this.
    takes_events: bool,
    has_effects: bool,
    is_subscription: bool,
    is_handling_question: bool,
    /// Until then, waking it would be a wasted system call.
    has_slept: bool,
    since: Instant,
    events: VecDeque<Message>,
    event_bytes: usize,
    answer: Option<Result<Answer>>,
    wake: Arc<Condvar>,
}

impl Open {
    fn has_news(&self) -> bool {
        self.answer.is_some() || !self.events.is_empty()
    }
}

enum Next {
    Event(Message),
    Answer(Result<Answer>),
    Nothing,
}

impl Router {
    pub fn new(wire: Arc<dyn Wire>, timeout: Option<Duration>, observer: Arc<dyn Observer>) -> Self {
        Self { wire, observer, timeout, state: Mutex::default(), has_ended: Condvar::new() }
    }

    pub fn exchange(
        self: &Arc<Self>,
        id: &Id,
        request: &Outgoing,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer> {
        let method = request.method;
        if patience.cancel.is_cancelled() {
            bail!("{method} was cancelled before it was sent");
        }
        let entry = Entry::open(self, id, method)?;
        let (router, wake) = (self.clone(), entry.wake.clone());
        let _hook = patience.cancel.on_cancel(move || {
            let _not_between_check_and_wait = lock(&router.state);
            wake.notify_one();
            router.wire.interrupt();
        });
        let mut unsent = Some(request.line);
        let (mut heard, timeout) = (Instant::now(), self.timeout.filter(|_| method != LISTEN));
        let why = loop {
            let silence_ends = timeout.map(|timeout| heard + timeout);
            let deadline = silence_ends.into_iter().chain(patience.deadline).min();
            match entry.next(unsent.take(), patience, deadline) {
                Next::Answer(answer) => return answer,
                _ if patience.cancel.is_cancelled() => break "was cancelled".into(),
                Next::Event(event) => heard = entry.handle(event, events).unwrap_or(heard),
                Next::Nothing => {}
            }
            let now = Instant::now();
            if patience.deadline.is_some_and(|deadline| now >= deadline) {
                break "got no answer in time".into();
            }
            if let Some(timeout) = timeout.filter(|timeout| now >= heard + *timeout) {
                let state = lock(&self.state);
                heard = if state.questions > 0 { now } else { heard.max(state.last_question.unwrap_or(heard)) };
                if now >= heard + timeout {
                    break format!("got no answer in time ({} s; --timeout allows more)", timeout.as_secs_f64());
                }
            }
        };
        if self.wire.withdraw(id) {
            bail!("{method} {why}; the server had stopped reading, so it was not sent");
        }
        if !matches!(method, "initialize" | "server/discover") {
            self.wire.write(None, &wire::cancellation(id)).ok();
        }
        Err(error!("{method} {why}; its outcome is unknown").in_doubt(method == "tools/call"))
    }

    /// Passes on every complete line.
    pub fn route_all(&self, lines: &mut Lines) {
        while let Some(packet) = lines.next_packet() {
            for message in packet.into_messages() {
                match message {
                    Ok(Message::Response { id, outcome }) => drop(self.settle(id.as_ref(), Ok(outcome))),
                    Ok(event) => self.route_event(event),
                    Err(invalid) => self.reject(invalid.id, &invalid.error.message),
                }
            }
        }
    }

    fn reject(&self, id: Option<Id>, why: &str) {
        let why = escape::shortened(why.trim_start_matches("Invalid request: "), 200);
        let has_effects = id.as_ref().is_some_and(|id| lock(&self.state).open.get(id).is_some_and(|it| it.has_effects));
        let dropped = error!("the server's answer was dropped: {why}").in_doubt(has_effects);
        if id.is_some() && self.settle(id.as_ref(), Err(dropped)) {
            return;
        }
        let count = {
            let mut state = lock(&self.state);
            state.junk_lines += 1;
            state.junk_lines
        };
        if count.is_power_of_two() {
            self.observer.remarked(&format!("skipped a line that is no message ({count} so far): {why}"));
        }
    }

    /// Says whether a request waited for this. An error without an ID can only be about a lone request.
    fn settle(&self, id: Option<&Id>, answer: Result<Answer>) -> bool {
        let mut state = lock(&self.state);
        let open = match id {
            Some(id) => state.open.get_mut(id),
            None if state.open.len() == 1 && matches!(answer, Ok(Err(_))) => state.open.values_mut().next(),
            None => None,
        };
        let Some(open) = open.filter(|open| open.answer.is_none()) else { return false };
        open.answer = Some(answer);
        let sleeper = open.has_slept.then(|| open.wake.clone());
        drop(state);
        sleeper.inspect(|wake| wake.notify_one());
        true
    }

    /// Progress and subscriptions name their request. Logs and questions do not, and go to the latest call.
    fn route_event(&self, event: Message) {
        let (named, is_for_a_call) = match &event {
            Message::Notification { method, params } => match method.as_str() {
                "notifications/message" => (None, true),
                "notifications/cancelled" => return self.take_cancellation(params),
                other => (request_named_in(params), other == "notifications/progress"),
            },
            Message::Request(request) => (None, request.method != "ping"),
            Message::Response { .. } => return,
        };
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let open = match named.filter(|id| state.open.contains_key(id)) {
            Some(id) => state.open.get_mut(&id),
            None if is_for_a_call => {
                let calls = state.open.values_mut().filter(|open| open.takes_events && open.answer.is_none());
                calls.max_by_key(|open| (!open.is_handling_question, open.since))
            }
            None => None,
        };
        let has_room =
            |open: &&mut Open| open.events.len() < MAX_WAITING_EVENTS && open.event_bytes < MAX_MESSAGE_BYTES;
        if let Some(open) = open.filter(has_room) {
            if let Message::Request(request) = &event {
                state.withdrawals.insert(request.id.clone(), Cancel::default());
            }
            open.event_bytes += size_of_event(&event);
            open.events.push_back(event);
            return open.wake.notify_one();
        }
        drop(guard);
        match event {
            Message::Request(request) => drop(self.wire.write(None, &answer_unasked(&request))),
            Message::Notification { method, params } => self.observer.notified(&method, params.get()),
            Message::Response { .. } => {}
        }
    }

    pub fn withdrawal(&self, id: &Id) -> Cancel {
        lock(&self.state).withdrawals.get(id).cloned().unwrap_or_default()
    }

    /// A 2025 server takes back a request of its own by this, and a 2026 server ends a subscription.
    fn take_cancellation(&self, params: &RawValue) {
        let Some(Cancellation { id, .. }) = Cancellation::parse(params) else { return };
        self.withdrawal(&id).cancel();
        if lock(&self.state).open.get(&id).is_some_and(|open| open.is_subscription) {
            self.settle(Some(&id), Err(error!("the server ended the subscription")));
        }
    }

    /// Fails every open and later request with `cause`.
    pub fn end(&self, cause: Error) {
        // The observer hears first, so that a caller who tries again meets the consequences.
        self.observer.ended(&cause);
        let mut state = lock(&self.state);
        for open in state.open.values_mut() {
            let outcome = if open.takes_events { "; the outcome of the call is unknown" } else { "" };
            open.answer.get_or_insert_with(|| Err(error!("{cause}{outcome}").in_doubt(open.has_effects)));
            open.wake.notify_one();
        }
        state.end = Some(cause);
        self.wire.interrupt();
        self.has_ended.notify_all();
        let withdrawals: Vec<_> = state.withdrawals.values().cloned().collect();
        drop(state);
        withdrawals.iter().for_each(Cancel::cancel);
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.state).end.is_some()
    }

    pub fn wait_for_end(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(self.has_ended.wait_timeout_while(lock(&self.state), left, |state| state.end.is_none()));
    }
}

fn request_named_in(params: &RawValue) -> Option<Id> {
    #[derive(Deserialize)]
    struct Names<'a> {
        #[serde(borrow, rename = "progressToken", alias = "io.modelcontextprotocol/subscriptionId")]
        id: Option<&'a RawValue>,
        #[serde(rename = "_meta")]
        meta: Option<Box<Names<'a>>>,
    }
    let names: Names = serde_json::from_str(params.get()).ok()?;
    Id::parse(names.id.or(names.meta.and_then(|meta| meta.id))?)
}

fn size_of_event(event: &Message) -> usize {
    match event {
        Message::Request(request) => request.params.get().len(),
        Message::Notification { params, .. } => params.get().len(),
        Message::Response { .. } => 0,
    }
}

/// A request's place in the table, given up however its exchange ends.
struct Entry<'a> {
    router: &'a Router,
    id: &'a Id,
    is_expecting: bool,
    wake: Arc<Condvar>,
}

impl<'a> Entry<'a> {
    fn open(router: &'a Router, id: &'a Id, method: &str) -> Result<Self> {
        let (wake, is_expecting) = (Arc::new(Condvar::new()), method != LISTEN);
        let open = Open {
            takes_events: matches!(method, "tools/call" | "prompts/get" | "resources/read"),
            has_effects: method == "tools/call",
            is_subscription: !is_expecting,
            is_handling_question: false,
            has_slept: false,
            since: Instant::now(),
            events: VecDeque::new(),
            event_bytes: 0,
            answer: None,
            wake: wake.clone(),
        };
        let mut state = lock(&router.state);
        if let Some(cause) = &state.end {
            return Err(cause.clone());
        }
        state.open.insert(id.clone(), open);
        state.expecting += usize::from(is_expecting);
        Ok(Self { router, id, is_expecting, wake })
    }

    /// Sends the request, if it is `unsent`, and waits for what comes next.
    fn next(&self, unsent: Option<&str>, patience: Patience, deadline: Option<Instant>) -> Next {
        let router = self.router;
        let is_done = |state: &State| state.open[self.id].has_news() || patience.cancel.is_cancelled();
        let send = || {
            if let Some(Err(cause)) = unsent.map(|line| router.wire.write(Some(self.id), line)) {
                router.settle(Some(self.id), Err(cause));
            }
        };
        let is_alone = {
            let state = lock(&router.state);
            self.is_expecting && state.expecting == 1 && !is_done(&state)
        };
        if is_alone {
            router.wire.read_here(router, &send, &|| is_done(&lock(&router.state)), deadline)
        } else {
            send()
        }
        let mut state = lock(&router.state);
        if !is_done(&state) {
            state.open.get_mut(self.id).expect("open until dropped").has_slept = true;
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            let waited = self.wake.wait_timeout_while(state, left, |state| !is_done(state));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        let open = state.open.get_mut(self.id).expect("open until dropped");
        match open.events.pop_front() {
            Some(event) => {
                open.event_bytes -= size_of_event(&event);
                Next::Event(event)
            }
            None => open.answer.take().map_or(Next::Nothing, Next::Answer),
        }
    }

    /// Returns the time at which the event showed that the server is at work on this request, if it did.
    fn handle(&self, event: Message, events: &mut dyn FnMut(Message)) -> Option<Instant> {
        if let Message::Notification { method, params } = &event {
            let is_ours = method == "notifications/progress" && request_named_in(params).as_ref() == Some(self.id);
            events(event);
            return is_ours.then(Instant::now);
        }
        let mark = |is_handling: bool| {
            let mut state = lock(&self.router.state);
            state.questions = if is_handling { state.questions + 1 } else { state.questions - 1 };
            state.last_question = Some(Instant::now());
            state.open.get_mut(self.id).expect("open until dropped").is_handling_question = is_handling;
        };
        let Message::Request(request) = &event else { return None };
        let id = request.id.clone();
        mark(true);
        if !self.router.withdrawal(&id).is_cancelled() {
            events(event);
        }
        mark(false);
        lock(&self.router.state).withdrawals.remove(&id);
        Some(Instant::now())
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.router.state);
        state.expecting -= usize::from(self.is_expecting);
        let open = state.open.remove(self.id);
        drop(state);
        for event in open.into_iter().flat_map(|open| open.events) {
            if let Message::Request(request) = event {
                lock(&self.router.state).withdrawals.remove(&request.id);
                self.router.wire.write(None, &answer_unasked(&request)).ok();
            }
        }
    }
}
