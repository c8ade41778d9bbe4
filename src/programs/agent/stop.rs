//! Turns SIGINT and SIGTERM into a wish to stop. A second signal ends the process at once.

use nix::poll::PollFlags;

use crate::error::{Context, Result};
use crate::sys::cancel::Cancel;
use crate::sys::spawn::Waiter;
use crate::sys::{signals, threads};

/// A flag that the first signal sets.
pub fn on_signal() -> Result<Cancel> {
    let wish = Cancel::default();
    let listen = |wish: Cancel| {
        let (signal, waiter) = (signals::termination()?, Waiter::new(&wish)?);
        threads::spawn("signals", move || {
            waiter.wait(&[(signal, PollFlags::POLLIN)], None).ok();
            signals::end_on_next();
            wish.cancel();
            super::trace::tell("stopping", "a call that is under way may finish; a second signal ends it");
        })
    };
    listen(wish.clone()).context(|| "cannot listen for signals")?;
    Ok(wish)
}
