//! Compares what a staged command wrote with the real tree, and so makes the plan for applying it.
//!
//! Invariant: a path's base is what the first command that changed it saw. If the real file may have been
//! written while that command ran, the path can never be applied.

use super::guarded;
use crate::error::Result;
use crate::files::change::version;
use crate::files::log::{Content, Effect, Entry, Hash, Node};
use crate::files::place::Place;
use crate::files::scope::{Pulse, Scope};
use crate::files::{Location, SET_ID_BITS, tree};
use crate::protocol::Output;
use crate::sys::fs;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// A plan must fit into one message.
pub const MOST_PATHS: usize = 100_000;
/// Files past this total are known by their inode and times alone.
const MOST_BYTES_HASHED: u64 = 32 << 20;

/// Something in the overlay's upper directory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Staged {
    /// In the workdir.
    pub path: Location,
    /// A deletion is `Absent`.
    pub node: Node,
    pub is_opaque: bool,
    /// Its mtime, in nanoseconds.
    pub written: i64,
    /// Its ctime.
    pub touched: i64,
}

/// The operation. It fetches the staged files by their place in `upper`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    /// Parents first.
    pub upper: Vec<Staged>,
    /// From the commands before.
    pub known: Plan,
    /// When the first command started, and the first that `known` does not cover.
    pub started: [Duration; 2],
}

/// What applying a staged change would do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Sorted by path.
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Item {
    pub entry: Entry,
    pub base: Base,
    pub fate: Fate,
    /// Whether commands no longer see what the real directory holds.
    covers: bool,
    pub written: i64,
    touched: i64,
}

/// What tells whether the real file is still the one that the command saw.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Base {
    stamp: Option<String>,
    digest: Option<String>,
    is_stale: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Same,
    Changed,
    /// With the reason.
    LeftOut(String),
}

impl Plan {
    /// Each item that applying changes, with its number.
    pub fn changed(&self) -> impl DoubleEndedIterator<Item = (usize, &Item)> {
        self.items.iter().enumerate().filter(|(_, item)| item.fate == Fate::Changed)
    }

    /// Those, as a change.
    pub fn effect(&self) -> Effect {
        Effect { entries: self.changed().map(|(_, item)| item.entry.clone()).collect(), moved: None }
    }

    /// A line for each path that is left out, but none for what lies in such a path for the same reason.
    pub fn left_out(&self, workdir: &Path) -> Vec<String> {
        let mut left: Vec<_> = (self.items.iter())
            .filter_map(|item| if let Fate::LeftOut(why) = &item.fate { Some((&item.entry.path, why)) } else { None })
            .collect();
        left.dedup_by(|later, earlier| later.0.starts_with(&earlier.0.0) && later.1 == earlier.1);
        left.iter().map(|(path, why)| format!("{} ({why})", path.shown_from(workdir))).collect()
    }

    /// About how many bytes it takes to keep the change for an undo.
    pub fn weight(&self) -> u64 {
        let weigh = |Entry { path, before, after, .. }: &Entry| {
            let contents = match (before, after) {
                (Node::File(_, old), Node::File(_, new)) if old == new => 0,
                _ => [before, after].map(|node| if let Node::File(_, it) = node { it.size } else { 0 }).iter().sum(),
            };
            tree::entry_weight(path) + contents
        };
        self.changed().map(|(_, item)| weigh(&item.entry)).fold(0, u64::saturating_add)
    }

    fn find(&self, path: &Path) -> Option<&Item> {
        self.items.binary_search_by(|item| item.entry.path.0.as_path().cmp(path)).ok().map(|index| &self.items[index])
    }
}

impl Base {
    /// Whether `place`, which has the node `found`, is still what `before` was.
    pub fn holds(&self, before: &Node, found: &Node, place: &Place) -> bool {
        let has_same_bytes = || stamp(place) == self.stamp || (self.digest.is_some() && digest(place) == self.digest);
        !self.is_stale && found == before && (!matches!(found, Node::File(..)) || has_same_bytes())
    }
}

fn stamp(place: &Place) -> Option<String> {
    place.status.ok().map(|status| format!("{:?}", version(&status)))
}

fn digest(place: &Place) -> Option<String> {
    let (file, status) = place.open_file("read", OFlag::O_RDONLY).ok()?;
    Hash::read(&file, status.st_size as u64).map(|hash| hash.digest())
}

impl Survey {
    pub(in crate::files) fn run(&self, scope: &Scope) -> Result<Output> {
        let mut surveyor = Surveyor { survey: self, scope, items: BTreeMap::new(), unhashed: MOST_BYTES_HASHED };
        let (mut pulse, mut cover) = (Pulse::new(scope), None);
        for (number, staged) in self.upper.iter().enumerate() {
            pulse.carry_on()?;
            let place = scope.at(&staged.path);
            let is_covered = cover.is_some_and(|cover| staged.path.starts_with(cover));
            let covers = is_covered || staged.is_opaque || !staged.node.is_directory();
            surveyor.add(&place, Some((number, staged)), covers)?;
            if covers && !is_covered {
                cover = Some(&*staged.path);
                surveyor.add_removed(&place, 0)?;
            }
        }
        Ok(Output::object(&Plan { items: keep_consistent(surveyor.items) }))
    }
}

struct Surveyor<'a> {
    survey: &'a Survey,
    scope: &'a Scope<'a>,
    items: BTreeMap<PathBuf, Item>,
    unhashed: u64,
}

impl Surveyor<'_> {
    /// Adds all that the real directory at `place` holds, as removed.
    fn add_removed(&mut self, place: &Place, depth: usize) -> Result<()> {
        if place.kind() != Some(fs::Kind::Directory) || self.scope.withholds(&place.real) {
            return Ok(());
        }
        if depth >= tree::DEEPEST {
            return Err(self.scope.at(&place.real).refusal("compare", "it lies too deep"));
        }
        self.scope.carry_on()?;
        let fail = |errno| self.scope.at(&place.real).failure("compare", errno);
        let directory = Arc::new(place.open(OFlag::O_DIRECTORY).map_err(fail)?);
        for (name, _) in fs::entries(&directory).map_err(fail)? {
            let child = place.child(&directory, &name);
            self.add(&child, None, true)?;
            self.add_removed(&child, depth + 1)?;
        }
        Ok(())
    }

    fn add(&mut self, place: &Place, staged: Option<(usize, &Staged)>, covers: bool) -> Result<()> {
        if self.items.len() >= MOST_PATHS {
            bail!("it touches more than {MOST_PATHS} paths, which is too many to apply; discard it");
        }
        let found = Node::at(place).map_err(|errno| self.scope.at(&place.real).failure("compare", errno))?;
        let (written, touched) = staged.map_or((0, 0), |(_, staged)| (staged.written, staged.touched));
        let known = self.survey.known.find(&place.real);
        let before = known.map_or(&found, |known| &known.entry.before).clone();
        let mut entry = Entry::new(&place.real, before, staged.map_or(Node::Absent, |(_, staged)| staged.node.clone()));
        let is_hidden = self.scope.withholds(&place.real);
        let is_same = match (&found, &entry.after, staged) {
            (Node::File(..), Node::File(..), _) if is_hidden => false,
            (_, Node::File(..), _) if known.is_some_and(|it| it.fate == Fate::Same && it.touched == touched) => true,
            (Node::File(old_mode, old), Node::File(mode, new), Some((number, _))) => {
                let has_same_bytes = old.size == new.size && self.has_bytes(place, number, new)?;
                let is_same = has_same_bytes && mode == old_mode;
                if has_same_bytes {
                    entry.after = found.clone().with_mode(*mode);
                }
                is_same
            }
            (_, Node::File(..), _) => false,
            (found, after, _) => found == after || entry.before == *after,
        };
        let fate = match &entry.after {
            _ if is_same => Fate::Same,
            Node::Fifo(_) | Node::Other => Fate::LeftOut("special file".into()),
            Node::File(mode, _) if mode & SET_ID_BITS.bits() != 0 => Fate::LeftOut("set-ID file".into()),
            _ => guarded::objection(self.scope, &entry).map_or(Fate::Changed, |why| Fate::LeftOut(why.into())),
        };
        let base = match known.or(self.items.get(&place.real)) {
            Some(known) => known.base.clone(),
            None => self.base(place, &found, fate == Fate::Changed),
        };
        self.items.insert(place.real.clone(), Item { entry, base, fate, covers, written, touched });
        Ok(())
    }

    fn has_bytes(&self, place: &Place, number: usize, staged: &Content) -> Result<bool> {
        let Ok(real) = place.open(OFlag::O_RDONLY).map(File::from) else { return Ok(false) };
        Ok(staged.agrees_until(&self.scope.fetch(number)?, &real, 0, staged.size).is_ok_and(|end| end == staged.size))
    }

    fn base(&mut self, place: &Place, found: &Node, is_changed: bool) -> Base {
        let Ok(status) = place.status else { return Base::default() };
        // What appeared under a cover was never seen by any command.
        let was_covered =
            place.real.ancestors().skip(1).any(|dir| self.survey.known.find(dir).is_some_and(|it| it.covers));
        let changed = Duration::new(status.st_ctime.max(0) as u64, status.st_ctime_nsec as u32);
        let is_stale = changed >= self.survey.started[usize::from(!was_covered)] && !found.is_directory();
        let Node::File(_, Content { size, .. }) = found else { return Base { is_stale, ..Base::default() } };
        let left = self.unhashed.checked_sub(*size).filter(|_| is_changed);
        self.unhashed = left.unwrap_or(self.unhashed);
        Base { stamp: stamp(place), digest: left.and_then(|_| digest(place)), is_stale }
    }
}

/// Leaves out the removal of a directory that holds something left out, and all in a new directory that is.
fn keep_consistent(mut items: BTreeMap<PathBuf, Item>) -> Vec<Item> {
    let mut holding = BTreeSet::new();
    for (path, item) in items.iter_mut().rev() {
        if item.fate == Fate::Changed && !item.entry.after.is_directory() && holding.contains(path.as_path()) {
            item.fate = Fate::LeftOut("holds what must stay".into());
        }
        if matches!(item.fate, Fate::LeftOut(_)) && item.entry.before != Node::Absent {
            holding.extend(path.parent());
        }
    }
    let mut missing: Option<(PathBuf, Fate)> = None;
    let settle = |(path, mut item): (PathBuf, Item)| {
        match &missing {
            Some((top, fate)) if path.starts_with(top) => item.fate = fate.clone(),
            _ if matches!(item.fate, Fate::LeftOut(_)) && !item.entry.before.is_directory() => {
                missing = Some((path, item.fate.clone()));
            }
            _ => {}
        }
        item
    };
    items.into_iter().map(settle).collect()
}
