//! What servers that work on files share: the workdirs, their sandbox and the requests for paths in them.
//!
//! Invariant: this process decides and records; only sandboxed processes touch a workdir's files.

pub mod changes;
mod configured;
pub mod registry;
pub mod requests;

pub use configured::{Configured, Workdirs, logical_path, open};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Call, Startup, record};
use crate::config::options::Opt;
use crate::config::paths;
use crate::error::Result;
use crate::files::{Caller, Location, Workers};
use crate::policy::{Grants, Permit, Restrictions};
use crate::sandbox::{Sandbox, Workdir};

/// The kernel's limit, without its NUL.
const LONGEST_PATH: usize = 4095;

/// The options that [`Places`] reads.
pub const OPTIONS: &[Opt] = &[
    Opt::flag("read-only", "Remove the tools that write, and every write grant."),
    Opt::value("sandbox", "MODE", "How to confine calls. auto does without bubblewrap if that is not installed.")
        .choices(&["bwrap", "auto", "none"]),
    Opt::value("bwrap", "PATH", "The bubblewrap program. Default: bwrap."),
];

record! {
    #[expect(dead_code, reason = "tools get the values from Call::shared")]
    pub struct Shared {
        /// ID or path, if there are several.
        workdir: Option<String>,
        /// Why, for the owner.
        reason: Option<String>,
    }
}

/// The workdirs of a server, and the means to work in them.
pub struct Places {
    pub workdirs: Workdirs,
    pub read_only: bool,
    pub sandbox: Arc<Sandbox>,
    pub workers: Workers,
    /// As spelt, and resolved.
    homes: [PathBuf; 2],
}

impl Places {
    /// Serves the operands, under IDs from the registry.
    pub fn new(startup: &Startup) -> Result<Self> {
        let mut workdirs = Workdirs::new(startup)?;
        workdirs.register(startup)?;
        Self::with(startup, workdirs)
    }

    /// Serves `workdirs`, which have their IDs.
    pub fn with(startup: &Startup, workdirs: Workdirs) -> Result<Self> {
        let sandbox = Arc::new(new_sandbox(startup, workdirs.available().cloned().collect())?);
        Ok(Self {
            workdirs,
            homes: [startup.dirs.home.clone(), paths::resolve(&startup.dirs.home)],
            read_only: startup.args.has("read-only"),
            workers: Workers::new(Arc::clone(&sandbox)),
            sandbox,
        })
    }

    /// Starts the worker that the first call is likely to need.
    pub fn warm_up(&self) {
        self.workdirs.keep_ids();
        // The worker only waits; each operation that it is sent needs a permit of its own.
        let likely = Permit::new(Grants::from(["workdir-read"]), Restrictions::default());
        if let Some(first) = self.workdirs.available().next().filter(|_| self.sandbox.is_isolated()) {
            self.workers.warm_up(&likely, first);
        }
    }
}

/// The sandbox that the options and settings describe.
pub fn new_sandbox(startup: &Startup, workdirs: Vec<Workdir>) -> Result<Sandbox> {
    let Startup { args, dirs, settings, .. } = startup;
    let mode = args.value("sandbox").unwrap_or("bwrap").parse()?;
    let bwrap = Path::new(args.value("bwrap").unwrap_or("bwrap"));
    let sandbox = Sandbox::new(mode, bwrap, dirs, settings, workdirs, args.has("read-only"))?;
    if !sandbox.is_isolated() {
        startup.warn("SANDBOX NONE - workers run with full host-user privileges");
    }
    Ok(sandbox)
}

/// What a worker needs to know of the call that it works for.
pub fn caller<'a>(call: &'a Call, workdir: &'a Workdir, permit: &'a Permit) -> Caller<'a> {
    Caller { permit, workdir, deadline: call.deadline(), cancel: call.cancel() }
}

/// The path that an argument spells, if the kernel could take it.
pub fn parse_path(text: &str) -> Result<Location> {
    let path = Location::parse(text);
    match path.as_os_str().as_encoded_bytes() {
        bytes if bytes.contains(&0) => bail!("a path cannot have a NUL character; remove it"),
        bytes if bytes.len() > LONGEST_PATH => bail!("a path cannot be longer than {LONGEST_PATH} bytes"),
        _ => Ok(path),
    }
}
