//! A command's run in a staged change: finding room for it, and surveying what it wrote.
//!
//! Invariant: staged work is never given up for room. A new change in which no command ran leaves nothing.

use super::Store;
use super::found::{Found, Held};
use super::shelf::{by_age, new_name};
use super::staging::{Staging, list_files, reading};
use crate::config::create_private_dir;
use crate::error::{Context, Result};
use crate::files::log::Intent;
use crate::files::{Caller, Workers};
use crate::policy::Permit;
use crate::sandbox::Workdir;
use crate::sys::cancel::Cancel;
use crate::text::escape;
use serde_json::{Map, Value};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MOST_STAGED: usize = 100;
const TIME_TO_SURVEY: Duration = Duration::from_secs(120);

/// A staged change in which a command runs. Dropping a new one says that none did.
pub struct Stage {
    staging: Staging,
    workers: Workers,
    workdir: Workdir,
    permit: Permit,
    is_empty: bool,
    /// What an existing change said of its commands before this one.
    earlier: Option<Intent>,
}

impl Store {
    /// Opens a new staged change for the command that `intent` describes, or goes on in `existing`.
    pub fn stage(&self, workdir: &Workdir, permit: &Permit, intent: Intent, existing: Option<Found>) -> Result<Stage> {
        self.check_room()?;
        let is_empty = existing.is_none();
        let mut earlier = None;
        let staging = match existing {
            None => self.create_staging(intent)?,
            Some(Found { held: Held::Staged(mut staging), .. }) => {
                staging.lock()?;
                earlier = Some(staging.meta.intent.clone());
                staging.go_on(&intent);
                *staging
            }
            Some(Found { listed, .. }) => {
                bail!("The change {} is {}, not staged; pass stage=true for a new one", listed.id, listed.state.name())
            }
        };
        let (workers, workdir, permit) = (self.workers.clone(), workdir.clone(), reading(permit));
        let stage = Stage { staging, workers, workdir, permit, is_empty, earlier };
        stage.staging.save_meta()?;
        if is_empty {
            [stage.upper(), stage.work()].iter().try_for_each(|directory| create_private_dir(directory))?;
            // The overlay's root has the mode of the upper directory.
            let copied = fs::metadata(&stage.workdir.resolved)
                .and_then(|top| fs::set_permissions(stage.upper(), top.permissions()));
            copied.context(|| "cannot prepare the staged change")?;
        }
        Ok(stage)
    }

    fn check_room(&self) -> Result<()> {
        let all = by_age(&self.shelf.staged()).into_iter().filter_map(|(path, ..)| Staging::open(path).ok()?);
        let (held, limit) = (all.map(|it| it.meta.bytes).fold(0, u64::saturating_add), self.shelf.staged_bytes);
        if held > limit {
            bail!(
                "Nothing ran: staged changes hold {held} bytes, and staged_bytes allows {limit}; apply or discard \
                 some with change-op"
            );
        }
        Ok(())
    }

    fn create_staging(&self, intent: Intent) -> Result<Staging> {
        let shelf = self.shelf.staged();
        create_private_dir(&shelf)?;
        if fs::read_dir(&shelf).map_or(0, Iterator::count) >= MOST_STAGED {
            self.make_room()?;
        }
        Staging::create(shelf.join(new_name()), self.origin.clone(), intent)
    }

    /// Only a change without files is given up for a new one.
    fn make_room(&self) -> Result<()> {
        self.shelf.prune();
        let all = by_age(&self.shelf.staged());
        let mut oldest_first = all.iter().rev().filter_map(|(path, ..)| Staging::open(path.clone()).ok()?);
        match oldest_first.find_map(|mut staging| (staging.is_empty() && staging.lock().is_ok()).then_some(staging)) {
            _ if all.len() < MOST_STAGED => Ok(()),
            Some(staging) if staging.is_empty() => staging.discard(),
            _ => bail!("There are {MOST_STAGED} staged changes already; apply or discard some with change-op"),
        }
    }
}

impl Stage {
    /// The change's ID.
    pub fn id(&self) -> &str {
        self.staging.id()
    }

    /// The overlay's upper directory.
    pub fn upper(&self) -> PathBuf {
        self.staging.upper()
    }

    /// The overlay's work directory.
    pub fn work(&self) -> PathBuf {
        self.staging.work()
    }

    /// Looks at what the command wrote, once all its processes have ended. Returns the fields for its result.
    pub fn finish(mut self) -> Map<String, Value> {
        self.is_empty = false;
        let (deadline, cancel) = (Instant::now() + TIME_TO_SURVEY, Cancel::default());
        let caller = Caller { permit: &self.permit, workdir: &self.workdir, deadline, cancel: &cancel };
        let mut fields = Map::from_iter([("change".into(), self.id().into())]);
        match self.staging.plan(&self.workers, &caller) {
            Ok(plan) => fields.extend(list_files(&plan, &self.workdir.resolved)),
            Err(error) => _ = fields.insert("change_error".into(), escape::shortened(error.message(), 1000).into()),
        }
        fields
    }

    /// Takes back a command that could not start. A survey, which trusts nothing, clears the mark of a running one.
    pub fn withdraw(mut self) {
        if let Some(earlier) = self.earlier.take() {
            self.staging.meta.intent = earlier;
            self.finish();
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.is_empty {
            let _ = self.staging.discard();
        }
    }
}
