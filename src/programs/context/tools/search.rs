//! The tools `context_search` and `context_pack`.
//!
//! Invariant: every change made before the call is in its result, or a note says what is missing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{MaxBytes, Memory, Room, room};
use crate::error::Result;
use crate::programs::context::embeddings::Vector;
use crate::programs::context::index::{Depth, Hit, Index, Search, Source};
use crate::programs::context::workspace::Workspace;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};
use crate::text::hex;

const LONGEST_QUERY: usize = 4000;
const CHARACTERS_PER_TOKEN: usize = 4;
/// How far down the ranking a pack looks for chunks that still fit.
const PACK_DEPTH: usize = 100;
/// For the vector of the query. A local model may have to be loaded first.
const QUERY_WAIT: Duration = Duration::from_secs(10);
/// For the vectors of new chunks, which go on being fetched afterwards.
const CHUNKS_WAIT: Duration = Duration::from_secs(2);

tool! {
    /// Search files, session logs and fetched GitHub issues. Best first, each hit with its path and lines.
    "context_search" (Hints::READS) => pub struct ContextSearch {
        /// Plain words or identifiers. There are no operators.
        query: String,
        limit: Between<1, 100> = 20,
        sourceType: Option<Source>,
        max_bytes: MaxBytes,
    }
}

impl Run<Memory> for ContextSearch {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let mut found = find(&Workspace::of(memory, call)?, &self.query, self.sourceType, self.limit.0 as usize)?;
        let mut room = room(call, self.max_bytes);
        room.take(&self.query.as_str().into());
        let chunks: Vec<_> = found.chunks.iter().take_while(|chunk| fits(&mut room, chunk)).cloned().collect();
        if let left_out @ 1.. = found.chunks.len() - chunks.len() {
            found.notes.push(format!("{left_out} more hits did not fit; raise max_bytes to see them."));
        }
        Ok(found.result(json!({"query": self.query}), chunks))
    }
}

tool! {
    /// Gather the best chunks for a task within a token budget. The same content and query give the same pack.
    "context_pack" (Hints::READS) => pub struct ContextPack {
        query: String,
        /// For the content of all chunks, at four characters a token.
        tokenBudget: Between<1, 200_000> = 8000,
        limit: Between<1, 100> = 20,
        sourceType: Option<Source>,
        /// Comes back in the result. Default: made from the query.
        queryId: Option<String>,
        max_bytes: MaxBytes,
    }
}

impl Run<Memory> for ContextPack {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let id = self.queryId.unwrap_or_else(|| hex(&Sha256::digest(&self.query)[..8]));
        if id.len() > 200 {
            bail!("queryId may have 200 bytes");
        }
        let mut found = find(&Workspace::of(memory, call)?, &self.query, self.sourceType, PACK_DEPTH)?;
        let mut room = room(call, self.max_bytes);
        let (mut chunks, mut tokens, mut contents) = (Vec::new(), 0, BTreeSet::new());
        for chunk in &found.chunks {
            let size = chunk["tokenCount"].as_u64().unwrap_or(0);
            if chunks.len() as u64 == self.limit.0 {
                break;
            } else if tokens + size > self.tokenBudget.0 || !contents.insert(chunk["content"].as_str()) {
                continue;
            } else if !fits(&mut room, chunk) {
                found.notes.push("The size of a result ended this pack before its budget did; raise max_bytes.".into());
                break;
            }
            tokens += size;
            chunks.push(chunk.clone());
        }
        if chunks.is_empty() && !found.chunks.is_empty() {
            found.notes.push("No hit is small enough; raise tokenBudget.".into());
        }
        Ok(found.result(json!({"queryId": id, "tokenCount": tokens}), chunks))
    }
}

struct Found {
    chunks: Vec<Value>,
    is_hybrid: bool,
    notes: Vec<String>,
}

impl Found {
    fn result(&self, mut result: Value, chunks: Vec<Value>) -> Output {
        let mut seen = BTreeSet::new();
        let keys = chunks.iter().map(|chunk| &chunk["path"]).filter(|path| seen.insert(path.as_str()));
        let keys: Value = keys.cloned().collect();
        result["mode"] = if self.is_hybrid { "hybrid" } else { "text" }.into();
        if !self.notes.is_empty() {
            result["notes"] = self.notes.clone().into();
        }
        (result["chunks"], result["sourceKeys"]) = (chunks.into(), keys);
        Output::object(&result)
    }
}

/// Its path is charged twice, for `sourceKeys`.
fn fits(room: &mut Room, chunk: &Value) -> bool {
    room.take(&chunk["path"]) && room.take(chunk)
}

fn find(workspace: &Workspace, text: &str, source: Option<Source>, limit: usize) -> Result<Found> {
    if text.len() > LONGEST_QUERY {
        bail!("a query may have {LONGEST_QUERY} bytes; keep the words that matter");
    }
    let permit = workspace.permit_to_read(&[])?;
    let mut notes = Vec::new();
    let mut vector: Option<Vector> = None;
    match &workspace.memory.endpoint {
        None => notes.push("Searched by text alone: embeddings_url is not set.".into()),
        Some(endpoint) => match endpoint.embed(&[text], QUERY_WAIT, workspace.call.cancel()) {
            Err(failure) => notes.push(format!("Searched by text alone: {}.", failure.cause)),
            Ok(mut vectors) => {
                vector = vectors.pop();
                let (done, unembedded) = Index::with(workspace, &mut notes, |index| {
                    let done = index.catch_up(workspace, &permit, Depth::Events)?;
                    index.use_model(&endpoint.model, vector.as_ref().map(Vec::len))?;
                    Ok((done, index.unembedded()?))
                })?;
                if unembedded > 0 {
                    let deadline = workspace.call.deadline().min(Instant::now() + CHUNKS_WAIT);
                    workspace.folder.embedder.work(workspace, endpoint, deadline, done.documents);
                }
            }
        },
    }
    let (done, hits, unembedded) = Index::with(workspace, &mut notes, |index| {
        let done = index.catch_up(workspace, &permit, Depth::Events)?;
        let hits = index.search(&Search { text, vector: vector.as_deref(), source, limit })?;
        Ok((done, hits, if vector.is_some() { index.unembedded()? } else { 0 }))
    })?;
    notes.extend(done.notes());
    if unembedded > 0 {
        let why = workspace.folder.embedder.failure().map_or("they are being fetched".into(), |it| it.to_string());
        notes.push(format!("{unembedded} chunks have no vectors yet, and were searched by text alone: {why}."));
    }
    Ok(Found { chunks: hits.into_iter().map(shown).collect(), is_hybrid: vector.is_some(), notes })
}

fn shown(hit: Hit) -> Value {
    let document = format!("{}:{}", hit.source, hit.path);
    json!({
        "id": format!("{document}-chunk-{}-{:08x}", hit.position, hit.hash as u64 >> 32),
        "documentId": document,
        "sourceType": hit.source,
        "path": hit.path,
        "startLine": hit.first_line,
        "endLine": hit.last_line,
        "heading": hit.heading,
        "chunkIndex": hit.position,
        "tokenCount": hit.content.chars().count().div_ceil(CHARACTERS_PER_TOKEN),
        "content": hit.content,
    })
}
