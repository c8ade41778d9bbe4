//! Reads a server's lists through all their pages.
//!
//! Invariant: a list ends, however its cursors run and however much the server offers.

use std::collections::{HashMap, HashSet};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Client, Patience};
use crate::error::{Context, Result};
use crate::protocol::{MAX_MESSAGE_BYTES, code};
use crate::text::escape;

/// A server whose list has more pages than this is going in circles.
pub(super) const MAX_PAGES: usize = 1000;
const MAX_ENTRIES: usize = 20_000;

impl Client {
    /// Every tool, through all pages.
    pub fn tools(&self, patience: Patience) -> Result<Vec<Value>> {
        self.tools_with_meta(patience).map(|(tools, _)| tools)
    }

    /// The same, and the `_meta` of the last page.
    pub fn tools_with_meta(&self, patience: Patience) -> Result<(Vec<Value>, Value)> {
        let (written, about) = self.pages("tools/list", "tools", patience)?;
        let tools = written.iter().map(|tool| serde_json::from_str(tool).context(|| "invalid answer to tools/list"));
        Ok((tools.collect::<Result<_>>()?, serde_json::from_str(&about).unwrap_or_default()))
    }

    /// The entries under `member` in all pages of a list, as they were written.
    pub fn list(&self, method: &str, member: &str, patience: Patience) -> Result<Vec<String>> {
        self.pages(method, member, patience).map(|(entries, _)| entries)
    }

    fn pages(&self, method: &str, member: &str, patience: Patience) -> Result<(Vec<String>, String)> {
        let (mut entries, mut bytes, mut cursors) = (Vec::new(), 0, HashSet::new());
        let (mut params, mut about) = (json!({}), String::new());
        while cursors.len() < MAX_PAGES {
            // An empty cursor is a cursor, but some servers mean the end by it. They refuse it, or start again.
            let may_have_ended = params["cursor"] == "";
            let result = match self.exchange(method, params, patience, &mut |_, _| {})? {
                Ok(result) => result,
                Err(error) if error.code == code::METHOD_NOT_FOUND && cursors.is_empty() => {
                    return Ok(Default::default());
                }
                Err(error) if error.code == code::INVALID_PARAMS && may_have_ended => return Ok((entries, about)),
                Err(error) => bail!("{method} failed: {}", escape::shortened(&error.to_string(), 2000)),
            };
            let page: HashMap<String, &RawValue> = serde_json::from_str(result.get()).unwrap_or_default();
            let listed = page.get(member).and_then(|it| serde_json::from_str::<Vec<&RawValue>>(it.get()).ok());
            let listed = listed.ok_or_else(|| error!("the answer to {method} has no array named {member}"))?;
            let value_of = |json: &str| serde_json::from_str::<Value>(json).ok();
            let first_of_page = || listed.first().map(|it| value_of(it.get()));
            if may_have_ended && first_of_page() == entries.first().map(|it: &String| value_of(it)) {
                return Ok((entries, about));
            }
            about = page.get("_meta").map(|it| it.get().into()).unwrap_or_default();
            bytes += result.get().len();
            if bytes > MAX_MESSAGE_BYTES || entries.len() + listed.len() > MAX_ENTRIES {
                bail!("{method} gives more than {MAX_ENTRIES} entries or {} MiB", MAX_MESSAGE_BYTES >> 20);
            }
            entries.extend(listed.iter().map(|entry| entry.get().into()));
            let cursor = page.get("nextCursor").and_then(|it| serde_json::from_str::<String>(it.get()).ok());
            let Some(cursor) = cursor else { return Ok((entries, about)) };
            params = json!({"cursor": cursor});
            if !cursors.insert(cursor) {
                bail!("{method} goes in circles: the server repeats a cursor");
            }
        }
        bail!("{method} has more than {MAX_PAGES} pages")
    }
}
