//! Describes paths. A link is described itself, not followed.

use super::Location;
use super::place::{Link, Place};
use super::scope::{Access, Scope};
use crate::error::Result;
use crate::protocol::Output;
use crate::sys::fs::Kind;
use nix::fcntl::readlinkat;
use serde::{Deserialize, Serialize};

/// Room for the field names and the note.
const FRAME_BYTES: usize = 200;

/// The `stat` operation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stat {
    /// Each path as the caller wrote it, and where it is.
    pub paths: Vec<(String, Location)>,
}

#[derive(Serialize)]
struct Entry<'a> {
    path: &'a str,
    #[serde(flatten)]
    facts: Option<Facts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct Facts {
    r#type: &'static str,
    size: i64,
    mode: String,
    mtime: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Location>,
}

impl Stat {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let mut budget = scope.budget.reserve(FRAME_BYTES);
        let mut entries = Vec::new();
        for (path, location) in &self.paths {
            let facts = facts(scope, location);
            let error = facts.as_ref().err().map(ToString::to_string);
            let entry = serde_json::to_string(&Entry { path, facts: facts.ok(), error }).expect("keys are strings");
            if !budget.take(&entry) {
                break;
            }
            entries.push(entry);
        }
        let note = match self.paths.len() - entries.len() {
            0 => String::new(),
            left => format!(r#","truncated":true,"note":"the last {left} paths did not fit; ask for them again""#),
        };
        Ok(Output::Object(format!(r#"{{"result":[{}]{note}}}"#, entries.join(","))))
    }
}

fn facts(scope: &Scope, location: &Location) -> Result<Facts> {
    let place = Place::locate(scope, location, Link::Itself, Access::Look)?;
    let status = place.status.map_err(|errno| place.failure("stat", errno))?;
    let kind = Kind::of(&status);
    let read_target = || place.entry().and_then(|(parent, name)| readlinkat(parent, name)).ok();
    Ok(Facts {
        r#type: kind.name(),
        size: status.st_size,
        mode: format!("{:04o}", status.st_mode & 0o7777),
        mtime: status.st_mtime,
        target: (kind == Kind::Symlink).then(read_target).flatten().map(|target| Location(target.into())),
    })
}
