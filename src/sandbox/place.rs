//! Finds out where a path really leads, and through which symbolic links.
//!
//! Invariant: a `Place` is absolute and holds no link, `.` or `..`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The kernel's limit for one lookup.
const MOST_LINKS: usize = 40;

/// The end of a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub path: PathBuf,
    pub kind: Kind,
    /// The links on the way: where each stands, and what it holds.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// What is at a place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Missing,
    Directory,
    /// Anything else, sockets and devices included.
    File,
    /// A directory on the way that we may not enter. Its owner can change that, so it stands for all below it.
    Closed,
}

impl Place {
    /// A place that is reached without links.
    pub fn at(path: impl Into<PathBuf>, kind: Kind) -> Self {
        Self { path: path.into(), kind, links: Vec::new() }
    }

    /// Whether the path led to something.
    pub fn exists(&self) -> bool {
        matches!(self.kind, Kind::Directory | Kind::File)
    }
}

#[derive(Clone)]
enum Entry {
    Is(Kind),
    Link(PathBuf),
}

/// Resolves paths, asking the kernel about each name only once.
#[derive(Default)]
pub struct Resolver {
    seen: HashMap<OsString, Entry>,
}

impl Resolver {
    /// Follows the absolute `path` as far as it exists, and appends the rest.
    pub fn resolve(&mut self, path: &Path) -> Place {
        let mut place = Place::at("/", Kind::Directory);
        self.follow(&mut place, path);
        place
    }

    /// The place of `path`, if there is something.
    pub fn existing(&mut self, path: impl AsRef<Path>) -> Option<Place> {
        Some(self.resolve(path.as_ref())).filter(Place::exists)
    }

    fn follow(&mut self, place: &mut Place, path: &Path) {
        for component in path.components() {
            match component {
                _ if place.kind == Kind::Closed => return,
                Component::RootDir => place.path = "/".into(),
                Component::ParentDir => _ = place.path.pop(),
                Component::Normal(name) => {
                    place.path.push(name);
                    self.step(place);
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
    }

    fn step(&mut self, place: &mut Place) {
        match if place.kind == Kind::Directory { self.entry(&place.path) } else { Entry::Is(Kind::Missing) } {
            Entry::Link(_) if place.links.len() == MOST_LINKS => place.kind = Kind::Missing,
            Entry::Link(target) => {
                place.links.push((place.path.clone(), target.clone()));
                place.path.pop();
                self.follow(place, &target);
            }
            Entry::Is(kind) => {
                place.kind = kind;
                if kind == Kind::Closed {
                    place.path.pop();
                }
            }
        }
    }

    fn entry(&mut self, path: &Path) -> Entry {
        if let Some(entry) = self.seen.get(path.as_os_str()) {
            return entry.clone();
        }
        let entry = match fs::symlink_metadata(path) {
            Ok(found) if found.is_symlink() => fs::read_link(path).map_or(Entry::Is(Kind::Missing), Entry::Link),
            Ok(found) if found.is_dir() => Entry::Is(Kind::Directory),
            Ok(_) => Entry::Is(Kind::File),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Entry::Is(Kind::Closed),
            Err(_) => Entry::Is(Kind::Missing),
        };
        self.seen.insert(path.into(), entry.clone());
        entry
    }
}

/// Tells one file from any other that exists.
pub type Identity = (u64, u64);

/// The identity of a file.
pub fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}

/// Differs once a file has been replaced or changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    identity: Identity,
    size: u64,
    changed: Duration,
}

impl Stamp {
    /// The stamp of whatever has this name, without following a last link.
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::symlink_metadata(path).ok()?;
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        Some(Self { identity: identity(&file), size: file.size(), changed })
    }

    /// Whether a further change is sure to give another stamp, coarse as file clocks are.
    pub fn is_settled(&self) -> bool {
        let tick = Duration::from_millis(if self.changed.subsec_nanos() == 0 { 2000 } else { 20 });
        SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now > self.changed + tick)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_are_followed_and_recorded() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("real/sub")).unwrap();
        symlink("real/sub", top.join("link")).unwrap();
        symlink("loop", top.join("loop")).unwrap();
        let mut resolver = Resolver::default();

        let place = resolver.resolve(&top.join("link/../new/file"));
        assert_eq!((place.path, place.kind), (top.join("real/new/file"), Kind::Missing));
        assert_eq!(place.links, [(top.join("link"), "real/sub".into())]);
        assert_eq!(resolver.resolve(&top.join("link")).kind, Kind::Directory);
        assert_eq!(resolver.existing(top.join("loop")), None);
    }
}
