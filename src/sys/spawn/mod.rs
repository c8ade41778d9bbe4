//! Starts child processes.
//!
//! Invariant: a child with a parent-death signal is started by a thread that lives as long as the process,
//! because the kernel ties that signal to the thread.

mod child;
pub mod inside;
mod waiter;

pub use child::{Child, Waited};
pub use waiter::{Waiter, Woken};

use super::threads::Servant;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, getpid, getppid};
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::sync_channel;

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::cancel::Cancel;
    use std::io::{Read, Write};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{ExitStatus, Stdio};
    use std::time::Instant;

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

    #[test]
    fn an_end_by_a_real_time_signal_is_an_end() {
        assert_eq!(
            shell("kill -40 $$").wait(None, &Cancel::default()).unwrap(),
            Waited::Exited(ExitStatus::from_raw(40))
        );
    }
}
