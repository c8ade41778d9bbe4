//! Records a whole directory tree, so that a test notices changes that it did not think of.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

/// Every name below a directory, by relative path. Times are left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot(pub BTreeMap<PathBuf, Entry>);

/// What one name stands for.
#[derive(Clone, PartialEq, Eq)]
pub enum Entry {
    File { mode: u32, content: Vec<u8> },
    Directory { mode: u32 },
    Link { target: PathBuf },
    Special,
}

impl Snapshot {
    pub(super) fn take(top: &Path) -> Self {
        let (mut entries, mut directories) = (BTreeMap::new(), vec![top.to_owned()]);
        while let Some(directory) = directories.pop() {
            for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
                let entry = Entry::at(&path);
                if matches!(entry, Entry::Directory { .. }) {
                    directories.push(path.clone());
                }
                entries.insert(path.strip_prefix(top).unwrap().to_owned(), entry);
            }
        }
        Self(entries)
    }

    /// The sorted paths that were added, removed or changed since `before`.
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let paths: BTreeSet<&PathBuf> = self.0.keys().chain(before.0.keys()).collect();
        let changed = paths.into_iter().filter(|path| self.0.get(*path) != before.0.get(*path));
        changed.map(|path| path.display().to_string()).collect()
    }
}

impl Entry {
    fn at(path: &Path) -> Self {
        let metadata = path.symlink_metadata().unwrap();
        let mode = metadata.permissions().mode() & 0o7777;
        match metadata.file_type() {
            kind if kind.is_file() => Self::File { mode, content: fs::read(path).unwrap() },
            kind if kind.is_dir() => Self::Directory { mode },
            kind if kind.is_symlink() => Self::Link { target: fs::read_link(path).unwrap() },
            _ => Self::Special,
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { mode, content } => write!(f, "file {mode:04o} \"{}\"", content.escape_ascii()),
            Self::Directory { mode } => write!(f, "directory {mode:04o}"),
            Self::Link { target } => write!(f, "link to {}", target.display()),
            Self::Special => f.write_str("special file"),
        }
    }
}
