//! Tells whoever works on a call that its result is no longer wanted.
//!
//! Invariant: a hook runs at most once, and never after its guard was dropped.

use super::lock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

type Hook = Box<dyn FnOnce() + Send>;

/// A shared flag that can interrupt a blocked thread. Clones refer to the same flag.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    hooks: Mutex<Hooks>,
}

#[derive(Default)]
struct Hooks {
    last_number: u64,
    waiting: Vec<(u64, Hook)>,
}

impl Cancel {
    /// Sets the flag and runs the registered hooks.
    pub fn cancel(&self) {
        let mut hooks = lock(&self.0.hooks);
        self.0.cancelled.store(true, Ordering::SeqCst);
        hooks.waiting.drain(..).for_each(|(_, hook)| hook());
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// Whether `other` is a clone of this flag.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Runs `hook` on cancellation, or now if that has happened. It must not block or use this flag's hooks.
    #[must_use = "the hook is removed when the guard is dropped"]
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) -> HookGuard {
        let mut hooks = lock(&self.0.hooks);
        hooks.last_number += 1;
        let number = hooks.last_number;
        if self.is_cancelled() {
            hook()
        } else {
            hooks.waiting.push((number, Box::new(hook)))
        }
        HookGuard { cancel: self.clone(), number }
    }
}

/// Keeps a cancellation hook registered.
pub struct HookGuard {
    cancel: Cancel,
    number: u64,
}

impl Drop for HookGuard {
    fn drop(&mut self) {
        lock(&self.cancel.0.hooks).waiting.retain(|(number, _)| *number != self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc::channel;

    #[test]
    fn only_live_hooks_run_and_each_once() {
        let (ran, log) = channel();
        let cancel = Cancel::default();
        let hook = |name: &'static str| {
            let ran = ran.clone();
            cancel.on_cancel(move || ran.send(name).unwrap())
        };
        drop(hook("dropped"));
        assert!(lock(&cancel.0.hooks).waiting.is_empty(), "a flag that lives long must not grow");
        let _live = hook("live");
        cancel.cancel();
        cancel.cancel();
        let _late = hook("late");
        assert_eq!(log.try_iter().collect::<Vec<_>>(), ["live", "late"]);
    }
}
