//! Tells the file worker which paths are off limits.
//!
//! Invariant: this holds where mounts do not, as when a masked file was replaced from outside.
//! Every path given is absolute and normalised, and an answer covers all that lies below it.

use super::access::Level;
use super::hidden::{compile, compile_all};
use super::protected::Protector;
use crate::config::paths::holds;
use crate::error::Result;
use crate::text::glob;
use globset::GlobSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// A [`Guard`] in a form that can be sent to a worker. Paths need not be UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardSpec {
    pub(super) hidden: Vec<OsString>,
    /// Without braces.
    pub(super) hidden_globs: Vec<String>,
    pub(super) denied: Vec<OsString>,
    /// Mount points, parents first.
    pub(super) levels: Vec<(OsString, Level)>,
    /// The user's global Git excludes.
    pub(super) user_ignores: String,
    /// Nothing under the grant `protected-write`.
    pub(super) protector: Option<Protector>,
}

/// Answers questions about paths, for one permit.
#[derive(Debug)]
pub struct Guard {
    spec: GuardSpec,
    globs: GlobSet,
}

impl Guard {
    /// Compiles the patterns, if there are any.
    pub fn new(spec: GuardSpec) -> Result<Self> {
        let patterns = spec.hidden_globs.iter().flat_map(|pattern| [pattern.clone(), format!("{pattern}/**")]);
        Ok(Self { globs: compile_all(patterns.collect())?, spec })
    }

    /// Whether `path` may be neither seen nor changed.
    pub fn hides(&self, path: &Path) -> bool {
        self.spec.hidden.iter().any(|top| holds(top, path)) || (!self.globs.is_empty() && self.globs.is_match(path))
    }

    /// Globs without braces for what is hidden below the directory `top`, relative to it.
    pub fn patterns_below(&self, top: &Path) -> Vec<String> {
        if self.hides(top) {
            return vec!["**".into()];
        }
        let literals = self.spec.hidden.iter().filter_map(|path| Path::new(path).strip_prefix(top).ok());
        let mut below: BTreeSet<_> = literals.map(|rest| glob::quote(&rest.to_string_lossy())).collect();
        let names: Vec<_> = top.iter().skip(1).collect();
        for glob in &self.spec.hidden_globs {
            add_remainders(&glob.split('/').skip(1).collect::<Vec<_>>(), &names, &mut below);
        }
        below.into_iter().flat_map(|glob| [format!("{glob}/**"), glob]).collect()
    }

    /// Whether a rule denies the call's action on `path`.
    pub fn denies(&self, path: &Path) -> bool {
        self.spec.denied.iter().any(|top| holds(top, path))
    }

    /// Whether changing `path` needs `protected-write`, and the permit lacks it. This looks at the disk.
    pub fn protects(&self, path: &Path) -> bool {
        self.spec.protector.as_ref().is_some_and(|protector| protector.protects(path))
    }

    /// Whether the sandbox shows the host's `path`.
    pub fn readable(&self, path: &Path) -> bool {
        self.level(path) >= Level::Read
    }

    /// Whether a change to `path` reaches the host.
    pub fn writable(&self, path: &Path) -> bool {
        self.level(path) == Level::Write
    }

    /// The patterns that the user's Git ignores in every repository, in the format of `.gitignore`.
    pub fn user_ignores(&self) -> &str {
        &self.spec.user_ignores
    }

    fn level(&self, path: &Path) -> Level {
        self.spec.levels.iter().rev().find(|(top, _)| holds(top, path)).map_or(Level::Closed, |(_, level)| *level)
    }
}

/// Adds what is left of the glob with these `parts`, for each way in which its start matches `names`.
fn add_remainders(parts: &[&str], names: &[&OsStr], found: &mut BTreeSet<String>) {
    match (parts, names) {
        ([], _) => {}
        (_, []) => _ = found.insert(glob::portable(&parts.join("/"))),
        (["**", rest @ ..], [_, deeper @ ..]) => {
            add_remainders(rest, names, found);
            add_remainders(parts, deeper, found);
        }
        ([part, rest @ ..], [name, deeper @ ..]) => {
            if compile(part).is_ok_and(|glob| glob.compile_matcher().is_match(name)) {
                add_remainders(rest, deeper, found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_covers_its_subtree_and_no_neighbour() {
        let (hidden, hidden_globs) = (vec!["/h/.ssh".into()], vec!["/w/**/*.pem".into()]);
        let levels = vec![("/".into(), Level::Read), ("/w".into(), Level::Write), ("/w/x".into(), Level::Closed)];
        let guard = Guard::new(GuardSpec { hidden, hidden_globs, levels, ..GuardSpec::default() }).unwrap();
        for (path, hides, level) in [
            ("/h/.ssh", true, Level::Read),
            ("/h/.ssh/id", true, Level::Read),
            ("/h/.ssh2", false, Level::Read),
            ("/w/a.pem", true, Level::Write),
            ("/w/x/a.pem/b", true, Level::Closed),
            ("/w/xy", false, Level::Write),
            ("/w2/a.pem", false, Level::Read),
        ] {
            assert_eq!((guard.hides(Path::new(path)), guard.level(Path::new(path))), (hides, level), "{path}");
        }
    }
}
