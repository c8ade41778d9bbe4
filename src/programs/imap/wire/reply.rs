//! The responses to one command, and what they say together.

use super::{Command, Item, Status, uids};
use crate::error::Result;

/// About as many as fit in a reply that spells each one out.
const MAX_MATCHES: usize = 1_000_000;

/// All that the server said in answer to a command.
#[derive(Default)]
pub struct Reply {
    /// The responses that are data.
    pub data: Vec<Vec<Item>>,
    /// The untagged ones, then the one that ended the command.
    pub statuses: Vec<Status>,
}

impl Reply {
    /// What follows `name` in each response that starts with it.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [Item]> {
        self.data.iter().filter_map(move |items| items.split_first().filter(|(word, _)| word.is(name))).map(|it| it.1)
    }

    /// What a search found: the numbers in the responses that start with `name`, or with IMAP4rev2's `ESEARCH`.
    pub fn matches(&self, name: &str) -> Result<Vec<u32>> {
        let mut found: Vec<u32> = self.named(name).flatten().filter_map(Item::number).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let unusable = |why: &str| error!("the server's ESEARCH answer cannot be used: {why}");
        for items in self.named("ESEARCH") {
            let after = |word| items.iter().position(|item| item.is(word)).map(|at| items.get(at + 1));
            if let Some(set) = after("ALL") {
                let members = set.and_then(|set| uids::expand(&set.text()?, MAX_MATCHES - found.len()));
                let too_many = || unusable(&format!("its set is malformed, or has over {MAX_MATCHES} messages"));
                found.extend(members.ok_or_else(too_many)?);
            } else if ["MIN", "MAX", "COUNT", "PARTIAL"].into_iter().filter_map(after).flatten().any(|it| !it.is("0")) {
                return Err(unusable("it has matches, but does not list them all"));
            }
        }
        Ok(found)
    }

    /// The arguments of the response code `name`.
    pub fn code(&self, name: &str) -> Option<&str> {
        self.codes(name).last()
    }

    /// The same for each time that it came.
    pub fn codes(&self, name: &str) -> impl Iterator<Item = &str> {
        self.statuses.iter().filter_map(move |status| status.code(name))
    }

    /// The status that ended the command, unless that is `OK`.
    pub fn refusal(&self) -> Option<&Status> {
        self.statuses.last().filter(|status| status.word != "OK")
    }

    /// Turns a refusal of `command` into an error, in the server's own words.
    pub fn accepted(self, command: &Command) -> Result<Self> {
        match self.refusal() {
            Some(status) => bail!("the server refused {}: {}", command.verb(), status.quote()),
            None => Ok(self),
        }
    }
}
