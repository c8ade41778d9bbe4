//! A staged change: the directories of its overlay, who made it, and the plan for applying it.
//!
//! Invariant: whoever runs a command in it, applies it or removes it holds the lock on its directory.

use super::found::{Found, Held};
use super::segment::parse_versioned;
use super::shelf::{Listed, Origin, State, by_age, new_name};
use super::{Store, upper};
use crate::config::create_private_dir;
use crate::error::{Context, Result};
use crate::files::log::{Intent, Node, Summary, VERSION};
use crate::files::restore::{Plan, Staged, Survey};
use crate::files::worker::{Loans, text_of};
use crate::files::{Caller, Operation, Workers, tree};
use crate::policy::{Grants, Permit, Restrictions};
use crate::sandbox::Workdir;
use crate::sys::cancel::Cancel;
use crate::sys::clock::retry_until;
use crate::sys::{clock, fs as sys};
use crate::text::budget::Budget;
use crate::text::escape;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const META: &str = "change.json";
const PLAN: &str = "plan.json";
const MOST_STAGED: usize = 100;
const FILES_IN_SUMMARY: usize = 5;
const PATHS_IN_REQUEST: usize = 20;
const LONGEST_DESCRIPTION: usize = 300;
/// Of a command's result, for the files and for what is left out.
const LIST_BYTES: [usize; 2] = [2800, 800];
const TIME_TO_SURVEY: Duration = Duration::from_secs(120);
/// A list holds the lock for a moment, to see whether a command runs.
const TIME_TO_LOCK: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub struct Meta {
    version: u32,
    pub origin: Origin,
    pub intent: Intent,
    summary: Summary,
    /// The size of its files when they were last surveyed.
    #[serde(default)]
    bytes: u64,
    first_started: Duration,
    /// The start of the first command that the plan does not cover.
    unsurveyed: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
struct Saved<P> {
    version: u32,
    plan: P,
}

/// The files of a staged change.
pub struct Staging {
    directory: PathBuf,
    handle: File,
    pub meta: Meta,
}

fn read<T: serde::de::DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    match fs::read(file).and_then(|json| parse_versioned(&json)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).context(|| format!("cannot read {}", file.display())),
    }
}

impl Staging {
    pub fn open(directory: PathBuf) -> Result<Option<Self>> {
        let handle = File::open(&directory).ok();
        Ok(read(&directory.join(META))?.zip(handle).map(|(meta, handle)| Self { directory, handle, meta }))
    }

    fn id(&self) -> &str {
        self.directory.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn describe(&self) -> Listed {
        let is_locked = || File::open(&self.directory).is_ok_and(|probe| !sys::try_lock(probe));
        let Meta { origin, intent, summary, unsurveyed, .. } = &self.meta;
        let state = if unsurveyed.is_some() && is_locked() { State::Running } else { State::Staged };
        let mut listed = Listed::new(self.id().into(), state, origin, intent, summary.clone());
        if unsurveyed.is_some() && state == State::Staged {
            listed.note = Some("A command in it was cut short. Its diff shows what it has written.".into());
        }
        listed
    }

    /// Takes the lock, and looks again at what may have changed before that.
    pub fn lock(&mut self) -> Result<()> {
        if !retry_until(Instant::now() + TIME_TO_LOCK, &|| sys::try_lock(&self.handle)) {
            bail!("The change {} is in use; wait for its command or call to end, or stop its job", self.id());
        }
        let gone = || error!("The change {} has just been applied or discarded; see `changes`", self.id());
        self.meta = read(&self.directory.join(META))?.ok_or_else(gone)?;
        Ok(())
    }

    fn save(&self, name: &str, json: serde_json::Result<Vec<u8>>) -> Result<()> {
        let (file, draft) = (self.directory.join(name), self.directory.join("draft"));
        let saved = fs::write(&draft, json.expect("plain data")).and_then(|()| fs::rename(&draft, &file));
        saved.context(|| format!("cannot write {}", file.display()))
    }

    /// Opens the staged file for `path` of the workdir.
    pub fn file(&self, path: Option<&Path>) -> Result<File> {
        upper::open(&self.directory.join("upper"), &self.meta.intent.workdir, path.unwrap_or(Path::new("")))
    }

    /// The plan, made anew if a command has run since. The lock must be held.
    pub fn plan(&mut self, workers: &Workers, caller: &Caller) -> Result<Plan> {
        let known = read(&self.directory.join(PLAN))?.map(|Saved { plan, .. }| plan).unwrap_or_default();
        let Some(started) = self.meta.unsurveyed else { return Ok(known) };
        let workdir = self.meta.intent.workdir.clone();
        let upper = upper::read(&self.directory.join("upper"), &workdir)?;
        let size = |staged: &Staged| if let Node::File(_, content) = &staged.node { content.size } else { 0 };
        self.meta.bytes = upper.iter().map(size).fold(0, u64::saturating_add);
        let paths: Vec<_> = upper.iter().map(|staged| staged.path.clone()).collect();
        let survey = Operation::Survey(Survey { upper, known, started: [self.meta.first_started, started] });
        let file = |number: usize| self.file(paths.get(number).map(|path| &**path));
        let loans = Loans { log: None, files: Some(&file) };
        let permit = reading(caller.permit);
        let reply =
            workers.run_with(&Caller { permit: &permit, ..*caller }, &survey, &loans, Budget::of_result(0))??;
        let plan: Plan = serde_json::from_str(&text_of(reply)).context(|| "the file worker sent a broken plan")?;
        self.save(PLAN, serde_json::to_vec(&Saved { version: VERSION, plan: &plan }))?;

        let effect = plan.effect();
        let (files, count) = effect.lines(&workdir, FILES_IN_SUMMARY);
        let named = effect.shown().into_iter().take(PATHS_IN_REQUEST);
        self.meta.intent.paths = named.map(|entry| entry.path.to_string_lossy().into()).collect();
        (self.meta.summary, self.meta.unsurveyed) = (Summary { files, count, note: None }, None);
        self.save(META, serde_json::to_vec(&self.meta)).map(|()| plan)
    }

    pub fn discard(&self) -> Result<()> {
        Self::remove(&self.directory)
    }

    /// The change is gone with its first file. What a kill leaves of the rest is pruned later.
    pub fn remove(directory: &Path) -> Result<()> {
        let _ = fs::remove_file(directory.join(META));
        let parent = File::open(directory.parent().unwrap_or(directory)).map(OwnedFd::from);
        let removed =
            parent.and_then(|parent| match tree::remove((&parent, directory.file_name().unwrap_or_default()), true) {
                Err(Errno::ENOENT) => Ok(()),
                other => other.or_else(|_| fs::remove_dir_all(directory)),
            });
        removed.context(|| format!("cannot remove all of {}", directory.display()))
    }

    /// Removes a change that is not in use, if it `is_old` or only the rest of one.
    pub fn prune(directory: PathBuf, is_old: bool) {
        // The upper directory is made after the first file.
        let is_rest =
            || ["upper", "work"].iter().any(|name| directory.join(name).exists()) && !directory.join(META).exists();
        if is_old || is_rest() {
            if let Some(_lock) = File::open(&directory).ok().filter(|handle| sys::try_lock(handle)) {
                let _ = Self::remove(&directory);
            }
        }
    }
}

/// A permit that only reads the workdir, and sees no more than `permit`.
pub fn reading(permit: &Permit) -> Permit {
    let (hidden, denied) = (permit.hidden_paths().into(), permit.denied_paths().into());
    Permit::new(Grants::from(["workdir-read"]), Restrictions { hidden, denied })
}

/// A staged change in which a command runs. Dropping it says that none did.
pub struct Stage {
    staging: Staging,
    workers: Workers,
    workdir: Workdir,
    permit: Permit,
    is_empty: bool,
}

impl Store {
    /// Opens a new staged change for the command that `intent` describes, or goes on in `existing`.
    pub fn stage(&self, workdir: &Workdir, permit: &Permit, intent: Intent, existing: Option<Found>) -> Result<Stage> {
        self.check_room()?;
        let (now, is_empty) = (clock::now(), existing.is_none());
        let staging = match existing {
            None => self.create_staging(intent, now)?,
            Some(Found { held: Held::Staged(mut staging), .. }) => {
                staging.lock()?;
                let Meta { intent: known, unsurveyed, .. } = &mut staging.meta;
                (known.time, known.what) = (intent.time, format!("{}; {}", known.what, intent.what));
                unsurveyed.get_or_insert(now);
                *staging
            }
            Some(Found { listed, .. }) => {
                bail!("The change {} is {}, not staged; pass stage=true for a new one", listed.id, listed.state.name())
            }
        };
        let (workers, workdir, permit) = (self.workers.clone(), workdir.clone(), reading(permit));
        let mut stage = Stage { staging, workers, workdir, permit, is_empty };
        let what = &mut stage.staging.meta.intent.what;
        *what = escape::shortened(what, LONGEST_DESCRIPTION);
        stage.staging.save(META, serde_json::to_vec(&stage.staging.meta))?;
        if is_empty {
            [stage.upper(), stage.work()].iter().try_for_each(|directory| create_private_dir(directory))?;
            // The overlay's root has the mode of the upper directory.
            let copied = fs::metadata(&stage.workdir.resolved)
                .and_then(|top| fs::set_permissions(stage.upper(), top.permissions()));
            copied.context(|| "cannot prepare the staged change")?;
        }
        Ok(stage)
    }

    /// Staged work is never given up for room, so what gives way is the next command.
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

    fn create_staging(&self, intent: Intent, now: Duration) -> Result<Staging> {
        let shelf = self.shelf.staged();
        create_private_dir(&shelf)?;
        if fs::read_dir(&shelf).map_or(0, Iterator::count) >= MOST_STAGED {
            self.make_room()?;
        }
        let directory = shelf.join(new_name());
        let handle = fs::create_dir(&directory).and_then(|()| File::open(&directory));
        let handle = handle.context(|| format!("cannot create {}", directory.display()))?;
        sys::try_lock(&handle);
        let (origin, summary) = (self.origin.clone(), Summary::default());
        let meta =
            Meta { version: VERSION, origin, intent, summary, bytes: 0, first_started: now, unsurveyed: Some(now) };
        Ok(Staging { directory, handle, meta })
    }

    /// Only a change without files is given up for a new one.
    fn make_room(&self) -> Result<()> {
        self.shelf.prune();
        let all = by_age(&self.shelf.staged());
        let is_empty = |staging: &Staging| staging.meta.summary.count == 0 && staging.meta.unsurveyed.is_none();
        let mut oldest_first = all.iter().rev().filter_map(|(path, ..)| Staging::open(path.clone()).ok()?);
        match oldest_first.find_map(|mut staging| (is_empty(&staging) && staging.lock().is_ok()).then_some(staging)) {
            _ if all.len() < MOST_STAGED => Ok(()),
            Some(staging) if is_empty(&staging) => staging.discard(),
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
        self.staging.directory.join("upper")
    }

    /// The overlay's work directory.
    pub fn work(&self) -> PathBuf {
        self.staging.directory.join("work")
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
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.is_empty {
            let _ = self.staging.discard();
        }
    }
}

/// The fields `files` and `left_out`, each with the number of lines that did not fit.
pub fn list_files(plan: &Plan, workdir: &Path) -> Map<String, Value> {
    let mut fields = Map::new();
    let (files, count) = plan.effect().lines(workdir, LIST_BYTES[0]);
    let left_out = plan.left_out(workdir);
    for (name, count, lines, bytes) in
        [("files", count, files, LIST_BYTES[0]), ("left_out", left_out.len(), left_out, LIST_BYTES[1])]
    {
        let mut budget = Budget::of_result(bytes);
        let fitting: Vec<_> = lines.into_iter().take_while(|line| budget.take(line) && budget.take("   ")).collect();
        let more = count - fitting.len();
        if count > 0 || name == "files" {
            fields.insert(name.into(), fitting.into());
        }
        if more > 0 {
            fields.insert(format!("more_{name}"), more.into());
        }
    }
    fields
}
