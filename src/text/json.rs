//! Text as a JSON string. Every result is measured and escaped, an object result twice, so this reads eight bytes
//! at a time where `serde_json` reads one.
//!
//! Invariant: the spelling is that of `serde_json`.

use std::fmt::Write;

use serde_json::Value;

/// The size of `text` inside a JSON string.
pub fn encoded_len(text: &str) -> usize {
    let mut length = text.len();
    each_special(text, |at| length += if short_escape(text.as_bytes()[at]).is_some() { 1 } else { 5 });
    length
}

/// `text` as a JSON string.
pub fn string(text: &str) -> String {
    let mut json = String::new();
    push_string(&mut json, text);
    json
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Appends `text` as a JSON string.
pub fn push_string(json: &mut String, text: &str) {
    json.reserve(text.len() + text.len() / 8 + 2);
    json.push('"');
    let mut done = 0;
    each_special(text, |at| {
        json.push_str(&text[done..at]);
        match short_escape(text.as_bytes()[at]) {
            Some(escape) => json.push_str(escape),
            None => _ = write!(json, r"\u{:04x}", text.as_bytes()[at]),
        }
        done = at + 1;
    });
    json.push_str(&text[done..]);
    json.push('"');
}

fn short_escape(byte: u8) -> Option<&'static str> {
    Some(match byte {
        b'\n' => r"\n",
        b'"' => r#"\""#,
        b'\\' => r"\\",
        b'\t' => r"\t",
        b'\r' => r"\r",
        8 => r"\b",
        12 => r"\f",
        _ => return None,
    })
}

/// Visits the position of each quote, backslash and control character, in order.
fn each_special(text: &str, mut visit: impl FnMut(usize)) {
    const ONES: u64 = u64::MAX / 0xFF;
    const LOW_BITS: u64 = ONES * 0x7F;
    let mut search = |start: usize, bytes: [u8; 8]| {
        let word = u64::from_le_bytes(bytes);
        // Each sum sets the top bit of the ASCII bytes that pass its test, and carries into no other byte.
        let low = word & LOW_BITS;
        let differs_from = |byte: u8| (low ^ (ONES * u64::from(byte))) + LOW_BITS;
        let is_plain = (low + ONES * 0x60) & differs_from(b'"') & differs_from(b'\\');
        let mut found = !(is_plain | word | LOW_BITS);
        while found != 0 {
            visit(start + found.trailing_zeros() as usize / 8);
            found &= found - 1;
        }
    };
    let words = text.as_bytes().chunks_exact(8);
    let (rest, mut last) = (words.remainder(), [b' '; 8]);
    last[..rest.len()].copy_from_slice(rest);
    for (index, word) in words.chain([&last[..]]).enumerate() {
        search(index * 8, word.try_into().expect("eight bytes"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded(512))]

        #[test]
        fn strings_are_spelt_and_measured_as_serde_json_does(text in r"([\x00-\xFF]|[a-z]{0,9}|.){0,30}") {
            let expected = serde_json::to_string(&text).unwrap();
            prop_assert_eq!(encoded_len(&text) + 2, expected.len());
            prop_assert_eq!(string(&text), expected);
        }
    }
}
