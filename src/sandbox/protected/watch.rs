//! Lists the protected files that a command could reach, and afterwards says which have appeared.
//!
//! Invariant: nothing is created beforehand, and only a new `commondir` is touched afterwards.

use super::{CLIENT_SETTINGS, MERCURIAL_CONTROLS, Protector, is_one_of};
use crate::sandbox::git::{self, Controls, UserControls};
use crate::sandbox::place::{Kind, Place, Resolver};
use crate::sandbox::tree::{Tree, Verdict};
use crate::sys::lock;
use crate::text::escape;
use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// What is remembered of each writable tree, from one command to the next.
pub type Trees = Arc<Mutex<HashMap<PathBuf, Tree>>>;

/// Something that a command left behind, and that can make a program run outside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// A repository, hook or setting is new, or a link to one leads elsewhere.
    Appeared(PathBuf),
    /// A `commondir` appeared, and has been given this name.
    MovedAside(PathBuf),
    /// This list of rebase steps has new commands.
    RebaseRuns(PathBuf),
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Appeared(path) | Self::MovedAside(path) | Self::RebaseRuns(path)) = self;
        let path = escape::shortened(&path.to_string_lossy(), 300);
        match self {
            Self::Appeared(_) => write!(f, "{path} is new"),
            Self::MovedAside(_) => write!(f, "a new commondir was moved aside to {path}"),
            Self::RebaseRuns(_) => write!(f, "{path} has new exec lines"),
        }
    }
}

/// The protected files before a command.
pub struct Watch {
    protector: Protector,
    trees: Trees,
    tops: Vec<PathBuf>,
    before: Findings,
}

#[derive(Default)]
struct Findings {
    /// What must not change, by the name under which programs look for it.
    files: BTreeMap<PathBuf, Place>,
    /// The `.git` and `.hg` directories, most of whose content may change.
    repositories: BTreeMap<PathBuf, Place>,
    /// Each Git directory, with the commands that a rebase in it would run.
    git_directories: BTreeMap<PathBuf, Vec<String>>,
}

impl Watch {
    /// Searches the trees at `tops`.
    pub fn begin(protector: &Protector, trees: &Trees, tops: Vec<PathBuf>, resolver: &mut Resolver) -> Self {
        let (protector, trees) = (protector.clone(), Arc::clone(trees));
        let mut watch = Self { protector, trees, tops, before: Findings::default() };
        watch.before = Findings::new(&watch.protector, watch.search(), resolver);
        watch
    }

    /// The protected files that the usual names directly in `top` lead to. No directory of the tree is read.
    pub fn glance(protector: &Protector, top: &Path, resolver: &mut Resolver) -> Vec<Place> {
        let named = [".git", ".hg", "HEAD"].iter().chain(&CLIENT_SETTINGS).map(|name| top.join(name));
        let present = named.filter(|path| path.symlink_metadata().is_ok()).collect();
        Findings::new(protector, present, resolver).files.into_values().collect()
    }

    /// What the sandbox must keep read-only.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.before.files.values()
    }

    /// Searches again, once no process of the command is left.
    pub fn changes(self) -> Vec<Change> {
        let mut changes: Vec<_> = self.before.git_directories.keys().filter_map(|dir| self.disarm(dir)).collect();
        let after = Findings::new(&self.protector, self.search(), &mut Resolver::default());
        let is_new = |before: &BTreeMap<_, _>, path: &PathBuf, place: &Place| before.get(path) != Some(place);
        let files = after.files.iter().filter(|(path, place)| is_new(&self.before.files, path, place));
        let tops = after.repositories.iter().filter(|(path, place)| is_new(&self.before.repositories, path, place));
        let mut appeared: Vec<_> = files.chain(tops).map(|(path, _)| path).collect();
        appeared.sort();
        appeared.dedup_by(|later, earlier| later.starts_with(earlier));
        changes.extend(appeared.into_iter().cloned().map(Change::Appeared));
        for (directory, commands) in &after.git_directories {
            let known = self.before.git_directories.get(directory);
            if commands.iter().any(|command| known.is_none_or(|known| !known.contains(command))) {
                changes.push(Change::RebaseRuns(directory.join(REBASE_STEPS)));
            }
        }
        changes
    }

    /// A `commondir` sends Git elsewhere for its configuration, and an empty one to mount over would break Git.
    fn disarm(&self, git_directory: &Path) -> Option<Change> {
        let file = git_directory.join("commondir");
        if self.before.files.contains_key(&file) || file.symlink_metadata().is_err() {
            return None;
        }
        let names = (1..).map(|number| git_directory.join(format!("commondir.untrusted-{number}")));
        let aside = names.into_iter().find(|name| name.symlink_metadata().is_err())?;
        fs::rename(file, &aside).ok().map(|()| Change::MovedAside(aside))
    }

    fn search(&self) -> Vec<PathBuf> {
        let mut trees = lock(&self.trees);
        let search = |top: &PathBuf| trees.entry(top.clone()).or_default().search(top, &|path| judge(top, path));
        self.tops.iter().flat_map(search).collect()
    }
}

impl Findings {
    /// Follows up the entries that a search has `taken`.
    fn new(protector: &Protector, taken: Vec<PathBuf>, resolver: &mut Resolver) -> Self {
        let home = Path::new(&protector.home);
        let (mut controls, mut repositories) = (Controls::new(home, UserControls::read(home)), Vec::new());
        controls.paths.extend(protector.fixed.iter().map(PathBuf::from));
        for path in taken {
            let (name, parent) = (path.file_name().unwrap_or_default(), path.parent().unwrap_or(&path));
            if is_one_of(name, &[".git"]) {
                controls.add_repository(parent, &git::directory_of(parent));
                if path.is_dir() { repositories.push(path) } else { controls.paths.push(path) }
            } else if is_one_of(name, &[".hg"]) {
                controls.paths.extend(MERCURIAL_CONTROLS.map(|name| path.join(name)));
                repositories.push(path);
            } else if name == "HEAD" {
                if git::is_directory(parent) {
                    controls.add_repository(parent, parent);
                    repositories.push(path);
                }
            } else {
                controls.paths.push(path);
            }
        }
        let mut locate = |paths: Vec<PathBuf>| {
            let places = paths.into_iter().map(|path| (resolver.resolve(&path), path));
            let present = places.filter(|(place, path)| place.kind != Kind::Missing || path.is_symlink());
            present.map(|(place, path)| (path, place)).collect()
        };
        let git_directories =
            controls.directories.into_iter().map(|dir| (dir.clone(), rebase_commands(&dir))).collect();
        Self { files: locate(controls.paths), repositories: locate(repositories), git_directories }
    }
}

fn judge(top: &Path, path: &Path) -> Verdict {
    // Packages ship editor settings that nothing reads, and protecting those would stop their removal.
    let is_packaged = || path.iter().skip(top.iter().count()).any(|name| name == "node_modules");
    match path.file_name().unwrap_or_default() {
        name if is_one_of(name, &[".git", ".hg"]) || (name == "HEAD" && !path.is_dir()) => Verdict::Take,
        name if is_one_of(name, &CLIENT_SETTINGS) && !is_packaged() => Verdict::Take,
        _ => Verdict::Enter,
    }
}

const REBASE_STEPS: &str = "rebase-merge/git-rebase-todo";

fn rebase_commands(git_directory: &Path) -> Vec<String> {
    let steps = git::read_small(&git_directory.join(REBASE_STEPS)).unwrap_or_default();
    steps.lines().filter(|line| matches!(line.split_whitespace().next(), Some("exec" | "x"))).map(Into::into).collect()
}
