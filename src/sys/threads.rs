//! Starts named threads.
//!
//! The work is boxed, since the standard library's code for a start is otherwise compiled once for each caller.

use super::lock;
use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{Builder, Scope};

type Job = Box<dyn FnOnce() + Send>;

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

fn spawn_boxed(name: &str, work: Job) -> io::Result<()> {
    Builder::new().name(name.into()).spawn(work).map(drop)
}

fn spawn_boxed_in<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: Box<dyn FnOnce() + Send + 'scope>,
) -> io::Result<()> {
    Builder::new().name(name.into()).spawn_scoped(scope, work).map(drop)
}

/// A thread that starts with its first job and never ends.
pub(super) struct Servant {
    name: &'static str,
    queue: Mutex<Option<SyncSender<Job>>>,
}

impl Servant {
    /// With more jobs than this waiting, callers wait too.
    const QUEUE_LENGTH: usize = 64;

    pub const fn named(name: &'static str) -> Self {
        Self { name, queue: Mutex::new(None) }
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut queue = lock(&self.queue);
        let sender = match &*queue {
            Some(sender) => sender,
            None => {
                let (sender, jobs) = sync_channel::<Job>(Self::QUEUE_LENGTH);
                spawn(self.name, || jobs.into_iter().for_each(|job| job()))?;
                queue.insert(sender)
            }
        };
        sender.send(Box::new(job)).map_err(|_| io::Error::other(format!("the {} thread has ended", self.name)))
    }
}
