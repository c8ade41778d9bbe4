//! Decides what may happen, and records what did.
