//! The wall clock, as numbers and as text, and a wait for what sends no event.

use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The time since 1970.
pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Tries `attempt` at growing intervals, and says whether it succeeded by the `deadline`. This is for file locks,
/// since a blocking one can be neither timed nor cancelled.
pub fn retry_until(deadline: Instant, attempt: &dyn Fn() -> bool) -> bool {
    let started = Instant::now();
    while !attempt() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep((started.elapsed() / 4).clamp(Duration::from_micros(20), Duration::from_millis(20)));
    }
    true
}

/// `time` in UTC as RFC 3339, with milliseconds.
pub fn rfc3339(time: Duration) -> String {
    let t = calendar(time, libc::gmtime_r);
    let (year, month, millis) = (t.tm_year + 1900, t.tm_mon + 1, time.subsec_millis());
    format!("{year:04}-{month:02}-{:02}T{:02}:{:02}:{:02}.{millis:03}Z", t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec)
}

/// `time` in the local zone as `DD HH:MM:SS.ff`.
pub fn log_stamp(time: Duration) -> String {
    let t = calendar(time, libc::localtime_r);
    format!("{:02} {:02}:{:02}:{:02}.{:02}", t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec, time.subsec_millis() / 10)
}

type Convert = unsafe extern "C" fn(*const libc::time_t, *mut libc::tm) -> *mut libc::tm;

fn calendar(time: Duration, convert: Convert) -> libc::tm {
    let seconds = time.as_secs() as libc::time_t;
    // SAFETY: all zeroes is a valid `tm`, and both pointers are live for the call.
    unsafe {
        let mut parts = std::mem::zeroed();
        convert(&seconds, &mut parts);
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_day_is_spelt_as_rfc_3339() {
        assert_eq!(rfc3339(Duration::from_millis(1_709_210_096_007)), "2024-02-29T12:34:56.007Z");
    }
}
