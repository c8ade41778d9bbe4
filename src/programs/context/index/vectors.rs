//! Fetches the vectors of new chunks, on a thread that lives only while there are any.
//!
//! Invariant: the index is never held while the endpoint is asked, so a slow or dead one delays no search by text.
//! All vectors in an index come from one model. Chunks get theirs in the order of their IDs, which are never reused.
//! Nothing more is sent once the rules have changed, until a call has brought the index in line with them.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::params;

use super::{Fault, Files, GONE, Index};
use crate::config::store::Stamp;
use crate::error::{Error, Result};
use crate::programs::context::embeddings::{Endpoint, Vector};
use crate::programs::context::folder::Turn;
use crate::programs::context::workspace::Workspace;
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};

const BATCH_CHUNKS: usize = 16;
/// For one batch, or for a turn at the index.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// What is sent of a chunk that the endpoint refused whole, in characters.
const SHORTENED: usize = 400;

/// The thread of one index.
#[derive(Default)]
pub struct Embedder {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    is_running: bool,
    /// There may be chunks that the thread has not seen.
    is_wanted: bool,
    /// Those under which the index last caught up.
    rules: Option<Stamp>,
    embedded: u64,
    failure: Option<Error>,
}

struct Wanted {
    id: i64,
    hash: i64,
    text: String,
}

impl Embedder {
    /// Starts the thread if need be, and waits for it until `deadline`. Progress counts on from `base`.
    pub fn work(self: &Arc<Self>, workspace: &Workspace, endpoint: &Arc<Endpoint>, deadline: Instant, base: u64) {
        let mut state = lock(&self.state);
        (state.is_wanted, state.rules) = (true, workspace.rules.get());
        if !state.is_running {
            let (embedder, endpoint, files) = (Arc::clone(self), Arc::clone(endpoint), Files::of(workspace.folder));
            let rule_file = workspace.call.server.policy.file().to_path_buf();
            let run = move || embedder.run(&endpoint, &files, &rule_file);
            state.is_running = threads::spawn("embedder", run).is_ok();
        }
        let before = state.embedded;
        while state.is_running && Instant::now() < deadline && !workspace.call.cancel().is_cancelled() {
            let pause = REPORT_INTERVAL.min(deadline.saturating_duration_since(Instant::now()));
            let (waited, timeout) = self.ended.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner);
            let done = base + waited.embedded - before;
            drop(waited);
            if timeout.timed_out() {
                workspace.call.progress(done as f64, None, "Embedding");
            }
            state = lock(&self.state);
        }
    }

    pub fn is_running(&self) -> bool {
        lock(&self.state).is_running
    }

    /// Why the thread last stopped early, if it did.
    pub fn failure(&self) -> Option<Error> {
        lock(&self.state).failure.clone()
    }

    fn run(&self, endpoint: &Endpoint, files: &Files, rule_file: &Path) {
        loop {
            let mut state = lock(&self.state);
            if state.rules != Stamp::of(rule_file) {
                state.failure = Some(error!("the rules changed, so the rest wait for the next search"));
                state.is_running = false;
                return self.ended.notify_all();
            }
            state.is_wanted = false;
            drop(state);
            let outcome = embed_batch(endpoint, files).map_err(|fault| files.failure(fault));
            let mut state = lock(&self.state);
            let count = *outcome.as_ref().unwrap_or(&0);
            state.embedded += count as u64;
            state.failure = outcome.err();
            if state.failure.is_some() || (count == 0 && !state.is_wanted) {
                state.is_running = false;
                return self.ended.notify_all();
            }
        }
    }
}

/// Returns how many chunks it took.
fn embed_batch(endpoint: &Endpoint, files: &Files) -> Result<usize, Fault> {
    let in_turn = || {
        let turn = Turn::take(&files.lock, Instant::now() + LONGEST_WAIT, &Cancel::default())?;
        let turn = turn.ok_or_else(|| error!("the index stayed busy"))?;
        Ok::<_, Fault>((Index::open(&files.database, &turn)?, turn))
    };
    let wanted = in_turn().and_then(|(index, _turn)| Ok(index.wanting_vectors(&endpoint.model)?))?;
    if !wanted.is_empty() {
        let vectors = embed(endpoint, &wanted)?;
        let (index, _turn) = in_turn()?;
        index.add_vectors(&endpoint.model, &wanted, &vectors)?;
    }
    Ok(wanted.len())
}

/// A text that the endpoint will not take, as too long for its model, gets an empty vector and holds up no other.
fn embed(endpoint: &Endpoint, wanted: &[Wanted]) -> Result<Vec<Vector>> {
    let ask = |texts: &[&str]| match endpoint.embed(texts, LONGEST_WAIT, &Cancel::default()) {
        Err(failure) if !failure.is_refusal => Err(failure.cause),
        other => Ok(other.map_err(|failure| failure.cause)),
    };
    let texts: Vec<_> = wanted.iter().map(|chunk| &*chunk.text).collect();
    if let Ok(vectors) = ask(&texts)? {
        return Ok(vectors);
    }
    // If it refuses this too, the texts are not at fault.
    ask(&["word"])??;
    let alone = |text: &str| {
        for attempt in [text, &text.chars().take(SHORTENED).collect::<String>()] {
            if let Ok(mut vectors) = ask(&[attempt])? {
                return Ok(vectors.remove(0));
            }
        }
        Ok(Vector::new())
    };
    texts.into_iter().map(alone).collect()
}

impl Index {
    /// Drops the vectors that cannot be compared with one of `length` from `model`.
    pub fn use_model(&self, model: &str, length: Option<usize>) -> rusqlite::Result<()> {
        let is_other_length = length.is_some() && self.fact::<usize>("length")?.is_some_and(|it| Some(it) != length);
        if is_other_length || self.fact::<String>("model")?.as_deref() != Some(model) {
            let transaction = self.db.unchecked_transaction()?;
            self.db.execute("DELETE FROM vectors", [])?;
            self.set_fact("model", model)?;
            self.set_fact("length", length)?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// How many chunks have no vector yet.
    pub fn unembedded(&self) -> rusqlite::Result<u64> {
        let sql = "SELECT count(*) FROM chunks WHERE id > (SELECT coalesce(max(chunk), 0) FROM vectors)";
        self.db.query_row(sql, [], |row| row.get(0))
    }

    fn wanting_vectors(&self, model: &str) -> rusqlite::Result<Vec<Wanted>> {
        self.use_model(model, None)?;
        // It may be gone because it was hidden.
        if self.db.prepare("SELECT 1 FROM documents WHERE pending AND pending = ?")?.exists([GONE])? {
            return Ok(Vec::new());
        }
        let sql =
            "SELECT chunks.id, hash, path || char(10) || content FROM chunks JOIN documents ON documents.id = document
                   WHERE chunks.id > (SELECT coalesce(max(chunk), 0) FROM vectors) ORDER BY chunks.id LIMIT ?";
        let row = |row: &rusqlite::Row| Ok(Wanted { id: row.get(0)?, hash: row.get(1)?, text: row.get(2)? });
        self.db.prepare(sql)?.query_map([BATCH_CHUNKS], row)?.collect()
    }

    fn add_vectors(&self, model: &str, wanted: &[Wanted], vectors: &[Vector]) -> rusqlite::Result<()> {
        let length = vectors.iter().map(Vec::len).max().filter(|length| *length > 0);
        self.use_model(model, length)?;
        // Meanwhile chunks may have gone, and the vectors or the whole index been started anew.
        let next = self.wanting_vectors(model)?;
        let transaction = self.db.unchecked_transaction()?;
        for chunk in next {
            let Some(at) = wanted.iter().position(|it| (it.id, it.hash) == (chunk.id, chunk.hash)) else { break };
            self.db.execute("INSERT INTO vectors VALUES (?, ?)", params![chunk.id, vectors[at]])?;
        }
        if length.is_some() {
            self.set_fact("length", length)?;
        }
        transaction.commit()
    }
}
