//! A staged change: the directories of its overlay, who made it, and the plan for applying it.
//!
//! Invariant: whoever runs a command in it, applies it or removes it holds the lock on its directory.

use super::segment::parse_versioned;
use super::{Listed, Origin, State, upper};
use crate::error::{Context, Result};
use crate::files::log::{Intent, Node, Summary, VERSION};
use crate::files::restore::{Plan, Staged, Survey};
use crate::files::worker::{Loans, text_of};
use crate::files::{Caller, Operation, Workers, tree};
use crate::policy::{Grants, Permit, Restrictions};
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
const PATHS_IN_REQUEST: usize = 20;
const LONGEST_DESCRIPTION: usize = 300;
/// Of a command's result, for the files and for what is left out.
const LIST_BYTES: [usize; 2] = [2800, 800];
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
    pub bytes: u64,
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

    /// A new one, locked, for the command that `intent` describes. It exists for others once it is saved.
    pub fn create(directory: PathBuf, origin: Origin, mut intent: Intent) -> Result<Self> {
        let handle = fs::create_dir(&directory).and_then(|()| File::open(&directory));
        let handle = handle.context(|| format!("cannot create {}", directory.display()))?;
        sys::try_lock(&handle);
        intent.what = escape::shortened(&intent.what, LONGEST_DESCRIPTION);
        let (now, summary) = (clock::now(), Summary::default());
        let meta =
            Meta { version: VERSION, origin, intent, summary, bytes: 0, first_started: now, unsurveyed: Some(now) };
        Ok(Self { directory, handle, meta })
    }

    /// Notes that another command starts in it.
    pub fn go_on(&mut self, next: &Intent) {
        let Meta { intent, unsurveyed, .. } = &mut self.meta;
        intent.what = escape::shortened(&format!("{}; {}", intent.what, next.what), LONGEST_DESCRIPTION);
        intent.time = next.time;
        unsurveyed.get_or_insert(clock::now());
    }

    pub fn upper(&self) -> PathBuf {
        self.directory.join("upper")
    }

    pub fn work(&self) -> PathBuf {
        self.directory.join("work")
    }

    /// Whether it is known to change nothing.
    pub fn is_empty(&self) -> bool {
        self.meta.summary.count == 0 && self.meta.unsurveyed.is_none()
    }

    pub fn id(&self) -> &str {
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

    pub fn save_meta(&self) -> Result<()> {
        self.save(META, serde_json::to_vec(&self.meta))
    }

    fn save(&self, name: &str, json: serde_json::Result<Vec<u8>>) -> Result<()> {
        let (file, draft) = (self.directory.join(name), self.directory.join("draft"));
        let saved = fs::write(&draft, json.expect("plain data")).and_then(|()| fs::rename(&draft, &file));
        saved.context(|| format!("cannot write {}", file.display()))
    }

    /// Opens the staged file for `path` of the workdir.
    pub fn file(&self, path: Option<&Path>) -> Result<File> {
        upper::open(&self.upper(), &self.meta.intent.workdir, path.unwrap_or(Path::new("")))
    }

    /// The plan, made anew if a command has run since. The lock must be held.
    pub fn plan(&mut self, workers: &Workers, caller: &Caller) -> Result<Plan> {
        let known = read(&self.directory.join(PLAN))?.map(|Saved { plan, .. }| plan).unwrap_or_default();
        let Some(started) = self.meta.unsurveyed else { return Ok(known) };
        let workdir = self.meta.intent.workdir.clone();
        let upper = upper::read(&self.upper(), &workdir)?;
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
        let named = effect.shown().into_iter().take(PATHS_IN_REQUEST);
        self.meta.intent.paths = named.map(|entry| entry.path.to_string_lossy().into()).collect();
        (self.meta.summary, self.meta.unsurveyed) = (effect.summary(&workdir), None);
        self.save_meta().map(|()| plan)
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
