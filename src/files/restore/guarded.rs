//! Says which paths a staged command's change may reach.
//!
//! Invariant: nothing hidden or protected. Of a Git directory, which file tools may not touch at all, only what
//! Git keeps as data is open, so that a commit can be applied.

use crate::files::log::{Entry, Node};
use crate::files::scope::Scope;
use std::ffi::OsStr;
use std::path::Path;

/// What a Git directory holds that makes no program run, besides names in capitals such as `ORIG_HEAD`.
const GIT_DATA: [&str; 14] = [
    "objects",
    "refs",
    "logs",
    "reftable",
    "index",
    "packed-refs",
    "shallow",
    "info",
    "rr-cache",
    "lfs",
    "description",
    "branches",
    "modules",
    "worktrees",
];
/// The last two of those hold further Git directories, at any depth.
const GIT_CONTROLS: [&str; 8] =
    ["config", "config.worktree", "commondir", "gitdir", "hooks", "rebase-merge", "rebase-apply", "sequencer"];

/// Why the path of `entry` must stay as it is, if so.
pub fn objection(scope: &Scope, entry: &Entry) -> Option<&'static str> {
    if scope.withholds(&entry.path) {
        Some("hidden")
    } else if scope.guard.protects(&entry.path) && !is_git_data(scope, entry) {
        Some("protected")
    } else {
        None
    }
}

fn is_git_data(scope: &Scope, entry: &Entry) -> bool {
    let in_workdir = entry.path.ancestors().take_while(|path| *path != scope.workdir);
    let Some(git) = in_workdir.filter(|path| path.ends_with(".git")).last() else { return false };
    let inside = entry.path.strip_prefix(git).unwrap_or(Path::new(""));
    let is_plain = |node: &Node| match node {
        Node::Absent | Node::Directory(_) => true,
        Node::File(..) => entry.path.0 != git,
        _ => false,
    };
    let is_one_of = |name: &OsStr, known: &[&str]| known.iter().any(|known| name.eq_ignore_ascii_case(known));
    let is_data = inside.iter().next().is_none_or(|first| match first.to_str().unwrap_or_default() {
        "modules" | "worktrees" => !inside.iter().any(|name| is_one_of(name, &GIT_CONTROLS)),
        _ if is_one_of(first, &GIT_CONTROLS) => false,
        name => {
            let is_marker = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
            GIT_DATA.contains(&name) || name.starts_with("sharedindex.") || is_marker
        }
    });
    // The repository itself may lie in something protected.
    is_data && is_plain(&entry.before) && is_plain(&entry.after) && !scope.guard.protects(&git.with_file_name("any"))
}
