//! Reads a response's body and makes of it what the caller asked for.
//!
//! Invariant: limits count decompressed bytes and apply while they arrive. Whatever stops a download, what came
//! before is kept and the reason is stated.

use std::io::{self, Read};
use std::time::Instant;

use encoding_rs::{Decoder, Encoding, UTF_8};

use super::filter::{Filter, MAX_LINE_BYTES};
use super::media::Media;
use super::request::Format;
use crate::error::{Error, Result};
use crate::text::{charset, escape, html};

const BLOCK_BYTES: usize = 64 * 1024;

/// Decoding and substitution may make a body this many times larger.
const MAX_GROWTH: usize = 4;

/// A body as the caller gets it.
pub enum Content {
    Text(String),
    Binary(Vec<u8>),
}

impl Content {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
        }
    }
}

/// Why a body was not read to its end.
pub enum Stop {
    /// No more is kept.
    Full,
    Broken(Error),
}

pub struct Downloaded {
    pub content: Content,
    /// How many bytes of the body were read.
    pub read: u64,
    pub stop: Option<Stop>,
    pub notes: Vec<String>,
}

/// How to read one body.
pub struct Download<'a> {
    pub media: &'a Media,
    pub format: Format,
    pub filter: &'a Filter,
    pub max_kept_bytes: usize,
    pub max_read_bytes: u64,
    pub deadline: Instant,
    /// The size of the first page, and what to call once more than that is at hand.
    pub first_page: (usize, &'a dyn Fn()),
}

impl Download<'_> {
    pub fn run(&self, body: io::Result<Box<dyn Read + '_>>) -> Result<Downloaded> {
        let mut source = Source { body: Box::new(io::empty()), read: 0, stop: None, has_ended: false, plan: self };
        match body {
            Ok(body) => source.body = body,
            Err(cause) => source.end(Some(broken(cause))),
        }
        let (mut bytes, mut notes) = (Vec::new(), Vec::new());
        let content = match self.streamed_encoding(&mut source, &mut bytes) {
            Some(encoding) => Content::Text(self.select_lines(&mut source, bytes, encoding, &mut notes)),
            None => self.whole(&mut source, bytes, &mut notes)?,
        };
        let content = match content {
            Content::Text(text) => {
                let deadline = self.deadline.max(Instant::now() + super::MIN_WAIT);
                Content::Text(self.filter.substitute(text, MAX_GROWTH * self.max_kept_bytes, deadline)?)
            }
            binary => binary,
        };
        Ok(Downloaded { content, read: source.read, stop: source.stop, notes })
    }

    /// Reads the first block if lines are to be selected, and says whether the rest can be filtered as it arrives.
    fn streamed_encoding(&self, source: &mut Source, start: &mut Vec<u8>) -> Option<&'static Encoding> {
        if !self.filter.selects() {
            return None;
        }
        source.fill(start, BLOCK_BYTES);
        let is_rendered = self.format == Format::Text && self.media.is_html(start);
        self.media.encoding(start, source.is_complete()).filter(|_| !is_rendered)
    }

    fn whole(&self, source: &mut Source, mut bytes: Vec<u8>, notes: &mut Vec<String>) -> Result<Content> {
        let (page_bytes, page_is_full) = self.first_page;
        if self.format != Format::Text && !self.filter.substitutes() {
            source.fill(&mut bytes, page_bytes + 1);
            if !source.has_ended {
                page_is_full();
            }
        }
        source.fill(&mut bytes, self.max_kept_bytes + 1);
        if bytes.len() > self.max_kept_bytes {
            bytes.truncate(self.max_kept_bytes);
            source.end(Some(Stop::Full));
        }
        let encoding = self.media.encoding(&bytes, source.is_complete()).filter(|_| self.format != Format::Base64);
        let Some(encoding) = encoding else {
            if let Some(coding) = self.media.unknown_coding() {
                notes.push(format!("The body is still compressed with {}.", escape::shortened(coding, 40)));
            }
            if self.filter.selects() || self.filter.substitutes() {
                notes.push("The body is not text, so it was not filtered.".into());
            }
            return Ok(Content::Binary(bytes));
        };
        let (mut decoding, mut text) = (Decoding::new(encoding), String::new());
        decoding.push(&bytes, source.is_complete(), &mut text);
        notes.extend(decoding.note());
        if self.format == Format::Text && self.media.is_html(&bytes) {
            drop(bytes);
            text = html::to_text(&text);
        }
        if self.filter.selects() {
            let all = std::mem::take(&mut text);
            self.filter.select(&all, &mut text, self.deadline.max(Instant::now() + super::MIN_WAIT))?;
        }
        Ok(Content::Text(text))
    }

    fn select_lines(
        &self,
        source: &mut Source,
        mut block: Vec<u8>,
        encoding: &'static Encoding,
        notes: &mut Vec<String>,
    ) -> String {
        let mut decoding = Decoding::new(encoding);
        // ASCII says nothing about what follows it.
        let mut is_undecided = self.media.declared(&block).is_none() && block.is_ascii();
        let (mut open_lines, mut kept, mut split_a_line) = (String::new(), String::new(), false);
        loop {
            if is_undecided && !block.is_ascii() {
                source.fill(&mut block, 2 * BLOCK_BYTES);
                (decoding, is_undecided) = (Decoding::new(charset::guess(&block, source.is_complete())), false);
            }
            let (is_last, had) = (source.has_ended, open_lines.len());
            decoding.push(&block, source.is_complete(), &mut open_lines);
            let whole = match open_lines[had..].rfind('\n') {
                _ if is_last => open_lines.len(),
                Some(last) => had + last + 1,
                None if open_lines.len() > MAX_LINE_BYTES => {
                    split_a_line = true;
                    open_lines.len()
                }
                None => 0,
            };
            // The last block may come after the deadline, and is still worth selecting from.
            let deadline = self.deadline + super::MIN_WAIT;
            let failure = self.filter.select(&open_lines[..whole], &mut kept, deadline).err().map(Stop::Broken);
            open_lines.drain(..whole);
            let stop = failure.or((kept.len() > self.max_kept_bytes && !is_last).then_some(Stop::Full));
            if is_last || stop.is_some() {
                source.end(stop);
                break;
            }
            block.clear();
            source.fill(&mut block, BLOCK_BYTES);
        }
        notes.extend(decoding.note());
        notes
            .extend(split_a_line.then(|| format!("A line of over {} MiB was tested in pieces.", MAX_LINE_BYTES >> 20)));
        kept
    }
}

/// The decompressed body, under the limits.
struct Source<'a> {
    body: Box<dyn Read + 'a>,
    plan: &'a Download<'a>,
    read: u64,
    has_ended: bool,
    stop: Option<Stop>,
}

impl Source<'_> {
    /// Appends to `bytes` until it is `length` long or the body ends.
    fn fill(&mut self, bytes: &mut Vec<u8>, length: usize) {
        while !self.has_ended && bytes.len() < length {
            let (had, wanted) = (bytes.len(), BLOCK_BYTES.min(length - bytes.len()));
            let outcome = self.body.by_ref().take(wanted as u64).read_to_end(bytes);
            self.read += (bytes.len() - had) as u64;
            match outcome {
                Err(cause) => self.end(Some(broken(cause))),
                Ok(count) if count < wanted => self.end(None),
                Ok(_) if Instant::now() > self.plan.deadline => self.end(Some(broken(io::ErrorKind::TimedOut.into()))),
                Ok(_) if self.read > self.plan.max_read_bytes => {
                    self.end(Some(Stop::Broken(error!("it is over the limit that max_download_bytes sets"))));
                }
                Ok(_) => {}
            }
        }
    }

    fn end(&mut self, stop: Option<Stop>) {
        self.has_ended = true;
        self.stop = self.stop.take().or(stop);
    }

    fn is_complete(&self) -> bool {
        self.has_ended && self.stop.is_none()
    }
}

fn broken(cause: io::Error) -> Stop {
    let is_late = cause.kind() == io::ErrorKind::TimedOut;
    Stop::Broken(match ureq::Error::from(cause) {
        cause if is_late || matches!(cause, ureq::Error::Timeout(_)) => error!("it did not end in time"),
        cause => error!("it is cut off or damaged ({})", escape::shortened(&cause.to_string(), 200)),
    })
}

struct Decoding {
    decoder: Decoder,
    had_errors: bool,
}

impl Decoding {
    fn new(encoding: &'static Encoding) -> Self {
        Self { decoder: encoding.new_decoder_with_bom_removal(), had_errors: false }
    }

    /// Decodes in blocks, since the room for the worst case is three times the input.
    fn push(&mut self, bytes: &[u8], is_last: bool, text: &mut String) {
        let mut buffer = String::new();
        for (block, is_last) in bytes.chunks(BLOCK_BYTES).map(|block| (block, false)).chain([(&[][..], is_last)]) {
            buffer.clear();
            buffer.reserve(self.decoder.max_utf8_buffer_length(block.len()).expect("a block is small"));
            self.had_errors |= self.decoder.decode_to_string(block, &mut buffer, is_last).2;
            text.push_str(&buffer);
        }
    }

    fn note(&self) -> Option<String> {
        let encoding = self.decoder.encoding();
        match self.had_errors {
            true => Some(format!("Bytes that are not {} became U+FFFD; format base64 keeps them.", encoding.name())),
            false => (encoding != UTF_8).then(|| format!("Decoded from {}.", encoding.name())),
        }
    }
}
