//! The owner's classification of pinned tools, in agentrt's format.
//!
//! Invariant: only the owner gives a class. A server's hints can refuse one, and never choose one.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value, json};

use super::Manifest;
use crate::config::json::{Document, Extra};
use crate::error::{Context, Result};
use crate::text::escape;

/// What a tool may do. It is the action of the permission check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Nothing changes.
    ReadOnly,
    /// Something changes on this machine.
    LocalMutation,
    /// Something changes elsewhere.
    RemoteMutation,
    /// Something is deleted or overwritten.
    Destructive,
    /// The blank that a template leaves.
    #[serde(rename = "")]
    Unclassified,
}

impl Class {
    /// As written in the file.
    pub fn name(self) -> &'static str {
        ["read_only", "local_mutation", "remote_mutation", "destructive", ""][self as usize]
    }

    /// The hint that speaks against this class. Without annotations, none does.
    pub(super) fn contradiction(self, annotations: &Value) -> Option<&'static str> {
        let is_read_only = annotations["readOnlyHint"] == true;
        match self {
            _ if annotations.is_null() || is_read_only => None,
            Self::ReadOnly => Some("the server does not mark it read-only"),
            Self::Destructive => None,
            _ => (annotations["destructiveHint"] == true).then_some("the server marks it destructive"),
        }
    }
}

/// What the owner says about one tool.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Its class.
    pub side_effect: Class,
    /// How long a call may take.
    #[serde(default, deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    /// Replaces its name after the prefix.
    pub rename: Option<String>,
    /// Replaces its description.
    pub description: Option<String>,
    /// Arguments that a call may not give.
    #[serde(default)]
    pub deny: Vec<String>,
    /// Arguments that every call gets, and none may give.
    #[serde(default)]
    pub fixed: Map<String, Value>,
    /// Use it although the server's hints contradict the class.
    #[serde(default)]
    pub allow_hint_mismatch: bool,
    /// A successful call completes an agent's run.
    #[serde(default)]
    pub terminal: bool,
}

impl Rule {
    /// The arguments that the model does not get to choose.
    pub fn withheld(&self) -> impl Iterator<Item = &String> {
        self.deny.iter().chain(self.fixed.keys())
    }
}

fn read<T: DeserializeOwned>(document: &Document, file: &Path) -> Result<T> {
    serde_json::from_str(document.unambiguous()?.unwrap_or("{}")).context(|| file.display())
}

/// The rules that give a class.
pub(super) fn parse(text: &str, file: &Path) -> Result<BTreeMap<String, Rule>> {
    let mut rules: BTreeMap<String, Rule> = read(&Document::parse(text, file)?, file)?;
    rules.retain(|_, rule| rule.side_effect != Class::Unclassified);
    Ok(rules)
}

/// The rules in `text`, with a blank for each pinned tool that has none, and no blank for another.
/// A text with comments is only added to.
pub fn template(text: &str, file: &Path, manifest: &Manifest) -> Result<String> {
    let document = Document::parse(text, file)?;
    let old: Map<String, Value> = read(&document, file)?;
    let (blank, mut rules) = (json!({"side_effect": ""}), old.clone());
    if document.extras().any(|(extra, _)| extra == Extra::Comment) {
        let mut missing = manifest.tools.keys().filter(|name| !old.contains_key(*name));
        return missing.try_fold(text.to_owned(), |text, name| Document::parse(&text, file)?.with(&[name], &blank));
    }
    rules.retain(|name, rule| *rule != blank || manifest.tools.contains_key(name));
    for name in manifest.tools.keys() {
        rules.entry(name).or_insert_with(|| blank.clone());
    }
    Ok(if rules == old && !text.is_empty() { text.into() } else { format!("{:#}\n", Value::from(rules)) })
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(from)?;
    let invalid =
        || format!("the timeout \"{}\" is not a time such as \"5s\" or \"1m30s\"", escape::shortened(&text, 40));
    parse_duration(&text).map(Some).ok_or_else(|| de::Error::custom(invalid()))
}

/// Go's spelling of a time.
fn parse_duration(mut text: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 7] =
        [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let mut seconds = 0.0;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, factor) = UNITS.into_iter().find(|(unit, _)| rest.starts_with(unit))?;
        seconds += number.parse::<f64>().ok()? * factor;
        text = &rest[unit.len()..];
    }
    (seconds > 0.0 && seconds <= 604_800.0).then(|| Duration::from_secs_f64(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_are_read_and_outlast_another_pin() {
        let (file, text) = (Path::new("f"), "\u{FEFF}{\r\n // Safe.\r\n \"a\": {\"side_effect\": \"read_only\"},\r\n}");
        let manifest = Manifest::of("s", &[json!({"name": "a"}), json!({"name": "b"})]).unwrap();
        let new = template(text, file, &manifest).unwrap();
        assert!(new.starts_with(text.trim_end_matches('}')) && new.contains("\"b\""), "{new}");
        assert_eq!(parse(&new, file).unwrap().keys().collect::<Vec<_>>(), ["a"]);
    }

    #[test]
    fn a_second_rule_for_a_tool_does_not_replace_the_first() {
        let text = r#"{"a": {"side_effect": "destructive"}, "a": {"side_effect": "read_only"}}"#;
        assert!(parse(text, Path::new("f")).unwrap_err().message().contains("given twice"));
    }

    #[test]
    fn times_are_read_as_go_writes_them() {
        let milliseconds = |text| parse_duration(text).map(|time| time.as_millis());
        assert_eq!(["5s", "1m30s", "250ms", "1.5h"].map(milliseconds), [5000, 90_000, 250, 5_400_000].map(Some));
        assert_eq!(["", "5", "s", "0s", "-1s", "5 s", "9999h"].map(milliseconds), [None; 7]);
    }
}
