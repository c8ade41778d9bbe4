//! The audit trail, newest first, a page at a time.
//!
//! Invariant: one request reads a bounded part of the trail, however long that is, and says where to go on.

use std::ops::ControlFlow;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{done, read};
use crate::config::Dirs;
use crate::error::{Context, Result};
use crate::policy::audit::{ROTATE_BYTES, Trail};
use crate::policy::history::{History, Position};
use crate::programs::admin::owner::audit;
use crate::text::escape;

const PAGE_RECORDS: usize = 100;
const PAGE_READ_BYTES: usize = 16 << 20;
const MAX_WORDS: usize = 16;
const MAX_SHOWN_CHARS: usize = 2000;

/// Members that say nothing about the call.
const BOOKKEEPING: [&str; 4] = ["v", "seq", "time", "prev"];

/// An empty member selects everything.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Query {
    /// Words that must all occur, in any letter case.
    text: String,
    outcome: String,
    program: String,
    tool: String,
    user: String,
    /// Times as records spell them. The second is excluded.
    since: String,
    until: String,
    cursor: Option<String>,
}

/// Rejects most lines without parsing them.
struct Filter<'a> {
    query: &'a Query,
    /// Such as `"tool":"exec"`. No string holds that, since its quotes would be escaped.
    members: Vec<Finder<'static>>,
    /// Each as a line spells it, and as it is.
    words: Vec<[RegexMatcher; 2]>,
    time: Finder<'static>,
}

pub fn search(dirs: &Dirs, input: Value) -> Result<Value> {
    let query: Query = read(input)?;
    let filter = Filter::new(&query)?;
    let start = query.cursor.as_deref().map(position).transpose()?;
    let (mut records, mut lines, mut bytes) = (Vec::new(), 0, 0);
    let trail = Trail::new(&dirs.state, ROTATE_BYTES);
    let end = History::open(&trail)?.for_each_back(start, &mut |line| {
        (lines, bytes) = (lines + 1, bytes + line.len());
        records.extend(filter.select(line));
        let is_full = records.len() == PAGE_RECORDS || bytes >= PAGE_READ_BYTES;
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    let cursor = end.map(|end| format!("{}:{}", end.inode, end.offset));
    let file = escape::line(&trail.file(0).to_string_lossy());
    Ok(json!({"records": records, "searched": lines, "cursor": cursor, "file": file}))
}

pub fn verify(dirs: &Dirs, _: Value) -> Result<Value> {
    let trail = Trail::new(&dirs.state, ROTATE_BYTES);
    audit::verify(History::open(&trail)?, &trail).map(|report| done(&report))
}

fn position(cursor: &str) -> Result<Position> {
    let parsed = cursor.split_once(':').and_then(|(inode, offset)| inode.parse().ok().zip(offset.parse().ok()));
    parsed
        .map(|(inode, offset)| Position { inode, offset })
        .ok_or_else(|| error!("the cursor is invalid; search again"))
}

impl<'a> Filter<'a> {
    fn new(query: &'a Query) -> Result<Self> {
        let Query { outcome, program, tool, user, .. } = query;
        let members = [("outcome", outcome), ("program", program), ("tool", tool), ("user", user)];
        let members =
            members.into_iter().map(|(key, value)| (key, value.trim())).filter(|(_, value)| !value.is_empty());
        let members = members.map(|(key, value)| Finder::new(&format!("\"{key}\":{}", json!(value))).into_owned());
        if query.text.split_whitespace().count() > MAX_WORDS {
            bail!("search for at most {MAX_WORDS} words");
        }
        let literal = |text: &str| {
            let built = RegexMatcherBuilder::new().case_insensitive(true).fixed_strings(true).build(text);
            built.context(|| "cannot search for this")
        };
        let word = |word: &str| {
            let quoted = json!(word).to_string();
            Ok([literal(&quoted[1..quoted.len() - 1])?, literal(word)?])
        };
        let words = query.text.split_whitespace().map(word).collect::<Result<_>>()?;
        Ok(Self { query, members: members.collect(), words, time: Finder::new("\"time\":\"") })
    }

    /// The row for `line`, if it passes. A damaged line passes like any other, so that it is seen.
    fn select(&self, line: &[u8]) -> Option<Value> {
        let finds = |matcher: &RegexMatcher, text: &[u8]| matcher.is_match(text).unwrap_or(false);
        let may_pass = self.members.iter().all(|member| member.find(line).is_some())
            && self.is_in_time(line)
            && self.words.iter().all(|[spelt, _]| finds(spelt, line));
        if !may_pass {
            return None;
        }
        let record = serde_json::from_slice(line).ok().filter(Value::is_object).unwrap_or_else(
            || json!({"outcome": "damaged", "notes": ["This line is not a record.", String::from_utf8_lossy(line)]}),
        );
        let texts = || facts(&record).flat_map(|(_, items)| items);
        self.words.iter().all(|[_, word]| texts().any(|text| finds(word, text.as_bytes()))).then(|| row(&record))
    }

    fn is_in_time(&self, line: &[u8]) -> bool {
        let Query { since, until, .. } = self.query;
        let time = || self.time.find(line).map(|at| &line[at + self.time.needle().len()..]);
        (since.is_empty() || time().is_some_and(|time| time >= since.as_bytes()))
            && (until.is_empty() || time().is_some_and(|time| time < until.as_bytes()))
    }
}

/// Each member that describes the call, with its texts.
fn facts(record: &Value) -> impl Iterator<Item = (&str, impl Iterator<Item = &str>)> {
    let members = record.as_object().into_iter().flatten().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
    members.map(|(key, value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        (key.as_str(), items.iter().filter_map(Value::as_str))
    })
}

fn row(record: &Value) -> Value {
    let mut shown = serde_json::Map::new();
    for (key, items) in facts(record) {
        let (mut room, mut lines, mut left_out) = (MAX_SHOWN_CHARS, Vec::new(), 0);
        for item in items {
            match room {
                0 => left_out += 1,
                _ => lines.push(escape::shortened(item, room)),
            }
            room = room.saturating_sub(item.len() + 1);
        }
        lines.extend((left_out > 0).then(|| format!("[{left_out} more]")));
        shown.extend((!lines.is_empty()).then(|| (escape::shortened(key, 40), lines.into())));
    }
    let time = record["time"].as_str().map(|time| escape::shortened(time, 40));
    json!({"seq": record["seq"].as_u64(), "time": time, "subject": audit::subject(record), "facts": shown})
}
