//! Directories, settings and command lines.
