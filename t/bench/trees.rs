//! Lays out real source trees for the race.
//!
//! Invariant: a tree holds no ignore file, so that every contestant has the same files to look at.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::measure::time_process;
use crate::support::{Home, Value, repository};

/// Names a folder to take the place of the large tree.
const VARIABLE: &str = "ANYEVENT_MCP_BENCH_TREE";

/// The name and the only line of one file in each copy. Its halves keep it out of the small tree.
pub const NEEDLE: &str = concat!("needle-of", "-the-race");

/// Which tree.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// This project's own `src` and `t`.
    Small,
    /// The sources of every crate in Cargo.lock that this platform uses.
    Crates,
    /// The folder that the user has named, or else the crates.
    Large,
}

/// A tree in a home of its own.
pub struct Tree {
    pub home: Home,
    pub top: PathBuf,
    pub files: usize,
    /// Part of a few files' names, and of a few lines: so few that no answer is cut.
    pub name: &'static str,
    pub text: &'static str,
}

impl Tree {
    pub fn lay_out(size: Size) -> Self {
        Self::copies(size, 1)
    }

    /// The tree in `copy-0`, `copy-1` and so on.
    pub fn copies(size: Size, count: usize) -> Self {
        let home = Home::create();
        let top = home.path("project");
        let named = env::var_os(VARIABLE).filter(|path| size == Size::Large && !path.is_empty());
        let (name, text) = if named.is_some() { (NEEDLE, NEEDLE) } else { ("escape", "fs::PermissionsExt") };
        let sources = match named {
            Some(path) => vec![fs::canonicalize(path).unwrap_or_else(|error| panic!("{VARIABLE}: {error}"))],
            None if size == Size::Small => vec![repository().join("src"), repository().join("t")],
            None => crate_sources(),
        };
        let first = top.join("copy-0");
        fs::create_dir(&first).unwrap();
        time_process(Command::new("cp").arg("-R").args(&sources).arg(&first));
        fs::write(first.join(NEEDLE), format!("{NEEDLE}\n")).unwrap();
        home.sh(r"chmod -R u+w .; find . \( -name .git -o -name '.*ignore' \) -prune -exec rm -r {} +");
        for copy in 1..count {
            time_process(Command::new("cp").arg("-R").arg(&first).arg(top.join(format!("copy-{copy}"))));
        }
        let files = home.sh("sync -f .; find . -type f").lines().count();
        Self { home, top, files, name, text }
    }
}

fn crate_sources() -> Vec<PathBuf> {
    let (_, compiler) = time_process(Command::new("rustc").arg("-vV"));
    let host = compiler.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let arguments = ["metadata", "--locked", "--format-version", "1", "--filter-platform", host];
    let (_, metadata) = time_process(Command::new(env!("CARGO")).args(arguments).current_dir(repository()));
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let downloaded = metadata["packages"].as_array().unwrap().iter().filter(|package| package["source"].is_string());
    downloaded.map(|package| Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().into()).collect()
}
