//! The directory of the change store: finding, listing and ageing out what it holds.
//!
//! - `NAME.open`, `NAME.log`: segments. The change `NAME-3` is the third record.
//! - `staged/ID/`: a staged change.
//! - `applied/ID`: a link that names the record of an applied one.
//!
//! Invariant: a change past the age limit is neither listed nor found, even while its file is still there.

use super::found::{Found, Held};
use super::segment::{CLOSED, OPEN, Segment};
use super::staging::Staging;
use super::{Listed, Origin, Viewer};
use crate::config::{Dirs, Settings, create_private_dir};
use crate::error::{Context, Result};
use crate::files::log::Intent;
use crate::sys::random;
use crate::text::{escape, hex};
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

/// The directory, with its limits.
#[derive(Debug, Clone)]
pub struct Shelf {
    directory: PathBuf,
    days: u64,
    bytes: u64,
    change_bytes: u64,
    pub(super) staged_bytes: u64,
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
        Intent::now().saturating_sub(self.days * DAY_MS)
    }

    /// Each segment that a server has, or has left behind.
    pub(super) fn open_segments(&self) -> impl Iterator<Item = Segment> + use<> {
        let paths = fs::read_dir(&self.directory).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| has_ending(path, OPEN)).filter_map(|path| Segment::open(&path).ok())
    }

    /// The newest `limit` changes that `viewer` sees.
    pub(super) fn list(&self, viewer: Viewer, limit: usize) -> Vec<Listed> {
        let oldest = self.oldest_time();
        let is_wanted = |origin: &Origin, intent: &Intent| intent.time >= oldest && viewer.sees(origin, intent);
        let staged = by_age(&self.staged())
            .into_iter()
            .filter_map(|(path, ..)| self.find_staged(path.file_name()?.to_str()?).ok()?);
        let mut listed: Vec<_> = staged.filter(|it| is_wanted(&it.origin, &it.intent)).map(|it| it.listed).collect();
        listed.sort_by_key(|change| Reverse(change.time));
        listed.truncate(limit);
        for (path, _, modified) in by_age(&self.directory) {
            let room_at = |time: u64| limit - listed.partition_point(|change| change.time > time);
            // The file's clock may lag by a tick.
            if room_at(modified + 20) == 0 {
                break;
            }
            let Some(segment) = Segment::open(&path).ok().filter(|it| viewer.knows(&it.origin)) else { continue };
            let records: Vec<_> = segment.records().collect();
            let mut more = Vec::new();
            for (index, record) in records.iter().enumerate().rev() {
                let Ok(intent) = record.intent(&segment.file) else { continue };
                if more.len() >= room_at(intent.time) {
                    break;
                }
                if is_wanted(&segment.origin, &intent) {
                    more.push(Listed::of_record(&segment, index + 1, record, &intent));
                }
            }
            listed.append(&mut more);
            listed.sort_by_key(|change| Reverse(change.time));
            listed.truncate(limit);
        }
        listed
    }

    /// The change with this ID, if `viewer` sees it.
    pub(super) fn find(&self, viewer: Viewer, typed: &str) -> Result<Found> {
        let id = typed.trim().to_ascii_lowercase();
        let found = match self.find_staged(&id)? {
            Some(found) => Some(found),
            None => self.find_recorded(&id)?,
        };
        let found =
            found.filter(|found| found.intent.time >= self.oldest_time() && viewer.sees(&found.origin, &found.intent));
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
        let (listed, origin) = (Listed::of_record(&segment, number, &record, &intent), segment.origin.clone());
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
