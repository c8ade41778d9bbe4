//! One call on its way over the link: this side answers each request for leave, and checks the result.
//!
//! Invariant: "nothing was done" is said only if no permit can have reached the far end.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::link::{Link, Mail};
use super::vetting;
use super::wire::{Leave, Manner, Order, Outcome, Report};
use crate::error::{Error, Result};
use crate::policy::{Permit, Request, Verdict};
use crate::protocol::Output;
use crate::server::{Call, Delegate, Preview, Previewer};
use crate::sys::cancel::{Cancel, HookGuard};
use crate::sys::lock;
use crate::text::escape;

/// Above the longest timeout of a command.
const LONGEST_CALL: Duration = Duration::from_secs(7 * 60 * 60);
/// How long a cancelled call waits for the far end's notes.
const GRACE: Duration = Duration::from_secs(5);
const MOST_REQUESTS: usize = 64;

struct Exchange {
    link: Arc<Link>,
    number: u64,
    cancel: Cancel,
    waiting: Mutex<Waiting>,
    _hook: HookGuard,
}

struct Waiting {
    inbox: Receiver<Mail>,
    until: Instant,
    /// The far end is done with the call, or has been told to stop.
    is_over: bool,
}

/// Runs `call` at the far end.
pub fn relay(link: &Arc<Link>, arguments: &Value, call: &Call) -> Result<Output> {
    let exchange = Exchange::new(link, call.cancel());
    call.set_delegate(exchange.clone());
    let mut may_have_acted = link.send(exchange.number, Order::Start(call.as_task()))?;
    // Stopping a job takes no permit.
    may_have_acted &= call.tool_name() == "job";
    let (mut refusal, mut requests) = (None::<Error>, 0);
    let was_shown = Cell::new(false);
    let cause = loop {
        match exchange.next() {
            Ok(Report::Authorize { request, manner }) if requests < MOST_REQUESTS => {
                requests += 1;
                let leave = match refusal.clone() {
                    // One refusal is enough for a call, however often its host asks.
                    Some(refusal) => Err(refusal),
                    None => exchange.authorize(*request, manner, &was_shown, arguments, call),
                };
                match leave {
                    Ok(permit) => {
                        if vetting::runs_command(call.tool_name()) {
                            link.expect_sequel(exchange.number, call.sequel());
                        }
                        let leave = Leave::new(permit.grants(), permit.hidden_paths(), permit.denied_paths());
                        may_have_acted |= link.send(exchange.number, Order::Permit(leave, call.time_left()))?;
                    }
                    Err(error) => {
                        // The text names the rule file and what is pending, which is for the client alone.
                        link.send(exchange.number, Order::Deny)?;
                        refusal = Some(error);
                    }
                }
            }
            Ok(Report::Progress(done, total, message)) => call.progress(done, total, &escape::shortened(&message, 300)),
            Ok(Report::Done { outcome, notes, has_sequel }) => {
                if !has_sequel {
                    link.take_sequel(exchange.number);
                }
                vetting::notes(&notes).into_iter().for_each(|note| call.note(note));
                return match (outcome, refusal) {
                    (Outcome::Failed(_), Some(refusal)) => Err(refusal),
                    (outcome, _) => vetting::output(outcome, arguments, call),
                };
            }
            Ok(_) => break out_of_turn(),
            Err(cause) => break cause,
        }
    };
    exchange.stop(&mut lock(&exchange.waiting));
    link.take_sequel(exchange.number);
    match refusal {
        Some(refusal) if !may_have_acted => Err(refusal),
        _ => Err(interrupted(link, call, &cause, may_have_acted && !call.is_read_only())),
    }
}

/// Whether the far end has jobs.
pub fn is_busy(link: &Arc<Link>, cancel: &Cancel) -> bool {
    matches!(Exchange::new(link, cancel).ask(Order::AskBusy), Ok(Report::Busy(true)))
}

fn out_of_turn() -> Error {
    error!("it answered out of turn")
}

/// Says what state things are in.
fn interrupted(link: &Link, call: &Call, cause: &Error, may_have_acted: bool) -> Error {
    let state = match call.tool_name() {
        _ if !may_have_acted => "Nothing was changed, so the call can be repeated",
        "exec" | "job" => {
            "The command may have run in whole or in part, and is ended; check its effects before repeating it"
        }
        _ => "The host makes the change wholly or not at all; call changes to see which before repeating it",
    };
    if may_have_acted {
        call.note("the link failed, so the outcome is unknown");
    }
    let next = if link.is_open() { "" } else { " Jobs on the host end with the link. The next call connects again." };
    error!("The link to {} failed during this call: {cause}. {state}.{next}", link.far.host).in_doubt(may_have_acted)
}

impl Exchange {
    fn new(link: &Arc<Link>, cancel: &Cancel) -> Arc<Self> {
        let (number, bell, inbox) = link.enter();
        Arc::new(Self {
            link: Arc::clone(link),
            number,
            cancel: cancel.clone(),
            waiting: Mutex::new(Waiting { inbox, until: Instant::now() + LONGEST_CALL, is_over: false }),
            _hook: cancel.on_cancel(move || _ = bell.try_send(None)),
        })
    }

    fn next(&self) -> Result<Report> {
        let mut waiting = lock(&self.waiting);
        loop {
            if self.cancel.is_cancelled() {
                self.stop(&mut waiting);
            }
            let left = waiting.until.saturating_duration_since(Instant::now());
            let mail = match self.link.loss() {
                Some(loss) => waiting.inbox.try_recv().map_err(|_| loss.clone())?,
                None => (waiting.inbox.recv_timeout(left).ok())
                    .filter(|_| !left.is_zero())
                    .ok_or_else(|| error!("it did not answer in time"))?,
            };
            if let Some(report) = mail {
                waiting.is_over |= matches!(report, Report::Done { .. });
                return Ok(report);
            }
        }
    }

    fn stop(&self, waiting: &mut Waiting) {
        if !waiting.is_over {
            (waiting.is_over, waiting.until) = (true, Instant::now() + GRACE);
            self.link.send(self.number, Order::Cancel).ok();
        }
    }

    fn ask(&self, order: Order) -> Result<Report> {
        self.link.send(self.number, order)?;
        self.next().map_err(|cause| error!("the link to {} failed: {cause}", self.link.far.host))
    }

    /// `was_shown` is set once a person has had a preview of this call.
    fn authorize(
        &self,
        claimed: Request,
        manner: Manner,
        was_shown: &Cell<bool>,
        arguments: &Value,
        call: &Call,
    ) -> Result<Permit> {
        let request = self.link.far.vet(claimed, arguments, call)?;
        if manner == Manner::Approved && was_shown.get() && call.tool_name() == "change-op" {
            return call.authorize_approved(request);
        }
        let preview = |verdict: &Verdict| self.preview(verdict).inspect(|_| was_shown.set(true));
        call.authorize_with(request, (manner == Manner::WithPreview).then_some(&preview as Previewer))
    }

    fn preview(&self, Verdict { grants, restrictions, .. }: &Verdict) -> Result<Preview> {
        match self.ask(Order::Preview(Leave::new(grants, &restrictions.hidden, &restrictions.denied)))? {
            Report::Previewed(Ok(preview)) => Ok(Preview { details: vetting::labelled(preview.details), ..preview }),
            Report::Previewed(Err(fault)) => Err(Error::new(escape::shortened(&fault, 4000))),
            _ => Err(out_of_turn()),
        }
    }
}

impl Delegate for Exchange {
    fn details(&self) -> Result<Vec<(String, String)>> {
        match self.ask(Order::AskDetails)? {
            Report::Details(details) => Ok(vetting::labelled(details)),
            _ => Err(out_of_turn()),
        }
    }

    fn resolve(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        match self.ask(Order::Resolve(paths.into()))? {
            Report::Resolved(found) if found.len() == paths.len() => Ok(found.into_iter().map(Into::into).collect()),
            _ => Err(out_of_turn()),
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.link.leave(self.number);
        self.stop(&mut lock(&self.waiting));
    }
}
