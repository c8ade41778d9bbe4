//! The tools that list and manage mailboxes.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::json;

use super::{CHANGES, READS, request, room, with_destination};
use crate::ask::queue::LIFETIME;
use crate::error::Result;
use crate::policy::{Permit, Request};
use crate::programs::imap::Mail;
use crate::programs::imap::connection::Connection;
use crate::programs::imap::mailbox::{self, Listed, Name};
use crate::programs::imap::wire::Command;
use crate::protocol::Output;
use crate::server::{Between, Call, Run, choice, tool};
use crate::sys::lock;

tool! {
    /// List all mailboxes as [attributes, delimiter, name]. Attributes such as \Trash and \Drafts give their purpose.
    "mailboxes" (READS) => pub struct Mailboxes {
        /// next_offset of a cut result.
        offset: Between<0> = 0,
    }
}

tool! {
    /// List the subscribed mailboxes, in the same form.
    "lsub" (READS) => pub struct Lsub {
        /// next_offset of a cut result.
        offset: Between<0> = 0,
    }
}

impl Run<Mail> for Mailboxes {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        list(mail, call, "LIST", self.offset.0 as usize)
    }
}

impl Run<Mail> for Lsub {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        list(mail, call, "LSUB", self.offset.0 as usize)
    }
}

fn list(mail: &Mail, call: &Call, verb: &str, offset: usize) -> Result<Output> {
    // No mailbox has the empty name, so a rule for the lists opens none.
    let mut request = request(call, "read", &Name::new(String::new()), &[("Reads", "the names of the mailboxes")]);
    request.dimensions[0].scopes[0].label = "only the list of mailboxes".into();
    let listed = mail.connected(call.authorize(request)?, call, |connection| mailbox::list(connection, verb))?;
    let row = |each: &Listed| json!([each.attributes, each.delimiter, each.name.as_str()]);
    let rows = room(call).fill(listed.iter().skip(offset).map(row));
    let end = offset + rows.len().max(1);
    let mut result = json!({"mailboxes": rows});
    if end < listed.len() {
        result["next_offset"] = end.into();
    }
    Ok(Output::object(&result))
}

choice! {
    pub enum Operation {
        Create = "create",
        Rename = "rename",
        Delete = "delete",
        Subscribe = "subscribe",
        Unsubscribe = "unsubscribe",
    }
}

tool! {
    /// Create, rename or delete a mailbox, or change its subscription.
    "mailbox" (CHANGES) => pub struct Mailbox {
        operation: Operation,
        /// Its full name, with the delimiter that mailboxes shows.
        mailbox: Name,
        /// The new name, for rename.
        destination: Option<Name>,
        /// Delete it even if it holds messages. They are lost for good.
        force: bool = false,
    }
}

impl Run<Mail> for Mailbox {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let Self { operation, mailbox: name, destination, force } = &self;
        if (*operation == Operation::Rename) != destination.is_some() {
            bail!("rename needs a destination, and no other operation takes one");
        }
        let verb = operation.word().to_uppercase();
        let ask_for = |name: &Name| {
            let request = request(call, "mailbox", name, &[("Operation", operation.word())]);
            destination.iter().fold(request, with_destination)
        };
        let permit = match *operation == Operation::Delete && *force {
            true => authorize_forced_delete(mail, call, name, ask_for(name))?,
            false => call.authorize(ask_for(name))?,
        };
        call.note(format!("{verb} {}", name.shown()));
        mail.connected(permit, call, |connection| {
            mailbox::close(connection)?;
            let encoded = match operation {
                Operation::Create => name.encoded(connection)?.into(),
                // A subscription can outlive its mailbox.
                Operation::Unsubscribe => subscribed_as(connection, name)?,
                _ => name.find(connection)?,
            };
            let mut command = Command::new(&verb).string(&encoded);
            if let Some(destination) = destination {
                command = command.string(destination.encoded(connection)?);
                refuse_denied_children(connection, call, name, &ask_for)?;
            }
            if *operation == Operation::Delete && !force {
                refuse_unless_empty(connection, name)?;
            }
            connection.mailboxes.clear();
            connection.change(&command)
        })?;
        Ok(Output::object(&json!({"ok": true})))
    }
}

/// The forced deletes whose second check is pending, by user and mailbox, and when the first one passed.
pub type HalfAllowed = HashMap<(Option<String>, String), Instant>;

/// A one-time approval of `delete` is carried over to the repeated call, unless a rule now speaks of it.
fn authorize_forced_delete(mail: &Mail, call: &Call, name: &Name, delete: Request) -> Result<Permit> {
    let key = (call.caller.user.clone(), name.as_str().to_owned());
    let earlier = {
        let mut half_allowed = lock(&mail.memory.half_allowed);
        half_allowed.retain(|_, since| since.elapsed() < LIFETIME);
        half_allowed.remove(&key)
    };
    drop(call.authorize_relayed(delete, earlier.map(|_| "the permit for the same call before"), false)?);
    let since = earlier.unwrap_or_else(Instant::now);
    let permit = call.authorize(request(call, "expunge", name, &[("Messages", "all, with the mailbox itself")]));
    if call.pending_id().is_some() {
        lock(&mail.memory.half_allowed).insert(key, since);
    }
    permit
}

fn subscribed_as(connection: &mut Connection, name: &Name) -> Result<Vec<u8>> {
    let subscribed = mailbox::list(connection, "LSUB")?.into_iter().find(|each| each.name == *name);
    subscribed
        .map(|each| each.encoded)
        .ok_or_else(|| error!("{} is not subscribed; lsub lists those that are", name.shown()))
}

/// Children are renamed with their parent, which would take them out of the reach of their rules.
fn refuse_denied_children(
    connection: &mut Connection,
    call: &Call,
    parent: &Name,
    ask_for: &dyn Fn(&Name) -> Request,
) -> Result<()> {
    let is_child = |each: &&Listed| {
        let rest = each.name.as_str().strip_prefix(parent.as_str());
        rest.zip(each.delimiter.as_deref()).is_some_and(|(rest, delimiter)| rest.starts_with(delimiter))
    };
    let listed = mailbox::list(connection, "LIST")?;
    let check = |child: &Listed| call.authorize_relayed(ask_for(&child.name), Some("the permit for its parent"), true);
    listed.iter().filter(is_child).try_for_each(|child| check(child).map(drop))
}

fn refuse_unless_empty(connection: &mut Connection, name: &Name) -> Result<()> {
    let holds_none =
        |word: &String| word.eq_ignore_ascii_case(r"\Noselect") || word.eq_ignore_ascii_case(r"\NonExistent");
    let listed = mailbox::list(connection, "LIST")?;
    if listed.iter().any(|each| each.name == *name && each.attributes.iter().any(holds_none)) {
        return Ok(());
    }
    match mailbox::status(connection, name, "MESSAGES")? {
        Some(0) => Ok(()),
        count => {
            let count = count.map_or("an unknown number of".into(), |count| count.to_string());
            bail!("{} was not deleted: it holds {count} messages; move them first, or pass force", name.shown())
        }
    }
}
