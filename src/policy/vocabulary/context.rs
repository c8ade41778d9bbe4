//! What the rules of mcp-context may name.

use super::{OPEN, Vocabulary};

/// The words of mcp-context.
pub const CONTEXT: Vocabulary = Vocabulary { ..OPEN };
