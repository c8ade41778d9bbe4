//! Runs each piece of work on a thread of its own, and keeps a few threads for the next.
//!
//! Invariant: no work waits for other work.

use std::io;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use crate::sys::{lock, threads};

const MOST_IDLE: usize = 4;

type Work = Box<dyn FnOnce() + Send>;

/// The way to each idle thread.
#[derive(Clone, Default)]
pub struct Crew(Arc<Mutex<Vec<Sender<Work>>>>);

impl Crew {
    pub fn run(&self, work: Work) -> io::Result<()> {
        if let Some(idle) = lock(&self.0).pop() {
            return idle.send(work).map_err(|_| io::ErrorKind::BrokenPipe.into());
        }
        let crew = self.clone();
        threads::spawn("call", move || crew.serve(work))
    }

    fn serve(&self, first: Work) {
        let (post, queue) = mpsc::channel();
        for work in [first].into_iter().chain(queue) {
            work();
            let mut idle = lock(&self.0);
            if idle.len() == MOST_IDLE {
                return;
            }
            idle.push(post.clone());
        }
    }
}
