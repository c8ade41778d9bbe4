//! Puts what the rules leave open to a person.

use super::authorize::Ruling;
use super::{Call, Previewer, Startup};
use crate::config::options::Opt;
use crate::error::Result;
use crate::policy::{Decider, Request, Verdict};

/// The options of a server that asks.
pub const OPTIONS: &[Opt] = &[Opt::value("ask", "MODE", "Where to ask when no rule decides.").choices(&["none"])];

/// The environment variables that asking reads.
pub const ENVIRONMENT: &[(&str, &str)] = &[];

/// How this server asks.
pub struct Asking;

impl Asking {
    pub(super) fn new(_startup: &Startup) -> Result<Self> {
        Ok(Self)
    }

    /// The way of asking that is in use.
    pub fn describe(&self) -> String {
        "none".into()
    }

    pub(super) fn decide(&self, call: &Call, request: &Request, verdict: Box<Verdict>, _: Option<Previewer>) -> Ruling {
        let policy = &call.server.policy;
        let place = match verdict.by {
            Decider::Rule(line) => format!("{}, above line {line}", policy.file().display()),
            _ => policy.file().display().to_string(),
        };
        let rule = request.allowing_rule();
        let text = error!(
            "Permission denied: no rule allows this, and nobody was asked. The owner can allow it with this rule in {place}:\n{rule}"
        );
        Ruling { by: "nobody".into(), outcome: Err(text) }
    }
}
