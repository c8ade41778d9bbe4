//! What mcp-fs hides and protects, for a program that reaches files without a sandbox and has no workdirs.
//!
//! Invariant: our own configuration and state are hidden whatever the settings say.

use super::hidden::Hidden;
use super::place::{Identity, Resolver, identity};
use super::protected::{Protector, clients_worktree};
use super::tree::{Tree, Verdict};
use super::{Guard, GuardSpec, git};
use crate::config::{Dirs, Settings};
use crate::error::Result;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::env;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// How many names are looked at in the search for hard links.
const MOST_NAMES: usize = 500_000;

/// The credential stores, the `hide.*` patterns and our own directories.
pub struct OffLimits {
    hidden: Hidden,
    dirs: Dirs,
    protector: OnceLock<Protector>,
}

/// Tells for one call which files are off limits.
pub struct Screen<'a> {
    limits: &'a OffLimits,
    guard: Guard,
    tops: Vec<PathBuf>,
    /// Each hidden file with several names, unless there were too many to search.
    linked: OnceLock<Option<BTreeSet<Identity>>>,
}

impl OffLimits {
    /// Reads the settings, without touching the disk.
    pub fn new(dirs: &Dirs, settings: &Settings) -> Result<Self> {
        Ok(Self { hidden: Hidden::new(settings, &dirs.home, &[])?, dirs: dirs.clone(), protector: OnceLock::new() })
    }

    /// Whether changing the normalised `path` needs the grant `protected-write`. Each of its names counts, but for
    /// those above a client's worktree. A commit message is what Git has an editor write, and needs no grant.
    pub fn protects(&self, path: &Path) -> bool {
        let protector = self.protector.get_or_init(|| {
            let searched = env::var_os("PATH").unwrap_or_default();
            Protector::new(&self.dirs.home, &[], env::split_paths(&searched)).resolved(&mut Resolver::default())
        });
        !git::is_message(path) && protector.protects_below(clients_worktree(path).unwrap_or(Path::new("/")), path)
    }

    /// A screen that hides all this, wherever links lead now, and the resolved paths in `more`.
    pub fn screen<'a>(&self, more: impl Iterator<Item = &'a PathBuf>) -> Result<Screen<'_>> {
        let tops: Vec<_> = self.hidden.paths(&self.dirs).into_iter().chain(more.cloned()).collect();
        let hidden = tops.iter().map(Into::into).collect();
        let hidden_globs = [self.hidden.globs(), self.hidden.anywhere.clone()].concat();
        let guard = Guard::new(GuardSpec { hidden, hidden_globs, ..GuardSpec::default() })?;
        Ok(Screen { limits: self, guard, tops, linked: OnceLock::new() })
    }
}

impl Screen<'_> {
    /// Whether the normalised `path` is hidden, or is a hard link to a hidden file. Those that a relative pattern
    /// hides are looked for below `workdir`, which must be the same each time.
    pub fn hides(&self, path: &Path, workdir: &Path) -> bool {
        let is_hidden =
            |file| self.linked.get_or_init(|| self.find_linked(workdir)).as_ref().is_none_or(|all| all.contains(&file));
        self.guard.hides(path) || fs::metadata(path).ok().and_then(linked_file).is_some_and(is_hidden)
    }

    fn find_linked(&self, workdir: &Path) -> Option<BTreeSet<Identity>> {
        let (linked, names) = (RefCell::new(BTreeSet::new()), Cell::new(0));
        let look_at = |path: &Path| {
            names.set(names.get() + 1);
            if self.guard.hides(path) {
                linked.borrow_mut().extend(fs::symlink_metadata(path).ok().and_then(linked_file));
            }
            if names.get() > MOST_NAMES { Verdict::Skip } else { Verdict::Enter }
        };
        let matches = self.limits.hidden.search(&mut Resolver::default(), &|_| true).ok()?;
        let workdir = (!self.limits.hidden.anywhere.is_empty() && workdir.is_absolute()).then_some(workdir);
        for top in self.tops.iter().chain(matches.iter().map(|place| &place.path)).map(PathBuf::as_path).chain(workdir)
        {
            look_at(top);
            Tree::default().search(top, &look_at);
        }
        (names.get() <= MOST_NAMES).then(|| linked.into_inner())
    }
}

fn linked_file(found: Metadata) -> Option<Identity> {
    (found.is_file() && found.nlink() > 1).then(|| identity(&found))
}
