//! Starts child processes, waits for them and ends them.
//!
//! Invariant: a child with a parent-death signal is started by a thread that lives as long as the process,
//! because the kernel ties that signal to the thread. A dropped child is killed and reaped.

pub mod inside;
mod waiter;

pub use waiter::{Waiter, Woken};

use super::cancel::Cancel;
use super::lock;
use crate::sys::threads;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::PollFlags;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::stat::Mode;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{Pid, getpid, getppid};
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

/// What becomes of a child when this process dies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Orphan {
    /// The kernel kills it.
    Killed,
    /// The kernel sends it SIGTERM, so that it can tidy up.
    Terminated,
}

/// Starts `command`, and closes our copies of the descriptors that it was given.
pub fn spawn(mut command: Command, orphan: Orphan) -> io::Result<Child> {
    static SPAWNER: Servant = Servant::named("spawner");
    let parent = getpid();
    let prepare = move || {
        SigSet::empty().thread_set_mask()?;
        prctl::set_pdeathsig(if orphan == Orphan::Killed { Signal::SIGKILL } else { Signal::SIGTERM })?;
        if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
    };
    // SAFETY: the closure makes only async-signal-safe system calls and does not allocate.
    unsafe { command.pre_exec(prepare) };
    let (sender, started) = sync_channel(1);
    SPAWNER.run(move || {
        let child = command.spawn();
        drop(command);
        drop(sender.send(child));
    })?;
    let started = started.recv().map_err(io::Error::other)??;
    let mut child = Child::adopt(Pid::from_raw(started.id() as i32))?;
    (child.stdin, child.stdout, child.stderr) = (started.stdin, started.stdout, started.stderr);
    Ok(child)
}

/// Starts a program that notices our death by itself, in a session of its own and with no variables.
/// It gets `stderr`, and `inherited` under the numbers that they have here, which must be above 2.
///
/// Unlike [`spawn`], this does not copy our address space, which is a noticeable part of a short command's time.
pub fn spawn_detached(argv: &[OsString], stderr: BorrowedFd<'_>, inherited: &[OwnedFd]) -> io::Result<Child> {
    let mut actions = PosixSpawnFileActions::init()?;
    for descriptor in inherited {
        // Duplicating a descriptor onto itself keeps it open across exec.
        actions.add_dup2(descriptor.as_raw_fd(), descriptor.as_raw_fd())?;
    }
    actions.add_open(0, "/dev/null", OFlag::O_RDWR, Mode::empty())?;
    actions.add_dup2(0, 1)?;
    actions.add_dup2(stderr.as_raw_fd(), 2)?;
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_sigdefault(&SigSet::all())?;
    let new_session = PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into());
    attributes
        .set_flags(new_session | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    let words = argv.iter().map(|word| CString::new(word.as_encoded_bytes())).collect::<Result<Vec<_>, _>>()?;
    Child::adopt(posix_spawn(argv[0].as_os_str(), &actions, &attributes, &words, &[c""; 0])?)
}

/// A file without a name, from which a child can read `content`.
pub fn memory_file(content: &[u8]) -> io::Result<OwnedFd> {
    let file = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(content, 0).map(|()| file.into())
}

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
    fn adopt(pid: Pid) -> io::Result<Self> {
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

    /// How it ended, if it has.
    pub fn status(&self) -> io::Result<Option<ExitStatus>> {
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        Ok(match waitid(Id::Pid(self.pid), peek)? {
            WaitStatus::Exited(_, code) => Some(ExitStatus::from_raw(code << 8)),
            WaitStatus::Signaled(_, signal, _) => Some(ExitStatus::from_raw(signal as i32)),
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

type Job = Box<dyn FnOnce() + Send>;

/// A thread that starts with its first job and never ends.
struct Servant {
    name: &'static str,
    queue: Mutex<Option<SyncSender<Job>>>,
}

impl Servant {
    /// With more jobs than this waiting, callers wait too.
    const QUEUE_LENGTH: usize = 64;

    const fn named(name: &'static str) -> Self {
        Self { name, queue: Mutex::new(None) }
    }

    fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut queue = lock(&self.queue);
        let sender = match &*queue {
            Some(sender) => sender,
            None => {
                let (sender, jobs) = sync_channel::<Job>(Self::QUEUE_LENGTH);
                threads::spawn(self.name, || jobs.into_iter().for_each(|job| job()))?;
                queue.insert(sender)
            }
        };
        sender.send(Box::new(job)).map_err(|_| io::Error::other(format!("the {} thread has ended", self.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::process::Stdio;

    fn shell(script: &str) -> Child {
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.process_group(0);
        spawn(command, Orphan::Killed).unwrap()
    }

    #[test]
    fn a_child_outlives_the_thread_that_asked_for_it() {
        let mut child = std::thread::spawn(|| shell("read code; exit $code")).join().unwrap();
        child.stdin.take().unwrap().write_all(b"7\n").unwrap();
        assert_eq!(child.wait(None, &Cancel::default()).unwrap(), Waited::Exited(ExitStatus::from_raw(7 << 8)));
    }

    #[test]
    fn a_wait_ends_at_the_deadline_or_on_cancellation() {
        let (child, cancel) = (shell("read line"), Cancel::default());
        assert_eq!(child.wait(Some(Instant::now()), &cancel).unwrap(), Waited::TimedOut);
        std::thread::scope(|scope| {
            scope.spawn(|| cancel.cancel());
            assert_eq!(child.wait(None, &cancel).unwrap(), Waited::Cancelled);
        });
    }

    #[test]
    fn dropping_a_child_ends_its_group() {
        let mut child = shell("sleep 600 & echo; wait");
        let mut output = child.stdout.take().unwrap();
        output.read_exact(&mut [0]).unwrap();
        drop(child);
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    }
}
