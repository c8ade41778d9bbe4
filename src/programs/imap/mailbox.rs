//! Mailboxes: their names, and what can be asked of one that is open.
//!
//! Invariant: a mailbox answers only to the name that the server lists, so a rule cannot be escaped by another
//! spelling. Messages are reached only through [`Open`], whose UIDVALIDITY was checked.

use std::collections::{BTreeMap, HashSet};

use super::connection::Connection;
use super::wire::{Command, Item, uids, utf7};
use crate::error::Result;
use crate::server::tool::{Argument, Shape, Value};
use crate::text::{escape, names};

/// A mailbox name as rules see it: in UTF-8, with `INBOX` in upper case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    /// The name in its one spelling.
    pub fn new(mut name: String) -> Self {
        let starts_so = name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("INBOX"));
        if starts_so && (name.len() == 5 || name[5..].starts_with(['/', '.'])) {
            name[..5].make_ascii_uppercase();
        }
        Self(name)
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
    pub fn encoded(&self) -> Result<String> {
        if self.0.contains(char::is_control) {
            bail!("a mailbox name cannot hold control characters, as {} does", self.shown());
        }
        Ok(utf7::encode(&self.0))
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
    let mut command = Command::new(verb).string("").string("*");
    if verb == "LIST" && connection.can("LIST-EXTENDED") && connection.can("SPECIAL-USE") {
        command = command.words("RETURN (SPECIAL-USE CHILDREN)");
    }
    let read = |items: &[Item]| {
        let [attributes, delimiter, name, ..] = items else { return None };
        // Some servers send UTF-8, or a bare ampersand.
        let spelt = String::from_utf8_lossy(name.spelling());
        Some(Listed {
            attributes: words(attributes),
            delimiter: delimiter.text().map(String::from),
            name: Name::new(utf7::decode(&spelt).unwrap_or_else(|| spelt.into())),
            encoded: name.spelling().to_vec(),
        })
    };
    let mut listed: Vec<_> = connection.run(&command)?.named(verb).filter_map(read).collect();
    listed.sort_by(|one, other| one.name.0.cmp(&other.name.0));
    if verb == "LIST" {
        connection.mailboxes = listed.iter().map(|each| (each.name.0.clone(), each.encoded.clone())).collect();
    }
    Ok(listed)
}

/// The members of a list of flags or attributes.
pub fn words(list: &Item) -> Vec<String> {
    list.list().iter().filter_map(|word| word.text().map(String::from)).collect()
}

/// What the server sent about one message: names and values in turn.
#[derive(Default)]
pub struct Fetched(Vec<Item>);

impl Fetched {
    /// The value of an attribute such as `FLAGS`.
    pub fn get(&self, name: &str) -> Option<&Item> {
        self.0.chunks_exact(2).rfind(|pair| pair[0].is(name)).map(|pair| &pair[1])
    }

    /// The content of the one section that was asked for. Servers differ in how they repeat its name.
    pub fn section(&self) -> &[u8] {
        let is_section = |name: &Item| name.spelling().to_ascii_uppercase().starts_with(b"BODY[");
        self.0.chunks_exact(2).find(|pair| is_section(&pair[0])).and_then(|pair| pair[1].bytes()).unwrap_or_default()
    }
}

/// A mailbox that is open on a connection.
pub struct Open<'a> {
    /// The connection.
    pub connection: &'a mut Connection,
    /// Its name.
    pub name: &'a Name,
    /// The number under which its UIDs hold.
    pub uidvalidity: u32,
    /// The flags that it can keep, if the server has said.
    permanent_flags: Option<String>,
}

impl<'a> Open<'a> {
    /// Opens a mailbox so that no command can change it.
    pub fn examine(connection: &'a mut Connection, name: &'a Name, uidvalidity: Option<&str>) -> Result<Self> {
        Self::open("EXAMINE", connection, name, uidvalidity)
    }

    /// Opens a mailbox for changes.
    pub fn select(connection: &'a mut Connection, name: &'a Name, uidvalidity: &str) -> Result<Self> {
        Self::open("SELECT", connection, name, Some(uidvalidity))
    }

    /// Every call opens its mailbox anew: another client may have renamed or replaced it since the last.
    fn open(verb: &str, connection: &'a mut Connection, name: &'a Name, expected: Option<&str>) -> Result<Self> {
        let command = Command::new(verb).string(name.find(connection)?);
        connection.exists = 0;
        let reply = connection.run(&command)?;
        let uidvalidity: Option<u32> = reply.code("UIDVALIDITY").and_then(|number| number.trim().parse().ok());
        let uidvalidity = uidvalidity.ok_or_else(|| error!("the server gave no UIDVALIDITY for {}", name.shown()))?;
        if let Some(expected) = expected.filter(|expected| expected.trim() != uidvalidity.to_string()) {
            bail!(
                "UIDVALIDITY mismatch: {} has {uidvalidity}, not {}, so its UIDs may name other messages; nothing was \
                 done. List its messages again",
                name.shown(),
                escape::shortened(expected, 20)
            );
        }
        if verb == "SELECT" && reply.code("READ-ONLY").is_some() {
            bail!("nothing was done: the server lets this account only read {}", name.shown());
        }
        Ok(Self { connection, name, uidvalidity, permanent_flags: reply.code("PERMANENTFLAGS").map(String::from) })
    }

    /// Whether `flag` would outlast the connection. A server takes any other too, and then forgets it.
    pub fn keeps(&self, flag: &str) -> bool {
        let covers = |kept: &str| kept.eq_ignore_ascii_case(flag) || (kept == r"\*" && !flag.starts_with('\\'));
        self.permanent_flags.as_ref().is_none_or(|all| all.split([' ', '(', ')']).any(covers))
    }

    /// The UIDs that match `criteria`, which must be our own words.
    pub fn search(&mut self, criteria: &str) -> Result<Vec<u32>> {
        Ok(self.connection.run(&Command::new("UID SEARCH").words(criteria))?.numbers("SEARCH"))
    }

    /// Splits `wanted` into the messages that exist and the others, in the order given.
    pub fn split_by_presence(&mut self, wanted: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
        if wanted.is_empty() {
            return Ok(Default::default());
        }
        let present: HashSet<u32> = self.search(&format!("UID {}", uids::spell(wanted)))?.into_iter().collect();
        Ok(wanted.iter().partition(|uid| present.contains(uid)))
    }

    /// The `attributes` of those messages among `wanted` that exist.
    pub fn fetch(&mut self, wanted: &[u32], attributes: &str) -> Result<BTreeMap<u32, Fetched>> {
        let mut found = BTreeMap::<u32, Fetched>::new();
        if wanted.is_empty() {
            return Ok(found);
        }
        let command = Command::new("UID FETCH").words(&uids::spell(wanted)).words(&format!("(UID {attributes})"));
        for mut items in self.connection.run(&command)?.into_data() {
            let is_fetch = items.get(1).is_some_and(|word| word.is("FETCH"));
            let Some(Item::List(pairs)) = items.pop().filter(|_| is_fetch) else { continue };
            let fetched = Fetched(pairs);
            // News of other clients' changes comes in the same form.
            if let Some(uid) = fetched.get("UID").and_then(Item::number).filter(|uid| wanted.contains(uid)) {
                found.entry(uid).or_default().0.extend(fetched.0);
            }
        }
        Ok(found)
    }

    /// The `attributes` of one message, which must exist.
    pub fn fetch_one(&mut self, uid: u32, attributes: &str) -> Result<Fetched> {
        let fetched = self.fetch(&[uid], attributes)?.remove(&uid);
        fetched.ok_or_else(|| error!("{} has no message {uid}; it may have been moved or removed", self.name.shown()))
    }

    /// Up to `length` bytes of a section of a message, as stored.
    pub fn fetch_range(&mut self, uid: u32, section: &str, start: usize, length: usize) -> Result<Vec<u8>> {
        let fetched = self.fetch_one(uid, &format!("BODY.PEEK[{section}]<{start}.{length}>"))?;
        Ok(fetched.section()[..length.min(fetched.section().len())].to_vec())
    }
}
