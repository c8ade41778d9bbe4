//! Header values as a reader should see them: unfolded, decoded and of bounded length.

use std::collections::BTreeMap;

use mail_parser::parsers::MessageStream;
use serde_json::{Map, Value};

use crate::programs::imap::wire::Item;
use crate::text::charset;

/// The most that is read of one message's headers.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// A longer value is cut, so that no sender can fill a result.
const MAX_VALUE_BYTES: usize = 4096;

/// What is decoded of a value. The parser takes quadratic time over encoded words that never end.
const MAX_RAW_VALUE_BYTES: usize = 4 * MAX_VALUE_BYTES;

/// Some headers of one message.
pub struct Headers<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Headers<'a> {
    /// Splits a block of headers. A line without a name is passed over.
    pub fn parse(block: &'a [u8]) -> Self {
        let block = &block[..block.len().min(MAX_HEADER_BYTES)];
        let fields = block.chunk_by(|&byte, &next| byte != b'\n' || next == b' ' || next == b'\t');
        let split = |field: &'a [u8]| {
            let (name, rest) = field.split_at(memchr::memchr(b':', field)?);
            Some((name.trim_ascii(), &rest[1..]))
        };
        Self(fields.filter_map(split).collect())
    }

    fn raw(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |(other, _)| other.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| *value)
    }

    /// Each value of the header `name`.
    pub fn all(&self, name: &str) -> impl Iterator<Item = String> {
        self.raw(name).map(decode)
    }

    /// The addresses in the headers called `name`, as one string.
    pub fn addresses(&self, name: &str) -> Option<String> {
        let read = |raw| {
            let line = as_line(raw);
            let parsed = MessageStream::new(line.as_bytes()).parse_address();
            let people = parsed.as_address().into_iter().flat_map(|list| list.iter());
            let spelt =
                join(people.map(|one| address(one.name().unwrap_or_default(), one.address().unwrap_or_default())));
            spelt.unwrap_or_else(|| decode(raw))
        };
        join(self.raw(name).map(read))
    }
}

/// The text of an unstructured value.
pub fn decode(raw: &[u8]) -> String {
    let text = MessageStream::new(as_line(raw).as_bytes()).parse_unstructured().as_text().unwrap_or_default().into();
    clip(text, raw.len().saturating_sub(MAX_RAW_VALUE_BYTES))
}

/// A value in the form that the parser takes: in UTF-8, on one line, with its line end.
fn as_line(raw: &[u8]) -> String {
    let start = &raw[..raw.len().min(MAX_RAW_VALUE_BYTES)];
    let text =
        charset::decode(&escape_stray_bytes(start), start.len() == raw.len(), None, false).replace(['\r', '\n'], "");
    join_encoded_words(text.trim()) + "\n"
}

/// Some programs leave 8-bit bytes in a Q-encoded word. They are in the word's charset, which no guess must override.
fn escape_stray_bytes(raw: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(raw.len());
    for word in raw.split_inclusive(u8::is_ascii_whitespace) {
        let is_encoded = word.starts_with(b"=?") && word.windows(3).any(|it| it.eq_ignore_ascii_case(b"?q?"));
        for &byte in word {
            if is_encoded && !byte.is_ascii() {
                escaped.extend(format!("={byte:02X}").bytes())
            } else {
                escaped.push(byte)
            }
        }
    }
    escaped
}

/// Many programs split a character between two encoded words, which then decode only as one.
fn join_encoded_words(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut open = None;
    for word in text.split_inclusive([' ', '\t']) {
        let prefix = ["=?utf-8?b?", "=?utf-8?q?"]
            .into_iter()
            .find(|prefix| word.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)));
        match prefix.filter(|_| prefix == open) {
            Some(prefix) => {
                joined.truncate(joined.trim_end().len() - "?=".len());
                joined += &word[prefix.len()..];
            }
            None => joined += word,
        }
        if !word.trim().is_empty() {
            open = prefix.filter(|prefix| word[prefix.len()..].trim_end().ends_with("?="));
        }
    }
    joined
}

/// `unread` bytes were cut off before.
fn clip(mut text: String, unread: usize) -> String {
    let cut = (MAX_VALUE_BYTES..text.len()).find(|&index| text.is_char_boundary(index)).unwrap_or(text.len());
    if let left_out @ 1.. = text.len() - cut + unread {
        text.replace_range(cut.., &format!("[{left_out} more bytes]"));
    }
    text
}

/// `text` as a quoted string.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn address(name: &str, address: &str) -> String {
    match (name.is_empty(), address.is_empty()) {
        (true, _) => address.into(),
        (false, true) => quoted(name),
        (false, false) => format!("{} <{address}>", quoted(name)),
    }
}

fn join(addresses: impl Iterator<Item = String>) -> Option<String> {
    let addresses: Vec<_> = addresses.filter(|address| !address.is_empty()).collect();
    (!addresses.is_empty()).then(|| clip(addresses.join(", "), 0))
}

/// An `ENVELOPE` as an object.
pub fn envelope(item: &Item) -> Map<String, Value> {
    const KEYS: [&str; 10] =
        ["Date", "Subject", "From", "Sender", "Reply-To", "To", "Cc", "Bcc", "In-Reply-To", "Message-ID"];
    let person = |fields: &Item| {
        // One without a host marks the start or end of a group.
        let [name, _, local, host] = fields.list() else { return None };
        Some(address(&name.bytes().map(decode).unwrap_or_default(), &format!("{}@{}", local.text()?, host.text()?)))
    };
    let value = |field: &Item| field.bytes().map(decode).or_else(|| join(field.list().iter().filter_map(person)));
    KEYS.iter().zip(item.list()).map(|(key, field)| (key.to_string(), value(field).into())).collect()
}

/// A list of MIME parameters, by their names in lower case, with continuations joined and decoded.
pub fn parameters(item: &Item) -> BTreeMap<String, String> {
    let mut line = String::from("a/b");
    for pair in item.list().chunks_exact(2) {
        line += &format!("; {}={}", pair[0].text().unwrap_or_default(), quoted(as_line(pair[1].spelling()).trim_end()));
        if line.len() > MAX_RAW_VALUE_BYTES {
            break;
        }
    }
    line.push('\n');
    let parsed = MessageStream::new(line.as_bytes()).parse_content_type();
    let attributes = parsed.as_content_type().and_then(|kind| kind.attributes()).unwrap_or_default();
    attributes.iter().map(|each| (each.name.to_lowercase(), clip(each.value.to_string(), 0))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_unfolded_and_decoded() {
        for (raw, text) in [
            (&b" a\r\n\tb "[..], "a\tb"),
            (b"Gr\xFC\xDFe", "Grüße"),
            (b"=?iso-8859-1?Q?Fr\xF6sche?=", "Frösche"),
            (b"Un caf\xE9", "Un café"),
            (b"=?UTF-8?Q?Gr=C3?=\r\n  =?utf-8?q?=BC=C3=9Fe?= x", "Grüße x"),
            (b"=?UTF-8?B?R3LD?= =?UTF-8?B?vMM=?= =?UTF-8?B?n2U=?=", "Grüße"),
            (b"=?utf-8?q?= =?utf-8?q?", "=?utf-8?q?= =?utf-8?q?"),
            (b"", ""),
        ] {
            assert_eq!(decode(raw), text);
        }
        assert!(decode("é".repeat(5000).as_bytes()).ends_with("é[5904 more bytes]"));
    }

    #[test]
    fn only_the_start_of_a_huge_value_is_decoded() {
        // Decoded whole, this would take hours.
        let raw = "=?aa?q?x".repeat(1 << 19);
        assert_eq!(decode(raw.as_bytes()), format!("{}[{} more bytes]", &raw[..4096], raw.len() - 4096));
        assert!(decode(format!("a{}", "é".repeat(9000)).as_bytes()).starts_with("aéé"));
        let pairs = [Item::Bytes("name".into()), Item::Bytes(raw[..8000].into())];
        assert!(parameters(&Item::List(pairs.iter().cycle().take(2000).cloned().collect())).len() <= 1);
    }

    #[test]
    fn a_name_cannot_pass_for_an_address() {
        let headers =
            Headers::parse(b"junk\r\nFROM : =?utf-8?q?x=22_<boss@a.test>,_=22y?= <e@b.test>,\r\n c@d.test\r\n");
        assert_eq!(headers.addresses("from").unwrap(), r#""x\" <boss@a.test>, \"y" <e@b.test>, c@d.test"#);
    }
}
