//! What the rules of mcp-webbrowser may name.

use super::{OPEN, Vocabulary};

/// The words of mcp-webbrowser.
pub const WEBBROWSER: Vocabulary = Vocabulary { ..OPEN };
