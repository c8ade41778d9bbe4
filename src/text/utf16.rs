//! UTF-16 with a byte order mark, as Windows programs save text.
//!
//! Invariant: encoding what was decoded gives back the very bytes. Anything else is not taken for UTF-16.

use super::diff::lines;
use crate::error::Result;

/// The text of `content`, without its mark. Nothing for UTF-32 or binary data, which may start alike.
pub fn decode(content: &[u8]) -> Option<String> {
    if !lines::is_utf16(content) || content.len() % 2 == 1 {
        return None;
    }
    let unit = if content[0] == 0xFF { u16::from_le_bytes } else { u16::from_be_bytes };
    let units = content[2..].chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    char::decode_utf16(units).map(|c| c.ok().filter(|&c| c != '\0')).collect()
}

/// How many bytes the UTF-8 `text` takes in a file, with the mark.
pub fn length(text: &[u8]) -> usize {
    2 + 2 * String::from_utf8_lossy(text).encode_utf16().count()
}

/// What `change` makes of `content`. It gets UTF-16 as UTF-8, and its result is converted back.
pub fn through_utf8(content: &[u8], change: &dyn Fn(&[u8]) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(text) = decode(content) else { return change(content) };
    let changed = String::from_utf8(change(text.as_bytes())?).map_err(|_| error!("the new text is not UTF-8"))?;
    let bytes = if content[0] == 0xFF { u16::to_le_bytes } else { u16::to_be_bytes };
    Ok([0xFEFF].into_iter().chain(changed.encode_utf16()).flat_map(bytes).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_utf16_text_is_decoded() {
        assert_eq!(decode(b"\xFE\xFF\0a\xD8\x3D\xDE\0").as_deref(), Some("a\u{1F600}"));
        for other in [&b"a\0"[..], b"\xFF\xFEa", b"\xFF\xFE\x3D\xD8", b"\xFF\xFE\0\0a\0\0\0"] {
            assert_eq!(decode(other), None, "{other:?}");
        }
    }
}
