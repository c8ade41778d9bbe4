//! The directories that hold our configuration and state.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};

use super::paths::{normalise, resolve};
use crate::error::{Context, Result};

const CONFIG_BELOW_HOME: &str = ".config";
const STATE_BELOW_HOME: &str = ".local/state";
const OUR_NAME: &str = "anyevent-mcp";

/// Absolute paths. Nothing needs to exist yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dirs {
    /// The user's home directory.
    pub home: PathBuf,
    /// Holds global.ini, the rules and the workdir IDs.
    pub config: PathBuf,
    /// Holds the audit trail, pending requests and caches.
    pub state: PathBuf,
}

impl Dirs {
    /// Follows `HOME`, `XDG_CONFIG_HOME` and `XDG_STATE_HOME`. Relative values do not count, as XDG says.
    pub fn from_env() -> Result<Self> {
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = absolute("HOME").or_else(|| Some(User::from_uid(Uid::current()).ok()??.dir));
        let home = normalise(&home.ok_or_else(|| error!("cannot find the home directory; set HOME"))?);
        let ours = |name, default| normalise(&absolute(name).unwrap_or_else(|| home.join(default))).join(OUR_NAME);
        Ok(Self {
            config: ours("XDG_CONFIG_HOME", CONFIG_BELOW_HOME),
            state: ours("XDG_STATE_HOME", STATE_BELOW_HOME),
            home,
        })
    }

    /// The directories of a process without XDG variables, which is how some clients start servers.
    pub fn below(home: &Path) -> Self {
        let ours = |default| home.join(default).join(OUR_NAME);
        Self { home: home.into(), config: ours(CONFIG_BELOW_HOME), state: ours(STATE_BELOW_HOME) }
    }

    /// These, and those of a server that its client started without XDG variables, if it has left state elsewhere.
    pub fn with_stripped(&self) -> Vec<Self> {
        let stripped = Self::below(&self.home);
        let is_another = stripped.state.exists() && resolve(&stripped.state) != resolve(&self.state);
        [self.clone()].into_iter().chain(is_another.then_some(stripped)).collect()
    }

    /// The file of secret, users and settings.
    pub fn global_ini(&self) -> PathBuf {
        self.config.join("global.ini")
    }

    /// The rule file of a profile such as `fs-code`.
    pub fn rule_file(&self, profile: &str) -> PathBuf {
        let spell = |byte: u8| match byte {
            b'_' | b'.' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        self.config.join(format!("rules/{}.ini", profile.bytes().map(spell).collect::<String>()))
    }
}

/// Creates `dir` and its missing parents with mode 0700.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).context(|| format!("cannot create {}", dir.display()))
}
