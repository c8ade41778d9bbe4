//! The settings of the change store.

use super::Key;

/// Read by the change store.
pub const CHANGES: &[Key] = &[];
