//! Waits for a condition that has no event of its own, such as a file appearing.

use std::thread;
use std::time::{Duration, Instant};

/// How long any single wait may take. Only a failing test ever waits this long.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Returns once `condition` holds; `what` names it if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Returns the first value that `probe` gives.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(DEADLINE, probe) else { panic!("waited {DEADLINE:?} in vain for: {what}") };
    found
}

pub(super) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(found) = probe() {
            return Some(found);
        }
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(500), Duration::from_millis(50)));
    }
    None
}
