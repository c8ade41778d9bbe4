//! Work on text. Nothing here does I/O.

pub mod budget;
#[cfg(feature = "documents")]
pub mod charset;
pub mod diff;
pub mod edit;
pub mod escape;
pub mod glob;
#[cfg(feature = "documents")]
pub mod html;
pub mod json;
pub mod names;
pub mod patch;
pub mod pattern;
pub mod utf16;

/// `bytes` as lower-case hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut digits = String::with_capacity(2 * bytes.len());
    bytes.iter().for_each(|byte| digits.extend([digit(byte >> 4), digit(byte & 15)]));
    digits
}

/// `number` and a regular noun that agrees with it.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What a line that is added to `text` should end in.
pub fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
