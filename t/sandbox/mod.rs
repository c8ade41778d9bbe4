//! What the sandbox opens and what it stops, judged by effects under real bubblewrap.

mod failures;
mod git;
mod grants;
mod hiding;
mod lifetime;
mod limits;
mod own_files;
mod protected;
mod settings;
mod sockets;
mod staging;

use crate::support::*;

pub const READ: &[&str] = &["workdir-read"];
pub const WRITE: &[&str] = &["workdir-write"];

/// The result of a command.
#[derive(Debug)]
pub struct Ran(pub Value);

impl Ran {
    /// Its standard output. It must have succeeded.
    #[track_caller]
    pub fn output(&self) -> &str {
        assert_eq!(self.0["exit"], 0, "{:#}", self.0);
        self.0["stdout"].as_str().unwrap()
    }

    /// It failed, and its standard error contains `part`.
    #[track_caller]
    pub fn assert_failed(&self, part: &str) -> &Self {
        assert_ne!(self.0["exit"], 0, "{:#}", self.0);
        assert_contains(self.0["stderr"].as_str().unwrap(), part);
        self
    }

    /// Its notes, one to a line.
    pub fn notes(&self) -> String {
        let notes = self.0["notes"].as_array().into_iter().flatten();
        notes.map(|note| format!("{}\n", note.as_str().unwrap())).collect()
    }
}

/// Runs commands through a session.
pub trait Shell {
    /// Calls `exec` with a shell script that stops at its first failure.
    fn try_sh(&mut self, grants: &[&str], script: &str) -> Reply;

    /// The same, where the tool itself must not fail.
    #[track_caller]
    fn sh(&mut self, grants: &[&str], script: &str) -> Ran {
        Ran(self.try_sh(grants, script).object())
    }
}

impl Shell for Session {
    #[track_caller]
    fn try_sh(&mut self, grants: &[&str], script: &str) -> Reply {
        self.call("exec", json!({"argv": ["sh", "-ec", script], "sandbox_grants": grants}))
    }
}

/// A home of the current user and, under root, one of an unprivileged user too.
pub fn homes() -> impl Iterator<Item = Home> {
    [Home::create()].into_iter().chain(is_root().then(Home::unprivileged))
}

/// A session with a server that has these further variables.
#[track_caller]
pub fn fs_in_environment(home: &Home, options: &[&str], variables: &[(&str, &str)]) -> Session {
    Session::open(home.fs_command(options).envs(variables.iter().copied()), Revision::V2025_11)
}

/// Gives the user a Git identity, and makes `project` a repository with one commit of `a.txt`.
pub fn init_repository(home: &Home) {
    home.write(".gitconfig", "[user]\nname = Test User\nemail = user@example.test\n[init]\ndefaultBranch = main\n");
    home.sh("git init -q; echo one > a.txt; git add -A; git commit -qm first");
}
