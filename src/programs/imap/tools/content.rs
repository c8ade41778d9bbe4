//! The tools `part` and `raw`: the decoded content of a part or a message, a piece at a time.
//!
//! Invariant: offsets count decoded bytes, and reading all pieces in order costs no more than a few times the whole.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::reading::structure;
use super::{FRAME_BYTES, READS, UNTRUSTED, Uid};
use crate::error::Result;
use crate::programs::imap::Mail;
use crate::programs::imap::mailbox::{Name, Open};
use crate::programs::imap::mime::{Part, Transfer};
use crate::protocol::Output;
use crate::server::{Between, Call, Run, tool};
use crate::sys::lock;
use crate::text::budget::Budget;
use crate::text::escape;

/// Text is decoded whole, since its charset and its markup depend on all of it.
const MAX_TEXT_BYTES: usize = 16 << 20;

const SMALLEST_FETCH: usize = 16 << 10;
const LARGEST_FETCH: usize = 4 << 20;

type MaxBytes = Option<Between<1, 262_144>>;

tool! {
    /// Read one MIME part, such as an attachment, with its transfer encoding undone.
    "part" (READS) => pub struct ReadPart {
        mailbox: Name,
        uidvalidity: String,
        uid: Uid,
        /// Its number from message or previews, such as "1.2".
        part: String,
        /// Return text in place of data_base64. HTML becomes plain text.
        decode_text: bool = false,
        /// With decode_text, keep the markup.
        keep_html: bool = false,
        /// next_offset of a cut result.
        offset: Between<0> = 0,
        max_bytes: MaxBytes,
    }
}

tool! {
    /// Read a whole message as it is stored, headers included.
    "raw" (READS) => pub struct Raw {
        mailbox: Name,
        uidvalidity: String,
        uid: Uid,
        /// Return text in place of data_base64.
        decode_text: bool = false,
        /// next_offset of a cut result.
        offset: Between<0> = 0,
        max_bytes: MaxBytes,
    }
}

impl Run<Mail> for Raw {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let Self { mailbox, uidvalidity, uid, decode_text, offset, max_bytes } = self;
        let part = String::new();
        ReadPart { mailbox, uidvalidity, uid, part, decode_text, keep_html: false, offset, max_bytes }.run(mail, call)
    }
}

/// How far the last part was decoded, so that its next piece need not start over.
#[derive(Clone)]
pub struct Bookmark {
    subject: Subject,
    progress: Progress,
}

#[derive(Clone, PartialEq, Eq)]
struct Subject {
    account: (String, String),
    mailbox: Name,
    uidvalidity: u32,
    uid: u32,
    part: String,
    keep_html: bool,
}

#[derive(Clone)]
enum Progress {
    Text(Arc<str>),
    Bytes(Position),
}

/// The same place in a part, as stored and as decoded.
#[derive(Clone, Copy, Default)]
struct Position {
    stored: usize,
    decoded: usize,
}

impl Run<Mail> for ReadPart {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let (uid, offset) = (self.uid.0 as u32, self.offset.0 as usize);
        mail.read(call, &self.mailbox, Some(&self.uidvalidity), |mailbox| {
            let part = self.find(mailbox)?;
            let (uidvalidity, account) = (mailbox.uidvalidity, mail.account()?);
            let subject = Subject {
                account: (account.host.clone(), account.user.clone()),
                mailbox: self.mailbox.clone(),
                uidvalidity,
                uid,
                part: self.part.clone(),
                keep_html: self.keep_html,
            };
            let earlier = lock(&mail.memory.bookmark).clone().filter(|mark| mark.subject == subject);
            let mut result = json!({"uid": uid, "uidvalidity": uidvalidity, "part": self.part, "untrusted": UNTRUSTED});
            result["content_type"] = part.content_type.as_str().into();
            if let Some(name) = part.name() {
                result["name"] = name.into();
            }
            let budget =
                call.budget(self.max_bytes.map(|bytes| bytes.0)).reserve(FRAME_BYTES + result.to_string().len());
            let (next_offset, progress) = match (self.decode_text, earlier.map(|mark| mark.progress)) {
                (true, Some(Progress::Text(text))) => show_text(&mut result, text, offset, budget)?,
                (true, _) => show_text(&mut result, self.text(mailbox, &part)?.into(), offset, budget)?,
                (false, earlier) => {
                    let start = match earlier {
                        Some(Progress::Bytes(position)) if position.decoded <= offset => position,
                        _ => Position::default(),
                    };
                    let length = budget.raw.min(budget.encoded / 4 * 3).max(1);
                    let (mut bytes, position) = read_bytes(mailbox, uid, &part, start, offset, length + 1)?;
                    let next_offset = (bytes.len() > length).then_some(offset + length);
                    bytes.truncate(length);
                    result["data_base64"] = STANDARD.encode(bytes).into();
                    (next_offset, Progress::Bytes(position))
                }
            };
            result["truncated"] = next_offset.is_some().into();
            if let Some(next_offset) = next_offset {
                result["next_offset"] = next_offset.into();
                *lock(&mail.memory.bookmark) = Some(Bookmark { subject, progress });
            }
            Ok(Output::object(&result))
        })
    }
}

impl ReadPart {
    fn find(&self, mailbox: &mut Open) -> Result<Part> {
        let uid = self.uid.0 as u32;
        if self.part.is_empty() {
            return Ok(Part::whole_message());
        }
        if self.part == Part::whole_body().number {
            return Ok(Part::whole_body());
        }
        let message = structure(&mailbox.fetch_one(uid, "BODYSTRUCTURE")?)?;
        message.find(&self.part).cloned().ok_or_else(|| {
            let numbers: Vec<_> = message.leaves().into_iter().take(20).map(|part| &*part.number).collect();
            error!("message {uid} has no part {}; it has {}", escape::shortened(&self.part, 40), numbers.join(", "))
        })
    }

    fn text(&self, mailbox: &mut Open, part: &Part) -> Result<String> {
        let as_bytes = "leave out decode_text to get its bytes";
        if !part.is_text() {
            bail!("part {} is {}, not text; {as_bytes}", part.number, escape::shortened(&part.content_type, 80));
        }
        let too_large =
            || error!("it is larger than the {} MiB that are read as text; {as_bytes}", MAX_TEXT_BYTES >> 20);
        if part.size > Some(MAX_TEXT_BYTES as u64) {
            return Err(too_large());
        }
        let stored = mailbox.fetch_range(self.uid.0 as u32, part, 0, MAX_TEXT_BYTES + 1)?;
        if stored.len() > MAX_TEXT_BYTES { Err(too_large()) } else { Ok(part.text(&stored, self.keep_html)) }
    }
}

fn show_text(
    result: &mut Value,
    text: Arc<str>,
    offset: usize,
    mut budget: Budget,
) -> Result<(Option<usize>, Progress)> {
    let Some(rest) = text.get(offset..) else {
        bail!("offset {offset} is inside a character or beyond the text's {} bytes; use a next_offset", text.len());
    };
    let first = rest.chars().next().map_or(0, char::len_utf8);
    let end = offset + budget.take_start(rest).len().max(first);
    result["size"] = text.len().into();
    result["text"] = text[offset..end].into();
    Ok(((end < text.len()).then_some(end), Progress::Text(text)))
}

/// Up to `length` decoded bytes from `offset`, and a position from which the next ones can be reached.
fn read_bytes(
    mailbox: &mut Open,
    uid: u32,
    part: &Part,
    mut at: Position,
    offset: usize,
    length: usize,
) -> Result<(Vec<u8>, Position)> {
    if part.transfer() == Transfer::Identity {
        return Ok((mailbox.fetch_range(uid, part, offset.min(u32::MAX as usize), length)?, at));
    }
    let mut bytes = Vec::new();
    loop {
        // Base64 with its line ends takes less than one and a half times the bytes.
        let size = ((offset + length - at.decoded) * 3 / 2).clamp(SMALLEST_FETCH, LARGEST_FETCH);
        let stored = mailbox.fetch_range(uid, part, at.stored, size)?;
        let is_last = stored.len() < size;
        let (decoded, used) = part.transfer().decode(&stored, is_last);
        let wanted = decoded.iter().skip(offset.saturating_sub(at.decoded)).take(length - bytes.len());
        bytes.extend(wanted);
        if is_last || bytes.len() == length {
            // The longest start of this piece that decodes to no more than what was returned.
            let returned = (offset + length - 1).saturating_sub(at.decoded);
            let (decoded, used) = part.transfer().decode(&stored[..returned.min(stored.len())], false);
            return Ok((bytes, Position { stored: at.stored + used, decoded: at.decoded + decoded.len() }));
        }
        if used == 0 {
            bail!("the part is too damaged to decode; raw shows it as it is stored");
        }
        at = Position { stored: at.stored + used, decoded: at.decoded + decoded.len() };
    }
}
