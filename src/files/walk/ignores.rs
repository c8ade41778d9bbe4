//! The ignore files that apply in a directory.
//!
//! Invariant: as in Git, the deepest rule that matches decides, and a repository inherits none from outside.

use crate::files::read::read_at;
use crate::files::scope::Scope;
use crate::sandbox::common_git_directory;
use crate::sys::lock;
use crate::text::diff::lines;
use crate::text::glob;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use nix::fcntl::OFlag;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const LARGEST_FILE: usize = 1 << 20;
/// How much text the matchers that outlive a call may have been made from.
const CACHED_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Ignores(Option<Arc<Level>>);

/// A later one overrides an earlier.
type Rules = Arc<[Gitignore]>;

struct Level {
    /// How many bytes of a real path belong to the rules' directory and its slash.
    base_bytes: usize,
    rules: Rules,
    outer: Ignores,
}

impl Ignores {
    /// What `root` inherits: from the top of its repository, or else of the workdir.
    pub fn above(scope: &Scope, root: &Path) -> Self {
        let has = |directory: &Path, name: &str| directory.join(name).symlink_metadata().is_ok();
        let top = root.ancestors().find(|directory| has(directory, ".git")).unwrap_or(scope.workdir);
        let outer: Vec<_> = root.ancestors().skip(1).take_while(|directory| directory.starts_with(top)).collect();
        outer.iter().rfold(Self::default(), |ignores, outer| ignores.within(scope, outer, |name| has(outer, name)))
    }

    /// These rules and those of `directory`, which `has` some names.
    pub fn within(&self, scope: &Scope, directory: &Path, has: impl Fn(&str) -> bool) -> Self {
        let is_repository = has(".git");
        let outer = if is_repository { Self::default() } else { self.clone() };
        let of_user = is_repository.then(|| scope.guard.user_ignores().into());
        let of_repository = is_repository.then(|| repository_excludes(scope, directory)).flatten();
        let own = |name: &str| has(name).then(|| read(scope, &directory.join(name))).flatten();
        let mut text = String::new();
        // A later file overrides an earlier.
        for content in [of_user, of_repository, own(".gitignore")].iter().flatten() {
            patterns(content).for_each(|line| text.extend([&from_git(&line), "\n"]));
        }
        if let Some(content) = own(".ignore") {
            // `ignore` would follow braces to any depth, and overflow the stack.
            let is_safe = |line: &Cow<str>| !line.contains('{') || glob::compile(line, true).is_ok();
            patterns(&content).filter(is_safe).for_each(|line| text.extend([&line, "\n"]));
        }
        if text.is_empty() {
            return outer;
        }
        Self(Some(Arc::new(Level { base_bytes: directory.join("").as_os_str().len(), rules: compile(text), outer })))
    }

    /// Whether the real `path` is ignored.
    pub fn cover(&self, path: &Path, is_directory: bool) -> bool {
        let levels = std::iter::successors(self.0.as_deref(), |level| level.outer.0.as_deref());
        let below = |level: &Level| OsStr::from_bytes(&path.as_os_str().as_bytes()[level.base_bytes..]);
        let mut verdicts = levels
            .flat_map(|level| level.rules.iter().rev().map(move |rules| rules.matched(below(level), is_directory)));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The lines of an ignore file that are neither empty nor comments.
fn patterns(content: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    let lines = content.strip_prefix(lines::BOM).unwrap_or(content).split(|byte| *byte == b'\n');
    let bodies = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    bodies.filter(|body| !matches!(body, [] | [b'#', ..])).map(String::from_utf8_lossy)
}

/// `line`, spelt so that `ignore` reads it as Git does.
fn from_git(line: &str) -> Cow<'_, str> {
    // Git drops only spaces from the end, and `ignore` any blank. The usual patterns for macOS have `Icon` and a CR.
    match line.trim_end_matches(' ') {
        // To `ignore`, this would take back every pattern before it.
        "!" => "".into(),
        // No path has an empty name. Git takes off a last slash, and matches nothing with the backslash that is left.
        kept if kept.contains("//") || (kept.ends_with(r"\/") && !kept.ends_with(r"\\/")) => "".into(),
        kept if kept.ends_with(char::is_whitespace) => (glob::from_git(kept) + "{}").into(),
        _ if line.contains(['{', '}', '[']) || line.contains("***") => glob::from_git(line).into(),
        _ => line.into(),
    }
}

/// Those of a worktree or a submodule lie where its `.git` file leads.
fn repository_excludes(scope: &Scope, top: &Path) -> Option<Vec<u8>> {
    let read_in = |git_directory: PathBuf| read(scope, &git_directory.join("info/exclude"));
    read_in(top.join(".git")).or_else(|| read_in(common_git_directory(top)))
}

fn read(scope: &Scope, path: &Path) -> Option<Vec<u8>> {
    let place = Some(scope.at(path)).filter(|place| place.status.is_ok() && !scope.withholds(path))?;
    let (file, status) = place.open_file("read", OFlag::O_RDONLY).ok()?;
    read_at(&file, status.st_size as u64, 0, LARGEST_FILE).ok()
}

/// Compiling takes longer than a small walk, so matchers are kept, by their text.
fn compile(text: String) -> Rules {
    static CACHE: Mutex<BTreeMap<String, Rules>> = Mutex::new(BTreeMap::new());
    if let Some(rules) = lock(&CACHE).get(&text) {
        return Arc::clone(rules);
    }
    let rules = matchers(&Vec::from_iter(text.lines())).into();
    let mut cache = lock(&CACHE);
    if cache.keys().map(String::len).sum::<usize>() + text.len() > CACHED_BYTES {
        cache.clear();
    }
    cache.insert(text, Arc::clone(&rules));
    rules
}

/// One matcher, unless it would be larger than the 10 MiB that `globset` allows.
fn matchers(lines: &[&str]) -> Vec<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        // Git, too, passes over a pattern that it cannot read.
        let _ = builder.add_line(None, line);
    }
    match builder.build() {
        Ok(whole) => vec![whole],
        Err(_) if lines.len() == 1 => Vec::new(),
        Err(_) => lines.chunks(lines.len().div_ceil(2)).flat_map(matchers).collect(),
    }
}
