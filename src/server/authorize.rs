//! The middle of the call path: rules, then a person, then the permit, with the audit trail around it.
//!
//! Invariant: every check is recorded, and a call that may change something is recorded before it gets its permit.

use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Call, Caller, Server, delegation};
use crate::error::{Context, Error, Result};
use crate::policy::audit::Record;
use crate::policy::{Decider, Decision, Dimension, Permit, Request, Verdict};
use crate::sys::lock;

/// What a change would do, for a local prompt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// Labelled texts. They may hold old contents, and so never go to the client.
    pub details: Vec<(String, String)>,
    /// Differs if what the change starts from differs.
    pub fingerprint: String,
}

/// Makes a preview. It is called only if a person is asked, and its error is no more for the client than its details.
pub type Previewer<'a> = &'a dyn Fn(&Verdict) -> Result<Preview>;

/// Records a call once more, with the outcome and notes of work that outlasted it.
pub type Sequel = Box<dyn FnOnce(&str, &[String]) + Send>;

/// How a check came out.
pub(super) struct Ruling {
    /// `the user`, `nobody` or a rule.
    pub by: String,
    /// The permit, or what to tell the model.
    pub outcome: Result<Permit>,
}

/// An allowed request, kept until the call's outcome is known.
#[derive(Clone)]
pub(super) struct Checked {
    request: Request,
    by: String,
}

impl Ruling {
    /// A denial that names its decider after `why`.
    pub fn denial(by: String, why: Option<&str>) -> Self {
        let text = match why {
            Some(why) => format!("Permission denied: {why} (decided by {by})"),
            None => format!("Permission denied by {by}"),
        };
        Self { by, outcome: Err(Error::new(text)) }
    }

    /// The denial for want of a delegate's answer.
    fn unchecked(what: &str, cause: &Error) -> Self {
        Self::denial("nobody".into(), Some(&format!("{what}, since {cause}. Nothing was done; call again")))
    }
}

impl Call<'_> {
    /// Gets leave for `request` from the rules or a person. The error is the denial, worded for the model.
    pub fn authorize(&self, request: Request) -> Result<Permit> {
        self.authorize_with(request, None)
    }

    /// As [`authorize`](Self::authorize), with a way to show the change.
    pub fn authorize_with(&self, request: Request, preview: Option<Previewer>) -> Result<Permit> {
        if let Some(principal) = self.principal() {
            return self.keep_to(principal.authorize(request, preview));
        }
        let mut request = self.complete(request);
        let ruling = self.ruling_of_rules(&request).unwrap_or_else(|open| self.ask(&mut request, open, preview));
        self.conclude(request, ruling, self.is_read_only())
    }

    /// As [`authorize`](Self::authorize), for a further action of a change whose preview a person has just approved.
    pub(crate) fn authorize_approved(&self, request: Request) -> Result<Permit> {
        match self.principal() {
            Some(principal) => self.keep_to(principal.authorize_approved(request)),
            None => self.authorize_relayed(request, Some("the user, with the whole change"), false),
        }
    }

    /// As [`authorize`](Self::authorize), for a tool of another server, which may be `read_only`.
    /// Where no rule matches, `allowed_by` names what allows the request without asking.
    pub fn authorize_relayed(&self, request: Request, allowed_by: Option<&str>, read_only: bool) -> Result<Permit> {
        let mut request = self.complete(request);
        let ruling = self.ruling_of_rules(&request).unwrap_or_else(|verdict| match (allowed_by, &verdict.by) {
            (Some(by), Decider::Default) => {
                Ruling { by: by.into(), outcome: Ok(Permit::new(verdict.grants, verdict.restrictions)) }
            }
            _ => self.ask(&mut request, verdict, None),
        });
        self.conclude(request, ruling, read_only)
    }

    /// Records that `by` denies `request`, whatever the rules say, and returns the denial.
    pub fn refuse(&self, request: Request, by: &str, why: &str) -> Error {
        self.conclude(self.complete(request), Ruling::denial(by.into(), Some(why)), true).expect_err("it is a denial")
    }

    fn ask(&self, request: &mut Request, verdict: Box<Verdict>, preview: Option<Previewer>) -> Ruling {
        match self.delegate().map(|delegate| delegate.details()) {
            Some(Ok(details)) => request.details = details,
            Some(Err(cause)) => return Ruling::unchecked("the request could not be shown", &cause),
            None => {}
        }
        self.server.asking.decide(self, request, verdict, preview)
    }

    fn complete(&self, mut request: Request) -> Request {
        if request.tool.is_empty() {
            request.tool = self.tool_name().into();
        }
        if let Some(user) = &self.caller.user {
            request.dimensions.push(Dimension::this_or_any("user", "User", user, "this user", "all users"));
        }
        request
    }

    fn conclude(&self, request: Request, ruling: Ruling, read_only: bool) -> Result<Permit> {
        let checked = Checked { request, by: ruling.by };
        let permit = ruling.outcome.inspect_err(|_| {
            if lock(&self.state).input_required.is_none() {
                self.server.record_or_warn(self.caller, &checked, ["deny", "denied"], &[]);
            }
        })?;
        if self.cancel.is_cancelled() {
            self.server.record_or_warn(self.caller, &checked, ["allow", "cancelled"], &[]);
            bail!("the call was cancelled");
        }
        if !read_only {
            self.server.record(self.caller, &checked, ["allow", "started"], &[]).context(|| "nothing was done")?;
        }
        lock(&self.state).checks.push(checked);
        Ok(permit)
    }

    /// What the rules decide, or else their verdict that a person must.
    pub(super) fn ruling_of_rules(&self, request: &Request) -> Result<Ruling, Box<Verdict>> {
        let policy = &self.server.policy;
        let checked = match self.delegate().map(|delegate| (delegate, policy.saved())) {
            Some((delegate, Ok(saved))) => match delegation::follow_links(&*delegate, &saved, request) {
                Ok(resolve) => policy.check_resolved(&saved, request, &resolve),
                Err(cause) => return Ok(Ruling::unchecked("the paths could not be checked", &cause)),
            },
            Some((_, Err(fault))) => Err(fault),
            None => policy.check(request),
        };
        let verdict = match checked {
            Ok(verdict) => verdict,
            Err(fault) => {
                let why = format!("{fault}. Every call is denied until the owner mends the rule file");
                return Ok(Ruling::denial("an invalid rule file".into(), Some(&why)));
            }
        };
        let by = policy.describe(&verdict.by);
        match verdict.decision {
            Decision::Allow => Ok(Ruling { by, outcome: Ok(Permit::new(verdict.grants, verdict.restrictions)) }),
            Decision::Deny => Ok(Ruling::denial(by, verdict.message.as_deref().filter(|message| !message.is_empty()))),
            Decision::Ask => Err(Box::new(verdict)),
        }
    }

    /// For work that goes on after this call, under the permits that it has by now.
    pub fn sequel(&self) -> Sequel {
        if let Some(principal) = self.principal() {
            return principal.sequel();
        }
        let (server, caller, checks) =
            (Arc::clone(&self.session.server), self.caller.clone(), lock(&self.state).checks.clone());
        Box::new(move |outcome, notes| {
            checks.iter().for_each(|checked| server.record_or_warn(&caller, checked, ["allow", outcome], notes));
        })
    }

    /// Records how the allowed requests of this call ended.
    pub(super) fn record_outcome(&self, outcome: &str) {
        let (checks, notes) = {
            let mut state = lock(&self.state);
            (mem::take(&mut state.checks), mem::take(&mut state.notes))
        };
        for checked in &checks {
            self.server.record_or_warn(self.caller, checked, ["allow", outcome], &notes);
        }
    }
}

impl Server {
    fn record_or_warn(&self, caller: &Caller, checked: &Checked, ending: [&str; 2], notes: &[String]) {
        if let Err(error) = self.record(caller, checked, ending, notes) {
            self.log.warn(error);
        }
    }

    fn record(
        &self,
        caller: &Caller,
        checked: &Checked,
        [decision, outcome]: [&str; 2],
        notes: &[String],
    ) -> Result<()> {
        let (Some(trail), Checked { request, by }) = (&self.audit, checked) else { return Ok(()) };
        trail.append(&Record {
            program: &self.program,
            instance: &self.instance,
            user: caller.user.as_deref(),
            address: caller.address.as_deref(),
            request_id: caller.request_id.as_deref(),
            tool: &request.tool,
            action: &request.action,
            grants: &request.grants,
            decision,
            decided_by: by,
            outcome,
            host: request.remote_host(),
            workdir: request.dimension("workdir"),
            paths: &request.paths,
            command: &request.command,
            notes,
        })
    }
}
