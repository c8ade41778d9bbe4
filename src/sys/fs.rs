//! File system calls that the standard library lacks.
