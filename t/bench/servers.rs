//! Starts the contestants: mcp-fs as an owner would run it, and the peers from `helpers/install-tools`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::{Home, cache_dir, node};

pub const RUST_PEER: &str = "Rust peer";
pub const NODE_PEER: &str = "Node peer";

/// mcp-fs with its sandbox, audit trail and activity log on, under a rule file in which the deciding rules come last.
pub fn ours(home: &Home, workdir: &Path) -> Command {
    let allow = |workdir: &Path| {
        let grants = [("inspect", "read"), ("read", "read"), ("write", "write"), ("exec", "read")];
        let rule = |(action, access)| {
            let scope = format!("match.host=local\nmatch.workdir={}", workdir.display());
            format!("[rule]\naction={action}\ndecision=allow\n{scope}\nsandbox-grants=workdir-{access}\n\n")
        };
        grants.map(rule).concat()
    };
    let denial = "[rule]\naction=^\ndecision=deny\nsandbox-grants=network\n\n";
    home.rules("fs-default", &[denial, &allow(&home.path("one")), &allow(&home.path("two")), &allow(workdir)].concat());
    let mut command = home.command("mcp-fs", &["--stdio", "--ask", "none"]);
    command.arg(workdir).stderr(File::options().create(true).append(true).open(home.path("mcp-fs.log")).unwrap());
    command
}

/// rust-mcp-filesystem, the fastest peer.
pub fn rust_peer(home: &Home, workdir: &Path) -> Command {
    let mut command = home.command(rust_peer_program().to_str().unwrap(), &["-w"]);
    command.arg(workdir).stderr(Stdio::null());
    command
}

pub fn rust_peer_program() -> PathBuf {
    installed("rust-mcp-filesystem/bin/rust-mcp-filesystem")
}

/// @modelcontextprotocol/server-filesystem, the most used peer.
pub fn node_peer(home: &Home, workdir: &Path) -> Command {
    let mut command = node(home, &installed("npm-peers/node_modules/.bin/mcp-server-filesystem"));
    command.arg(workdir).stderr(Stdio::null());
    command
}

/// The path of a peer in the cache folder.
pub fn installed(path: &str) -> PathBuf {
    let path = cache_dir().join(path);
    assert!(path.exists(), "{} is missing; run helpers/install-tools peers", path.display());
    path
}
