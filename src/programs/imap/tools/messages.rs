//! The tool `messages`: summaries of the newest matches, or of given UIDs.
//!
//! Invariant: a page ends where its cursor starts, whether the limit, the budget or the time ended it.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{MAX_UIDS, READS, Room, UNTRUSTED, Uid, distinct, room};
use crate::error::Result;
use crate::programs::imap::filter::{Filter, MAX_HEADERS, header_name};
use crate::programs::imap::mailbox::{Fetched, Name, Open, words};
use crate::programs::imap::mime::Headers;
use crate::programs::imap::wire::Item;
use crate::programs::imap::{Mail, search};
use crate::protocol::Output;
use crate::server::{Between, Call, Run, choice, record, tool};

const DEFAULT_LIMIT: usize = 100;
const DEFAULT_FIELDS: [Field; 5] = [Field::Subject, Field::From, Field::Date, Field::Flags, Field::Size];

/// About half of what the default budget holds, so that little is fetched in vain.
const BATCH: usize = 125;

choice! {
    pub enum Field {
        Uid = "uid",
        From = "from",
        To = "to",
        Cc = "cc",
        ReplyTo = "reply-to",
        Subject = "subject",
        Date = "date",
        MessageId = "message-id",
        Flags = "flags",
        Size = "size",
        Internaldate = "internaldate",
    }
}

record! {
    pub struct Cursor {
        uidvalidity: String,
        before_uid: Uid,
    }
}

tool! {
    /// List or search a mailbox, newest first, or get summaries of given UIDs.
    "messages" (READS) => pub struct Messages {
        mailbox: Name,
        /// Keys are ANDed. Substrings: from, to, cc, bcc, subject, body, text; header: {NAME: substring}.
        /// Days (2026-11-01): since, before, on, sent_since, sent_before, sent_on. Bytes: larger, smaller.
        /// true or false: seen, answered, flagged, deleted, draft, recent. keyword: one such as $Junk.
        /// any, all: [filters]; not: filter.
        filter: Option<Map<String, Value>>,
        /// Default 100.
        limit: Option<Between<1, 1000>>,
        /// next_cursor of the previous page.
        cursor: Option<Cursor>,
        /// Default: subject, from, date, flags, size.
        fields: Option<Vec<Field>>,
        /// Further headers to return, by name.
        headers: Option<Vec<String>>,
        /// Needed with uids.
        uidvalidity: Option<String>,
        /// These messages, in place of filter, limit and cursor.
        uids: Option<Vec<Uid>>,
    }
}

impl Run<Mail> for Messages {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let columns = Columns::new(self.fields, &self.headers.unwrap_or_default())?;
        let filter = Filter::parse(self.filter)?;
        let Some(uids) = self.uids else {
            let limit = self.limit.map_or(DEFAULT_LIMIT, |limit| limit.0 as usize);
            let before = self.cursor.as_ref().map(|cursor| cursor.before_uid.0 as u32);
            let uidvalidity = self.cursor.map(|cursor| cursor.uidvalidity).or(self.uidvalidity);
            return mail.read(call, &self.mailbox, uidvalidity.as_deref(), |mailbox| {
                let found = search::newest(mailbox, &filter, before, limit + 1)?;
                page(mailbox, found, limit, &columns, room(call))
            });
        };
        if self.uidvalidity.is_none() || !filter.is_empty() || self.cursor.is_some() || self.limit.is_some() {
            bail!("uids needs uidvalidity, and takes no filter, limit or cursor");
        }
        let uids = distinct(&uids, MAX_UIDS)?;
        mail.read(call, &self.mailbox, self.uidvalidity.as_deref(), |mailbox| {
            // Each UID is named once more at most, as missing or as remaining.
            let room = Room(room(call).0.saturating_sub(json!(uids).to_string().len()));
            let Rows { rows, missing, done } = columns.rows(mailbox, &uids, room)?;
            let mut result = frame(mailbox, rows, None, false);
            result["missing_uids"] = missing.into();
            if done < uids.len() {
                (result["more"], result["remaining_uids"]) = (true.into(), uids[done..].into());
            }
            Ok(Output::object(&result))
        })
    }
}

fn page(mailbox: &mut Open, found: search::Found, limit: usize, columns: &Columns, room: Room) -> Result<Output> {
    let Rows { rows, done, .. } = columns.rows(mailbox, &found.uids[..limit.min(found.uids.len())], room)?;
    let before = if done < found.uids.len() { Some(found.uids[done - 1]) } else { found.unsearched_below };
    Ok(Output::object(&frame(mailbox, rows, before, found.unsearched_below.is_some())))
}

fn frame(mailbox: &Open, rows: Vec<Value>, before: Option<u32>, incomplete: bool) -> Value {
    let uidvalidity = mailbox.uidvalidity;
    json!({
        "uidvalidity": uidvalidity,
        "untrusted": UNTRUSTED,
        "messages": rows,
        "more": before.is_some(),
        "incomplete": incomplete,
        "next_cursor": before.map(|uid| json!({"uidvalidity": uidvalidity.to_string(), "before_uid": uid})),
    })
}

impl Field {
    /// The attribute that holds it. Without one, it is the header of its name.
    fn attribute(self) -> Option<&'static str> {
        match self {
            Self::Uid => Some("UID"),
            Self::Flags => Some("FLAGS"),
            Self::Size => Some("RFC822.SIZE"),
            Self::Internaldate => Some("INTERNALDATE"),
            _ => None,
        }
    }
}

/// What each row shows.
struct Columns {
    fields: Vec<Field>,
    headers: Vec<String>,
}

struct Rows {
    rows: Vec<Value>,
    missing: Vec<u32>,
    /// How many of the UIDs are dealt with. It is never 0 unless there were none.
    done: usize,
}

impl Columns {
    fn new(fields: Option<Vec<Field>>, headers: &[String]) -> Result<Self> {
        if headers.len() > MAX_HEADERS {
            bail!("headers takes at most {MAX_HEADERS} names");
        }
        let headers = headers.iter().map(|name| header_name(name)).collect::<Result<_>>()?;
        let (mut fields, mut seen) = (fields.unwrap_or(DEFAULT_FIELDS.into()), HashSet::new());
        fields.retain(|field| seen.insert(field.word()));
        Ok(Self { fields, headers })
    }

    fn attributes(&self) -> String {
        let mut attributes: Vec<_> = self.fields.iter().filter_map(|field| field.attribute()).collect();
        attributes.retain(|attribute| *attribute != "UID");
        let headers = self.fields.iter().filter(|field| field.attribute().is_none()).map(|field| field.word());
        let headers: Vec<_> = headers.chain(self.headers.iter().map(String::as_str)).collect();
        let section = format!("BODY.PEEK[HEADER.FIELDS ({})]", headers.join(" ").to_uppercase());
        attributes.extend((!headers.is_empty()).then_some(&*section));
        if attributes.is_empty() { "FLAGS".into() } else { attributes.join(" ") }
    }

    fn rows(&self, mailbox: &mut Open, uids: &[u32], mut room: Room) -> Result<Rows> {
        let mut rows = Rows { rows: Vec::new(), missing: Vec::new(), done: 0 };
        for batch in uids.chunks(BATCH) {
            let fetched = mailbox.fetch(batch, &self.attributes())?;
            for &uid in batch {
                match fetched.get(&uid).map(|fetched| self.row(uid, fetched)) {
                    None => rows.missing.push(uid),
                    Some(row) if room.take(&row) => rows.rows.push(row),
                    Some(_) if rows.done > 0 => return Ok(rows),
                    Some(_) => {
                        rows.rows.push(json!({"uid": uid, "error": "too large; ask for fewer fields or headers"}))
                    }
                }
                rows.done += 1;
            }
        }
        Ok(rows)
    }

    fn row(&self, uid: u32, fetched: &Fetched) -> Value {
        let (headers, mut row) = (Headers::parse(fetched.section()), json!({"uid": uid}));
        for field in &self.fields {
            let (key, item) = (field.word(), field.attribute().and_then(|attribute| fetched.get(attribute)));
            row[key] = match field {
                Field::Uid | Field::Size => item.and_then(Item::number::<u64>).into(),
                Field::Flags => item.map(words).into(),
                Field::Internaldate => item.and_then(Item::text).into(),
                Field::From | Field::To | Field::Cc | Field::ReplyTo => headers.addresses(key).into(),
                Field::Subject | Field::Date | Field::MessageId => headers.all(key).next().into(),
            };
        }
        if !self.headers.is_empty() {
            row["headers"] = self.headers.iter().map(|name| (name, Value::from_iter(headers.all(name)))).collect();
        }
        row
    }
}
