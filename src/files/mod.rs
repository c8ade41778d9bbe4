//! File operations, and the sandboxed worker that performs them.
