//! Undoes transfer encodings, a piece at a time.
//!
//! Invariant: however the input is cut into pieces, the output is the same. Damage costs only the damaged bytes.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// How a part's bytes are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    /// As they are.
    Identity,
    /// In Base64.
    Base64,
    /// As quoted-printable.
    QuotedPrintable,
    /// As uuencode writes them.
    Uuencode,
}

impl Transfer {
    /// The encoding of this name. An unknown one leaves the bytes as they are.
    pub fn named(name: &str) -> Self {
        match name.trim().to_ascii_lowercase().as_str() {
            "base64" => Self::Base64,
            "quoted-printable" => Self::QuotedPrintable,
            "x-uuencode" | "uuencode" | "x-uue" | "uue" => Self::Uuencode,
            _ => Self::Identity,
        }
    }

    /// Decodes what it can of `piece`, and says how much of it that took. The next piece must start there.
    pub fn decode(self, piece: &[u8], is_last: bool) -> (Vec<u8>, usize) {
        match self {
            Self::Identity => (piece.to_vec(), piece.len()),
            Self::Base64 => base64(piece, is_last),
            Self::QuotedPrintable => quoted_printable(piece, is_last),
            Self::Uuencode => uuencode(piece, is_last),
        }
    }
}

fn base64(piece: &[u8], is_last: bool) -> (Vec<u8>, usize) {
    let (mut decoded, mut digits, mut group_start) = (Vec::new(), Vec::new(), 0);
    let mut flush = |digits: &mut Vec<u8>| {
        digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
        BASE64.decode_vec(&digits, &mut decoded).expect("only digits, in a possible number");
        digits.clear();
    };
    for (index, &byte) in piece.iter().enumerate() {
        if byte == b'=' {
            flush(&mut digits);
        } else if byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/' {
            digits.push(byte);
        }
        if digits.len() % 4 == 0 {
            group_start = index + 1;
        }
    }
    if !is_last {
        digits.truncate(digits.len() / 4 * 4);
    }
    flush(&mut digits);
    (decoded, if is_last { piece.len() } else { group_start })
}

fn quoted_printable(piece: &[u8], is_last: bool) -> (Vec<u8>, usize) {
    /// How far an equals sign and the blanks that a relay added may be from their line end.
    const LOOKAHEAD: usize = 80;
    let end = if is_last { piece.len() } else { piece.len().saturating_sub(LOOKAHEAD) };
    let (mut decoded, mut at) = (Vec::with_capacity(piece.len()), 0);
    while at < end {
        let ahead = &piece[at..piece.len().min(at + LOOKAHEAD)];
        let (byte, used) = if ahead[0] == b'=' { escape(ahead) } else { (Some(ahead[0]), 1) };
        decoded.extend(byte);
        at += used;
    }
    (decoded, at)
}

fn uuencode(piece: &[u8], is_last: bool) -> (Vec<u8>, usize) {
    let end = if is_last { piece.len() } else { memchr::memrchr(b'\n', piece).map_or(0, |index| index + 1) };
    let mut decoded = Vec::new();
    for line in piece[..end].split(|&byte| byte == b'\n') {
        // A line starts with its count of bytes. `begin` and `end` start with no count.
        let [count @ b'!'..=b'M', digits @ ..] = line.trim_ascii_end() else { continue };
        let digit = |index: usize| u16::from(digits.get(index).map_or(0, |digit| digit.wrapping_sub(b' ') & 63));
        let byte = |index: usize| ((digit(index * 8 / 6) << 6 | digit(index * 8 / 6 + 1)) >> (4 - index * 8 % 6)) as u8;
        decoded.extend((0..usize::from(count - b' ')).map(byte));
    }
    (decoded, end)
}

/// What the equals sign at the start of `text` stands for, and how long it is.
fn escape(text: &[u8]) -> (Option<u8>, usize) {
    let digit = |index: usize| char::from(*text.get(index)?).to_digit(16);
    if let (Some(high), Some(low)) = (digit(1), digit(2)) {
        return (Some((high * 16 + low) as u8), 3);
    }
    match text.iter().enumerate().skip(1).find(|(_, byte)| !b" \t\r".contains(byte)) {
        Some((index, b'\n')) => (None, index + 1),
        None => (None, text.len()),
        Some(_) => (Some(b'='), 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(Transfer, &str, &str); 4] = [
        (Transfer::Uuencode, "begin 600 x\r\n$0V%T<P``\r\n`\r\nend\r\n", "Cats"),
        (Transfer::Base64, "R3LDv\r\nMOf*ZQ==\r\nIQ==", "Grüße!"),
        (Transfer::QuotedPrintable, "Gr=C3=bc=\r\n=C3=9Fe= \t\r\n!\r\n", "Grüße!\r\n"),
        (Transfer::QuotedPrintable, "a=z 1 = 2;", "a=z 1 = 2;"),
    ];

    #[test]
    fn any_cut_gives_the_same_bytes() {
        for (transfer, encoded, text) in CASES {
            let (encoded, text) = (encoded.repeat(20), text.repeat(20));
            for cut in 0..encoded.len() {
                let (first, used) = transfer.decode(&encoded.as_bytes()[..cut], false);
                let (second, _) = transfer.decode(&encoded.as_bytes()[used..], true);
                assert_eq!([first, second].concat(), text.as_bytes(), "{transfer:?} cut at {cut}");
            }
        }
    }

    #[test]
    fn missing_padding_and_a_stray_digit_cost_nothing_else() {
        assert_eq!(Transfer::Base64.decode(b"YWJjZA", true).0, b"abcd");
        assert_eq!(Transfer::Base64.decode(b"YWJjZ", true).0, b"abc");
    }
}
