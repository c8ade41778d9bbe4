//! Automatic rules, from `--auto-allow`, `--auto-deny` and `auto-rule.*`.

use super::{Decision, Grants, Hosts, Request, Vocabulary};
use crate::config::Settings;
use crate::config::options::Args;
use crate::error::{Context, Result};
use crate::text::escape;

/// `TOOL[,ACTION[,GRANT]]` with its decision. A field that is unset matches everything.
#[derive(Debug, Clone)]
pub struct AutoRule {
    /// Allow or deny.
    pub decision: Decision,
    /// The option or setting that made it.
    pub origin: String,
    /// With `-` for `_`.
    pub tool: Option<String>,
    action: Option<String>,
    grant_closure: Option<Grants>,
}

impl AutoRule {
    /// Those of the command line in their order, then those of the settings in key order.
    pub fn all(args: &Args, settings: &Settings, vocabulary: &Vocabulary) -> Result<Vec<Self>> {
        let mut rules = Vec::new();
        for (option, spec) in args.in_order() {
            if let Some(word @ ("allow" | "deny")) = option.strip_prefix("auto-") {
                let origin = format!("--{option} {}", escape::line(spec));
                rules.push(Self::parse(word, spec, origin.clone(), vocabulary).context(|| origin)?);
            }
        }
        for (_, setting) in settings.family("auto-rule").filter(|(_, setting)| !setting.value.is_empty()) {
            let (word, spec) = setting.value.split_once(char::is_whitespace).unwrap_or((&setting.value, ""));
            let origin = format!("{} ({})", setting.key, setting.origin);
            rules.push(Self::parse(word, spec.trim(), origin, vocabulary).map_err(|why| setting.invalid(why))?);
        }
        Ok(rules)
    }

    pub(super) fn parse(word: &str, spec: &str, origin: String, vocabulary: &Vocabulary) -> Result<Self> {
        let decision = Decision::parse(word).ok().filter(|decision| *decision != Decision::Ask);
        let decision = decision.ok_or_else(|| error!("start with allow or deny"))?;
        let fields: Vec<_> = spec.split(',').collect();
        let is_bad = |field: &&str| {
            let is_partial = field.contains('*') && *field != "*" && Hosts::of_grant(field).is_none();
            field.is_empty() || field.contains(char::is_whitespace) || is_partial
        };
        if fields.len() > 3 || fields.iter().any(is_bad) {
            bail!("write TOOL[,ACTION[,GRANT]] without spaces, each field a whole name or *");
        }
        let field = |index: usize| fields.get(index).copied().filter(|field| *field != "*");
        Ok(Self {
            decision,
            origin,
            tool: field(0).map(|tool| tool.replace('_', "-")),
            action: field(1).map(|action| vocabulary.action(action)).transpose()?,
            grant_closure: field(2)
                .map(|name| vocabulary.grants([name]))
                .transpose()?
                .map(|it| vocabulary.closure(&it)),
        })
    }

    /// `closure` is that of the request's grants.
    pub(super) fn matches(&self, request: &Request, closure: &Grants) -> bool {
        let grants_match = |own: &Grants| match self.decision {
            Decision::Allow => closure.is_subset(own),
            _ => own.denies(closure),
        };
        self.tool.as_ref().is_none_or(|tool| *tool == request.tool.replace('_', "-"))
            && self.action.as_ref().is_none_or(|action| *action == request.action)
            && self.grant_closure.as_ref().is_none_or(grants_match)
    }
}
