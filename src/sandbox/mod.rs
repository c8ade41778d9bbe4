//! Runs the file worker and commands inside bubblewrap.
//!
//! A [`survey`] of the host yields wishes, the pure [`plan`] turns them into mounts, and [`launch`] starts
//! our own executable among them as [`init`].
//!
//! Invariant: nothing runs without isolation unless the user chose that, and nothing outlives the server.
#![forbid(unsafe_code)]

mod access;
mod baseline;
mod confined;
mod copies;
mod diagnosis;
mod git;
mod guard;
mod hidden;
mod hints;
mod init;
mod join;
mod launch;
mod limits;
mod off_limits;
mod overview;
mod place;
mod plan;
mod protected;
mod proxy;
mod running;
mod secrets;
mod survey;
mod tree;
mod trusted;
mod worker;

pub use copies::is_editors_copy;
pub use git::{common_git_directory, is_git_data, parse_git_config};
pub use guard::{Guard, GuardSpec};
pub use hints::{installation, tells_of_refused_change};
pub use init::{Ending, enter_if_inner};
pub use join::Loopback;
pub use off_limits::{OffLimits, Screen};
pub use plan::Overlay;
pub use protected::Change;
pub use proxy::{Blocked, Proxy};
pub use running::{Invocation, Running};
pub use secrets::MOVABLE;
pub use worker::Worker;

use crate::config::{Dirs, Settings};
use crate::error::{Error, Result};
use crate::policy::Permit;
use crate::text::{escape, names};
use hidden::Hidden;
use launch::Launcher;
use limits::Limits;
use nix::unistd::{AccessFlags, access};
use place::Resolver;
use protected::{Protector, Trees};
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;
use trusted::Trusted;

/// The value of `--sandbox`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Bubblewrap is required.
    Bwrap,
    /// Bubblewrap if it is installed, whether or not it works.
    Auto,
    /// No isolation.
    None,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        const MODES: [(&str, Mode); 3] = [("bwrap", Mode::Bwrap), ("auto", Mode::Auto), ("none", Mode::None)];
        let known = MODES.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, mode)| *mode);
        let advice = || names::suggest(word, MODES.map(|(name, _)| name));
        known.ok_or_else(|| error!("unknown sandbox mode \"{}\"; {}", escape::line(word), advice()))
    }
}

/// A directory that the server was told to serve.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Workdir {
    /// Absolute, with its links as the user spelled them.
    pub typed: PathBuf,
    /// Where it led at start-up.
    pub resolved: PathBuf,
}

/// Starts sandboxes for one server.
pub struct Sandbox {
    launcher: Launcher,
    dirs: Dirs,
    workdirs: Vec<Workdir>,
    read_only: bool,
    trusted: Trusted,
    limits: Limits,
    hidden: Hidden,
    protector: Protector,
    resolved_protector: OnceLock<Protector>,
    trees: Trees,
}

impl Sandbox {
    /// Checks the settings and finds bubblewrap, but starts nothing. `workdirs` must hold all that will be used.
    pub fn new(
        mode: Mode,
        bwrap: &Path,
        dirs: &Dirs,
        settings: &Settings,
        workdirs: Vec<Workdir>,
        read_only: bool,
    ) -> Result<Self> {
        let trusted = Trusted::new(settings, dirs, &workdirs)?;
        let tops: Vec<_> = workdirs.iter().map(|workdir| workdir.resolved.as_path()).collect();
        let server_path = env::var_os("PATH").unwrap_or_default();
        let searched = [&*server_path, trusted.search_path()].into_iter().flat_map(env::split_paths);
        Ok(Self {
            launcher: Launcher::new(find_bwrap(mode, bwrap, &server_path, &tops)?),
            limits: Limits::new(settings)?,
            hidden: Hidden::new(settings, &dirs.home, &workdirs)?,
            protector: Protector::new(&dirs.home, &tops, searched),
            resolved_protector: OnceLock::new(),
            trees: Trees::default(),
            dirs: dirs.clone(),
            trusted,
            workdirs,
            read_only,
        })
    }

    /// Whether bubblewrap is in use.
    pub fn is_isolated(&self) -> bool {
        self.launcher.bwrap.is_some()
    }

    /// Whether changing the absolute, normalised `path` needs the grant `protected-write`.
    pub fn protects(&self, workdir: &Workdir, path: &Path) -> bool {
        let protector = self.resolved_protector.get_or_init(|| self.protector.resolved(&mut Resolver::default()));
        protector.protects(&path.strip_prefix(&workdir.typed).map_or(path.into(), |rest| workdir.resolved.join(rest)))
    }

    /// A guard that knows only what a command with this permit must not see.
    pub fn hiding_guard(&self, permit: &Permit) -> Result<Guard> {
        Guard::new(self.hiding(permit.hidden_paths().iter().chain(permit.denied_paths())))
    }

    /// The same, for a client that reads the patterns in its own way: it also names each match that concerns `top`.
    pub fn exact_guard(&self, permit: &Permit, top: &Path) -> Result<Guard> {
        let concerns = |base: &Path| base.starts_with(top) || top.starts_with(base);
        let matches = self.hidden.search(&mut Resolver::default(), &concerns)?;
        let matches = matches.iter().map(|place| &place.path);
        Guard::new(self.hiding(permit.hidden_paths().iter().chain(permit.denied_paths()).chain(matches)))
    }

    /// What is hidden from every call, and `more`.
    fn hiding<'a>(&self, more: impl Iterator<Item = &'a PathBuf>) -> GuardSpec {
        let hidden = self.hidden.paths(&self.dirs).into_iter().map(Into::into).chain(more.map(Into::into)).collect();
        GuardSpec { hidden, hidden_globs: self.hidden.globs(), ..GuardSpec::default() }
    }

    /// The program that the settings choose for the version-control client `name`.
    pub fn client(&self, name: &str) -> OsString {
        self.trusted.executables.get(name).cloned().unwrap_or_else(|| name.into())
    }

    /// The version-control clients that commands can find, sorted.
    pub fn installed_clients(&self) -> Vec<&'static str> {
        let search_path = self.trusted.search_path();
        trusted::CLIENTS.into_iter().filter(|name| find_program(&self.client(name), search_path).is_some()).collect()
    }
}

/// A program that a command could have planted in a workdir is passed over.
fn find_bwrap(mode: Mode, name: &Path, server_path: &OsStr, workdirs: &[&Path]) -> Result<Option<PathBuf>> {
    if mode == Mode::None {
        return Ok(None);
    }
    let is_planted = |dir: &PathBuf| workdirs.iter().any(|top| dir.starts_with(top) && top.parent().is_some());
    let directories = env::split_paths(server_path).filter(|dir| !is_planted(dir)).chain(["/usr/bin".into()]);
    let search_path = env::join_paths(directories).unwrap_or_default();
    let has_slash = name.components().count() > 1;
    let given = if has_slash { std::path::absolute(name).ok().filter(|path| path.exists()) } else { None };
    match given.or_else(|| find_program(name.as_os_str(), &search_path)) {
        None if mode == Mode::Bwrap => bail!(
            "cannot find {}; install the package bubblewrap, or name the executable with --bwrap \
             (--sandbox none runs without isolation)",
            name.display()
        ),
        found => Ok(found),
    }
}

/// The executable file that a bare name or an absolute path stands for.
pub fn find_program(name: &OsStr, search_path: &OsStr) -> Option<PathBuf> {
    let is_path = name.as_encoded_bytes().contains(&b'/');
    let directories = env::split_paths(search_path).filter(|directory| directory.is_absolute());
    let mut candidates = directories.map(|directory| if is_path { name.into() } else { directory.join(name) });
    candidates.find(|path| path.is_absolute() && access(path, AccessFlags::X_OK).is_ok() && path.is_file())
}
