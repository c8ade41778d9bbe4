//! Finds what editors allow in JSON and `serde_json` does not.
//!
//! Invariant: it is blanked in a copy of the same length, so the parser's positions hold for the original.

use std::fmt::{self, Display};
use std::ops::Range;

pub(super) const BYTE_ORDER_MARK: &str = "\u{FEFF}";

/// Something that plain JSON does not allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    ByteOrderMark,
    Comment,
    TrailingComma,
}

impl Display for Extra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["a byte order mark", "a comment", "a trailing comma"][*self as usize])
    }
}

/// `text` with blanks in place of its extras, and where those were. Whatever is malformed stays, for the parser.
pub(super) fn without_extras(text: &str) -> (String, Vec<(Extra, Range<usize>)>) {
    let (bytes, mut plain, mut extras) = (text.as_bytes(), text.as_bytes().to_vec(), Vec::new());
    let mut blank = |extra, span: Range<usize>| {
        extras.push((extra, span.clone()));
        plain[span.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        span.end
    };
    let mut at = if text.starts_with(BYTE_ORDER_MARK) { blank(Extra::ByteOrderMark, 0..3) } else { 0 };
    let (mut previous, mut open_comma) = (b'[', None);
    while let Some(&byte) = bytes.get(at) {
        at = match &bytes[at..] {
            [b'/', b'/', rest @ ..] => {
                blank(Extra::Comment, at..memchr::memchr2(b'\n', b'\r', rest).map_or(bytes.len(), |n| at + 2 + n))
            }
            [b'/', b'*', rest @ ..] => match memchr::memmem::find(rest, b"*/") {
                Some(length) => blank(Extra::Comment, at..at + length + 4),
                None => break,
            },
            _ if byte.is_ascii_whitespace() => at + 1,
            _ => {
                if let (Some(comma), b'}' | b']') = (open_comma, byte) {
                    blank(Extra::TrailingComma, comma..comma + 1);
                }
                open_comma = (byte == b',' && !b"[{,:".contains(&previous)).then_some(at);
                previous = byte;
                if byte == b'"' { end_of_string(bytes, at + 1) } else { at + 1 }
            }
        };
    }
    (String::from_utf8(plain).expect("only whole characters were blanked"), extras)
}

pub(super) fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(&byte) = bytes.get(at).filter(|byte| **byte != b'"') {
        at += if byte == b'\\' { 2 } else { 1 };
    }
    at + 1
}
