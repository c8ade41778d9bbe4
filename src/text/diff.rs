//! Shows what changed.
