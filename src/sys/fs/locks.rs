//! Advisory locks. Each belongs to an open file, and ends when every copy of its descriptor is closed.

use crate::sys::clock::retry_until;
use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Instant;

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
