//! Runs as the first process of a sandbox: as the file worker, or as the parent of one command.
//!
//! Invariant: it ends when its line to the server does, and no process of the command outlives it.
//! The server sends one line of JSON, and gets one byte for the start and four for the end. The proxy's port comes between.

use super::limits::{Meter, Quota, Resource};
use super::place::{Identity, identity};
use super::{find_program, join, proxy};
use crate::error::{Context, Result};
use crate::sys::descriptors::send_descriptor;
use crate::sys::spawn::inside::{self, SocketFence};
use crate::sys::threads;
use crate::text::escape;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, dup2_stdin, getpid};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs, process};

/// The first argument of this process. The numbers of its three streams and of its line follow.
pub const MARKER: &str = "--sandbox-init";

/// The byte that says that all is ready. Anything else is the start of an error message.
pub const STARTED: u8 = 0;

/// How long processes may outlive the command, as a filter does that is still writing its last lines.
const LINGERING: Duration = Duration::from_millis(200);

/// What the server wants of this process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Order {
    /// Empty for a worker.
    pub argv: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// A directory that `cwd` must not lead out of.
    pub within: Option<OsString>,
    /// Paths that must be mount points, some of a known file.
    pub mounts: Vec<(OsString, Option<Identity>)>,
    /// Where sockets of the host may be used. Nothing, outside bubblewrap.
    pub sockets: Option<Vec<OsString>>,
    /// Whether to open a port for the proxy.
    pub proxy: bool,
    pub quota: Quota,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ending {
    /// Its exit status, unless a signal ended it.
    pub exit: Option<u8>,
    /// That signal.
    pub signal: Option<u8>,
    /// Whether it left processes behind, which were then killed.
    pub left_processes: bool,
    /// What it used too much of. If it still ran then, it was killed.
    pub exceeded: Option<Resource>,
}

impl Ending {
    pub(super) const KILLED: Self =
        Self { exit: None, signal: Some(Signal::SIGKILL as u8), left_processes: false, exceeded: None };

    fn exited(code: u8) -> Self {
        Self { exit: Some(code), ..Self::default() }
    }

    fn encode(self) -> [u8; 4] {
        let exceeded = self.exceeded.map_or(u8::MAX, |resource| resource as u8);
        [self.exit.unwrap_or(0), self.signal.unwrap_or(0), self.left_processes.into(), exceeded]
    }

    pub(super) fn decode([exit, signal, left, exceeded]: [u8; 4]) -> Self {
        Self {
            exit: (signal == 0).then_some(exit),
            signal: (signal != 0).then_some(signal),
            left_processes: left != 0,
            exceeded: Resource::ALL.get(usize::from(exceeded)).copied(),
        }
    }
}

/// Takes over if a [`Sandbox`](super::Sandbox) started this process. It must be the first thing that `main` calls.
pub fn enter_if_inner(worker: fn() -> ExitCode) -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let marker = arguments.next()?;
    if marker != MARKER {
        return join::enter_if_joining(&marker, arguments);
    }
    let numbers: Vec<RawFd> = arguments.filter_map(|number| number.to_str()?.parse().ok()).collect();
    let mut line = UnixStream::from(inside::take_descriptors(numbers.try_into().ok()?).ok()?);
    let (order, proxy_port) = match prepare(&line) {
        Ok(prepared) => prepared,
        Err(error) => {
            let _ = line.write_all(error.message().as_bytes());
            return Some(ExitCode::FAILURE);
        }
    };
    if line.write_all(&[STARTED]).is_err() || proxy_port.is_some_and(|port| send_descriptor(&line, port).is_err()) {
        return Some(ExitCode::FAILURE);
    }
    if order.argv.is_empty() {
        let end_with_server = move || {
            let _ = line.read_exact(&mut [0]);
            process::exit(0)
        };
        let lifeline = threads::spawn("lifeline", end_with_server);
        return Some(if lifeline.is_ok() { worker() } else { ExitCode::FAILURE });
    }
    let _ = line.write_all(&run(&order, &line).encode());
    Some(ExitCode::SUCCESS)
}

fn prepare(line: &UnixStream) -> Result<(Order, Option<TcpListener>)> {
    let mut text = Vec::new();
    BufReader::new(line).read_until(b'\n', &mut text).context(|| "cannot read from the server")?;
    let mut order: Order = serde_json::from_slice(&text).context(|| "cannot understand the server")?;
    for (path, expected) in &order.mounts {
        let is_mounted = inside::is_mount_point(path.as_ref()).is_ok_and(|answer| answer != Some(false));
        let found = || fs::symlink_metadata(path).ok().map(|file| identity(&file));
        if !is_mounted || (expected.is_some() && found() != *expected) {
            bail!("{} changed while the sandbox was starting, so nothing ran; try again", shown(path));
        }
    }
    if order.within.is_none() {
        env::set_current_dir(&order.cwd).context(|| format!("nothing ran: cannot enter {}", shown(&order.cwd)))?;
    }
    if !order.argv.is_empty() {
        // The command must neither trace this process nor reach its line through /proc.
        prctl::set_dumpable(false).and(prctl::set_child_subreaper(true)).context(|| "cannot become init")?;
    }
    if let Some(sockets) = &order.sockets {
        inside::leave_keyring();
        SocketFence::available().raise(sockets.iter().map(Path::new)).context(|| "cannot apply Landlock")?;
    }
    let proxy_port =
        order.proxy.then(|| open_proxy_port(&mut order)).transpose().context(|| "cannot open the proxy's port")?;
    if poll(&mut [PollFd::new(line.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(0) {
        bail!("the call was cancelled");
    }
    Ok((order, proxy_port))
}

fn open_proxy_port(order: &mut Order) -> std::io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let variables = proxy::variables(listener.local_addr()?.port()).map(|(name, value)| (name.into(), value.into()));
    // Of two with one name the later wins, and that is the call's own.
    order.environment.splice(..0, variables);
    Ok(listener)
}

fn shown(text: &OsString) -> String {
    escape::shortened(&text.to_string_lossy(), 300)
}

fn run(order: &Order, line: &UnixStream) -> Ending {
    if let Some(top) = &order.within {
        let entered = env::set_current_dir(&order.cwd).and_then(|()| env::current_dir());
        if !entered.is_ok_and(|directory| directory.starts_with(top)) {
            remark!("cwd must resolve within {}, to a directory that exists", shown(top));
            return Ending::exited(2);
        }
    }
    let mut command = Command::new(locate(order).unwrap_or_else(|| order.argv[0].clone().into()));
    command
        .arg0(&order.argv[0])
        .args(&order.argv[1..])
        .env_clear()
        .envs(order.environment.iter().cloned())
        .process_group(0);
    let meter = Meter::start(&order.quota);
    match command.spawn() {
        Ok(child) => {
            // Whoever writes to the command must find out when it has closed its input.
            let _ = dup2_stdin(std::io::stderr());
            supervise(Pid::from_raw(child.id() as i32), line, meter)
        }
        // The statuses and the first wording are those of a shell.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            remark!("{}: command not found", shown(&order.argv[0]));
            Ending::exited(127)
        }
        Err(error) => {
            remark!("{}: {error}", shown(&order.argv[0]));
            Ending::exited(126)
        }
    }
}

/// Given a path, the standard library starts a program without copying this process. Odd cases are left to it.
fn locate(order: &Order) -> Option<PathBuf> {
    let (_, search_path) = order.environment.iter().find(|(name, _)| name == "PATH")?;
    env::split_paths(search_path)
        .all(|directory| directory.is_absolute())
        .then(|| find_program(&order.argv[0], search_path))?
}

fn supervise(command: Pid, line: &UnixStream, mut meter: Meter) -> Ending {
    let mut ending = None;
    let all_ended = wait_for_all(command, line, &mut meter, &mut ending) == Ok(true);
    if !all_ended {
        kill_descendants();
    }
    ending.map_or(Ending::KILLED, |ending| Ending {
        left_processes: !all_ended && ending.exceeded.is_none(),
        exceeded: ending.exceeded.or_else(|| meter.check_at_end()),
        ..ending
    })
}

/// Reaps until no child is left, the server hangs up, a limit is passed, or the command has been gone for a while.
fn wait_for_all(command: Pid, line: &UnixStream, meter: &mut Meter, ending: &mut Option<Ending>) -> nix::Result<bool> {
    let child_ended = SigSet::from(Signal::SIGCHLD);
    child_ended.thread_block()?;
    let signals = SignalFd::with_flags(&child_ended, SfdFlags::SFD_NONBLOCK)?;
    let mut deadline = None;
    loop {
        if let exceeded @ Some(_) = meter.check() {
            *ending = Some(Ending { exceeded, ..ending.unwrap_or(Ending::KILLED) });
            return Ok(false);
        }
        match inside::reap() {
            Ok(Some((pid, status))) if pid == command => {
                let (exit, signal) = (status.code().map(|code| code as u8), status.signal().map(|signal| signal as u8));
                *ending = Some(Ending { exit, signal, ..Ending::default() });
                deadline = Some(Instant::now() + LINGERING);
            }
            Ok(_) if deadline.is_some_and(|deadline| Instant::now() > deadline) => return Ok(false),
            Ok(Some(_)) => {}
            Ok(None) => {
                let left = deadline.or(meter.due).map(|next| next.saturating_duration_since(Instant::now()));
                let timeout = left.and_then(|left| (left.as_millis() + 1).try_into().ok()).unwrap_or(PollTimeout::NONE);
                let mut watched = [line.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
                if poll(&mut watched, timeout).is_ok() && watched[0].any() == Some(true) {
                    return Ok(false);
                }
                signals.read_signal()?;
            }
            Err(errno) => return Ok(errno == Errno::ECHILD),
        }
    }
}

/// Without a process namespace, orphans still come to this process, one generation at a time.
fn kill_descendants() {
    let own = getpid();
    loop {
        if own.as_raw() == 1 {
            let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        } else {
            let Ok(children) = fs::read_to_string(format!("/proc/self/task/{own}/children")) else { return };
            let children = children.split_whitespace().filter_map(|id| id.parse().ok());
            children.for_each(|id| _ = kill(Pid::from_raw(id), Signal::SIGKILL));
        }
        if waitpid(None, None) == Err(Errno::ECHILD) {
            return;
        }
    }
}
