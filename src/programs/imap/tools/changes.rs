//! The tools that change messages: `flags`, `copy`, `move` and `expunge`.
//!
//! Invariant: each changes only the UIDs that were named, tries each once, and reports what came of it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{ADDS, CHANGES, MAX_UIDS, Room, Uid, distinct, request, room, with_destination};
use crate::error::{Error, Result};
use crate::policy::{Permit, Request, Verdict};
use crate::programs::imap::Mail;
use crate::programs::imap::filter::is_keyword;
use crate::programs::imap::mailbox::{Name, Open};
use crate::programs::imap::mime::Headers;
use crate::programs::imap::wire::{Command, Reply, uids};
use crate::protocol::Output;
use crate::server::{Call, Preview, Run, choice, tool};
use crate::text::escape;

const SYSTEM_FLAGS: [&str; 5] = [r"\Seen", r"\Flagged", r"\Answered", r"\Deleted", r"\Draft"];
const MAX_FLAGS: usize = 20;
const MAX_PREVIEWED: usize = 100;

choice! {
    pub enum Operation { Add = "add", Remove = "remove" }
}

tool! {
    /// Add or remove flags.
    "flags" (CHANGES) => pub struct Flags {
        mailbox: Name,
        uidvalidity: String,
        uids: Vec<Uid>,
        operation: Operation,
        /// \Seen, \Flagged, \Answered, \Deleted, \Draft, or keywords such as $Junk.
        flags: Vec<String>,
    }
}

tool! {
    /// Copy messages to another mailbox. new_uids are their UIDs there.
    "copy" (ADDS) => pub struct CopyTo {
        mailbox: Name,
        uidvalidity: String,
        uids: Vec<Uid>,
        destination: Name,
    }
}

tool! {
    /// Move messages to another mailbox; to delete them, to the one marked \Trash. new_uids are their UIDs there.
    "move" (CHANGES) => pub struct MoveTo {
        mailbox: Name,
        uidvalidity: String,
        uids: Vec<Uid>,
        destination: Name,
    }
}

tool! {
    /// Remove messages for good. Only those with the flag \Deleted go.
    "expunge" (CHANGES) => pub struct Expunge {
        mailbox: Name,
        uidvalidity: String,
        uids: Option<Vec<Uid>>,
        /// In place of uids: every \Deleted message, whoever flagged it.
        all: bool = false,
    }
}

/// Flags in their usual spelling, checked so that they can go into a command.
pub fn checked_flags(flags: &[String]) -> Result<Vec<&str>> {
    if flags.len() > MAX_FLAGS {
        bail!("flags takes at most {MAX_FLAGS}");
    }
    let mut checked = Vec::new();
    for flag in flags {
        // As a keyword, Seen would be stored without complaint and mean nothing.
        let system = SYSTEM_FLAGS.into_iter().find(|it| it[1..].eq_ignore_ascii_case(flag.trim_start_matches('\\')));
        checked.push(system.or(is_keyword(flag).then_some(flag)).ok_or_else(|| {
            let flag = escape::shortened(flag, 70);
            error!("\"{flag}\" is not one of {}, or a keyword such as $Junk", SYSTEM_FLAGS.join(", "))
        })?);
    }
    Ok(checked)
}

/// Some messages of a mailbox, as a call names them.
struct Selection<'a> {
    mailbox: &'a Name,
    uidvalidity: &'a str,
    uids: Vec<u32>,
}

impl<'a> Selection<'a> {
    fn new(mailbox: &'a Name, uidvalidity: &'a str, uids: &[Uid]) -> Result<Self> {
        Ok(Self { mailbox, uidvalidity, uids: distinct(uids, MAX_UIDS)? })
    }

    fn request(&self, call: &Call, action: &str, facts: &[(&str, &str)]) -> Request {
        let messages = format!("{} (UID {})", self.uids.len(), uids::spell(&self.uids));
        request(call, action, self.mailbox, &[&[("Messages", &*messages)], facts].concat())
    }

    /// Who sent the messages and what about, since UIDs tell a person nothing. Only a local prompt gets this.
    fn preview(&self, mail: &Mail, call: &Call, verdict: &Verdict) -> Result<Preview> {
        let shown = &self.uids[..self.uids.len().min(MAX_PREVIEWED)];
        let permit = Permit::new(verdict.grants.clone(), verdict.restrictions.clone());
        let fetched = mail.connected(permit, call, |connection| {
            let mut mailbox = Open::examine(connection, self.mailbox, Some(self.uidvalidity))?;
            mailbox.fetch(shown, "BODY.PEEK[HEADER.FIELDS (FROM SUBJECT)]")
        })?;
        let mut lines = String::new();
        for (uid, each) in &fetched {
            let headers = Headers::parse(each.section());
            let texts = [headers.addresses("from"), headers.all("subject").next()];
            let [from, subject] = texts.map(|text| escape::shortened(&text.unwrap_or_default(), 100));
            lines += &format!("{uid}  {from}  {subject}\n");
        }
        if shown.len() < self.uids.len() {
            lines += &format!("and {} more\n", self.uids.len() - shown.len());
        }
        Ok(Preview { details: vec![("View messages".into(), lines)], ..Preview::default() })
    }

    /// Gets leave, and lets `change` work on those that exist and add to the result.
    fn change(
        &self,
        (mail, call): (&Mail, &Call),
        request: Request,
        change: impl Fn(&mut Open, &[u32], &mut Value) -> Result<()>,
    ) -> Result<Output> {
        let only_reads = request.action == "copy";
        let permit = call.authorize_with(request, Some(&|verdict| self.preview(mail, call, verdict)))?;
        mail.connected(permit, call, |connection| {
            let mut mailbox = match only_reads {
                true => Open::examine(connection, self.mailbox, Some(self.uidvalidity))?,
                false => Open::select(connection, self.mailbox, self.uidvalidity)?,
            };
            let (present, missing) = mailbox.split_by_presence(&self.uids)?;
            if present.is_empty() {
                bail!("nothing was done: {} has none of these UIDs; list its messages again", self.mailbox.shown());
            }
            call.note(format!("UID {} in {}", uids::spell(&present), self.mailbox.shown()));
            let mut result = json!({"ok": true, "uidvalidity": mailbox.uidvalidity, "uids": present});
            add_unless_empty(&mut result, "missing_uids", &missing);
            change(&mut mailbox, &present, &mut result)?;
            // The lists hold each UID twice at most, and are worth more than the budget.
            call.budget(None);
            Ok(Output::object(&result))
        })
    }

    fn transfer(&self, (mail, call): (&Mail, &Call), action: &str, destination: &Name) -> Result<Output> {
        let request = with_destination(self.request(call, action, &[]), destination);
        self.change((mail, call), request, |mailbox, present, result| {
            if action == "move" {
                mailbox.connection.need("MOVE", r"copy, add the flag \Deleted, and expunge these UIDs")?;
            }
            call.note(format!("to {}", destination.shown()));
            let target = destination.find(mailbox.connection)?;
            let command = |set: &str| Command::new("UID").words(&action.to_uppercase()).words(set).string(&target);
            let replies = match mailbox.change(present, command) {
                Err(cause) if action == "move" => return Err(half_moved(mailbox, present, cause)),
                replies => replies?,
            };
            if let Some((uidvalidity, new)) = new_uids(&replies) {
                result["destination_uidvalidity"] = uidvalidity.into();
                result["new_uids"] = present.iter().map(|uid| json!(new.get(uid))).collect();
            }
            Ok(())
        })
    }
}

fn add_unless_empty(result: &mut Value, key: &str, uids: &[u32]) {
    if !uids.is_empty() {
        result[key] = uids.into();
    }
}

/// The destination's UIDVALIDITY and each message's UID there, from a server that tells.
fn new_uids(replies: &[Reply]) -> Option<(u32, HashMap<u32, u32>)> {
    let (mut uidvalidity, mut pairs) = (None, HashMap::new());
    for code in replies.iter().flat_map(|reply| reply.codes("COPYUID")).take(MAX_UIDS) {
        let [number, old, new] = code.split(' ').collect::<Vec<_>>()[..] else { return None };
        uidvalidity = number.parse().ok();
        pairs.extend(uids::expand(old, MAX_UIDS)?.into_iter().zip(uids::expand(new, MAX_UIDS)?));
    }
    Some((uidvalidity?, pairs))
}

/// Unlike a copy, a move that the server refuses may have taken some of the messages (RFC 6851, section 3.3).
fn half_moved(mailbox: &mut Open, members: &[u32], cause: Error) -> Error {
    if !mailbox.connection.is_in_step() {
        return cause;
    }
    let error = match mailbox.split_by_presence(members) {
        Ok((_, gone)) if gone.is_empty() => return cause,
        Ok((_, gone)) => error!("{cause}. Yet these UIDs have left, so look for them there: {}", uids::spell(&gone)),
        Err(_) => error!("{cause}. Some of the messages may have moved; look before trying again"),
    };
    error.in_doubt(true)
}

impl Run<Mail> for Flags {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let selection = Selection::new(&self.mailbox, &self.uidvalidity, &self.uids)?;
        let flags = checked_flags(&self.flags)?;
        let (label, sign) = if self.operation == Operation::Add { ("Add", '+') } else { ("Remove", '-') };
        let request = selection.request(call, "flags", &[(label, &flags.join(" "))]);
        selection.change((mail, call), request, |mailbox, present, _| {
            for flag in &flags {
                if mailbox.keeps(flag) {
                    continue;
                }
                let place = self.mailbox.shown();
                if sign == '+' {
                    bail!("nothing was done: the server does not keep the flag {flag} in {place}");
                }
                let has_it = flag.strip_prefix('\\').map_or_else(|| format!("KEYWORD {flag}"), str::to_uppercase);
                if !mailbox.among(present, &has_it)?.is_empty() {
                    bail!("nothing was done: the server does not let this account remove the flag {flag} in {place}");
                }
            }
            let change = format!("{sign}FLAGS.SILENT ({})", flags.join(" "));
            call.note(&change);
            mailbox.change(present, |set| Command::new("UID STORE").words(set).words(&change)).map(drop)
        })
    }
}

impl Run<Mail> for CopyTo {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        Selection::new(&self.mailbox, &self.uidvalidity, &self.uids)?.transfer((mail, call), "copy", &self.destination)
    }
}

impl Run<Mail> for MoveTo {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        Selection::new(&self.mailbox, &self.uidvalidity, &self.uids)?.transfer((mail, call), "move", &self.destination)
    }
}

impl Run<Mail> for Expunge {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        match (&self.uids, self.all) {
            (Some(uids), false) => self.named(mail, call, uids),
            (None, true) => self.all(mail, call),
            _ => {
                bail!(r"nothing was removed: give either uids, or all: true for every \Deleted message of the mailbox")
            }
        }
    }
}

impl Expunge {
    fn named(&self, mail: &Mail, call: &Call, uids: &[Uid]) -> Result<Output> {
        let selection = Selection::new(&self.mailbox, &self.uidvalidity, uids)?;
        selection.change((mail, call), selection.request(call, "expunge", &[]), |mailbox, present, result| {
            mailbox.connection.need("UIDPLUS", r"it can only remove all \Deleted messages at once, with all: true")?;
            if mailbox.among(present, "DELETED")?.is_empty() {
                bail!(r"nothing was removed: none of these messages has the flag \Deleted; add it with flags first");
            }
            mailbox.change(present, |set| Command::new("UID EXPUNGE").words(set))?;
            let (kept, removed) = mailbox.split_by_presence(present).map_err(unverified)?;
            result["uids"] = removed.into();
            report_kept(result, &kept);
            Ok(())
        })
    }

    fn all(&self, mail: &Mail, call: &Call) -> Result<Output> {
        let request = request(call, "expunge", &self.mailbox, &[("Messages", r"all that have the flag \Deleted")]);
        mail.connected(call.authorize(request)?, call, |connection| {
            let mut mailbox = Open::select(connection, &self.mailbox, &self.uidvalidity)?;
            let mut removed = mailbox.search("DELETED")?;
            call.note(format!("{} messages in {}", removed.len(), self.mailbox.shown()));
            mailbox.connection.change(&Command::new("EXPUNGE"))?;
            let mut kept = mailbox.search("DELETED").map_err(unverified)?;
            kept.sort_unstable();
            removed.retain(|uid| kept.binary_search(uid).is_err());
            let listed = Room(room(call).0 / 2).fill(removed.iter().take(MAX_UIDS).map(|uid| json!(uid)));
            let uidvalidity = mailbox.uidvalidity;
            let mut result = json!({"ok": true, "uidvalidity": uidvalidity, "count": removed.len(), "uids": listed});
            report_kept(&mut result, &kept[..kept.len().min(MAX_UIDS)]);
            Ok(Output::object(&result))
        })
    }
}

fn unverified(cause: Error) -> Error {
    error!("the server accepted EXPUNGE, but what it removed is not known; list the messages. Cause: {cause}")
        .in_doubt(true)
}

fn report_kept(result: &mut Value, kept: &[u32]) {
    add_unless_empty(result, "kept_uids", kept);
    if !kept.is_empty() {
        result["ok"] = false.into();
        result["note"] = r"kept_uids are still there: they lack \Deleted, or go only by a move to \Trash".into();
    }
}
