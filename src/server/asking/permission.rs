//! Puts a request that the rules leave open to a person.
//!
//! Invariant: a permit never exceeds the request, the rules have the last word, and a preview never goes to the client.

use std::env;

use serde_json::json;

use super::client::CallClient;
use super::{ALIAS_VARIABLE, Asking, in_client, key_of, still_pending};
use crate::ask::client::Elicited;
use crate::ask::permission::{Answer, Prompt};
use crate::ask::queue::{Conclusion, Settled, Subject};
use crate::ask::{Mode, Outcome};
use crate::error::Result;
use crate::policy::{Decider, Grants, Permit, Request, Verdict};
use crate::server::authorize::Ruling;
use crate::server::{Call, Preview, Previewer};
use crate::sys::lock;

const USER: &str = "the user";

/// The grant that stands for a command's timeout, which no sandbox takes away.
const UNCONFINED_GRANT: &str = "long-running";

impl Asking {
    pub(in crate::server) fn decide(
        &self,
        call: &Call,
        request: &Request,
        verdict: Box<Verdict>,
        preview: Option<Previewer>,
    ) -> Ruling {
        if self.mode() == Mode::None {
            return undecided(not_asked(call, request, &verdict));
        }
        match self.ask_permission(call, request, &verdict, preview) {
            Ok(Some(Outcome::Settled(settled))) => rule_on(call, request, settled),
            Ok(Some(Outcome::Overtaken)) => {
                call.ruling_of_rules(request).unwrap_or_else(|_| undecided("the rules changed meanwhile; call again"))
            }
            Ok(Some(Outcome::Pending { id, trouble })) => {
                undecided(still_pending(call, &id, trouble.as_deref(), "approve"))
            }
            Ok(None) => Ruling::denial(
                format!("{USER}, through the client's form"),
                Some("the form was dismissed. If the client showed none, the owner can use --ask helper instead"),
            ),
            Err(cause) => undecided(format!("nobody decided. {cause}")),
        }
    }

    fn ask_permission(
        &self,
        call: &Call,
        request: &Request,
        verdict: &Verdict,
        preview: Option<Previewer>,
    ) -> Result<Option<Outcome>> {
        let policy = &call.server.policy;
        let mut prompt = Prompt::new(self.asker.server(), request, policy, verdict)?;
        prompt.multibroker_alias = env::var(ALIAS_VARIABLE).ok().filter(|alias| !alias.is_empty());
        let mut preview = preview.map_or(Ok(Preview::default()), |preview| preview(verdict));
        // A warning quotes no file, so every kind of prompt shows it.
        if let Ok(Preview { details, .. }) = &mut preview {
            prompt.facts.extend(details.iter().filter(|(label, _)| label == Request::WARNING).cloned());
            details.retain(|(label, _)| label != Request::WARNING);
        }
        let tested = Request { details: Vec::new(), reason: String::new(), ..request.clone() };
        let fingerprint = preview.as_ref().ok().map(|preview| &preview.fingerprint);
        let key =
            key_of(call, json!({"request": tested, "workdir": request.dimension("workdir"), "preview": fingerprint}))?;
        let subject = |prompt: Prompt| Subject::Permission {
            prompt: prompt.into(),
            request: tested.clone().into(),
            rule_file: policy.file().into(),
        };
        let shown = subject(with_preview(prompt.clone(), preview));
        let outcome = self.consult(call, call.cancel(), shown, key.clone(), || {
            let client = CallClient::new(call, &key)?;
            let _turn = client.wait_for_turn()?;
            if call.ruling_of_rules(request).is_ok() {
                return Ok(Elicited::Answered(Outcome::Overtaken));
            }
            let reply = prompt.elicit(&client)?;
            // A broker that has asked sends a decision, even for a closed window.
            if client.was_broker() && reply == Elicited::Dismissed {
                bail!("The broker runs with --ask none, and no rule in {} allows this", policy.file().display());
            }
            let settled = |conclusion| match client.was_broker() {
                true => Outcome::Settled(Settled { via: Some("the broker".into()), conclusion }),
                false => in_client(conclusion),
            };
            reply.try_map(|reply| self.asker.conclude(&subject(prompt), &json!(reply)).map(settled))
        })?;
        if let Some(Outcome::Settled(settled)) = &outcome {
            lock(&call.state).replay.approvals.push((key, settled.clone()));
        }
        Ok(outcome)
    }
}

impl Call<'_> {
    /// If a check has left this call pending, keeps the answers to its earlier checks for when it is repeated.
    /// Only for a tool that has changed nothing under them.
    pub fn keep_approvals(&self) {
        let Some(id) = self.pending_id() else { return };
        let approvals = std::mem::take(&mut lock(&self.state).replay.approvals);
        if let Err(cause) = self.server.asking.asker.keep_beside(&id, approvals) {
            self.server.log.warn(cause);
        }
    }
}

fn with_preview(mut prompt: Prompt, preview: Result<Preview>) -> Prompt {
    match preview {
        Ok(Preview { details, .. }) => {
            prompt.details.retain(|(label, _)| details.iter().all(|(other, _)| other != label));
            prompt.details.splice(..0, details);
        }
        Err(cause) => prompt.facts.push(("No preview".into(), cause.to_string())),
    }
    prompt
}

fn rule_on(call: &Call, request: &Request, Settled { via, conclusion }: Settled) -> Ruling {
    let by = via.map_or(USER.into(), |via| format!("{USER}, through {via}"));
    let answer = match conclusion {
        Conclusion::Permission(answer) => answer,
        Conclusion::Unsaved(cause) => {
            return Ruling::denial(by, Some(&format!("the rule could not be saved: {cause}")));
        }
        Conclusion::Response(_) => return undecided("the answer was to another question"),
    };
    let is_by_their_rule =
        |ruling: &Ruling| answer.rule.is_some() && ruling.outcome.is_ok() == answer.allowed.is_some();
    match (call.ruling_of_rules(request), &answer) {
        (Ok(ruling), _) if !is_by_their_rule(&ruling) => ruling,
        (_, Answer { allowed: None, message, .. }) => Ruling::denial(by, message.as_deref()),
        (Ok(ruling), _) => Ruling { by, ..ruling },
        (Err(verdict), Answer { allowed: Some(allowed), .. }) => {
            let allowed = call.server.policy.vocabulary().closure(&allowed.iter().collect());
            let (kept, withheld): (Vec<_>, Vec<_>) = verdict.grants.iter().partition(|grant| allowed.contains(grant));
            // A command may make do with less, if a sandbox holds it to that. Other tools ask for just what they need.
            let can_have_less = !request.command.is_empty()
                && !Request::is_unsandboxed(request.sandbox.as_deref())
                && !withheld.contains(&UNCONFINED_GRANT);
            if !withheld.is_empty() && !can_have_less {
                return Ruling::denial(by, Some(&format!("this call needs the grant {}", withheld.join(" and "))));
            }
            Ruling { by, outcome: Ok(Permit::new(Grants::from_iter(kept), verdict.restrictions)) }
        }
    }
}

fn undecided(why: impl std::fmt::Display) -> Ruling {
    Ruling { by: "nobody".into(), outcome: Err(error!("Permission denied: {why}")) }
}

fn not_asked(call: &Call, request: &Request, verdict: &Verdict) -> String {
    let file = call.server.policy.file().display();
    let place = match verdict.by {
        Decider::Rule(line) => format!("{file}, above line {line}"),
        _ => file.to_string(),
    };
    let rule = request.allowing_rule();
    format!("no rule allows this, and nobody was asked. The owner can allow it with this rule in {place}:\n{rule}")
}
