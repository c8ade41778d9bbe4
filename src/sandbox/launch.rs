//! Starts our own executable in bubblewrap, and holds the line that keeps it alive.
//!
//! Invariant: a start is repeated only if the first process never reported, so no command runs twice,
//! and never without bubblewrap.

use super::diagnosis::{self, Finding};
use super::init::{Ending, MARKER, Order, STARTED};
use super::join::Loopback;
use super::place::{Identity, identity};
use super::plan::{Content, Plan};
use crate::error::{Context, Error, Result};
use crate::sys::cancel::Cancel;
use crate::sys::fs::receive_descriptor;
use crate::sys::lock;
use crate::sys::spawn::{self, Child, Waiter, Woken};
use crate::text::escape;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::poll::PollFlags;
use nix::unistd::{getgid, getuid, pipe2};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Where a sandbox has our executable.
pub const EXECUTABLE: &str = "/run/anyevent-mcp/mcp-fs";

const START_LIMIT: Duration = Duration::from_secs(30);

/// How long a sandbox may take to end when told to, before it is killed.
const END_LIMIT: Duration = Duration::from_secs(5);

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
        line.set_write_timeout(Some(START_LIMIT))?;
        line.set_read_timeout(Some(END_LIMIT))?;
        let child = spawn::spawn_detached(&argv, complaint_end.as_fd(), &inherited)?;
        Ok(Confined { child: Some(child), line, complaints: complaints.into() })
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

/// A running sandbox. Dropping it ends all its processes, without waiting for them.
pub struct Confined {
    child: Option<Child>,
    line: UnixStream,
    complaints: File,
}

impl Confined {
    /// Sends the order. False if the first process never ran.
    fn greet(&mut self, order: &Order, cancel: &Cancel) -> Result<bool> {
        let failed = || "the sandbox could not start";
        let mut text = serde_json::to_vec(order).context(failed)?;
        text.push(b'\n');
        let waiter = Waiter::new(cancel).context(failed)?;
        if cancel.is_cancelled() {
            bail!("the call was cancelled");
        }
        // If this fails, bubblewrap has ended, and will say why.
        let _ = self.line.write_all(&text);
        match waiter
            .wait(&[(self.line.as_fd(), PollFlags::POLLIN)], Some(Instant::now() + START_LIMIT))
            .context(failed)?
        {
            Woken::Ready(_) => {}
            Woken::TimedOut => bail!("the sandbox did not start in {START_LIMIT:?}; is a network file system down?"),
            Woken::Cancelled => {
                // The first process sees the hang-up before it starts anything, or has just reported its start.
                let _ = self.line.shutdown(Shutdown::Write);
            }
        }
        let mut answer = vec![0];
        match self.line.read_exact(&mut answer) {
            Ok(()) if answer == [STARTED] => Ok(true),
            Ok(()) => {
                let _ = (&self.line).take(4096).read_to_end(&mut answer);
                Err(Error::new(String::from_utf8_lossy(&answer)))
            }
            Err(_) => Ok(false),
        }
    }

    /// The port that the order asked for, which lies in the sandbox's network.
    pub fn proxy_port(&self) -> io::Result<TcpListener> {
        receive_descriptor(&self.line)?.map(TcpListener::from).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Its network, for another sandbox to join.
    pub fn loopback(&self) -> io::Result<Loopback> {
        Loopback::below(self.child.as_ref().ok_or(io::ErrorKind::NotFound)?.id())
    }

    /// Becomes readable when the command has ended.
    pub fn ending_fd(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }

    /// Kills whatever still runs, and says how the command ended.
    pub fn end(&mut self) -> Ending {
        let _ = self.line.shutdown(Shutdown::Write);
        let mut report = [0; 4];
        if self.line.read_exact(&mut report).is_ok() {
            return Ending::decode(report);
        }
        self.child = None;
        Ending::KILLED
    }

    /// What bubblewrap or the worker said last, or else how it ended.
    pub fn last_words(&self) -> String {
        let status =
            self.child.as_ref().filter(|child| child.ends_within(END_LIMIT)).and_then(|child| child.status().ok()?);
        let mut words = Vec::new();
        let _ = (&self.complaints).take(2000).read_to_end(&mut words);
        match (String::from_utf8_lossy(&words).trim(), status) {
            ("", Some(status)) => status.to_string(),
            ("", None) => "it does not answer".into(),
            (words, _) => escape::block(words),
        }
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        let _ = self.line.shutdown(Shutdown::Both);
        if let Some(child) = self.child.take() {
            child.dismiss(END_LIMIT);
        }
    }
}
