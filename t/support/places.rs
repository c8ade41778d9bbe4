//! Says where the checkout, the built programs, downloaded tools and scratch homes are.

use std::env;
use std::path::{Path, PathBuf};

use super::is_root;

/// Where tests look for programs other than ours. The caller's own `PATH` plays no part.
pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The path of one of our programs, as Cargo built it for this run.
pub fn built_program(name: &str) -> PathBuf {
    programs_dir().join(name)
}

/// The names of all our programs that this run has built, from Cargo.toml.
pub fn programs() -> Vec<&'static str> {
    let name = |table: &'static str| table.split_once("name = \"")?.1.split('"').next();
    let declared = include_str!("../../Cargo.toml").split("[[bin]]").skip(1).filter_map(name);
    let built: Vec<&str> = declared.filter(|name| built_program(name).is_file()).collect();
    assert!(built.contains(&"mcp-fs"), "mcp-fs is not among the built programs: {built:?}");
    built
}

/// Those of [`programs`] that are MCP servers.
pub fn servers() -> Vec<&'static str> {
    programs().into_iter().filter(|name| name.starts_with("mcp-") && *name != "mcp-agent").collect()
}

pub(super) fn programs_dir() -> PathBuf {
    let test_binary = env::current_exe().unwrap();
    test_binary.ancestors().nth(2).unwrap().to_owned()
}

/// The folder for clients, peers and linters, which `helpers/install-tools` fills.
pub fn cache_dir() -> PathBuf {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = set("XDG_CACHE_HOME").unwrap_or_else(|| set("HOME").expect("HOME is not set").join(".cache"));
    base.join("anyevent-mcp-dev")
}

/// The parent of all scratch homes.
///
/// Not `/tmp`, which has a grant of its own; not `target`, where Git, Cargo and ignore files would find
/// this checkout above it; and for root not its home, which the unprivileged user cannot enter.
pub(super) fn scratch_dir() -> PathBuf {
    if is_root() { PathBuf::from("/var/cache/anyevent-mcp-dev") } else { cache_dir().join("homes") }
}
