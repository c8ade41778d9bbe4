//! Finds out where a path really leads, and through which symbolic links.
//!
//! Invariant: a `Place` is absolute and holds no link, `.` or `..`.

use crate::config::paths::{MAX_LINKS, resolve_with};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
        let (mut kind, mut links, mut closed) = (Kind::Directory, Vec::new(), None);
        let path = resolve_with(path, |name| {
            match if kind == Kind::Directory { self.entry(name) } else { Entry::Is(Kind::Missing) } {
                Entry::Link(_) if links.len() == MAX_LINKS => kind = Kind::Missing,
                Entry::Link(target) => {
                    links.push((name.to_owned(), target.clone()));
                    return Some(target);
                }
                Entry::Is(Kind::Closed) => (kind, closed) = (Kind::Closed, name.parent().map(Path::to_owned)),
                Entry::Is(found) => kind = found,
            }
            None
        });
        let (path, kind) = closed.map_or((path, kind), |directory| (directory, Kind::Closed));
        Place { path, kind, links }
    }

    /// The place of `path`, if there is something.
    pub fn existing(&mut self, path: impl AsRef<Path>) -> Option<Place> {
        Some(self.resolve(path.as_ref())).filter(Place::exists)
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
