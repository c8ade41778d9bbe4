//! Starts our own executable in bubblewrap.
//!
//! Invariant: a start is repeated only if the first process never reported, so no command runs twice,
//! and never without bubblewrap.

use super::confined::Confined;
use super::diagnosis::{self, Finding};
use super::init::{MARKER, Order};
use super::join::Loopback;
use super::place::{Identity, identity};
use super::plan::{Content, Plan};
use crate::error::{Context, Result};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use crate::sys::spawn;
use crate::text::escape;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::{getgid, getuid, pipe2};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Where a sandbox has our executable.
pub const EXECUTABLE: &str = "/run/anyevent-mcp/mcp-fs";

/// `--die-with-parent` is left out: when it strikes during set-up, it strands bubblewrap's child.
/// So is `--new-session`, since bubblewrap itself is started in one.
const ISOLATION: [&str; 8] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-uts",
    "--unshare-cgroup-try",
    "--cap-drop",
    "ALL",
    "--as-pid-1",
];

/// What this host is believed to allow. A failed start can take any of it away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Abilities {
    /// Mounting a new `/proc`, which containers often forbid.
    pub fresh_proc: bool,
    /// `--disable-userns`, which needs bubblewrap 0.8 and a writable `/proc/sys`.
    pub forbid_namespaces: bool,
    /// `--size`, which needs bubblewrap 0.7.
    pub sized_tmp: bool,
}

/// The path of our executable, unless an upgrade has replaced it.
pub fn own_executable() -> Option<PathBuf> {
    fs::read_link("/proc/self/exe").ok().filter(|path| !path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)"))
}

/// Starts sandboxes.
pub struct Launcher {
    /// Nothing if the user chose to run without isolation.
    pub bwrap: Option<PathBuf>,
    abilities: Mutex<Abilities>,
}

/// What one start needs.
pub struct Start {
    pub plan: Plan,
    pub order: Order,
    pub network: Network,
}

/// Which network a sandbox is in.
pub enum Network {
    /// A new one, with only loopback.
    Own,
    /// The host's.
    Host,
    /// Another sandbox's.
    Joined(Arc<Loopback>),
}

impl Launcher {
    pub fn new(bwrap: Option<PathBuf>) -> Self {
        Self { bwrap, abilities: Mutex::new(Abilities { fresh_proc: true, forbid_namespaces: true, sized_tmp: true }) }
    }

    /// What the starts so far have shown.
    pub fn abilities(&self) -> Abilities {
        *lock(&self.abilities)
    }

    /// Starts what `prepare` describes, with these standard streams, and waits until it runs.
    /// Without a third stream, its error output is kept for [`Confined::last_words`].
    pub fn start<T>(
        &self,
        prepare: impl Fn(Abilities) -> Result<(Start, T)>,
        streams: &[BorrowedFd<'_>],
        cancel: &Cancel,
    ) -> Result<(Confined, T)> {
        loop {
            let tried = self.abilities();
            let (mut start, extra) = prepare(tried)?;
            if self.bwrap.is_some() {
                start.order.mounts = start.plan.contested().map(expectation).collect::<Result<_>>()?;
            }
            let program = self.bwrap.as_deref().unwrap_or(Path::new("this executable"));
            let spawned = self.spawn(&start, tried, streams);
            let mut confined = spawned.context(|| format!("the sandbox could not start: {}", program.display()))?;
            if confined.greet(&start.order, cancel)? {
                return Ok((confined, extra));
            }
            match diagnosis::of(&confined.last_words(), program, tried) {
                Finding::NoFreshProc => lock(&self.abilities).fresh_proc = false,
                Finding::CannotForbidNamespaces => lock(&self.abilities).forbid_namespaces = false,
                Finding::CannotSizeTmp => lock(&self.abilities).sized_tmp = false,
                Finding::Fatal(error) => return Err(error),
            }
        }
    }

    fn spawn(&self, start: &Start, abilities: Abilities, streams: &[BorrowedFd<'_>]) -> io::Result<Confined> {
        let (line, far_end) = UnixStream::pair()?;
        let (complaints, complaint_end) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let streams = streams.iter().copied().chain([complaint_end.as_fd()]).take(3);
        let mut inherited = streams.map(|stream| stream.try_clone_to_owned()).collect::<io::Result<Vec<_>>>()?;
        inherited.push(far_end.into());
        let numbers: Vec<OsString> = inherited.iter().map(|fd| fd.as_raw_fd().to_string().into()).collect();

        let mut argv = match &self.bwrap {
            Some(bwrap) => wrap(bwrap, start, abilities, &mut inherited)?,
            None => vec!["/proc/self/exe".into()],
        };
        argv.extend([MARKER.into()].into_iter().chain(numbers));
        let child = spawn::spawn_detached(&argv, complaint_end.as_fd(), &inherited)?;
        Confined::new(child, line, complaints.into())
    }
}

/// The command line that runs our executable in bubblewrap. It adds the descriptors that it names to `inherited`.
fn wrap(bwrap: &Path, start: &Start, abilities: Abilities, inherited: &mut Vec<OwnedFd>) -> io::Result<Vec<OsString>> {
    let is_alone = matches!(start.network, Network::Own);
    let optional = [(is_alone, "--unshare-net"), (abilities.forbid_namespaces, "--disable-userns")];
    let options = ISOLATION.into_iter().chain(optional.into_iter().filter_map(|(on, option)| on.then_some(option)));
    let mut argv: Vec<OsString> = [bwrap.into()].into_iter().chain(options.map(Into::into)).collect();
    if let Network::Joined(loopback) = &start.network {
        argv.splice(..0, loopback.prefix(inherited)?);
        // In the namespace that owns that network, this user has another number.
        argv.extend(["--uid", &getuid().to_string(), "--gid", &getgid().to_string()].map(Into::into));
    }
    let open = |content: &Content| match content {
        Content::Bytes(bytes) => spawn::memory_file(bytes),
        Content::OwnExecutable => File::open("/proc/self/exe").map(OwnedFd::from),
    };
    let files = start.plan.files().map(open).collect::<io::Result<Vec<_>>>()?;
    let scratch_size = start.order.quota.tmp.filter(|_| abilities.sized_tmp);
    argv.extend(start.plan.arguments(files.iter().map(AsRawFd::as_raw_fd), scratch_size));
    inherited.extend(files);
    argv.extend(["--chdir", "/", "--", EXECUTABLE].map(Into::into));
    Ok(argv)
}

/// Bubblewrap follows links, so the first process checks that each mount is of the file that was planned.
fn expectation((path, shows_host): (&Path, bool)) -> Result<(OsString, Option<Identity>)> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let found = shows_host.then(|| match openat2(AT_FDCWD, path, how) {
        Ok(file) => File::from(file).metadata(),
        Err(Errno::ENOSYS | Errno::EPERM) => fs::symlink_metadata(path),
        Err(errno) => Err(errno.into()),
    });
    let changed = || format!("{} changed just now, so nothing ran; try again", escape::line(&path.to_string_lossy()));
    Ok((path.into(), found.transpose().context(changed)?.as_ref().map(identity)))
}
