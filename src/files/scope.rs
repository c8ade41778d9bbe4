//! What one operation may touch, how much it may say and how long it may take.

use super::location;
use super::place::Place;
use super::worker;
use crate::error::Result;
use crate::sandbox::Guard;
use crate::text::budget::Budget;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::borrow::Cow;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long work that is under way may go on after the deadline.
pub const OVERTIME: Duration = Duration::from_secs(2);

/// The limits of one operation.
pub struct Scope<'a> {
    pub guard: &'a Guard,
    pub workdir: &'a Path,
    pub budget: Budget,
    pub deadline: Instant,
    /// Becomes readable when the server gives the call up.
    pub lane: &'a UnixStream,
}

/// What an operation wants with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Look,
    Change,
}

impl Scope<'_> {
    /// `path` as results name it: from the workdir if it lies inside, else whole.
    pub fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.workdir).unwrap_or(path)
    }

    /// `path` for a message.
    pub fn show<'p>(&self, path: &'p Path) -> Cow<'p, str> {
        location::show(path, self.workdir)
    }

    /// The place at a link-free path that needs no admission of its own.
    pub fn at<'p>(&'p self, path: &'p Path) -> Place<'p> {
        Place::at(self, path, path.into())
    }

    /// Has the server open the file of its own that the operation knows by this number.
    pub fn fetch(&self, number: usize) -> Result<File> {
        worker::fetch(self.lane, number)
    }

    /// Whether a walk must pass over the link-free `path`.
    pub fn withholds(&self, path: &Path) -> bool {
        self.guard.hides(path) || self.guard.denies(path)
    }

    /// Refuses an absolute, normalised `path` that the guard keeps from this access.
    pub fn admit(&self, path: &Path, access: Access) -> Result<()> {
        let reason = if self.guard.hides(path) {
            "is hidden by the server's settings or rules; `workdirs` lists what is hidden"
        } else if self.guard.denies(path) {
            "is denied by a rule"
        } else if access == Access::Change && self.guard.protects(path) {
            "is protected, since programs outside the sandbox obey it; name that very path, or use exec, \
             to ask for the grant protected-write"
        } else {
            return Ok(());
        };
        bail!("Permission denied: {} {reason}", self.show(path))
    }

    /// Whether the call was cancelled.
    pub fn is_cancelled(&self) -> bool {
        poll(&mut [PollFd::new(self.lane.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }

    /// Fails if the work must stop now.
    pub fn carry_on(&self) -> Result<()> {
        if self.is_cancelled() {
            bail!("the call was cancelled");
        }
        if Instant::now() > self.deadline + OVERTIME {
            bail!("the time for one call ran out; ask for less, or use exec");
        }
        Ok(())
    }
}

/// Asks whether to carry on only every few milliseconds, for loops too tight for a system call.
pub struct Pulse<'a> {
    scope: &'a Scope<'a>,
    last_check: Instant,
}

impl<'a> Pulse<'a> {
    const INTERVAL: Duration = Duration::from_millis(5);

    pub fn new(scope: &'a Scope) -> Self {
        Self { scope, last_check: Instant::now() }
    }

    pub fn carry_on(&mut self) -> Result<()> {
        if self.last_check.elapsed() < Self::INTERVAL {
            return Ok(());
        }
        self.scope.carry_on().inspect(|()| self.last_check = Instant::now())
    }
}
