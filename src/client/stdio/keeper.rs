//! Runs between us and a server, as our own executable, so that someone is left to end it if we are killed.
//!
//! Invariant: the keeper ends only after every descendant of the server has, in whichever group or session.
//! It adopts their orphans, and SIGTERM, which the kernel sends when we die, starts the clearing up.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, io, mem};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout, getpid, setsid};

use super::GRACE;
use crate::sys::spawn::{self, Orphan, inside};
use crate::text::escape;

/// The first argument of a keeper. The server's command follows.
const MARKER: &str = "--keep";
/// The same for a keeper that leaves our terminal.
const DETACHED_MARKER: &str = "--keep-detached";
/// The time between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// The time between rounds of SIGKILL, for processes that were forked meanwhile.
const KILL_ROUND: Duration = Duration::from_millis(50);

/// Whether this executable can be a keeper.
static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// The command that runs `argv`, below a keeper if there can be one.
pub(super) fn command(argv: &[OsString], is_detached: bool) -> Command {
    if !IS_AVAILABLE.load(Ordering::Relaxed) {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]);
        return command;
    }
    let mut command = Command::new("/proc/self/exe");
    command.arg0("mcp-keeper").arg(if is_detached { DETACHED_MARKER } else { MARKER }).args(argv);
    command
}

pub(super) fn enter_if_keeper() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let first = arguments.next().unwrap_or_default();
    if first == DETACHED_MARKER {
        // Only the leader of a group fails here, and a new child is none.
        setsid().ok();
    } else if first != MARKER {
        IS_AVAILABLE.store(true, Ordering::Relaxed);
        return None;
    }
    let program = arguments.next()?;
    let mut command = Command::new(&program);
    command.args(arguments);
    Some(keep(command).map(ExitCode::from).unwrap_or_else(|cause| {
        remark!("cannot start {}: {cause}", escape::line(&program.to_string_lossy()));
        ExitCode::from(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }))
}

fn keep(command: Command) -> io::Result<u8> {
    drop(inside::take_descriptors([0, 1, 2, 2])?);
    let awaited =
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT]);
    awaited.thread_block()?;
    let signals = SignalFd::with_flags(&awaited, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    prctl::set_name(c"mcp-keeper")?;
    prctl::set_child_subreaper(true)?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    let server = spawn::spawn(command, Orphan::Killed)?;
    let mut keeper = Keeper { server: Pid::from_raw(server.id() as i32), status: None, is_told_to_end: false, signals };
    // It is reaped with the rest.
    mem::forget(server);
    dup2_stdin(&nothing).and(dup2_stdout(&nothing)).ok();

    keeper.wait(None, |keeper| keeper.status.is_some() || keeper.is_told_to_end);
    let mut all_ended = keeper.wait(Some(GRACE), |keeper| keeper.status.is_some());
    let mut step = (Signal::SIGTERM, TERM_GRACE);
    while !all_ended {
        // One that we may not signal, such as a process below sudo, cannot be waited for either.
        let reached = descendants().into_iter().filter(|process| kill(*process, step.0).is_ok()).count();
        all_ended = keeper.wait(Some(step.1), |_| false) || reached == 0;
        step = (Signal::SIGKILL, KILL_ROUND);
    }
    Ok(keeper.status.unwrap_or(1))
}

struct Keeper {
    server: Pid,
    status: Option<u8>,
    is_told_to_end: bool,
    signals: SignalFd,
}

impl Keeper {
    /// Reaps until `is_done`, the time is up or no process is left, and says whether none is.
    fn wait(&mut self, time: Option<Duration>, is_done: impl Fn(&Self) -> bool) -> bool {
        let start = Instant::now();
        loop {
            match inside::reap() {
                Ok(Some((process, status))) if process == self.server => {
                    self.status = status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8);
                }
                Ok(Some(_)) | Err(Errno::EINTR) => {}
                Err(_) => return true,
                Ok(None) => {
                    let left = time.map(|time| time.saturating_sub(start.elapsed()));
                    let timeout = left.and_then(|left| left.try_into().ok()).unwrap_or(PollTimeout::NONE);
                    if is_done(self)
                        || poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], timeout) == Ok(0)
                    {
                        return false;
                    }
                    let signal = self.signals.read_signal().ok().flatten();
                    self.is_told_to_end |= signal.is_some_and(|signal| signal.ssi_signo == Signal::SIGTERM as u32);
                }
            }
        }
    }
}

fn descendants() -> Vec<Pid> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let relation = || {
            let process = entry.file_name().to_str()?.parse().ok()?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            // After the name, which may hold anything, come the state and the parent.
            let parent = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
            Some((parent, process))
        };
        if let Some((parent, process)) = relation() {
            children.entry(parent).or_default().push(process);
        }
    }
    let (mut found, mut parents) = (Vec::new(), vec![getpid().as_raw()]);
    while let Some(parent) = parents.pop() {
        let theirs = children.remove(&parent).unwrap_or_default();
        found.extend(theirs.iter().copied().map(Pid::from_raw));
        parents.extend(theirs);
    }
    found
}
