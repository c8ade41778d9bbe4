//! What the rules of mcp-vim may name.

use super::{OPEN, Vocabulary};

/// The words of mcp-vim.
pub const VIM: Vocabulary = Vocabulary { ..OPEN };
