//! Joins a server's calls to the change store, which keeps what an undo needs.

use super::Places;
use crate::error::Result;
use crate::files::{Intent, Location, Origin, Purpose, Shelf, Store};
use crate::policy::Request;
use crate::sandbox::Workdir;
use crate::server::{Call, Startup};
use crate::text::escape;

/// In a local prompt, the diff against the file takes the place of the detail with this label.
pub const CHANGE_LABEL: &str = "View change";

/// The store as this server uses it. Opens nothing yet.
pub fn store(startup: &Startup, places: &Places) -> Result<Store> {
    let spellings = |workdir: &Workdir| (Location(workdir.typed.clone()), Location(workdir.resolved.clone()));
    let origin = Origin {
        program: startup.program.clone(),
        instance: startup.instance.clone(),
        workdirs: places.workdirs.available().map(spellings).collect(),
        bwrap: places.sandbox.is_isolated().then(|| startup.args.value("bwrap").unwrap_or("bwrap").into()),
    };
    Ok(Store::new(Shelf::new(&startup.dirs, &startup.settings)?, origin, places.workers.clone(), places.read_only))
}

/// Tells the owner what a recovery found.
pub fn report(program: &str, notes: Vec<String>) {
    notes.iter().for_each(|note| remark!("{program}: after a kill: {}", escape::line(note)));
}

/// What the log is to say about the call that makes `request`.
pub fn intent(call: &Call, workdir: &Workdir, what: &str, request: &Request) -> Intent {
    Intent {
        time: Intent::now(),
        user: call.caller.user.clone(),
        workdir: Location(workdir.resolved.clone()),
        what: what.into(),
        grants: request.grants.clone(),
        paths: request.paths.clone(),
        purpose: Purpose::Tool,
    }
}

/// The details of a preview that show a change to one file.
pub fn details(path: &Location, diff: &str, obstacle: Option<&str>) -> Vec<(String, String)> {
    let diff = if diff.is_empty() { "[No line changes.]" } else { diff };
    [(CHANGE_LABEL.into(), format!("File: {path}\n\n{diff}"))].into_iter().chain(obstacle.map(warning)).collect()
}

/// The detail of a preview that says why a change could not be undone.
pub fn warning(obstacle: &str) -> (String, String) {
    (Request::WARNING.into(), format!("This change cannot be undone: {obstacle}"))
}
