//! Starts a command that has been allowed, and follows it until it ends or becomes a job.
//!
//! Invariant: when this returns, either no process of the command is left or a job stands for it.

use super::capture::{Capture, Filter};
use super::follow::{Cause, Follower, Pulse};
use super::jobs::{Origin, Patience};
use super::report::{Report, View};
use crate::error::{Context, Result};
use crate::files::Stage;
use crate::policy::Permit;
use crate::programs::fs::Fs;
use crate::protocol::Output;
use crate::sandbox::{Invocation, Workdir};
use crate::server::Call;
use crate::sys::spawn::{Waiter, memory_file};
use crate::text::pattern::Pattern;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::pipe2;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// Seconds that a command may take without the grant `long-running`.
pub const USUAL_TIMEOUT: u64 = 300;

/// What a command reads.
pub enum Input {
    /// Nothing.
    Empty,
    /// These bytes.
    Whole(Vec<u8>),
    /// These bytes, and then whatever its job is sent.
    Open(Vec<u8>),
}

/// A command that has been allowed.
pub struct Allowed<'a> {
    pub permit: &'a Permit,
    pub workdir: &'a Workdir,
    pub invocation: Invocation,
    pub input: Input,
    pub timeout: Duration,
    /// How long to wait for its end, if not for as long as a call may.
    pub wait: Option<Duration>,
    pub view: View,
    /// Keeps the lines of standard output that match.
    pub pattern: Option<Pattern>,
    /// Sees each line of standard output before the pattern does.
    pub screen: Option<Filter>,
    pub stage: Option<Stage>,
}

impl Allowed<'_> {
    /// Runs it.
    pub fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let Self { permit, workdir, invocation, input, timeout, wait, view, pattern, screen, stage } = self;
        let (budget, failed) = (view.budget(call), || "cannot connect to the command");
        let (mut follower, feed) = {
            let (input_end, feed) = input.open().context(failed)?;
            let ((out, out_end), (err, err_end)) = (output_pipe().context(failed)?, output_pipe().context(failed)?);
            let ends = [input_end.as_fd(), out_end.as_fd(), err_end.as_fd()];
            let running = fs.sandbox.start(permit, workdir, &invocation, ends, call.cancel())?;
            let captures = [Capture::new(budget, combine(screen, pattern)), Capture::new(budget, None)];
            (Follower::new(running, &invocation, [out, err], captures, timeout, stage), feed)
        };
        let (waiter, mut pulse) = (Waiter::new(call.cancel()).context(failed)?, Pulse::new(call));
        let until = match (&feed, wait) {
            (Some(_), _) => Instant::now(),
            (None, wait) => wait.map_or(call.deadline(), |wait| call.deadline().min(Instant::now() + wait)),
        };
        let mut notes = Vec::new();
        let cause = match follower.follow(&waiter, Some(until), Some(&mut pulse)) {
            Some(cause) => cause,
            None => match fs.jobs.reserve(call) {
                Ok(place) => {
                    let origin = Origin { workdir: workdir.clone(), grants: permit.grants().clone(), invocation };
                    let job = place.fill(call, origin, follower.into_owned(), feed, view)?;
                    return match input {
                        Input::Open(bytes) => job.greet(call, &bytes, Patience::after_input(wait)),
                        _ => job.greet(call, &[], Patience::of_poll(Some(Duration::ZERO))),
                    };
                }
                Err(why) if feed.is_some() => bail!("the command was killed: {why}"),
                // Killing it would lose its work.
                Err(why) => {
                    notes.push(format!("The call waited for the end, as {why}."));
                    follower.follow(&waiter, None, Some(&mut pulse)).unwrap_or(Cause::TimedOut)
                }
            },
        };
        let (live, end) = follower.conclude(cause);
        end.for_the_record.iter().for_each(|remark| call.note(remark));
        if end.cause == Cause::Stopped {
            bail!("the call was cancelled, and the command killed");
        }
        live.publish(end);
        Report { job: None, notes, view }.of(&live, call)
    }
}

impl Input {
    /// The command's end, and ours if it stays open.
    fn open(&self) -> io::Result<(OwnedFd, Option<File>)> {
        match self {
            Self::Empty => Ok((File::open("/dev/null")?.into(), None)),
            Self::Whole(bytes) => Ok((memory_file(bytes)?, None)),
            Self::Open(_) => {
                let (theirs, ours) = pipe2(OFlag::O_CLOEXEC)?;
                Ok((theirs, Some(without_waiting(ours)?)))
            }
        }
    }
}

/// Our end and the command's.
fn output_pipe() -> io::Result<(File, OwnedFd)> {
    let (ours, theirs) = pipe2(OFlag::O_CLOEXEC)?;
    Ok((without_waiting(ours)?, theirs))
}

fn without_waiting(end: OwnedFd) -> io::Result<File> {
    fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(end.into())
}

fn combine(mut screen: Option<Filter>, pattern: Option<Pattern>) -> Option<Filter> {
    let Some(pattern) = pattern else { return screen };
    Some(Box::new(move |line| Ok(screen.as_mut().map_or(Ok(true), |screen| screen(line))? && pattern.is_match(line)?)))
}
