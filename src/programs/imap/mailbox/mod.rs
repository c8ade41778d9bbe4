//! Mailboxes and their names.
//!
//! Invariant: a mailbox answers only to the name that the server lists, so no other spelling escapes a rule.

mod open;

pub use open::{Fetched, Open, close, current_uidvalidity};

use super::connection::Connection;
use super::wire::{Command, Item, utf7};
use crate::error::Result;
use crate::policy::vocabulary::literal;
use crate::server::tool::{Argument, Shape, Value};
use crate::text::{escape, names};

/// A mailbox name as rules see it: in UTF-8, with `INBOX` in upper case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    /// The name in its one spelling.
    pub fn new(name: String) -> Self {
        Self(literal::with_upper_case_inbox(name))
    }

    /// The name that the server spells so. Some that have only IMAP4rev1 send UTF-8 too, or a bare ampersand.
    fn spelt(item: &Item, connection: &Connection) -> Self {
        let spelt = String::from_utf8_lossy(item.spelling());
        Self::new(utf7::decode(&spelt).filter(|_| !connection.speaks_rev2()).unwrap_or_else(|| spelt.into()))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For messages.
    pub fn shown(&self) -> String {
        format!("\"{}\"", escape::shortened(&self.0, 200))
    }

    /// Its spelling on the wire, for a mailbox that need not exist.
    pub fn encoded(&self, connection: &Connection) -> Result<String> {
        if self.0.contains(char::is_control) {
            bail!("a mailbox name cannot hold control characters, as {} does", self.shown());
        }
        Ok(if connection.speaks_rev2() { self.0.clone() } else { utf7::encode(&self.0) })
    }

    /// Its spelling on the wire, if the server lists it.
    pub fn find(&self, connection: &mut Connection) -> Result<Vec<u8>> {
        if self.0 == "INBOX" {
            return Ok(self.0.clone().into());
        }
        if !connection.mailboxes.contains_key(&self.0) {
            list(connection, "LIST")?;
        }
        connection.mailboxes.get(&self.0).cloned().ok_or_else(|| {
            let near = names::nearest(&self.0, connection.mailboxes.keys().map(String::as_str));
            let hint = near.map(|near| format!("did you mean \"{}\"? ", escape::line(near))).unwrap_or_default();
            error!("there is no mailbox {}; {hint}The tool mailboxes lists them", self.shown())
        })
    }
}

impl Argument for Name {
    fn shape() -> Shape {
        Shape::Text
    }

    fn from_conformed(value: Value) -> Self {
        Self::new(String::from_conformed(value))
    }
}

/// A mailbox in a list.
pub struct Listed {
    /// Such as `\Trash`.
    pub attributes: Vec<String>,
    /// What separates its name from a child's.
    pub delimiter: Option<String>,
    /// Its name.
    pub name: Name,
    /// Its spelling on the wire.
    pub encoded: Vec<u8>,
}

/// All mailboxes by name: with the verb `LIST` those that exist, with `LSUB` those subscribed to.
pub fn list(connection: &mut Connection, verb: &str) -> Result<Vec<Listed>> {
    // IMAP4rev2 has no LSUB.
    let (start, answer) =
        if verb == "LSUB" && connection.speaks_rev2() { ("LIST (SUBSCRIBED)", "LIST") } else { (verb, verb) };
    let plain = Command::new(start).string("").string("*");
    // RFC 6154 asks so without LIST-EXTENDED too, which RFC 5258 lets a server refuse.
    let options =
        if connection.can("LIST-EXTENDED") { "RETURN (SPECIAL-USE CHILDREN)" } else { "RETURN (SPECIAL-USE)" };
    let asks = verb == "LIST" && connection.can("SPECIAL-USE");
    let extended = asks.then(|| connection.attempt(&plain.clone().words(options))).transpose()?;
    let reply = extended.filter(|reply| reply.refusal().is_none()).map_or_else(|| connection.run(&plain), Ok)?;
    let read = |items: &[Item]| {
        let [attributes, delimiter, name, ..] = items else { return None };
        Some(Listed {
            attributes: words(attributes),
            delimiter: delimiter.text().map(String::from),
            name: Name::spelt(name, connection),
            encoded: name.spelling().to_vec(),
        })
    };
    let mut listed: Vec<_> = reply.named(answer).filter_map(read).collect();
    listed.sort_by(|one, other| one.name.0.cmp(&other.name.0));
    if verb == "LIST" {
        connection.mailboxes = listed.iter().map(|each| (each.name.0.clone(), each.encoded.clone())).collect();
    }
    Ok(listed)
}

/// A number about a mailbox, such as `MESSAGES`, if the server gives it.
pub fn status(connection: &mut Connection, name: &Name, item: &str) -> Result<Option<u32>> {
    let command = Command::new("STATUS").string(name.find(connection)?).words(&format!("({item})"));
    let reply = connection.run(&command)?;
    // A server may also speak of other mailboxes, and give further numbers.
    let own =
        reply.named("STATUS").filter(|items| items.first().is_some_and(|it| Name::spelt(it, connection) == *name));
    let pairs = own.filter_map(|items| items.get(1)).flat_map(|pairs| pairs.list().chunks_exact(2));
    Ok(pairs.filter(|pair| pair[0].is(item)).last().and_then(|pair| pair[1].number()))
}

/// The members of a list of flags or attributes.
pub fn words(list: &Item) -> Vec<String> {
    list.list().iter().filter_map(|word| word.text().map(String::from)).collect()
}
