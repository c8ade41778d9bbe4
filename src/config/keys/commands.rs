//! The settings of whatever runs commands.

use super::Key;

/// Read by whatever runs commands.
pub const COMMANDS: &[Key] = &[
    Key::new(
        "limit.NAME",
        "What one command may use, or none. limit.memory: a size such as 8G, by default three quarters of the \
         machine's. limit.processes: 8192 by default, threads included. limit.tmp: the size of /tmp and of each other \
         private directory, by default a quarter of the machine's memory. limit.stage: what a staged command may \
         write, by default 10G or half of the free space.",
    ),
    Key::new("max_jobs", "How many jobs one user may have running. Default 16."),
];
