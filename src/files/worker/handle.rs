//! The server's end of one worker.
//!
//! Invariant: a lane is used again only after a whole reply. Otherwise it is shut, and the worker
//! looks for that before it changes anything, so an abandoned call never runs late.

use super::Loans;
use super::wire::{self, Request, Said, Setup};
use crate::error::{Context, Error, Result};
use crate::files::scope::OVERTIME;
use crate::files::{Location, Operation};
use crate::policy::Permit;
use crate::protocol::Output;
use crate::sandbox::{self, Sandbox, Workdir};
use crate::sys::cancel::Cancel;
use crate::sys::line::Line;
use crate::sys::{descriptors, lock};
use crate::text::budget::Budget;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How many calls a worker runs at once. Each takes a descriptor here and a thread there.
const MOST_LANES: usize = 64;
/// How many lanes stay open while no call runs.
const MOST_IDLE_LANES: usize = 4;
/// An approval that came at the last moment, or a long wait for a lane, still leaves time for the work.
const LEAST_TIME: Duration = Duration::from_secs(3);
/// How long a worker may stall while it starts, or in the middle of a message.
const LONGEST_STALL: Duration = Duration::from_secs(20);
/// How long a worker that ran out of time has for taking its steps back and saying so.
const TIME_TO_REPORT: Duration = Duration::from_secs(2);

/// Why a worker gave no reply. It is of no further use.
pub enum Failure {
    /// It never read the whole request.
    Unread(Error),
    /// Nobody knows how far it got.
    Lost(Error),
}

pub struct Worker {
    control: UnixStream,
    calls: Line,
    idle_lanes: Mutex<Vec<Arc<UnixStream>>>,
    process: sandbox::Worker,
}

impl Worker {
    pub fn start(sandbox: &Sandbox, permit: &Permit, workdir: &Workdir) -> Result<Self> {
        let attempt = || "cannot start the file worker";
        let (control, theirs) = socket_pair().context(attempt)?;
        let process = sandbox.start_worker(permit, workdir, theirs.as_fd(), theirs.as_fd())?;
        drop(theirs);
        let setup = Setup { guard: process.guard.clone(), workdir: Location(workdir.resolved.clone()) };
        let worker = Self { control, calls: Line::new(MOST_LANES), idle_lanes: Mutex::default(), process };
        match wire::send_setup(&worker.control, &setup).and_then(|()| wire::receive_said(&worker.control)) {
            Ok(Said::Reply(Err(error))) => Err(error),
            Ok(_) => Ok(worker),
            Err(error) => Err(worker.fate(&error)),
        }
    }

    /// Whether something that it has mounted was replaced since it started.
    pub fn is_stale(&self) -> bool {
        self.process.is_stale()
    }

    /// Opens a lane ahead of the first call.
    pub fn prepare_lane(&self) -> Result<(), Failure> {
        self.take_lane().map(|lane| lock(&self.idle_lanes).push(lane))
    }

    /// Waits for a free lane until `deadline`, and then runs `operation` in the time that is left.
    pub fn run(
        &self,
        operation: &Operation,
        loans: &Loans,
        budget: Budget,
        deadline: Instant,
        cancel: &Cancel,
    ) -> Result<Result<Output>, Failure> {
        let Some(place) = self.calls.enter_by(deadline, cancel) else {
            return Ok(Err(match cancel.is_cancelled() {
                true => error!("the call was cancelled"),
                false => error!("{MOST_LANES} other file operations are running, so nothing was done; try again"),
            }));
        };
        let time = deadline.saturating_duration_since(Instant::now()).max(LEAST_TIME);
        let outcome = self.run_on_lane(operation, loans, budget, time, cancel);
        drop(place);
        if self.calls.is_empty() {
            lock(&self.idle_lanes).truncate(MOST_IDLE_LANES);
        }
        outcome
    }

    fn run_on_lane(
        &self,
        operation: &Operation,
        loans: &Loans,
        budget: Budget,
        time: Duration,
        cancel: &Cancel,
    ) -> Result<Result<Output>, Failure> {
        let lane = self.take_lane()?;
        let hooked = Arc::clone(&lane);
        // The reply is still awaited, since the audit trail must say whether the change was made.
        let hook = cancel.on_cancel(move || drop(hooked.shutdown(Shutdown::Write)));
        let (log, keeping) = loans.log.unzip();
        let sent = wire::send_request(&lane, &Request { operation, budget, time, keeping }, log);
        let was_sent = sent.is_ok();
        let reply = sent.and_then(|()| await_reply(&lane, loans, Instant::now() + time + OVERTIME + TIME_TO_REPORT));
        drop(hook);
        match reply {
            Ok(reply) => {
                if !cancel.is_cancelled() {
                    lock(&self.idle_lanes).push(lane);
                }
                Ok(reply)
            }
            Err(_) if !was_sent && cancel.is_cancelled() => Ok(Err(error!("the call was cancelled"))),
            // A reset means that the other end was closed with data unread, which may also be a fetched file.
            Err(error) if !was_sent || (error.kind() == ErrorKind::ConnectionReset && loans.files.is_none()) => {
                Err(self.unread(&error))
            }
            Err(error) => {
                let next_step = match operation {
                    // The log will tell.
                    _ if log.is_some() => "",
                    Operation::Change(_) | Operation::Path(_) => {
                        "; look whether the change was made before you repeat it"
                    }
                    _ => "; try again",
                };
                Err(Failure::Lost(error!("{}{next_step}", self.fate(&error)).in_doubt(true)))
            }
        }
    }

    fn take_lane(&self) -> Result<Arc<UnixStream>, Failure> {
        if let Some(lane) = lock(&self.idle_lanes).pop() {
            return Ok(lane);
        }
        let opened = socket_pair().and_then(|(ours, theirs)| {
            descriptors::send_descriptor(&self.control, theirs)?;
            Ok(Arc::new(ours))
        });
        opened.map_err(|error| self.unread(&error))
    }

    fn unread(&self, error: &io::Error) -> Failure {
        Failure::Unread(error!("{}; nothing was done, so try again", self.fate(error)))
    }

    fn fate(&self, error: &io::Error) -> Error {
        match error.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => error!("the file worker did not answer in time"),
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => self.process.failure(),
            _ => error!("the file worker could not be reached: {error}"),
        }
    }
}

/// Hands the worker the files that it asks for, until it replies.
fn await_reply(lane: &UnixStream, loans: &Loans, deadline: Instant) -> io::Result<Result<Output>> {
    loop {
        wire::wait_for_message(lane, Some(deadline))?;
        match wire::receive_said(lane)? {
            Said::Reply(reply) => return Ok(reply),
            Said::Fetch(number) => {
                let file = loans.files.map_or_else(|| bail!("this call has no files to lend"), |open| open(number));
                // This fails once the call is cancelled, which the worker sees too.
                let _ = wire::send_fetched(lane, &file);
            }
        }
    }
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(LONGEST_STALL))?;
    ours.set_write_timeout(Some(LONGEST_STALL))?;
    Ok((ours, theirs.into()))
}
