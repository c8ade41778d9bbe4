//! Session logs: what an agent reports about its work, stored as it was sent.
//!
//! Invariant: a log is checked whole before it replaces the one with the same agent and session.

use std::fmt::Write;

use rusqlite::{Connection, named_params};
use serde_json::{Map, Value};

use super::store::Store;
use crate::error::{Context, Result};
use crate::text::budget::MAX_BYTES_LIMIT;
use crate::text::escape;

const LONGEST_NAME: usize = 200;
/// The members of an entry that the `text` filter looks at.
const SEARCHED: [&str; 4] = ["queryTitle", "queryText", "interpretation", "response"];

/// A log that may be stored.
pub struct Log {
    members: Map<String, Value>,
    started: Option<f64>,
}

impl Log {
    pub fn parse(json: &str) -> Result<Self> {
        if json.len() as u64 > MAX_BYTES_LIMIT {
            bail!("a log may have {MAX_BYTES_LIMIT} bytes; go on under a new sessionId");
        }
        let members: Map<_, _> =
            serde_json::from_str(json.trim_start_matches('\u{FEFF}')).context(|| "json must hold one JSON object")?;
        for key in ["sourceType", "sessionId"] {
            let is_name = |text: &str| !text.trim().is_empty() && text.len() <= LONGEST_NAME;
            if !members.get(key).and_then(Value::as_str).is_some_and(is_name) {
                bail!("the log needs {key}, spelt so: a string of 1 to {LONGEST_NAME} bytes");
            }
        }
        let given = |key| members.get(key).filter(|value| !value.is_null());
        if given("entries").is_some_and(|it| !it.as_array().is_some_and(|all| all.iter().all(Value::is_object))) {
            bail!("the log's entries must be an array of objects");
        }
        let started = given("started").map(|time| day_number("started", time.as_str().unwrap_or_default()));
        Ok(Self { started: started.transpose()?, members })
    }

    /// `AGENT/SESSION`, with any slash in the agent's name escaped so that no two logs share it.
    pub fn id(&self) -> String {
        let agent = text(&self.members, "sourceType").replace('%', "%25").replace('/', "%2F");
        format!("{agent}/{}", text(&self.members, "sessionId"))
    }

    /// A log that does not say when it started counts from its first submission.
    pub fn save(&self, store: &Store) -> Result<()> {
        let said = entries(&self.members).flat_map(|entry| SEARCHED.map(|key| text(entry, key)));
        let words = said.chain([text(&self.members, "title")]).collect::<Vec<_>>().join("\n").to_lowercase();
        let sql = "INSERT OR REPLACE INTO logs VALUES (:agent, :session, :id, random() | 1, :model,
                   coalesce(:started, (SELECT started FROM logs WHERE id = :id), julianday()), :json, :words)";
        let values = named_params! {
            ":agent": text(&self.members, "sourceType"),
            ":session": text(&self.members, "sessionId"),
            ":id": self.id(),
            ":model": text(&self.members, "model"),
            ":started": self.started,
            ":json": serde_json::to_string(&self.members).expect("plain data"),
            ":words": words,
        };
        store.change(|db| db.execute(sql, values)).map(drop)
    }
}

/// Which logs are wanted.
pub struct Filter {
    pub agent: Option<String>,
    pub session: Option<String>,
    pub model: Option<String>,
    pub text: Option<String>,
    pub from: Option<f64>,
    pub to: Option<f64>,
}

impl Filter {
    /// The IDs of the logs that pass, the latest start first.
    pub fn ids(&self, store: &Store) -> Result<Vec<String>> {
        let sql = "SELECT id FROM logs
            WHERE (:agent IS NULL OR agent = :agent COLLATE NOCASE) AND (:session IS NULL OR session = :session)
            AND (:model IS NULL OR instr(lower(model), lower(:model))) AND (:text IS NULL OR instr(words, :text))
            AND (:from IS NULL OR started >= :from) AND (:to IS NULL OR started <= :to) ORDER BY started DESC, id";
        let values = named_params! {
            ":agent": self.agent,
            ":session": self.session,
            ":model": self.model,
            ":text": self.text.as_deref().map(str::to_lowercase),
            ":from": self.from,
            ":to": self.to,
        };
        store.read(|db| db.prepare(sql)?.query_map(values, |row| row.get(0))?.collect())
    }
}

/// The log with this ID.
pub fn load(store: &Store, id: &str) -> Result<Map<String, Value>> {
    store.read(|db| {
        let json: String = db.query_row("SELECT json FROM logs WHERE id = ?", [id], |row| row.get(0))?;
        serde_json::from_str(&json).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
    })
}

/// An ISO 8601 time as SQLite counts days. Without a zone it is UTC.
pub fn day_number(name: &str, time: &str) -> Result<f64> {
    let convert = |db: Connection| db.query_row("SELECT julianday(?)", [time], |row| row.get(0));
    let day: Option<f64> = Connection::open_in_memory().and_then(convert).context(|| "cannot use SQLite")?;
    // SQLite would also take `now`, a bare number or a time of day.
    day.filter(|_| time.as_bytes().get(4) == Some(&b'-')).ok_or_else(|| {
        let time = escape::shortened(time, 60);
        error!("{name} is \"{time}\", and must be a time such as 2026-03-01T09:30:00Z or a date such as 2026-03-01")
    })
}

/// A log as Markdown, with a heading for each entry, for the index.
pub fn render(log: &Map<String, Value>) -> String {
    let heading = |names: [&str; 2], of| names.map(|key| text(of, key)).join(" ").replace(['\r', '\n'], " ");
    let mut page = format!("# {}\n", heading(["title", "sessionId"], log).trim());
    for entry in entries(log) {
        let _ = writeln!(page, "\n## {}", heading(["queryTitle", "requestId"], entry).trim());
        for key in ["queryText", "interpretation", "response", "failureNote", "tags", "contextList", "actions"] {
            add_strings(entry.get(key).unwrap_or(&Value::Null), &mut page);
        }
        let dialog = entry.get("processingDialog").and_then(Value::as_array);
        dialog.into_iter().flatten().for_each(|turn| add_strings(&turn["content"], &mut page));
    }
    page
}

fn add_strings(value: &Value, page: &mut String) {
    match value {
        Value::String(text) if !text.is_empty() => page.extend([text.trim_end(), "\n"]),
        Value::Array(items) => items.iter().for_each(|item| add_strings(item, page)),
        Value::Object(members) => members.values().for_each(|member| add_strings(member, page)),
        _ => {}
    }
}

fn entries(log: &Map<String, Value>) -> impl Iterator<Item = &Map<String, Value>> {
    log.get("entries").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object)
}

fn text<'a>(members: &'a Map<String, Value>, key: &str) -> &'a str {
    members.get(key).and_then(Value::as_str).unwrap_or_default()
}
