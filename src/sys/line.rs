//! Lets a limited number of threads in at a time, in the order of their arrival.
//!
//! Invariant: a place that is given up goes straight to the thread that has waited longest. A `Mutex` goes to
//! whichever thread runs first, so on a busy machine the same few take it again and again while the others sleep.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Instant;

use super::cancel::Cancel;
use super::lock;

/// Some places, and the threads that wait for one.
pub struct Line {
    places: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    taken: usize,
    waiting: VecDeque<Arc<Waiter>>,
}

struct Waiter {
    thread: Thread,
    has_place: AtomicBool,
}

/// Given up when it is dropped.
#[must_use]
pub struct Place<'a>(&'a Line);

impl Line {
    /// A line for this many threads at a time.
    pub fn new(places: usize) -> Self {
        Self { places, state: Mutex::default() }
    }

    /// Waits for a place, until `deadline` or until `cancel` is set.
    pub fn enter_by(&self, deadline: Instant, cancel: &Cancel) -> Option<Place<'_>> {
        let Some(waiter) = self.join() else { return Some(Place(self)) };
        let thread = thread::current();
        let _hook = cancel.on_cancel(move || thread.unpark());
        while !waiter.has_place.load(Ordering::Acquire) {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || cancel.is_cancelled() {
                lock(&self.state).waiting.retain(|other| !Arc::ptr_eq(other, &waiter));
                break;
            }
            thread::park_timeout(left);
        }
        // A place that came at the last moment must be given up like any other.
        waiter.has_place.load(Ordering::Acquire).then(|| Place(self)).filter(|_| !cancel.is_cancelled())
    }

    /// Whether no place is taken.
    pub fn is_empty(&self) -> bool {
        lock(&self.state).taken == 0
    }

    /// Takes a free place, or else queues.
    fn join(&self) -> Option<Arc<Waiter>> {
        let mut state = lock(&self.state);
        if state.taken < self.places {
            state.taken += 1;
            return None;
        }
        let waiter = Arc::new(Waiter { thread: thread::current(), has_place: false.into() });
        state.waiting.push_back(waiter.clone());
        Some(waiter)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        let Some(next) = state.waiting.pop_front() else { return state.taken -= 1 };
        next.has_place.store(true, Ordering::Release);
        drop(state);
        next.thread.unpark();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn enter(line: &Line) -> Place<'_> {
        line.enter_by(Instant::now() + Duration::from_secs(60), &Cancel::default()).unwrap()
    }

    fn wait_until_queued(line: &Line, count: usize) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while lock(&line.state).waiting.len() < count {
            assert!(Instant::now() < deadline);
            thread::yield_now();
        }
    }

    #[test]
    fn a_thread_that_comes_straight_back_goes_behind_those_that_wait() {
        let (line, order) = (&Line::new(1), &Mutex::new(Vec::new()));
        let visit = move |number| {
            let _place = enter(line);
            lock(order).push(number);
        };
        thread::scope(|scope| {
            let place = enter(line);
            for number in 1..=4 {
                scope.spawn(move || visit(number));
                wait_until_queued(line, number);
            }
            drop(place);
            visit(5);
        });
        assert_eq!(*lock(order), [1, 2, 3, 4, 5]);
        assert!(line.is_empty());
    }

    #[test]
    fn a_thread_that_gives_up_takes_no_place_along() {
        let (line, cancel) = (Line::new(2), Cancel::default());
        let places = [enter(&line), enter(&line)];
        assert!(line.enter_by(Instant::now(), &cancel).is_none());
        thread::scope(|scope| {
            scope.spawn(|| assert!(line.enter_by(Instant::now() + Duration::from_secs(600), &cancel).is_none()));
            wait_until_queued(&line, 1);
            cancel.cancel();
        });
        drop(places);
        assert!(line.is_empty());
    }
}
