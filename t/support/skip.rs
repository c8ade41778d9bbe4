//! Lets a test leave early with a stated reason.
//!
//! Invariant: a skip is never silent, and fails the test under `ANYEVENT_MCP_NO_SKIPS=1`.

use std::io::Write;
use std::path::PathBuf;
use std::{env, io, thread};

use super::SYSTEM_PATH;

/// Ends the test as skipped. Takes the reason as `format!` does.
#[macro_export]
macro_rules! skip {
    ($($reason:tt)+) => {
        return $crate::support::report_skip(&format!($($reason)+))
    };
}

/// Skips the test unless the extended tests were asked for.
#[macro_export]
macro_rules! need_level_1 {
    () => {
        if $crate::support::level() < 1 {
            skip!("set PERL_ANYEVENT_MCP_TESTS=1 to run it");
        }
    };
}

/// Leaves the test out below level 2, whatever `ANYEVENT_MCP_NO_SKIPS` says.
#[macro_export]
macro_rules! need_level_2 {
    () => {
        if $crate::support::level() < 2 {
            return $crate::support::report_unchecked("it takes minutes; set PERL_ANYEVENT_MCP_TESTS=2 to run it");
        }
    };
}

/// Skips the test unless commands can be staged.
#[macro_export]
macro_rules! need_overlays {
    () => {
        if !$crate::support::can_stage() {
            skip!("bubblewrap is older than 0.11");
        }
    };
}

/// Whether bubblewrap has overlays.
pub fn can_stage() -> bool {
    let help = std::process::Command::new("bwrap").arg("--help").output();
    help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--overlay-src"))
}

/// Skips the test unless all these programs are installed.
#[macro_export]
macro_rules! need_programs {
    ($($name:expr),+) => {
        $(if !$crate::support::installed($name) {
            skip!("{} is not installed", $name);
        })+
    };
}

/// The value of `PERL_ANYEVENT_MCP_TESTS`: 0 for the quick tests, 1 to add real clients and servers, 2 for all.
pub fn level() -> u32 {
    match env::var("PERL_ANYEVENT_MCP_TESTS").unwrap_or_default().as_str() {
        "" => 0,
        text => text.parse().expect("PERL_ANYEVENT_MCP_TESTS must be 0, 1 or 2"),
    }
}

/// Whether `name` is a program on [`SYSTEM_PATH`].
pub fn installed(name: &str) -> bool {
    path_of(name).is_some()
}

/// Where it is.
pub fn path_of(name: &str) -> Option<PathBuf> {
    env::split_paths(SYSTEM_PATH).map(|dir| dir.join(name)).find(|path| path.is_file())
}

/// Whether the tests run as root.
pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Announces a skip; tests use `skip!`.
#[track_caller]
pub fn report_skip(reason: &str) {
    let forbidden = env::var_os("ANYEVENT_MCP_NO_SKIPS").is_some_and(|value| value == "1");
    assert!(!forbidden, "this run allows no skips: {reason}");
    report_unchecked(reason);
}

/// Announces a skip that no run forbids, such as one for input that nothing can install.
pub fn report_unchecked(reason: &str) {
    // One write to the real stream, which the test harness does not capture. t/lib/Topic.pm reads it.
    let line = format!("SKIP {}: {reason}\n", thread::current().name().unwrap_or("?"));
    io::stderr().write_all(line.as_bytes()).unwrap();
}
