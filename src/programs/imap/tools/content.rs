//! The tools `part` and `raw`: the decoded content of a part or a message, a piece at a time.
//!
//! Invariant: offsets count decoded bytes, and reading all pieces in order costs no more than a few times the whole.

use std::collections::VecDeque;
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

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
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// How many parts can be read side by side at no extra cost.
const MAX_BOOKMARKS: usize = 4;

/// For a piece that is at hand already.
const PROBE_FETCH: usize = 1;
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

/// The parts that are being read, oldest first, so that a next piece need not start over.
#[derive(Default)]
pub struct Bookmarks(Mutex<VecDeque<(Subject, Part, Content)>>);

/// It names the same content for ever (RFC 9051, section 2.3.1.1).
#[derive(PartialEq, Eq)]
struct Subject {
    account: (String, u16, String),
    mailbox: Name,
    uidvalidity: u32,
    uid: u32,
    part: String,
    decode_text: bool,
    keep_html: bool,
}

enum Content {
    Text(String),
    Bytes(Window),
}

/// The bytes of a part that were last decoded.
#[derive(Default)]
struct Window {
    /// The offset of the first one.
    start: usize,
    bytes: Vec<u8>,
    /// Where the stored bytes that follow them start.
    next_stored: usize,
}

impl Bookmarks {
    fn take(&self, subject: &Subject) -> Option<(Part, Content)> {
        let mut all = lock(&self.0);
        let index = all.iter().position(|(other, ..)| other == subject)?;
        all.remove(index).map(|(_, part, content)| (part, content))
    }

    fn put(&self, subject: Subject, part: Part, content: Content) {
        let mut all = lock(&self.0);
        if all.len() == MAX_BOOKMARKS {
            all.pop_front();
        }
        all.push_back((subject, part, content));
    }
}

impl Run<Mail> for ReadPart {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let (uid, offset) = (self.uid.0 as u32, self.offset.0 as usize);
        mail.read(call, &self.mailbox, Some(&self.uidvalidity), |mailbox| {
            let (uidvalidity, account) = (mailbox.uidvalidity, mail.account()?);
            let subject = Subject {
                account: (account.host.clone(), account.port, account.user.clone()),
                mailbox: self.mailbox.clone(),
                uidvalidity,
                uid,
                part: self.part.clone(),
                decode_text: self.decode_text,
                keep_html: self.keep_html,
            };
            let (part, mut content) = match mail.memory.bookmarks.take(&subject) {
                // A message that has left the mailbox must not be served from memory.
                Some(mark @ (_, Content::Text(_))) => mailbox.fetch_one(uid, "FLAGS").map(|_| mark)?,
                Some(mark) => mark,
                None => self.begin(mailbox)?,
            };
            let mut result = json!({"uid": uid, "uidvalidity": uidvalidity, "part": self.part, "untrusted": UNTRUSTED});
            result["content_type"] = part.content_type.as_str().into();
            if let Some(name) = part.name() {
                result["name"] = name.into();
            }
            let budget =
                call.budget(self.max_bytes.map(|bytes| bytes.0)).reserve(FRAME_BYTES + result.to_string().len());
            let next_offset = match &mut content {
                Content::Text(text) => show_text(&mut result, text, offset, budget)?,
                Content::Bytes(window) => {
                    let length = budget.base64_page();
                    let bytes = window.move_to(mailbox, uid, &part, offset, length + 1)?;
                    result["data_base64"] = STANDARD.encode(&bytes[..length.min(bytes.len())]).into();
                    (bytes.len() > length).then_some(offset + length)
                }
            };
            result["truncated"] = next_offset.is_some().into();
            if let Some(next_offset) = next_offset {
                result["next_offset"] = next_offset.into();
                mail.memory.bookmarks.put(subject, part, content);
            }
            Ok(Output::object(&result))
        })
    }
}

impl ReadPart {
    fn begin(&self, mailbox: &mut Open) -> Result<(Part, Content)> {
        let part = self.find(mailbox)?;
        let content = if self.decode_text {
            Content::Text(self.text(mailbox, &part)?)
        } else {
            Content::Bytes(Window::default())
        };
        Ok((part, content))
    }

    fn find(&self, mailbox: &mut Open) -> Result<Part> {
        let uid = self.uid.0 as u32;
        if self.part.is_empty() {
            return Ok(Part::whole_message());
        }
        if self.part == Part::whole_body().number {
            return Ok(Part::whole_body());
        }
        let message = mailbox.fetch_one(uid, "BODYSTRUCTURE")?.structure()?;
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

/// Returns the next offset.
fn show_text(result: &mut Value, text: &str, offset: usize, budget: Budget) -> Result<Option<usize>> {
    let Some(rest) = text.get(offset..) else {
        bail!("offset {offset} is inside a character or beyond the text's {} bytes; use a next_offset", text.len());
    };
    let shown = budget.page_of(rest);
    (result["size"], result["text"]) = (text.len().into(), shown.into());
    Ok((shown.len() < rest.len()).then_some(offset + shown.len()))
}

impl Window {
    /// The decoded bytes from `offset`: at least `length`, unless the part ends. It always asks the server, which
    /// shows that the message is still there.
    fn move_to(&mut self, mailbox: &mut Open, uid: u32, part: &Part, offset: usize, length: usize) -> Result<&[u8]> {
        if part.transfer() == Transfer::Identity {
            self.bytes = mailbox.fetch_range(uid, part, offset.min(u32::MAX as usize), length)?;
            return Ok(&self.bytes);
        }
        if offset < self.start {
            *self = Self::default();
        }
        loop {
            // Base64 with its line ends takes less than one and a half times the bytes.
            let missing = (offset + length).saturating_sub(self.start + self.bytes.len());
            let size = if missing == 0 { PROBE_FETCH } else { (missing * 3 / 2).clamp(SMALLEST_FETCH, LARGEST_FETCH) };
            let stored = mailbox.fetch_range(uid, part, self.next_stored, size)?;
            let is_last = stored.len() < size;
            let (decoded, used) = part.transfer().decode(&stored, is_last);
            self.bytes.extend(decoded);
            self.next_stored += used;
            self.start += self.bytes.drain(..self.bytes.len().min(offset - self.start)).len();
            if is_last || self.bytes.len() >= length {
                return Ok(&self.bytes);
            }
            if used == 0 {
                bail!("the part is too damaged to decode; raw shows it as it is stored");
            }
        }
    }
}
