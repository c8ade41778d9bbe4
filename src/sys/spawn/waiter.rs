//! Waits for descriptors, a deadline and a cancellation together.
//!
//! Invariant: a descriptor that is always ready cannot postpone the deadline or the cancellation.

use crate::sys::cancel::{Cancel, HookGuard};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

/// Why a wait ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Woken {
    /// Bit N is set if descriptor N is ready or has hung up.
    Ready(u32),
    /// The deadline has passed.
    TimedOut,
    /// The call was cancelled.
    Cancelled,
}

/// Waits on behalf of one call.
pub struct Waiter {
    cancelled: Arc<EventFd>,
    _hook: HookGuard,
}

impl Waiter {
    /// A waiter that `cancel` interrupts.
    pub fn new(cancel: &Cancel) -> io::Result<Self> {
        let cancelled = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?);
        let event = Arc::clone(&cancelled);
        Ok(Self { cancelled, _hook: cancel.on_cancel(move || _ = event.write(1)) })
    }

    /// Waits until one of at most 31 descriptors is ready.
    pub fn wait(&self, watched: &[(BorrowedFd<'_>, PollFlags)], deadline: Option<Instant>) -> io::Result<Woken> {
        let own = (self.cancelled.as_fd(), PollFlags::POLLIN);
        let mut fds: Vec<_> = watched.iter().chain([&own]).map(|&(fd, events)| PollFd::new(fd, events)).collect();
        loop {
            let timeout = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                Some(left) if left.is_zero() => return Ok(Woken::TimedOut),
                Some(left) => PollTimeout::try_from(left.as_millis() + 1).unwrap_or(PollTimeout::MAX),
                None => PollTimeout::NONE,
            };
            match poll(&mut fds, timeout) {
                Ok(0) | Err(Errno::EINTR) => continue,
                other => other?,
            };
            let ready = fds.iter().rev().fold(0, |bits, fd| (bits << 1) | u32::from(fd.any() != Some(false)));
            return Ok(if ready >> watched.len() == 0 { Woken::Ready(ready) } else { Woken::Cancelled });
        }
    }
}
