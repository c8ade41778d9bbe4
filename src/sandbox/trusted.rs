//! Reads the settings that widen every sandbox: mounts, caches, variables and programs.
//!
//! Invariant: a setting that could not take effect stops start-up, naming its file and line.

use super::Workdir;
use super::access::Level;
use super::place::{Place, Resolver};
use super::plan::Share;
use crate::config::paths::normalise;
use crate::config::{Dirs, Setting, Settings};
use crate::error::Result;
use crate::text::names;
use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const SYSTEM_PATH: &str = "/bin:/sbin:/usr/bin:/usr/sbin:/usr/local/bin:/usr/local/sbin";

/// With these, programs neither page, colour, prompt nor open an editor.
const FIXED_VARIABLES: [(&str, &str); 6] = [
    ("PATH", SYSTEM_PATH),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// The version-control clients.
pub const CLIENTS: [&str; 4] = ["cvs", "git", "hg", "svn"];

/// Programs that AnyEvent::MCP needs and lets the user choose. Their settings are accepted.
const UNUSED_PROGRAMS: [&str; 5] = ["perl", "find", "grep", "sed", "patch"];

/// The variables of a command.
pub type Environment = BTreeMap<OsString, OsString>;

/// A `mount.*`, `mount-try.*` or `cache.*` setting.
pub struct Configured {
    pub setting: Setting,
    pub path: PathBuf,
    pub share: Share,
}

/// The checked settings.
pub struct Trusted {
    /// Sorted by key within each family.
    pub mounts: Vec<Configured>,
    pub environment: Environment,
    pub executables: BTreeMap<String, OsString>,
}

impl Trusted {
    /// Checks the settings. Only mounts make it look at the disk.
    pub fn new(settings: &Settings, dirs: &Dirs, workdirs: &[Workdir]) -> Result<Self> {
        let set = |family| settings.family(family).filter(|(_, setting)| !setting.value.is_empty());
        let mounts = set("mount").chain(set("mount-try")).map(|(_, setting)| Configured::mount(setting, &dirs.home));
        let caches = set("cache").map(|(label, setting)| Configured::cache(label, setting, dirs));
        let executables = set("executable").map(|(name, setting)| executable(name, setting, &dirs.home));
        let trusted = Self {
            mounts: mounts.chain(caches).collect::<Result<_>>()?,
            environment: environment(set("env").map(|(_, setting)| setting), settings.get("prepend-path"), &dirs.home)?,
            executables: executables.collect::<Result<_>>()?,
        };
        trusted.locate(workdirs, &mut Resolver::default())?;
        Ok(trusted)
    }

    /// The `PATH` of commands.
    pub fn search_path(&self) -> &OsStr {
        &self.environment[OsStr::new("PATH")]
    }

    /// Where each mount leads now. One that is missing is still listed.
    pub fn locate(&self, workdirs: &[Workdir], resolver: &mut Resolver) -> Result<Vec<(&Configured, Place)>> {
        let places: Vec<_> = self.mounts.iter().map(|mount| (mount, resolver.resolve(&mount.path))).collect();
        let writable = places.iter().filter(|(mount, _)| mount.share == Share::Configured(Level::Write));
        let workdirs = || workdirs.iter().map(|workdir| &workdir.resolved);
        let writable: Vec<_> = writable.map(|(_, place)| &place.path).chain(workdirs()).collect();
        for (mount, place) in &places {
            let invalid = |why: String| Err(mount.setting.invalid(why));
            if !place.exists() && mount.setting.key.starts_with("mount.") {
                let path = mount.path.display();
                return invalid(format!(
                    "{path} does not exist or is out of reach; use mount-try if it may be missing"
                ));
            }
            if let Some((link, _)) = place.links.iter().find(|(link, _)| writable.iter().any(|w| link.starts_with(w))) {
                return invalid(format!("commands can redirect the link {}; name its target", link.display()));
            }
            let inside = places.iter().map(|(_, other)| &other.path).chain(workdirs());
            let mut deep = inside.filter(|path| path.ancestors().skip(2).any(|above| above == place.path));
            if let (Share::Cache(_), Some(path)) = (&mount.share, deep.next()) {
                return invalid(format!("{} is mounted deep inside it; name a narrower directory", path.display()));
            }
        }
        Ok(places)
    }
}

impl Configured {
    fn mount(setting: &Setting, home: &Path) -> Result<Self> {
        let (mode, path) = setting.value.split_once(':').unwrap_or_default();
        let share = match mode.trim().to_ascii_lowercase().as_str() {
            "ro" => Share::Configured(Level::Read),
            "rw" => Share::Configured(Level::Write),
            "dev" => Share::Device,
            _ => return Err(setting.invalid("give ro:PATH, rw:PATH or dev:PATH")),
        };
        Ok(Self { setting: setting.clone(), path: absolute(path, setting, home)?, share })
    }

    fn cache(label: &str, setting: &Setting, dirs: &Dirs) -> Result<Self> {
        if label.starts_with('.') || label.contains('/') {
            return Err(setting.invalid("the label names a directory, so it cannot hold a slash or start with a dot"));
        }
        let share = Share::Cache(dirs.state.join("caches").join(label));
        Ok(Self { setting: setting.clone(), path: absolute(&setting.value, setting, &dirs.home)?, share })
    }

    /// Its mode, as `workdirs` shows it.
    pub fn mode(&self) -> &'static str {
        match self.share {
            Share::Configured(Level::Write) => "rw",
            Share::Device => "dev",
            Share::Cache(_) => "cache",
            _ => "ro",
        }
    }
}

fn absolute(path: &str, setting: &Setting, home: &Path) -> Result<PathBuf> {
    let path = Path::new(path.trim());
    match path.strip_prefix("~") {
        Ok(rest) => Ok(normalise(&home.join(rest))),
        Err(_) if path.is_absolute() => Ok(normalise(path)),
        Err(_) => Err(setting.invalid("give a path that starts with / or ~/")),
    }
}

fn executable(name: &str, setting: &Setting, home: &Path) -> Result<(String, OsString)> {
    if !CLIENTS.contains(&name) && !UNUSED_PROGRAMS.contains(&name) {
        return Err(setting.invalid(format!("no tool runs that program; {}", names::suggest(name, CLIENTS))));
    }
    let value = &setting.value;
    Ok((name.into(), if value.contains('/') { absolute(value, setting, home)?.into() } else { value.into() }))
}

fn environment<'a>(
    settings: impl Iterator<Item = &'a Setting>,
    prepend: Option<&Setting>,
    home: &Path,
) -> Result<Environment> {
    let mut variables: Environment = FIXED_VARIABLES.iter().map(|(name, value)| (name.into(), value.into())).collect();
    variables.insert("HOME".into(), home.into());
    for setting in settings {
        let (name, value) = match setting.value.split_once('=') {
            Some((name, value)) => (name.trim_end(), Some(value.into())),
            None => (setting.value.as_str(), env::var_os(&setting.value)),
        };
        if name == "SSH_AUTH_SOCK" {
            return Err(setting.invalid("SSH_AUTH_SOCK comes only with the grant ssh-agent"));
        }
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(setting.invalid("give NAME=VALUE, or one NAME to pass on"));
        }
        variables.extend(value.map(|value| (name.into(), value)));
    }
    if let Some(setting) = prepend {
        let mut path = OsString::new();
        for directory in setting.value.split(':').filter(|directory| !directory.trim().is_empty()) {
            path.extend([absolute(directory, setting, home)?.as_os_str(), ":".as_ref()]);
        }
        path.push(&variables[&OsString::from("PATH")]);
        variables.insert("PATH".into(), path);
    }
    Ok(variables)
}
