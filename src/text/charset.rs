//! Finds out how text is encoded: by its byte order mark, its label, its own declaration, and last by guessing.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// How far into a document its declaration is looked for.
const DECLARATION_BYTES: usize = 4096;

/// How much of the text a guess rests on.
const SAMPLE_BYTES: usize = 64 * 1024;

/// `bytes` as text. What is invalid becomes U+FFFD. `is_markup` means HTML or XML, which can name their encoding.
pub fn decode(bytes: &[u8], is_whole: bool, label: Option<&str>, is_markup: bool) -> String {
    declared(bytes, label, is_markup).unwrap_or_else(|| guess(bytes, is_whole)).decode(bytes).0.into_owned()
}

/// The encoding that is stated for a text that begins with `start`.
pub fn declared(start: &[u8], label: Option<&str>, is_markup: bool) -> Option<&'static Encoding> {
    let labelled = || Encoding::for_label_no_replacement(label?.trim_matches(['"', '\'', ' ']).as_bytes());
    let marked = Encoding::for_bom(start).map(|(encoding, _)| encoding);
    marked.or_else(labelled).or_else(|| is_markup.then(|| in_markup(start))?)
}

/// The likeliest encoding of `bytes`.
pub fn guess(bytes: &[u8], is_whole: bool) -> &'static Encoding {
    if is_utf8(bytes, is_whole) {
        return UTF_8;
    }
    let sample = &bytes[Encoding::ascii_valid_up_to(bytes).saturating_sub(64)..];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample[..sample.len().min(SAMPLE_BYTES)], is_whole && sample.len() <= SAMPLE_BYTES);
    detector.guess(None, Utf8Detection::Deny)
}

/// Whether `bytes` are UTF-8. The start of a text may stop in mid-character.
pub fn is_utf8(bytes: &[u8], is_whole: bool) -> bool {
    std::str::from_utf8(bytes).err().is_none_or(|error| !is_whole && error.error_len().is_none())
}

/// What `<meta charset>`, `<meta http-equiv>` or `<?xml encoding?>` says.
fn in_markup(start: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&start[..start.len().min(DECLARATION_BYTES)]).to_ascii_lowercase();
    let uncommented =
        |(index, part)| if index == 0 { part } else { str::split_once(part, "-->").unwrap_or_default().1 };
    start.split("<!--").enumerate().map(uncommented).flat_map(|part| part.split('<')).find_map(|tag| {
        let key = [("meta", "charset"), ("?xml", "encoding")].into_iter().find(|(name, _)| tag.starts_with(name))?.1;
        let value = tag.split('>').next()?.split_once(key)?.1.trim_start().strip_prefix('=')?;
        let label = value.split(['"', '\'', ';', '/', '?', ' ']).find(|word| !word.is_empty())?;
        // Whatever could be read this far is not UTF-16.
        Some(Encoding::for_label_no_replacement(label.as_bytes())?.output_encoding())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_outranks_the_label_which_outranks_the_document() {
        let name = |start: &[u8], label| declared(start, label, true).map(Encoding::name);
        assert_eq!(name(b"\xEF\xBB\xBF<meta charset=koi8-r>", Some("latin1")), Some("UTF-8"));
        assert_eq!(name(b"<meta charset=koi8-r>", Some("\"Latin1\"")), Some("windows-1252"));
        assert_eq!(name(b"<!-- <meta charset=gbk> --><META CHARSET = 'koi8-r'>", Some("x")), Some("KOI8-R"));
        assert_eq!(
            name(b"<meta http-equiv=content-type content=\"text/html; charset=sjis\">", None),
            Some("Shift_JIS")
        );
        assert_eq!(name(b"<?xml version=\"1.0\" encoding=\"utf-16\"?>", None), Some("UTF-8"));
        assert_eq!(name(b"<p>charset=gbk", None), None);
    }

    #[test]
    fn unlabelled_text_is_guessed() {
        assert_eq!(decode("Grüße".as_bytes(), true, None, false), "Grüße");
        assert_eq!(decode(b"Viele Gr\xFC\xDFe aus K\xF6ln", true, None, false), "Viele Grüße aus Köln");
        assert_eq!(decode(b"Nous allons au caf\xE9", true, None, false), "Nous allons au café");
        assert_eq!(decode(b"Nous allons au caf\xC3", false, None, false), "Nous allons au caf\u{FFFD}");
    }
}
