//! Times contestants in turns, and weighs processes.

use std::env;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

use crate::support::{Home, Process, path_of};
use crate::table::Figure;

/// On ten times the input, work that must touch all of it may take this many times as long. Caches make it over ten.
pub const LINEAR: f64 = 12.0;
/// The same for other work, with room for noise.
pub const CONSTANT: f64 = 2.0;

/// The first argument with which this program does nothing but [`weigh`].
pub const WEIGH: &str = "--weigh";

/// Does the work once, checks the answer, and returns how long the work alone took.
pub type Contestant<'a> = Box<dyn FnMut() -> Duration + 'a>;

/// The median time of each contestant.
///
/// In each round, each does its work `turn` times in a row, so that all meet the same load, and work that one
/// puts off until after its answer delays itself. The order rotates, and a first round only warms up.
pub fn race<const N: usize>(rounds: usize, turn: usize, contestants: [Contestant; N]) -> [Duration; N] {
    race_while(&mut |round| round <= rounds, &|times| times.len() < turn, contestants)
}

/// The same for work of unknown length: three rounds, and more within `limit`. Only quick work is repeated in a turn.
pub fn race_for<const N: usize>(limit: Duration, contestants: [Contestant; N]) -> [Duration; N] {
    let start = Instant::now();
    let goes_on = |times: &[Duration]| times.len() < 5 && times.iter().sum::<Duration>() < Duration::from_millis(5);
    race_while(&mut |round| round <= 3 || (round <= 10 && start.elapsed() < limit), &goes_on, contestants)
}

fn race_while<const N: usize>(
    has_round: &mut dyn FnMut(usize) -> bool,
    turn_goes_on: &dyn Fn(&[Duration]) -> bool,
    mut contestants: [Contestant; N],
) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    for round in (0..).take_while(|round| has_round(*round)) {
        for index in (0..N).map(|place| (place + round) % N) {
            let mut times = Vec::new();
            while turn_goes_on(&times) {
                times.push(contestants[index]());
            }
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

/// A program of the system, by its path. For a bare name Rust forks, which takes longer the larger this process is.
pub fn system_program(home: &Home, name: &str, args: &[&str]) -> Command {
    home.command(path_of(name).unwrap_or_else(|| panic!("{name} is not installed")).to_str().unwrap(), args)
}

/// The proportional set size of a process and all its descendants, in bytes.
pub fn memory(process: &Process) -> u64 {
    let family = process.descendants().into_iter().chain([process.clone()]);
    family.filter_map(|member| member.figure("smaps_rollup", "Pss")).sum::<u64>() * 1024
}

/// Runs a program, which must succeed. Returns the peak resident size of its largest process.
///
/// The kernel gives one peak for all children that a process ever had, so a new process of ours starts it.
pub fn peak_memory_of(command: &Command) -> Figure {
    let mut parent = Command::new(env::current_exe().unwrap());
    parent.arg(WEIGH).arg(command.get_program()).args(command.get_args());
    parent.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Figure::Bytes(time_process(parent.current_dir(command.get_current_dir().unwrap())).1.trim().parse().unwrap())
}

/// That process: runs `argv`, and prints the peak in bytes.
pub fn weigh(mut argv: impl Iterator<Item = String>) -> ExitCode {
    let status = Command::new(argv.next().unwrap()).args(argv).stdout(Stdio::null()).status().unwrap();
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() * 1024);
    if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
