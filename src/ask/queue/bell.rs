//! Wakes every process that waits for a change of the queue.
//!
//! Invariant: a listener that was opened before a ring hears it. It is a FIFO that carries no data: the last writer
//! to close it hangs up on all readers at once, and unlike inotify it has no per-user limit.

use crate::error::{Context, Result};
use nix::errno::Errno;
use nix::sys::stat::Mode;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// A descriptor that becomes ready at the next ring.
pub(super) fn listen(bell: &Path) -> Result<OwnedFd> {
    let failed = || format!("cannot listen on {}", bell.display());
    match nix::unistd::mkfifo(bell, Mode::S_IRUSR | Mode::S_IWUSR) {
        Ok(()) | Err(Errno::EEXIST) => {}
        Err(errno) => return Err(errno).context(failed),
    }
    Ok(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(bell).context(failed)?.into())
}

pub(super) fn ring(bell: &Path) {
    // This fails if nobody listens.
    File::options().write(true).custom_flags(libc::O_NONBLOCK).open(bell).ok();
}
