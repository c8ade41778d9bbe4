//! Turns a path into an open directory and a name in it.
//!
//! Invariant: the directory is opened by the very path that the guard admitted, in one step that
//! fails on any link, and the name is never followed. So a link swapped in later leads nowhere.

use super::location::spell;
use super::scope::{Access, Scope};
use super::{Location, look_alike};
use crate::config::paths;
use crate::error::{Error, Result};
use crate::sys::fs::{self, Kind};
use crate::sys::random;
use crate::text::escape;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, fstat};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(10);
const LONGEST_PATH_SHOWN: usize = 500;
const SPARE_PREFIX: &str = ".mcp-fs-";

/// What a link at the end of a path means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Target,
    Itself,
}

/// A name, which need not exist, at a known real path.
#[derive(Clone)]
pub struct Place<'a> {
    pub scope: &'a Scope<'a>,
    /// The path as the call gave it.
    pub asked: &'a Path,
    /// The same place without links.
    pub real: PathBuf,
    /// What the name stood for when it was located.
    pub status: nix::Result<FileStat>,
    parent: nix::Result<Arc<OwnedFd>>,
}

impl<'a> Place<'a> {
    /// Locates the absolute path `asked`, if the guard admits both its spelling and where it leads.
    pub fn locate(scope: &'a Scope, asked: &'a Path, link: Link, access: Access) -> Result<Self> {
        let spelt = paths::normalise(asked);
        scope.admit(&spelt, access)?;
        if asked.components().all(|part| part != Component::ParentDir) {
            let place = Self::at(scope, asked, spelt);
            let leads_on = link == Link::Target && place.kind() == Some(Kind::Symlink);
            if place.parent.is_ok() && !leads_on {
                return place.within_grants(access);
            }
        }
        let real = match (link, asked.parent(), asked.file_name()) {
            (Link::Itself, Some(parent), Some(name)) => paths::resolve(parent).join(name),
            _ => paths::resolve(asked),
        };
        scope.admit(&real, access)?;
        let mut place = Self::at(scope, asked, real);
        if link == Link::Target && place.kind() == Some(Kind::Symlink) {
            place.status = Err(Errno::ELOOP);
        }
        place.within_grants(access)
    }

    /// Elsewhere the sandbox has only stand-ins, which would give a wrong answer or swallow a change.
    fn within_grants(self, access: Access) -> Result<Self> {
        let guard = self.scope.guard;
        let (verb, granted) = match access {
            Access::Look => ("reach", guard.readable(&self.real)),
            Access::Change => ("change", guard.writable(&self.real)),
        };
        if granted {
            return Ok(self);
        }
        let reason = if self.real != paths::normalise(self.asked) {
            format!("it leads to {}, outside this call's grants; name that path to ask for them", spell(&self.real))
        } else if guard.readable(&self.real) {
            "the sandbox has it read-only".into()
        } else {
            "the sandbox does not have it".into()
        };
        Err(self.refusal(verb, &reason))
    }

    /// The place at a link-free path that needs no admission of its own.
    pub fn at(scope: &'a Scope, asked: &'a Path, real: PathBuf) -> Self {
        let parent = fs::directory_handle(real.parent().unwrap_or(&real)).map(Arc::new);
        let mut place = Self { scope, asked, real, status: Err(Errno::ENOENT), parent };
        place.status = place.current_status();
        place
    }

    /// The place of `name` in this one, which is open as `directory`.
    pub fn child(&self, directory: &Arc<OwnedFd>, name: &OsStr) -> Self {
        let (real, status) = (self.real.join(name), fs::status_in(directory, name));
        Self { scope: self.scope, asked: self.asked, real, status, parent: Ok(Arc::clone(directory)) }
    }

    /// An unused name in the same directory.
    pub fn spare_sibling(&self) -> Self {
        let name = format!("{SPARE_PREFIX}{:016x}.tmp", u64::from_ne_bytes(random::bytes()));
        Self { real: self.real.with_file_name(name), status: Err(Errno::ENOENT), ..self.clone() }
    }

    /// Its real path, as the log has it.
    pub fn location(&self) -> Location {
        Location(self.real.clone())
    }

    /// The open directory and the name in it.
    pub fn entry(&self) -> nix::Result<(&OwnedFd, &OsStr)> {
        let parent = self.parent.as_ref().map_err(|errno| *errno)?;
        Ok((parent, self.real.file_name().unwrap_or(".".as_ref())))
    }

    /// What was there when the place was located.
    pub fn kind(&self) -> Option<Kind> {
        self.status.as_ref().ok().map(Kind::of)
    }

    /// What is there now.
    pub fn current_status(&self) -> nix::Result<FileStat> {
        self.entry().and_then(|(parent, name)| fs::status_in(parent, name))
    }

    /// Opens whatever is there.
    pub fn open(&self, flags: OFlag) -> nix::Result<OwnedFd> {
        self.entry().and_then(|(parent, name)| fs::open_in(parent, name, flags))
    }

    /// Opens a regular file. Anything else is refused before it is opened, and again afterwards.
    pub fn open_file(&self, verb: &str, flags: OFlag) -> Result<(File, FileStat)> {
        let regular = |status: nix::Result<FileStat>| {
            let status = status.map_err(|errno| self.failure(verb, errno))?;
            match Kind::of(&status) {
                Kind::File => Ok(status),
                Kind::Directory => Err(self.refusal(verb, "it is a directory; `list` shows what it holds")),
                other => Err(self.refusal(verb, &format!("it is a {}, not a regular file", other.name()))),
            }
        };
        regular(self.status)?;
        let file = self.open(flags).map_err(|errno| self.failure(verb, errno))?;
        regular(fstat(&file)).map(|status| (file.into(), status))
    }

    /// Waits until no other change is under way on `file`, and keeps others out until it is closed.
    /// Returns its status, or `None` if the name now stands for another file.
    pub fn take_turn(&self, verb: &str, file: &File) -> Result<Option<FileStat>> {
        let give_up = self.scope.deadline.min(Instant::now() + LONGEST_WAIT_FOR_TURN);
        if !fs::lock_by(file, give_up, &|| self.scope.is_cancelled()) {
            return Err(self.refusal(verb, "another program keeps it locked; try again later"));
        }
        let (open, named) = (fstat(file).map_err(|errno| self.failure(verb, errno))?, self.current_status());
        Ok(named.ok().filter(|named| (named.st_dev, named.st_ino) == (open.st_dev, open.st_ino)))
    }

    /// A new file would split hard links, and writing through them would change files that the call did not name.
    pub fn check_single_link(&self, verb: &str, status: &FileStat) -> Result<()> {
        if status.st_nlink <= 1 {
            return Ok(());
        }
        let reason = format!(
            "it is multiply-linked ({} hard links); to change this name alone, copy the file with path-op, unlink it \
             and rename the copy; to change them all, use exec",
            status.st_nlink
        );
        Err(self.refusal(verb, &reason))
    }

    /// The error `cannot VERB PATH: REASON`.
    pub fn refusal(&self, verb: &str, reason: &str) -> Error {
        error!("cannot {verb} {}: {reason}", escape::shortened(&self.scope.show(self.asked), LONGEST_PATH_SHOWN))
    }

    /// The error for a failed system call, with the next step.
    pub fn failure(&self, verb: &str, cause: impl Into<io::Error>) -> Error {
        let cause = cause.into();
        let Some(errno) = cause.raw_os_error().map(Errno::from_raw) else {
            return self.refusal(verb, &cause.to_string());
        };
        let advice = match errno {
            Errno::ENOENT => look_alike::advice(self).unwrap_or_default(),
            Errno::EACCES | Errno::EPERM => {
                return self
                    .refusal(verb, "the mode or owner of the file or its directory forbids it; `stat` shows modes");
            }
            Errno::EEXIST => return self.refusal(verb, "it already exists; remove it first, or choose another name"),
            Errno::ECANCELED => {
                return self.scope.carry_on().err().unwrap_or_else(|| self.refusal(verb, errno.desc()));
            }
            Errno::ENODATA => return self.refusal(verb, "another program changed it meanwhile; try again"),
            Errno::ENOTEMPTY => "; pass recursive=true to remove what it holds".into(),
            _ => String::new(),
        };
        self.refusal(verb, &format!("{}{advice}", errno.desc()))
    }
}

/// Whether `path` has a name that [`Place::spare_sibling`] gives.
pub fn is_spare(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SPARE_PREFIX.as_bytes()))
}
