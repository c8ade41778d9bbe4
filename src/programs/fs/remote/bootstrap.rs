//! Gets an mcp-fs of this version running on the host, over the connection that it will then use.
//!
//! Invariant: the host's login shell sees a fixed command. Whatever the owner typed travels as data.

use std::env::consts::ARCH;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use super::far_end;
use super::shell::Route;
use super::wire::Receiver;
use crate::error::{Context, Result};
use crate::text::escape;

const MARK: &str = "mcp-fs-bootstrap";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How much a login script may print first.
const MOST_NOISE: usize = 64 << 10;

/// The script for one connection, and the program that it may ask for.
pub struct Bootstrap {
    script: String,
    executable: File,
}

impl Bootstrap {
    pub fn new(route: &Route) -> Result<Self> {
        let unreadable = || "cannot read this program's own file";
        let executable = File::open("/proc/self/exe").context(unreadable)?;
        let file = executable.metadata().context(unreadable)?;
        let arguments: [&str; 7] = [
            MARK,
            &format!("mcp-fs {VERSION}"),
            &format!("Linux {}", machine()),
            &file.len().to_string(),
            &format!("mcp-fs-{VERSION}-{}-{}", file.len(), file.mtime()),
            route.program.as_deref().unwrap_or_default(),
            far_end::ENTRY,
        ];
        let quoted = arguments.map(escape::shell_word);
        Ok(Self { script: format!("set -- {}\n{}", quoted.join(" "), include_str!("bootstrap.sh")), executable })
    }

    /// Means the same to every login shell. Nothing follows the script before it answers, so `head` takes no more.
    pub fn command(&self) -> String {
        format!(r#"sh -c 'eval "$(head -c {})"'"#, self.script.len())
    }

    /// Returns once the far end has been started. The inner error says what to install.
    pub fn run(mut self, route: &Route, mut socket: &UnixStream, receiver: &mut Receiver) -> Result<Result<()>> {
        // If a write fails, the next line or the shell's end says why.
        io::copy(&mut self.script.as_bytes(), &mut socket).ok();
        let mut room = MOST_NOISE;
        loop {
            let line = receiver.line(room)?;
            room -= line.len();
            match String::from_utf8_lossy(&line).strip_prefix(MARK).map(str::trim) {
                Some("start") => return Ok(Ok(())),
                Some("send") => {
                    route.log.activity(format_args!("Copying mcp-fs to {}", route.host));
                    io::copy(&mut self.executable, &mut socket).ok();
                }
                Some(other) => {
                    let why = escape::shortened(other.trim_start_matches("fail "), 600);
                    return Ok(Err(error!(
                        "{why}. Install mcp-fs {VERSION} there (in its source directory: cargo install --locked \
                         --path . --no-default-features --bin mcp-fs). If a login by SSH does not have it on its \
                         PATH, name it with --remote-program"
                    )));
                }
                None => {}
            }
        }
    }
}

/// This program's processor, as `uname -m` names it.
fn machine() -> &'static str {
    match ARCH {
        "x86" => "i686",
        "arm" => "armv7l",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        same => same,
    }
}
