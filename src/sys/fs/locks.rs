//! Advisory locks. Each belongs to an open file, and ends when every copy of its descriptor is closed.

use crate::sys::clock::retry_until;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, Flock, FlockArg, fcntl};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

/// Takes the advisory lock of an open file until it is closed. False if another holds it.
/// A file system without locks has nobody to wait for.
pub fn try_lock(file: impl AsFd) -> bool {
    // SAFETY: the call takes no pointers.
    let status = unsafe { libc::flock(file.as_fd().as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    Errno::result(status) != Err(Errno::EWOULDBLOCK)
}

/// Waits for that lock, and says whether it was got before the `deadline` and before the call `is_cancelled`.
pub fn lock_by(file: &File, deadline: Instant, is_cancelled: &dyn Fn() -> bool) -> bool {
    let is_held = Cell::new(false);
    retry_until(deadline, &|| {
        is_held.set(try_lock(file));
        is_held.get() || is_cancelled()
    });
    is_held.get()
}

/// Waits at most `patience` for that lock, and holds it until the result is dropped. Having no locks is an error here.
pub fn hold(file: File, patience: Duration) -> io::Result<Flock<File>> {
    hold_as(FlockArg::LockExclusiveNonblock, file, patience)
}

/// As [`hold`], beside other readers.
pub fn hold_shared(file: File, patience: Duration) -> io::Result<Flock<File>> {
    hold_as(FlockArg::LockSharedNonblock, file, patience)
}

fn hold_as(kind: FlockArg, file: File, patience: Duration) -> io::Result<Flock<File>> {
    let (waiting, outcome) = (Cell::new(Some(file)), Cell::new(None));
    retry_until(Instant::now() + patience, &|| match waiting.take().map(|file| Flock::lock(file, kind)) {
        Some(Err((file, Errno::EWOULDBLOCK))) => {
            waiting.set(Some(file));
            false
        }
        settled => {
            outcome.set(settled);
            true
        }
    });
    let stuck = "another process keeps it locked; resume or end that one, which `lslocks` names";
    outcome.take().ok_or_else(|| io::Error::new(ErrorKind::TimedOut, stuck))?.map_err(|(_, errno)| errno.into())
}

/// Gives up the lock that [`try_lock`] took.
pub fn unlock(file: impl AsFd) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::flock(file.as_fd().as_raw_fd(), libc::LOCK_UN) };
}

/// Locks one byte of a file that is open for writing. False if another holds it.
pub fn try_lock_byte(file: BorrowedFd, offset: u64) -> bool {
    !matches!(fcntl(file, FcntlArg::F_OFD_SETLK(&byte_at(offset))), Err(Errno::EAGAIN | Errno::EACCES))
}

/// Takes the same lock, however long another holds it.
pub fn wait_for_byte(file: BorrowedFd, offset: u64) -> Result<()> {
    fcntl(file, FcntlArg::F_OFD_SETLKW(&byte_at(offset))).map(drop)
}

fn byte_at(offset: u64) -> libc::flock {
    // SAFETY: all zeroes is a valid `flock`.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, offset as _, 1);
    lock
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_when_the_holder_lets_go_or_the_patience_runs_out() {
        let dir = tempfile::tempdir().unwrap();
        let (open, briefly) = (|| File::open(&dir).unwrap(), Duration::from_millis(2));
        let readers = [(); 2].map(|()| hold_shared(open(), Duration::ZERO).unwrap());
        assert_eq!(hold(open(), briefly).unwrap_err().kind(), ErrorKind::TimedOut);
        std::thread::spawn(move || drop(readers));
        let _writer = hold(open(), Duration::from_secs(60)).unwrap();
        assert_eq!(hold_shared(open(), briefly).unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
