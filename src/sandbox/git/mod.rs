//! Knows how Git lays out a repository, and which parts of one make it run programs.
//!
//! Invariant: what a file in a workdir says can narrow a sandbox, but widens it only if the other side agrees.

mod config;
mod data;
mod index;

pub use config::parse as parse_git_config;
pub use data::{is_git_data, is_message};
pub use index::{count_tracked, index_of};

use config::Config;
use serde::{Deserialize, Serialize};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 1 << 20;
const HOOKS_PATH: &str = "core.hookspath";

/// Submodules nested deeper than this, counting each part of their names, are not looked for.
const DEEPEST_MODULE: usize = 16;

/// The user's settings that decide what a commit or a diff holds. Anything else could be a credential.
const CARRIED: [&str; 11] = [
    "user.name",
    "user.email",
    "author.",
    "committer.",
    "init.defaultbranch",
    "core.autocrlf",
    "core.eol",
    "filter.lfs.",
    "pull.rebase",
    "pull.ff",
    "safe.directory",
];

/// The text of a small regular file. A FIFO or a device gives nothing.
pub fn read_small(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_limited(open_regular(path)?)?).into_owned())
}

/// The content of a small file that a sandbox is to get, unless where it really lies is hidden.
pub fn read_to_share(path: &Path, is_hidden: &dyn Fn(&Path) -> bool) -> Option<Vec<u8>> {
    let file = open_regular(path)?;
    let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    if is_hidden(&real) { None } else { read_limited(file) }
}

fn open_regular(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()
}

fn read_limited(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    file.take(LARGEST_FILE).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Where a one-line file such as `commondir` points.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = read_small(file)?;
    file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}

/// The Git directory that the `.git` in `top` is or names.
pub fn directory_of(top: &Path) -> PathBuf {
    let dot_git = top.join(".git");
    pointer(&dot_git, "gitdir: ").unwrap_or(dot_git)
}

/// The same, or `top` itself if that is a bare repository.
pub fn git_directory_at(top: &Path) -> PathBuf {
    if is_directory(top) { top.to_owned() } else { directory_of(top) }
}

/// The Git directory that has the objects, hooks and configuration for `own`.
pub fn common_directory(own: &Path) -> PathBuf {
    pointer(&own.join("commondir"), "").unwrap_or_else(|| own.to_owned())
}

/// The same for the work tree at `top`.
pub fn common_git_directory(top: &Path) -> PathBuf {
    common_directory(&directory_of(top))
}

/// Whether Git would take `directory` for a Git directory.
pub fn is_directory(directory: &Path) -> bool {
    let has = |name| directory.join(name).exists();
    has("HEAD") && (has("commondir") || (has("objects") && has("refs")))
}

/// The directory that holds the objects of a worktree or submodule, if it lies outside and names `workdir` back.
pub fn outside_directory(workdir: &Path) -> Option<PathBuf> {
    let dot_git = workdir.join(".git");
    let own = pointer(&dot_git, "gitdir: ").filter(|own| !own.starts_with(workdir) && is_directory(own))?;
    if let Some(common) = pointer(&own.join("commondir"), "") {
        let agrees = own.parent()? == common.join("worktrees") && pointer(&own.join("gitdir"), "")? == dot_git;
        return (agrees && is_directory(&common)).then_some(common);
    }
    let mut config = Config::default();
    config.read(&own.join("config"), &own, &own);
    (own.join(config.get("core.worktree")?).canonicalize().ok()? == workdir).then_some(own)
}

/// The `.git` files of the worktrees that belong to the Git directory `common`.
pub fn worktree_links(common: &Path) -> Vec<PathBuf> {
    let links = entries(&common.join("worktrees")).filter_map(|entry| pointer(&entry.path().join("gitdir"), ""));
    links.filter(|link| link.ends_with(".git")).collect()
}

fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

/// What the user's own configuration adds to the [`Controls`] of every repository.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserControls {
    /// Each `core.hooksPath`, whatever its condition. It may be relative to the work tree.
    hooks: Vec<String>,
    files: Vec<OsString>,
}

impl UserControls {
    pub fn read(home: &Path) -> Self {
        let mut config = user_config(home, Path::new(""));
        // Nested includes count towards the limit on files, so this ends.
        while let Some(file) = config.skipped.pop() {
            config.read(&file, home, Path::new(""));
        }
        let hooks = config.entries.into_iter().filter(|(key, _)| key == HOOKS_PATH).map(|(_, path)| path).collect();
        Self { hooks, files: config.files.into_iter().map(Into::into).collect() }
    }

    /// For a worker, which cannot see the home directory: also the targets of links, and the controls of the
    /// repositories at `tops`, whose configuration may include a file from there.
    pub fn for_worker(home: &Path, tops: &[PathBuf]) -> Self {
        let mut own = Self::read(home);
        let mut controls = Controls::new(home, own.clone());
        tops.iter().for_each(|top| controls.add_repository_at(top));
        own.files = controls.paths.into_iter().map(Into::into).collect();
        let hooks = own.hooks.iter().map(|path| config::expand(path, Path::new(""), home));
        let targets = hooks.filter(|path| path.is_absolute()).filter_map(|path| path.canonicalize().ok());
        own.hooks.extend(Vec::from_iter(targets.map(|path| path.to_string_lossy().into_owned())));
        own.files.extend(Vec::from_iter(own.files.iter().filter_map(|file| Some(fs::canonicalize(file).ok()?.into()))));
        own
    }
}

/// The paths through which a repository makes Git run programs. They need not exist.
#[derive(Debug)]
pub struct Controls<'a> {
    home: &'a Path,
    usual_hooks: Vec<String>,
    /// Hooks, configuration and the files that say where these are.
    pub paths: Vec<PathBuf>,
    /// The Git directories: its own, its worktrees' and its submodules'.
    pub directories: Vec<PathBuf>,
}

impl<'a> Controls<'a> {
    /// Starts with the user's own configuration.
    pub fn new(home: &'a Path, user: UserControls) -> Self {
        let paths = user.files.into_iter().map(Into::into).collect();
        Self { home, usual_hooks: user.hooks, paths, directories: Vec::new() }
    }

    /// Adds the repository whose work tree, or whose bare self, is `top`, if there is one.
    pub fn add_repository_at(&mut self, top: &Path) {
        let own = git_directory_at(top);
        if own.exists() {
            self.add_repository(top, &own);
        }
    }

    /// The same with `own` as its Git directory.
    pub fn add_repository(&mut self, top: &Path, own: &Path) {
        let common = common_directory(own);
        if common != own {
            self.add_directory(&common, top, 0);
        }
        self.add_directory(own, top, 0);
    }

    fn add_directory(&mut self, directory: &Path, top: &Path, depth: usize) {
        let (mut config, home) = (Config::default(), self.home);
        for name in ["config", "config.worktree"] {
            config.read(&directory.join(name), home, directory);
        }
        let configured = config.get(HOOKS_PATH).map_or_else(|| self.usual_hooks.clone(), |path| vec![path.into()]);
        let configured = configured.iter().filter(|path| !path.is_empty()).map(|path| config::expand(path, top, home));
        for hooks in configured.chain([directory.join("hooks")]) {
            let links = entries(&hooks).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            self.paths.extend(links.map(|link| link.path()));
            // Husky's hooks in `.husky/_` only call the scripts beside that directory.
            self.paths.extend(hooks.parent().filter(|_| hooks.ends_with(".husky/_")).map(Path::to_owned));
            self.paths.push(hooks);
        }
        self.paths.extend(config.files);
        if self.directories.iter().any(|known| known == directory) {
            return;
        }
        self.directories.push(directory.to_owned());
        self.paths.push(directory.join("commondir"));
        for worktree in entries(&directory.join("worktrees")).map(|entry| entry.path()) {
            self.paths.extend(["commondir", "config.worktree", "gitdir"].map(|name| worktree.join(name)));
            self.directories.push(worktree);
        }
        self.add_modules(&directory.join("modules"), depth);
    }

    fn add_modules(&mut self, parent: &Path, depth: usize) {
        let is_real_directory = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        for module in entries(parent).filter(is_real_directory).filter(|_| depth < DEEPEST_MODULE) {
            let module = module.path();
            if module.join("config").is_file() {
                self.add_directory(&module, &module, depth + 1);
            } else {
                self.add_modules(&module, depth + 1);
            }
        }
    }
}

fn config_home(home: &Path) -> PathBuf {
    let set = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    set.unwrap_or_else(|| home.join(".config"))
}

fn user_config(home: &Path, git_dir: &Path) -> Config {
    let mut config = Config::default();
    for file in ["/etc/gitconfig".into(), config_home(home).join("git/config"), home.join(".gitconfig")] {
        config.read(&file, home, git_dir);
    }
    config
}

/// What a sandbox needs of the user's own Git set-up.
#[derive(Debug, Default)]
pub struct UserSetup {
    /// A configuration file's text.
    pub config: String,
    /// The patterns that the user ignores everywhere.
    pub excludes: Vec<u8>,
}

impl UserSetup {
    /// Reads the set-up that applies in `workdir`. `excludes_at` is where the sandbox will have the patterns.
    pub fn read(home: &Path, workdir: &Path, excludes_at: &str, is_hidden: &dyn Fn(&Path) -> bool) -> Self {
        let config = user_config(home, &directory_of(workdir));
        let named = config.get("core.excludesfile").map(|path| config::expand(path, home, home));
        let excludes = named.unwrap_or_else(|| config_home(home).join("git/ignore"));
        let excludes = read_to_share(&excludes, is_hidden).unwrap_or_default();
        let carried = config.entries.iter().filter(|(key, _)| CARRIED.iter().any(|start| key.starts_with(start)));
        let own = [("include.path", "/etc/gitconfig"), ("core.excludesfile", excludes_at), ("gc.autodetach", "false")];
        let all = own.into_iter().chain(carried.map(|(key, value)| (key.as_str(), value.as_str())));
        Self { config: all.map(|(key, value)| config::render(key, value)).collect(), excludes }
    }
}
