//! Words the result of a command, whether it has ended or not.
//!
//! Invariant: each byte of output goes to one result, and a result says where some were left out.

use super::capture;
use super::live::{Cause, Live};
use crate::error::{Error, Result};
use crate::protocol::Output;
use crate::sandbox::Blocked;
use crate::server::{Between, Call};
use crate::sys::lock;
use crate::text::budget::{Budget, MAX_BYTES_LIMIT};
use crate::text::json::encoded_len;
use serde::Serialize;
use serde_json::{Map, Value};

const DEFAULT_LINES: u64 = 2000;

/// Room for the names of a result's fields and for the note about a cut.
const FRAME_BYTES: usize = 600;

/// The argument `max_bytes`.
pub type MaxBytes = Between<1, MAX_BYTES_LIMIT>;

/// The arguments that bound what a result shows.
#[derive(Debug, Clone, Copy)]
pub struct View {
    max_lines: usize,
    max_bytes: Option<u64>,
}

impl View {
    pub fn new(max_lines: Option<Between<1>>, max_bytes: Option<MaxBytes>) -> Self {
        Self {
            max_lines: max_lines.map_or(DEFAULT_LINES, |lines| lines.0).try_into().unwrap_or(usize::MAX),
            max_bytes: max_bytes.map(|bytes| bytes.0),
        }
    }

    pub fn budget(&self, call: &Call) -> Budget {
        call.budget(self.max_bytes)
    }
}

/// What a result needs beside the command's state.
pub struct Report<'a> {
    pub job: Option<&'a str>,
    pub notes: Vec<String>,
    pub view: View,
}

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<&'a str>,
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
    more: Map<String, Value>,
}

impl Report<'_> {
    /// Takes the output that no result has shown yet.
    pub fn of(self, live: &Live, call: &Call) -> Result<Output> {
        let Self { job, mut notes, view } = self;
        let state = &mut *lock(&live.state);
        (state.printed_at, state.is_told) = (None, state.end.is_some());
        let end = state.end.as_ref();
        notes.extend(end.iter().flat_map(|end| &end.notes).cloned());
        let mut more = end.map(|end| end.staged.clone()).unwrap_or_default();
        more.extend(live.change.iter().filter(|_| end.is_none()).map(|id| ("change".into(), id.as_str().into())));
        let blocked = live.proxy.as_ref().map(|proxy| proxy.take_blocked()).unwrap_or_default();
        if let Some(note) = about_blocked(&blocked) {
            notes.push(note);
            more.insert("blocked_hosts".into(), blocked.iter().map(|it| it.hosts.to_string()).collect());
        }

        let [out, _] = &state.captures;
        let (filter_error, split_line) = (out.filter_error.as_ref().map(Error::to_string), out.split_line);
        let extras =
            notes.iter().map(|note| encoded_len(note)).chain(more.values().map(|it| it.to_string().len() + 16));
        let budget = view.budget(call).reserve(FRAME_BYTES + extras.sum::<usize>());
        let texts = state.captures.each_mut().map(|capture| capture.take(end.is_some()));
        let [out, err] = capture::show(texts, budget, view.max_lines, view.max_bytes.is_some());
        let (stdout_truncated, stderr_truncated) = (out.tail.is_some(), err.tail.is_some());
        if stdout_truncated || stderr_truncated {
            notes.push("Output was cut. To see more, filter it with grep, or raise max_lines and max_bytes.".into());
        }
        if out.head.contains(char::REPLACEMENT_CHARACTER) {
            notes.push("Bytes that are not UTF-8 are shown as U+FFFD.".into());
        }
        let timed_out = end.is_some_and(|end| end.cause == Cause::TimedOut);
        let outcome = Outcome {
            running: job.map(|_| end.is_none()),
            job,
            exit: end.and_then(|end| end.ending.exit),
            signal: end.and_then(|end| end.ending.signal),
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
            more,
        };
        match Output::object(&outcome) {
            Output::Object(text) if outcome.filter_error.is_some() => Err(Error::new(text)),
            output => Ok(output),
        }
    }
}

/// Names the grants that would have let these through.
pub fn about_blocked(blocked: &[Blocked]) -> Option<String> {
    let grant = |Blocked { hosts, detour }: &Blocked| match detour {
        Some(detour) => format!("{} ({detour})", hosts.grant()),
        None => hosts.grant(),
    };
    let grants = blocked.iter().map(grant).collect::<Vec<_>>().join(", ");
    (!blocked.is_empty()).then(|| format!("The proxy blocked requests. If they are needed, add the grants {grants}."))
}
