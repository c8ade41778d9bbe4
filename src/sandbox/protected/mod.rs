//! Knows which files make programs run outside the sandbox: hooks, repository configuration, clients' settings.
//!
//! Invariant: only names below a workdir count, so a workdir may itself lie in a directory such as `.claude`.

mod watch;

pub use watch::{Change, Trees, Watch};

use super::git::{self, Controls, UserControls};
use super::place::Resolver;
use crate::config::paths::holds;
use crate::config::store::Stamp;
use crate::sys::lock;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const CLIENT_SETTINGS: [&str; 6] = [".mcp.json", ".claude", ".codex", ".gemini", ".cursor", ".vscode"];

const MERCURIAL_CONTROLS: [&str; 3] = ["hgrc", "hgrc-not-shared", "sharedpath"];

/// The user's own version-control settings, below the home directory.
const USER_SETTINGS: [&str; 4] = [".gitconfig", ".config/git/config", ".hgrc", ".subversion/config"];

/// Directories whose protected paths are remembered.
const MOST_SITES: usize = 256;

/// How long file tools go by what they have read of the user's Git configuration, and of included files.
pub const CONFIGURATION_LIFE: Duration = Duration::from_secs(1);

/// Whatever its case, since some file systems ignore that.
pub fn is_one_of(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The linked worktree that holds `path`, if a client keeps it among its settings, as in `.claude/worktrees/NAME`.
pub fn clients_worktree(path: &Path) -> Option<&Path> {
    let is_store = |dir: &Path| {
        let owner = dir.parent().and_then(Path::file_name);
        dir.ends_with("worktrees") && owner.is_some_and(|name| is_one_of(name, &CLIENT_SETTINGS))
    };
    let store = path.ancestors().skip(1).find(|dir| is_store(dir))?;
    path.ancestors().skip(1).take_while(|dir| *dir != store).filter(|dir| dir.join(".git").is_file()).last()
}

/// Judges single paths, which need not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protector {
    home: OsString,
    workdirs: Vec<OsString>,
    /// What is protected outside any repository.
    fixed: Vec<OsString>,
    /// Given to a worker, which cannot read them for itself.
    pub(super) user: Option<UserControls>,
}

/// The protected paths of one directory, and the files whose change would make the list wrong.
struct Site {
    paths: Vec<PathBuf>,
    sources: Vec<(PathBuf, Option<Stamp>)>,
    surveyed: Instant,
}

impl Protector {
    /// `program_dirs` are searched for programs outside. Those in a workdir belong to its project, and stay writable.
    pub fn new(home: &Path, workdirs: &[&Path], program_dirs: impl Iterator<Item = PathBuf>) -> Self {
        let outside = program_dirs.filter(|dir| dir.is_absolute() && !workdirs.iter().any(|top| dir.starts_with(top)));
        let in_home = USER_SETTINGS.iter().chain(&CLIENT_SETTINGS).map(|name| home.join(name));
        let fixed = in_home.chain(outside).map(|path| path.components().collect::<PathBuf>().into()).collect();
        Self { home: home.into(), workdirs: workdirs.iter().map(OsString::from).collect(), fixed, user: None }
    }

    /// The same, knowing also where its fixed paths lead.
    pub fn resolved(&self, resolver: &mut Resolver) -> Self {
        let targets = self.fixed.iter().map(|path| resolver.resolve(Path::new(path)).path.into_os_string());
        let mut fixed: Vec<_> = targets.chain(self.fixed.iter().cloned()).collect();
        fixed.sort_unstable();
        fixed.dedup();
        Self { fixed, ..self.clone() }
    }

    /// Whether changing the absolute, normalised `path` needs the grant `protected-write`.
    pub fn protects(&self, path: &Path) -> bool {
        let workdirs = self.workdirs.iter().map(Path::new).filter(|top| path.starts_with(top));
        self.protects_below(workdirs.max_by_key(|top| top.as_os_str().len()).unwrap_or(Path::new("/")), path)
    }

    /// The same, with `top` as the workdir that holds `path`.
    pub fn protects_below(&self, top: &Path, path: &Path) -> bool {
        let is_within = |protected: &Path| holds(protected.as_os_str(), path) && !top.starts_with(protected);
        let is_site = |dir: &&Path| *dir == top || [".git", "HEAD"].iter().any(|name| dir.join(name).exists());
        let has_protected_name = path.strip_prefix(top).is_ok_and(has_protected_name);
        has_protected_name
            || self.fixed.iter().map(Path::new).any(is_within)
            || path
                .ancestors()
                .skip(1)
                .take_while(|dir| dir.starts_with(top))
                .filter(is_site)
                .any(|site| self.any_at(site, &|protected| is_within(protected) || protected.starts_with(path)))
    }

    fn any_at(&self, top: &Path, test: &dyn Fn(&Path) -> bool) -> bool {
        static SITES: Mutex<Option<HashMap<PathBuf, Site>>> = Mutex::new(None);
        let mut sites = lock(&SITES);
        let sites = sites.get_or_insert_default();
        if !sites.get(top).is_some_and(Site::is_current) {
            if sites.len() == MOST_SITES {
                sites.clear();
            }
            sites.insert(top.to_owned(), Site::survey(top, self));
        }
        sites[top].paths.iter().any(|path| test(path))
    }
}

impl Site {
    fn survey(top: &Path, protector: &Protector) -> Self {
        let (home, surveyed) = (Path::new(&protector.home), Instant::now());
        let clients = CLIENT_SETTINGS.map(|name| top.join(name));
        let shared = git::common_directory(&git::git_directory_at(top));
        let sources = clients.iter().cloned().chain([top.join(".git"), shared.join("config"), shared.join("hooks")]);
        // A stamp that is too young to be trusted is kept as none, which no existing file matches.
        let sources = sources.map(|path| (Stamp::of_name(&path).filter(Stamp::has_settled), path));
        let sources = sources.map(|(stamp, path)| (path, stamp)).collect();

        let mut controls = Controls::new(home, protector.user.clone().unwrap_or_else(|| UserControls::read(home)));
        controls.add_repository_at(top);
        let (mut resolver, mut paths) = (Resolver::default(), Vec::new());
        for path in controls.paths.into_iter().chain(clients) {
            let place = resolver.resolve(&path);
            paths.extend(place.links.into_iter().map(|(link, _)| link).chain([place.path]));
        }
        Self { paths, sources, surveyed }
    }

    fn is_current(&self) -> bool {
        self.surveyed.elapsed() < CONFIGURATION_LIFE
            && self.sources.iter().all(|(path, stamp)| Stamp::of_name(path) == *stamp)
    }
}

/// A file named `HEAD` counts because it can turn its directory into a repository.
fn has_protected_name(relative: &Path) -> bool {
    let mut names = relative.iter();
    while let Some(name) = names.next() {
        let rest = names.as_path();
        if is_one_of(name, &[".git"]) {
            return rest != Path::new("info/exclude") && rest.as_os_str() != "index.lock";
        }
        let is_mercurial = || rest.iter().next().is_none_or(|next| is_one_of(next, &MERCURIAL_CONTROLS));
        if is_one_of(name, &CLIENT_SETTINGS) || (is_one_of(name, &[".hg"]) && is_mercurial()) {
            return true;
        }
    }
    relative.ends_with("HEAD")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_count_below_the_workdir_only() {
        let workdirs = [Path::new("/none/.claude/w")];
        let program_dirs = ["/none/bin", "/none/.claude/w/.venv/bin"].map(PathBuf::from).into_iter();
        let protector = Protector::new(Path::new("/none"), &workdirs, program_dirs);
        let protects = |path| protector.protects(&workdirs[0].join(path));
        for path in [".git", "a/.GIT/hooks/x", ".git/commondir", "a/.vscode/b", ".hg/hgrc", "a/HEAD", "/none/bin/ls"] {
            assert!(protects(path), "{path}");
        }
        for path in ["src/a.rs", ".gitignore", ".git/info/exclude", ".hg/store/x", ".venv/bin/pip", "/none/notes"] {
            assert!(!protects(path), "{path}");
        }
    }
}
