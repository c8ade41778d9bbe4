//! How much text a result may still take.
//!
//! Invariant: text is charged at its size inside a JSON string, so escapes cannot burst a result.

use serde::{Deserialize, Serialize};

/// The largest `max_bytes` that a call may pass.
pub const MAX_BYTES_LIMIT: u64 = 4 << 20;

/// An object result travels twice, once escaped again, so this much fits into a 16 MiB message.
const ENCODED_LIMIT: usize = 5 << 20;

/// The room left in a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Bytes of content.
    pub raw: usize,
    /// Bytes of the whole result, with content escaped as in a JSON string.
    pub encoded: usize,
}

impl Budget {
    /// The budget of a call that names none: `bytes` for everything.
    pub fn of_result(bytes: usize) -> Self {
        Self { raw: bytes, encoded: bytes.min(ENCODED_LIMIT) }
    }

    /// The budget of a call that passes `max_bytes`, which counts content only.
    pub fn of_content(bytes: usize) -> Self {
        Self { raw: bytes, encoded: ENCODED_LIMIT }
    }

    /// Sets aside room for field names, headers and the note that says how to continue.
    #[must_use]
    pub fn reserve(self, bytes: usize) -> Self {
        Self { encoded: self.encoded.saturating_sub(bytes), ..self }
    }

    /// Charges all of `text`, or nothing if it does not fit.
    pub fn take(&mut self, text: &str) -> bool {
        let encoded = encoded_len(text);
        let fits = text.len() <= self.raw && encoded <= self.encoded;
        if fits {
            self.raw -= text.len();
            self.encoded -= encoded;
        }
        fits
    }

    /// Charges and returns the longest start of `text` that fits.
    pub fn take_start<'a>(&mut self, text: &'a str) -> &'a str {
        if self.take(text) { text } else { &text[..self.take_chars(text.chars())] }
    }

    /// Charges and returns the longest end of `text` that fits.
    pub fn take_end<'a>(&mut self, text: &'a str) -> &'a str {
        if self.take(text) { text } else { &text[text.len() - self.take_chars(text.chars().rev())..] }
    }

    fn take_chars(&mut self, chars: impl Iterator<Item = char>) -> usize {
        chars.take_while(|c| self.take(c.encode_utf8(&mut [0; 4]))).map(char::len_utf8).sum()
    }
}

/// The size of `text` inside a JSON string.
pub fn encoded_len(text: &str) -> usize {
    let extra = |byte: u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 1u8,
        0..0x20 => 5,
        _ => 0,
    };
    // Sums of 32 stay within a byte, which lets the compiler use vector instructions.
    let chunk_extra = |chunk: &[u8]| usize::from(chunk.iter().map(|&byte| extra(byte)).sum::<u8>());
    text.len() + text.as_bytes().chunks(32).map(chunk_extra).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charge_is_the_size_in_json() {
        let text: String = (0..300).filter_map(char::from_u32).collect();
        assert_eq!(encoded_len(&text) + 2, serde_json::to_string(&text).unwrap().len());
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(Budget::of_content(4).take_start("aé€"), "aé");
        assert_eq!(Budget::of_content(4).take_end("aé€"), "€");
        assert_eq!(Budget::of_result(5).take_start("\n\n\n"), "\n\n");
    }
}
