//! Says what a response's body is: how it is compressed, whether it is text, and in which encoding.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use ureq::http::{HeaderMap, HeaderName, header};

use crate::text::charset;

/// The value of our `Accept-Encoding`.
pub const ACCEPTED_CODINGS: &str = "gzip, deflate";

/// What the headers say about a body.
pub struct Media {
    /// Such as `text/html`, or nothing.
    kind: String,
    charset: Option<String>,
    coding: String,
}

impl Media {
    pub fn of(headers: &HeaderMap) -> Self {
        let text = |name: HeaderName| {
            String::from_utf8_lossy(headers.get(name).map_or(b"", |value| value.as_bytes())).to_ascii_lowercase()
        };
        let content_type = text(header::CONTENT_TYPE);
        let mut parts = content_type.split(';').map(str::trim);
        // Some servers put a charset or `none` there, which browsers pass over.
        let is_coding =
            |it: &String| !matches!(&**it, "identity" | "none") && Encoding::for_label(it.as_bytes()).is_none();
        Self {
            kind: parts.next().unwrap_or_default().into(),
            charset: parts.find_map(|part| part.strip_prefix("charset=")).map(Into::into),
            coding: Some(text(header::CONTENT_ENCODING)).filter(is_coding).unwrap_or_default(),
        }
    }

    /// A compression that we cannot undo.
    pub fn unknown_coding(&self) -> Option<&str> {
        Some(&*self.coding).filter(|coding| !matches!(*coding, "" | "gzip" | "x-gzip" | "deflate"))
    }

    /// This waits for the first byte of a compressed body.
    pub fn decompress<'a>(&self, body: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        if self.coding.is_empty() {
            return Ok(Box::new(body));
        }
        let mut body = BufReader::with_capacity(32 * 1024, body);
        Ok(match (&*self.coding, body.fill_buf()?.first()) {
            ("gzip" | "x-gzip", Some(_)) => Box::new(Gzip(Some(GzDecoder::new(body)))),
            // Many servers leave out the zlib header that `deflate` calls for.
            ("deflate", Some(first)) if first & 0x0F == 8 => Box::new(ZlibDecoder::new(body)),
            ("deflate", Some(_)) => Box::new(DeflateDecoder::new(body)),
            _ => Box::new(body),
        })
    }

    pub fn is_html(&self, start: &[u8]) -> bool {
        let opens =
            |tag: &[u8]| start.trim_ascii_start().get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag));
        self.kind.contains("html") || (self.kind.is_empty() && (opens(b"<!doctype html") || opens(b"<html")))
    }

    /// The encoding that the headers or the document state.
    pub fn declared(&self, start: &[u8]) -> Option<&'static Encoding> {
        let is_markup = self.is_html(start) || self.kind.ends_with("xml");
        self.is_textual(start).then(|| charset::declared(start, self.charset.as_deref(), is_markup))?
    }

    /// The encoding of a body that begins with `bytes`, or is `bytes` if `is_whole`. `None` if it is not text.
    pub fn encoding(&self, bytes: &[u8], is_whole: bool) -> Option<&'static Encoding> {
        let is_utf8 = charset::is_utf8(bytes, is_whole);
        let has_controls = || bytes.iter().any(|byte| matches!(byte, 0..=8 | 0x0E..=0x1A | 0x1C..=0x1F));
        match self.declared(bytes) {
            _ if self.unknown_coding().is_some() && !is_utf8 => None,
            Some(encoding) if encoding != UTF_8 => Some(encoding),
            _ if is_utf8 => Some(UTF_8),
            _ if !self.is_textual(bytes) || has_controls() => None,
            Some(encoding) => Some(encoding),
            None => Some(charset::guess(bytes, is_whole)),
        }
    }

    fn is_textual(&self, start: &[u8]) -> bool {
        let is_named =
            self.kind.starts_with("text/") || ["json", "xml", "script"].iter().any(|it| self.kind.ends_with(it));
        is_named || self.is_html(start) || self.charset.is_some()
    }
}

/// Reads each member of a gzip stream. Like a browser, and unlike `MultiGzDecoder`, it passes over what follows them,
/// such as a script's last line end.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const FIRST_BYTE: u8 = 0x1F;
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let goes_on = member.get_mut().fill_buf()?.first() == Some(&FIRST_BYTE);
            self.0 = self.0.take().filter(|_| goes_on).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
