//! One job: waiting for it, writing to it and joining it.
//!
//! Invariant: a cancelled poll neither ends a job nor takes any of its output.

use crate::error::{Context, Result};
use crate::policy::Grants;
use crate::programs::fs::commands::follow::Follower;
use crate::programs::fs::commands::live::Live;
use crate::programs::fs::commands::progress::Progress;
use crate::programs::fs::commands::report::{Report, View};
use crate::protocol::Output;
use crate::sandbox::{Invocation, Loopback, Workdir};
use crate::server::Call;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::sys::spawn::{Waiter, Woken};
use crate::text::escape;
use nix::poll::PollFlags;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Output counts as complete after a pause of this length.
const PAUSE: Duration = Duration::from_millis(200);

/// How long a job gets to answer its input. Many have nothing to say.
const ANSWER_LIMIT: Duration = Duration::from_secs(2);

/// What a job was started with.
pub struct Origin {
    pub workdir: Workdir,
    /// A closure.
    pub grants: Grants,
    pub invocation: Invocation,
}

/// A command that has outlived its call.
pub struct Job {
    pub id: String,
    pub workdir: Workdir,
    pub grants: Grants,
    pub argv: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub(super) live: Arc<Live>,
    pub(super) stopped: Cancel,
    view: View,
    /// Its standard input, while that is open. Whoever writes holds `writing` too, so that texts do not mix.
    feed: Mutex<Option<Arc<File>>>,
    writing: Mutex<()>,
    /// Its network, unless that is the host's.
    loopback: Mutex<Result<Option<Arc<Loopback>>>>,
}

/// How long a call waits for a job that does not end. It is never longer than the setting `call_wait`.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    pub limit: Option<Duration>,
    /// Whether output, and then a pause, ends the wait too.
    pub until_output: bool,
}

impl Patience {
    /// For a poll with this argument `wait`.
    pub fn of_poll(wait: Option<Duration>) -> Self {
        Self { limit: wait, until_output: wait.is_none() }
    }

    /// The same after input.
    pub fn after_input(wait: Option<Duration>) -> Self {
        Self { limit: wait.or(Some(ANSWER_LIMIT)), until_output: wait.is_none() }
    }
}

impl Job {
    pub(super) fn new(id: String, origin: Origin, follower: &Follower, feed: Option<File>, view: View) -> Self {
        let Origin { workdir, grants, invocation } = origin;
        Self {
            id,
            workdir,
            grants,
            argv: invocation.argv.iter().map(|word| word.to_string_lossy().into()).collect(),
            environment: invocation.environment.into_iter().collect(),
            live: Arc::clone(&follower.live),
            stopped: Cancel::default(),
            view,
            feed: Mutex::new(feed.map(Arc::new)),
            writing: Mutex::new(()),
            loopback: Mutex::new(follower.running.loopback().map(|found| found.map(Arc::new))),
        }
    }

    pub fn is_running(&self) -> bool {
        lock(&self.live.state).end.is_none()
    }

    /// Has it killed, without waiting.
    pub fn stop(&self) {
        self.stopped.cancel();
    }

    /// Lets go of what only a running job needs.
    pub(super) fn release(&self) {
        *lock(&self.feed) = None;
        *lock(&self.loopback) = Err(error!("it has ended; poll it to see how"));
    }

    /// Its command on one line.
    pub fn title(&self) -> String {
        escape::shortened(&self.argv.join(" "), 200)
    }

    /// Its entry in the list.
    pub fn summary(&self) -> Value {
        let state = lock(&self.live.state);
        let end = state.end.as_ref();
        let seconds = (end.map_or_else(Instant::now, |end| end.at) - self.live.began).as_secs();
        let mut summary =
            json!({"job": self.id, "command": self.title(), "running": end.is_none(), "seconds": seconds});
        if let Some(end) = end {
            (summary["exit"], summary["signal"]) = (json!(end.ending.exit), json!(end.ending.signal));
        }
        if let Some(change) = &self.live.change {
            summary["change"] = change.as_str().into();
        }
        summary
    }

    /// Its network, for a command that joins it. Nothing stands for the host's.
    pub fn loopback(&self) -> Result<Option<Arc<Loopback>>> {
        lock(&self.loopback).clone().context(|| format!("nothing ran: cannot join job {}", self.id))
    }

    /// The rest of the call that started it. If that is cancelled, nobody learns of the job, so it is stopped.
    pub fn greet(&self, call: &Call, bytes: &[u8], patience: Patience) -> Result<Output> {
        let notes = if bytes.is_empty() { None } else { self.write(call, bytes).err() };
        self.wait(call, patience);
        if call.cancel().is_cancelled() {
            self.stop();
        }
        self.report(call, notes.iter().map(ToString::to_string).collect())
    }

    /// Its standard input, if that is open.
    pub fn feed(&self) -> Result<Arc<File>> {
        lock(&self.feed).clone().ok_or_else(|| match self.is_running() {
            true => {
                error!("job {} takes no input: it was not started with interactive, or its input was closed", self.id)
            }
            false => error!("job {} has ended, so nothing was sent; poll it to see how", self.id),
        })
    }

    /// Lets it read the end of its input.
    pub fn close_input(&self) {
        *lock(&self.feed) = None;
    }

    /// Writes to its standard input, for as long as the call may wait.
    pub fn write(&self, call: &Call, bytes: &[u8]) -> Result<()> {
        let (feed, waiter) = (self.feed()?, Waiter::new(call.cancel()).context(|| "nothing was sent")?);
        let Ok(_turn) = self.writing.try_lock() else {
            bail!("nothing was sent, as another call is still writing to job {}; try again after that", self.id);
        };
        let mut sent = 0;
        while sent < bytes.len() {
            let why = match (&*feed).write(&bytes[sent..]) {
                Ok(count) => {
                    sent += count;
                    continue;
                }
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    match waiter.wait(&[(feed.as_fd(), PollFlags::POLLOUT)], Some(call.deadline())) {
                        Ok(Woken::Ready(_)) => continue,
                        _ => "it is not reading now, so send the rest later",
                    }
                }
                Err(_) => "it has closed its input",
            };
            bail!("job {} took the first {sent} of {} bytes; {why}", self.id, bytes.len());
        }
        Ok(())
    }

    /// Waits until it ends, the call's patience does, or the call is cancelled.
    pub fn wait(&self, call: &Call, patience: Patience) {
        let limit = patience.limit.map_or(call.deadline(), |limit| call.deadline().min(Instant::now() + limit));
        let (live, mut progress) = (Arc::clone(&self.live), Progress::new(call));
        // With the lock, the signal cannot fall between a look at the flag and the wait.
        let _hook = call.cancel().on_cancel(move || drop((lock(&live.state), live.changed.notify_all())));
        loop {
            let (state, now) = (lock(&self.live.state), Instant::now());
            let paused = state.printed_at.filter(|_| patience.until_output).map(|printed_at| printed_at + PAUSE);
            let until = paused.map_or(limit, |paused| paused.min(limit));
            if state.end.is_some() || call.cancel().is_cancelled() || now >= until {
                return;
            }
            drop(self.live.changed.wait_timeout(state, progress.next_before(until).saturating_duration_since(now)));
            progress.report(&self.live);
        }
    }

    pub(super) fn wait_for_end(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self.live.changed.wait_timeout_while(lock(&self.live.state), left, |state| state.end.is_none());
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }

    /// Its state, with the output since the last report.
    pub fn report(&self, call: &Call, notes: Vec<String>) -> Result<Output> {
        if call.cancel().is_cancelled() {
            bail!("the call was cancelled");
        }
        Report { job: Some(&self.id), notes, view: self.view }.of(&self.live, call)
    }
}
