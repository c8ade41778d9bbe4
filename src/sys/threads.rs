//! Starts named threads.
//!
//! The work is boxed, since the standard library's code for a start is otherwise compiled once for each caller.

use std::io;
use std::thread::{Builder, Scope};

/// Starts a thread that nobody waits for. If there is none to be had, `work` is dropped.
pub fn spawn<T>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    spawn_boxed(name, Box::new(|| drop(work())))
}

/// The same for a thread that `scope` waits for.
pub fn spawn_in<'scope, T>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<()> {
    spawn_boxed_in(scope, name, Box::new(|| drop(work())))
}

fn spawn_boxed(name: &str, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    Builder::new().name(name.into()).spawn(work).map(drop)
}

fn spawn_boxed_in<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: Box<dyn FnOnce() + Send + 'scope>,
) -> io::Result<()> {
    Builder::new().name(name.into()).spawn_scoped(scope, work).map(drop)
}
