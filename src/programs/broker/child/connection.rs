//! One start of a child, and the calls that are using it.
//!
//! Invariant: a connection is not stopped for idleness while a lease on it exists.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::client::{Client, Patience, answer_unasked};
use crate::protocol::{Request, Revision};
use crate::server::LogLevel;
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};

/// How long a call waits for the child to take a new log level.
const LOG_LEVEL_LIMIT: Duration = Duration::from_secs(2);
/// How long a child is taken to go on with a call that was cancelled or timed out.
const AFTERMATH: Duration = Duration::from_secs(60);
/// How many questions from an HTTP child's `GET` stream may wait for one call.
const MAX_WAITING_QUESTIONS: usize = 64;

/// An open call that can take a question which an HTTP child has sent beside the call's own stream.
pub trait Attendant: Send + Sync {
    /// False from before its lease ends.
    fn is_open(&self) -> bool;

    /// Sees to it that the child gets an answer. `is_ours` says that it must be meant for this call's client.
    fn attend(&self, connection: &Connection, request: Request, is_ours: bool);
}

pub struct Connection {
    pub client: Client,
    pub(super) serial: u64,
    pub(super) wants_to_leave: AtomicBool,
    /// Stops the thread that listens for changes.
    pub(super) listener: Mutex<Cancel>,
    /// The notifications that a 2026 child has agreed to send on a subscription that is open.
    pub(super) acknowledged: Mutex<Value>,
    started: Instant,
    is_over: AtomicBool,
    has_answered: AtomicBool,
    calls: Mutex<Calls>,
    /// The latest comes last.
    attendants: Mutex<Vec<Weak<dyn Attendant>>>,
    log_level: Mutex<Option<LogLevel>>,
}

struct Calls {
    /// The session of each open call.
    sessions: Vec<u64>,
    last_use: Instant,
    /// It lasts until no call is open, since what the child said for one client may wait in another's queue.
    is_mixed: bool,
    /// The last two sessions that gave up a call, and when. For any session, one of two is another's.
    abandoned: [Option<(u64, Instant)>; 2],
}

/// One call's use of a connection.
pub struct Lease {
    connection: Arc<Connection>,
    session: u64,
}

impl Connection {
    pub(super) fn new(client: Client, serial: u64) -> Self {
        Self {
            client,
            serial,
            wants_to_leave: false.into(),
            listener: Mutex::default(),
            acknowledged: Mutex::default(),
            started: Instant::now(),
            is_over: false.into(),
            has_answered: false.into(),
            calls: Mutex::new(Calls {
                sessions: Vec::new(),
                last_use: Instant::now(),
                is_mixed: false,
                abandoned: [None; 2],
            }),
            attendants: Mutex::default(),
            log_level: Mutex::default(),
        }
    }

    pub fn revision(&self) -> Revision {
        self.client.revision()
    }

    /// Whether the child declares the capability at this JSON pointer.
    pub fn declares(&self, pointer: &str) -> bool {
        self.client.about["capabilities"].pointer(pointer).is_some_and(|it| it.is_object() || *it == true)
    }

    pub(super) fn is_live(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed) && !self.client.transport().is_closed()
    }

    /// Says whether that is news.
    pub(super) fn mark_as_over(&self) -> bool {
        lock(&self.listener).cancel();
        !self.is_over.swap(true, Ordering::Relaxed)
    }

    pub(super) fn close(&self, grace: Duration) {
        self.mark_as_over();
        self.client.transport().close(grace);
    }

    pub(super) fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// Nothing while a call is open.
    pub(super) fn unused_for(&self) -> Option<Duration> {
        let calls = lock(&self.calls);
        calls.sessions.is_empty().then(|| calls.last_use.elapsed())
    }

    pub(super) fn restart_idle_clock(&self) {
        lock(&self.calls).last_use = Instant::now();
    }

    pub(super) fn lease(self: &Arc<Self>, session: u64) -> Lease {
        let calls = &mut *lock(&self.calls);
        let may_go_on = |(other, time): &(u64, Instant)| *other != session && time.elapsed() < AFTERMATH;
        calls.is_mixed = calls.sessions.first().is_some_and(|other| calls.is_mixed || *other != session)
            || calls.abandoned.iter().flatten().any(may_go_on);
        calls.sessions.push(session);
        Lease { connection: self.clone(), session }
    }

    /// A call of `session` has ended without its answer, so the child may still log and ask for it.
    pub fn note_abandoned(&self, session: u64) {
        let [latest, earlier] = &mut lock(&self.calls).abandoned;
        if let Some(other) = latest.replace((session, Instant::now())).filter(|(other, _)| *other != session) {
            *earlier = Some(other);
        }
    }

    /// Whether the child works for one client only, so that what names no call must be meant for that client.
    pub fn serves_one_client(&self) -> bool {
        !lock(&self.calls).is_mixed
    }

    /// Offers it the questions that name no call, for as long as it lives.
    pub fn add_attendant(&self, attendant: Weak<dyn Attendant>) {
        let mut attendants = lock(&self.attendants);
        attendants.retain(|other| other.strong_count() > 0);
        attendants.push(attendant);
    }

    /// Takes a request that came on no call's stream to the latest open call. The stream does not wait for the answer:
    /// a question that lay unread behind it could be taken for that of a later call, by another client.
    pub(super) fn route_request(self: &Arc<Self>, request: Request) {
        let calls = lock(&self.calls);
        let latest = lock(&self.attendants).iter().rev().filter_map(Weak::upgrade).find(|call| call.is_open());
        let is_ours = !calls.is_mixed;
        drop(calls);
        let (connection, refusal) = (self.clone(), answer_unasked(&request));
        let taker = latest.filter(|call| request.method != "ping" && Arc::strong_count(call) <= MAX_WAITING_QUESTIONS);
        let thread = taker.map(|call| threads::spawn("question", move || call.attend(&connection, request, is_ours)));
        if !matches!(thread, Some(Ok(_))) {
            self.client.send("", &refusal).ok();
        }
    }

    /// A 2025 child has one level for all callers: the mildest that any has asked for.
    pub fn ask_for_logs(&self, level: LogLevel) {
        if self.revision().is_stateless() || !self.declares("/logging") {
            return;
        }
        let mut in_force = lock(&self.log_level);
        if in_force.is_none_or(|in_force| level < in_force) {
            *in_force = Some(level);
            // Not for the caller to cancel, since nobody else would set the level.
            let patience = Patience { deadline: Some(Instant::now() + LOG_LEVEL_LIMIT), cancel: &Cancel::default() };
            self.client.request("logging/setLevel", json!({"level": level}), patience, &mut |_, _| {}).ok();
        }
    }
}

impl Lease {
    pub fn shared(&self) -> Arc<Connection> {
        self.connection.clone()
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Calls { sessions, last_use, .. } = &mut *lock(&self.connection.calls);
        sessions.iter().position(|session| *session == self.session).map(|index| sessions.swap_remove(index));
        *last_use = Instant::now();
    }
}
