//! Looks at processes through `/proc`, to find orphans and to measure a server.
//!
//! Invariant: a `Process` is never confused with a later one that reuses its id.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::wait_until;

/// A process as it was when it was found.
#[derive(Debug, Clone)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    pub argv: Vec<String>,
    start_time: u64,
}

impl Process {
    /// The process with this id, unless it has ended. A zombie has ended.
    pub fn with_id(id: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // proc_pid_stat(5): after the name come the state, the parent and, as the 20th, the start time.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let command_line = fs::read(format!("/proc/{id}/cmdline")).ok()?;
        let argv = String::from_utf8_lossy(&command_line).split_terminator('\0').map(str::to_owned).collect();
        let process = Self { id, parent: fields[1].parse().ok()?, argv, start_time: fields[19].parse().ok()? };
        (!matches!(fields[0], "Z" | "X")).then_some(process)
    }

    /// Every process that has `marker` in an argument. A scratch home's path is a marker unique to one test.
    pub fn mentioning(marker: &str) -> Vec<Self> {
        Self::all().filter(|process| process.argv.iter().any(|argument| argument.contains(marker))).collect()
    }

    fn all() -> impl Iterator<Item = Self> {
        fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| Self::with_id(entry.ok()?.file_name().to_str()?.parse().ok()?))
    }

    /// Its children, their children and so on.
    pub fn descendants(&self) -> Vec<Self> {
        let all: Vec<Self> = Self::all().collect();
        let (mut found, mut parents) = (Vec::new(), vec![self.id]);
        while let Some(parent) = parents.pop() {
            for child in all.iter().filter(|process| process.parent == parent) {
                parents.push(child.id);
                found.push(child.clone());
            }
        }
        found
    }

    /// Whether it still runs.
    pub fn is_alive(&self) -> bool {
        Self::with_id(self.id).is_some_and(|now| now.start_time == self.start_time)
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait_until_gone(&self) {
        wait_until(&format!("the end of {self:?}"), || !self.is_alive());
    }

    /// Sends it a signal, if it still runs. Only for processes that the test started.
    pub fn signal(&self, signal: Signal) {
        if self.is_alive() {
            kill(Pid::from_raw(self.id.try_into().unwrap()), signal).ok();
        }
    }

    /// A count that rises whenever one of its threads runs: their context switches.
    pub fn activity(&self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id)).into_iter().flatten().flatten();
        let switches = threads.flat_map(|thread| {
            let status = format!("task/{}/status", thread.file_name().to_string_lossy());
            ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"].map(|name| self.figure(&status, name))
        });
        switches.flatten().sum()
    }

    /// A number from a `NAME: VALUE` file in its `/proc` directory, such as `VmHWM` (KiB) in `status`.
    pub fn figure(&self, file: &str, name: &str) -> Option<u64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.id)).ok()?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_whitespace().next()?.parse().ok()
    }
}
