//! A real OpenSSH server on loopback, whose logins land in a scratch home.
//!
//! Invariant: keys, settings and port are its own, and neither side reads the real home.

use std::fs::{self, Permissions};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::{env, mem};

use nix::sys::signal::Signal;
use nix::unistd::{User, geteuid};

use super::{Home, Process, Run, SYSTEM_PATH, is_root};

/// If this variable is set, every mcp-fs that a [`Home`] starts serves that home over SSH.
pub const EVERYTHING_REMOTE: &str = "ANYEVENT_MCP_TEST_OVER_SSH";

/// The name under which the client knows the server.
pub const HOST: &str = "far";

/// It starts an sshd for each connection, so the port is ours from the start, and a connection can be cut.
pub struct Sshd {
    dir: PathBuf,
    address: SocketAddr,
    state: Arc<State>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    connections: Mutex<Vec<(TcpStream, Child)>>,
    is_refusing: AtomicBool,
    is_stopping: AtomicBool,
}

impl Sshd {
    /// A login has the variables and user of the programs of `home`, and first runs its `.login`, if there is one.
    pub fn start(home: &Home) -> Self {
        let dir = home.outside().with_file_name("sshd");
        fs::create_dir(&dir).unwrap();
        if is_root() {
            // Its service would make this empty directory, to which it confines itself.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        write_settings(&dir, home, address.port());
        let state = Arc::<State>::default();
        let (shared, settings) = (Arc::clone(&state), dir.clone());
        let acceptor = thread::spawn(move || {
            let incoming = listener.incoming().flatten().take_while(|_| !shared.is_stopping.load(Ordering::SeqCst));
            for stream in incoming.filter(|_| !shared.is_refusing.load(Ordering::SeqCst)) {
                // sshd does this only once a session runs, and each step before that would wait for a late ACK.
                stream.set_nodelay(true).ok();
                let (mut connections, end) = (shared.connections.lock().unwrap(), || stream.try_clone().unwrap());
                let mut sshd = Command::new(program("sshd"));
                sshd.args(["-i", "-f"]).arg(settings.join("sshd_config")).arg("-E").arg(settings.join("log"));
                sshd.env_clear().stdin(OwnedFd::from(end())).stdout(OwnedFd::from(end())).stderr(Stdio::null());
                connections.push((end(), sshd.spawn().unwrap()));
            }
        });
        Self { dir, address, state, acceptor: Some(acceptor) }
    }

    /// The options with which an mcp-fs gets here.
    pub fn options(&self) -> [String; 4] {
        ["--host".into(), HOST.into(), "--rsh".into(), format!("ssh -F '{}'", self.client_settings().display())]
    }

    /// The file for `ssh -F`.
    pub fn client_settings(&self) -> PathBuf {
        self.dir.join("ssh_config")
    }

    /// How many connections it has taken.
    pub fn connections(&self) -> usize {
        self.state.connections.lock().unwrap().len()
    }

    /// The sshd of the latest connection.
    pub fn latest(&self) -> Process {
        Process::with_id(self.state.connections.lock().unwrap().last().unwrap().1.id()).unwrap()
    }

    /// Breaks every connection.
    pub fn cut(&self) {
        self.state.connections.lock().unwrap().iter().for_each(|(stream, _)| _ = stream.shutdown(Shutdown::Both));
    }

    /// Whether to hang up on new connections.
    pub fn refuse(&self, is_refusing: bool) {
        self.state.is_refusing.store(is_refusing, Ordering::SeqCst);
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.state.is_stopping.store(true, Ordering::SeqCst);
        TcpStream::connect(self.address).ok();
        self.acceptor.take().map(JoinHandle::join);
        for (_, mut sshd) in mem::take(&mut *self.state.connections.lock().unwrap()) {
            let family = Process::with_id(sshd.id()).map(|sshd| sshd.descendants()).unwrap_or_default();
            family.iter().for_each(|process| process.signal(Signal::SIGKILL));
            sshd.kill().ok();
            sshd.wait().ok();
        }
        if thread::panicking() {
            eprintln!("--- sshd's log\n{}", fs::read_to_string(self.dir.join("log")).unwrap_or_default());
        }
    }
}

/// The mcp-fs that works for a remote server in the home directory `dir`.
pub fn far_end(dir: &Path) -> Option<Process> {
    let is_there = |process: &Process| fs::read_link(format!("/proc/{}/cwd", process.id)).is_ok_and(|cwd| cwd == dir);
    Process::mentioning("--far-end").into_iter().filter(is_there).min_by_key(|process| process.id)
}

fn program(name: &str) -> PathBuf {
    env::split_paths(SYSTEM_PATH).map(|dir| dir.join(name)).find(|path| path.is_file()).unwrap()
}

fn write_settings(dir: &Path, home: &Home, port: u16) {
    let write = |name: &str, text: &str| fs::write(dir.join(name), text).unwrap();
    let mut generate = Command::new(program("ssh-keygen"));
    generate.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(dir.join("host_key")).run().assert_success();
    write("known_hosts", &format!("* {}", fs::read_to_string(dir.join("host_key.pub")).unwrap()));
    fs::copy(dir.join("host_key"), dir.join("user_key")).unwrap();
    chown(dir.join("user_key"), home.other_user(), None).unwrap();

    let (place, home_dir) = (dir.display(), home.absolute(""));
    let user = User::from_uid(geteuid()).unwrap().unwrap().name;
    write(
        "sshd_config",
        &format!(
            "HostKey \"{place}/host_key\"\nAuthorizedKeysFile \"{place}/host_key.pub\"\nAllowUsers {user}\n\
             AuthenticationMethods publickey\nStrictModes no\nUsePAM no\nPermitUserRC no\nDisableForwarding yes\n\
             SetEnv \"HOME={place}\"\nForceCommand exec sh '{place}/login'\n"
        ),
    );
    write(
        "ssh_config",
        &format!(
            "HostName 127.0.0.1\nPort {port}\nUser {user}\nBatchMode yes\nIdentityFile \"{place}/user_key\"\n\
             IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile \"{place}/known_hosts\"\n\
             GlobalKnownHostsFile none\nUpdateHostKeys no\nKexAlgorithms curve25519-sha256\n"
        ),
    );
    let model = home.command("sh", &[]);
    let variables = model
        .get_envs()
        .map(|(name, value)| format!("'{}={}'", name.to_str().unwrap(), value.unwrap().to_str().unwrap()));
    let variables = variables.collect::<Vec<_>>().join(" ");
    // That user has no login shell.
    let other = home.other_user().map(|id| format!("setpriv --reuid {id} --regid {id} --clear-groups"));
    write(
        "login",
        &format!(
            "cd '{home_dir}' && exec {} env -i {variables} sh -c \"[ ! -f .login ] || . ./.login; $SSH_ORIGINAL_COMMAND\"\n",
            other.unwrap_or_default()
        ),
    );
    for name in ["", "ssh_config", "known_hosts"] {
        fs::set_permissions(dir.join(name), Permissions::from_mode(0o755)).unwrap();
    }
}
