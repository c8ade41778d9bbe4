//! Runs the remote shell, and explains its end.
//!
//! Invariant: the shell ends with this process, and what it says is escaped and bounded before anyone sees it.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::error::{Context, Error, Result};
use crate::server::log::Log;
use crate::sys::spawn::{self, Child, Orphan};
use crate::sys::{lock, threads};
use crate::text::escape;

/// A password prompt would compete with the client for the terminal.
const DEFAULT_RSH: &str = "ssh -T -o BatchMode=yes";
const MOST_LOGGED_LINES: usize = 200;
const MOST_QUOTED_LINES: usize = 4;
const LONGEST_LINE: u64 = 400;
/// How long a shell whose link is gone gets for its last words.
const FAREWELL: Duration = Duration::from_secs(1);

/// How to reach the host.
pub struct Route {
    pub host: String,
    pub rsh: String,
    /// The owner's choice of the far end.
    pub program: Option<String>,
    pub patience: Duration,
    pub log: Arc<Log>,
    words: Vec<String>,
}

/// A running remote shell. Dropping it kills it.
pub struct Shell {
    child: Child,
    name: String,
    last_words: Arc<Mutex<VecDeque<String>>>,
    /// Hangs up when the shell's standard error ends.
    has_said_all: mpsc::Receiver<()>,
}

impl Route {
    pub fn new(host: &str, rsh: Option<&str>, program: Option<&str>, patience: Duration, log: Log) -> Result<Self> {
        if host.is_empty() || host.starts_with('-') || host.contains(' ') || escape::line(host) != host {
            bail!("--host takes a name such as build or me@build, not \"{}\"; options go in --rsh", escape::line(host));
        }
        let rsh = rsh.unwrap_or(DEFAULT_RSH);
        let (words, program) = (split(rsh).context(|| "--rsh")?, program.map(Into::into));
        Ok(Self { host: host.into(), rsh: rsh.into(), program, patience, log: Arc::new(log), words })
    }

    /// Runs `command` on the host. Its input and output are one socket, whose shutdown frees every waiting thread.
    pub fn run(&self, command: &str) -> Result<(Shell, UnixStream)> {
        let name = escape::line(&self.words[0]);
        let start = || -> io::Result<_> {
            let (ours, theirs) = UnixStream::pair()?;
            let mut shell = Command::new(&self.words[0]);
            shell.args(&self.words[1..]).args([&self.host, command]).stderr(Stdio::piped());
            shell.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
            Ok((spawn::spawn(shell, Orphan::Terminated)?, ours))
        };
        let (mut child, socket) =
            start().map_err(|cause| error!("cannot start {name}: {cause}; install it, or name another with --rsh"))?;
        let (last_words, (speaking, has_said_all)) = (Arc::<Mutex<VecDeque<_>>>::default(), mpsc::channel());
        let mut stderr = BufReader::new(child.stderr.take().expect("it is piped"));
        let (kept, log, host) = (Arc::clone(&last_words), Arc::clone(&self.log), self.host.clone());
        let listen = move || {
            let _speaking = speaking;
            let lines = std::iter::from_fn(|| next_line(&mut stderr)).filter(|line| !line.is_empty());
            for (count, line) in lines.enumerate() {
                if count < MOST_LOGGED_LINES {
                    log.warn(format_args!("{host}: {line}"));
                }
                let mut kept = lock(&kept);
                kept.push_back(line);
                if kept.len() > MOST_QUOTED_LINES {
                    kept.pop_front();
                }
            }
        };
        threads::spawn("remote-stderr", listen).context(|| "cannot start a thread")?;
        Ok((Shell { child, name, last_words, has_said_all }, socket))
    }
}

fn next_line(stream: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    stream.take(LONGEST_LINE).read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
    Some(escape::line(String::from_utf8_lossy(&line).trim()))
}

impl Shell {
    /// Ends it, and adds its status and last words to `cause`.
    pub fn end(self, cause: Error) -> Error {
        let has_ended = self.child.ends_within(FAREWELL);
        let code = self.child.status().ok().flatten().and_then(|status| status.code()).filter(|code| *code != 0);
        if has_ended {
            // A connection that ssh shares may keep the stream open.
            self.has_said_all.recv_timeout(FAREWELL).ok();
        }
        let status = code.map(|code| format!("{} exited with status {code}", self.name));
        let parts: Vec<_> = status.into_iter().chain(lock(&self.last_words).drain(..)).collect();
        if parts.is_empty() { cause } else { error!("{cause} ({})", parts.join("; ")) }
    }
}

/// Blanks separate words, except in single or double quotes. Nothing else is special.
fn split(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in text.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if c.is_whitespace() => words.extend(word.take()),
            None if c == '"' || c == '\'' => (quote, _) = (Some(c), word.get_or_insert_default()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    match (quote, words.is_empty()) {
        (Some(open), _) => bail!("a {open} is not closed"),
        (None, true) => bail!("name a program, such as ssh"),
        (None, false) => Ok(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_a_word_together_and_nothing_is_expanded() {
        let words = split(r#" ssh  -o'User=a b' "it's" '' $HOME;\ "#).unwrap();
        assert_eq!(words, ["ssh", "-oUser=a b", "it's", "", r"$HOME;\"]);
    }
}
