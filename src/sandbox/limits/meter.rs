//! Measures a command from its sandbox's first process.
//!
//! `RLIMIT_AS` and `RLIMIT_DATA` count what is only reserved, which breaks runtimes and sanitizers, and they hold for
//! one process at a time. `RLIMIT_NPROC` never binds root. So the kernel's limits are only used where they fit.
//!
//! Invariant: a short command is never measured, and measuring takes at most a twentieth of the time.

use super::{Quota, Resource};
use nix::sys::resource::{self, getrlimit, setrlimit};
use nix::sys::statvfs::statvfs;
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
}

#[derive(Default, PartialEq)]
struct Usage {
    processes: Vec<String>,
    threads: u64,
    private_bytes: u64,
    shared_bytes: u64,
    scratch_bytes: Vec<u64>,
}

impl<'a> Meter<'a> {
    /// Sets the kernel's limits, which the command will inherit.
    pub fn start(quota: &'a Quota) -> Self {
        // One more for this process, and one so that a command that keeps trying is found above its limit.
        lower(resource::Resource::RLIMIT_NPROC, quota.processes.filter(|_| quota.counts_apart).map(|most| most + 2));
        lower(resource::Resource::RLIMIT_DATA, quota.memory.filter(|_| !quota.can_measure));
        let due = quota.memory.or(quota.processes).or(quota.tmp).map(|_| Instant::now() + SHORTEST_PAUSE);
        Self { quota, due, pause: SHORTEST_PAUSE, last: Usage::default() }
    }

    /// Measures if that is due, and names what the command has too much of.
    pub fn check(&mut self) -> Option<Resource> {
        let began = Instant::now();
        self.due.filter(|due| *due <= began)?;
        let usage = self.measure();
        let exceeded = self.judge(&usage);
        self.pause = if usage == self.last { LONGEST_PAUSE.min(2 * self.pause) } else { SHORTEST_PAUSE };
        // On a machine that the command overloads, elapsed time says little about the cost.
        self.due = Some(Instant::now() + self.pause.max(LONGEST_PAUSE.min(20 * began.elapsed())));
        self.last = usage;
        exceeded
    }

    #[allow(clippy::unnecessary_cast, reason = "the figures are narrower on 32-bit systems")]
    fn measure(&self) -> Usage {
        let used =
            |path| statvfs(path).map_or(0, |it| (it.blocks() - it.blocks_free()) as u64 * it.fragment_size() as u64);
        let scratch_bytes = self.quota.scratch.iter().map(|path| used(path.as_os_str())).collect();
        let (mut usage, mut unvisited) = (Usage { scratch_bytes, ..Usage::default() }, Vec::new());
        add_children("self", &mut unvisited);
        while let Some(process) = unvisited.pop() {
            let status = read(&format!("/proc/{process}/status"));
            usage.threads += sum(&status, &["Threads"]);
            usage.private_bytes += 1024 * sum(&status, &["RssAnon", "VmSwap"]);
            usage.shared_bytes += 1024 * sum(&status, &["RssShmem"]);
            if is_above(usage.threads + unvisited.len() as u64, self.quota.processes) {
                usage.threads += unvisited.len() as u64;
                break;
            }
            add_children(&process, &mut unvisited);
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
        if !is_above(total(usage.private_bytes, usage.shared_bytes), self.quota.memory) {
            return None;
        }
        // Those figures count a page once for each forked process that has it. The exact ones take longer to get.
        let (mut private, mut shared) = (0, 0);
        for process in &usage.processes {
            let exact = Some(read(&format!("/proc/{process}/smaps_rollup"))).filter(|text| text.contains("Pss_Anon"));
            let figures = exact.unwrap_or_else(|| read(&format!("/proc/{process}/status")));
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

fn is_above(amount: u64, limit: Option<u64>) -> bool {
    limit.is_some_and(|limit| amount > limit)
}

/// Each thread lists the children that it has started.
fn add_children(process: &str, found: &mut Vec<String>) {
    for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
        found.extend(
            fs::read_to_string(thread.path().join("children"))
                .iter()
                .flat_map(|ids| ids.split_whitespace())
                .map(Into::into),
        );
    }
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
