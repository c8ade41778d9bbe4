//! The directories named at start-up, and how a call selects one.
//!
//! Invariant: only the command line makes a workdir; nothing that a client says adds or replaces one.

use std::env;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::registry;
use crate::config::{options, paths};
use crate::error::{Context, Result};
use crate::sandbox::Workdir;
use crate::server::Startup;
use crate::text::escape;

/// One directory of the command line.
pub struct Configured {
    /// From the registry.
    pub id: u64,
    /// As it was typed.
    pub argument: String,
    /// The workdir, or why it could not be opened at start-up.
    pub workdir: Result<Workdir>,
    /// Absolute, with its links kept.
    pub logical: PathBuf,
}

/// All of them.
pub struct Workdirs {
    /// In the order given.
    pub all: Vec<Configured>,
    /// Their IDs, if this process holds them in the registry.
    claim: Option<registry::Claim>,
}

impl Workdirs {
    /// Those of the operands, without IDs yet. Fails only if none of the directories can be served.
    pub fn new(startup: &Startup) -> Result<Self> {
        let Startup { args, dirs, .. } = startup;
        let mut all: Vec<Configured> = Vec::new();
        for argument in args.operands.iter().chain(&args.rest) {
            let argument = options::text(argument)?;
            let logical = logical_path(argument, &dirs.home)?;
            if all.iter().all(|known| known.logical != logical) {
                all.push(Configured { id: 0, argument: argument.into(), workdir: open(&logical), logical });
            }
        }
        let faults: Vec<_> =
            all.iter().filter_map(|it| it.workdir.as_ref().err()).map(|fault| fault.message()).collect();
        match faults.len() {
            0 if all.is_empty() => bail!("name at least one directory to serve; see --help"),
            count if count == all.len() => bail!("{}", faults.join("; ")),
            _ => faults.into_iter().for_each(|fault| startup.warn(fault)),
        }
        Ok(Self::of(all))
    }

    /// Those that were opened already, perhaps on another machine.
    pub fn of(all: Vec<Configured>) -> Self {
        Self { all, claim: None }
    }

    /// Gives each its ID from the registry.
    pub fn register(&mut self, startup: &Startup) -> Result<()> {
        let claim = registry::claim(startup, self.all.iter().map(|it| it.logical.to_string_lossy().into()).collect())?;
        self.all.iter_mut().zip(claim.ids()).for_each(|(configured, id)| configured.id = id);
        self.claim = Some(claim);
        Ok(())
    }

    pub(super) fn keep_ids(&self) {
        self.claim.iter().for_each(registry::Claim::keep_alive);
    }

    /// Those that can be served.
    pub fn available(&self) -> impl Iterator<Item = &Workdir> {
        self.all.iter().filter_map(|configured| configured.workdir.as_ref().ok())
    }

    /// The absolute path under which a sandbox has `path`. Any `..` stays, as only the kernel can follow it.
    pub fn locate(&self, workdir: &Workdir, path: &Path) -> PathBuf {
        let joined: PathBuf = workdir.resolved.join(path).components().collect();
        let through = |workdir: &Workdir| Some(workdir.resolved.join(joined.strip_prefix(&workdir.typed).ok()?));
        match joined.starts_with(&workdir.resolved) {
            true => joined,
            false => through(workdir).or_else(|| self.available().find_map(through)).unwrap_or(joined),
        }
    }

    /// The workdir with this ID or path. The only one needs no selector.
    pub fn select(&self, selector: Option<&str>) -> Result<&Workdir> {
        self.keep_ids();
        let choices = || {
            let each = self.all.iter().map(|it| format!("{} ({})", it.id, it.logical.display()));
            format!("pass one of these as workdir: {}", each.collect::<Vec<_>>().join(", "))
        };
        let configured = match (selector, &self.all[..]) {
            (None, [only]) => only,
            (None, _) => bail!("There are several workdirs; {}", choices()),
            (Some(selector), all) => {
                let (id, path) = (selector.trim().parse::<i64>().ok(), paths::normalise(Path::new(selector)));
                let by_id = all.iter().find(|it| id == i64::try_from(it.id).ok());
                let by_spelling = || all.iter().find(|it| it.argument == selector || it.logical == path);
                let by_place = || all.iter().find(|it| it.workdir.as_ref().is_ok_and(|it| it.resolved == path));
                let kind = if id.is_some() { "workdir ID" } else { "configured workdir" };
                let found = by_id.or_else(by_spelling).or_else(by_place);
                found.ok_or_else(|| error!("Unknown {kind} {}; {}", escape::shortened(selector, 200), choices()))?
            }
        };
        configured.workdir.as_ref().map_err(|fault| error!("{fault}; the server must be restarted once it is back"))
    }
}

/// The absolute form of a directory argument, with its links kept.
pub fn logical_path(argument: &str, home: &Path) -> Result<PathBuf> {
    let path = Path::new(argument);
    if argument.is_empty() {
        bail!("a workdir's name is empty");
    }
    let absolute = match path.strip_prefix("~") {
        _ if path.is_absolute() => path.into(),
        // A client's configuration file is not read by a shell.
        Ok(below_home) if !path.exists() => home.join(below_home),
        _ => current_directory().context(|| "cannot find the current directory")?.join(path),
    };
    // After a link, `..` leads to the parent of its target.
    let (normal, resolved) = (paths::normalise(&absolute), || paths::resolve(&absolute));
    Ok(if argument.contains("..") && paths::resolve(&normal) != resolved() { resolved() } else { normal })
}

/// As the shell spells it, if `PWD` is still true.
fn current_directory() -> io::Result<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    let spelt = env::var_os("PWD").map(PathBuf::from).filter(|path| path.is_absolute());
    spelt.filter(|path| identity(&paths::normalise(path)) == identity(Path::new("."))).map_or_else(env::current_dir, Ok)
}

/// Finds out where the directory at an absolute path is.
pub fn open(logical: &Path) -> Result<Workdir> {
    let directory =
        |resolved: PathBuf| if resolved.is_dir() { Ok(resolved) } else { Err(ErrorKind::NotADirectory.into()) };
    let resolved = fs::canonicalize(logical).and_then(directory);
    let resolved = resolved.context(|| format!("the workdir {} is unavailable", logical.display()))?;
    Ok(Workdir { typed: logical.into(), resolved })
}
