//! Lays out real source trees for the race.
//!
//! Invariant: a tree holds no ignore file, so that every contestant has the same files to look at.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::measure::time_process;
use crate::support::{Home, Value, repository};

/// Which tree.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// This project's own `src` and `t`.
    Small,
    /// The sources of every crate in Cargo.lock that this platform uses.
    Large,
    /// Ten copies of the large tree.
    Tenfold,
}

/// A tree in a home of its own.
pub struct Tree {
    pub home: Home,
    pub top: PathBuf,
    pub files: usize,
}

impl Tree {
    pub fn lay_out(size: Size) -> Self {
        let home = Home::create();
        let top = home.path("project");
        let sources = match size {
            Size::Small => vec![repository().join("src"), repository().join("t")],
            Size::Large | Size::Tenfold => crate_sources(),
        };
        for copy in 0..if size == Size::Tenfold { 10 } else { 1 } {
            let folder = top.join(format!("copy-{copy}"));
            fs::create_dir(&folder).unwrap();
            time_process(Command::new("cp").arg("-R").args(&sources).arg(folder));
        }
        home.sh("find . -name '.*ignore' -type f -delete; sync -f .");
        let files = home.sh("find . -type f").lines().count();
        Self { home, top, files }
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
