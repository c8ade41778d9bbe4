//! The tools `repo_read`, `repo_write` and `repo_list`: operations of the file worker, in this server's result shapes.

use std::slice;

use serde_json::{Value, json};

use super::{MaxBytes, Memory};
use crate::error::{Context, Result};
use crate::files::{self, Encoding, Operation, Paging};
use crate::programs::context::workspace::Workspace;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, Text, tool};
use crate::text::budget::Budget;

/// A line of a listing, with a name of one letter, is at most this many times shorter than its entry.
const ENTRY_GROWTH: usize = 3;

tool! {
    /// Read a file. What is not text comes as Base64 in data. If cut, go on at nextOffset.
    "repo_read" (Hints::READS) => pub struct RepoRead {
        /// From the workdir.
        path: String,
        /// In bytes.
        offset: Between<0> = 0,
        max_bytes: MaxBytes,
    }
}

impl Run<Memory> for RepoRead {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let workspace = Workspace::of(memory, call)?;
        let path = workspace.locate(&self.path)?;
        let (permit, name) = (workspace.permit_to_read(slice::from_ref(&path))?, workspace.show(&path));
        let budget = call.budget(self.max_bytes.map(|bytes| bytes.0)).reserve(2 * name.len() + 100);
        let read = |encoding| {
            let read = files::Read { path: path.clone(), offset: self.offset.0, encoding };
            workspace.run(&permit, &Operation::Read(read), budget)
        };
        let piece = match read(Encoding::Utf8) {
            Ok(Output::Image { .. }) => read(Encoding::Base64)?,
            Err(_) if workspace.read(&permit, &path) == Ok(None) => {
                return Ok(Output::object(&json!({"path": name, "content": "", "exists": false})));
            }
            other => other?,
        };
        let Output::Object(piece) = piece else { bail!("the file worker sent no object") };
        let mut piece: Value = serde_json::from_str(&piece).context(|| "the file worker sent a broken answer")?;
        let mut result = json!({"path": name, "exists": true});
        for (theirs, ours) in [("text", "content"), ("data", "data"), ("size", "size"), ("next_offset", "nextOffset")] {
            if let Some(value) = piece.get_mut(theirs) {
                result[ours] = value.take();
            }
        }
        Ok(Output::object(&result))
    }
}

tool! {
    /// Create or replace a file, with missing parents.
    "repo_write" (Hints::CHANGES) => pub struct RepoWrite {
        path: String,
        content: Text,
    }
}

impl Run<Memory> for RepoWrite {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        if self.path.ends_with('/') || self.path.ends_with("/.") {
            bail!("the path names a directory; add a file's name");
        }
        let (workspace, Text(content)) = (Workspace::of(memory, call)?, self.content);
        let path = workspace.locate(&self.path)?;
        let sent = format!("File: {path}\n\nNew content:\n{content}");
        let draft = |permit: &_| workspace.draft(permit, &path, &content);
        let (permit, previewed) = workspace.permit_to_write(slice::from_ref(&path), &sent, &draft)?;
        workspace.write(&permit, &path, &content, previewed.map(|draft| draft.fingerprint))?;
        Ok(Output::object(&json!({"path": workspace.show(&path), "written": true})))
    }
}

tool! {
    /// List a directory, without what ignore files name. If cut, go on with nextCursor.
    "repo_list" (Hints::READS) => pub struct RepoList {
        path: String = ".",
        cursor: Option<String>,
    }
}

impl Run<Memory> for RepoList {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let workspace = Workspace::of(memory, call)?;
        let path = workspace.locate(&self.path)?;
        let (permit, name) = (workspace.permit_to_read(slice::from_ref(&path))?, workspace.show(&path));
        let budget = Budget::of_result(call.budget(None).reserve(2 * name.len()).encoded / ENTRY_GROWTH);
        let list =
            files::List { path, depth: 1, paging: Paging { no_ignore: false, limit: None, cursor: self.cursor } };
        let Output::Text(texts) = workspace.run(&permit, &Operation::List(list), budget)? else {
            bail!("the file worker sent no listing");
        };
        let entry = |line: &str| {
            let mut columns = line.splitn(3, '\t');
            let is_directory = columns.next() == Some(crate::sys::fs::Kind::Directory.name());
            json!({"name": columns.last(), "isDirectory": is_directory})
        };
        let entries: Value = texts.iter().take(1).flat_map(|rows| rows.lines()).map(entry).collect();
        let mut result = json!({"path": name, "entries": entries});
        let last_note = texts.get(1).and_then(|notes| notes.lines().last()).filter(|note| note.starts_with("[More"));
        if let Some((_, cursor)) = last_note.and_then(|note| note.trim_end_matches(']').rsplit_once("cursor=")) {
            result["nextCursor"] = cursor.into();
        }
        Ok(Output::object(&result))
    }
}
