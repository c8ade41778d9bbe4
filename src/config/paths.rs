//! The two spellings of a path that rules and grants compare.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// As many links as the kernel follows in one lookup.
pub(crate) const MAX_LINKS: usize = 40;

/// Drops `.`, `..` and extra slashes from an absolute path, without looking at the disk.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// Whether `path` is or lies below `top`, both normalised. It is many times faster than `Path::starts_with`.
pub(crate) fn holds(top: &OsStr, path: &Path) -> bool {
    let rest = path.as_os_str().as_bytes().strip_prefix(top.as_bytes());
    rest.is_some_and(|rest| top.len() == 1 || matches!(rest.first(), None | Some(b'/')))
}

/// Follows every symbolic link in an absolute path. Its end, or a link's target, need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    resolve_with(path, |name| fs::read_link(name).ok())
}

/// The same, asking `read_link` about each name on the way.
pub(crate) fn resolve_with(path: &Path, mut read_link: impl FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    let mut resolved = PathBuf::with_capacity(path.as_os_str().len());
    follow(path, &mut resolved, &mut { MAX_LINKS }, &mut read_link);
    resolved
}

fn follow(
    path: &Path,
    resolved: &mut PathBuf,
    links_left: &mut usize,
    read_link: &mut impl FnMut(&Path) -> Option<PathBuf>,
) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                if let (Some(target), 1..) = (read_link(resolved), *links_left) {
                    *links_left -= 1;
                    resolved.pop();
                    follow(&target, resolved, links_left, read_link);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn every_spelling_has_one_normal_form() {
        for (typed, normal) in [("/a//b/", "/a/b"), ("/a/./c/../b", "/a/b"), ("/../..", "/")] {
            assert_eq!(normalise(Path::new(typed)).as_os_str(), normal);
        }
    }

    #[test]
    fn dangling_links_resolve_and_loops_end() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        symlink("sub/../missing", dir.join("dangling")).unwrap();
        symlink("loop", dir.join("loop")).unwrap();
        assert_eq!(resolve(&dir.join("dangling/x")), dir.join("missing/x"));
        assert_eq!(resolve(&dir.join("loop")), dir.join("loop"));
    }
}
