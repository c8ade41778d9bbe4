//! What an index needs from the worker: which files may have changed, and their text in bulk.
//!
//! Invariant: a listing has exactly what a walk of `find` would meet, so nothing hidden or ignored is in it.
//! Nothing here changes a file.

mod watch;

pub use watch::Listing;

use super::Location;
use super::place::{Link, Place};
use super::read::read_at;
use super::scope::{Access, Scope};
use crate::config::store::Stamp;
use crate::error::Result;
use crate::protocol::Output;
use crate::text::diff::lines;
use crate::text::utf16;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};

/// A larger file has no text for an index.
pub const LARGEST_INDEXED: usize = 1 << 20;
/// The most that [`Scan::Whole`] reads.
pub const LARGEST_WHOLE: usize = 8 << 20;
/// A batch ends with the file that takes it past this.
const BATCH_BYTES: usize = 2 << 20;

/// The operation.
#[derive(Debug, Serialize, Deserialize)]
pub enum Scan {
    /// A [`Listing`] of what changed since the one with this token. Any other token gets the whole workdir.
    Changes(Option<i64>),
    /// A [`Batch`] with the first of these files, whose paths start at the workdir.
    Texts(Vec<Location>),
    /// A batch with this one file, which must be UTF-8, or an empty one if it does not exist.
    Whole(Location),
}

/// Files in the order asked.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub files: Vec<Loaded>,
}

/// One file.
#[derive(Default, Serialize, Deserialize)]
pub struct Loaded {
    /// As in a listing, or 0 if a further change might not alter that.
    pub stamp: i64,
    /// Empty if it is binary, too large or out of reach.
    pub text: String,
}

impl Scan {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let mut files = Vec::new();
        match self {
            Self::Changes(token) => return watch::changes(scope, *token).map(|listing| Output::object(&listing)),
            Self::Texts(paths) => {
                let mut bytes = 0;
                for path in paths {
                    let loaded = for_index(scope, path).unwrap_or_default();
                    bytes += loaded.text.len();
                    files.push(loaded);
                    if bytes > BATCH_BYTES {
                        break;
                    }
                }
            }
            Self::Whole(path) => files.extend(whole(scope, path)?),
        }
        Ok(Output::object(&Batch { files }))
    }
}

fn for_index(scope: &Scope, path: &Location) -> Option<Loaded> {
    let path = scope.workdir.join(&path.0);
    let place = Place::locate(scope, &path, Link::Itself, Access::Look).ok()?;
    let (file, status) = place.open_file("read", OFlag::O_RDONLY).ok()?;
    // Before the read, so that a write after it falls into a later tick.
    let has_settled = Stamp::from_metadata(&file.metadata().ok()?).is_some_and(|stamp| stamp.has_settled());
    let limit = if status.st_size as usize > LARGEST_INDEXED { 0 } else { LARGEST_INDEXED };
    let text = decode(read_at(&file, status.st_size as u64, 0, limit).ok()?);
    Some(Loaded { stamp: if has_settled { stamp(&status) } else { 0 }, text })
}

fn whole(scope: &Scope, path: &Location) -> Result<Option<Loaded>> {
    let place = Place::locate(scope, path, Link::Target, Access::Look)?;
    if matches!(place.status, Err(Errno::ENOENT | Errno::ENOTDIR)) {
        return Ok(None);
    }
    let (file, status) = place.open_file("read", OFlag::O_RDONLY)?;
    let bytes = read_at(&file, status.st_size as u64, 0, LARGEST_WHOLE + 1);
    let bytes = bytes.map_err(|error| place.failure("read", error))?;
    if bytes.len() > LARGEST_WHOLE {
        return Err(place.refusal("read", &format!("it has more than {LARGEST_WHOLE} bytes; shorten it")));
    }
    if let Some(why) = lines::why_not_utf8(&bytes, 1) {
        return Err(place.refusal("read", &format!("{why}; save it as UTF-8")));
    }
    Ok(Some(Loaded { stamp: 0, text: String::from_utf8_lossy(&bytes).into() }))
}

/// UTF-8, UTF-16 with its mark, or else Latin-1.
fn decode(bytes: Vec<u8>) -> String {
    if let Some(text) = utf16::decode(&bytes) {
        return text;
    }
    if bytes.contains(&0) {
        return String::new();
    }
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut text = String::new();
        for chunk in error.as_bytes().utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().copied().map(char::from));
        }
        text
    })
}

/// Differs after a change of the file, and is never 0.
fn stamp(status: &FileStat) -> i64 {
    let parts = [status.st_size as u64, status.st_ctime as u64, status.st_ctime_nsec as u64];
    let mix = |hash: u64, part: &u64| (hash.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)) ^ part;
    (parts.iter().fold(status.st_ino, mix) << 1 | 1) as i64
}
