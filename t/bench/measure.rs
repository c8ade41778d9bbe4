//! Times contestants in turns, and weighs processes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::Process;

/// Does the work once, checks the answer, and returns how long the work alone took.
pub type Contestant<'a> = Box<dyn FnMut() -> Duration + 'a>;

/// The median time of each contestant.
///
/// In each round, each does its work `turn` times in a row, so that all meet the same load, and work that one
/// puts off until after its answer delays itself. The order rotates, and a first round only warms up.
pub fn race<const N: usize>(rounds: usize, turn: usize, mut contestants: [Contestant; N]) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for index in (0..N).map(|place| (place + round) % N) {
            let times: Vec<Duration> = (0..turn).map(|_| contestants[index]()).collect();
            if round > 0 {
                samples[index].extend(times);
            }
        }
    }
    samples.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    })
}

/// Runs a program, which must succeed. Returns the time from its start to its end, and its output.
pub fn time_process(command: &mut Command) -> (Duration, String) {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let time = start.elapsed();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    (time, String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The proportional set size of a process and all its descendants, in bytes.
pub fn memory(process: &Process) -> u64 {
    let family = process.descendants().into_iter().chain([process.clone()]);
    family.filter_map(|member| member.figure("smaps_rollup", "Pss")).sum::<u64>() * 1024
}
