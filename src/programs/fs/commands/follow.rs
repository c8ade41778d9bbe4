//! Collects a running command's output, on the thread of its call or of its job.
//!
//! Invariant: the pipes are always read, so a command never waits for anyone to look.

use super::capture::Capture;
use super::live::{Cause, End, Live, State};
use super::progress::Progress;
use super::report::about_blocked;
use crate::files::Stage;
use crate::sandbox::{Change, Ending, Invocation, Running, tells_of_refused_change};
use crate::sys::lock;
use crate::sys::spawn::{Waiter, Woken};
use nix::poll::PollFlags;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

/// How much of the end of a stream is searched for the cause of a failure.
const HINT_BYTES: usize = 8192;

/// Holds a command until it ends.
pub struct Follower {
    // Fields drop in this order, and the stage must stay locked until its sandbox has been told to end.
    pub running: Running,
    pub live: Arc<Live>,
    stage: Option<Stage>,
    /// Each is dropped when it closes.
    pipes: [Option<File>; 2],
    timeout: Duration,
    inspects: bool,
    has_spaced_program: bool,
}

impl Follower {
    pub fn new(
        running: Running,
        invocation: &Invocation,
        pipes: [File; 2],
        captures: [Capture; 2],
        timeout: Duration,
        stage: Option<Stage>,
    ) -> Self {
        let live = Arc::new(Live {
            state: Mutex::new(State { captures, printed_at: None, end: None, is_told: false }),
            changed: Condvar::new(),
            proxy: running.proxy().cloned(),
            change: stage.as_ref().map(|stage| stage.id().into()),
            began: Instant::now(),
        });
        let (inspects, has_spaced_program) =
            (invocation.inspects, invocation.argv[0].as_encoded_bytes().contains(&b' '));
        Self { running, live, stage, pipes: pipes.map(Some), timeout, inspects, has_spaced_program }
    }

    /// Collects output until there is a cause to stop, or else until `until`.
    pub fn follow(
        &mut self,
        waiter: &Waiter,
        until: Option<Instant>,
        mut progress: Option<&mut Progress>,
    ) -> Option<Cause> {
        let killed_at = self.live.began + self.timeout;
        let last = until.map_or(killed_at, |until| until.min(killed_at));
        loop {
            let pipes = self.pipes.iter().flatten().map(AsFd::as_fd);
            let watched: Vec<_> =
                [self.running.ending_fd()].into_iter().chain(pipes).map(|fd| (fd, PollFlags::POLLIN)).collect();
            let next = progress.as_ref().map_or(last, |progress| progress.next_before(last));
            match waiter.wait(&watched, Some(next)) {
                Ok(Woken::Ready(ready)) if ready & 1 == 0 => (0..2).for_each(|stream| _ = self.read(stream)),
                Ok(Woken::Ready(_)) => return Some(Cause::Finished),
                Ok(Woken::Cancelled) => return Some(Cause::Stopped),
                Ok(Woken::TimedOut) if next < last => {
                    progress.iter_mut().for_each(|progress| progress.report(&self.live))
                }
                Ok(Woken::TimedOut) => return (last == killed_at).then_some(Cause::TimedOut),
                Err(error) => return Some(Cause::Lost(error.to_string())),
            }
        }
    }

    /// Reads once, and says whether anything came.
    fn read(&mut self, stream: usize) -> bool {
        let mut buffer = [0; 32 << 10];
        match self.pipes[stream].as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => {
                let mut state = lock(&self.live.state);
                if state.captures[stream].push(&buffer[..count]) && state.printed_at.replace(Instant::now()).is_none() {
                    self.live.changed.notify_all();
                }
                return true;
            }
            Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => self.pipes[stream] = None,
        }
        false
    }

    /// Kills whatever still runs, and looks at what the command has left.
    pub fn conclude(mut self, cause: Cause) -> (Arc<Live>, End) {
        // The limit is for a pipe that was handed to a process outside.
        const READS_FOR_THE_LARGEST_PIPE: usize = 64;
        let (ending, changes) = self.running.end();
        let staged = self.stage.take().map(Stage::finish).unwrap_or_default();
        (0..2).for_each(|stream| _ = (0..READS_FOR_THE_LARGEST_PIPE).all(|_| self.read(stream)));
        lock(&self.live.state).captures.iter_mut().for_each(Capture::finish_line);
        let cause = if cause == Cause::TimedOut && ending.exit.is_some() { Cause::Finished } else { cause };
        let excess = self.running.explain_excess(ending);
        let mut notes: Vec<_> = warning(&changes).into_iter().chain(excess).collect();
        let blocked = self.running.proxy().and_then(|proxy| about_blocked(&proxy.ever_blocked()));
        let for_the_record = notes.iter().cloned().chain(blocked).collect();
        notes.extend(self.hint(ending).filter(|_| cause != Cause::Stopped && ending.exceeded.is_none()));
        if ending.exit == Some(127) && self.has_spaced_program {
            notes.push(r#"argv runs without a shell: give one word per item, or use ["sh","-c","..."]."#.into());
        }
        notes.extend(match &cause {
            Cause::TimedOut => {
                Some(format!("The command was killed at its timeout of {} s.", self.timeout.as_secs_f64()))
            }
            Cause::Lost(why) => Some(format!("The command could not be followed, so it was killed: {why}.")),
            _ => ending.left_processes.then(|| "Processes that the command left in the background were killed.".into()),
        });
        (self.live, End { cause, ending, at: Instant::now(), notes, for_the_record, staged })
    }

    fn hint(&self, ending: Ending) -> Option<String> {
        let [out, err] = &lock(&self.live.state).captures;
        let complaints = err.latest(HINT_BYTES);
        if ending.exit == Some(0) && !tells_of_refused_change(&complaints) {
            return None;
        }
        let printed = if self.inspects { String::new() } else { out.latest(HINT_BYTES) };
        self.running.hint(&format!("{printed}\n{complaints}"))
    }
}

/// Names what a command left that can make programs run outside.
pub fn warning(changes: &[Change]) -> Option<String> {
    const MOST_NAMED: usize = 10;
    let mut named: Vec<_> = changes.iter().take(MOST_NAMED).map(Change::to_string).collect();
    named.extend((changes.len() > MOST_NAMED).then(|| format!("and {} more", changes.len() - MOST_NAMED)));
    let list = named.join("; ");
    (!changes.is_empty()).then(|| format!("Check before use, as these can run programs outside the sandbox: {list}."))
}
