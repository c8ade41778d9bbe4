//! The settings of mcp-context.

use super::Key;

/// Read by mcp-context.
pub const CONTEXT: &[Key] = &[
    Key::new(
        "todo_path",
        "The to-do file, from the workdir. Default: the first of docs/Project/TODO.yaml, docs/todo.yaml and \
         TODO.yaml that exists, or else the first.",
    ),
    Key::new("github_repo", "[HOST/]OWNER/NAME, for a server with one workdir. Default: from its Git remotes."),
    Key::new(
        "embeddings_url",
        "An OpenAI-style endpoint, such as http://localhost:11434/v1. It is sent all indexed text and each query.",
    ),
    Key::new("embeddings_model", "The model that this endpoint is to use."),
    Key::new("embeddings_key", "The bearer token for this endpoint, if it needs one."),
];
