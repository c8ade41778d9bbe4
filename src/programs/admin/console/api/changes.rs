//! What mcp-fs has changed or staged: the list, the diffs, and apply, undo and discard.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{done, read};
use crate::config::Dirs;
use crate::error::Result;
use crate::files::{Listed, Owner, State, Verb};
use crate::text::escape;

const MAX_LISTED: usize = 2000;
const MAX_DIFF_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
struct Input {
    id: String,
    #[serde(default)]
    verb: String,
    cursor: Option<String>,
}

/// The latest `limit` changes, newest first.
pub fn list(dirs: &Dirs, input: Value) -> Result<Value> {
    let limit = read::<usize>(input["limit"].clone())?.min(MAX_LISTED);
    let listed = Owner::new(dirs).list(limit + 1)?;
    let has_more = listed.len() > limit && limit < MAX_LISTED;
    Ok(json!({"changes": listed.iter().take(limit).map(describe).collect::<Value>(), "more": has_more}))
}

fn describe(change: &Listed) -> Value {
    let verbs: &[&str] = match change.state {
        State::Staged => &["discard", "apply"],
        State::Done => &["undo"],
        _ => &[],
    };
    json!({
        "id": change.id,
        "time": change.time,
        "state": change.state.name(),
        "what": escape::shortened(&change.what, 1000),
        "instance": escape::line(&change.instance),
        "user": change.user.as_deref().map(escape::line),
        "workdir": escape::line(&change.workdir),
        "files": change.files.iter().map(|file| escape::line(file)).collect::<Value>(),
        "fileCount": change.file_count,
        "note": change.note.as_deref().map(escape::line),
        "verbs": verbs,
    })
}

/// The part of a diff that starts at `cursor`, and the cursor of the next part, if there is one.
pub fn show(dirs: &Dirs, input: Value) -> Result<Value> {
    let Input { id, cursor, .. } = read(input)?;
    let cursor = cursor.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let page = Owner::new(dirs).diff(&id, cursor, MAX_DIFF_BYTES)?;
    Ok(json!({"diff": escape::block(&page.text), "cursor": page.next.map(|next| next.to_string())}))
}

pub fn act(dirs: &Dirs, input: Value) -> Result<Value> {
    let Input { id, verb, .. } = read(input)?;
    let verb = match verb.as_str() {
        "apply" => Verb::Apply,
        "undo" => Verb::Undo,
        "discard" => Verb::Discard,
        _ => bail!("a change can be applied, undone or discarded"),
    };
    Owner::new(dirs).operate(&id, verb).map(|report| done(&report))
}
