//! Joins calls to the change store, and has the tools `changes` and `change-op`.
//!
//! Invariant: a caller finds only the changes that the same user made through this instance, in one of its workdirs.

mod tools;

pub use crate::server::workdirs::changes::{intent, warning};
pub use tools::add;

use super::Fs;
use crate::error::Result;
use crate::files::{Found, Intent, Origin, Stage, Store};
use crate::policy::{Permit, Request};
use crate::sandbox::Workdir;
use crate::server::workdirs::Places;
use crate::server::workdirs::changes::{report, store};
use crate::server::{Call, Startup};

/// The changes of this server.
pub struct Changes {
    store: Store,
    program: String,
    instance: String,
}

impl Changes {
    pub fn new(startup: &Startup, places: &Places) -> Result<Self> {
        let (program, instance) = (startup.program.clone(), startup.instance.clone());
        Ok(Self { store: store(startup, places)?, program, instance })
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

    fn is_callers(&self, call: &Call, origin: &Origin, intent: &Intent) -> bool {
        origin.program == self.program && origin.instance == self.instance && intent.user == call.caller.user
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
        let workdir_of =
            |intent: &Intent| self.workdirs.available().find(|workdir| workdir.resolved == intent.workdir.0);
        let filter =
            |origin: &_, intent: &_| self.changes.is_callers(call, origin, intent) && workdir_of(intent).is_some();
        let found = self.changes.fresh_store().shelf.find(id, &filter)?;
        let workdir = workdir_of(&found.intent).expect("the filter has seen to that");
        Ok((found, workdir))
    }
}
