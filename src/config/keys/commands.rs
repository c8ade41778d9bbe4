//! The settings of whatever runs commands.

use super::Key;

/// Read by whatever runs commands.
pub const COMMANDS: &[Key] = &[];
