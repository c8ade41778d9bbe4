//! Lines of a file in any ASCII-based encoding.
//!
//! Invariant: a line keeps its ending, so joining the lines gives back the very bytes.

use crate::error::Result;
use std::borrow::Cow;
use std::fmt::Write;

/// The byte order mark of UTF-8.
pub const BOM: &[u8] = b"\xEF\xBB\xBF";

/// The lines of `content`. Only the last can lack an ending.
pub fn split(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = content;
    std::iter::from_fn(move || {
        let line;
        (line, rest) = rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1));
        (!line.is_empty()).then_some(line)
    })
}

/// The end of `line`: CRLF, LF or nothing.
pub fn ending(line: &[u8]) -> &'static [u8] {
    match line {
        [.., b'\r', b'\n'] => b"\r\n",
        [.., b'\n'] => b"\n",
        _ => b"",
    }
}

/// `line` without its ending.
pub fn body(line: &[u8]) -> &[u8] {
    &line[..line.len() - ending(line).len()]
}

/// How many line feeds `content` has.
pub fn count(content: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', content).count()
}

/// `bytes` as text, with `\x{FF}` for each byte that is not UTF-8.
pub fn show(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return text.into();
    }
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        shown.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{{{byte:02X}}}");
        }
    }
    shown.into()
}

/// Whether `content` starts with a byte order mark of UTF-16.
pub fn is_utf16(content: &[u8]) -> bool {
    matches!(content, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
}

/// Refuses to add the UTF-8 text `new` to `content` in another encoding. Double-byte text has some sequences
/// that pass for UTF-8, and UTF-8 may have a stray byte, so the majority decides.
pub fn check_same_encoding<'a>(content: &[u8], new: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
    if new.into_iter().all(<[u8]>::is_ascii) && !is_utf16(content) {
        return Ok(());
    }
    let Some(reason) = why_not_utf8(content, 1) else { return Ok(()) };
    let invalid_bytes: usize = content.utf8_chunks().map(|part| part.invalid().len()).sum();
    let characters = content.utf8_chunks().flat_map(|part| part.valid().chars()).filter(|c| !c.is_ascii()).count();
    if is_utf16(content) || invalid_bytes >= characters {
        bail!("{reason}, so the new text would damage it; send file-patch a Base64 diff in the file's encoding");
    }
    Ok(())
}

/// Why `content`, which starts at `first_line` of its file, is not UTF-8.
pub fn why_not_utf8(content: &[u8], first_line: u64) -> Option<String> {
    let valid = std::str::from_utf8(content).err()?.valid_up_to();
    if is_utf16(content) {
        return Some("the file is UTF-16, not UTF-8".into());
    }
    let line = first_line + count(&content[..valid]) as u64;
    Some(format!("the file is not UTF-8 (byte {:02X} in line {line})", content[valid]))
}
