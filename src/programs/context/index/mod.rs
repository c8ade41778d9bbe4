//! The search index of one workdir: an SQLite database of chunks, their words and their vectors.
//!
//! Invariant: it holds nothing that cannot be made again, so a damaged one is deleted. Whoever uses it has its turn
//! from catching up to the last query, so a result has only what that caller may see.

mod chunks;
mod fill;
mod follow;
mod search;
mod terms;
mod vectors;

pub use follow::Depth;
pub use search::{Hit, Search};
pub use vectors::Embedder;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, ToSql, params};

use super::folder::{Folder, Turn};
use super::sqlite::{explain, is_damage};
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::server::choice;

const VERSION: i64 = 1;
/// Only [`Totals`] are read without a turn, so neither side waits long.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Why a document is pending.
const CHANGED: i64 = 1;
const GONE: i64 = 2;

/// A document is `pending` from when a change is known until its chunks are current. Its `stamp` is that of the
/// content last seen. `words` keeps no text of its own, and a chunk without a row in `vectors` awaits one.
const SCHEMA: &str = "
    CREATE TABLE facts (name TEXT PRIMARY KEY, value);
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, path TEXT NOT NULL, stamp INTEGER NOT NULL,
        pending INTEGER NOT NULL, UNIQUE (source, path));
    CREATE INDEX pending_documents ON documents (pending, source) WHERE pending;
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER NOT NULL, hash INTEGER NOT NULL,
        position INTEGER NOT NULL, first_line INTEGER NOT NULL, last_line INTEGER NOT NULL, heading TEXT NOT NULL,
        content TEXT NOT NULL);
    CREATE INDEX chunks_by_document ON chunks (document);
    CREATE VIRTUAL TABLE words USING fts5 (name, body, content = '', tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TABLE vectors (chunk INTEGER PRIMARY KEY, vector BLOB NOT NULL);";

choice! {
    pub enum Source { File = "file", Log = "log", Issue = "issue", Pull = "pull" }
}

impl Source {
    const ALL: [Self; 4] = [Self::File, Self::Log, Self::Issue, Self::Pull];
}

/// Why work on the index failed.
pub enum Fault {
    Database(rusqlite::Error),
    Other(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Database(cause)
    }
}

impl From<Error> for Fault {
    fn from(cause: Error) -> Self {
        Self::Other(cause)
    }
}

/// The files of an index.
#[derive(Clone)]
pub struct Files {
    pub database: PathBuf,
    pub lock: PathBuf,
}

impl Files {
    pub fn of(folder: &Folder) -> Self {
        Self { database: folder.own("index", "db"), lock: folder.own("index", "lock") }
    }

    fn failure(&self, fault: Fault) -> Error {
        match fault {
            Fault::Database(cause) => {
                error!("cannot use the index {}: {}", self.database.display(), explain(&self.database, &cause))
            }
            Fault::Other(cause) => cause,
        }
    }

    fn delete(&self) -> Result<()> {
        for file in [self.database.with_extension("db-journal"), self.database.clone()] {
            match fs::remove_file(&file) {
                Err(error) if error.kind() != ErrorKind::NotFound => bail!("cannot delete {}: {error}", file.display()),
                _ => {}
            }
        }
        Ok(())
    }
}

/// An open index.
pub struct Index {
    db: Connection,
}

/// How much an index holds.
#[derive(Default)]
pub struct Totals {
    pub documents: u64,
    pub pending: u64,
    pub chunks: u64,
    pub vectors: u64,
}

impl Index {
    /// Does `work` in its turn. If the index proves damaged, does it again on a new one, and says so in `notes`.
    pub fn with<T>(
        workspace: &Workspace,
        notes: &mut Vec<String>,
        work: impl Fn(&Self) -> Result<T, Fault>,
    ) -> Result<T> {
        let files = Files::of(workspace.folder);
        let turn = workspace.turn(&files.lock, "the index")?;
        let attempt = || work(&Self::open(&files.database, &turn)?);
        let outcome = match attempt() {
            Err(Fault::Database(cause)) if is_damage(&cause) => {
                notes.push("The index was damaged or of another version, and was built anew.".into());
                files.delete()?;
                attempt()
            }
            other => other,
        };
        outcome.map_err(|fault| files.failure(fault))
    }

    fn open(file: &Path, _: &Turn) -> rusqlite::Result<Self> {
        let db = Connection::open(file)?;
        db.busy_timeout(LONGEST_WAIT)?;
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000; PRAGMA secure_delete = FAST")?;
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            VERSION => {}
            // Chunks leave a sixth of the usual 4 KiB pages empty.
            0 => db.execute_batch(&format!(
                "PRAGMA page_size = 16384; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"
            ))?,
            _ => return Err(rusqlite::Error::InvalidQuery),
        }
        Ok(Self { db })
    }

    /// What the index holds now, even while another call works on it. One that cannot be read counts as empty.
    pub fn totals(folder: &Folder) -> Totals {
        let count = |db: Connection| {
            db.busy_timeout(LONGEST_WAIT)?;
            Self { db }.count()
        };
        let opened = Connection::open_with_flags(Files::of(folder).database, OpenFlags::SQLITE_OPEN_READ_ONLY);
        opened.and_then(count).unwrap_or_default()
    }

    fn count(&self) -> rusqlite::Result<Totals> {
        let count = |rows| self.db.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0));
        let (documents, chunks, vectors) = (count("documents")?, count("chunks")?, count("vectors")?);
        Ok(Totals { documents, pending: self.pending()?, chunks, vectors })
    }

    fn pending(&self) -> rusqlite::Result<u64> {
        self.db.query_row("SELECT count(*) FROM documents WHERE pending", [], |row| row.get(0))
    }

    /// Reads every page, to find damage that no query has met yet.
    fn check(&self) -> rusqlite::Result<()> {
        let verdict: String = self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(rusqlite::Error::InvalidQuery) }
    }

    fn fact<T: FromSql>(&self, name: &str) -> rusqlite::Result<Option<T>> {
        let mut query = self.db.prepare_cached("SELECT value FROM facts WHERE name = ?")?;
        query.query_row([name], |row| row.get(0)).optional().map(Option::flatten)
    }

    fn set_fact(&self, name: &str, value: impl ToSql) -> rusqlite::Result<()> {
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", params![name, value]).map(drop)
    }
}
