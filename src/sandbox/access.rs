//! Says what a set of grants opens, in the terms of the mount planner.

use crate::policy::Grants;
use serde::{Deserialize, Serialize};

/// How far a tree is open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    #[default]
    Closed,
    Read,
    Write,
}

/// What one sandbox may reach.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Access {
    pub workdir: Level,
    pub all_workdirs: Level,
    pub home: Level,
    pub world: Level,
    pub shared_tmp: Level,
    /// The most that anything of the host's is open, configured mounts included.
    pub ceiling: Level,
    /// Whether the workdir is an overlay.
    pub staged: bool,
    pub protected_write: bool,
    pub network: bool,
    /// Single hosts, without the whole network.
    pub proxy: bool,
    pub ssh_agent: bool,
    pub host_proc: bool,
    pub host_x11: bool,
}

impl Access {
    /// `grants` must be a closure.
    pub fn new(grants: &Grants, read_only: bool) -> Self {
        let ceiling = if read_only { Level::Read } else { Level::Write };
        let level = |read, write| match (grants.contains(read), grants.contains(write)) {
            (_, true) => ceiling,
            (true, false) => Level::Read,
            (false, false) => Level::Closed,
        };
        Self {
            workdir: level("workdir-read", "workdir-write"),
            all_workdirs: level("all-workdirs-read", "all-workdirs-write"),
            home: level("homedir-read", "homedir-write"),
            world: level("world-read", "world-write"),
            shared_tmp: level("shared-tmp", "shared-tmp"),
            ceiling,
            staged: false,
            protected_write: grants.contains("protected-write"),
            network: grants.contains("network"),
            proxy: !grants.contains("network") && grants.hosts().next().is_some(),
            ssh_agent: grants.contains("ssh-agent"),
            host_proc: grants.contains("host-proc"),
            host_x11: grants.contains("host-x11"),
        }
    }
}
