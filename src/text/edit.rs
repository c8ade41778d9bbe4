//! Exact replacements.
