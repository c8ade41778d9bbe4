//! Lines for the owner, on standard error or in a file.
//!
//! Invariant: a client that never reads our standard error cannot stall the server; lines are dropped instead.

use std::fmt::{Display, Write as _};
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde_json::{Map, Value};

use crate::error::{Context, Result};
use crate::sys::clock;
use crate::sys::scribe::Scribe;
use crate::text::escape;

/// A write of this size to a pipe that has room does not block.
const MAX_LINE_BYTES: usize = 4000;
const MAX_VALUE_CHARS: usize = 60;
/// Arguments that hold contents or credentials are logged by size alone.
const PRIVATE_ARGUMENTS: [&str; 15] = [
    "code",
    "attributes",
    "properties",
    "text",
    "data",
    "diff",
    "edits",
    "stdin",
    "env",
    "body",
    "body_base64",
    "cursor",
    "headers",
    "cookie_jar",
    "arguments",
];

/// One server's log.
pub struct Log {
    source: String,
    shows_activity: bool,
    /// One at a time, as another's write could take the room that this one has found.
    scribe: Scribe,
    sink: File,
}

impl Log {
    /// A log whose lines name `program` and `instance`. `PERL_ANYEVENT_LOG` may quieten or redirect it.
    pub fn new(program: &str, instance: &str, quiet: bool) -> Result<Self> {
        let spec = std::env::var("PERL_ANYEVENT_LOG").unwrap_or_default();
        let find = |start| spec.split([':', ' ', '\n']).find_map(|part| part.strip_prefix(start));
        let only_warnings = matches!(find("filter="), Some("off" | "fatal" | "alert" | "critical" | "error" | "warn"));
        let sink = match find("log=file=") {
            Some(path) => OpenOptions::new().append(true).create(true).mode(0o600).open(path),
            None => io::stderr().as_fd().try_clone_to_owned().map(File::from),
        };
        Ok(Self {
            source: format!("{program}/{instance}[{}]", std::process::id()),
            shows_activity: !quiet && !only_warnings,
            scribe: Scribe::default(),
            sink: sink.context(|| "cannot open the log that PERL_ANYEVENT_LOG names")?,
        })
    }

    /// Whether [`activity`](Self::activity) writes anything.
    pub fn shows_activity(&self) -> bool {
        self.shows_activity
    }

    /// Writes a line unless the server is quiet. Text that someone else chose must be escaped.
    pub fn activity(&self, text: impl Display) {
        if self.shows_activity {
            self.warn(text);
        }
    }

    /// Writes a line in any case. Text that someone else chose must be escaped.
    pub fn warn(&self, text: impl Display) {
        let mut line = format!("{} {} {text}", clock::log_stamp(clock::now()), self.source);
        let fits = (0..=MAX_LINE_BYTES).rev().find(|&end| end >= line.len() || line.is_char_boundary(end));
        line.truncate(fits.unwrap_or(0));
        line.push('\n');
        let _ = self.scribe.put(line, &|line| {
            if poll(&mut [PollFd::new(self.sink.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1) {
                (&self.sink).write_all(line.as_bytes()).ok();
            }
            Ok(())
        });
    }
}

/// `TOOL key=value ...`, with shortened values.
pub(super) fn describe_call(tool: &str, arguments: &Map<String, Value>) -> String {
    let mut line = tool.to_owned();
    for (key, value) in arguments.iter().filter(|(_, value)| **value != false) {
        let _ = match (PRIVATE_ARGUMENTS.contains(&key.as_str()), value) {
            (true, Value::String(text)) => write!(line, " {key}=[{} bytes]", text.len()),
            (true, _) => write!(line, " {key}=[...]"),
            (false, Value::String(url)) if key == "url" => write!(line, " url={}", without_secrets(url)),
            (false, Value::String(text)) => write!(line, " {key}={}", escape::shortened(text, MAX_VALUE_CHARS)),
            (false, other) => write!(line, " {key}={}", escape::shortened(&other.to_string(), MAX_VALUE_CHARS)),
        };
    }
    line
}

/// A URL's query and user name may hold credentials.
fn without_secrets(url: &str) -> String {
    match url.split(['?', '#']).next().filter(|_| !url.contains('@')) {
        Some(start) => escape::shortened(start, MAX_VALUE_CHARS),
        None => format!("[{} bytes]", url.len()),
    }
}
