//! Finds names in a directory tree again and again, rereading only the directories that have changed.
//!
//! Invariant: a directory that cannot be searched is itself reported, so that nothing hides in it.

use crate::config::store::Stamp;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// A directory that lies deeper than this counts as one that cannot be searched.
const DEEPEST: usize = 128;

/// Large, and without files of the user's.
const KERNEL_TREES: [&str; 3] = ["/proc", "/sys", "/dev"];

/// What a search wants of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Report it, and do not look inside.
    Take,
    /// Look inside, if it is a directory.
    Enter,
    /// Neither.
    Skip,
}

/// What is remembered of a directory. The same `Tree` must always get the same root and judge.
#[derive(Default)]
pub struct Tree {
    stamp: Option<Stamp>,
    taken: Vec<OsString>,
    /// Sorted by name.
    children: Vec<(OsString, Tree)>,
}

impl Tree {
    /// The entries below `root` that `judge` takes. Links are not followed.
    pub fn search(&mut self, root: &Path, judge: &dyn Fn(&Path) -> Verdict) -> Vec<PathBuf> {
        let mut found = Vec::new();
        self.visit(&mut root.to_owned(), 0, judge, &mut found);
        found
    }

    fn visit(&mut self, path: &mut PathBuf, depth: usize, judge: &dyn Fn(&Path) -> Verdict, found: &mut Vec<PathBuf>) {
        let stamp = Stamp::of_name(path);
        if stamp.is_none() || stamp != self.stamp {
            let settled = stamp.filter(Stamp::has_settled);
            match if depth < DEEPEST { self.reread(path, judge) } else { Err(ErrorKind::Other.into()) } {
                Ok(()) => self.stamp = settled,
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return,
                Err(_) => return found.push(path.clone()),
            }
        }
        found.extend(self.taken.iter().map(|name| path.join(name)));
        for (name, child) in &mut self.children {
            path.push(name);
            child.visit(path, depth + 1, judge, found);
            path.pop();
        }
    }

    fn reread(&mut self, directory: &Path, judge: &dyn Fn(&Path) -> Verdict) -> std::io::Result<()> {
        let mut known = std::mem::take(self).children;
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let path = entry.path();
            match judge(&path) {
                Verdict::Take => self.taken.push(entry.file_name()),
                Verdict::Enter if KERNEL_TREES.iter().any(|tree| path.as_os_str() == *tree) => {}
                Verdict::Enter if entry.file_type().is_ok_and(|kind| kind.is_dir()) => {
                    let name = entry.file_name();
                    let index = known.binary_search_by(|(known, _)| known.cmp(&name));
                    let child = index.map(|index| std::mem::take(&mut known[index].1)).unwrap_or_default();
                    self.children.push((name, child));
                }
                Verdict::Enter | Verdict::Skip => {}
            }
        }
        self.children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_search_sees_the_tree_as_it_is_now() {
        let scratch = tempfile::tempdir().unwrap();
        let (top, mut tree) = (scratch.path(), Tree::default());
        let judge = |path: &Path| if path.ends_with("key") { Verdict::Take } else { Verdict::Enter };
        fs::create_dir_all(top.join("a/b")).unwrap();
        assert!(tree.search(top, &judge).is_empty());
        fs::write(top.join("a/b/key"), "").unwrap();
        assert_eq!(tree.search(top, &judge), [top.join("a/b/key")]);
        fs::rename(top.join("a"), top.join("c")).unwrap();
        assert_eq!(tree.search(top, &judge), [top.join("c/b/key")]);
    }
}
