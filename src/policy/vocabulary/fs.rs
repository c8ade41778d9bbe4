//! What the rules of mcp-fs may name.

use super::{OPEN, Vocabulary, grant};

/// The words of mcp-fs.
pub const FS: Vocabulary = Vocabulary {
    actions: &[
        ("inspect", "See names, sizes and modes of files"),
        ("read", "Read the contents of files"),
        ("write", "Create files and change their contents"),
        ("manage", "Create, copy, move and delete files and directories, and change modes"),
        ("exec", "Run a command"),
        ("vcs-diff", "Show the changes in a working copy"),
        ("vcs-status", "Show the status of a working copy"),
        ("vcs-log", "Show the history of a working copy"),
    ],
    grants: &[
        grant("workdir-read", &[], "Read the selected workdir"),
        grant("workdir-write", &["workdir-read"], "Change the selected workdir"),
        grant("all-workdirs-read", &["workdir-read"], "Read every workdir"),
        grant("all-workdirs-write", &["all-workdirs-read", "workdir-write"], "Change every workdir"),
        grant("homedir-read", &[], "Read the home directory"),
        grant("homedir-write", &["homedir-read"], "Change the home directory"),
        grant("world-read", &["homedir-read", "all-workdirs-read"], "Read the whole file system"),
        grant("world-write", &["world-read", "homedir-write", "all-workdirs-write"], "Change the whole file system"),
        grant("protected-write", &[], "Change hooks and settings that make programs run outside the sandbox"),
        grant("shared-tmp", &[], "Read and change the host's /tmp and /var/tmp"),
        grant("network", &[], "Reach any network address, this machine's included"),
        grant("ssh-agent", &["network"], "Use the keys in the SSH agent"),
        grant("host-proc", &[], "See the host's processes"),
        grant("host-x11", &[], "Use the X display, with its keyboard and other windows"),
        grant("long-running", &[], "Run for more than five minutes"),
    ],
    dimensions: &["workdir", "host", "subject"],
    ..OPEN
};
