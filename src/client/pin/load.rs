//! Compares what a server offers now with its pin and its rules.
//!
//! Invariant: a tool is registered only if it is pinned, unchanged and classified, and the model is shown no text
//! of the server's that the pin does not cover. Nothing here does I/O.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::{Class, Files, Manifest, Pinned, Rule, Texts, rules, schema};
use crate::error::Result;
use crate::protocol::meta;
use crate::server::reverse::is_alias;
use crate::text::escape;

/// What became of each tool. Names are the server's own.
#[derive(Debug, Default)]
pub struct Report {
    /// The only ones that can be called.
    pub registered: Vec<Registered>,
    /// Pinned and classified, with the reason against each.
    pub refused: BTreeMap<String, String>,
    /// Pinned, without a class.
    pub unclassified: Vec<String>,
    /// Offered, and not pinned.
    pub unpinned: Vec<String>,
    /// The tools that the rules give another name, by that name.
    pub renamed: BTreeMap<String, String>,
}

/// A tool that can be called.
#[derive(Debug, Clone)]
pub struct Registered {
    /// The server's name for it.
    pub name: String,
    /// Its entry in `tools/list`, still without the prefix.
    pub definition: Value,
    /// What the owner says about it.
    pub rule: Rule,
    /// The hint that the owner has overruled.
    pub mismatch: Option<&'static str>,
}

impl Report {
    /// Judges the entries of `tools/list`. After an error, no tool may be called.
    pub fn load(files: &Files, texts: &Texts, listed: &[Value]) -> Result<Self> {
        let Some(manifest) = &texts.manifest else {
            bail!("it is not pinned; the owner can run: anyevent-mcp pin {} TARGET", files.prefix);
        };
        let (pin, mut live) = (Manifest::parse(manifest, files)?, Manifest::of(&files.prefix, listed)?.tools);
        let mut rules = rules::parse(texts.rules.as_deref().unwrap_or("{}"), &files.rules)?;
        if let Some(name) = rules.keys().find(|name| !pin.tools.contains_key(*name)) {
            let (file, name) = (files.rules.display(), escape::shortened(name, 80));
            bail!("{file} has a rule for {name}, which is not pinned; remove the rule, or pin the server again");
        }
        let mut bearers: HashMap<String, usize> = HashMap::new();
        for (name, rule) in &rules {
            *bearers.entry(rule.rename.clone().unwrap_or_else(|| name.clone())).or_default() += 1;
        }
        let mut report = Self::default();
        for (name, pinned) in &pin.tools {
            let offered = live.remove(name);
            let Some(rule) = rules.remove(name) else {
                report.unclassified.push(name.clone());
                continue;
            };
            report.renamed.extend(rule.rename.clone().map(|other| (other, name.clone())));
            let is_taken = rule.rename.as_ref().is_some_and(|other| bearers[other] > 1);
            match register(&files.prefix, pinned, offered, rule) {
                Ok(_) if is_taken => drop(report.refused.insert(name.clone(), "its new name is taken".into())),
                Ok(tool) => report.registered.push(Registered { name: name.clone(), ..tool }),
                Err(why) => drop(report.refused.insert(name.clone(), why.to_string())),
            }
        }
        report.unpinned = live.into_keys().collect();
        Ok(report)
    }

    /// The size of each part. Unlike the whole report, it has no text of the server's.
    pub fn counts(&self) -> String {
        let Self { registered, refused, unclassified, unpinned, .. } = self;
        let counts = [registered.len(), refused.len(), unclassified.len(), unpinned.len()];
        format!(
            "registered: {}, refused: {}, unclassified: {}, unpinned: {}",
            counts[0], counts[1], counts[2], counts[3]
        )
    }

    /// The tools that are known but not registered.
    pub fn closed(&self) -> impl Iterator<Item = &String> {
        self.refused.keys().chain(&self.unclassified).chain(&self.unpinned)
    }

    /// Why a tool that is known but not registered cannot be called.
    pub fn objection(&self, name: &str) -> Option<String> {
        let name = self.renamed.get(name).map_or(name, String::as_str);
        let is_among = |names: &[String]| names.iter().any(|other| other == name);
        let unclassified =
            || is_among(&self.unclassified).then(|| "it is unclassified; the owner can give it a class".into());
        let unpinned = || is_among(&self.unpinned).then(|| "it is unpinned; the owner can pin the server again".into());
        self.refused.get(name).cloned().or_else(unclassified).or_else(unpinned)
    }
}

fn register(prefix: &str, pinned: &Pinned, offered: Option<Pinned>, rule: Rule) -> Result<Registered> {
    let Some(live) = offered else { bail!("the server no longer offers it") };
    let parts = [
        ("description", &live.description_hash, &pinned.description_hash),
        ("schema", &live.schema_hash, &pinned.schema_hash),
    ];
    if let Some((part, ..)) = parts.into_iter().find(|(_, now, then)| now != then) {
        bail!("its {part} changed since it was pinned; the owner can review that with anyevent-mcp pin");
    }
    let class = rule.side_effect;
    let mismatch = class.contradiction(&pinned.annotations).or(class.contradiction(&live.annotations));
    if let Some(hint) = mismatch.filter(|_| !rule.allow_hint_mismatch) {
        bail!("it is classed {}, but {hint}; change the class, or set allow_hint_mismatch", class.name());
    }
    let name = rule.rename.as_deref().unwrap_or(&live.name);
    if name.is_empty() || !is_alias(&format!("{prefix}_{name}")) {
        bail!("with the prefix, its name is not up to 64 letters, digits, _ and -; give it a rename");
    }
    let mut definition = json!({
        "name": name,
        "description": rule.description.as_deref().unwrap_or(&live.description),
        "inputSchema": schema::offered(&live.input_schema, rule.withheld())?,
        "annotations": {
            "readOnlyHint": class == Class::ReadOnly,
            "destructiveHint": class == Class::Destructive,
            "openWorldHint": class == Class::RemoteMutation || pinned.annotations["openWorldHint"] != false,
        },
    });
    if rule.terminal {
        definition["_meta"][meta::TERMINAL] = true.into();
    }
    Ok(Registered { name: live.name, definition, rule, mismatch })
}

impl Display for Report {
    /// Four lines, with the server's text escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |name: &String| escape::shortened(name, 80);
        let registered = self.registered.iter().map(|Registered { name, rule, mismatch, .. }| {
            let although = mismatch.map(|hint| format!(", although {hint}")).unwrap_or_default();
            format!("{} ({}{although})", shown(name), rule.side_effect.name())
        });
        let parts: [(&str, Vec<String>); 4] = [
            ("registered", registered.collect()),
            ("refused", self.refused.iter().map(|(name, why)| format!("{} ({why})", shown(name))).collect()),
            ("unclassified", self.unclassified.iter().map(shown).collect()),
            ("unpinned", self.unpinned.iter().map(shown).collect()),
        ];
        parts.iter().try_for_each(|(part, names)| {
            writeln!(f, "{part}: {}", if names.is_empty() { "none".into() } else { names.join(", ") })
        })
    }
}
