//! Runs a helper program: one JSON value in, one JSON value out.
//!
//! Invariant: only a helper that exits with 0 has answered. One that is dropped gets SIGTERM, then SIGKILL.

use crate::error::{Context, Result};
use crate::sys::cancel::Cancel;
use crate::sys::spawn::{self, Child, Orphan, Waiter, Woken};
use crate::text::escape;
use nix::poll::PollFlags;
use nix::sys::signal::Signal;
use serde_json::Value;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Far above what a server sends, whose own messages stop at 16 MiB.
const MAX_REQUEST_BYTES: u64 = 128 << 20;

const GRACE: Duration = Duration::from_secs(2);

/// A running helper. Its standard input and output are one socket.
pub(super) struct Helper {
    child: Child,
    socket: UnixStream,
    unsent: io::Cursor<Vec<u8>>,
    output: Vec<u8>,
    is_output_open: bool,
}

impl Helper {
    /// Starts `command` in our process group, so that it may use the terminal.
    pub fn start(mut command: Command, request: &Value) -> Result<Self> {
        let name = escape::line(&command.get_program().to_string_lossy());
        let start = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_nonblocking(true)?;
            command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
            io::Result::Ok((spawn::spawn(command, Orphan::Terminated)?, socket))
        };
        let (child, socket) = start().context(|| format!("cannot start the helper {name}"))?;
        let unsent = io::Cursor::new(format!("{request}\n").into_bytes());
        Ok(Self { child, socket, unsent, output: Vec::new(), is_output_open: true })
    }

    /// Waits for the answer. Returns without one as soon as `interrupt` is readable.
    pub fn wait(&mut self, interrupt: BorrowedFd, deadline: Instant) -> Result<Option<Value>> {
        let failed = || "cannot wait for the helper";
        let waiter = Waiter::new(&Cancel::default()).context(failed)?;
        loop {
            // What it wrote before it ended is in the socket, so its end is noted first.
            let status = self.child.status().context(failed)?;
            let is_sending = self.send();
            self.receive()?;
            match status.map(|status| (status, status.code())) {
                Some((_, Some(0))) => {
                    return serde_json::from_slice(&self.output).map(Some).context(|| "Invalid helper JSON");
                }
                Some((_, Some(code))) => bail!("Helper exited with status {code}"),
                Some((status, None)) => bail!("Helper ended with {status}"),
                None => {}
            }
            let mut events = PollFlags::empty();
            events.set(PollFlags::POLLOUT, is_sending);
            events.set(PollFlags::POLLIN, self.is_output_open);
            let watched = [
                (interrupt, PollFlags::POLLIN),
                (self.child.exit_fd(), PollFlags::POLLIN),
                (self.socket.as_fd(), events),
            ];
            match waiter.wait(&watched[..if events.is_empty() { 2 } else { 3 }], Some(deadline)).context(failed)? {
                Woken::Ready(1) => return Ok(None),
                Woken::Ready(_) => {}
                Woken::TimedOut | Woken::Cancelled => bail!("Helper timed out"),
            }
        }
    }

    /// Returns whether there is more to send. A helper need not read its input.
    fn send(&mut self) -> bool {
        loop {
            let sent = self.unsent.position() as usize;
            match &self.unsent.get_ref()[sent..] {
                [] => break,
                rest => match self.socket.write(rest) {
                    Ok(written) => self.unsent.set_position((sent + written) as u64),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => return true,
                    Err(_) => break,
                },
            }
        }
        self.unsent = io::Cursor::default();
        self.socket.shutdown(Shutdown::Write).ok();
        false
    }

    fn receive(&mut self) -> Result<()> {
        let room = (MAX_OUTPUT_BYTES + 1 - self.output.len()) as u64;
        let read = (&self.socket).take(room).read_to_end(&mut self.output);
        self.is_output_open = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        if self.output.len() > MAX_OUTPUT_BYTES {
            bail!("Helper output exceeds size limit");
        }
        Ok(())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.child.signal(Signal::SIGTERM);
        self.child.ends_within(GRACE);
    }
}

/// The other side: reads the request on standard input.
pub fn read_request() -> Result<Value> {
    serde_json::from_reader(io::stdin().lock().take(MAX_REQUEST_BYTES))
        .context(|| "standard input must hold one JSON request")
}
