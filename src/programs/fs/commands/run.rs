//! Runs one command to its end, its timeout or a cancellation, and words the result.
//!
//! Invariant: when this returns, no process of the command is left, and what it planted has been recorded.

use super::capture::{self, Capture, Filter};
use crate::error::{Context, Error, Result};
use crate::files::Stage;
use crate::policy::Permit;
use crate::protocol::Output;
use crate::sandbox::{Change, Ending, Invocation, Running, Sandbox, Workdir, tells_of_refused_change};
use crate::server::{Between, Call};
use crate::sys::spawn::{Waiter, Woken, memory_file};
use crate::text::budget::{MAX_BYTES_LIMIT, encoded_len};
use crate::text::escape;
use crate::text::pattern::Pattern;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use nix::unistd::pipe2;
use serde::Serialize;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// Seconds that a command may take without the grant `long-running`.
pub const USUAL_TIMEOUT: u64 = 300;

const DEFAULT_LINES: u64 = 2000;

/// Room for the names of a result's fields and for the note about a cut.
const FRAME_BYTES: usize = 600;

/// How much of the end of a stream is searched for the cause of a failure.
const HINT_BYTES: usize = 8192;

/// The argument `max_bytes`.
pub type MaxBytes = Between<1, MAX_BYTES_LIMIT>;

/// The arguments that choose what a result shows.
pub struct View {
    pattern: Option<Pattern>,
    max_lines: usize,
    max_bytes: Option<u64>,
}

impl View {
    pub fn new(grep: Option<String>, max_lines: Option<Between<1>>, max_bytes: Option<MaxBytes>) -> Result<Self> {
        Ok(Self {
            pattern: grep.as_deref().map(Pattern::new).transpose().context(|| "grep")?,
            max_lines: max_lines.map_or(DEFAULT_LINES, |lines| lines.0).try_into().unwrap_or(usize::MAX),
            max_bytes: max_bytes.map(|bytes| bytes.0),
        })
    }
}

/// A command that has been allowed.
pub struct Job<'a> {
    pub permit: &'a Permit,
    pub workdir: &'a Workdir,
    pub invocation: Invocation,
    pub stdin: Option<Vec<u8>>,
    pub timeout: Duration,
    pub view: View,
    /// Sees each line of standard output before the caller's pattern does.
    pub screen: Option<Filter<'a>>,
    pub stage: Option<Stage>,
}

#[derive(Serialize)]
struct Outcome {
    exit: Option<u8>,
    signal: Option<u8>,
    stdout: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_tail: Option<String>,
    stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_tail: Option<String>,
    timed_out: bool,
    truncated: bool,
    stdout_truncated: bool,
    stderr_truncated: bool,
    capture_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter_error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(flatten)]
    staged: serde_json::Map<String, serde_json::Value>,
}

/// A pipe from the command, until it closes, and what came through it.
struct Stream<'a> {
    pipe: Option<File>,
    capture: Capture<'a>,
}

impl Job<'_> {
    /// Runs it.
    pub fn run(self, sandbox: &Sandbox, call: &Call) -> Result<Output> {
        let Self { permit, workdir, invocation, stdin, timeout, view, screen, stage } = self;
        let budget = call.budget(view.max_bytes);
        let failed = || "cannot connect to the command";
        let (mut streams, mut running) = {
            let input = stdin.map_or_else(|| File::open("/dev/null").map(OwnedFd::from), |bytes| memory_file(&bytes));
            let (out, out_end) = Stream::open(Capture::new(budget, combine(screen, view.pattern))).context(failed)?;
            let (err, err_end) = Stream::open(Capture::new(budget, None)).context(failed)?;
            let input = input.context(failed)?;
            let ends = [input.as_fd(), out_end.as_fd(), err_end.as_fd()];
            ([out, err], sandbox.start(permit, workdir, &invocation, ends, call.cancel())?)
        };
        let woken = follow(&running, &mut streams, timeout, call);
        let (ending, changes) = running.end();
        let staged = stage.map(Stage::finish).unwrap_or_default();
        let mut notes = Vec::from_iter(warning(&changes));
        notes.iter().for_each(|warning| call.note(warning));
        let timed_out = match woken.context(|| "cannot follow the command, so it was killed")? {
            Woken::Cancelled => bail!("the call was cancelled, and the command killed"),
            woken => woken == Woken::TimedOut && ending.exit.is_none(),
        };

        let [out, err] = streams.map(Stream::finish);
        let complaints = err.latest(HINT_BYTES);
        if ending.exit != Some(0) || tells_of_refused_change(&complaints) {
            let printed = if invocation.inspects { String::new() } else { out.latest(HINT_BYTES) };
            notes.extend(running.hint(&format!("{printed}\n{complaints}")));
        }
        if ending.exit == Some(127) && invocation.argv[0].as_encoded_bytes().contains(&b' ') {
            notes.push(r#"argv runs without a shell: give one word per item, or use ["sh","-c","..."]."#.into());
        }
        notes.extend(about_ending(ending, timed_out.then_some(timeout)));
        let (filter_error, split_line) = (out.filter_error.as_ref().map(Error::to_string), out.split_line);
        let budget = budget.reserve(FRAME_BYTES + notes.iter().map(|note| encoded_len(note)).sum::<usize>());
        let [out, err] = capture::show(out, err, budget, view.max_lines, view.max_bytes.is_some());
        let (stdout_truncated, stderr_truncated) = (out.tail.is_some(), err.tail.is_some());
        if stdout_truncated || stderr_truncated {
            notes.push("Output was cut. To see more, filter it with grep, or raise max_lines and max_bytes.".into());
        }
        if out.head.contains(char::REPLACEMENT_CHARACTER) {
            notes.push("Bytes that are not UTF-8 are shown as U+FFFD.".into());
        }
        let outcome = Outcome {
            exit: ending.exit,
            signal: ending.signal,
            stdout: out.head,
            stdout_tail: out.tail,
            stderr: err.head,
            stderr_tail: err.tail,
            timed_out,
            truncated: timed_out || stdout_truncated || stderr_truncated,
            stdout_truncated,
            stderr_truncated,
            capture_truncated: timed_out || split_line,
            filter_error,
            notes,
            staged,
        };
        match Output::object(&outcome) {
            Output::Object(text) if outcome.filter_error.is_some() => Err(Error::new(text)),
            output => Ok(output),
        }
    }
}

fn combine(mut screen: Option<Filter>, pattern: Option<Pattern>) -> Option<Filter> {
    let Some(pattern) = pattern else { return screen };
    Some(Box::new(move |line| Ok(screen.as_mut().map_or(Ok(true), |screen| screen(line))? && pattern.is_match(line)?)))
}

/// Collects output, and reports progress at growing intervals.
fn follow(running: &Running, streams: &mut [Stream; 2], timeout: Duration, call: &Call) -> io::Result<Woken> {
    let (waiter, began) = (Waiter::new(call.cancel())?, Instant::now());
    let mut report_at = if call.wants_progress() { Duration::from_secs(1) } else { timeout };
    loop {
        let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref()).map(AsFd::as_fd);
        let watched: Vec<_> =
            [running.ending_fd()].into_iter().chain(pipes).map(|fd| (fd, PollFlags::POLLIN)).collect();
        match waiter.wait(&watched, Some(began + report_at.min(timeout)))? {
            Woken::Ready(ready) if ready & 1 == 0 => streams.iter_mut().for_each(|stream| _ = stream.read()),
            Woken::TimedOut if report_at < timeout => {
                let mut latest = streams.iter().map(|stream| stream.capture.latest(400));
                let line = latest.find_map(|text| Some(escape::shortened(text.trim_end().lines().next_back()?, 200)));
                call.progress(report_at.as_secs_f64(), None, line.as_deref().unwrap_or("running"));
                report_at += report_at.min(Duration::from_secs(8));
            }
            woken => return Ok(woken),
        }
    }
}

impl<'a> Stream<'a> {
    fn open(capture: Capture<'a>) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = pipe2(OFlag::O_CLOEXEC)?;
        fcntl(&ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Self { pipe: Some(ours.into()), capture }, theirs))
    }

    /// Reads once, and says whether anything came.
    fn read(&mut self) -> bool {
        let mut buffer = [0; 32 << 10];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => {
                self.capture.push(&buffer[..count]);
                return true;
            }
            Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => self.pipe = None,
        }
        false
    }

    /// Takes what is still in the pipe. The limit is for a pipe that was handed to a process outside.
    fn finish(mut self) -> Capture<'a> {
        const READS_FOR_THE_LARGEST_PIPE: usize = 64;
        let _ = (0..READS_FOR_THE_LARGEST_PIPE).all(|_| self.read());
        self.capture.finish_line();
        self.capture
    }
}

fn about_ending(ending: Ending, timeout: Option<Duration>) -> Option<String> {
    match timeout {
        Some(timeout) => Some(format!("The command was killed at its timeout of {} s.", timeout.as_secs_f64())),
        None => ending.left_processes.then(|| "Processes that the command left in the background were killed.".into()),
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
