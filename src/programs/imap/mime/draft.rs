//! Makes the messages that `append` stores, and checks those that come ready-made.
//!
//! Invariant: no argument can add a header of its own.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mail_builder::MessageBuilder;
use mail_builder::headers::address::Address;
use mail_builder::mime::MimePart;
use mail_parser::parsers::MessageStream;

use crate::error::{Context, Result};
use crate::sys::random;
use crate::text::{escape, hex};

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
        let mut message = MessageBuilder::new();
        for (header, lists) in self.people.into_iter().filter(|(_, lists)| !lists.is_empty()) {
            let people: Result<Vec<_>> = lists.iter().map(|list| addresses(list)).collect();
            message = message.header(header, Address::new_list(people.context(|| header.to_lowercase())?.concat()));
        }
        if let Some(subject) = self.subject {
            message = message.subject(one_line(subject).context(|| "subject")?);
        }
        if let Some(thread) = self.in_reply_to {
            let thread = message_ids(thread)?;
            message = message.in_reply_to(thread[thread.len() - 1]).references(thread);
        }
        let text = self.text.replace("\r\n", "\n").replace(['\r', '\n'], "\r\n");
        let body = if mbox_separator(text.as_bytes()).is_some() || text.contains('\0') {
            let lines: Vec<_> = text.as_bytes().chunks(57).map(|line| STANDARD.encode(line) + "\r\n").collect();
            MimePart::new("text/plain; charset=utf-8", lines.concat()).transfer_encoding("base64")
        } else {
            MimePart::new("text/plain", text)
        };
        // The usual host name in the ID would tell every recipient about this machine.
        let message = message.message_id(format!("{}@mcp-imap.invalid", hex(&random::bytes::<16>())));
        message.body(body).write_to_vec().context(|| "cannot make the draft")
    }
}

fn one_line(text: &str) -> Result<&str> {
    if text.contains(char::is_control) {
        bail!("it must be one line without control characters");
    }
    Ok(text)
}

fn addresses(list: &str) -> Result<Vec<Address<'static>>> {
    let line = format!("{}\n", one_line(list)?);
    let parsed = MessageStream::new(line.as_bytes()).parse_address();
    let is_address = |text: &&str| {
        let is_whole = text.rsplit_once('@').is_some_and(|(local, host)| !local.is_empty() && !host.is_empty());
        is_whole && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "<>,;".contains(c))
    };
    let read = |one: &mail_parser::Addr| {
        let name = one.name().map(|name| name.replace(char::is_control, " "));
        Some(Address::new_address(name, one.address().filter(is_address)?.to_owned()))
    };
    let people = parsed.as_address().and_then(|people| people.iter().map(read).collect());
    people.ok_or_else(|| {
        let list = escape::shortened(list, 100);
        error!("\"{list}\" is not a list of addresses, such as: a@example.net, \"Doe, Jo\" <b@example.net>")
    })
}

fn message_ids(text: &str) -> Result<Vec<&str>> {
    let ids: Vec<_> = text.split([' ', '<', '>']).filter(|id| !id.is_empty()).collect();
    if ids.is_empty() || !ids.iter().all(|id| id.contains('@') && id.bytes().all(|byte| byte.is_ascii_graphic())) {
        bail!("in_reply_to must be a Message-ID such as <1@example.net>; messages gives it in the field message-id");
    }
    Ok(ids)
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
