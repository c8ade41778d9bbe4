//! Hands out work to threads that also add to it. The order of paths as bytes is near enough to a page's, and cheaper.
//!
//! Invariant: the queue is finished only when it is empty and no thread is busy with a task.

use crate::sys::lock;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Condvar, Mutex, PoisonError};

pub struct Queue<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    tasks: BTreeMap<OsString, T>,
    busy: usize,
    waiting: usize,
}

/// Marks a thread as busy, until it is done or panics.
pub struct Busy<'a, T>(&'a Queue<T>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { tasks: BTreeMap::new(), busy: 0, waiting: 0 }), changed: Condvar::new() }
    }
}

impl<T> Queue<T> {
    pub fn add(&self, tasks: impl Iterator<Item = (OsString, T)>) {
        let tasks: Vec<_> = tasks.collect();
        let mut state = lock(&self.state);
        state.tasks.extend(tasks);
        if state.waiting > 0 {
            self.changed.notify_all();
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.state).tasks.is_empty()
    }

    /// The task with the first path. Waits while another thread may still add one.
    pub fn take(&self) -> Option<(OsString, T, Busy<'_, T>)> {
        let mut state = lock(&self.state);
        loop {
            if let Some((path, task)) = state.tasks.pop_first() {
                state.busy += 1;
                return Some((path, task, Busy(self)));
            }
            if state.busy == 0 {
                return None;
            }
            state.waiting += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
    }
}

impl<T> Drop for Busy<'_, T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.busy -= 1;
        if state.busy == 0 && state.waiting > 0 {
            self.0.changed.notify_all();
        }
    }
}
