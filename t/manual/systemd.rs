//! A real `systemd --user` on a machine of the test's own.
//!
//! Invariant: it starts only inside a control group made for it, and sees no other. It takes over every process in the
//! group where it starts.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

const RUNTIME_DIR: &str = "/run/user/1000";

/// Starts the manager in the control group `$group`.
const START: &str = r#"
mkdir -p /run/systemd/system && mkdir -p -m 700 "$XDG_RUNTIME_DIR"
mount -t tmpfs none /etc/systemd
inside='mount -t cgroup2 none /sys/fs/cgroup
    exec setpriv --ambient-caps -all --inh-caps -all /lib/systemd/systemd --user --log-target=console'
sh -ec 'echo 0 >"$0/cgroup.procs"; exec unshare --cgroup --mount sh -ec "$1"' "$group" "$inside" >>~/machine.log 2>&1 &
"#;

/// A home whose user is logged in.
pub struct Login {
    home: Home,
    _group: ControlGroup,
}

impl Login {
    /// `None` if the tests may not make a control group. `script` is as for [`Home::on_own_machine`].
    pub fn start(script: &str) -> Option<Self> {
        let group = ControlGroup::create()?;
        let variables = format!("group='{}'; export XDG_RUNTIME_DIR={RUNTIME_DIR}", group.0.display());
        let login = Self { home: Home::on_own_machine(&format!("{script}\n{variables}\n{START}")), _group: group };
        let mut ask = login.command("systemctl", &["--user", "is-active", "default.target"]);
        wait_until("systemd's start", || ask.env("XDG_RUNTIME_DIR", RUNTIME_DIR).run().status.success());
        Some(login)
    }

    /// The shell for `example` in this login.
    pub fn shell(&self, example: &Example) -> Command {
        let mut shell = example.shell(self);
        shell.env("XDG_RUNTIME_DIR", RUNTIME_DIR);
        shell
    }

    /// Runs `example`, and returns its output. It must succeed.
    #[track_caller]
    pub fn follow(&self, example: &Example) -> String {
        self.shell(example).run().assert_success().stdout.clone()
    }
}

impl Deref for Login {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

/// A new group below the test's own, removed on drop.
struct ControlGroup(PathBuf);

impl ControlGroup {
    fn create() -> Option<Self> {
        let tops = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let top = tops.into_iter().find(|top| top.join("cgroup.controllers").exists())?;
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = top.join(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
        Some(Self(tempfile::Builder::new().prefix("anyevent-mcp-test").tempdir_in(own).ok()?.keep()))
    }
}

impl Drop for ControlGroup {
    fn drop(&mut self) {
        Command::new("find").arg(&self.0).args(["-type", "d", "-delete"]).output().ok();
    }
}
