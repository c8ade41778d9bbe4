//! Matches the entries of a walk against a caller's globs.

use super::Entry;
use crate::error::Result;
use crate::files::scope::Scope;
use crate::text::{escape, glob};
use globset::{GlobSet, GlobSetBuilder};

/// A glob without a slash is matched against the name. One with a slash is matched against the path,
/// both from the root of the walk and as results show it.
pub struct Globs {
    names: GlobSet,
    paths: GlobSet,
}

/// A pattern for a path, without the `./` or the workdir that results leave out.
pub fn as_shown<'a>(pattern: &'a str, scope: &Scope) -> &'a str {
    let inside = scope.workdir.to_str().and_then(|workdir| pattern.strip_prefix(workdir)?.strip_prefix('/'));
    inside.unwrap_or(pattern).trim_start_matches("./")
}

impl Globs {
    /// Compiles the `patterns` that came in `argument`.
    pub fn new(argument: &str, patterns: &[String], scope: &Scope) -> Result<Self> {
        let (mut names, mut paths) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for given in patterns {
            let pattern = given.trim_end_matches('/');
            let pattern = pattern.strip_prefix("**/").filter(|name| !name.contains('/')).unwrap_or(pattern);
            let of_path = pattern.contains('/');
            let pattern = as_shown(pattern, scope).trim_start_matches('/');
            let glob = glob::compile(pattern, of_path).map_err(|error| {
                error!("{argument}: \"{}\" is no valid glob: {error}", escape::shortened(given, 100))
            })?;
            if of_path { &mut paths } else { &mut names }.add(glob);
        }
        let build = |globs: GlobSetBuilder| globs.build().map_err(|_| error!("{argument}: too long; use * for more"));
        Ok(Self { names: build(names)?, paths: build(paths)? })
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.paths.is_empty()
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        let from_root = || entry.root.strip_prefix("/").unwrap_or(entry.root).join(entry.below_root);
        let by_path = || self.paths.is_match(entry.below_root) || self.paths.is_match(from_root());
        (!self.names.is_empty() && self.names.is_match(entry.name)) || (!self.paths.is_empty() && by_path())
    }
}
