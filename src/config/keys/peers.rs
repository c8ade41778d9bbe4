//! The settings of mcp-vim and mcp-webbrowser.

use super::Key;

/// Read by mcp-vim and mcp-webbrowser.
pub const PEERS: &[Key] = &[];
