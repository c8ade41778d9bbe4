//! Undoes recorded changes, and surveys and applies staged ones, in the worker.
//!
//! Invariant: every path is checked before the first is touched, and then all are changed or none.

mod apply;
mod guarded;
mod survey;
mod transition;
mod undo;

pub use apply::{Apply, StagedDiff};
pub use survey::{MOST_PATHS, Plan, Staged, Survey};
pub use undo::Undo;

use super::place::Place;
use super::scope::Scope;
use crate::error::Error;
use crate::sys::fs;
use nix::fcntl::OFlag;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const MOST_CONFLICTS_NAMED: usize = 10;

/// An entry of the directory at `place` that is not `going`. Something hidden goes by the directory's name.
fn stranger(place: &Place, going: &BTreeSet<&Path>) -> Option<PathBuf> {
    let Ok(entries) = place.open(OFlag::O_DIRECTORY).and_then(fs::entries) else { return Some(place.real.clone()) };
    let found = entries.iter().map(|(name, _)| place.real.join(name)).find(|path| !going.contains(path.as_path()))?;
    Some(if place.scope.withholds(&found) { place.real.clone() } else { found })
}

/// The refusal for paths that are no longer as a change knew them.
fn conflict(scope: &Scope, mut paths: Vec<PathBuf>, advice: &str) -> Error {
    paths.sort();
    paths.dedup();
    let named: Vec<_> = paths.iter().take(MOST_CONFLICTS_NAMED).map(|path| scope.show(path)).collect();
    let more = match paths.len() - named.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let verb = if paths.len() == 1 { "has" } else { "have" };
    error!("{}{more} {verb} changed since, so nothing was touched; {advice}", named.join(", "))
}
