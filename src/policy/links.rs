//! Resolves the paths of many rules at the cost of one look at each of their directories.
//!
//! Invariant: the result is that of `paths::resolve`. A name is taken to be no link only while its directory is
//! unchanged since that was seen, and only on a file system where every change shows.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, FsType, TMPFS_MAGIC, statfs};

use crate::config::paths;
use crate::config::store::Stamp;

/// nix has this number only with glibc.
const XFS: u32 = 0x5846_5342;

/// What earlier checks have seen, by directory as it is spelt.
#[derive(Default)]
pub(super) struct Links {
    check: u64,
    directories: HashMap<OsString, Directory>,
}

#[derive(Default)]
struct Directory {
    /// The latest check that looked at it.
    check: u64,
    resolved: PathBuf,
    stamp: Option<Stamp>,
    /// Whether any later change will show in the stamp.
    is_settled: bool,
    plain_names: HashSet<OsString>,
}

impl Links {
    /// Starts a check: every directory is looked at anew. Those that the last check did not need are forgotten.
    pub fn refresh(&mut self) {
        self.directories.retain(|_, directory| directory.check == self.check);
        self.check += 1;
    }

    /// Follows every link in the absolute `path`.
    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return paths::resolve(path) };
        let directory = match self.directories.get_mut(parent.as_os_str()) {
            Some(directory) => directory,
            None => self.directories.entry(parent.into()).or_default(),
        };
        if directory.check != self.check {
            directory.look_at(parent, self.check);
        }
        let resolved = directory.resolved.join(name);
        if directory.plain_names.contains(name) {
            return resolved;
        }
        if !resolved.symlink_metadata().map_or_else(|error| error.kind() == ErrorKind::NotFound, |it| !it.is_symlink())
        {
            return paths::resolve(path);
        }
        // If the directory has moved since it was stamped, the name was looked up somewhere else.
        if directory.is_settled && Stamp::of(&directory.resolved) == directory.stamp {
            directory.plain_names.insert(name.into());
        }
        resolved
    }
}

impl Directory {
    fn look_at(&mut self, spelt: &Path, check: u64) {
        (self.check, self.resolved) = (check, paths::resolve(spelt));
        let stamp = Stamp::of(&self.resolved);
        if !self.is_settled || stamp != self.stamp {
            self.plain_names.clear();
            self.is_settled = stamp.is_none_or(|stamp| stamp.has_settled() && keeps_times(&self.resolved));
            self.stamp = stamp;
        }
    }
}

/// Whether the kernel itself stamps each change of `directory`. A network or FUSE file system may not.
fn keeps_times(directory: &Path) -> bool {
    let local = [EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC, FsType(XFS as _)];
    statfs(directory).is_ok_and(|found| local.contains(&found.filesystem_type()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::symlink;

    fn settle(dir: &Path) {
        while Stamp::of(dir).is_some_and(|stamp| !stamp.has_settled()) {
            std::thread::yield_now();
        }
    }

    #[test]
    fn a_link_that_was_away_during_one_check_counts_in_the_next() {
        let root = tempfile::tempdir().unwrap();
        let [above, away, dir] = ["above", "away", "above/dir"].map(|name| root.path().join(name));
        let (link, mut links) = (dir.join("link"), Links::default());
        fs::create_dir_all(&dir).unwrap();
        symlink("secret", &link).unwrap();
        settle(&dir);
        links.refresh();
        links.resolve(&dir.join("other"));
        fs::rename(&above, &away).unwrap();
        links.resolve(&link);
        fs::rename(&away, &above).unwrap();
        links.refresh();
        assert_eq!(links.resolve(&link), paths::resolve(&dir.join("secret")));
    }

    #[test]
    fn a_link_counts_from_the_next_check_on() {
        let root = tempfile::tempdir().unwrap();
        let (dir, mut links) = (root.path().join("dir"), Links::default());
        let path = dir.join("name");
        let mut check = || {
            settle(&dir);
            links.refresh();
            assert_eq!(links.resolve(&path), paths::resolve(&path));
        };
        let changes: [&dyn Fn() -> std::io::Result<()>; 6] = [
            &|| fs::create_dir(&dir),
            &|| symlink("first", &path),
            &|| symlink("second", dir.join("first")),
            &|| fs::remove_file(&path),
            &|| fs::rename(&dir, root.path().join("moved")),
            &|| symlink("moved", &dir),
        ];
        check();
        for change in changes {
            change().unwrap();
            check();
        }
    }
}
