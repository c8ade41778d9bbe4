//! Tests that see only argv, files and the wire.
