//! The tree of a message's parts, as the server describes it in `BODYSTRUCTURE`.

use std::collections::BTreeMap;

use mail_parser::decoders::charsets::map::charset_decoder;
use serde_json::{Map, Value, json};

use super::{Transfer, headers};
use crate::programs::imap::wire::Item;
use crate::text::{charset, html};

/// Clients refuse JSON that nests much deeper than these many parts do.
const MAX_SHOWN_DEPTH: usize = 24;

/// A part, with the parts inside it.
#[derive(Debug, Clone, Default)]
pub struct Part {
    /// Such as `1.2`. A multipart that is the whole of a message has the number of that message.
    pub number: String,
    /// Such as `text/plain`, in lower case.
    pub content_type: String,
    /// Its bytes as stored.
    pub size: Option<u64>,
    parameters: BTreeMap<String, String>,
    encoding: String,
    disposition: Option<String>,
    disposition_parameters: BTreeMap<String, String>,
    /// What is only ever shown.
    details: Map<String, Value>,
    /// The members of a multipart, or the body of an attached message.
    children: Vec<Part>,
}

impl Part {
    /// Reads the structure of a whole message.
    pub fn parse(structure: &Item) -> Self {
        Self::body_of("", structure.list())
    }

    /// A message with its headers.
    pub fn whole_message() -> Self {
        Self { content_type: "message/rfc822".into(), ..Self::default() }
    }

    /// All that follows the headers, taken as plain text. It is the last resort for a broken multipart.
    pub fn whole_body() -> Self {
        Self { number: "TEXT".into(), content_type: "text/plain".into(), ..Self::default() }
    }

    fn body_of(message: &str, fields: &[Item]) -> Self {
        let is_multipart = matches!(fields.first(), Some(Item::List(_)));
        Self::read(if is_multipart { message.into() } else { child_number(message, 1) }, fields)
    }

    fn read(number: String, fields: &[Item]) -> Self {
        let mut part = Self { number, ..Self::default() };
        let members = fields.iter().take_while(|field| matches!(field, Item::List(_))).count();
        let (members, rest) = fields.split_at(members);
        let nil = Item::Atom("NIL".into());
        let mut rest = rest.iter();
        let mut next = || rest.next().unwrap_or(&nil);
        let lower = |item: &Item| item.bytes().map(|bytes| headers::decode(bytes).to_lowercase());
        let shown = |item: &Item| Value::from(item.bytes().map(headers::decode));
        let kind = if members.is_empty() { lower(next()).unwrap_or_default() } else { "multipart".into() };
        part.content_type = match (&*kind, &*lower(next()).unwrap_or_default()) {
            // RFC 2045 says so for a type that cannot be read.
            ("", _) | ("text", "") => "text/plain".into(),
            (kind, subtype) => format!("{kind}/{subtype}"),
        };
        part.parameters = headers::parameters(next());
        if members.is_empty() {
            part.details.insert("Content-ID".into(), shown(next()));
            part.details.insert("Content-Description".into(), shown(next()));
            part.encoding = lower(next()).unwrap_or_default();
            part.size = next().number();
            part.details.insert("Content-Transfer-Encoding".into(), part.encoding.clone().into());
            part.details.insert("Size".into(), part.size.into());
            if kind == "text" {
                part.details.insert("Lines".into(), next().number::<u64>().into());
            } else if kind == "message" && matches!(fields.get(7), Some(Item::List(_))) {
                part.details.insert("Message-Envelope".into(), headers::envelope(next()).into());
                part.children.push(Self::body_of(&part.number, next().list()));
                part.details.insert("Message-Lines".into(), next().number::<u64>().into());
            }
            part.details.insert("Content-MD5".into(), shown(next()));
        }
        for (index, member) in (1..).zip(members) {
            part.children.push(Self::read(child_number(&part.number, index), member.list()));
        }
        if let [disposition, parameters] = next().list() {
            (part.disposition, part.disposition_parameters) = (lower(disposition), headers::parameters(parameters));
        }
        let language = next();
        let languages: Vec<_> = [language].into_iter().chain(language.list()).filter_map(lower).collect();
        part.details.insert("Content-Language".into(), (!languages.is_empty()).then_some(languages).into());
        let remainder: Vec<_> = rest.filter_map(Item::bytes).map(headers::decode).collect();
        part.details.insert("Remainder".into(), (!remainder.is_empty()).then_some(remainder).into());
        part
    }

    /// The part of this number.
    pub fn find(&self, number: &str) -> Option<&Self> {
        if self.number == number { Some(self) } else { self.children.iter().find_map(|child| child.find(number)) }
    }

    /// Whether it only holds other parts.
    pub fn is_multipart(&self) -> bool {
        self.content_type.starts_with("multipart/")
    }

    /// The parts that are not multiparts, without looking into attached messages.
    pub fn leaves(&self) -> Vec<&Self> {
        if self.is_multipart() { self.children.iter().flat_map(Self::leaves).collect() } else { vec![self] }
    }

    /// Whether two of its parts are versions of the same content.
    pub fn has_as_alternatives(&self, numbers: [&str; 2]) -> bool {
        match self.children.iter().find(|child| numbers.iter().all(|number| child.find(number).is_some())) {
            Some(child) => child.has_as_alternatives(numbers),
            None => self.content_type == "multipart/alternative",
        }
    }

    /// The name that its sender gave it. That is any text, and never a path to use.
    pub fn name(&self) -> Option<&str> {
        self.disposition_parameters.get("filename").or(self.parameters.get("name")).map(String::as_str)
    }

    /// Whether it is something other than a version of the message's own text.
    pub fn is_attachment(&self) -> bool {
        let is_marked = self.disposition.as_deref().map_or(self.name().is_some(), |word| word == "attachment");
        is_marked || !matches!(&*self.content_type, "text/plain" | "text/html")
    }

    /// Whether it is HTML.
    pub fn is_html(&self) -> bool {
        self.content_type == "text/html"
    }

    /// Whether its own text is HTML, so that any plain part after that is only a footer.
    pub fn starts_with_html(&self) -> bool {
        self.leaves().into_iter().find(|part| !part.is_attachment()).is_some_and(Self::is_html)
    }

    /// Whether it can be read as text.
    pub fn is_text(&self) -> bool {
        let kind = &self.content_type;
        ["text/", "message/"].iter().any(|start| kind.starts_with(start))
            || ["/json", "/xml", "+json", "+xml", "/ics"].iter().any(|end| kind.ends_with(end))
    }

    /// Whether it may hold zero bytes, which a server alters unless it is asked for `BINARY`.
    pub fn is_binary(&self) -> bool {
        self.encoding == "binary" && !self.content_type.starts_with("message/") && !self.is_multipart()
    }

    /// How its bytes are stored.
    pub fn transfer(&self) -> Transfer {
        Transfer::named(&self.encoding)
    }

    /// The text of `stored`, which is all of the part or its start. HTML becomes plain text unless it is kept.
    pub fn text(&self, stored: &[u8], keep_html: bool) -> String {
        let (bytes, _) = self.transfer().decode(stored, true);
        // Servers report US-ASCII for a part that names no charset, and senders claim it for anything.
        let label = self.parameters.get("charset").map(String::as_str);
        let label = label.filter(|label| !label.eq_ignore_ascii_case("us-ascii"));
        // Mail has charsets that the web has not, such as UTF-7.
        let only_in_mail = label.filter(|_| charset::declared(&bytes, label, false).is_none());
        let text = match only_in_mail.and_then(|label| charset_decoder(label.as_bytes())) {
            Some(decode) => decode(&bytes),
            None => charset::decode(&bytes, self.size == Some(stored.len() as u64), label, self.is_html()),
        };
        if self.is_html() && !keep_html { html::to_text(&text) } else { text.replace("\r\n", "\n") }
    }

    /// Its entry in a list of attachments.
    pub fn summary(&self) -> Value {
        let Self { number, content_type, size, disposition, .. } = self;
        let name = self.name();
        without_nulls(
            json!({"part": number, "type": content_type, "name": name, "size": size, "disposition": disposition}),
        )
    }

    /// The whole tree as an object.
    pub fn describe(&self) -> Value {
        self.describe_within(MAX_SHOWN_DEPTH)
    }

    fn describe_within(&self, depth: usize) -> Value {
        let (kind, subtype) = self.content_type.split_once('/').unwrap_or_default();
        let mut object = json!({
            "MIME-Type": kind,
            "MIME-Subtype": subtype,
            "MIME-TxtType": self.content_type,
            "IMAP-Partnum": self.number,
            "Content-Type": self.parameters,
            "Disposition-Type": self.disposition,
            "Content-Disposition": self.disposition_parameters,
        });
        self.details.iter().for_each(|(key, value)| object[key] = value.clone());
        let mut children = self.children.iter().map(|child| child.describe_within(depth - 1));
        if depth == 0 {
            object["truncated"] = (!self.children.is_empty()).then_some(true).into();
        } else if self.is_multipart() {
            object["MIME-Subparts"] = children.collect();
        } else {
            object["Message-Bodystructure"] = children.next().into();
        }
        without_nulls(object)
    }
}

fn child_number(parent: &str, index: usize) -> String {
    if parent.is_empty() { index.to_string() } else { format!("{parent}.{index}") }
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}
