//! The rule files, as `manage-rules` lists them and `check-rules` judges them.
//!
//! Invariant: a change applies only to the text that the page showed, and only to a file in `rules/`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{done, read};
use crate::ask::rule_file;
use crate::config::{Dirs, ini, store};
use crate::error::Result;
use crate::policy::Vocabulary;
use crate::policy::audit::hash;
use crate::policy::edit::{self, Change};
use crate::policy::review::review;
use crate::programs::admin::owner::{pending, rules};
use crate::sys::clock;
use crate::text::escape;

pub(super) fn files(dirs: &Dirs) -> Vec<PathBuf> {
    rules::files_in(&dirs.config.join("rules"))
}

pub fn list(dirs: &Dirs, _: Value) -> Result<Value> {
    Ok(files(dirs).iter().map(|file| describe(file)).collect())
}

fn describe(file: &Path) -> Value {
    let path = file.to_string_lossy();
    let (text, findings) = match store::read(file) {
        Ok(text) => {
            let (_, findings) = review(&text, file, Vocabulary::of_file(file), clock::now().as_secs());
            (text, findings.into_iter().map(|finding| (json!(finding.kind), finding.message)).collect())
        }
        Err(error) => (String::new(), vec![(json!("invalid"), error.to_string())]),
    };
    let finding = |(kind, message): (Value, String)| {
        let message = message.strip_prefix(&format!("{path}:")).map_or(message.clone(), |rest| format!("Line {rest}"));
        json!({"kind": kind, "message": escape::shortened(&message, 1000)})
    };
    let rule = |section: &ini::Section| json!({"line": section.line, "cells": rule_file::row(section)});
    json!({
        "profile": escape::line(&rules::stem(file)),
        "file": escape::line(&path),
        "digest": hash(text.as_bytes()),
        "columns": rule_file::COLUMNS,
        "rules": ini::parse(&text, file).unwrap_or_default().iter().map(rule).collect::<Value>(),
        "findings": findings.into_iter().map(finding).collect::<Value>(),
    })
}

pub fn change(dirs: &Dirs, input: Value) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Verb {
        Delete,
        Swap,
    }
    #[derive(Deserialize)]
    struct Input {
        profile: String,
        digest: String,
        verb: Verb,
        index: u32,
    }
    let Input { profile, digest, verb, index } = read(input)?;
    let index = index as usize;
    let file = files(dirs).into_iter().find(|file| escape::line(&rules::stem(file)) == profile);
    let file = file.ok_or_else(|| error!("{} has no rule file any more", escape::shortened(&profile, 200)))?;
    let (change, report) = match verb {
        Verb::Delete => (Change::Delete(index), format!("Deleted rule {} of {profile}.", index + 1)),
        Verb::Swap => (Change::SwapWithNext(index), format!("Exchanged rules {} and {}.", index + 1, index + 2)),
    };
    let seen = store::read(&file)?;
    if hash(seen.as_bytes()) != digest || !edit::apply(&file, &seen, change)? {
        bail!("nothing was done, because the file had changed; this is how it stands now");
    }
    pending::announce_rule_change(dirs);
    Ok(done(&report))
}
