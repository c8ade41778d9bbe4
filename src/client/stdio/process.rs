//! Starts a server's process, below a keeper or in a sandbox, and ends it.
//!
//! Invariant: a sandboxed server gets its grants and the named variables, and nothing of our environment.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::{END_LIMIT, keeper};
use crate::config::{Dirs, Settings};
use crate::error::{Context, Error, Result};
use crate::policy::vocabulary::FS;
use crate::policy::{Grants, Permit, Restrictions};
use crate::sandbox::{Invocation, Mode, Running, Sandbox, Workdir};
use crate::sys::cancel::Cancel;
use crate::sys::spawn::{self, Child, Orphan};
use crate::text::escape;

/// Where a sandboxed server starts if it has no workdir: a directory that every sandbox shows anyway.
const NO_WORKDIR: &str = "/usr/share";

/// How to start a server.
#[derive(Clone, Default)]
pub struct Launch {
    /// The program and its arguments. It must not be empty.
    pub argv: Vec<OsString>,
    /// Variables on top of ours, or of the sandbox's.
    pub environment: Vec<(String, String)>,
    /// Where it starts, as an absolute path.
    pub workdir: Option<PathBuf>,
    /// Its sandbox.
    pub confinement: Option<Confinement>,
    /// It has no terminal, so Ctrl-C does not reach it.
    pub is_detached: bool,
}

/// What decides a server's sandbox.
#[derive(Clone)]
pub struct Confinement {
    /// What it may reach.
    pub grants: Grants,
    /// Where our own files are, which stay hidden.
    pub dirs: Dirs,
    /// Holds the mounts and variables of every sandbox.
    pub settings: Arc<Settings>,
}

/// A running server.
pub(super) trait Process {
    /// Becomes readable when it has ended.
    fn ending_fd(&self) -> BorrowedFd<'_>;

    /// Ends whatever still runs, and says how the server ended.
    fn end(&mut self) -> String;

    /// What it may have lacked, going by its last words.
    fn hint(&self, _words: &str) -> Option<String> {
        None
    }
}

impl Launch {
    pub(super) fn of(command: &Command) -> Self {
        let text = |word: &std::ffi::OsStr| word.to_string_lossy().into_owned();
        Self {
            argv: [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect(),
            environment: command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?)))).collect(),
            workdir: command.get_current_dir().map(Into::into),
            ..Self::default()
        }
    }

    /// Starts the server with these standard streams, and lends it to `watch`.
    pub(super) fn run(self, streams: [OwnedFd; 3], watch: &mut dyn FnMut(&mut dyn Process) -> Error) -> Result<Error> {
        let typed = self.workdir.as_deref().unwrap_or(Path::new(NO_WORKDIR));
        let resolve =
            || typed.join(".").canonicalize().context(|| format!("the workdir {} is unavailable", typed.display()));
        let Some(Confinement { grants, dirs, settings }) = &self.confinement else {
            self.workdir.as_ref().map(|_| resolve()).transpose()?;
            return Ok(watch(&mut self.spawn(streams)?));
        };
        let workdir = Workdir { typed: typed.into(), resolved: resolve()? };
        let sandbox = Sandbox::new(Mode::Bwrap, Path::new("bwrap"), dirs, settings, vec![workdir.clone()], false)?;
        // The owner gave these grants on the command line.
        let permit = Permit::new(FS.closure(grants), Restrictions::default());
        let invocation = Invocation { argv: self.argv, environment: self.environment, ..Invocation::default() };
        let borrowed = streams.each_ref().map(AsFd::as_fd);
        let mut running = sandbox.start(&permit, &workdir, &invocation, borrowed, &Cancel::default())?;
        drop(streams);
        Ok(watch(&mut running))
    }

    fn spawn(self, [input, output, errors]: [OwnedFd; 3]) -> Result<Child> {
        let mut command = keeper::command(&self.argv, self.is_detached);
        command.envs(self.environment).stdin(input).stdout(output).stderr(errors);
        if let Some(workdir) = &self.workdir {
            command.current_dir(workdir).env("PWD", workdir);
        }
        let name = || escape::line(&self.argv[0].to_string_lossy());
        spawn::spawn(command, Orphan::Terminated).context(|| format!("cannot start {}", name()))
    }
}

impl Process for Child {
    fn ending_fd(&self) -> BorrowedFd<'_> {
        self.exit_fd()
    }

    fn end(&mut self) -> String {
        self.signal(Signal::SIGTERM);
        self.ends_within(END_LIMIT - Duration::from_secs(1));
        let status = self.status().ok().flatten();
        describe(status.and_then(|it| it.code()), status.and_then(|it| it.signal()))
    }
}

impl Process for Running {
    fn ending_fd(&self) -> BorrowedFd<'_> {
        Running::ending_fd(self)
    }

    fn end(&mut self) -> String {
        let (ending, _) = Running::end(self);
        describe(ending.exit.map(Into::into), ending.signal.map(Into::into))
    }

    fn hint(&self, words: &str) -> Option<String> {
        let general = "Its sandbox shows only the system directories, its grants and the settings mount.LABEL.";
        Running::hint(self, words).or(Some(general.into()))
    }
}

/// A shell and the keeper both report a signal as 128 and its number.
fn describe(exit: Option<i32>, signal: Option<i32>) -> String {
    let name = |number| Signal::try_from(number).ok().map(Signal::as_str);
    match (exit, name(signal.or(exit.map(|code| code - 128)).unwrap_or(Signal::SIGKILL as i32))) {
        (Some(code), Some(signal)) => format!("exit status: {code}, from {signal}"),
        (Some(code), None) => format!("exit status: {code}"),
        (None, signal) => signal.unwrap_or("a signal").into(),
    }
}
