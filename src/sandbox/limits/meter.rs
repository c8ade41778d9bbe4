//! Measures a command from its sandbox's first process.
//!
//! `RLIMIT_AS` and `RLIMIT_DATA` count what is only reserved, which breaks runtimes and sanitizers, and they hold for
//! one process at a time. `RLIMIT_NPROC` never binds root. So the kernel's limits are only used where they fit.
//!
//! Invariant: of a short command only the stage is measured, and the pause after a measurement is twenty times its
//! length, up to the longest pause.

use super::{Quota, Resource};
use crate::sys::spawn::inside;
use nix::sys::resource::{self, getrlimit, setrlimit};
use nix::sys::statvfs::statvfs;
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// The pause grows to this while nothing changes.
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

/// Watches the descendants of this process.
pub struct Meter<'a> {
    quota: &'a Quota,
    /// When to measure next, if ever.
    pub due: Option<Instant>,
    pause: Duration,
    last: Usage,
    /// The free space below which a staged command has written too much.
    least_free: Option<u64>,
}

#[derive(Default, PartialEq)]
struct Usage {
    processes: Vec<Process>,
    threads: u64,
    private_bytes: u64,
    shared_bytes: u64,
    scratch_bytes: Vec<u64>,
    /// On the disk of the overlay.
    free_bytes: Option<u64>,
}

#[derive(PartialEq)]
struct Process {
    /// The name in `/proc` of a thread that has its memory.
    entry: String,
    /// That of the thread that started it.
    starter: String,
}

impl<'a> Meter<'a> {
    /// Sets the kernel's limits, which the command will inherit.
    pub fn start(quota: &'a Quota) -> Self {
        // One more for this process, and one so that a command that keeps trying is found above its limit.
        lower(resource::Resource::RLIMIT_NPROC, quota.processes.filter(|_| quota.counts_apart).map(|most| most + 2));
        lower(resource::Resource::RLIMIT_DATA, quota.memory.filter(|_| !quota.can_measure));
        let least_free = quota.stage.as_ref().and_then(|(top, most)| free_bytes(top)?.checked_sub(*most));
        let due =
            quota.memory.or(quota.processes).or(quota.tmp).or(least_free).map(|_| Instant::now() + SHORTEST_PAUSE);
        Self { quota, due, pause: SHORTEST_PAUSE, last: Usage::default(), least_free }
    }

    /// Measures if that is due, and names what the command has too much of.
    pub fn check(&mut self) -> Option<Resource> {
        let began = Instant::now();
        self.due.filter(|due| *due <= began)?;
        let usage = self.measure();
        let exceeded = match self.judge(&usage) {
            // A shared page counts too often if its processes end while they are read one by one.
            Some(Resource::Memory) => self.judge(&self.measure()),
            other => other,
        };
        self.pause = if usage == self.last { LONGEST_PAUSE.min(2 * self.pause) } else { SHORTEST_PAUSE };
        // On a machine that the command overloads, elapsed time says little about the cost.
        self.due = Some(Instant::now() + self.pause.max(LONGEST_PAUSE.min(20 * began.elapsed())));
        self.last = usage;
        exceeded
    }

    /// Measures once more when the command has ended, since its stage outlasts it.
    pub fn check_at_end(&self) -> Option<Resource> {
        self.is_overfull(self.free_bytes()).then_some(Resource::Stage)
    }

    fn free_bytes(&self) -> Option<u64> {
        self.quota.stage.as_ref().and_then(|(top, _)| free_bytes(top))
    }

    fn is_overfull(&self, free_bytes: Option<u64>) -> bool {
        free_bytes.zip(self.least_free).is_some_and(|(free, least)| free < least)
    }

    #[allow(clippy::unnecessary_cast, reason = "the figures are narrower on 32-bit systems")]
    fn measure(&self) -> Usage {
        let used =
            |path| statvfs(path).map_or(0, |it| (it.blocks() - it.blocks_free()) as u64 * it.fragment_size() as u64);
        let scratch_bytes = self.quota.scratch.iter().map(|path| used(path.as_os_str())).collect();
        let free_bytes = self.free_bytes();
        let (mut usage, mut unvisited) = (Usage { scratch_bytes, free_bytes, ..Usage::default() }, Vec::new());
        add_children(&threads_of("self"), &mut unvisited);
        while let Some(mut process) = unvisited.pop() {
            let (threads, mut status) = (threads_of(&process.entry), status_of(&process.entry));
            // A main thread that has ended shows no memory, though the others go on.
            if let Some(thread) = threads.last().filter(|_| !status.contains("RssAnon")) {
                (process.entry, status) = (thread.clone(), status_of(thread));
            }
            usage.threads += sum(&status, &["Threads"]);
            usage.private_bytes += 1024 * sum(&status, &["RssAnon", "VmSwap"]);
            usage.shared_bytes += 1024 * sum(&status, &["RssShmem"]);
            if is_above(usage.threads + unvisited.len() as u64, self.quota.processes) {
                usage.threads += unvisited.len() as u64;
                break;
            }
            add_children(&threads, &mut unvisited);
            usage.processes.push(process);
        }
        usage
    }

    fn judge(&self, usage: &Usage) -> Option<Resource> {
        // Shared memory may be a mapped file of a private directory, and must not count twice.
        let total = |private: u64, shared: u64| private + shared.max(usage.scratch_bytes.iter().sum());
        if is_above(usage.threads, self.quota.processes) {
            return Some(Resource::Processes);
        }
        if usage.scratch_bytes.iter().any(|bytes| is_above(*bytes, self.quota.tmp)) {
            return Some(Resource::Tmp);
        }
        if self.is_overfull(usage.free_bytes) {
            return Some(Resource::Stage);
        }
        if !is_above(total(usage.private_bytes, usage.shared_bytes), self.quota.memory) {
            return None;
        }
        // Those figures count a page once for each forked process that has it. The exact ones take longer to get.
        let (mut private, mut shared) = (0, 0);
        for Process { entry, starter } in &usage.processes {
            // Between `vfork` and `exec`, a child shows all of its parent's memory as its own.
            if own_id(entry).zip(own_id(starter)).is_some_and(|(child, parent)| inside::share_memory(child, parent)) {
                continue;
            }
            let exact = Some(read(&format!("/proc/{entry}/smaps_rollup"))).filter(|text| text.contains("Pss_Anon"));
            let figures = exact.unwrap_or_else(|| status_of(entry));
            private += 1024 * sum(&figures, &["Pss_Anon", "SwapPss", "RssAnon", "VmSwap"]);
            shared += 1024 * sum(&figures, &["Pss_Shmem", "RssShmem"]);
        }
        is_above(total(private, shared), self.quota.memory).then_some(Resource::Memory)
    }
}

#[allow(clippy::useless_conversion, reason = "limits are narrower on 32-bit systems")]
fn lower(resource: resource::Resource, limit: Option<u64>) {
    if let Some((limit, (soft, hard))) =
        limit.and_then(|limit| Some((limit.try_into().ok()?, getrlimit(resource).ok()?)))
    {
        // Lowering a limit cannot fail.
        let _ = setrlimit(resource, soft.min(limit), hard.min(limit));
    }
}

/// An overlay reports the file system of its upper directory.
#[allow(clippy::unnecessary_cast, reason = "the figures are narrower on 32-bit systems")]
pub(super) fn free_bytes(path: &OsStr) -> Option<u64> {
    statvfs(path).ok().map(|it| it.blocks_available() as u64 * it.fragment_size() as u64)
}

fn is_above(amount: u64, limit: Option<u64>) -> bool {
    limit.is_some_and(|limit| amount > limit)
}

fn threads_of(process: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| thread.file_name().into_string().ok()).collect()
}

/// Each thread lists the children that it has started.
fn add_children(threads: &[String], found: &mut Vec<Process>) {
    for thread in threads {
        let children = read(&format!("/proc/{thread}/task/{thread}/children"));
        found.extend(children.split_whitespace().map(|id| Process { entry: id.into(), starter: thread.clone() }));
    }
}

fn status_of(entry: &str) -> String {
    read(&format!("/proc/{entry}/status"))
}

/// A thread's number in its own namespace. `/proc` may be the host's, and name it otherwise.
fn own_id(entry: &str) -> Option<Pid> {
    let status = status_of(entry);
    let numbers = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    numbers.split_whitespace().next_back()?.parse().ok().map(Pid::from_raw)
}

/// A process may have ended, and its name need not be UTF-8.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Adds up the lines `NAME: NUMBER` with these names.
fn sum(text: &str, names: &[&str]) -> u64 {
    let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}
