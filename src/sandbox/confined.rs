//! The server's end of the line to a sandbox's first process.
//!
//! Invariant: the sandbox ends when the line does, and is killed if it takes too long over that.

use super::init::{Ending, Order, STARTED};
use super::join::Loopback;
use crate::error::{Context, Error, Result};
use crate::sys::cancel::Cancel;
use crate::sys::descriptors::receive_descriptor;
use crate::sys::spawn::{Child, Waiter, Woken};
use crate::text::escape;
use nix::poll::PollFlags;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const START_LIMIT: Duration = Duration::from_secs(30);

/// How long a sandbox may take to end when told to, before it is killed.
const END_LIMIT: Duration = Duration::from_secs(5);

/// A running sandbox. Dropping it ends all its processes, without waiting for them.
pub struct Confined {
    child: Option<Child>,
    line: UnixStream,
    complaints: File,
}

impl Confined {
    /// `complaints` has what bubblewrap writes to its standard error.
    pub fn new(child: Child, line: UnixStream, complaints: File) -> io::Result<Self> {
        let confined = Self { child: Some(child), line, complaints };
        confined.line.set_write_timeout(Some(START_LIMIT))?;
        confined.line.set_read_timeout(Some(END_LIMIT)).map(|()| confined)
    }

    /// Sends the order. False if the first process never ran.
    pub fn greet(&mut self, order: &Order, cancel: &Cancel) -> Result<bool> {
        let failed = || "the sandbox could not start";
        let mut text = serde_json::to_vec(order).context(failed)?;
        text.push(b'\n');
        let waiter = Waiter::new(cancel).context(failed)?;
        if cancel.is_cancelled() {
            bail!("the call was cancelled");
        }
        // If this fails, bubblewrap has ended, and will say why.
        let _ = self.line.write_all(&text);
        match waiter
            .wait(&[(self.line.as_fd(), PollFlags::POLLIN)], Some(Instant::now() + START_LIMIT))
            .context(failed)?
        {
            Woken::Ready(_) => {}
            Woken::TimedOut => bail!("the sandbox did not start in {START_LIMIT:?}; is a network file system down?"),
            Woken::Cancelled => {
                // The first process sees the hang-up before it starts anything, or has just reported its start.
                let _ = self.line.shutdown(Shutdown::Write);
            }
        }
        let mut answer = vec![0];
        match self.line.read_exact(&mut answer) {
            Ok(()) if answer == [STARTED] => Ok(true),
            Ok(()) => {
                let _ = (&self.line).take(4096).read_to_end(&mut answer);
                Err(Error::new(String::from_utf8_lossy(&answer)))
            }
            Err(_) => Ok(false),
        }
    }

    /// The port that the order asked for, which lies in the sandbox's network.
    pub fn proxy_port(&self) -> io::Result<TcpListener> {
        receive_descriptor(&self.line)?.map(TcpListener::from).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Its network, for another sandbox to join.
    pub fn loopback(&self) -> io::Result<Loopback> {
        Loopback::below(self.child.as_ref().ok_or(io::ErrorKind::NotFound)?.id())
    }

    /// Becomes readable when the command has ended.
    pub fn ending_fd(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }

    /// Kills whatever still runs, and says how the command ended.
    pub fn end(&mut self) -> Ending {
        let _ = self.line.shutdown(Shutdown::Write);
        let mut report = [0; 4];
        if self.line.read_exact(&mut report).is_ok() {
            return Ending::decode(report);
        }
        self.child = None;
        Ending::KILLED
    }

    /// What bubblewrap or the worker said last, or else how it ended.
    pub fn last_words(&self) -> String {
        let status =
            self.child.as_ref().filter(|child| child.ends_within(END_LIMIT)).and_then(|child| child.status().ok()?);
        let mut words = Vec::new();
        let _ = (&self.complaints).take(2000).read_to_end(&mut words);
        match (String::from_utf8_lossy(&words).trim(), status) {
            ("", Some(status)) => status.to_string(),
            ("", None) => "it does not answer".into(),
            (words, _) => escape::block(words),
        }
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        let _ = self.line.shutdown(Shutdown::Both);
        if let Some(child) = self.child.take() {
            child.dismiss(END_LIMIT);
        }
    }
}
