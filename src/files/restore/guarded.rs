//! Says which paths a staged command's change may reach.
//!
//! Invariant: nothing hidden or protected. Of a Git directory, which file tools may not touch at all, only what
//! Git keeps as data is open, so that a commit can be applied.

use crate::files::log::{Entry, Node};
use crate::files::scope::Scope;
use crate::sandbox;
use std::path::Path;

/// Why the path of `entry` must stay as it is, if so.
pub fn objection(scope: &Scope, entry: &Entry) -> Option<&'static str> {
    if scope.withholds(&entry.path) {
        Some("hidden")
    } else if scope.guard.protects(&entry.path) && !lies_in_git_data(scope, entry) {
        Some("protected")
    } else {
        None
    }
}

fn lies_in_git_data(scope: &Scope, entry: &Entry) -> bool {
    let in_workdir = entry.path.ancestors().take_while(|path| *path != scope.workdir);
    let Some(git) = in_workdir.filter(|path| path.ends_with(".git")).last() else { return false };
    let inside = entry.path.strip_prefix(git).unwrap_or(Path::new(""));
    let is_plain = |node: &Node| match node {
        Node::Absent | Node::Directory(_) => true,
        Node::File(..) => entry.path.0 != git,
        _ => false,
    };
    // The repository itself may lie in something protected.
    sandbox::is_git_data(inside)
        && is_plain(&entry.before)
        && is_plain(&entry.after)
        && !scope.guard.protects(&git.with_file_name("any"))
}
