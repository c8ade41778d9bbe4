//! Named editors and tabs that dial in.
