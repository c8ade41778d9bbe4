//! Lets many threads write lines to one place, one at a time and in the order of their arrival.
//!
//! Invariant: a thread waits for at most two turns. Whoever has the turn writes all lines that wait, and their threads
//! wake together. Behind a `Mutex` they would wake one by one, which takes half a second for 500 on a busy machine.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use super::lock;
use crate::error::Result;

/// The lines that wait for one place.
#[derive(Default)]
pub struct Scribe {
    state: Mutex<State>,
    turn_ended: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<(String, Arc<OnceLock<Result<()>>>)>,
    is_writing: bool,
    sleepers: usize,
}

impl Scribe {
    /// Returns when `line` is written, by this thread's `write` or another's. So all must pass the same.
    pub fn put(&self, line: String, write: &dyn Fn(&str) -> Result<()>) -> Result<()> {
        let own = Arc::new(OnceLock::new());
        let mut state = lock(&self.state);
        state.waiting.push((line, own.clone()));
        let must_wait = |state: &mut State| state.is_writing && own.get().is_none();
        state.sleepers += 1;
        state = self.turn_ended.wait_while(state, must_wait).unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
        if own.get().is_none() {
            state.is_writing = true;
            let lines = std::mem::take(&mut state.waiting);
            drop(state);
            let _turn = Turn(self);
            lines.into_iter().for_each(|(line, outcome)| _ = outcome.set(write(&line)));
        }
        own.get().cloned().unwrap_or_else(|| bail!("a line was lost, as another thread failed; try again"))
    }
}

/// Ends even if `write` panics.
struct Turn<'a>(&'a Scribe);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.is_writing = false;
        let has_sleepers = state.sleepers > 0;
        drop(state);
        if has_sleepers {
            self.0.turn_ended.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::{Duration, Instant};

    use super::*;

    /// Has `lines` arrive in their order while another is being written. Returns each thread's outcome.
    fn arrive(lines: &[&str], write: &(dyn Fn(&str) -> Result<()> + Sync)) -> Vec<Option<Result<()>>> {
        let scribe = &Scribe::default();
        thread::scope(|scope| {
            let threads = Mutex::new(Vec::new());
            let queue_up = |_: &str| {
                for (before, line) in lines.iter().enumerate() {
                    lock(&threads).push(scope.spawn(move || scribe.put(line.to_string(), write)));
                    let deadline = Instant::now() + Duration::from_secs(60);
                    while lock(&scribe.state).waiting.len() == before {
                        assert!(Instant::now() < deadline);
                        thread::yield_now();
                    }
                }
                Ok(())
            };
            scribe.put("first".into(), &queue_up).unwrap();
            threads.into_inner().unwrap().into_iter().map(|thread| thread.join().ok()).collect()
        })
    }

    #[test]
    fn one_thread_writes_all_that_wait_in_their_order_and_each_gets_its_own_outcome() {
        let written = Mutex::new(Vec::new());
        let outcomes = arrive(&["a", "b", "c"], &|line| {
            lock(&written).push((line.to_owned(), thread::current().id()));
            if line == "b" { bail!("full") } else { Ok(()) }
        });
        assert_eq!(outcomes, [Ok(()), Err(error!("full")), Ok(())].map(Some));
        let written = lock(&written);
        assert_eq!(*written, ["a", "b", "c"].map(|line| (line.to_owned(), written[0].1)));
    }

    #[test]
    fn a_panic_fails_the_lines_of_its_turn_and_leaves_nobody_waiting() {
        let outcomes = arrive(&["a", "b", "c"], &|_| panic!("a bug"));
        assert_eq!(outcomes.iter().flatten().filter(|outcome| outcome.is_err()).count(), 2);
    }
}
