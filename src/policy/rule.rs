//! The syntax of a rule file.
//!
//! Invariant: a rule that could not do what it says makes the file invalid; nothing is skipped in silence.
//! The exception is a denied or asked `subject` that is no command to us, which holds for every subject instead.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Grants, Matcher, Vocabulary};
use crate::config::{ini, paths};
use crate::error::{Context, Result};
use crate::text::{escape, names};

const KEYS: [&str; 7] = ["decision", "action", "match.NAME", "sandbox-grants", "path", "message", "expires"];

/// What a rule says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// Go ahead.
    Allow,
    /// Refuse.
    Deny,
    /// Leave it to a person.
    Ask,
}

impl Decision {
    /// As written in a rule.
    pub fn word(self) -> &'static str {
        ["allow", "deny", "ask"][self as usize]
    }

    pub(super) fn parse(word: &str) -> Result<Self> {
        let found = [Self::Allow, Self::Deny, Self::Ask].into_iter().find(|it| it.word().eq_ignore_ascii_case(word));
        found.ok_or_else(|| error!("write allow, deny or ask, not \"{}\"", escape::shortened(word, 60)))
    }
}

/// One valid `[rule]` section.
#[derive(Debug, Clone)]
pub struct Rule {
    /// From its header to its last key.
    pub lines: RangeInclusive<usize>,
    /// What it says.
    pub decision: Decision,
    /// The actions that it is about.
    pub action: Matcher,
    /// A request must have each of these dimensions and pass its test.
    pub dimensions: BTreeMap<String, Matcher>,
    /// The closure of `sandbox-grants`.
    pub grants: Option<Grants>,
    /// The file or subtree that a denial is about.
    pub path: Option<PathBuf>,
    /// Returned with a denial.
    pub message: Option<String>,
    /// The Unix second from which it is ignored.
    pub expires: Option<u64>,
    /// Why it holds for every subject and not for the one written, with the file and line.
    pub widened: Option<String>,
}

impl Rule {
    /// The longest `message`, in characters.
    pub const MAX_MESSAGE: usize = 2048;

    /// Reads a rule file. `file` is for messages.
    pub fn parse_all(text: &str, file: &Path, vocabulary: &Vocabulary) -> Result<Vec<Self>> {
        ini::parse(text, file)?.iter().map(|section| Self::parse(section, file, vocabulary)).collect()
    }

    /// Whether it still counts at the Unix second `now`.
    pub fn is_live(&self, now: u64) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    /// Reads one section.
    pub fn parse(section: &ini::Section, file: &Path, vocabulary: &Vocabulary) -> Result<Self> {
        let place = |line| format!("{}:{line}", file.display());
        if !section.name.eq_ignore_ascii_case("rule") {
            bail!("{}: each rule must start with the line [rule]", place(section.line));
        }
        let mut rule = Self {
            lines: section.line..=section.last_line(),
            decision: Decision::Ask,
            action: Matcher::Any,
            dimensions: BTreeMap::new(),
            grants: None,
            path: None,
            message: None,
            expires: None,
            widened: None,
        };
        let mut seen = BTreeMap::new();
        for entry in &section.entries {
            let key = entry.key.to_ascii_lowercase();
            let read = rule.read(&key, entry.value, vocabulary);
            read.context(|| format!("{}: {}", place(entry.line), escape::shortened(entry.key, 60)))?;
            // Two rules that lost the header between them would otherwise become the second alone.
            if seen.insert(key, entry.value).is_some_and(|earlier| earlier != entry.value) {
                bail!("{}: {} is set twice; is a [rule] line missing above?", place(entry.line), entry.key);
            }
        }
        let is_allow = rule.decision == Decision::Allow;
        let required = ["decision", "action"].into_iter().chain(is_allow.then_some("sandbox-grants"));
        if let Some(key) = required.into_iter().find(|key| !seen.contains_key(*key)) {
            bail!("{}: this rule needs a line {key}=", place(section.line));
        }
        if rule.decision != Decision::Deny && (rule.path.is_some() || rule.message.is_some()) {
            bail!("{}: only a deny rule can have a path or a message", place(section.line));
        }
        // A rule that fits nothing would let a later allowance through.
        for entry in &section.entries {
            let (key, at) = (entry.key.to_ascii_lowercase(), || format!("{}: {}", place(entry.line), entry.key));
            ini::check_bare(must_be_bare(&key, entry.value, is_allow)).context(at)?;
            let Some(dimension) = key.strip_prefix("match.").filter(|_| !is_allow) else { continue };
            match vocabulary.check_reach(&rule, dimension) {
                // AnyEvent::MCP saved commands in a form that it does not document. Its other rules must still work.
                Err(advice) if dimension == "subject" => {
                    rule.widen(format!("{} fits no command, so the rule holds for all; {advice}", at()));
                }
                checked => checked.context(at)?,
            }
        }
        Ok(rule)
    }

    fn widen(&mut self, why: String) {
        self.dimensions.insert("subject".into(), Matcher::Any);
        if self.decision == Decision::Deny {
            // Its own message is about one command.
            self.message = Some(why.clone());
        }
        self.widened = Some(why);
    }

    fn read(&mut self, key: &str, value: &str, vocabulary: &Vocabulary) -> Result<()> {
        let is_literal = !value.starts_with('^');
        match key {
            "decision" => self.decision = Decision::parse(value)?,
            "action" | "match.workdir" if value == "*" => bail!("write ^ to match everything"),
            "action" if is_literal => self.action = Matcher::Exact(vocabulary.action(value)?),
            "action" => self.action = Matcher::parse(value)?,
            "sandbox-grants" => self.grants = Some(vocabulary.closure(&vocabulary.parse_grants(value)?)),
            "path" => self.path = Some(absolute(value)?),
            "message" if value.chars().count() > Self::MAX_MESSAGE => {
                bail!("it is longer than {} characters", Self::MAX_MESSAGE)
            }
            "message" => self.message = Some(value.into()),
            "expires" => {
                let seconds = value.parse().ok().filter(|_| value.bytes().all(|byte| byte.is_ascii_digit()));
                self.expires = Some(seconds.ok_or_else(|| error!("write Unix seconds, as `date +%s` prints them"))?);
            }
            "match.workdir" if is_literal => {
                self.dimensions.insert("workdir".into(), Matcher::Exact(absolute(value)?.display().to_string()));
            }
            _ => match key.strip_prefix("match.") {
                Some(name) => {
                    vocabulary.dimension(name)?;
                    let matcher = match is_literal {
                        true => Matcher::Exact(vocabulary.literal(name, value)?),
                        false => Matcher::parse(value)?,
                    };
                    self.dimensions.insert(name.into(), matcher);
                }
                None if vocabulary.dimensions.contains(&key) => bail!("unknown key; did you mean match.{key}?"),
                None => bail!("unknown key; {}", names::suggest(key, KEYS)),
            },
        }
        Ok(())
    }
}

/// Ends a path that really holds what looks like a comment.
const PATH_END: &str = "/.";

/// The part of a value in which quotes or a comment can only be a slip.
fn must_be_bare<'a>(key: &str, value: &'a str, is_allow: bool) -> &'a str {
    match key {
        "action" => value,
        _ if is_allow || value.ends_with(PATH_END) => "",
        // These hold JSON strings, within which anything may stand.
        "match.subject" | "match.code" | "match.tab" => match value.rfind('"') {
            Some(_) if value.matches('"').count() % 2 == 1 => "",
            Some(last) if last + 1 == value.len() => "",
            last => &value[last.unwrap_or(0)..],
        },
        _ if key == "path" || key.starts_with("match.") => value,
        _ => "",
    }
}

fn absolute(value: &str) -> Result<PathBuf> {
    if !value.starts_with('/') {
        bail!("write an absolute path, without quotes or ~, not {}", escape::shortened(value, 200));
    }
    Ok(paths::normalise(Path::new(value)))
}

/// The keys and values of a rule that is not in a file yet. It displays as a section, sorted by key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleText(pub BTreeMap<String, String>);

impl RuleText {
    /// A rule with its two required keys.
    pub fn new(decision: Decision, action: &str) -> Self {
        Self(BTreeMap::from([("decision".into(), decision.word().into()), ("action".into(), action.into())]))
    }

    /// Sets a key.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }
}

impl Display for RuleText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "[rule]")?;
        self.0.iter().try_for_each(|(key, value)| {
            let end = if key == "path" && ini::check_bare(value).is_err() { PATH_END } else { "" };
            writeln!(f, "{key}={value}{end}")
        })
    }
}
