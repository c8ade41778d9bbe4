//! The modified UTF-7 of mailbox names (RFC 3501, section 5.1.3).

use base64::Engine;
use base64::alphabet::IMAP_MUTF7;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

const BASE64: GeneralPurpose = GeneralPurpose::new(&IMAP_MUTF7, NO_PAD);

/// `name` as it goes over the wire.
pub fn encode(name: &str) -> String {
    let is_plain = |c: char| matches!(c, ' '..='~');
    let (mut encoded, mut rest) = (String::new(), name);
    while !rest.is_empty() {
        let (plain, after) = rest.split_at(rest.find(|c| !is_plain(c)).unwrap_or(rest.len()));
        let (shifted, after) = after.split_at(after.find(is_plain).unwrap_or(after.len()));
        encoded += &plain.replace('&', "&-");
        if !shifted.is_empty() {
            let bytes: Vec<u8> = shifted.encode_utf16().flat_map(u16::to_be_bytes).collect();
            encoded += &format!("&{}-", BASE64.encode(bytes));
        }
        rest = after;
    }
    encoded
}

/// The name that `encoded` stands for, if it is the proper spelling of one.
pub fn decode(encoded: &str) -> Option<String> {
    let mut pieces = encoded.split('&');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (shifted, plain) = piece.split_once('-')?;
        let bytes = BASE64.decode(shifted).ok()?;
        let units: Vec<u16> = bytes.chunks_exact(2).map(|pair| u16::from_be_bytes([pair[0], pair[1]])).collect();
        name += &if shifted.is_empty() { "&".into() } else { String::from_utf16(&units).ok()? };
        name += plain;
    }
    (encode(&name) == encoded).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_both_ways() {
        for (name, encoded) in
            [("Büro & Co", "B&APw-ro &- Co"), ("台北/日本語", "&U,BTFw-/&ZeVnLIqe-"), ("📬", "&2D3c7A-")]
        {
            assert_eq!((encode(name).as_str(), decode(encoded).as_deref()), (encoded, Some(name)));
        }
        for improper in ["R&D", "&AGE-", "Büro", "&2D0-"] {
            assert_eq!(decode(improper), None, "{improper}");
        }
    }
}
