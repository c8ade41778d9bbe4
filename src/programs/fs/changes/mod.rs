//! The tools `changes` and `change-op`.

use super::Fs;
use crate::error::Result;
use crate::files::Stage;
use crate::policy::Permit;
use crate::sandbox::Workdir;
use crate::server::{Call, Startup, Tools};

/// The changes of this server.
pub struct Changes(std::path::PathBuf);

impl Changes {
    pub fn new(startup: &Startup) -> Result<Self> {
        Ok(Self(startup.dirs.state.clone()))
    }
}

impl Fs {
    /// Opens a new staged change for a command, or the caller's change `id`.
    pub fn begin_stage(&self, _: &Call, _: &Workdir, _: &Permit, id: Option<&str>, _argv: &[String]) -> Result<Stage> {
        Stage::begin(&self.changes.0, id)
    }
}

/// Adds the tools.
pub fn add(_: &mut Tools<Fs>) {}
