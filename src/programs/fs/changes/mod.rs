//! Joins calls to the change store, and has the tools `changes` and `change-op`.
//!
//! Invariant: no tool sees a workdir in which an earlier server has left a change half made.

mod tools;

pub use crate::server::workdirs::changes::{intent, warning};
pub use tools::add;

use super::Fs;
use crate::error::Result;
use crate::files::{Found, Stage, Store};
use crate::policy::{Permit, Request};
use crate::sandbox::Workdir;
use crate::server::workdirs::Places;
use crate::server::workdirs::changes::{report, store};
use crate::server::{Call, Startup};

/// The changes of this server.
pub struct Changes {
    store: Store,
    program: String,
}

impl Changes {
    pub fn new(startup: &Startup, places: &Places) -> Result<Self> {
        Ok(Self { store: store(startup, places)?, program: startup.program.clone() })
    }

    /// The store, in which no change of an earlier server is half made.
    pub fn store(&self) -> &Store {
        report(&self.program, self.store.recover_once());
        &self.store
    }

    /// The same for servers that have ended since this one started.
    fn fresh_store(&self) -> &Store {
        report(&self.program, self.store().recover());
        &self.store
    }
}

impl Fs {
    /// The workdir that the call selects, once nothing in it is half made by a killed server.
    /// Every tool comes through here, since it takes the place of [`Places::workdir`].
    pub fn workdir(&self, call: &Call) -> Result<&Workdir> {
        self.changes.store();
        self.places.workdir(call)
    }

    /// Opens a new staged change for a command, or the caller's change `id`.
    pub fn begin_stage(
        &self,
        call: &Call,
        workdir: &Workdir,
        permit: &Permit,
        id: Option<&str>,
        argv: &[String],
    ) -> Result<Stage> {
        let existing = id.map(|id| self.find_change(call, id)).transpose()?;
        if existing.as_ref().is_some_and(|(_, own)| own.resolved != workdir.resolved) {
            bail!("That change was staged in another workdir; pass that one as workdir");
        }
        let intent = intent(call, workdir, &argv.join(" "), &Request::default());
        self.changes.store().stage(workdir, permit, intent, existing.map(|(found, _)| found))
    }

    /// The caller's change `id`, and its workdir.
    fn find_change(&self, call: &Call, id: &str) -> Result<(Found, &Workdir)> {
        let found = self.changes.fresh_store().find(call.caller.user.as_deref(), id)?;
        let workdir = self.workdirs.available().find(|workdir| workdir.resolved == found.intent.workdir.0);
        let workdir = workdir.expect("the store finds changes in our workdirs only");
        Ok((found, workdir))
    }
}
