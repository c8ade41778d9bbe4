//! Tells what Git keeps as data from what makes it run programs.
//!
//! Invariant: a name that is not known counts as no data.

use crate::sandbox::protected::is_one_of;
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

/// The files in which Git has an editor write a message.
const MESSAGES: [&str; 6] =
    ["COMMIT_EDITMSG", "MERGE_MSG", "SQUASH_MSG", "TAG_EDITMSG", "NOTES_EDITMSG", "EDIT_DESCRIPTION"];

/// Whether `path` is such a file, at the top of a Git directory.
pub fn is_message(path: &Path) -> bool {
    MESSAGES.iter().any(|name| path.ends_with(name)) && path.parent().is_some_and(super::is_directory)
}

/// Whether this path inside a Git directory is only data.
pub fn is_git_data(inside: &Path) -> bool {
    inside.iter().next().is_none_or(|first| match first.to_str().unwrap_or_default() {
        "modules" | "worktrees" => !inside.iter().any(|name| is_one_of(name, &GIT_CONTROLS)),
        _ if is_one_of(first, &GIT_CONTROLS) => false,
        name => {
            let is_marker = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
            GIT_DATA.contains(&name) || name.starts_with("sharedindex.") || is_marker
        }
    })
}
