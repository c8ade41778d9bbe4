//! Brings the index up to date with the workdir and the store.
//!
//! Invariant: what a listing shows is written down as pending in one transaction, with the listing's token. So work
//! that is cut short goes on at the next call, in this server or another, and no pending document is ever a hit.

use std::collections::HashMap;

use rusqlite::params;

use super::{CHANGED, Fault, GONE, Index, Source};
use crate::error::Result;
use crate::files::Location;
use crate::files::scan::{Batch, Listing, Scan};
use crate::policy::Permit;
use crate::programs::context::store::Store;
use crate::programs::context::workspace::Workspace;
use crate::programs::context::{github, logs};

const BATCH_DOCUMENTS: usize = 400;

/// How far to trust what is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Follow the kernel's events.
    Events,
    /// Check the database and look at every file.
    Everything,
}

/// What catching up did.
#[derive(Default)]
pub struct CaughtUp {
    pub documents: u64,
    pub chunks: u64,
    /// Documents for which the time ran out.
    pub pending: u64,
    /// Whether the next call can rely on events.
    pub is_watched: bool,
    /// Why logs and issues could not be followed.
    pub store_trouble: Option<String>,
}

impl CaughtUp {
    /// What a caller should know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let unfinished =
            (self.pending > 0).then(|| format!("{} documents are not indexed yet; call again to go on.", self.pending));
        let trouble = self.store_trouble.as_ref().map(|why| format!("Logs and issues may be out of date: {why}."));
        unfinished.into_iter().chain(trouble)
    }
}

impl Index {
    /// Reports progress, and stops in time for the call to answer.
    pub fn catch_up(&self, workspace: &Workspace, permit: &Permit, depth: Depth) -> Result<CaughtUp, Fault> {
        if depth == Depth::Everything {
            self.check()?;
        }
        let mut done = CaughtUp { is_watched: self.note_files(workspace, permit, depth)?, ..CaughtUp::default() };
        let store = match Store::existing(workspace.folder).map_err(Fault::Other).and_then(|it| self.note_store(it)) {
            Err(Fault::Other(cause)) => {
                done.store_trouble = Some(cause.to_string());
                None
            }
            other => other?,
        };
        let (total, mut handled) = (self.pending()?, 0);
        for (state, source) in [GONE, CHANGED].into_iter().flat_map(|state| Source::ALL.map(|source| (state, source))) {
            while handled < total && !(handled > 0 && workspace.is_late()) {
                let batch = self.next_pending(state, source)?;
                if batch.is_empty() {
                    break;
                } else if total > BATCH_DOCUMENTS as u64 {
                    workspace.call.progress(handled as f64, Some(total as f64), "Indexing");
                }
                let texts = match (state, source, &store) {
                    (GONE, ..) => vec![Default::default(); batch.len()],
                    (_, Source::File, _) => file_texts(workspace, permit, &batch)?,
                    (.., None) => break,
                    (.., Some(store)) => match stored_texts(store, source, &batch) {
                        Ok(texts) => texts,
                        Err(cause) => {
                            done.store_trouble = Some(cause.to_string());
                            break;
                        }
                    },
                };
                let transaction = self.db.unchecked_transaction()?;
                for (document, (stamp, text)) in batch.iter().zip(texts) {
                    done.chunks += self.fill(document.id, source, &document.path, &text)?;
                    if state == GONE {
                        self.db.prepare_cached("DELETE FROM documents WHERE id = ?")?.execute([document.id])?;
                    } else {
                        let sql = "UPDATE documents SET pending = 0, stamp = ? WHERE id = ?";
                        self.db.prepare_cached(sql)?.execute([stamp, document.id])?;
                        done.documents += 1;
                    }
                    handled += 1;
                }
                transaction.commit()?;
            }
        }
        Ok(CaughtUp { pending: total - handled, ..done })
    }

    /// Returns whether the workdir is watched.
    fn note_files(&self, workspace: &Workspace, permit: &Permit, depth: Depth) -> Result<bool, Fault> {
        let token = self.fact("token")?;
        let listing: Listing = workspace.scan(permit, Scan::Changes(token.filter(|_| depth == Depth::Events)))?;
        if !listing.subtrees.is_empty() {
            let transaction = self.db.unchecked_transaction()?;
            let subtrees: Vec<_> = listing.subtrees.iter().map(Location::to_string).collect();
            let files = listing.files.iter().map(|(path, stamp)| (path.to_string(), *stamp)).collect();
            self.note(Source::File, &subtrees, files)?;
            if listing.token != token {
                self.set_fact("token", listing.token)?;
            }
            transaction.commit()?;
        }
        Ok(listing.token.is_some())
    }

    fn note_store(&self, store: Option<Store>) -> Result<Option<Store>, Fault> {
        let revision = store.as_ref().map(Store::revision).transpose()?;
        if self.fact("revision")? != revision {
            let transaction = self.db.unchecked_transaction()?;
            let issues = "SELECT repository || '#' || number, stamp FROM issues WHERE is_pull";
            let lists = [
                (Source::Log, "SELECT id, stamp FROM logs"),
                (Source::Issue, &format!("{issues} = 0")),
                (Source::Pull, issues),
            ];
            for (source, sql) in lists {
                let list = |store: &Store| {
                    store.read(|db| db.prepare(sql)?.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect())
                };
                self.note(source, &[String::new()], store.as_ref().map(list).transpose()?.unwrap_or_default())?;
            }
            self.set_fact("revision", revision)?;
            transaction.commit()?;
        }
        Ok(store)
    }

    /// Takes `present` as all that there is in `subtrees`: marks what is new or changed, and the rest as gone.
    fn note(&self, source: Source, subtrees: &[String], mut present: Vec<(String, i64)>) -> rusqlite::Result<()> {
        let mut known: HashMap<String, (i64, i64)> = HashMap::new();
        let select = "SELECT path, id, stamp FROM documents WHERE source = ?1";
        let row = |row: &rusqlite::Row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?)));
        for top in subtrees {
            let rows: Result<Vec<_>, _> = if top.is_empty() {
                self.db.prepare_cached(select)?.query_map([source.word()], row)?.collect()
            } else {
                // `0` is the character after the slash.
                let sql =
                    format!("{select} AND path = ?2 UNION ALL {select} AND path > ?2 || '/' AND path < ?2 || '0'");
                self.db.prepare_cached(&sql)?.query_map([source.word(), top], row)?.collect()
            };
            known.extend(rows?);
        }
        present.sort_unstable();
        for (path, stamp) in present {
            if known.remove(&path).is_none_or(|(_, known)| known != stamp) {
                let sql = "INSERT INTO documents VALUES (NULL, ?1, ?2, ?3, ?4)
                           ON CONFLICT (source, path) DO UPDATE SET stamp = ?3, pending = ?4";
                self.db.prepare_cached(sql)?.execute(params![source.word(), path, stamp, CHANGED])?;
            }
        }
        for (id, _) in known.into_values() {
            // Without its stamp it counts as changed if it comes back.
            self.db.prepare_cached("UPDATE documents SET pending = ?, stamp = 0 WHERE id = ?")?.execute([GONE, id])?;
        }
        Ok(())
    }

    fn next_pending(&self, state: i64, source: Source) -> rusqlite::Result<Vec<Pending>> {
        let sql = "SELECT id, path, stamp FROM documents INDEXED BY pending_documents
                   WHERE pending AND pending = ? AND source = ? LIMIT ?";
        let row = |row: &rusqlite::Row| Ok(Pending { id: row.get(0)?, path: row.get(1)?, stamp: row.get(2)? });
        self.db.prepare_cached(sql)?.query_map(params![state, source.word(), BATCH_DOCUMENTS], row)?.collect()
    }
}

struct Pending {
    id: i64,
    path: String,
    stamp: i64,
}

/// The stamps and texts of the first files of `batch`.
fn file_texts(workspace: &Workspace, permit: &Permit, batch: &[Pending]) -> Result<Vec<(i64, String)>> {
    let paths = batch.iter().map(|document| Location::parse(&document.path)).collect();
    let Batch { files } = workspace.scan(permit, Scan::Texts(paths))?;
    Ok(files.into_iter().map(|file| (file.stamp, file.text)).collect())
}

/// The same from the store. A few at a time, as each may be large.
fn stored_texts(store: &Store, source: Source, batch: &[Pending]) -> Result<Vec<(i64, String)>> {
    let text = |document: &Pending| match source {
        Source::Log => logs::load(store, &document.path).map(|log| logs::render(&log)),
        _ => github::render(store, &document.path),
    };
    let most = if source == Source::Log { 8 } else { 100 };
    batch.iter().take(most).map(|document| Ok((document.stamp, text(document)?))).collect()
}
