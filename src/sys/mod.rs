//! System calls and thread primitives. This is the only module that may use `unsafe`.
#![allow(unsafe_code)]

pub mod cancel;
pub mod clock;
pub mod descriptors;
pub mod fs;
pub mod line;
pub mod memory;
pub mod random;
pub mod scribe;
pub mod signals;
pub mod spawn;
pub mod terminal;
pub mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a thread panicked while holding it: a panic costs one call, not the server.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
