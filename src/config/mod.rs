//! Directories, settings and command lines.
pub mod credentials;
