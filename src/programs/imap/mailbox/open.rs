//! What can be asked of a mailbox that is open.
//!
//! Invariant: messages are reached only through [`Open`], whose UIDVALIDITY was checked.

use std::collections::{BTreeMap, HashSet};

use super::{Name, status};
use crate::error::Result;
use crate::programs::imap::connection::{Connection, Opened};
use crate::programs::imap::mime::Part;
use crate::programs::imap::wire::{Command, Item, Reply, uids};
use crate::text::escape;

/// From this many messages on, a mailbox is worth keeping open: to open a Maildir, a server goes through them all.
const LARGE_MAILBOX: u32 = 10_000;

/// What the server sent about one message: names and values in turn.
#[derive(Default)]
pub struct Fetched(Vec<Item>);

impl Fetched {
    /// The value of an attribute such as `FLAGS`.
    pub fn get(&self, name: &str) -> Option<&Item> {
        self.0.chunks_exact(2).rfind(|pair| pair[0].is(name)).map(|pair| &pair[1])
    }

    /// The tree of parts, if `BODYSTRUCTURE` was asked for.
    pub fn structure(&self) -> Result<Part> {
        self.get("BODYSTRUCTURE").map(Part::parse).ok_or_else(|| error!("the server did not describe the message"))
    }

    /// The content of the one section that was asked for. Servers differ in how they repeat its name.
    pub fn section(&self) -> &[u8] {
        let is_section = |name: &Item| name.spelling().contains(&b'[');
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
        Self::anew("EXAMINE", connection, name)?.checked(uidvalidity)
    }

    /// The same, but goes on with the mailbox that is open if it has the [`current_uidvalidity`].
    pub fn resume(
        connection: &'a mut Connection,
        name: &'a Name,
        current: Option<u32>,
        uidvalidity: Option<&str>,
    ) -> Result<Self> {
        let kept = connection.kept(name.as_str()).map(|opened| opened.uidvalidity);
        if let Some(own) = kept.filter(|_| kept == current) {
            // This brings the news of other clients' changes. Dovecot warns in it if the mailbox's files have gone.
            let news = connection.attempt(&Command::new("NOOP"))?;
            if news.statuses.iter().all(|status| status.word == "OK") && news.code("UIDVALIDITY").is_none() {
                return Self { connection, name, uidvalidity: own, permanent_flags: None }.checked(uidvalidity);
            }
        }
        Self::examine(connection, name, uidvalidity)
    }

    /// Opens a mailbox for changes.
    pub fn select(connection: &'a mut Connection, name: &'a Name, uidvalidity: &str) -> Result<Self> {
        Self::anew("SELECT", connection, name)?.checked(Some(uidvalidity))
    }

    fn anew(verb: &str, connection: &'a mut Connection, name: &'a Name) -> Result<Self> {
        let command = Command::new(verb).string(name.find(connection)?);
        (connection.exists, connection.opened) = (0, None);
        let reply = connection.attempt(&command)?;
        connection.may_be_outdated = reply.refusal().is_some();
        let reply = reply.accepted(&command)?;
        let uidvalidity = reply.code("UIDVALIDITY").and_then(|number| number.trim().parse::<u32>().ok());
        let uidvalidity = uidvalidity.ok_or_else(|| error!("the server gave no UIDVALIDITY for {}", name.shown()))?;
        if connection.uidvalidities.insert(name.as_str().into(), uidvalidity).is_some_and(|old| old != uidvalidity) {
            connection.may_be_outdated = true;
            bail!("nothing was done: {} has just been replaced; call again", name.shown());
        }
        let is_kept = verb == "EXAMINE" && connection.exists >= LARGE_MAILBOX;
        connection.opened = Some(Opened { name: name.as_str().into(), uidvalidity, is_kept });
        if verb == "SELECT" && reply.code("READ-ONLY").is_some() {
            bail!("nothing was done: the server lets this account only read {}", name.shown());
        }
        Ok(Self { connection, name, uidvalidity, permanent_flags: reply.code("PERMANENTFLAGS").map(String::from) })
    }

    fn checked(self, expected: Option<&str>) -> Result<Self> {
        match expected.filter(|expected| expected.trim() != self.uidvalidity.to_string()) {
            Some(expected) => bail!(
                "UIDVALIDITY mismatch: {} has {}, not {}, so its UIDs may name other messages; nothing was done. List \
                 its messages again",
                self.name.shown(),
                self.uidvalidity,
                escape::shortened(expected, 20)
            ),
            None => Ok(self),
        }
    }

    /// Whether a change of `flag` would outlast the connection. A server takes any other too, and then forgets it.
    pub fn keeps(&self, flag: &str) -> bool {
        let covers = |kept: &str| kept.eq_ignore_ascii_case(flag) || (kept == r"\*" && !flag.starts_with('\\'));
        self.permanent_flags.as_ref().is_none_or(|all| all.split([' ', '(', ')']).any(covers))
    }

    /// The UIDs that match `criteria`, which must be our own words.
    pub fn search(&mut self, criteria: &str) -> Result<Vec<u32>> {
        self.connection.run(&Command::new("UID SEARCH").words(criteria))?.matches("SEARCH")
    }

    /// Splits `wanted` into the messages that exist and the others, in the order given.
    pub fn split_by_presence(&mut self, wanted: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
        let present = self.among(wanted, "")?;
        Ok(wanted.iter().partition(|uid| present.contains(uid)))
    }

    /// Those of `wanted` that exist and match `criteria`, which must be our own words or none.
    pub fn among(&mut self, wanted: &[u32], criteria: &str) -> Result<HashSet<u32>> {
        let mut found = HashSet::new();
        for piece in uids::in_pieces(wanted) {
            found.extend(self.search(format!("UID {} {criteria}", uids::spell(piece)).trim_end())?);
        }
        Ok(found)
    }

    /// Sends the change that `command` makes of a set of UIDs, for all of `members`.
    pub fn change(&mut self, members: &[u32], command: impl Fn(&str) -> Command) -> Result<Vec<Reply>> {
        let (mut replies, mut done) = (Vec::new(), 0);
        for piece in uids::in_pieces(members) {
            replies.push(self.connection.change(&command(&uids::spell(piece))).map_err(|cause| {
                match done {
                    0 => cause,
                    _ => error!(
                        "it was done for the first {done} of the messages, up to UID {}; then {cause}",
                        members[done - 1]
                    )
                    .in_doubt(true),
                }
            })?);
            done += piece.len();
        }
        Ok(replies)
    }

    /// The `attributes` of those messages among `wanted` that exist.
    pub fn fetch(&mut self, wanted: &[u32], attributes: &str) -> Result<BTreeMap<u32, Fetched>> {
        let mut found = BTreeMap::<u32, Fetched>::new();
        if wanted.is_empty() {
            return Ok(found);
        }
        let command = Command::new("UID FETCH").words(&uids::spell(wanted)).words(&format!("(UID {attributes})"));
        for mut items in self.connection.run(&command)?.data {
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

    /// The attribute that names the content of `part`, as stored.
    pub fn content_of(&self, part: &Part) -> String {
        let name = if part.is_binary() && self.connection.can("BINARY") { "BINARY" } else { "BODY" };
        format!("{name}.PEEK[{}]", part.number)
    }

    /// Up to `length` bytes of a part, as stored.
    pub fn fetch_range(&mut self, uid: u32, part: &Part, start: usize, length: usize) -> Result<Vec<u8>> {
        let fetched = self.fetch_one(uid, &format!("{}<{start}.{length}>", self.content_of(part)))?;
        Ok(fetched.section()[..length.min(fetched.section().len())].to_vec())
    }
}

/// Leaves the open mailbox, which a server may refuse to rename, or hang up over if another client deletes it.
pub fn close(connection: &mut Connection) -> Result<()> {
    if connection.opened.is_some() {
        // CLOSE would expunge. Failing to open another mailbox leaves this one too (RFC 3691, section 1).
        let failing = || Command::new("EXAMINE").string("mcp-imap-no-such-mailbox");
        connection.attempt(&if connection.can("UNSELECT") { Command::new("UNSELECT") } else { failing() })?;
        connection.opened = None;
    }
    Ok(())
}

/// That of the mailbox that `name` leads to now.
pub fn current_uidvalidity(connection: &mut Connection, name: &Name) -> Result<Option<u32>> {
    // For a mailbox that is open, a server answers even after it was replaced.
    if connection.opened.as_ref().is_some_and(|opened| opened.name == name.as_str()) {
        close(connection)?;
    }
    status(connection, name, "UIDVALIDITY")
}
