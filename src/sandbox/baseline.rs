//! Lists what a sandbox holds beside the trees that it is granted: the system, generated files and sockets.
//!
//! Invariant: nothing listed here holds a secret, unless a grant names it.

use super::access::{Access, Level};
use super::git::{self, UserSetup};
use super::launch::{self, Abilities};
use super::place::{Kind, Place, Resolver};
use super::plan::{Content, Mount, Share, Wishes};
use crate::config::Dirs;
use crate::error::Result;
use nix::unistd::{getgid, gethostname, getuid};
use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const SYSTEM: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];

/// Without these, installed programs fail to start. Distributions also keep parts of Java in `/etc/java*`.
const SYSTEM_SETTINGS: [&str; 4] = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release"];

/// Behind the proxy, no name is looked up.
const RESOLVER: [&str; 5] = ["/etc/resolv.conf", "/etc/hosts", "/etc/host.conf", "/etc/nsswitch.conf", "/etc/gai.conf"];

/// The directories of certificates are named one by one, since their neighbours hold private keys.
const NETWORK: [&str; 11] = [
    "/etc/services",
    "/etc/protocols",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/var/lib/ca-certificates",
];

const AGENT: &str = "/run/anyevent-mcp/ssh-agent";
const GIT_CONFIG: &str = "/run/anyevent-mcp/gitconfig";
pub const GIT_EXCLUDES: &str = "/run/anyevent-mcp/gitignore";
const PRIVATE_TMP: &str = "/run/anyevent-mcp/tmp";
const X_AUTHORITY: &str = "/run/anyevent-mcp/Xauthority";

/// The directories of programs and libraries.
pub fn system() -> &'static [Place] {
    static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| {
        let mut resolver = Resolver::default();
        SYSTEM.iter().filter_map(|path| resolver.existing(path)).collect()
    });
    &PLACES
}

/// The parts of `/etc` that every command gets. An upgrade may remove one at any time.
pub fn system_settings(resolver: &mut Resolver) -> Vec<Place> {
    static JAVA: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"java")).map(|it| it.path()).collect()
    });
    let paths = SYSTEM_SETTINGS.iter().map(Path::new).chain(JAVA.iter().map(PathBuf::as_path));
    paths.filter_map(|path| resolver.existing(path)).collect()
}

/// A worker has nothing writable of its own, where a change could succeed and then vanish.
pub fn add_for_worker(wishes: &mut Wishes) {
    wishes.private.extend(["/proc", "/dev"].map(|path| (path.into(), Mount::Empty)));
    add_for_all(wishes);
}

fn add_for_all(wishes: &mut Wishes) {
    static HAS_SYS: LazyLock<bool> = LazyLock::new(|| Path::new("/sys").exists());
    wishes.private.push(("/run".into(), Mount::Empty));
    // Root can write to the kernel's settings without any capability.
    wishes.protected.extend(HAS_SYS.then(|| Place::at("/sys", Kind::Directory)));
    let mounted = launch::own_executable().map(|source| Mount::Moved { source, level: Level::Read });
    wishes.fillers.push((launch::EXECUTABLE.into(), mounted.unwrap_or(Mount::File(Content::OwnExecutable))));
}

/// What a command needs beside its mounts.
#[derive(Debug, Default)]
pub struct Extras {
    /// Variables that point to what was added.
    pub variables: Vec<(&'static str, OsString)>,
    /// The paths at or below which it may use sockets of the host.
    pub sockets: Vec<PathBuf>,
}

/// Adds a command's baseline to the wishes.
pub struct ForCommand<'a> {
    pub wishes: &'a mut Wishes,
    pub resolver: &'a mut Resolver,
    pub extras: Extras,
    pub access: Access,
    pub dirs: &'a Dirs,
}

impl ForCommand<'_> {
    /// Adds all that the access calls for.
    pub fn add_all(&mut self, git: UserSetup, abilities: Abilities) -> Result<()> {
        add_for_all(self.wishes);
        self.wishes
            .shares
            .extend(system_settings(self.resolver).into_iter().map(|place| (place, Share::Granted(Level::Read))));
        self.add_private_directories(abilities);
        self.add_identity(git);
        if self.access.network {
            RESOLVER.into_iter().for_each(|path| self.share(path));
        }
        if self.access.network || self.access.proxy {
            NETWORK.into_iter().for_each(|path| self.share(path));
        }
        if self.access.ssh_agent {
            self.add_agent()?;
        }
        if self.access.host_x11 {
            self.add_display()?;
        }
        Ok(())
    }

    fn share(&mut self, path: &str) {
        self.wishes.shares.extend(self.resolver.existing(path).map(|place| (place, Share::Granted(Level::Read))));
    }

    fn generate(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.wishes.fillers.push((path.into(), Mount::File(Content::Bytes(content.into()))));
    }

    fn add_private_directories(&mut self, abilities: Abilities) {
        let proc = match (self.access.host_proc, abilities.fresh_proc) {
            (true, _) => Mount::Moved { source: "/proc".into(), level: Level::Read },
            (false, true) => Mount::Proc,
            (false, false) => Mount::Empty,
        };
        self.wishes.private.extend([("/proc".into(), proc), ("/dev".into(), Mount::Dev)]);
        match (self.access.world, self.access.shared_tmp) {
            (Level::Closed, Level::Closed) => {
                self.wishes.private.extend(["/tmp", "/var/tmp"].map(|path| (path.into(), Mount::Scratch)))
            }
            (Level::Write, _) | (_, Level::Write) => {}
            _ => {
                self.wishes.fillers.push((PRIVATE_TMP.into(), Mount::Scratch));
                self.extras.variables.push(("TMPDIR", PRIVATE_TMP.into()));
            }
        }
        let home = self.resolver.resolve(&self.dirs.home);
        self.wishes.fillers.extend(home.links.into_iter().map(|(link, target)| (link, Mount::Link(target))));
        // Many compilers refuse to work without a cache directory.
        self.wishes.fillers.push((home.path.join(".cache"), Mount::Scratch));
    }

    fn add_identity(&mut self, git: UserSetup) {
        let (home, user, group) = (&self.dirs.home, getuid(), getgid());
        self.generate("/etc/passwd", format!("sandbox:x:{user}:{group}:Sandbox:{}:/bin/sh\n", home.display()));
        self.generate("/etc/group", format!("sandbox:x:{group}:\n"));
        // Java, Python and Erlang programs look up the machine's own name.
        let name = gethostname().unwrap_or_default();
        self.generate("/etc/hosts", format!("127.0.0.1 localhost {}\n::1 localhost\n", name.to_string_lossy()));
        self.generate(GIT_CONFIG, git.config);
        if !git.excludes.is_empty() {
            self.generate(GIT_EXCLUDES, git.excludes);
        }
        self.extras.variables.push(("GIT_CONFIG_SYSTEM", GIT_CONFIG.into()));
    }

    fn add_socket(&mut self, source: PathBuf, target: PathBuf) {
        self.wishes.fillers.push((target.clone(), Mount::Moved { source, level: Level::Read }));
        self.extras.sockets.push(target);
    }

    fn add_agent(&mut self) -> Result<()> {
        if let Some(socket) = env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty()).map(PathBuf::from) {
            if !socket.is_absolute() || !is_socket(&socket) {
                bail!(
                    "the grant ssh-agent cannot be given: SSH_AUTH_SOCK names {}, which is not a socket; restart the \
                       server with a running agent",
                    socket.display()
                );
            }
            self.add_socket(socket, AGENT.into());
            self.extras.variables.push(("SSH_AUTH_SOCK", AGENT.into()));
        }
        self.share("/etc/ssh/ssh_known_hosts");
        let directory = self.resolver.resolve(&self.dirs.home.join(".ssh"));
        let target = directory.path.join("known_hosts");
        // A link of that name could have been planted to fetch some other file.
        if let Some(file) = self.resolver.existing(&target).filter(|file| file.path.ends_with("known_hosts")) {
            self.wishes.fillers.extend(directory.links.into_iter().map(|(link, target)| (link, Mount::Link(target))));
            self.wishes.fillers.push((target, Mount::Moved { source: file.path, level: Level::Read }));
        }
        Ok(())
    }

    fn add_display(&mut self) -> Result<()> {
        let display = env::var("DISPLAY").unwrap_or_default();
        let Some((host, screen)) = display.rsplit_once(':') else {
            bail!("the grant host-x11 cannot be given: the server has no DISPLAY; have its client pass that variable");
        };
        let socket = PathBuf::from(format!("/tmp/.X11-unix/X{}", screen.split('.').next().unwrap_or(screen)));
        match host {
            "" | "unix" if is_socket(&socket) => self.add_socket(socket.clone(), socket),
            "" | "unix" => bail!("the grant host-x11 cannot be given: there is no socket {}", socket.display()),
            _ if !self.access.network => bail!("the display {display} is reached over TCP; add the grant network"),
            _ => {}
        }
        let file = env::var_os("XAUTHORITY").map_or_else(|| self.dirs.home.join(".Xauthority"), PathBuf::from);
        if let Some(cookies) = git::read_to_share(&file, &|real| real.file_name() != file.file_name()) {
            self.generate(X_AUTHORITY, cookies);
            self.extras.variables.push(("XAUTHORITY", X_AUTHORITY.into()));
        }
        self.extras.variables.push(("DISPLAY", display.into()));
        Ok(())
    }
}

fn is_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.file_type().is_socket())
}
