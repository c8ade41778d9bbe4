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
    hooks: Mutex<Vec<Option<Hook>>>,
}

impl Cancel {
    /// Sets the flag and runs the registered hooks.
    pub fn cancel(&self) {
        let mut hooks = lock(&self.0.hooks);
        self.0.cancelled.store(true, Ordering::SeqCst);
        hooks.iter_mut().filter_map(Option::take).for_each(|hook| hook());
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
        let slot = hooks.len();
        if self.is_cancelled() {
            hook();
            hooks.push(None);
        } else {
            hooks.push(Some(Box::new(hook)));
        }
        HookGuard { cancel: self.clone(), slot }
    }
}

/// Keeps a cancellation hook registered.
pub struct HookGuard {
    cancel: Cancel,
    slot: usize,
}

impl Drop for HookGuard {
    fn drop(&mut self) {
        lock(&self.cancel.0.hooks)[self.slot] = None;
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
        let _live = hook("live");
        cancel.cancel();
        cancel.cancel();
        let _late = hook("late");
        assert_eq!(log.try_iter().collect::<Vec<_>>(), ["live", "late"]);
    }
}
