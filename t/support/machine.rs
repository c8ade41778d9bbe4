//! A machine of a test's own, made of namespaces: its user is `me`, and every port and host name is the test's.
//!
//! Invariant: no route leads out of it, its mounts are its own, and all its processes end with it.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Home, Process, Run, wait_until};

/// Runs with every capability in the new namespaces. `start` leaves a server running without them.
const BOOT: &str = r#"
start() { setpriv --ambient-caps -all --inh-caps -all "$@" >>~/machine.log 2>&1 & }
replace() { cat >~/.etc/"$1" && mount --bind ~/.etc/"$1" /etc/"$1"; }
mkdir ~/.etc
echo "me:x:1000:1000::$HOME:/bin/sh" | replace passwd
echo 'me:x:1000:' | replace group
echo 'hosts: files' | replace nsswitch.conf
echo '127.0.0.1 localhost' | replace hosts
mount -t tmpfs -o mode=755 none /run
mount -t devpts -o ptmxmode=666 none /dev/pts
ip link set lo up
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
"#;

/// `sh` stays as the first process, and reaps, until the test hangs up.
const STAY: &str = ": >~/.booted; cat";

pub(super) struct Machine {
    unshare: Child,
    first: u32,
}

impl Machine {
    pub(super) fn boot(home: &Home, script: &str) -> Self {
        let mut command = home.command("unshare", &["--map-user=1000", "--map-group=1000", "--keep-caps", "--net"]);
        command.args(["--pid", "--mount-proc", "--kill-child", "sh", "-ec", &format!("{BOOT}\n{script}\n{STAY}")]);
        let mut unshare = command.stdin(Stdio::piped()).spawn().unwrap();
        wait_until("the machine's start", || {
            assert_eq!(unshare.try_wait().unwrap(), None, "the machine did not start");
            home.exists(".booted")
        });
        let first = Process::with_id(unshare.id()).unwrap().descendants()[0].id;
        Self { unshare, first }
    }

    /// A command that runs `program` there. Entering loses the working directory, so the shell restores it.
    pub(super) fn command(&self, program: &Path) -> Command {
        let enter =
            r#"exec nsenter --target "$0" --user --mount --net --pid --preserve-credentials env -C "$PWD" "$@""#;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", enter, &self.first.to_string()]).arg(program);
        command
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // This closes its input first.
        self.unshare.wait().ok();
    }
}

/// For [`Home::on_own_machine`]: a second host, `host.example.com`, where `me` logs in with SSH. It shares the files.
pub const SSH_HOST: &str = r#"
ip netns add far
ip link add near type veth peer far netns far
ip address add 192.0.2.1/24 dev near && ip link set near up
printf 'address add 192.0.2.2/24 dev far\nlink set far up\nlink set lo up\n' | ip -netns far -batch -
echo '192.0.2.2 host.example.com' >>/etc/hosts
mount -t tmpfs none /etc/ssh
mkdir ~/.ssh
ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
echo "* $(cat ~/.ssh/id_ed25519.pub)" >~/.ssh/known_hosts
printf '%s\n' "HostKey $HOME/.ssh/id_ed25519" 'AuthorizedKeysFile .ssh/id_ed25519.pub' 'StrictModes no' \
    "SetEnv PATH=$PATH" >/etc/ssh/sshd_config
nsenter --net=/run/netns/far sh -ec 'echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
    exec setpriv --ambient-caps -all --inh-caps -all "$(command -v sshd)" -E ~/machine.log'
"#;

/// Waits until a server of the machine accepts connections.
#[track_caller]
pub fn wait_for_port(home: &Home, host: &str, port: u16) {
    let mut probe = home.command("socat", &["/dev/null", &format!("TCP4:{host}:{port}")]);
    wait_until(&format!("a server on {host}:{port}"), || probe.run().status.success());
}
