//! Carries one tool call to the document that it was allowed for, and waits for a value or a navigation.
//!
//! Invariant: nothing is sent without a permit, nor to any document but the one that was described to get it.
//! A tab that can wait for `proceed` never starts an action after its call has timed out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tabs::{Place, Tab, Tabs};
use crate::error::{Error, Result};
use crate::peers::{Failure, Pending};
use crate::policy::Request;
use crate::server::{Between, Call};
use crate::text::escape;

/// Declares a tool with the arguments that name a tab, and gives it the method `aim`.
macro_rules! tab_tool {
    ($(#[doc = $doc:literal])+ $tool:literal ($hints:expr) => struct $name:ident { $($fields:tt)* }) => {
        $crate::server::tool! {
            $(#[doc = $doc])+
            $tool ($hints) => pub struct $name {
                /// The tab, from tabs.
                target: String,
                $($fields)*
                /// Fail unless the tab still has this revision.
                revision: Option<$crate::server::Between<1>>,
                /// Fail unless the tab still has this document.
                instance_id: Option<String>,
                /// Why, for the owner.
                reason: Option<String>,
            }
        }

        impl $name {
            fn aim<'a>(&self, browser: &'a Browser, call: &'a Call<'a>) -> Result<Aim<'a>> {
                let expected = (self.revision.map(|revision| revision.0), self.instance_id.as_deref());
                Aim::new(&browser.tabs, call, &self.target, expected, self.reason.clone())
            }
        }
    };
}
pub(super) use tab_tool;

/// Seconds to wait for a tab.
pub type Timeout = Option<Between<1, 600>>;

/// What a tab says about an open call. The registry of peers carries it as JSON.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// It waits for `proceed`.
    Ready,
    /// It has begun to load another document, and perhaps to leave its `origin`.
    Leaving { origin: bool },
    /// Its address has changed within the document.
    Navigated,
    /// The result.
    Value(Value, Option<Cut>),
}

/// Says that a value is only the start of a text, or of the real value's JSON.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cut {
    pub is_json: bool,
    /// The size of the whole.
    pub bytes: usize,
}

/// A call that has found its document, and has no permit yet.
pub struct Aim<'a> {
    pub tab: Arc<Tab>,
    pub call: &'a Call<'a>,
    tabs: &'a Tabs,
    revision: u64,
    reason: Option<String>,
}

/// A call that may go to its document.
pub struct Allowed<'a>(Aim<'a>);

/// A call on the wire.
struct Exchange<'a> {
    aim: &'a Aim<'a>,
    pending: Pending<'a>,
    limit: Duration,
    deadline: Instant,
}

impl<'a> Aim<'a> {
    pub fn new(
        tabs: &'a Tabs,
        call: &'a Call<'a>,
        target: &str,
        (expected_revision, expected_instance): (Option<u64>, Option<&str>),
        reason: Option<String>,
    ) -> Result<Self> {
        let (tab, revision) = tabs.get(target)?;
        let next = "nothing was sent. Read the page again, and pass what that gives";
        if let Some(expected) = expected_revision.filter(|expected| *expected != revision) {
            bail!("the tab has loaded another document: its revision is {revision}, not {expected}; {next}");
        }
        if expected_instance.is_some_and(|expected| expected != tab.instance) {
            bail!("the tab has loaded another document, with another instance_id; {next}");
        }
        Ok(Self { tab, call, tabs, revision, reason })
    }

    /// Gets the permit for `request`, whose `reason` says what would be done.
    pub fn authorize(mut self, mut request: Request) -> Result<Allowed<'a>> {
        request.facts.insert(0, (Request::OPERATION.into(), request.reason.clone()));
        if let Some(reason) = &self.reason {
            request.reason = format!("{reason}\n{}", request.reason);
        }
        let _permit = self.call.authorize(request)?;
        self.call.note(format!("tab {} at {}", self.tab.name, self.tab.state.origin));
        // A prompt takes time, in which the same document may have connected anew.
        let (tab, revision) = self.tabs.get(&self.tab.name)?;
        if revision != self.revision || tab.instance != self.tab.instance || tab.state.origin != self.tab.state.origin {
            bail!("the tab loaded another document while permission was asked, so nothing was sent; read it again");
        }
        self.tab = tab;
        Ok(Allowed(self))
    }
}

impl Allowed<'_> {
    pub fn tab(&self) -> &Tab {
        &self.0.tab
    }

    pub fn revision(&self) -> u64 {
        self.0.revision
    }

    /// Makes a call that changes nothing.
    pub fn query(&self, method: &str, parameters: Value) -> Result<(Value, Option<Cut>)> {
        self.begin(method, parameters, None, false)?.value()
    }

    /// Makes a call that may change something.
    pub fn act(&self, method: &str, parameters: Value, timeout: Timeout) -> Result<(Value, Option<Cut>)> {
        self.begin(method, parameters, timeout, self.tab().state.has_controls())?.value()
    }

    /// Makes a call, and waits for a navigation if one `is_expected` or starts. Returns what became of the tab.
    pub fn follow(&self, method: &str, parameters: Value, timeout: Timeout, mut is_expected: bool) -> Result<Value> {
        let (exchange, Aim { tab, tabs, call, revision, .. }) =
            (self.begin(method, parameters, timeout, true)?, &self.0);
        let mut leaves_origin = false;
        let failure = loop {
            match exchange.next() {
                Ok(Answer::Navigated) => return Ok(arrival("same-document", tab, *revision)),
                Ok(Answer::Value(..)) if !is_expected => return Ok(arrival("none", tab, *revision)),
                Ok(Answer::Leaving { origin }) => (is_expected, leaves_origin) = (true, origin),
                Ok(_) => {}
                Err(failure) => break failure,
            }
        };
        let next = match failure {
            Failure::Disconnected(_) if leaves_origin => return Ok(departure()),
            Failure::Disconnected(_) if is_expected => {
                tabs.peers.wait_for(&tab.name, exchange.deadline, call.cancel(), |next| next.instance != tab.instance)
            }
            Failure::TimedOut if is_expected => Err(failure),
            failure => return Err(exchange.explain(failure)),
        };
        match next {
            Ok(next) => {
                Ok(tabs.revision(&next).map_or_else(departure, |revision| arrival("document", &next, revision)))
            }
            Err(Failure::TimedOut) => {
                let mut result = arrival("timeout", tab, *revision);
                result["note"] =
                    "No new page connected in time. It may be slow, a download or at another origin.".into();
                Ok(result)
            }
            Err(failure) => Err(exchange.explain(failure)),
        }
    }

    fn begin(
        &self,
        method: &str,
        parameters: Value,
        timeout: Timeout,
        waits_for_proceed: bool,
    ) -> Result<Exchange<'_>> {
        let aim = &self.0;
        let limit = timeout.map_or(aim.tabs.peers.timeout, |seconds| Duration::from_secs(seconds.0));
        let pending = aim.tab.begin(|id| json!(["call", id, method, parameters]));
        let pending = pending.map_err(|failure| error!("nothing was sent to the tab: {failure}"))?;
        let exchange = Exchange { aim, pending, limit, deadline: Instant::now() + limit };
        if waits_for_proceed {
            exchange.proceed()?;
        }
        Ok(exchange)
    }
}

impl Exchange<'_> {
    fn proceed(&self) -> Result<()> {
        let sent = match self.next() {
            Ok(Answer::Ready) if self.aim.call.cancel().is_cancelled() => Err(Failure::Cancelled),
            Ok(Answer::Ready) if self.aim.tab.state.has_controls() => {
                let left = self.deadline.saturating_duration_since(Instant::now());
                self.pending.send(&json!(["proceed", self.pending.id, left.as_millis() as u64]))
            }
            Ok(Answer::Ready) => self.pending.send(&json!(["proceed", self.pending.id])),
            Ok(_) => bail!("the tab answered before it was told to proceed; reload it"),
            Err(failure) => Err(failure),
        };
        sent.map_err(|failure| match failure {
            Failure::TimedOut => error!(
                "timed out after {} s, and nothing was done: the tab is busy, asleep or showing a dialog; \
                 ask the user to look at it",
                self.limit.as_secs()
            ),
            Failure::Disconnected(why) => error!("the tab disconnected, and nothing was done: {why}; call tabs"),
            failure => self.explain(failure),
        })
    }

    fn value(&self) -> Result<(Value, Option<Cut>)> {
        loop {
            if let Answer::Value(value, cut) = self.next().map_err(|failure| self.explain(failure))? {
                return Ok((value, cut));
            }
        }
    }

    fn next(&self) -> Result<Answer, Failure> {
        let answer = self.pending.wait(self.deadline, self.aim.call.cancel());
        if let Err(Failure::TimedOut | Failure::Cancelled) = answer {
            let _ = self.aim.tab.send(&json!(["cancel", self.pending.id]));
        }
        answer.map(|packed| serde_json::from_value(packed).expect("the connection made it from an Answer"))
    }

    fn explain(&self, failure: Failure) -> Error {
        match failure {
            Failure::Refused(text) => Error::new(escape::block(&text)),
            Failure::TimedOut => error!(
                "timed out after {} s: the tab is busy, asleep or showing a dialog, or the code has not ended. \
                 What has begun is not stopped, so look at the page before you repeat it",
                self.limit.as_secs()
            )
            .in_doubt(true),
            Failure::Disconnected(why) => error!(
                "the tab disconnected during the call: {why}. What had begun may have had its effect; call tabs, \
                 and pass navigate if the call is meant to leave the page"
            )
            .in_doubt(true),
            failure => Error::new(failure.to_string()),
        }
    }
}

fn arrival(navigation: &str, tab: &Tab, revision: u64) -> Value {
    let Place { url, title } = tab.state.place();
    json!({"navigation": navigation, "revision": revision, "url": url, "origin": tab.state.origin, "title": title})
}

fn departure() -> Value {
    let note = "The tab has gone to another origin. It is not exposed until the user allows it again.";
    json!({"navigation": "other-origin", "note": note})
}
