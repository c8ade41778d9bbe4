//! What the rules of mcp-vim may name.

use std::path::Path;

use super::{OPEN, Vocabulary, grant, literal};
use crate::config::paths::normalise;
use crate::error::Result;

/// The words of mcp-vim.
pub const VIM: Vocabulary = Vocabulary {
    actions: &[
        ("read", "List editors, and read their buffers, selection and diagnostics"),
        ("write", "Change the text of buffers without saving it, and move the cursor"),
        ("open", "Load a file into a buffer"),
        ("save", "Write a buffer to its file"),
        ("exec", "Run Ex commands, which can do whatever the editor's user can"),
    ],
    grants: &[grant("protected-write", &[], "Change hooks and settings that make programs run")],
    dimensions: &["subject", "directory"],
    normal_form,
    ..OPEN
};

/// A directory ends in a slash, so that a pattern for its start matches no neighbour.
fn normal_form(value: &str) -> Result<String> {
    let is_subject = value == "targets" || value.starts_with("target:") || value.starts_with("ex:\"");
    if literal::is_like_a_glob(value) || !(is_subject || value.starts_with('/')) {
        bail!(
            "a subject is targets, target:NAME or ex:\"NAME\":\"COMMAND\", and a directory is an absolute path; \
             to match a prefix, write ^PREFIX"
        );
    }
    Ok(if is_subject { value.into() } else { normalise(Path::new(value)).join("").to_string_lossy().into_owned() })
}
