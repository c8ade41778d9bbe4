//! Turns grants and facts about the host into mounts. Nothing here does I/O.
//!
//! Invariant: nothing sealed is visible or replaceable in a plan; where mounts cannot ensure that, there is no plan.
//! Mounts are made parents first, so the deepest one decides what a path shows.

mod arguments;
#[cfg(test)]
mod tests;

use super::access::Level;
use super::place::{Kind, Place};
use crate::error::Result;
use crate::text::escape;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::path::{Path, PathBuf};

/// Holds our own files in every sandbox.
pub const OWN_DIR: &str = "/run/anyevent-mcp";

/// Bubblewrap rereads the mount table for each mount, so their cost is quadratic.
const MOST_MASKS: usize = 200;
const MOST_MOUNTS: usize = 1000;

/// What a path shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mount {
    /// The host's tree of the same name.
    Host(Level),
    /// The same, with working device files.
    Device,
    /// Something of the host's, under another name.
    Moved { source: PathBuf, level: Level },
    /// The host's tree of the same name, with every change kept elsewhere.
    Staged(Overlay),
    /// A private directory that can be written.
    Scratch,
    /// A private directory that cannot.
    Empty,
    /// The sandbox's own processes.
    Proc,
    /// The harmless devices.
    Dev,
    /// Something that fails to open.
    Mask(Kind),
    /// A symbolic link, in a private directory like the next two.
    Link(PathBuf),
    /// An empty directory.
    Directory,
    /// A generated file.
    File(Content),
}

/// Where a staged command's changes go. Both directories must exist, on one file system, and have no other user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overlay {
    /// Holds the changes.
    pub upper: PathBuf,
    /// The kernel's own scratch space.
    pub work: PathBuf,
}

/// What a generated file holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Bytes(Vec<u8>),
    /// The running executable, which cannot be mounted once an upgrade has taken its name.
    OwnExecutable,
}

/// Why a part of the host is in the sandbox. At one path, the later kind wins.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    /// A setting: exactly this level, whatever surrounds it.
    Configured(Level),
    /// A setting: devices.
    Device,
    /// A setting: this directory of ours, in place of the host's.
    Cache(PathBuf),
    /// A grant or the baseline: at least this level.
    Granted(Level),
}

/// All that a plan depends on.
#[derive(Debug, Default)]
pub struct Wishes {
    pub shares: Vec<(Place, Share)>,
    /// What stands in for the host's own, even where the root is shared.
    pub private: Vec<(PathBuf, Mount)>,
    /// What is added where the host does not show.
    pub fillers: Vec<(PathBuf, Mount)>,
    /// Directories that a sandbox must not exchange for others, since later ones will mount them.
    pub anchors: Vec<Place>,
    /// What stays read-only.
    pub protected: Vec<Place>,
    /// Credential stores: hidden, but for what a setting mounts inside them.
    pub credentials: Vec<Place>,
    /// What the user hides.
    pub hidden: Vec<Place>,
    /// Our own configuration and state.
    pub sealed: Vec<Place>,
}

/// The mounts of one sandbox, by path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan(BTreeMap<PathBuf, Mount>);

impl Plan {
    /// The first half of planning: what is shared. [`restrict`](Self::restrict) must follow.
    pub fn share(wishes: &Wishes) -> Self {
        let mut plan = Self(BTreeMap::from([("/".into(), Mount::Empty)]));
        let mut shares: Vec<_> = wishes.shares.iter().collect();
        shares.sort_by(|a, b| (&a.0.path, &a.1).cmp(&(&b.0.path, &b.1)));
        let roots = shares.partition_point(|(place, _)| place.path == Path::new("/"));
        shares[..roots].iter().for_each(|(place, share)| plan.add_share(place, share));
        for (path, mount) in &wishes.private {
            if *mount != Mount::Empty || plan.level(path) != Level::Closed {
                plan.0.insert(path.clone(), mount.clone());
            }
        }
        shares[roots..].iter().for_each(|(place, share)| plan.add_share(place, share));
        let places = shares.iter().map(|(place, _)| place).chain(&wishes.anchors);
        for (link, target) in places.flat_map(|place| &place.links) {
            plan.fill(link, &Mount::Link(target.clone()));
        }
        plan
    }

    /// The second half: takes away what is protected, hidden or sealed, and fills the gaps.
    pub fn restrict(mut self, wishes: &Wishes) -> Result<Self> {
        let anchors = || wishes.anchors.iter().filter(|anchor| anchor.exists());
        for anchor in anchors() {
            if self.level(&anchor.path) == Level::Write {
                self.0.entry(anchor.path.clone()).or_insert(Mount::Host(Level::Write));
            }
        }
        for place in wishes.protected.iter().filter(|place| place.kind != Kind::Missing) {
            if self.level(&place.path) == Level::Write && anchors().all(|anchor| anchor.path != place.path) {
                self.0.insert(place.path.clone(), Mount::Host(Level::Read));
            }
        }
        let is_configured = |path: &Path| {
            wishes.shares.iter().any(|(place, share)| place.path == path && !matches!(share, Share::Granted(_)))
        };
        for store in &wishes.credentials {
            self.mask(store, &is_configured);
            // Before the mask, the host showed these without a mount of their own.
            let inside = wishes.shares.iter().filter(|(place, _)| place.path.starts_with(&store.path));
            inside
                .filter(|(place, _)| is_configured(&place.path))
                .for_each(|(place, share)| self.add_share(place, share));
        }
        wishes.hidden.iter().chain(&wishes.sealed).for_each(|place| self.mask(place, &|_| false));
        wishes.sealed.iter().try_for_each(|place| self.check_seal(place))?;
        if self.level(Path::new(OWN_DIR)) != Level::Closed {
            bail!("/run cannot be shared with a sandbox as a whole; name the directory below it that is needed");
        }
        wishes.fillers.iter().for_each(|(path, mount)| self.fill(path, mount));
        self.pin_ancestors();
        self.check_size()?;
        Ok(self)
    }

    /// Turns the writable tree at `top` into an overlay. `is_replaced` says whether earlier changes cover a path.
    pub fn stage(&mut self, top: &Path, overlay: &Overlay, is_replaced: &dyn Fn(&Path) -> bool) {
        // A writable mount on an overlay would reach the real tree. Pins can go, since an overlay renames no directory
        // of that tree.
        let must_go = |path: &Path, mount: &Mount| {
            matches!(mount, Mount::Host(Level::Write) | Mount::Device) || is_replaced(path)
        };
        self.0.retain(|path, mount| !path.starts_with(top) || !must_go(path, mount));
        self.0.insert(top.into(), Mount::Staged(overlay.clone()));
    }

    /// How far the host's `path` is open.
    pub fn level(&self, path: &Path) -> Level {
        self.cover(path).1.level()
    }

    /// Each mount point with how far it opens the host, parents first.
    pub fn levels(&self) -> impl Iterator<Item = (&Path, Level)> {
        self.0.iter().filter(|(_, mount)| mount.is_mount()).map(|(path, mount)| (path.as_path(), mount.level()))
    }

    /// The mount points that lie in a shared tree, where another process could swap them while they are mounted.
    /// The flag says whether the host's own file is to be seen there.
    pub fn contested(&self) -> impl Iterator<Item = (&Path, bool)> {
        let nested = self.0.iter().filter(|(path, _)| path.parent().is_some_and(|up| self.level(up) != Level::Closed));
        nested.map(|(path, mount)| (path.as_path(), matches!(mount, Mount::Host(_))))
    }

    /// The nearest mount at or above `path`.
    fn cover(&self, path: &Path) -> (&Path, &Mount) {
        let mut found = path.ancestors().filter_map(|above| self.0.get_key_value(above));
        let nearest = found.find(|(_, mount)| mount.is_mount());
        nearest.map_or((Path::new("/"), &Mount::Empty), |(path, mount)| (path, mount))
    }

    fn below<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let from_top = self.0.range::<Path, _>((Included(top), Unbounded));
        from_top.map(|(path, _)| path).take_while(move |path| path.starts_with(top))
    }

    fn add_share(&mut self, place: &Place, share: &Share) {
        let around = self.level(&place.path);
        let mount = match share {
            Share::Granted(level) if *level > around => Mount::Host(*level),
            Share::Configured(level) if *level != around => Mount::Host(*level),
            Share::Device => Mount::Device,
            // A mount point cannot be made in the host's tree without leaving it there.
            Share::Cache(source) if place.kind == Kind::Directory || around == Level::Closed => {
                Mount::Moved { source: source.clone(), level: Level::Write }
            }
            _ => return,
        };
        self.0.insert(place.path.clone(), mount);
    }

    fn fill(&mut self, path: &Path, mount: &Mount) {
        let is_private = match self.cover(path).1 {
            Mount::Empty | Mount::Scratch | Mount::Dev => true,
            Mount::Mask(kind) => *kind == Kind::Directory && matches!(mount, Mount::Moved { .. }),
            _ => false,
        };
        if is_private && !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), mount.clone());
        }
    }

    /// A missing path gets no mask, which would leave a placeholder on the host.
    fn mask(&mut self, place: &Place, is_spared: &dyn Fn(&Path) -> bool) {
        if place.kind == Kind::Missing || is_spared(&place.path) {
            return;
        }
        let inside: Vec<_> = self.below(&place.path).filter(|path| !is_spared(path)).cloned().collect();
        let was_shared = inside.contains(&place.path) && self.level(&place.path) != Level::Closed;
        inside.iter().for_each(|path| _ = self.0.remove(path));
        if was_shared || self.level(&place.path) != Level::Closed {
            self.0.insert(place.path.clone(), Mount::Mask(place.kind));
        }
    }

    fn check_seal(&self, place: &Place) -> Result<()> {
        let shown = |path: &Path| escape::line(&path.to_string_lossy());
        if let Some((link, _)) = place.links.iter().find(|(link, _)| self.level(link) == Level::Write) {
            bail!(
                "these grants are refused: they would let the symbolic link {} be replaced, and it leads to this \
                 server's configuration or state; use narrower grants, or have the owner replace the link with \
                 what it points to",
                shown(link)
            );
        }
        if place.kind == Kind::Missing && self.level(&place.path) == Level::Write {
            bail!(
                "these grants are refused: they would let {} be created, which this server would take for its \
                 configuration or state; use narrower grants, or have the owner create it",
                shown(&place.path)
            );
        }
        Ok(())
    }

    /// A mount point cannot be renamed, but the directories above it can, unless they are mount points too.
    fn pin_ancestors(&mut self) {
        let mut pins = Vec::new();
        for parent in self.0.keys().filter_map(|path| path.parent()) {
            if let (top, Mount::Host(Level::Write)) = self.cover(parent) {
                pins.extend(parent.ancestors().take_while(|above| *above != top).map(Path::to_owned));
            }
        }
        self.0.extend(pins.into_iter().map(|pin| (pin, Mount::Host(Level::Write))));
    }

    fn check_size(&self) -> Result<()> {
        let masks = self.0.values().filter(|mount| matches!(mount, Mount::Mask(_))).count();
        if masks > MOST_MASKS {
            bail!(
                "{masks} files are hidden, and a sandbox can mask only {MOST_MASKS}; have the owner change the hide.* \
                 settings to name the directories that hold them"
            );
        }
        if self.0.len() > MOST_MOUNTS {
            bail!(
                "protecting every repository and client setting here would take {} mounts, and the limit is \
                 {MOST_MOUNTS}; use a smaller workdir, or add the grant protected-write",
                self.0.len()
            );
        }
        Ok(())
    }
}

impl Mount {
    fn is_mount(&self) -> bool {
        !matches!(self, Self::Link(_) | Self::Directory | Self::File(_))
    }

    fn level(&self) -> Level {
        match self {
            Self::Host(level) => *level,
            Self::Staged(_) => Level::Write,
            Self::Device => Level::Read,
            _ => Level::Closed,
        }
    }
}
