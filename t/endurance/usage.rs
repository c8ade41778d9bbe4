//! What the broker and the processes below it hold.

use std::collections::BTreeMap;
use std::fs;

use crate::support::Process;

/// The sums for all processes of one name.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// With those of their children that have ended and were not reaped.
    pub processes: u64,
    pub threads: u64,
    pub descriptors: u64,
    pub memory_kib: u64,
}

impl Usage {
    /// For `root` and its descendants, by the names of their programs.
    pub fn below(root: &Process) -> BTreeMap<String, Self> {
        let mut sums = BTreeMap::<_, Self>::new();
        let zombies = parents_of_zombies();
        for process in root.descendants().iter().chain([root]) {
            let Some(name) = process.argv.first().and_then(|path| path.rsplit('/').next()) else { continue };
            let sum = sums.entry(name.to_owned()).or_default();
            sum.processes += 1 + zombies.iter().filter(|&&parent| parent == process.id).count() as u64;
            sum.threads += process.figure("status", "Threads").unwrap_or(0);
            sum.descriptors += fs::read_dir(format!("/proc/{}/fd", process.id)).map_or(0, Iterator::count) as u64;
            sum.memory_kib += process.figure("status", "RssAnon").unwrap_or(0);
        }
        sums
    }

    /// Pools of threads and connections, and caches, may have filled up since `earlier`.
    pub fn is_near(&self, earlier: &Self) -> bool {
        self.processes <= earlier.processes + 2
            && self.threads <= earlier.threads + 12
            && self.descriptors <= earlier.descriptors + 24
            && self.memory_kib <= earlier.memory_kib + (12 << 10)
    }
}

fn parents_of_zombies() -> Vec<u32> {
    let parent = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        stat.rsplit_once(") ")?.1.strip_prefix("Z ")?.split(' ').next()?.parse().ok()
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(parent).collect()
}
