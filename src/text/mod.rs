//! Work on text. Nothing here does I/O.

pub mod budget;
pub mod diff;
pub mod edit;
pub mod escape;
pub mod names;
pub mod patch;
pub mod pattern;
