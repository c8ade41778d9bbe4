//! The tools `sessionlog_submit` and `sessionlog_query`.

use serde_json::{Value, json};

use super::squeeze::{page, squeeze};
use super::{MaxBytes, Memory, Room, room, with_next_offset};
use crate::error::Result;
use crate::programs::context::logs::{self, Filter, Log};
use crate::programs::context::store::Store;
use crate::programs::context::workspace::Workspace;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};
use crate::text::escape;

const DATE: &str = "2026-03-01";

tool! {
    /// Store the log of a session, for later search. It replaces the one with the same sourceType and sessionId, so
    /// send all its entries each time.
    "sessionlog_submit" (Hints::CHANGES) => pub struct Submit {
        /// {"sourceType": your name, "sessionId", "title", "model", "started": ISO 8601, "entries": [{"requestId",
        /// "queryTitle", "queryText", "response"}]} as a string. Only the first two are needed, and others are kept.
        json: String,
    }
}

impl Run<Memory> for Submit {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let (workspace, log) = (Workspace::of(memory, call)?, Log::parse(&self.json)?);
        let mut request = workspace.request("write", &[]);
        request.reason = format!("Store the session log {}; no file changes", escape::line(&log.id()));
        request.details.push(("View log".into(), self.json));
        let _permit = workspace.authorize(request)?;
        log.save(&Store::open(workspace.folder)?)?;
        Ok(Output::object(&json!({"success": true, "id": log.id()})))
    }
}

tool! {
    /// Get session logs, the latest start first. If cut, go on at nextOffset. For the rest of a log with nextEntry,
    /// pass its sessionId and firstEntry.
    "sessionlog_query" (Hints::READS) => pub struct Query {
        /// A log's sourceType.
        agent: Option<String>,
        sessionId: Option<String>,
        /// A part of its name.
        model: Option<String>,
        /// A part of a title, query, interpretation or response, in any case.
        text: Option<String>,
        /// The earliest start, as an ISO 8601 time or date.
        from: Option<String>,
        /// The latest start.
        to: Option<String>,
        limit: Between<1, 1000> = 100,
        offset: Between<0> = 0,
        /// How many entries of each log to pass over.
        firstEntry: Between<0> = 0,
        max_bytes: MaxBytes,
    }
}

impl Run<Memory> for Query {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let whole_day = |to: String| if to.len() == DATE.len() { to + "T23:59:59.999" } else { to };
        let from = self.from.map(|time| logs::day_number("from", &time)).transpose()?;
        let to = self.to.map(|time| logs::day_number("to", &whole_day(time))).transpose()?;
        let filter =
            Filter { agent: self.agent, session: self.sessionId, model: self.model, text: self.text, from, to };
        let workspace = Workspace::of(memory, call)?;
        let _permit = workspace.permit_to_read(&[])?;
        let (mut room, offset) = (room(call, self.max_bytes), self.offset.0 as usize);
        let (mut items, mut total) = (Vec::new(), 0);
        if let Some(store) = Store::existing(workspace.folder)? {
            let ids = filter.ids(&store)?;
            total = ids.len();
            for id in ids.iter().skip(offset).take(self.limit.0 as usize) {
                let mut log = Value::from(logs::load(&store, id)?);
                let first = self.firstEntry.0 as usize;
                if let Some(entries) = log.get_mut("entries").and_then(Value::as_array_mut) {
                    entries.drain(..first.min(entries.len()));
                }
                if room.take(&log) {
                    items.push(log);
                    continue;
                } else if items.is_empty() {
                    items.push(start_of(log, first, &mut room));
                }
                break;
            }
        }
        Ok(Output::object(&with_next_offset(json!({"totalCount": total, "items": items}), offset, total)))
    }
}

/// As much as fits of a log whose entries start at `first`.
fn start_of(mut log: Value, first: usize, room: &mut Room) -> Value {
    let Some(Value::Array(entries)) = log.get_mut("entries").map(Value::take) else { return squeeze(room, log) };
    let (mut log, count) = (squeeze(room, log), entries.len());
    let entries = page(room, entries);
    if entries.len() < count {
        log["nextEntry"] = (first + entries.len()).into();
    }
    log["entries"] = entries.into();
    log
}
