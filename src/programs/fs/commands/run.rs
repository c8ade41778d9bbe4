//! Starts a command that has been allowed, and follows it until it ends or becomes a job.
//!
//! Invariant: when this returns, either no process of the command is left or a job stands for it.

use super::capture::{Capture, Filter};
use super::follow::Follower;
use super::jobs::{Origin, Patience};
use super::live::Cause;
use super::progress::Progress;
use super::report::{Report, View};
use super::stdin::{Input, without_waiting};
use crate::error::{Context, Result};
use crate::files::Stage;
use crate::policy::Permit;
use crate::programs::fs::Fs;
use crate::protocol::Output;
use crate::sandbox::{Invocation, Workdir};
use crate::server::Call;
use crate::sys::spawn::Waiter;
use crate::text::pattern::Pattern;
use nix::fcntl::OFlag;
use nix::unistd::pipe2;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// Seconds that a command may take without the grant `long-running`.
pub const USUAL_TIMEOUT: u64 = 300;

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
            let running = match fs.sandbox.start(permit, workdir, &invocation, ends, call.cancel()) {
                // A cancelled command may have begun.
                Err(error) if !call.cancel().is_cancelled() => {
                    stage.into_iter().for_each(Stage::withdraw);
                    return Err(error);
                }
                other => other?,
            };
            let captures = [Capture::new(budget, combine(screen, pattern)), Capture::new(budget, None)];
            (Follower::new(running, &invocation, [out, err], captures, timeout, stage), feed)
        };
        let (waiter, mut progress) = (Waiter::new(call.cancel()).context(failed)?, Progress::new(call));
        let until = match (&feed, wait) {
            (Some(_), _) => Instant::now(),
            (None, wait) => wait.map_or(call.deadline(), |wait| call.deadline().min(Instant::now() + wait)),
        };
        let mut notes = Vec::new();
        let cause = match follower.follow(&waiter, Some(until), Some(&mut progress)) {
            Some(cause) => cause,
            None => match fs.jobs.reserve(call) {
                Ok(room) => {
                    let origin = Origin { workdir: workdir.clone(), grants: permit.grants().clone(), invocation };
                    let job = room.fill(call, origin, follower, feed, view)?;
                    return match input {
                        Input::Open(bytes) => job.greet(call, &bytes, Patience::after_input(wait)),
                        _ => job.greet(call, &[], Patience::of_poll(Some(Duration::ZERO))),
                    };
                }
                Err(why) if feed.is_some() => bail!("the command was killed: {why}"),
                // Killing it would lose its work.
                Err(why) => {
                    notes.push(format!("The call waited for the end, as {why}."));
                    follower.follow(&waiter, None, Some(&mut progress)).unwrap_or(Cause::TimedOut)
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

/// Our end and the command's.
fn output_pipe() -> io::Result<(File, OwnedFd)> {
    let (ours, theirs) = pipe2(OFlag::O_CLOEXEC)?;
    Ok((without_waiting(ours)?, theirs))
}

fn combine(mut screen: Option<Filter>, pattern: Option<Pattern>) -> Option<Filter> {
    let Some(pattern) = pattern else { return screen };
    Some(Box::new(move |line| Ok(screen.as_mut().map_or(Ok(true), |screen| screen(line))? && pattern.is_match(line)?)))
}
