//! Work on text. Nothing here does I/O.

pub mod budget;
pub mod escape;
pub mod names;
pub mod pattern;
