//! Tells a client what the command that it waits for has printed last.

use super::live::Live;
use crate::server::Call;
use crate::sys::lock;
use crate::text::escape;
use std::time::{Duration, Instant};

/// Reports a call's progress at growing intervals, if its client asked for that.
pub struct Progress<'a> {
    call: &'a Call<'a>,
    began: Instant,
    after: Option<Duration>,
}

impl<'a> Progress<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self { call, began: Instant::now(), after: call.wants_progress().then_some(Duration::from_secs(1)) }
    }

    /// When the next report is due, or `limit` if that is sooner.
    pub fn next_before(&self, limit: Instant) -> Instant {
        self.after.map_or(limit, |after| limit.min(self.began + after))
    }

    /// Reports the latest line of output, if a report is due.
    pub fn report(&mut self, live: &Live) {
        let Some(after) = self.after.as_mut().filter(|after| self.began.elapsed() >= **after) else { return };
        let latest = lock(&live.state).captures.each_ref().map(|capture| capture.latest(400));
        let line = latest.iter().find_map(|text| Some(escape::shortened(text.trim_end().lines().next_back()?, 200)));
        self.call.progress(after.as_secs_f64(), None, line.as_deref().unwrap_or("running"));
        *after += Duration::from_secs(8).min(*after);
    }
}
