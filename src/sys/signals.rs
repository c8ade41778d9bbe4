//! Turns SIGINT and SIGTERM into something that can be waited for with other descriptors.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static TERMINATION: OnceLock<EventFd> = OnceLock::new();

/// A descriptor that becomes readable, and stays so, once the process was told to end. Never read from it.
///
/// A handler does this, not a signal mask, which child processes would inherit.
pub fn termination() -> std::io::Result<BorrowedFd<'static>> {
    let fresh = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    let event = TERMINATION.get_or_init(|| fresh);
    let action = SigAction::new(SigHandler::Handler(on_signal), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler only loads an atomic and calls `write`, which are safe in a handler.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(event.as_fd())
}

/// Lets the next SIGINT or SIGTERM end the process at once.
pub fn end_on_next() {
    let action = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the default action runs none of our code.
        unsafe { sigaction(signal, &action) }.ok();
    }
}

extern "C" fn on_signal(_: libc::c_int) {
    let interrupted = Errno::last_raw();
    if let Some(event) = TERMINATION.get() {
        event.write(1).ok();
    }
    Errno::set_raw(interrupted);
}
