//! Chooses the part that is a message's own text, and fetches its start.
//!
//! Invariant: no attachment is fetched, and every part that is not a version of the text is listed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::content::MAX_TEXT_BYTES;
use crate::error::Result;
use crate::programs::imap::mailbox::{Fetched, Open};
use crate::programs::imap::mime::Part;
use crate::text::budget::{Budget, Room};

/// Plain text shorter than this may only stand in for the HTML.
const STUB_CHARS: usize = 120;

/// So may plain text up to this length, if it sends its reader elsewhere.
const REFERRING_STUB_CHARS: usize = 1000;

/// Styles often fill the first 100 KB of a newsletter.
const HTML_START_BYTES: usize = 256 << 10;

/// The most that one byte of text takes as stored: UTF-16 in quoted-printable.
const STORED_PER_BYTE: usize = 8;

/// The start of a message's own text.
#[derive(Default)]
pub struct Body {
    part: Option<Part>,
    text: String,
    is_cut: bool,
    error: Option<String>,
}

impl Body {
    /// Makes its first `length` bytes those of the whole text. Markup that is cut off ends in other words.
    pub fn make_exact(&mut self, mailbox: &mut Open, uid: u32, length: usize) -> Result<()> {
        let is_readable = |part: &&Part| part.size <= Some(MAX_TEXT_BYTES as u64);
        if let Some(part) =
            self.part.as_ref().filter(is_readable).filter(|_| self.is_cut && self.text.len() < 2 * length)
        {
            let stored = mailbox.fetch_range(uid, part, 0, MAX_TEXT_BYTES)?;
            (self.text, self.is_cut) = (part.text(&stored, false), stored.len() == MAX_TEXT_BYTES);
        }
        Ok(())
    }

    fn is_stub(&self) -> bool {
        let (length, lower) = (self.text.trim().chars().count(), self.text.to_lowercase());
        length < STUB_CHARS
            || (length < REFERRING_STUB_CHARS && ["browser", "html"].iter().any(|it| lower.contains(it)))
    }

    /// Adds itself to `object`, with up to `length` bytes of text, so that the whole takes `room` at most.
    pub fn show(self, object: &mut Value, message: &Part, length: usize, room: usize) {
        const KEY_BYTES: usize = 100;
        let number = self.part.as_ref().map(|part| &part.number);
        object["part"] = json!(number);
        object["content_type"] = json!(self.part.as_ref().map(|part| &part.content_type));
        if let Some(error) = self.error {
            object["error"] = error.into();
        }
        let left = |object: &Value| room.saturating_sub(object.to_string().len() + KEY_BYTES);
        let others = others(message, number);
        let listed = Room(left(object) / 2).fill(others.iter().map(|part| part.summary()));
        if listed.len() < others.len() {
            object["unlisted_attachments"] = (others.len() - listed.len()).into();
        }
        if !listed.is_empty() {
            object["attachments"] = listed.into();
        }
        let text = Budget { raw: length, encoded: left(object) }.take_start(&self.text);
        object["truncated"] = (self.is_cut || text.len() < self.text.len()).into();
        object["text"] = text.into();
    }
}

/// The parts of `message` that are neither the one `shown` nor another version of it.
fn others<'a>(message: &'a Part, shown: Option<&String>) -> Vec<&'a Part> {
    let versions = [own_text(message, false), own_text(message, true)].map(|part| part.map(|part| &part.number));
    let adds_nothing = |part: &Part, shown: &String| {
        part.number == *shown || part.size == Some(0) || message.has_as_alternatives([&part.number, shown])
    };
    let is_version =
        |part: &Part| versions.contains(&Some(&part.number)) && shown.is_some_and(|shown| adds_nothing(part, shown));
    message.leaves().into_iter().filter(|part| !is_version(part)).collect()
}

/// The first part that is a message's own text, as HTML or plain.
fn own_text(message: &Part, as_html: bool) -> Option<&Part> {
    message.leaves().into_iter().find(|part| !part.is_attachment() && part.is_html() == as_html)
}

/// For each message, at least `length` bytes of its best text.
pub fn bodies(mailbox: &mut Open, messages: &BTreeMap<u32, Part>, length: usize) -> Result<BTreeMap<u32, Body>> {
    let mut bodies: BTreeMap<_, _> = messages.keys().map(|uid| (*uid, Body::default())).collect();
    let plain_bytes = length.max(REFERRING_STUB_CHARS) * STORED_PER_BYTE;
    let mut read = |as_html: bool, is_wanted: fn(&Part, &Body) -> bool| {
        let wanted = messages.iter().filter(|(uid, message)| is_wanted(message, &bodies[*uid]));
        let candidates = wanted.filter_map(|(uid, message)| Some((*uid, own_text(message, as_html)?))).collect();
        improve(mailbox, &mut bodies, candidates, if as_html { plain_bytes.max(HTML_START_BYTES) } else { plain_bytes })
    };
    read(false, |message, _| !message.starts_with_html())?;
    read(true, |_, body| body.is_stub())?;
    read(false, |message, body| message.starts_with_html() && body.text.trim().is_empty())?;
    // A server that finds no boundary makes up one empty part.
    let is_broken = |it: &Part| it.is_multipart() && matches!(it.leaves()[..], [] | [Part { size: Some(0), .. }]);
    let whole_body = Part::whole_body();
    let broken =
        messages.iter().filter(|(_, message)| is_broken(message)).map(|(uid, _)| (*uid, &whole_body)).collect();
    improve(mailbox, &mut bodies, broken, plain_bytes)?;
    Ok(bodies)
}

/// Fetches the start of each candidate, with one command for each part number, and keeps the longer text.
fn improve(
    mailbox: &mut Open,
    bodies: &mut BTreeMap<u32, Body>,
    mut candidates: Vec<(u32, &Part)>,
    stored_bytes: usize,
) -> Result<()> {
    candidates.sort_by_key(|(_, part)| (&part.number, part.is_binary()));
    for group in
        candidates.chunk_by(|(_, one), (_, other)| (&one.number, one.is_binary()) == (&other.number, other.is_binary()))
    {
        let uids: Vec<_> = group.iter().map(|(uid, _)| *uid).collect();
        let fetched = match mailbox.fetch(&uids, &format!("{}<0.{stored_bytes}>", mailbox.content_of(group[0].1))) {
            Err(error) if !mailbox.connection.is_in_step() => return Err(error),
            fetched => fetched,
        };
        for (uid, part) in group {
            let body = bodies.entry(*uid).or_default();
            let stored = fetched.as_ref().map(|all| all.get(uid).map(Fetched::section).unwrap_or_default());
            match stored.map(|stored| (part.text(stored, false), stored.len())) {
                Ok((text, size)) if body.part.is_none() || text.trim().len() > body.text.trim().len() => {
                    *body = Body { part: Some((*part).clone()), text, is_cut: size >= stored_bytes, error: None };
                }
                Ok(_) => {}
                Err(error) => body.error = Some(error.to_string()),
            }
        }
    }
    Ok(())
}
