//! Runs a program to its end under a deadline.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::wait::poll;
use super::{DEADLINE, assert_contains};

/// Ways to run a [`Command`] that cannot hang a test.
pub trait Run {
    /// Runs with empty input.
    #[track_caller]
    fn run(&mut self) -> Finished {
        self.run_with_input("")
    }

    /// Runs with `input` in a regular file as standard input.
    #[track_caller]
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Finished {
        self.run_within(DEADLINE, input.as_ref())
    }

    /// Runs under another deadline, as a build needs.
    #[track_caller]
    fn run_within(&mut self, limit: Duration, input: &[u8]) -> Finished;
}

impl Run for Command {
    fn run_within(&mut self, limit: Duration, input: &[u8]) -> Finished {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input).unwrap();
        stdin.rewind().unwrap();
        self.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let status = poll(limit, || child.try_wait().unwrap());
        child.kill().ok();
        child.wait().unwrap();
        let (stdout, stderr) = (text_of(stdout), text_of(stderr));
        let Some(status) = status else { panic!("{self:?} did not end in {limit:?}:\n{stdout}\n{stderr}") };
        Finished { status, stdout, stderr }
    }
}

fn text_of(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// How a program ended and what it printed.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The program exited with 0.
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.status.success(), "{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// The program exited with another status, and its standard error contains `part`.
    #[track_caller]
    pub fn assert_failure(&self, part: &str) -> &Self {
        assert!(self.status.code().is_some_and(|code| code != 0), "expected a failure: {self:#?}");
        assert_contains(&self.stderr, part);
        self
    }
}
