//! Makes the messages that `append` stores, and checks those that come ready-made.
//!
//! Invariant: no argument can add a header of its own, and each reads back as it was given.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mail_parser::DateTime;
use mail_parser::parsers::MessageStream;
use url::Host;

use super::headers::quoted;
use crate::error::{Context, Result};
use crate::sys::{clock, random};
use crate::text::{escape, hex};

/// RFC 2047 allows no more where there are encoded words.
const USUAL_LINE: usize = 76;
/// RFC 5322, section 2.1.1.
const LONGEST_LINE: usize = 998;
/// Of an address or a Message-ID. Neither can be folded, and each must fit on a line after its header's name.
const LONGEST_WORD: usize = LONGEST_LINE - "In-Reply-To: <>,".len();
/// So many make a word that fits on a line after `Subject:`.
const ENCODED_WORD_BYTES: usize = 39;

/// What a draft says.
pub struct Draft<'a> {
    /// The headers `From`, `To`, `Cc` and `Bcc`, each with lists of addresses.
    pub people: [(&'static str, &'a [String]); 4],
    /// Its subject.
    pub subject: Option<&'a str>,
    /// The Message-ID that it answers, after any earlier ones of the thread.
    pub in_reply_to: Option<&'a str>,
    /// Its body.
    pub text: &'a str,
}

impl Draft<'_> {
    /// The message.
    pub fn build(&self) -> Result<Vec<u8>> {
        let mut message = String::new();
        for (name, lists) in self.people.into_iter().filter(|(_, lists)| !lists.is_empty()) {
            let people: Result<Vec<_>> = lists.iter().map(|list| addresses(list)).collect();
            let mut words = people.context(|| name.to_lowercase())?.concat();
            if name == "From" && words.iter().filter(|word| word.starts_with('<')).count() > 1 {
                bail!("from takes one address");
            }
            words.last_mut().and_then(String::pop);
            message += &header(name, words);
        }
        if let Some(subject) = self.subject {
            let subject = one_line(subject).context(|| "subject")?;
            let plain = || subject.split(' ').map(String::from).collect();
            message += &header("Subject", if is_plain(subject) { plain() } else { encoded_words(subject) });
        }
        if let Some(thread) = self.in_reply_to {
            let thread = message_ids(thread)?;
            message += &header("In-Reply-To", thread.last().cloned());
            message += &header("References", thread);
        }
        let (encoding, body) = body(self.text);
        // The usual host name in the ID would tell every recipient about this machine.
        let (id, date) = (hex(&random::bytes::<16>()), DateTime::from_timestamp(clock::now().as_secs() as i64));
        message += &format!(
            "Message-ID: <{id}@mcp-imap.invalid>\r\nDate: {}\r\nMIME-Version: 1.0\r\n\
             Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n{body}",
            date.to_rfc822()
        );
        Ok(message.into())
    }
}

/// A header of `words` and a space between each two, folded at those spaces.
fn header(name: &str, words: impl IntoIterator<Item = String>) -> String {
    let (mut text, mut line_start) = (format!("{name}:"), 0);
    for (index, word) in words.into_iter().enumerate() {
        if index > 0 && text.len() - line_start + word.len() >= USUAL_LINE {
            text += "\r\n";
            line_start = text.len();
        }
        text.extend([" ", &word]);
    }
    text + "\r\n"
}

/// Whether a header can hold `text` as it is, and a reader gets the same back.
fn is_plain(text: &str) -> bool {
    text.is_ascii() && !text.contains("=?") && text.split(' ').all(|word| (1..USUAL_LINE).contains(&word.len()))
}

/// Any text as the words of RFC 2047, each of whole characters.
fn encoded_words(mut text: &str) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(end) = (1..=ENCODED_WORD_BYTES).rfind(|&end| text.is_char_boundary(end)) {
        // In a name, some readers keep the space between two of these, so they end at one of the text's own.
        let end = text[..end].rfind(' ').filter(|_| end < text.len()).map_or(end, |space| space + 1);
        words.push(format!("=?utf-8?B?{}?=", STANDARD.encode(&text[..end])));
        text = &text[end..];
    }
    words
}

/// The transfer encoding for `text`, and the text in it.
fn body(text: &str) -> (&'static str, String) {
    let text = text.replace("\r\n", "\n").replace(['\r', '\n'], "\r\n");
    let is_7bit = |line: &str| line.is_ascii() && !line.contains('\0') && line.len() <= LONGEST_LINE;
    if text.lines().all(is_7bit) && mbox_separator(text.as_bytes()).is_none() {
        return ("7bit", text);
    }
    ("base64", text.as_bytes().chunks(57).map(|line| STANDARD.encode(line) + "\r\n").collect())
}

fn one_line(text: &str) -> Result<&str> {
    if text.contains(char::is_control) {
        bail!("it must be one line without control characters");
    }
    Ok(text)
}

/// The words of a header for `list`. Each address ends in a comma.
fn addresses(list: &str) -> Result<Vec<String>> {
    let line = format!("{}\n", one_line(list)?);
    let parsed = MessageStream::new(line.as_bytes()).parse_address();
    let read = |one: &mail_parser::Addr| {
        let mut words = match one.name().map(|name| name.replace(char::is_control, " ")) {
            Some(name) if is_plain(&name) && name.len() < USUAL_LINE => vec![quoted(&name)],
            name => encoded_words(&name.unwrap_or_default()),
        };
        words.push(format!("<{}>,", checked_address(one.address()?)?));
        Some(words)
    };
    let people: Option<Vec<_>> = parsed.as_address().and_then(|people| people.iter().map(read).collect());
    people.filter(|people| !people.is_empty()).map(|people| people.concat()).ok_or_else(|| {
        let list = escape::shortened(list, 100);
        error!("\"{list}\" is not a list of addresses, such as: a@example.net, \"Doe, Jo\" <b@example.net>")
    })
}

/// An address as a header must spell it. The parser takes anything, and joins `<a@x> <b@y>` into one.
fn checked_address(text: &str) -> Option<String> {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || r#"()<>[]:;@\,""#.contains(c);
    let is_dot_atom = |text: &str| text.split('.').all(|atom| !atom.is_empty() && !atom.contains(is_special));
    let is_literal = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:".contains(&byte));
    let (local, domain) = text.split_once('@')?;
    let domain = if domain.is_ascii() { domain.into() } else { Host::parse(domain).ok()?.to_string() };
    let is_domain =
        domain.strip_prefix('[').and_then(|it| it.strip_suffix(']')).map_or(is_dot_atom(&domain), is_literal);
    Some(format!("{local}@{domain}")).filter(|whole| is_dot_atom(local) && is_domain && whole.len() <= LONGEST_WORD)
}

fn message_ids(text: &str) -> Result<Vec<String>> {
    let ids: Vec<_> = text.split([' ', '<', '>']).map(|id| id.trim_matches(',')).filter(|id| !id.is_empty()).collect();
    let is_id = |id: &&str| id.contains('@') && id.len() <= LONGEST_WORD && id.bytes().all(|it| it.is_ascii_graphic());
    if ids.is_empty() || !ids.iter().all(is_id) {
        bail!("in_reply_to must be a Message-ID such as <1@example.net>; messages gives it in the field message-id");
    }
    Ok(ids.iter().map(|id| format!("<{id}>")).collect())
}

/// The number of the first line that an mbox file would take for the start of another message.
pub fn mbox_separator(message: &[u8]) -> Option<usize> {
    const DATE_WORDS: &str = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";
    let is_separator = |line: &[u8]| {
        let words = line.strip_prefix(b"From ").unwrap_or_default().split(u8::is_ascii_whitespace);
        words.filter(|word| !word.is_empty()).nth(1).is_some_and(|date| {
            date.get(..2).is_some_and(|start| start.iter().all(u8::is_ascii_digit))
                || DATE_WORDS.split(' ').any(|word| date.starts_with(word.as_bytes()))
        })
    };
    message.split(|&byte| byte == b'\n').position(is_separator).map(|index| index + 1)
}

#[cfg(test)]
mod tests {
    use mail_parser::MessageParser;
    use proptest::prelude::*;

    use super::*;

    fn build(to: &str, subject: &str, text: &str) -> Result<Vec<u8>> {
        let people = [("From", &[][..]), ("To", &[to.into()]), ("Cc", &[]), ("Bcc", &[])];
        Draft { people, subject: Some(subject), in_reply_to: None, text }.build()
    }

    #[test]
    fn addresses_without_a_separator_are_refused() {
        assert_eq!(addresses("a@x.test; b@y.test").unwrap(), ["<a@x.test>,", "<b@y.test>,"]);
        assert!(addresses("a@x.test b@y.test").is_err() && addresses("<a@x.test> <b@y.test>").is_err());
    }

    #[test]
    fn only_what_rfc_5322_allows_becomes_an_address_or_an_id() {
        let long = format!("{}@x.test", "a".repeat(990));
        for wrong in ["a@x.test.", "a..b@x.test", "<a:b@x.test>", "<a\"b@x.test>", "<a@[x>", "@x.test", &long] {
            assert!(addresses(wrong).is_err(), "{wrong}");
        }
        let spelt = ["<o'n+t@xn--bcher-kva.test>,", "<a@[127.0.0.1]>,"];
        assert_eq!(addresses("o'n+t@bücher.test, a@[127.0.0.1]").unwrap(), spelt);
        for thread in ["a@b, c@d", "<a@b>,<c@d>"] {
            assert_eq!(message_ids(thread).unwrap(), ["<a@b>", "<c@d>"]);
        }
        assert!(message_ids(&long).is_err());
        let people = [("From", &["a@x.test, b@x.test".into()][..]), ("To", &[]), ("Cc", &[]), ("Bcc", &[])];
        assert!(Draft { people, subject: None, in_reply_to: None, text: "" }.build().is_err());
    }

    #[test]
    fn a_long_name_is_split_between_its_words() {
        let pieces = ["Лев Николаевич ", "Толстой"].map(|piece| format!("=?utf-8?B?{}?=", STANDARD.encode(piece)));
        assert_eq!(encoded_words("Лев Николаевич Толстой"), pieces);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(200))]

        #[test]
        fn a_draft_reads_back_as_it_was_given(
            name in r#"J[a-cü",\\<@ ]{0,60}n"#,
            subject in r"([a-z]{1,9} ){0,16}(=\?utf-8\?q\?a\?=|é€|  |x{999})?z",
            text in "(a|é|\n| |\0|x{999}|From a 10){0,6}",
        ) {
            let bytes = build(&format!("{} <j@x.test>, k@x.test", quoted(&name)), &subject, &text).unwrap();
            let message = MessageParser::new().parse(&bytes).unwrap();
            let to: Vec<_> = message.to().unwrap().iter().map(|one| (one.name(), one.address().unwrap())).collect();
            prop_assert_eq!(to, [(Some(&*name), "j@x.test"), (None, "k@x.test")]);
            prop_assert_eq!(message.subject(), Some(&*subject));
            prop_assert_eq!(message.body_text(0).unwrap_or_default().replace("\r\n", "\n"), text);
            prop_assert!((clock::now().as_secs() as i64 - message.date().unwrap().to_timestamp()).abs() < 3600);
            prop_assert!(bytes.is_ascii() && bytes.split(|byte| *byte == b'\n').all(|line| line.len() < 1000));
        }
    }
}
