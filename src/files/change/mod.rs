//! Changes the content of one file: by writing, appending, editing or patching.
//!
//! Invariant: the new content is worked out before anything is touched, by the same code for a preview
//! and for the commit. Changes to one file take turns, across workers and servers.

mod draft;
mod install;

pub(super) use install::{release_replaced, take_after, version};

use super::journal::Journal;
use super::log::{self, Recorder};
use super::place::{Link, Place};
use super::read::read_at;
use super::scope::{Access, Scope};
use super::{Location, diff};
use crate::error::Result;
use crate::protocol::Output;
use crate::text::budget::Budget;
use crate::text::edit::{self, Edit};
use crate::text::patch::Patch;
use crate::text::{hex, utf16};
use install::Installer;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

/// A file is held in memory to be edited, patched or previewed.
pub(super) const LARGEST_LOADED: usize = 64 << 20;
/// Room for the field names and the note on a cut diff.
const FRAME_BYTES: usize = 350;

/// A change of content.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: Location,
    pub how: How,
    /// The content or the diff. It travels beside the JSON.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// From a preview: the change fails unless the file is still like that.
    pub expected: Option<Fingerprint>,
}

/// How the new content comes about.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum How {
    Write,
    Append,
    Edit(Vec<Edit>),
    /// A diff that came as text is UTF-8, whatever the file is. One in Base64 is the bytes that are meant.
    Patch {
        is_text: bool,
    },
}

/// Stands for where a file really is and what it holds, or for its absence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a change would do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Preview {
    /// It quotes the old content, so it is for local prompts only.
    pub diff: String,
    pub fingerprint: Fingerprint,
    /// Why the change could not be undone, if so.
    pub obstacle: Option<String>,
}

/// The file as it is before the change.
struct Old {
    file: File,
    status: FileStat,
    /// Loaded only where it is needed.
    content: Option<Vec<u8>>,
}

#[derive(Serialize)]
struct Changed {
    bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(flatten)]
    receipt: log::Receipt,
}

impl Change {
    pub(super) fn preview(&self, scope: &Scope, limit: u64) -> Result<Preview> {
        // A preview is made without the grants of the change, so what they decide is checked at the commit.
        let place = Place::locate(scope, &self.path, Link::Target, Access::Look)?;
        let mut old = self.open(&place, OFlag::O_RDONLY)?;
        if let Some(old) = &mut old {
            self.load(&place, old, true)?;
        }
        let new = self.compute(&place, old.as_ref())?;
        let heading = match &old {
            Some(Old { status, content: None, .. }) => {
                let fate = if matches!(self.how, How::Append) { "stay before these lines" } else { "are replaced" };
                format!("[The file's {} bytes {fate}.]\n", status.st_size)
            }
            _ => String::new(),
        };
        let diff = heading + &bounded_diff(content_of(old.as_ref()), &new, scope.budget);
        let obstacle = self.obstacle(old.as_ref(), &new, limit);
        Ok(Preview { diff, fingerprint: fingerprint(&place, old.as_ref()), obstacle })
    }

    pub(super) fn commit(&self, scope: &Scope, recorder: &mut Recorder) -> Result<Output> {
        loop {
            if let Some(changed) = self.attempt(scope, recorder)? {
                return Ok(Output::object(&changed));
            }
            recorder.reset();
            scope.carry_on()?;
        }
    }

    /// `None` if another change got there first. Nothing has then been done.
    fn attempt(&self, scope: &Scope, recorder: &mut Recorder) -> Result<Option<Changed>> {
        let place = Place::locate(scope, &self.path, Link::Target, Access::Change)?;
        let fail = |error: io::Error| place.failure(self.verb(), error);
        let appends = matches!(self.how, How::Append);
        let mut old = self.open(&place, if appends { OFlag::O_WRONLY | OFlag::O_APPEND } else { OFlag::O_RDONLY })?;
        if let Some(old) = &mut old {
            let Some(status) = place.take_turn(self.verb(), &old.file)? else { return Ok(None) };
            old.status = status;
            place.check_single_link(self.verb(), &status)?;
            self.load(&place, old, self.expected.is_some())?;
        }
        if self.expected.as_ref().is_some_and(|expected| *expected != fingerprint(&place, old.as_ref())) {
            return Err(
                place.refusal(self.verb(), "it changed after the user saw the preview; read it again and resend")
            );
        }
        let new = self.compute(&place, old.as_ref())?;
        let diff = matches!(self.how, How::Edit(_)).then(|| bounded_diff(content_of(old.as_ref()), &new, scope.budget));
        scope.carry_on()?;
        recorder.give_up(self.obstacle(old.as_ref(), &new, recorder.limit()));
        let receipt = match old {
            Some(old) if old.content.as_deref() == Some(&new) || (appends && new.is_empty()) => Default::default(),
            Some(old) => {
                let installer = Installer { place: &place, content: &new, recorder };
                if appends { installer.append(&old) } else { installer.replace(old) }.map_err(fail)?
            }
            None => {
                let mut journal = Journal::new(scope, recorder);
                let place = journal.make_parents(place.clone(), self.verb())?;
                let installer = Installer { place: &place, content: &new, recorder: journal.recorder };
                match installer.create() {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
                    other => other.map_err(fail).inspect(|_| journal.keep())?,
                }
            }
        };
        Ok(Some(Changed { bytes: new.len(), diff, receipt }))
    }

    fn obstacle(&self, old: Option<&Old>, new: &[u8], limit: u64) -> Option<String> {
        let size = old.map_or(0, |old| old.status.st_size as u64);
        let (replaced, shared) = if matches!(self.how, How::Append) { (0, size) } else { (size, 0) };
        log::obstacle(replaced + new.len() as u64, limit).or_else(|| log::obstacle_to_checking(shared))
    }

    fn verb(&self) -> &'static str {
        match self.how {
            How::Write | How::Append => "write",
            How::Edit(_) => "edit",
            How::Patch { .. } => "patch",
        }
    }

    fn open(&self, place: &Place, flags: OFlag) -> Result<Option<Old>> {
        if place.status.err() == Some(Errno::ENOENT) && !matches!(self.how, How::Edit(_)) {
            return Ok(None);
        }
        let (file, status) = place.open_file(self.verb(), flags)?;
        Ok(Some(Old { file, status, content: None }))
    }

    fn load(&self, place: &Place, old: &mut Old, previewed: bool) -> Result<()> {
        let size = old.status.st_size as u64;
        let fits = size <= LARGEST_LOADED as u64;
        match self.how {
            How::Append => return Ok(()),
            How::Write if !(previewed && fits) => return Ok(()),
            _ if !fits => {
                let reason = format!("it has {size} bytes, and the limit is {LARGEST_LOADED}; change it with exec");
                return Err(place.refusal(self.verb(), &reason));
            }
            _ => {}
        }
        let content = read_at(&old.file, size, 0, LARGEST_LOADED).map_err(|error| place.failure(self.verb(), error))?;
        old.content = Some(content);
        Ok(())
    }

    /// The new content, or for an append its new part.
    fn compute(&self, place: &Place, old: Option<&Old>) -> Result<Cow<'_, [u8]>> {
        let computed = match &self.how {
            How::Write | How::Append => return Ok(self.bytes.as_slice().into()),
            How::Edit(edits) => utf16::through_utf8(content_of(old), &|old| edit::apply(old, edits, LARGEST_LOADED)),
            How::Patch { is_text: true } => utf16::through_utf8(content_of(old), &|old| {
                let patch = Patch::parse(&self.bytes)?;
                patch.check_encoding(old)?;
                patch.apply(old)
            }),
            How::Patch { is_text: false } => Patch::parse(&self.bytes).and_then(|patch| patch.apply(content_of(old))),
        };
        computed.map(Cow::from).map_err(|error| match old {
            Some(_) => place.refusal(self.verb(), &format!("{error}. The file is as it was.")),
            None => place.failure(self.verb(), Errno::ENOENT),
        })
    }
}

fn content_of(old: Option<&Old>) -> &[u8] {
    old.and_then(|old| old.content.as_deref()).unwrap_or_default()
}

fn fingerprint(place: &Place, old: Option<&Old>) -> Fingerprint {
    let mut hash = Sha256::new_with_prefix(place.real.as_os_str().as_bytes());
    match old {
        None => hash.update(b"\0missing"),
        Some(Old { content: Some(content), .. }) => hash = hash.chain_update(b"\0content").chain_update(content),
        Some(Old { status, .. }) => hash.update(format!("\0status{:?}", install::version(status))),
    }
    Fingerprint(hex(&hash.finalize()))
}

fn bounded_diff(old: &[u8], new: &[u8], budget: Budget) -> String {
    let mut diff = diff::of_bytes(old, new);
    let fitting = budget.reserve(FRAME_BYTES).take_start(&diff);
    if fitting.len() < diff.len() {
        let kept = fitting.rfind('\n').map_or(0, |at| at + 1);
        let note = format!("[{} more bytes of diff are not shown; the change includes them]\n", diff.len() - kept);
        diff.replace_range(kept.., &note);
    }
    diff
}
