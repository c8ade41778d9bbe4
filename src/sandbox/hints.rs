//! Tells a failed command which grant or setting would probably help.
//!
//! Invariant: a hint is only text. A command's output never decides what is allowed.

use super::access::{Access, Level};
use super::find_program;
use super::limits::{Limits, Resource};
use crate::policy::Grants;
use crate::text::escape;
use std::env;
use std::ffi::OsStr;
use std::path::Path;

const NO_NETWORK: [&str; 12] = [
    "Network is unreachable",
    "network is unreachable",
    "ENETUNREACH",
    "EAI_AGAIN",
    "ENOTFOUND",
    "failure in name resolution",
    "Name or service not known",
    "ould not resolve",
    "ouldn't resolve",
    "Connection refused",
    "ECONNREFUSED",
    "Failed to connect",
];

const READ_ONLY: [&str; 2] = ["ead-only file system", "EROFS"];
const BUSY: [&str; 2] = ["resource busy", "EBUSY"];
const CROSS_DEVICE: [&str; 2] = ["cross-device link", "EXDEV"];

/// Whether `output` tells of a change that a mount refused. Git can report one and still succeed.
pub fn tells_of_refused_change(output: &str) -> bool {
    READ_ONLY.iter().chain(&BUSY).any(|part| output.contains(part))
}

/// What is known about one failure.
pub struct Failure<'a> {
    pub grants: &'a Grants,
    pub access: Access,
    pub limits: Limits,
    pub home: &'a Path,
    /// The Git directory of a staged worktree or submodule, which is not staged with it.
    pub unstaged_repository: Option<&'a Path>,
    /// The command's `PATH`.
    pub search_path: &'a OsStr,
    /// Whether the sandbox showed a path of the host.
    pub was_visible: &'a dyn Fn(&Path) -> bool,
    pub output: &'a str,
}

impl Failure<'_> {
    /// The hint, if the sandbox may be the cause.
    pub fn hint(&self) -> Option<String> {
        let advice: Vec<_> = self
            .missing_program()
            .into_iter()
            .chain(self.staged_git())
            .chain(self.missing_grants())
            .chain(self.limits())
            .collect();
        let grants = if self.grants.is_empty() { "none".into() } else { self.grants.to_string() };
        (!advice.is_empty()).then(|| format!("The sandbox may be the cause (grants: {grants}). {}", advice.join(" ")))
    }

    fn staged_git(&self) -> Option<String> {
        let repository = self.unstaged_repository.filter(|_| tells_of_refused_change(self.output))?;
        Some(format!(
            "This workdir is a linked worktree or a submodule: its Git directory, {}, lies outside it, so git add and \
             git commit cannot be staged. Apply the change, then run Git without stage, with workdir-write.",
            escape::line(&repository.to_string_lossy())
        ))
    }

    fn missing_grants(&self) -> impl Iterator<Item = String> {
        let said = |parts: &[&str]| parts.iter().any(|part| self.output.contains(part));
        let (read_only, busy) = (said(&READ_ONLY), said(&BUSY));
        let Access { workdir, ceiling, staged, protected_write, network, proxy, ssh_agent, .. } = self.access;
        let writes = workdir == Level::Write && !staged;
        let hints = [
            ((read_only || busy) && staged, "A stage holds neither protected files nor what lies outside the workdir."),
            (said(&CROSS_DEVICE) && staged, "In a stage, a directory cannot be renamed; move it with mv."),
            (read_only && ceiling == Level::Read && !staged, "Nothing can be written in this server or by this tool."),
            (
                read_only && ceiling == Level::Write && workdir != Level::Write,
                "To change the workdir, add workdir-write.",
            ),
            (
                (read_only || busy) && writes && !protected_write,
                "Hooks, repository configuration and clients' settings need protected-write.",
            ),
            (
                read_only && ceiling == Level::Write && self.output.contains(&*self.home.to_string_lossy()),
                "A cache in the home directory needs homedir-write, or the owner's setting cache.LABEL = PATH.",
            ),
            (
                said(&CROSS_DEVICE) && writes,
                "A directory above a hidden or protected file is a mount of its own; move files in or out with mv.",
            ),
            (
                !network && !proxy && said(&NO_NETWORK),
                "To reach one host, add network:HOST[:PORT]; for any address, this machine's included, add network.",
            ),
            (
                proxy && said(&NO_NETWORK),
                "Granted hosts are reached through $https_proxy alone; for a program that ignores it, add network.",
            ),
            (!ssh_agent && said(&["(publickey", "Host key verification failed"]), "For SSH, add ssh-agent."),
            (
                said(&["Permission denied", "EACCES"]),
                "Hidden files and the host's sockets cannot be opened; see `workdirs`.",
            ),
            (workdir == Level::Closed, "To see the workdir, add workdir-read."),
            (
                said(&["not a git repository: /", "parent up to mount point", "E180001", "/CVSROOT: No such"]),
                "A repository outside the workdir needs the owner's setting mount.LABEL = ro:PATH or rw:PATH.",
            ),
        ];
        hints.into_iter().filter(|(applies, _)| *applies).map(|(_, hint)| hint.into())
    }

    fn limits(&self) -> impl Iterator<Item = String> {
        let signs: [(Resource, &[&str]); 3] = [
            (Resource::Memory, &["Cannot allocate memory", "MemoryError", "memory allocation of"]),
            (Resource::Processes, &["Resource temporarily unavailable", "annot fork", "can't start new thread"]),
            (Resource::Tmp, &["No space left on device", "ENOSPC"]),
        ];
        let shown = signs.into_iter().filter(|(_, parts)| parts.iter().any(|part| self.output.contains(part)));
        shown.map(|(resource, _)| format!("The owner's setting is {}.", self.limits.setting(resource)))
    }

    /// Finds the complaints of shells, `env`, `make` and our own init.
    fn missing_program(&self) -> Option<String> {
        let endings = [": command not found", ": not found", ": No such file or directory"];
        let names = self.output.lines().filter_map(|line| endings.iter().find_map(|end| line.strip_suffix(end)));
        let names = names.map(|start| start.rsplit(": ").next().unwrap_or(start).trim_matches(['\'', '‘', '’']));
        names.take(20).find_map(|name| self.settings_for(name))
    }

    fn settings_for(&self, name: &str) -> Option<String> {
        let server_path = env::var_os("PATH").unwrap_or_default();
        let directory = Path::new(name).parent().filter(|parent| parent.is_absolute());
        if directory.is_some_and(|directory| !env::split_paths(&server_path).any(|known| known == directory)) {
            return None;
        }
        let outside = find_program(name.as_ref(), &server_path)?;
        let real = outside.canonicalize().ok()?;
        let inside = find_program(name.as_ref(), self.search_path);
        if inside.is_some_and(|path| path.canonicalize().is_ok_and(|real| (self.was_visible)(&real))) {
            return None;
        }
        let directory = outside.parent()?;
        let mut trees =
            vec![installation(directory, self.home).to_owned(), installation(real.parent()?, self.home).to_owned()];
        trees.extend(directory.ends_with(".cargo/bin").then(|| self.home.join(".rustup")));
        trees.dedup_by(|later, earlier| later.starts_with(earlier));
        let label = outside.file_name()?.to_string_lossy();
        let needed = trees.iter().filter(|tree| !(self.was_visible)(tree)).zip(["", "-2", "-3"]);
        let mounts = needed.map(|(tree, suffix)| format!("`mount.{label}{suffix} = ro:{}`, ", tree.display()));
        Some(escape::line(&format!(
            "{} exists only outside it. The owner can add to [program mcp-fs] in global.ini: {}`prepend-path = {}`.",
            outside.display(),
            mounts.collect::<String>(),
            directory.display()
        )))
    }
}

/// The directory that holds a program together with its libraries, unless that holds much else.
pub fn installation<'a>(directory: &'a Path, home: &Path) -> &'a Path {
    let is_shared = |top: &Path| home.starts_with(top) || top.ends_with(".local") || top.ends_with(".cargo");
    let top = directory.parent().filter(|_| directory.ends_with("bin") || directory.ends_with("shims"));
    top.filter(|top| !is_shared(top)).unwrap_or(directory)
}
