//! The change store as its owner sees it, from a terminal or the console.
//!
//! Invariant: the owner needs no rule, but files are still touched only by a worker, in the sandbox that the
//! change's own server would have made. Each operation goes to the audit trail.

use super::segment::Segment;
use super::{Found, Listed, Origin, Shelf, Store, Verb, Viewer, as_caller};
use crate::config::{Dirs, Layer, Settings};
use crate::error::{Context, Result};
use crate::files::Workers;
use crate::files::diff::{Cursor, Page};
use crate::policy::audit::{self, Record, Trail};
use crate::sandbox::{Mode, Sandbox, Workdir};
use crate::text::budget::Budget;
use crate::text::json::plain;
use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const TIME_FOR_WORK: Duration = Duration::from_secs(3600);

/// The owner's view of all changes.
pub struct Owner {
    /// Ours, and those of a server that its client started without `XDG_STATE_HOME`.
    places: Vec<Dirs>,
}

/// The store and the settings of the server that made a change.
struct Stand {
    store: Store,
    settings: Settings,
}

impl Stand {
    fn new(dirs: &Dirs, origin: &Origin) -> Result<Self> {
        let sections = [(Layer::Program, origin.program.as_str()), (Layer::Instance, origin.instance.as_str())];
        let settings = Settings::load(&dirs.global_ini(), &sections, &[])?;
        let workdirs = origin.workdirs.iter().filter_map(|(_, resolved)| origin.workdir(resolved)).collect();
        let (mode, bwrap) = origin.bwrap.as_deref().map_or((Mode::None, ""), |bwrap| (Mode::Bwrap, bwrap));
        let sandbox = Sandbox::new(mode, Path::new(bwrap), dirs, &settings, workdirs, false)?;
        let store = Store::new(Shelf::new(dirs, &settings)?, origin.clone(), Workers::new(Arc::new(sandbox)), false);
        Ok(Self { store, settings })
    }
}

impl Owner {
    /// Opens nothing yet.
    pub fn new(dirs: &Dirs) -> Self {
        Self { places: dirs.with_stripped() }
    }

    /// The store at `dirs`, once what ended servers left there has been completed or taken back.
    fn shelf(dirs: &Dirs) -> Result<Shelf> {
        let shelf = Shelf::new(dirs, &Settings::load(&dirs.global_ini(), &[], &[])?)?;
        for segment in shelf.open_segments().filter(Segment::claim) {
            // What cannot be recovered now is listed as running, and tried again.
            let _ = Stand::new(dirs, &segment.origin).and_then(|stand| stand.store.recover_segment(segment, u64::MAX));
        }
        shelf.prune();
        Ok(shelf)
    }

    /// The newest changes, of all users and servers.
    pub fn list(&self, limit: usize) -> Result<Vec<Listed>> {
        let mut listed = Vec::new();
        for dirs in &self.places {
            listed.extend(Self::shelf(dirs)?.list(Viewer::Owner, limit));
        }
        listed.sort_by_key(|change| Reverse(change.time));
        listed.truncate(limit);
        Ok(listed)
    }

    fn find(&self, id: &str) -> Result<(&Dirs, Found)> {
        let found = self.places.iter().map(|dirs| Ok((dirs, Self::shelf(dirs)?.find(Viewer::Owner, id)?)));
        found
            .reduce(|first, second| first.or_else(|error| second.map_err(|_| error)))
            .expect("there is always one place")
    }

    /// A page of a change's diff.
    pub fn diff(&self, id: &str, cursor: Cursor, max_bytes: usize) -> Result<Page> {
        let ((dirs, mut found), budget) = (self.find(id)?, Budget::of_content(max_bytes));
        if !found.is_staged() {
            return found.recorded_diff(None, false, cursor, budget);
        }
        let Stand { store, .. } = Stand::new(dirs, &found.origin)?;
        let workdir = workdir_of(&found)?;
        as_caller(&workdir, &["workdir-read"].into(), TIME_FOR_WORK, |caller| {
            store.staged_diff(&mut found, caller, cursor, budget)
        })
    }

    /// Undoes, applies or discards a change, and says what was done.
    pub fn operate(&self, id: &str, verb: Verb) -> Result<String> {
        let (dirs, mut found) = self.find(id)?;
        found.reserve(verb)?;
        let Stand { store, settings } = Stand::new(dirs, &found.origin)?;
        let (workdir, grants) = (workdir_of(&found)?, found.grants());
        let (listed, paths) = (found.listed.clone(), found.intent.paths.clone());
        let trail = Trail::new(
            &dirs.state,
            settings.number("audit_rotate_bytes", 4096..=1 << 40)?.unwrap_or(audit::ROTATE_BYTES),
        );
        let is_audited = settings.flag("audit")?.unwrap_or(true);
        let record = |outcome| {
            let record = Record {
                program: "anyevent-mcp",
                instance: &listed.instance,
                user: None,
                address: None,
                request_id: None,
                host: None,
                tool: verb.name(),
                action: "write",
                grants: &grants,
                decision: "allow",
                decided_by: "the owner",
                outcome,
                workdir: Some(&listed.workdir),
                paths: &paths,
                command: &[],
                notes: &[format!("change {}", listed.id)],
            };
            if is_audited { trail.append(&record) } else { Ok(()) }
        };
        record("started").context(|| "nothing was done")?;
        let outcome = as_caller(&workdir, &grants, TIME_FOR_WORK, |caller| store.operate(found, verb, caller));
        // The trail has the start, and what was done must be told in any case.
        let _ = record(if outcome.is_ok() { "ok" } else { "error" });
        let fields = outcome?;
        let mut said = format!("{} {}", ["Undid", "Applied", "Discarded"][verb as usize], listed.id);
        for (name, words) in [("files", ". Paths changed: "), ("left_out", ". Left out: "), ("warning", ". ")] {
            let text = fields.get(name).map(plain);
            said.extend(text.iter().flat_map(|text| [words, text]));
        }
        Ok(said + ".")
    }
}

fn workdir_of(found: &Found) -> Result<Workdir> {
    found.origin.workdir(&found.intent.workdir).ok_or_else(|| error!("the change {} is damaged", found.listed.id))
}
