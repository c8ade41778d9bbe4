//! Asks on this machine: through the pending queue, with a dialog beside it if the mode has one.
//!
//! Invariant: only the waiting call acts on an answer, so a call that has ended never runs late.

use super::Mode;
use super::dialogs::{Dialog, Dialogs};
use super::queue::{Conclusion, Entry, Key, Queue, Settled, Subject};
use crate::error::{Context, Result};
use crate::policy::Policy;
use crate::sys::cancel::Cancel;
use crate::sys::spawn::Waiter;
use nix::poll::PollFlags;
use serde_json::Value;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a waiting call reports, and so how long an edit of the rules by hand can go unnoticed.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// One server's way to its owner.
pub struct Asker {
    server: String,
    dialogs: Arc<Dialogs>,
}

/// What one call wants to know.
pub struct Inquiry<'a> {
    /// What is asked.
    pub subject: Arc<Subject>,
    /// The call.
    pub key: Key,
    /// The caller's principal.
    pub user: Option<&'a str>,
    /// Withdraws the inquiry.
    pub cancel: &'a Cancel,
    /// When the call stops waiting.
    pub deadline: Instant,
    /// Is given the pending ID when waiting starts, and now and then while it lasts.
    pub report: &'a dyn Fn(&str),
}

/// How waiting ended.
#[derive(Debug)]
pub enum Outcome {
    /// The owner answered.
    Settled(Settled),
    /// The rules decide by now.
    Overtaken,
    /// The entry stays in the queue.
    Pending {
        /// Its ID.
        id: String,
        /// Why nobody could be asked. Without this, time ran out.
        trouble: Option<String>,
    },
}

impl Asker {
    /// The asker of the server that is called `server` and goes by `policy`.
    pub fn new(mode: Mode, queue: Queue, server: String, policy: Arc<Policy>) -> Self {
        Self { server, dialogs: Arc::new(Dialogs { mode, queue, policy, waiting: Default::default() }) }
    }

    /// The name under which it asks.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Where it asks.
    pub fn mode(&self) -> Mode {
        self.dialogs.mode
    }

    /// Takes the answer that was given to an identical call after that had ended.
    pub fn collect(&self, key: &Key) -> Result<Option<Settled>> {
        // Once a rule is saved, it alone decides: it may have been deleted since.
        let made_rule =
            |settled: &Settled| matches!(&settled.conclusion, Conclusion::Permission(it) if it.rule.is_some());
        Ok(self.dialogs.queue.collect(key)?.filter(|settled| !made_rule(settled)))
    }

    /// Checks an answer that came from the client, and saves its rule.
    pub fn conclude(&self, subject: &Subject, output: &Value) -> Result<Conclusion> {
        subject.conclude(output, Some(&self.dialogs.policy)).inspect(|_| self.dialogs.queue.ring())
    }

    /// Leaves the inquiry in the queue, because `trouble` keeps it from being shown.
    pub fn post(&self, inquiry: &Inquiry, trouble: String) -> Result<Outcome> {
        Ok(match self.dialogs.queue.collect_or_post(&inquiry.key, &self.draft(inquiry))? {
            Ok(settled) => Outcome::Settled(settled),
            Err(id) => Outcome::Pending { id, trouble: Some(trouble) },
        })
    }

    /// Puts `answers` back for the repetition of the call that now waits as `id`.
    pub fn keep_beside(&self, id: &str, answers: Vec<(Key, Settled)>) -> Result<()> {
        self.dialogs.queue.keep_beside(id, answers)
    }

    /// Takes back the entry `id`, which someone else will keep.
    pub fn withdraw(&self, id: &str) -> Result<()> {
        self.dialogs.queue.withdraw(id).map(drop)
    }

    /// Waits for the owner.
    pub fn ask(&self, inquiry: &Inquiry) -> Result<Outcome> {
        let (queue, draft) = (&self.dialogs.queue, self.draft(inquiry));
        let waiter = Waiter::new(inquiry.cancel).context(|| "cannot wait")?;
        let mut dialog: Option<Arc<Dialog>> = None;
        let mut next_report = Instant::now();
        loop {
            let bell = queue.listen()?;
            let id = match queue.collect_or_post(&inquiry.key, &draft)? {
                Ok(settled) => return Ok(Outcome::Settled(settled)),
                Err(id) => id,
            };
            if inquiry.cancel.is_cancelled() {
                queue.withdraw(&id)?;
                bail!("the call was cancelled");
            }
            if self.dialogs.rules_decide(&inquiry.subject) {
                return Ok(queue.withdraw(&id)?.map_or(Outcome::Overtaken, Outcome::Settled));
            }
            let trouble = dialog.as_ref().and_then(|dialog| dialog.trouble.get().cloned());
            // An identical call may have taken the answer, and this one then has a new entry.
            let is_new = dialog.as_ref().is_none_or(|dialog| dialog.id != id);
            if trouble.is_none() && is_new && self.mode().helper(&inquiry.subject).is_some() {
                dialog = Some(self.dialogs.request(&id, &inquiry.subject)?);
            }
            if trouble.is_some() || Instant::now() >= inquiry.deadline {
                return Ok(Outcome::Pending { id, trouble });
            }
            if Instant::now() >= next_report {
                (inquiry.report)(&id);
                next_report = Instant::now() + REPORT_INTERVAL;
            }
            let until = Some(inquiry.deadline.min(next_report));
            waiter.wait(&[(bell.as_fd(), PollFlags::POLLIN)], until).context(|| "cannot wait")?;
        }
    }

    fn draft(&self, inquiry: &Inquiry) -> Entry {
        let (server, user) = (self.server.clone(), inquiry.user.map(Into::into));
        Entry { id: String::new(), created: 0, expires: 0, server, user, subject: inquiry.subject.bounded() }
    }
}
