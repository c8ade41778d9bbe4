//! Runs builds in the checkout, and copies it.
//!
//! Invariant: builds take turns, and see none of the variables that Cargo and make set for a test run.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use super::{Home, Run, level, repository};

/// How long a build may take.
pub const BUILD_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The same for the whole suite or benchmark, which only level 2 starts.
const SUITE_LIMIT: Duration = Duration::from_secs(4 * 60 * 60);

/// Runs a command at the top of the checkout, and returns its output. It must succeed.
#[track_caller]
pub fn in_checkout(command: &mut Command) -> String {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // The build script of ring watches these, so all that uses it would be built again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command.current_dir(repository()).env_remove("MAKEFLAGS").env_remove("OUT_DIR");
    let limit = if level() < 2 { BUILD_LIMIT } else { SUITE_LIMIT };
    command.run_within(limit, b"").assert_success().stdout.clone()
}

/// Makes `origin` a bare repository of the files as they are now, committed or not.
#[track_caller]
pub fn commit_checkout(home: &Home, origin: &Path) {
    let script = r#"rm -rf "$1" && git init -q --bare "$1" && export GIT_DIR="$1" GIT_WORK_TREE="$2" && cd "$2"
        git add --all && git -c user.name=t -c user.email=t@example.org commit -qm snapshot"#;
    home.command("sh", &["-ec", script, "sh"]).arg(origin).arg(repository()).run().assert_success();
}
