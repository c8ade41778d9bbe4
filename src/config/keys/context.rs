//! The settings of mcp-context.

use super::Key;

/// Read by mcp-context.
pub const CONTEXT: &[Key] = &[];
