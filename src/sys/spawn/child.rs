//! A running child process: waiting for it, and ending it.
//!
//! Invariant: a dropped child is killed and reaped.

use super::{Waiter, Woken};
use crate::sys::cancel::Cancel;
use crate::sys::threads::Servant;
use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::time::{Duration, Instant};

/// How a wait for a child ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waited {
    /// The child ended.
    Exited(ExitStatus),
    /// The deadline came first. The child still runs.
    TimedOut,
    /// The call was cancelled first. The child still runs.
    Cancelled,
}

/// A child process. It is reaped only on drop, so its id and its group's cannot name another process.
#[derive(Debug)]
pub struct Child {
    /// Our end of its standard input, if that is a pipe.
    pub stdin: Option<ChildStdin>,
    /// Our end of its standard output, if that is a pipe.
    pub stdout: Option<ChildStdout>,
    /// Our end of its standard error, if that is a pipe.
    pub stderr: Option<ChildStderr>,
    pid: Pid,
    exit: OwnedFd,
}

impl Child {
    pub(super) fn adopt(pid: Pid) -> io::Result<Self> {
        // SAFETY: pidfd_open takes no pointers.
        let exit = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) }).map_err(|errno| {
            destroy(pid);
            io::Error::other(format!("cannot watch the process ({errno}); pidfd_open needs Linux 5.3 or later"))
        })?;
        // SAFETY: the descriptor is new and nothing else owns it.
        let exit = unsafe { OwnedFd::from_raw_fd(exit as RawFd) };
        Ok(Self { stdin: None, stdout: None, stderr: None, pid, exit })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.pid.as_raw().unsigned_abs()
    }

    /// A descriptor that becomes readable when the child has ended.
    pub fn exit_fd(&self) -> BorrowedFd<'_> {
        self.exit.as_fd()
    }

    /// How it ended, if it has. Unlike nix's wrapper, this copes with real-time signals.
    pub fn status(&self) -> io::Result<Option<ExitStatus>> {
        let peek = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeroes is a valid `siginfo_t`, and the call leaves it so or fills in a child's fields.
        let (how, number) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            Errno::result(libc::waitid(libc::P_PID, self.id(), &raw mut info, peek))?;
            (info.si_code, info.si_status())
        };
        Ok(match how {
            libc::CLD_EXITED => Some(ExitStatus::from_raw(number << 8)),
            libc::CLD_KILLED | libc::CLD_DUMPED => Some(ExitStatus::from_raw(number)),
            _ => None,
        })
    }

    /// Waits for its end, the deadline or a cancellation.
    pub fn wait(&self, deadline: Option<Instant>, cancel: &Cancel) -> io::Result<Waited> {
        let waiter = Waiter::new(cancel)?;
        loop {
            if let Some(status) = self.status()? {
                return Ok(Waited::Exited(status));
            }
            match waiter.wait(&[(self.exit_fd(), PollFlags::POLLIN)], deadline)? {
                Woken::Ready(_) => {}
                Woken::TimedOut => return Ok(Waited::TimedOut),
                Woken::Cancelled => return Ok(Waited::Cancelled),
            }
        }
    }

    /// Whether it ends within `time`.
    pub fn ends_within(&self, time: Duration) -> bool {
        matches!(self.wait(Some(Instant::now() + time), &Cancel::default()), Ok(Waited::Exited(_)))
    }

    /// Signals its process group if it leads one, or else the child alone.
    pub fn signal(&self, signal: Signal) {
        signal_group(self.pid, signal);
    }

    /// Asks it to end, and kills it after `grace`.
    pub fn stop(self, grace: Duration) {
        self.signal(Signal::SIGTERM);
        self.ends_within(grace);
    }

    /// Gives it `grace` to end by itself and then kills it, without holding up the caller.
    pub fn dismiss(self, grace: Duration) {
        static REAPER: Servant = Servant::named("reaper");
        let deadline = Instant::now() + grace;
        let _ = REAPER.run(move || drop(self.wait(Some(deadline), &Cancel::default())));
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        destroy(self.pid);
    }
}

/// Kills and reaps a child. Its group goes too: what bubblewrap has forked would otherwise wait for it for ever.
fn destroy(pid: Pid) {
    signal_group(pid, Signal::SIGKILL);
    while waitpid(pid, None) == Err(Errno::EINTR) {}
}

fn signal_group(pid: Pid, signal: Signal) {
    let _ = killpg(pid, signal).or_else(|_| kill(pid, signal));
}
