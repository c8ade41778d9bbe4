//! Notices that a model goes in circles: the same calls, with the same results, again and again.

use std::hash::{DefaultHasher, Hash, Hasher};

/// The most calls in one round of a loop.
const LONGEST_ROUND: usize = 8;
const ROUNDS_TO_WARN: usize = 3;
const ROUNDS_TO_STOP: usize = 5;

/// A call that took this long waited for something, such as a job, and may well be repeated.
const WAITING_MS: u64 = 10_000;

/// What to do about the latest calls.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    GoOn,
    Warn,
    Stop,
}

/// The latest calls with their results.
#[derive(Default)]
pub struct Loops {
    seen: Vec<u64>,
    has_warned: bool,
}

impl Loops {
    pub fn observe(&mut self, call_and_result: impl Hash, took_ms: u64) {
        let mut hasher = DefaultHasher::new();
        call_and_result.hash(&mut hasher);
        self.seen.push(hasher.finish());
        let kept = if took_ms < WAITING_MS { LONGEST_ROUND * ROUNDS_TO_STOP } else { 0 };
        self.seen.drain(..self.seen.len().saturating_sub(kept));
        self.has_warned &= self.rounds() >= ROUNDS_TO_WARN;
    }

    pub fn note_warning(&mut self) {
        self.has_warned = true;
    }

    pub fn verdict(&self) -> Verdict {
        match (self.rounds(), self.has_warned) {
            (ROUNDS_TO_STOP.., true) => Verdict::Stop,
            (ROUNDS_TO_WARN.., false) => Verdict::Warn,
            _ => Verdict::GoOn,
        }
    }

    /// How often the latest round has been gone.
    fn rounds(&self) -> usize {
        let of_length = |length| {
            let latest = self.seen.rchunks_exact(length).next();
            self.seen.rchunks_exact(length).take_while(|round| Some(*round) == latest).count()
        };
        (1..=LONGEST_ROUND).map(of_length).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One character for each call: `.` to go on, `W` for a warning, `S` to stop. Capitals are slow calls.
    fn verdicts(calls: &str) -> String {
        let mut loops = Loops::default();
        let judge = |call: char| {
            loops.observe(call, if call.is_uppercase() { WAITING_MS } else { 1 });
            match loops.verdict() {
                Verdict::GoOn => '.',
                Verdict::Stop => 'S',
                Verdict::Warn => {
                    loops.note_warning();
                    'W'
                }
            }
        };
        calls.chars().map(judge).collect()
    }

    #[test]
    fn rounds_of_any_short_length_get_a_warning_and_then_a_stop() {
        assert_eq!(verdicts("aaaaa"), "..W.S");
        assert_eq!(verdicts("xababababab"), "......W...S");
        assert_eq!(verdicts("aaabaaa"), "..W...W");
    }

    #[test]
    fn progress_and_waiting_are_no_loop() {
        assert_eq!(verdicts("abacadaeaf"), "..........");
        assert_eq!(verdicts("AAAAAA"), "......");
    }
}
