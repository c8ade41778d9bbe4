//! Turns SIGINT and SIGTERM into something that can be waited for with other descriptors.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::alarm;

static TERMINATION: OnceLock<EventFd> = OnceLock::new();
static GRACE_SECONDS: AtomicU32 = AtomicU32::new(0);

/// A descriptor that becomes readable, and stays so, once the process was told to end. Never read from it.
///
/// A handler does this, not a signal mask, which child processes would inherit.
pub fn termination() -> std::io::Result<BorrowedFd<'static>> {
    if let Some(event) = TERMINATION.get() {
        return Ok(event.as_fd());
    }
    let fresh = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    let event = TERMINATION.get_or_init(|| fresh);
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler only uses atomics and calls `write` and `alarm`, which are safe in a handler.
        unsafe { sigaction(signal, &handled_by(on_signal)) }?;
    }
    Ok(event.as_fd())
}

/// Has the process exit with status 1 if it still runs this long after [`termination`] became readable.
pub fn exit_after_termination(grace: Duration) -> std::io::Result<()> {
    // SAFETY: the handler only calls `_exit`.
    unsafe { sigaction(Signal::SIGALRM, &handled_by(on_alarm)) }?;
    GRACE_SECONDS.store(grace.as_secs() as u32, Ordering::Relaxed);
    Ok(())
}

fn handled_by(handler: extern "C" fn(libc::c_int)) -> SigAction {
    SigAction::new(SigHandler::Handler(handler), SaFlags::SA_RESTART, SigSet::empty())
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
    if let seconds @ 1.. = GRACE_SECONDS.swap(0, Ordering::Relaxed) {
        alarm::set(seconds);
    }
    Errno::set_raw(interrupted);
}

extern "C" fn on_alarm(_: libc::c_int) {
    // SAFETY: the call is safe in a handler, and does not return.
    unsafe { libc::_exit(1) }
}
