//! Joins the ways of asking to a call: for its permission, for a question, and for a broker's child.
//!
//! Invariant: a call that nobody could answer is left pending under an ID, unless the mode is `none`.
//! A decline never leads to a second kind of prompt.

mod client;
mod continuation;
mod permission;
mod question;

pub(super) use continuation::Replay;

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::brokered::ALIAS_VARIABLE;
use super::{Call, Startup};
use crate::ask::client::Elicited;
use crate::ask::mode::{FORM_HELPER_VARIABLE, MODE_VARIABLE, PERMISSION_HELPER_VARIABLE};
use crate::ask::queue::{Conclusion, Key, LIFETIME, Queue, Settled, Subject};
use crate::ask::{Asker, Inquiry, Mode, Outcome};
use crate::config::options::Opt;
use crate::error::Result;
use crate::policy::Policy;
use crate::protocol::meta;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::text::escape;
use continuation::Continuations;

/// The options of a server that asks.
pub const OPTIONS: &[Opt] = &[Opt::value(
    "ask",
    "MODE",
    "Where to ask. helper (the default): YAD, else the terminal. tty, yad: only there. mcp: in the client's forms. \
     auto: there if it has any, else as helper. queue: wait for anyevent-mcp approve. none: deny.",
)
.choices(Mode::NAMES)];

/// The environment variables that asking reads.
pub const ENVIRONMENT: &[(&str, &str)] = &[
    (MODE_VARIABLE, "The default of --ask."),
    (PERMISSION_HELPER_VARIABLE, "A program to run in place of anyevent-mcp-askpermission."),
    (FORM_HELPER_VARIABLE, "A program to run in place of anyevent-mcp-form-elicitation."),
    (ALIAS_VARIABLE, "The prefix under a broker, which prompts show."),
];

/// How this server asks.
pub struct Asking {
    asker: Asker,
    continuations: Continuations,
}

impl Asking {
    pub(super) fn new(startup: &Startup, policy: Arc<Policy>) -> Result<Self> {
        let mode = Mode::choose(startup.args.value("ask"))?;
        let server = format!("{}/{}", startup.program, startup.instance);
        let asker = Asker::new(mode, Queue::new(&startup.dirs), server, policy);
        Ok(Self { asker, continuations: Continuations::default() })
    }

    /// The way of asking that is in use.
    pub fn describe(&self) -> String {
        let mode = self.asker.mode();
        match mode.replacement(PERMISSION_HELPER_VARIABLE) {
            Some(helper) => format!("{} ({})", mode.name(), escape::line(&helper.to_string_lossy())),
            None => mode.name().into(),
        }
    }

    /// Where it asks.
    pub fn mode(&self) -> Mode {
        self.asker.mode()
    }

    /// Whether the forms of `call` go to its client.
    pub fn asks_client(&self, call: &Call) -> bool {
        matches!(self.mode(), Mode::Mcp | Mode::Auto) && call.client.has_forms()
    }

    /// Takes `subject` to the owner in the way of the mode. `key` stands for the call.
    /// Returns nothing if the client dismissed a permission prompt.
    fn consult(
        &self,
        call: &Call,
        cancel: &Cancel,
        subject: Subject,
        key: Key,
        elicit: impl FnOnce() -> Result<Elicited<Outcome>>,
    ) -> Result<Option<Outcome>> {
        if let Some(settled) = self.asker.collect(&key)? {
            return Ok(Some(Outcome::Settled(settled)));
        }
        let trouble = match self.asks_client(call).then(elicit).transpose()? {
            Some(Elicited::Answered(outcome)) => return Ok(Some(outcome)),
            Some(Elicited::Dismissed) => return Ok(None),
            Some(Elicited::Unasked(cause)) => cause,
            None => "this client has no forms".into(),
        };
        if cancel.is_cancelled() {
            bail!("the call was cancelled");
        }
        let started = Instant::now();
        let report = |id: &str| {
            let waiting = format!("Waiting for the owner's answer to {id}");
            call.progress(started.elapsed().as_secs_f64(), None, &waiting);
        };
        let (user, deadline) = (call.caller.user.as_deref(), call.deadline());
        let inquiry = Inquiry { subject: subject.into(), key, user, cancel, deadline, report: &report };
        Ok(Some(match self.mode() {
            Mode::Mcp => self.asker.post(&inquiry, format!("MCP form elicitation is unavailable: {trouble}"))?,
            _ => self.asker.ask(&inquiry)?,
        }))
    }
}

/// The key of `call`, as far as it asks about `matter`.
fn key_of(call: &Call, matter: Value) -> Result<Key> {
    let mut arguments = call.decoded_arguments()?;
    // A workdir has several names. The matter holds its path.
    if matter["workdir"].is_string() {
        arguments.remove("workdir");
    }
    let (profile, rule_file) = (&call.server.profile, call.server.policy.file().to_string_lossy());
    Ok(Key::of(json!([profile, rule_file, call.caller.user, call.tool_name(), arguments, matter])))
}

fn in_client(conclusion: Conclusion) -> Outcome {
    Outcome::Settled(Settled { via: Some("the client's form".into()), conclusion })
}

/// Tells a model why there is no answer yet, and how to get one with the owner's `command`.
fn still_pending(call: &Call, id: &str, trouble: Option<&str>, command: &str) -> String {
    if lock(&call.state).pending_id.replace(id.into()).is_none() {
        call.annotate(meta::PENDING, &id.into());
    }
    let why = match trouble {
        Some(trouble) => format!("nobody could be asked ({trouble})"),
        None => format!("nobody answered within {} s", call.server.call_wait.as_secs()),
    };
    let has_dialog = trouble.is_none() && call.server.asking.mode() != Mode::Queue;
    format!(
        "{why}. It is pending as {id} for up to {} minutes. Ask the owner to {}run `anyevent-mcp {command} {id}` in a \
         terminal of their own, then repeat this call unchanged.",
        LIFETIME.as_secs() / 60,
        if has_dialog { "answer the open prompt or to " } else { "" },
    )
}
