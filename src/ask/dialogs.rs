//! Shows the entries of one process to its owner, one after another, on a thread that outlives their calls.
//!
//! Invariant: a dialog opens only if its entry is still open and the rules still leave it to a person, and it closes
//! as soon as either ends.

use super::Mode;
use super::helper::Helper;
use super::queue::{Queue, Subject};
use crate::error::{Context, Result};
use crate::policy::{Decision, Policy};
use crate::sys::{clock, lock, threads};
use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The dialogs that are open or wait for their turn. Only open entries keep a place, so the queue's limit bounds them.
pub(super) struct Dialogs {
    pub mode: Mode,
    pub queue: Queue,
    pub policy: Arc<Policy>,
    /// The first is being shown. The thread runs while there is any.
    pub waiting: Mutex<VecDeque<Arc<Dialog>>>,
}

pub(super) struct Dialog {
    pub id: String,
    subject: Arc<Subject>,
    /// Why it ended without an answer.
    pub trouble: OnceLock<String>,
}

impl Dialogs {
    /// The dialog of the entry `id`, which joins the line unless it is in it.
    pub fn request(self: &Arc<Self>, id: &str, subject: &Arc<Subject>) -> Result<Arc<Dialog>> {
        let mut waiting = lock(&self.waiting);
        if let Some(dialog) = waiting.iter().find(|dialog| dialog.id == id) {
            return Ok(Arc::clone(dialog));
        }
        let (open, shown) = (self.queue.open_ids()?, waiting.front().map(|dialog| dialog.id.clone()));
        waiting.retain(|dialog| open.contains(&dialog.id) || Some(&dialog.id) == shown.as_ref());
        if waiting.is_empty() {
            let dialogs = Arc::clone(self);
            threads::spawn("dialogs", move || dialogs.show_all()).context(|| "cannot start a thread")?;
        }
        let dialog = Arc::new(Dialog { id: id.into(), subject: Arc::clone(subject), trouble: OnceLock::new() });
        waiting.push_back(Arc::clone(&dialog));
        Ok(dialog)
    }

    /// Whether the rules have an answer by now. An invalid rule file counts, since it denies.
    pub fn rules_decide(&self, subject: &Subject) -> bool {
        let Subject::Permission { request, .. } = subject else { return false };
        !self.policy.check(request).is_ok_and(|verdict| verdict.decision == Decision::Ask)
    }

    fn show_all(&self) {
        let mut next = lock(&self.waiting).front().cloned();
        while let Some(dialog) = next {
            let shown = catch_unwind(AssertUnwindSafe(|| self.show(&dialog)));
            let mut waiting = lock(&self.waiting);
            if let Err(trouble) = shown.unwrap_or_else(|_| Err(error!("internal error in the dialog"))) {
                dialog.trouble.get_or_init(|| trouble.to_string());
            }
            waiting.pop_front();
            next = waiting.front().cloned();
            self.queue.ring();
        }
    }

    fn show(&self, Dialog { id, subject, .. }: &Dialog) -> Result<()> {
        let Ok(entry) = self.queue.entry(id) else { return Ok(()) };
        let deadline = Instant::now() + Duration::from_secs(entry.expires).saturating_sub(clock::now());
        let mut running = None;
        let output = loop {
            let bell = self.queue.listen()?;
            if !self.queue.is_open(id)? {
                return Ok(());
            }
            if self.rules_decide(subject) {
                return self.queue.withdraw(id).map(drop);
            }
            let helper = match &mut running {
                Some(helper) => helper,
                None => {
                    let command = self.mode.helper(subject).expect("only a mode with a helper has dialogs");
                    running.insert(Helper::start(command, &subject.helper_input())?)
                }
            };
            if let Some(output) = helper.wait(bell.as_fd(), deadline)? {
                break output;
            }
        };
        match self.queue.settle(id, &output, None, Some(&self.policy)) {
            Err(trouble) if self.queue.is_open(id)? => Err(trouble),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Dirs;
    use crate::policy::vocabulary::OPEN;

    #[test]
    fn withdrawn_entries_do_not_pile_up_behind_an_open_dialog() {
        let home = tempfile::tempdir().unwrap();
        let subject = Arc::new(Subject::Question { params: Default::default() });
        let shown = Dialog { id: "shown".into(), subject: Arc::clone(&subject), trouble: OnceLock::new() };
        let dialogs = Arc::new(Dialogs {
            mode: Mode::Helper,
            queue: Queue::new(&Dirs::below(home.path())),
            policy: Arc::new(Policy::new(home.path().join("rules"), &OPEN, Vec::new())),
            waiting: Mutex::new([Arc::new(shown)].into()),
        });
        (0..5).for_each(|id| drop(dialogs.request(&id.to_string(), &subject).unwrap()));
        assert_eq!(lock(&dialogs.waiting).iter().map(|dialog| &*dialog.id).collect::<Vec<_>>(), ["shown", "4"]);
    }
}
