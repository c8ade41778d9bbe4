//! What the commands need to know about this machine: programs, variables and the display.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::ask::mode::{FORM_HELPER_VARIABLE, PERMISSION_HELPER_VARIABLE};
use crate::config::paths;
use crate::error::{Context, Result};
use crate::sandbox;
use crate::sys::cancel::Cancel;
use crate::sys::spawn::{self, Orphan, Waited};
use crate::text::escape;

/// Our MCP servers.
pub const SERVERS: [&str; 9] = [
    "mcp-fs",
    "mcp-multibroker",
    "mcp-ask-user",
    "mcp-http",
    "mcp-imap",
    "mcp-vim",
    "mcp-webbrowser",
    "mcp-context",
    "mcp-agent",
];

/// Variables that windows and the grant `ssh-agent` need, and whose values may differ at each login.
pub const LOGIN_VARIABLES: [&str; 5] = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"];

/// How long another program may take to answer.
pub const PATIENCE: Duration = Duration::from_secs(30);

const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// Variables that say where things are kept. Without them a server would read other rules, and would not hide a
/// credential store that was moved.
pub fn lasting_variables() -> impl Iterator<Item = &'static str> {
    let stores = sandbox::MOVABLE.into_iter().map(|(_, name)| name).filter(|name| !LOGIN_VARIABLES.contains(name));
    stores.chain([PERMISSION_HELPER_VARIABLE, FORM_HELPER_VARIABLE])
}

/// The value of a variable, unless it is missing or empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The executable that a name on `PATH` or an absolute path stands for.
pub fn program(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    sandbox::find_program(name.as_ref(), &env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()))
}

/// One of our programs, from the same installation as this one if that has it.
pub fn our_program(name: &str) -> Result<PathBuf> {
    let beside_us = env::current_exe().ok().and_then(|own| program(own.with_file_name(name)));
    match (beside_us, program(name)) {
        // A link on PATH outlasts an upgrade that moves its target.
        (Some(beside), Some(on_path)) if paths::resolve(&on_path) == paths::resolve(&beside) => Ok(on_path),
        (Some(found), _) | (None, Some(found)) => Ok(found),
        (None, None) => bail!("{name} is neither beside anyevent-mcp nor on PATH; run make install"),
    }
}

/// A path as text, for another program's file.
pub fn path_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| error!("{} is not UTF-8; link to it", escape::line(&path.to_string_lossy())))
}

/// What is in a directory, sorted. One that cannot be read is empty.
pub fn listing(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Which of our servers a command is, going by its name.
pub fn server_named(command: &Path) -> Option<&'static str> {
    SERVERS.into_iter().find(|name| command.file_name().is_some_and(|own| own == *name))
}

/// Fails, with the cause, unless a prompt can open a window. Connects to nothing.
pub fn check_windows() -> Result<()> {
    let (x11, wayland) = (variable("DISPLAY"), variable("WAYLAND_DISPLAY"));
    let runtime = PathBuf::from(variable("XDG_RUNTIME_DIR").unwrap_or_default());
    let x11_is_there = |display: &String| match display.strip_prefix(':') {
        Some(local) => Path::new(&format!("/tmp/.X11-unix/X{}", local.split('.').next().unwrap_or(local))).exists(),
        None => true,
    };
    match x11.as_ref().or(wayland.as_ref()) {
        None => bail!("neither DISPLAY nor WAYLAND_DISPLAY is set"),
        Some(named) if !x11.iter().any(x11_is_there) && !wayland.iter().any(|it| runtime.join(it).exists()) => {
            bail!("the display {} has no socket", escape::line(named))
        }
        Some(_) => program("yad").map(drop).ok_or_else(|| error!("the package yad is not installed")),
    }
}

/// How a program ended.
pub struct Ran {
    pub succeeded: bool,
    /// Both of its streams, trimmed.
    pub output: String,
}

/// Runs `command` with no input, for at most [`PATIENCE`].
pub fn run(mut command: Command) -> Result<Ran> {
    let name = command.get_program().to_string_lossy().into_owned();
    let failed = || format!("cannot run {name}");
    let mut log = File::from(spawn::memory_file(&[]).context(failed)?);
    command.stdin(Stdio::null()).stdout(log.try_clone().context(failed)?).stderr(log.try_clone().context(failed)?);
    let child = spawn::spawn(command, Orphan::Killed).context(failed)?;
    let Waited::Exited(status) = child.wait(Some(Instant::now() + PATIENCE), &Cancel::default()).context(failed)?
    else {
        child.stop(Duration::from_secs(1));
        bail!("{name} did not end within {} seconds", PATIENCE.as_secs());
    };
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)).context(failed)?;
    Ok(Ran { succeeded: status.success(), output: String::from_utf8_lossy(&bytes).trim().into() })
}
