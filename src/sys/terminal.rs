//! The controlling terminal, for a conversation with whoever sits at it.
//!
//! Invariant: we never compete for keystrokes. The terminal opens only while it reads whole lines for our own
//! process group, and our prompts take turns on it.

use crate::error::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::termios::{FlushArg, LocalFlags, tcflush, tcgetattr};
use nix::unistd::{getpgrp, getsid, tcgetpgrp};
use std::fs::File;
use std::os::fd::AsFd;

/// Waits for our turn on the controlling terminal and opens it. The turn ends when the file is closed.
pub fn open() -> Result<File> {
    let terminal =
        File::options().read(true).write(true).open("/dev/tty").map_err(|_| error!("there is no terminal"))?;
    ensure_free(&terminal)?;
    wait_for_turn(&terminal)?;
    ensure_free(&terminal)?;
    Ok(terminal)
}

/// Waits until a line can be read. Fails, and leaves the keys alone, if another program has taken the terminal.
pub fn wait_for_line(terminal: &File) -> Result<()> {
    while poll(&mut [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE) == Err(Errno::EINTR) {}
    ensure_free(terminal)
}

/// Drops what was typed before now, so that it cannot answer a question that nobody has read.
pub fn discard_typed(terminal: &File) -> Result<()> {
    tcflush(terminal, FlushArg::TCIFLUSH).context(|| "cannot use the terminal")
}

/// From now on SIGTERM tells the terminal that the question is void, then ends the process.
pub fn announce_withdrawal() {
    extern "C" fn withdraw(signal: libc::c_int) {
        const NOTICE: &[u8] = b"\n(This prompt was answered elsewhere or withdrawn.)\n";
        // SAFETY: these calls are async-signal-safe, and both pointers refer to static data of the right length.
        unsafe {
            let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_WRONLY | libc::O_NONBLOCK);
            libc::write(terminal, NOTICE.as_ptr().cast(), NOTICE.len());
            libc::_exit(128 + signal);
        }
    }
    let action = SigAction::new(SigHandler::Handler(withdraw), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler touches no state of the program.
    let _ = unsafe { sigaction(Signal::SIGTERM, &action) };
}

fn ensure_free(terminal: &File) -> Result<()> {
    // Reading from the background would stop our whole process group, the server included.
    if tcgetpgrp(terminal).ok() != Some(getpgrp()) {
        bail!("the terminal belongs to another job");
    }
    if !tcgetattr(terminal).context(|| "cannot use the terminal")?.local_flags.contains(LocalFlags::ICANON) {
        bail!("a full-screen program holds the terminal");
    }
    Ok(())
}

/// `/dev/tty` is one file for all terminals, so each session locks a byte of its own.
fn wait_for_turn(terminal: &File) -> Result<()> {
    let session = getsid(None).context(|| "cannot use the terminal")?.as_raw().unsigned_abs();
    super::fs::wait_for_byte(terminal.as_fd(), session.into()).context(|| "cannot lock the terminal")
}
