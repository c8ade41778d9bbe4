//! The directory of the change store: finding, listing and ageing out what it holds.
//!
//! - `NAME.open`, `NAME.log`: segments. The change `NAME-3` is the third record.
//! - `staged/ID/`: a staged change.
//! - `applied/ID`: a link that names the record of an applied one.
//!
//! Invariant: a change past the age limit is neither listed nor found, even while its file is still there.

use super::found::{Found, Held};
use super::segment::{CLOSED, OPEN, Segment};
use super::stage::Staging;
use crate::config::{Dirs, Settings, create_private_dir};
use crate::error::{Context, Result};
use crate::files::Location;
use crate::files::log::{Intent, Phase, Purpose, Record, Summary};
use crate::sandbox::{Guard, Workdir};
use crate::sys::{clock, random};
use crate::text::{escape, hex};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

const DAY_MS: u64 = 24 * 3600 * 1000;
const USUAL_DAYS: u64 = 7;
const USUAL_BYTES: u64 = 1 << 30;
const USUAL_CHANGE_BYTES: u64 = 256 << 20;
const USUAL_STAGED_BYTES: u64 = 10 << 30;
const LARGEST_SEGMENT: u64 = 4 << 20;
const NAME_BYTES: usize = 4;

/// The server that made a change, as far as the owner needs it to make the same sandbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub program: String,
    pub instance: String,
    /// Each as typed and resolved.
    pub workdirs: Vec<(Location, Location)>,
    /// Nothing if it ran without a sandbox.
    pub bwrap: Option<String>,
}

/// Where a change stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// It can be applied or discarded.
    Staged,
    /// A command or a worker is still at it.
    Running,
    /// It can be undone.
    Done,
    Undone,
    /// It was made, and cannot be undone.
    NotKept,
    /// A kill cut it short.
    Interrupted,
}

/// A change in a list.
#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    pub id: String,
    /// In Unix milliseconds.
    pub time: u64,
    pub state: State,
    /// The tool, or the staged commands.
    pub what: String,
    pub instance: String,
    pub user: Option<String>,
    pub workdir: String,
    /// The first few, each as a letter and a path.
    pub files: Vec<String>,
    pub file_count: usize,
    pub note: Option<String>,
}

/// Says whether a change is to be seen.
pub type Filter<'a> = &'a dyn Fn(&Origin, &Intent) -> bool;

/// The directory, with its limits.
#[derive(Debug, Clone)]
pub struct Shelf {
    directory: PathBuf,
    days: u64,
    bytes: u64,
    change_bytes: u64,
    pub(super) staged_bytes: u64,
}

impl Origin {
    /// Its workdir at this resolved path.
    pub fn workdir(&self, path: &Location) -> Option<Workdir> {
        let (typed, resolved) = self.workdirs.iter().find(|(_, resolved)| resolved == path)?;
        Some(Workdir { typed: typed.0.clone(), resolved: resolved.0.clone() })
    }
}

impl State {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["staged", "running", "done", "undone", "not-kept", "interrupted"][self as usize]
    }
}

impl Listed {
    pub(super) fn new(id: String, state: State, origin: &Origin, intent: &Intent, summary: Summary) -> Self {
        let Summary { files, count: file_count, note } = summary;
        let (what, user, workdir) = (intent.what.clone(), intent.user.clone(), intent.workdir.to_string());
        Self {
            id,
            time: intent.time,
            state,
            what,
            instance: origin.instance.clone(),
            user,
            workdir,
            files,
            file_count,
            note,
        }
    }

    /// Drops the names of the files that `guard` hides. They are still counted.
    pub fn withhold(&mut self, guard: &Guard) {
        let workdir = Location::parse(&self.workdir);
        let hides = |shown: &str| guard.hides(&workdir.join(&*Location::parse(shown.trim_end_matches('/'))));
        self.files.retain(|line| {
            let paths = line.get(2..).unwrap_or_default();
            // An arrow may also be part of a name.
            let mut renames = paths.match_indices(" -> ").map(|(at, arrow)| [&paths[..at], &paths[at + arrow.len()..]]);
            !hides(paths) && !renames.any(|sides| sides.into_iter().any(hides))
        });
    }

    /// The first files on one line.
    pub fn files_in_short(&self) -> String {
        let shown: Vec<_> = self.files.iter().map(|line| escape::shortened(line, 120)).collect();
        match self.file_count - shown.len() {
            0 => shown.join(", "),
            count if shown.is_empty() => format!("{count} not shown"),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }
}

/// A name for a segment or a staged change.
pub fn new_name() -> String {
    hex(&random::bytes::<NAME_BYTES>())
}

fn is_name(text: &str) -> bool {
    text.len() == 2 * NAME_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What a directory holds, with each one's size and time in Unix milliseconds, newest first.
pub fn by_age(directory: &Path) -> Vec<(PathBuf, u64, u64)> {
    let describe = |entry: fs::DirEntry| {
        let found = entry.metadata().ok()?;
        Some((entry.path(), found.len(), (found.mtime() * 1000 + found.mtime_nsec() / 1_000_000).max(0) as u64))
    };
    let mut entries: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().filter_map(describe).collect();
    entries.sort_unstable_by_key(|(.., time)| Reverse(*time));
    entries
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension() == Some(ending.as_ref())
}

impl Shelf {
    /// Reads the limits, and opens nothing.
    pub fn new(dirs: &Dirs, settings: &Settings) -> Result<Self> {
        Ok(Self {
            directory: dirs.state.join("changes"),
            days: settings.number("undo_days", 1..=3650)?.unwrap_or(USUAL_DAYS),
            bytes: settings.number("undo_bytes", 0..=1 << 50)?.unwrap_or(USUAL_BYTES),
            change_bytes: settings.number("undo_change_bytes", 0..=1 << 50)?.unwrap_or(USUAL_CHANGE_BYTES),
            staged_bytes: settings.number("staged_bytes", 0..=1 << 50)?.unwrap_or(USUAL_STAGED_BYTES),
        })
    }

    /// The most that one change may take. It leaves room for the rest of its segment, and for others.
    pub fn change_limit(&self) -> u64 {
        self.change_bytes.min(self.bytes / 2)
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn staged(&self) -> PathBuf {
        self.directory.join("staged")
    }

    fn applied(&self) -> PathBuf {
        self.directory.join("applied")
    }

    pub(super) fn segment_bytes(&self) -> u64 {
        if self.bytes == 0 { LARGEST_SEGMENT } else { LARGEST_SEGMENT.min(self.bytes / 8) }
    }

    fn oldest_time(&self) -> u64 {
        (clock::now().as_millis() as u64).saturating_sub(self.days * DAY_MS)
    }

    /// Each segment that a server has, or has left behind.
    pub(super) fn open_segments(&self) -> impl Iterator<Item = Segment> + use<> {
        let paths = fs::read_dir(&self.directory).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| has_ending(path, OPEN)).filter_map(|path| Segment::open(&path).ok())
    }

    /// The newest `limit` changes that pass the filter.
    pub fn list(&self, filter: Filter, limit: usize) -> Vec<Listed> {
        let oldest = self.oldest_time();
        let staged = by_age(&self.staged())
            .into_iter()
            .filter_map(|(path, ..)| self.find_staged(path.file_name()?.to_str()?).ok()?);
        let is_wanted = |found: &Found| found.intent.time >= oldest && filter(&found.origin, &found.intent);
        let mut listed: Vec<_> = staged.filter(is_wanted).map(|found| found.listed).collect();
        for (path, _, modified) in by_age(&self.directory) {
            listed.sort_by_key(|change| Reverse(change.time));
            listed.truncate(limit);
            // The file's clock may lag by a tick.
            if listed.len() == limit && listed.last().is_none_or(|last| last.time > modified + 20) {
                break;
            }
            let Ok(segment) = Segment::open(&path) else { continue };
            let records: Vec<_> = segment.records().collect();
            let wanted = records.iter().enumerate().rev().filter_map(|(index, record)| {
                let intent = record.intent(&segment.file).ok()?;
                let is_wanted = intent.time >= oldest && filter(&segment.origin, &intent);
                is_wanted.then(|| describe(&segment, index + 1, record, &intent))
            });
            listed.extend(wanted.take(limit));
        }
        listed.sort_by_key(|change| Reverse(change.time));
        listed.truncate(limit);
        listed
    }

    /// The change with this ID, if it passes the filter.
    pub fn find(&self, typed: &str, filter: Filter) -> Result<Found> {
        let id = typed.trim().to_ascii_lowercase();
        let found = match self.find_staged(&id)? {
            Some(found) => Some(found),
            None => self.find_recorded(&id)?,
        };
        let found =
            found.filter(|found| found.intent.time >= self.oldest_time() && filter(&found.origin, &found.intent));
        found.ok_or_else(|| {
            error!(
                "There is no change \"{}\". It may have been discarded, or have aged out; `changes` lists them",
                escape::shortened(typed, 40)
            )
        })
    }

    fn find_staged(&self, id: &str) -> Result<Option<Found>> {
        if !is_name(id) || self.applied().join(id).is_symlink() {
            return Ok(None);
        }
        Ok(Staging::open(self.staged().join(id))?.map(|staging| {
            let (origin, intent) = (staging.meta.origin.clone(), staging.meta.intent.clone());
            Found { listed: staging.describe(), origin, intent, held: Held::Staged(Box::new(staging)) }
        }))
    }

    fn find_recorded(&self, id: &str) -> Result<Option<Found>> {
        let alias = is_name(id).then(|| fs::read_link(self.applied().join(id)).ok()).flatten();
        let place = alias.as_deref().and_then(Path::to_str).unwrap_or(id).split_once('-');
        let place = place.and_then(|(name, number)| Some((name, number.parse::<usize>().ok().filter(|it| *it > 0)?)));
        let Some((name, number)) = place.filter(|(name, _)| is_name(name)) else { return Ok(None) };
        let fail = || format!("cannot read the change {id}");
        let segment = match Segment::open(&self.directory.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.context(fail)?,
        };
        let Some(record) = segment.records().nth(number - 1) else { return Ok(None) };
        let intent = record.intent(&segment.file).context(fail)?;
        let (listed, origin) = (describe(&segment, number, &record, &intent), segment.origin.clone());
        Ok(Some(Found { listed, origin, intent, held: Held::Recorded(segment, record) }))
    }

    pub(super) fn mark_undone(&self, id: &str) -> Result<()> {
        let Some(Found { held: Held::Recorded(segment, record), .. }) = self.find_recorded(id)? else { return Ok(()) };
        segment.mark_undone(record).context(|| "cannot write to the change log")
    }

    /// Lets the ID of a staged change stand for the record of its applying, and removes its files.
    pub(super) fn mark_applied(&self, staged: &str, record: &str) -> Result<()> {
        create_private_dir(&self.applied())?;
        match symlink(record, self.applied().join(staged)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => other.context(|| "cannot write to the change store")?,
        }
        Staging::remove(&self.staged().join(staged))
    }

    /// Removes what is past the age limit, and the oldest segments beyond the size limit. What fails stays.
    pub(super) fn prune(&self) {
        let (oldest, mut total) = (self.oldest_time(), 0);
        for (path, size, modified) in by_age(&self.directory) {
            total += size;
            let is_left = || Segment::open(&path).ok().is_none_or(|segment| segment.claim());
            let is_due = match has_ending(&path, CLOSED) {
                true => modified < oldest || total > self.bytes,
                false => has_ending(&path, OPEN) && modified < oldest && is_left(),
            };
            if is_due {
                let _ = fs::remove_file(path);
            }
        }
        for (path, _, modified) in by_age(&self.staged()) {
            Staging::prune(path, modified < oldest);
        }
        by_age(&self.applied())
            .iter()
            .filter(|(.., made)| *made < oldest)
            .for_each(|(path, ..)| _ = fs::remove_file(path));
    }
}

fn describe(segment: &Segment, number: usize, record: &Record, intent: &Intent) -> Listed {
    let summary = record.summary(&segment.file);
    let summary = summary.unwrap_or_else(|error| Summary { note: Some(error.to_string()), ..Summary::default() });
    let state = match record.phase {
        Phase::Open | Phase::Committed => State::Running,
        Phase::Done if summary.note.is_some() || summary.count == 0 => State::NotKept,
        Phase::Done => State::Done,
        Phase::Undone => State::Undone,
        Phase::Interrupted => State::Interrupted,
    };
    let (id, what) = match &intent.purpose {
        Purpose::Apply(id) if matches!(record.phase, Phase::Done | Phase::Undone) => (id.clone(), intent.what.clone()),
        Purpose::Apply(id) => (segment.id(number), format!("apply {id}")),
        Purpose::Undo(id) => (segment.id(number), format!("undo {id}")),
        Purpose::Tool => (segment.id(number), intent.what.clone()),
    };
    Listed { what, ..Listed::new(id, state, &segment.origin, intent, summary) }
}
