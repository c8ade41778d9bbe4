//! Joins calls to the change store, and has the tools `changes` and `change-op`.
//!
//! Invariant: a caller finds only the changes that the same user made through this instance, in one of its workdirs.

mod tools;

pub use tools::add;

use super::Fs;
use crate::error::Result;
use crate::files::{Found, Intent, Location, Origin, Purpose, Shelf, Stage, Store};
use crate::policy::{Permit, Request};
use crate::sandbox::Workdir;
use crate::server::workdirs::Places;
use crate::server::{Call, Startup};
use crate::sys::clock;
use crate::text::escape;

/// The changes of this server.
pub struct Changes {
    store: Store,
    program: String,
    instance: String,
}

impl Changes {
    pub fn new(startup: &Startup, places: &Places) -> Result<Self> {
        let (program, instance) = (startup.program.clone(), startup.instance.clone());
        let spellings = |workdir: &Workdir| (Location(workdir.typed.clone()), Location(workdir.resolved.clone()));
        let origin = Origin {
            program: program.clone(),
            instance: instance.clone(),
            workdirs: places.workdirs.available().map(spellings).collect(),
            bwrap: places.sandbox.is_isolated().then(|| startup.args.value("bwrap").unwrap_or("bwrap").into()),
        };
        let shelf = Shelf::new(&startup.dirs, &startup.settings)?;
        Ok(Self { store: Store::new(shelf, origin, places.workers.clone(), places.read_only), program, instance })
    }

    /// The store, in which no change of an earlier server is half made.
    pub fn store(&self) -> &Store {
        self.report(self.store.recover_once());
        &self.store
    }

    /// The same for servers that have ended since this one started.
    fn fresh_store(&self) -> &Store {
        self.report(self.store().recover());
        &self.store
    }

    fn report(&self, notes: Vec<String>) {
        notes.iter().for_each(|note| eprintln!("{}: after a kill: {}", self.program, escape::line(note)));
    }

    fn is_callers(&self, call: &Call, origin: &Origin, intent: &Intent) -> bool {
        origin.program == self.program && origin.instance == self.instance && intent.user == call.caller.user
    }
}

/// What the log is to say about the call that makes `request`.
pub fn intent(call: &Call, workdir: &Workdir, what: &str, request: &Request) -> Intent {
    Intent {
        time: clock::now().as_millis() as u64,
        user: call.caller.user.clone(),
        workdir: Location(workdir.resolved.clone()),
        what: what.into(),
        grants: request.grants.clone(),
        paths: request.paths.clone(),
        purpose: Purpose::Tool,
    }
}

/// The detail of a preview that says why a change could not be undone.
pub fn warning(obstacle: &str) -> (String, String) {
    (Request::WARNING.into(), format!("This change cannot be undone: {obstacle}"))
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
