//! Reads a stretch of bytes from a file.
//!
//! Invariant: the pieces that `next_offset` leads through add up to the file, byte for byte.

use super::Location;
use super::place::{Link, Place};
use super::scope::{Access, Scope};
use crate::error::Result;
use crate::protocol::Output;
use crate::text::budget::Budget;
use crate::text::diff::lines;
use crate::text::json;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt::Write;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const LARGEST_PICTURE: u64 = 5_000_000;
/// Enough to tell a picture's format.
const SIGNATURE_BYTES: usize = 16;
/// Room for the field names and two numbers.
const FRAME_BYTES: usize = 100;
const UTF16_NOTE: &str = r#","note":"it starts as UTF-16; read-lines gives that as text""#;

/// How bytes become text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Utf8,
    Latin1,
    Base64,
}

impl Encoding {
    /// Charges and returns the longest start of `bytes` that fits, with the number of bytes in it.
    /// `more` says that a character cut off at the end goes on in the file. `None` if it is not UTF-8.
    pub(super) fn take<'a>(self, bytes: &'a [u8], more: bool, budget: &mut Budget) -> Option<(Cow<'a, str>, usize)> {
        let bytes_allowed = bytes.len().min(budget.raw);
        match self {
            Self::Utf8 => {
                let (valid, broken) = match std::str::from_utf8(bytes) {
                    Ok(text) => (text, false),
                    Err(error) => (bytes.utf8_chunks().next()?.valid(), error.error_len().is_some() || !more),
                };
                let mut trial = *budget;
                let text = trial.take_start(valid);
                if broken && text.len() == valid.len() {
                    return None;
                }
                *budget = trial;
                Some((text.into(), text.len()))
            }
            Self::Latin1 => {
                let mut text: String = bytes[..bytes_allowed].iter().copied().map(char::from).collect();
                let mut room = Budget { raw: usize::MAX, ..*budget };
                text.truncate(room.take_start(&text).len());
                let used = text.chars().count();
                *budget = Budget { raw: budget.raw - used, ..room };
                Some((text.into(), used))
            }
            Self::Base64 => {
                let used = bytes_allowed.min(budget.encoded / 4 * 3);
                let text = BASE64_STANDARD.encode(&bytes[..used]);
                *budget = Budget { raw: budget.raw - used, encoded: budget.encoded - text.len() };
                Some((text.into(), used))
            }
        }
    }
}

/// The `file-read` operation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Read {
    pub path: Location,
    pub offset: u64,
    /// With UTF-8, other content comes as a picture or in Base64.
    pub encoding: Encoding,
}

impl Read {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let place = Place::locate(scope, &self.path, Link::Target, Access::Look)?;
        let (file, status) = place.open_file("read", OFlag::O_RDONLY)?;
        let size = status.st_size as u64;
        let read =
            |limit: usize| read_at(&file, size, self.offset, limit).map_err(|error| place.failure("read", error));
        let budget = scope.budget.reserve(FRAME_BYTES);
        let limit = budget.raw.min(budget.encoded).max(SIGNATURE_BYTES) + 1;
        let bytes = read(limit)?;

        let may_be_picture = self.encoding == Encoding::Utf8 && self.offset == 0 && size <= LARGEST_PICTURE;
        if let Some(mime_type) = picture_type(&bytes).filter(|_| may_be_picture) {
            let whole = if bytes.len() < limit { bytes } else { read(size as usize)? };
            return Ok(Output::Image { mime_type: mime_type.into(), data: BASE64_STANDARD.encode(whole) });
        }
        let binary = self.encoding == Encoding::Base64 || (self.encoding == Encoding::Utf8 && bytes.contains(&0));
        let text = if binary { None } else { self.encoding.take(&bytes, bytes.len() == limit, &mut { budget }) };
        // If not even one character fits, bytes still make progress.
        let text = text.filter(|(_, used)| *used > 0 || bytes.is_empty());
        let field = if text.is_some() { "text" } else { "data" };
        let is_wide = text.is_none() && self.encoding == Encoding::Utf8 && self.offset == 0 && lines::is_utf16(&bytes);
        let note = if is_wide { UTF16_NOTE } else { "" };
        let as_data = || Encoding::Base64.take(&bytes, false, &mut budget.reserve(note.len()));
        let (content, used) = text.or_else(as_data).unwrap_or_default();
        let mut piece = format!(r#"{{"{field}":"#);
        json::push_string(&mut piece, &content);
        let _ = write!(piece, r#","size":{size}{note}"#);
        if used < bytes.len() {
            let _ = write!(piece, r#","next_offset":{}"#, self.offset + used as u64);
        }
        Ok(Output::Object(piece + "}"))
    }
}

/// Up to `limit` bytes from `offset`. `size` is only a hint: files grow, and the kernel's own claim to be empty.
pub(super) fn read_at(file: &File, size: u64, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
    let expected = size.saturating_sub(offset).min(limit as u64) as usize;
    let mut bytes = vec![0; limit.min(expected + 1)];
    let mut filled = 0;
    while filled < limit {
        if filled == bytes.len() {
            bytes.resize(limit.min(filled * 2 + 4096), 0);
        }
        let count = file.read_at(&mut bytes[filled..], offset + filled as u64)?;
        filled += count;
        if count == 0 || filled == expected {
            break;
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

/// The formats that models take.
fn picture_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.contains(&0) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
