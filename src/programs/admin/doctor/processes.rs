//! Finds our running servers, and whoever holds a port, through `/proc`.

use std::fmt::{self, Display};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::report::Report;
use crate::config::Dirs;
use crate::programs::admin::host::{self, listing};

/// The unit of times in `/proc`, on every architecture that Linux still has but Alpha.
const TICKS_PER_SECOND: f64 = 100.0;

/// A server that listens may save the secret just after it starts.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// A process, by its directory in `/proc`.
pub struct Process(PathBuf);

impl Process {
    /// Which of our servers it is.
    pub fn server(&self) -> Option<&'static str> {
        host::server_named(Path::new(self.executable()?.trim_end_matches(" (deleted)")))
    }

    fn executable(&self) -> Option<String> {
        Some(fs::read_link(self.0.join("exe")).ok()?.to_string_lossy().into())
    }

    fn age(&self) -> Option<Duration> {
        let (stat, uptime) = (fs::read_to_string(self.0.join("stat")).ok()?, fs::read_to_string("/proc/uptime").ok()?);
        let started: f64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
        Duration::try_from_secs_f64(uptime.split(' ').next()?.parse::<f64>().ok()? - started / TICKS_PER_SECOND).ok()
    }

    /// Whether it is a server with this configuration, and not a helper of one, which has its executable.
    fn reads(&self, dirs: &Dirs) -> bool {
        let words = |file| fs::read(self.0.join(file)).unwrap_or_default();
        let is_inner = words("cmdline").split(|&byte| byte == 0).nth(1).is_some_and(|it| it == b"--keep");
        let is_outside = fs::read_link(self.0.join("ns/pid")).ok() == fs::read_link("/proc/self/ns/pid").ok();
        let variables = words("environ");
        let path = |name: &str| {
            let value = variables.split(|&byte| byte == 0).find_map(|it| it.strip_prefix(name.as_bytes()))?;
            Some(PathBuf::from(std::ffi::OsStr::from_bytes(value))).filter(|path| path.is_absolute())
        };
        let base = path("XDG_CONFIG_HOME=").or_else(|| Some(path("HOME=")?.join(".config")));
        !is_inner && is_outside && base.as_deref() == dirs.config.parent()
    }
}

impl Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = fs::read_to_string(self.0.join("comm")).unwrap_or_default();
        write!(f, "{} (process {})", name.trim_end(), self.0.file_name().unwrap_or_default().to_string_lossy())
    }
}

fn all() -> impl Iterator<Item = Process> {
    let is_numbered =
        |dir: &PathBuf| dir.file_name().is_some_and(|name| name.as_bytes().iter().all(u8::is_ascii_digit));
    listing(Path::new("/proc")).into_iter().filter(is_numbered).map(Process)
}

/// The sockets that listen on a TCP port, as links in `/proc` name them.
fn sockets_on(port: u16) -> Vec<PathBuf> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|file| fs::read_to_string(file).unwrap_or_default()).concat();
    let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if local.ends_with(&format!(":{port:04X}")) => {
            Some(PathBuf::from(format!("socket:[{inode}]")))
        }
        _ => None,
    };
    tables.lines().filter_map(socket).collect()
}

pub fn has_listener(port: u16) -> bool {
    !sockets_on(port).is_empty()
}

/// The process that listens on a TCP port, if we may look into it.
pub fn listening_on(port: u16) -> Option<Process> {
    let sockets = sockets_on(port);
    let is_listener = |descriptor: &PathBuf| fs::read_link(descriptor).is_ok_and(|target| sockets.contains(&target));
    all().take_while(|_| !sockets.is_empty()).find(|process| listing(&process.0.join("fd")).iter().any(is_listener))
}

/// Tells of servers that started before their settings or their program changed.
pub fn check(report: &Report, dirs: &Dirs) {
    let topic = report.about("running");
    let since_change =
        fs::metadata(dirs.global_ini()).and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    for process in all().filter(|process| process.server().is_some() && process.reads(dirs)) {
        if process.age().zip(since_change).is_some_and(|(age, since_change)| age > since_change + SETTLING_TIME) {
            topic.note(format!("{process} started before global.ini changed; restart it for anything but users"));
        } else if process.executable().is_some_and(|path| path.ends_with(" (deleted)")) {
            topic.note(format!("{process} started before its program was replaced; restart it"));
        } else {
            topic.ok(process);
        }
    }
}
