//! What the rules of mcp-context may name.

use super::{FS, Vocabulary};

/// The words of mcp-context. Its grants are those of mcp-fs, whose sandbox it uses.
pub const CONTEXT: Vocabulary = Vocabulary {
    actions: &[
        ("read", "Read and search files, to-dos, session logs and the issues fetched so far"),
        ("write", "Change files and to-dos, and store session logs"),
        ("github-read", "Fetch issues and pull requests from GitHub, as you"),
        ("github-write", "Create, change and comment on issues and pull requests on GitHub, as you"),
    ],
    dimensions: &["workdir", "host", "repository"],
    ..FS
};
