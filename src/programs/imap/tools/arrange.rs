//! The tools `threads` and `sort`, for which the server arranges all matches at once.

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

use super::{READS, request, room};
use crate::error::Result;
use crate::programs::imap::filter::Filter;
use crate::programs::imap::mailbox::Name;
use crate::programs::imap::wire::Item;
use crate::programs::imap::{Mail, search};
use crate::protocol::Output;
use crate::server::{Between, Call, Run, choice, tool};
use crate::sys::{lock, random};
use crate::text::{escape, hex};

/// Several clients may share a server. Beyond this many snapshots, the oldest is dropped.
const MAX_SNAPSHOTS: usize = 8;

const INSTEAD: &str = "search with the tool messages";

tool! {
    /// Group the matching messages by subject, as nested arrays of UIDs, oldest thread first.
    "threads" (READS) => pub struct Threads {
        mailbox: Name,
        uidvalidity: Option<String>,
        /// As for messages.
        filter: Option<Map<String, Value>>,
        /// Only these UIDs, as "LOW:HIGH".
        uid_range: Option<String>,
        /// next_offset of a cut result.
        offset: Between<0> = 0,
    }
}

impl Run<Mail> for Threads {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let mut filter = Filter::parse(self.filter)?;
        if let Some(range) = &self.uid_range {
            filter = Filter::All(vec![uid_range(range)?, filter]);
        }
        let offset = self.offset.0 as usize;
        mail.read(call, &self.mailbox, self.uidvalidity.as_deref(), |mailbox| {
            mailbox.connection.need("THREAD=ORDEREDSUBJECT", INSTEAD)?;
            let reply = search::arrange(mailbox, "UID THREAD ORDEREDSUBJECT", &filter)?;
            let threads: Vec<_> = reply.named("THREAD").flatten().collect();
            let shown = room(call).fill(threads.iter().copied().skip(offset).map(tree));
            let end = offset + shown.len();
            if shown.is_empty() && end < threads.len() {
                bail!(
                    "the thread at offset {offset} is too long for a result; narrow uid_range, or use the next offset"
                );
            }
            let mut result = json!({"uidvalidity": mailbox.uidvalidity, "count": threads.len(), "threads": shown});
            if let Some(range) = &self.uid_range {
                result["uid_range"] = range.as_str().into();
            }
            if end < threads.len() {
                result["next_offset"] = end.into();
            }
            Ok(Output::object(&result))
        })
    }
}

fn uid_range(range: &str) -> Result<Filter> {
    match range.split_once(':').map(|(low, high)| (low.trim().parse::<u32>(), high.trim().parse::<u32>())) {
        Some((Ok(low @ 1..), Ok(high))) if low <= high => Ok(Filter::Key(format!("UID {low}:{high}"))),
        _ => {
            bail!("uid_range must be two UIDs, the lower first, as in 1:500; not \"{}\"", escape::shortened(range, 40))
        }
    }
}

/// A thread as RFC 5256 spells it. By subject there are no grandchildren: any that a server sends count as children.
fn tree(thread: &Item) -> Value {
    fn members(item: &Item) -> Vec<u32> {
        item.number().map_or_else(|| item.list().iter().flat_map(members).collect(), |uid| vec![uid])
    }
    let members = members(thread);
    let has_root = thread.list().first().is_some_and(|first| first.list().is_empty());
    let is_bare = |index| has_root && (index == 0 || members.len() == 2);
    members.iter().enumerate().map(|(index, uid)| if is_bare(index) { json!(uid) } else { json!([uid]) }).collect()
}

choice! {
    pub enum Operation { Create = "create", Page = "page", Discard = "discard" }
}

tool! {
    /// Sort the matching messages by subject, then date, into a snapshot of UIDs, and page through it.
    "sort" (READS) => pub struct Sort {
        mailbox: Name,
        operation: Operation = "create",
        /// For create; as for messages.
        filter: Option<Map<String, Value>>,
        /// For page and discard.
        snapshot_id: Option<String>,
        offset: Between<0> = 0,
        limit: Between<1, 1000> = 100,
    }
}

/// The sorted lists that can be paged through, oldest first.
pub type Snapshots = VecDeque<Snapshot>;

/// The UIDs of one sort.
pub struct Snapshot {
    id: String,
    mailbox: Name,
    uidvalidity: u32,
    uids: Vec<u32>,
}

impl Run<Mail> for Sort {
    fn run(mut self, mail: &Mail, call: &Call) -> Result<Output> {
        let filter = Filter::parse(self.filter.take())?;
        match (self.operation, &self.snapshot_id) {
            (Operation::Create, None) => self.create(mail, call, &filter),
            (Operation::Create, Some(_)) => bail!("snapshot_id goes with the operation page or discard"),
            (_, None) => bail!("page and discard need the snapshot_id that create returned"),
            _ if !filter.is_empty() => bail!("only create takes a filter"),
            (Operation::Page, Some(id)) => mail.read(call, &self.mailbox, None, |mailbox| {
                let snapshots = lock(&mail.memory.snapshots);
                let snapshot = &snapshots[self.position(&snapshots, id)?];
                if snapshot.uidvalidity != mailbox.uidvalidity {
                    bail!("UIDVALIDITY mismatch: the mailbox was replaced after this snapshot; create a new one");
                }
                Ok(self.page(snapshot, call))
            }),
            (Operation::Discard, Some(id)) => {
                let _permit = call.authorize(request(call, "read", &self.mailbox, &[]))?;
                let mut snapshots = lock(&mail.memory.snapshots);
                let position = self.position(&snapshots, id)?;
                snapshots.remove(position);
                Ok(Output::object(&json!({"ok": true})))
            }
        }
    }
}

impl Sort {
    fn create(&self, mail: &Mail, call: &Call, filter: &Filter) -> Result<Output> {
        let (uidvalidity, uids) = mail.read(call, &self.mailbox, None, |mailbox| {
            mailbox.connection.need("SORT", INSTEAD)?;
            Ok((mailbox.uidvalidity, search::arrange(mailbox, "UID SORT (SUBJECT DATE)", filter)?.matches("SORT")?))
        })?;
        let snapshot = Snapshot { id: hex(&random::bytes::<16>()), mailbox: self.mailbox.clone(), uidvalidity, uids };
        let page = self.page(&snapshot, call);
        let mut snapshots = lock(&mail.memory.snapshots);
        if snapshots.len() == MAX_SNAPSHOTS {
            snapshots.pop_front();
        }
        snapshots.push_back(snapshot);
        Ok(page)
    }

    /// A snapshot is found only under its own mailbox, which is the one that the rules were asked about.
    fn position(&self, snapshots: &Snapshots, id: &str) -> Result<usize> {
        let position = snapshots.iter().position(|snapshot| snapshot.id == id && snapshot.mailbox == self.mailbox);
        position.ok_or_else(|| error!("{} has no such snapshot any more; create a new one", self.mailbox.shown()))
    }

    fn page(&self, Snapshot { id, uidvalidity, uids, .. }: &Snapshot, call: &Call) -> Output {
        let offset = self.offset.0 as usize;
        let shown = room(call).fill(uids.iter().skip(offset).take(self.limit.0 as usize).map(|uid| json!(uid)));
        let end = offset + shown.len();
        Output::object(&json!({
            "snapshot_id": id,
            "uidvalidity": uidvalidity,
            "count": uids.len(),
            "offset": offset,
            "uids": shown,
            "next_offset": (end < uids.len()).then_some(end),
        }))
    }
}
