//! The controlling terminal.
