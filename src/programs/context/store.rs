//! The database of what cannot be rebuilt from files: session logs, and GitHub as it was last seen.
//!
//! Invariant: a file that is there is never replaced or given new tables. If it cannot be read, that is reported.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::folder::Folder;
use super::sqlite::{explain, is_damage};
use crate::config::create_private_dir;
use crate::error::{Context, Error, Result};
use crate::sys::random;
use crate::text::hex;

const VERSION: i64 = 1;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Every change of a row gives it a new `stamp` and the store a new `revision`, which tell an index what to read.
const SCHEMA: &str = "
    CREATE TABLE revision (value INTEGER NOT NULL);
    INSERT INTO revision VALUES (random());
    CREATE TABLE logs (
        agent TEXT NOT NULL, session TEXT NOT NULL, id TEXT NOT NULL UNIQUE, stamp INTEGER NOT NULL,
        model TEXT NOT NULL, started REAL NOT NULL, json TEXT NOT NULL, words TEXT NOT NULL,
        PRIMARY KEY (agent, session));
    CREATE INDEX logs_by_start ON logs (started);
    CREATE TABLE issues (
        repository TEXT NOT NULL, number INTEGER NOT NULL, stamp INTEGER NOT NULL, is_pull INTEGER NOT NULL,
        is_closed INTEGER NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (repository, number));
    CREATE TABLE comments (
        repository TEXT NOT NULL, number INTEGER NOT NULL, id INTEGER NOT NULL, author TEXT NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (repository, number, id));
    CREATE TABLE fetched (
        repository TEXT NOT NULL, list TEXT NOT NULL, until TEXT NOT NULL, PRIMARY KEY (repository, list));
    CREATE TABLE agreed (
        repository TEXT NOT NULL, number INTEGER NOT NULL, is_closed INTEGER NOT NULL, title TEXT NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (repository, number));";

/// An open store.
pub struct Store {
    connection: Connection,
    file: PathBuf,
}

impl Store {
    /// The workdir's store, if anything was ever stored.
    pub fn existing(folder: &Folder) -> Result<Option<Self>> {
        let file = folder.shared("store.db");
        if file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&file, flags).map_err(|cause| failure(&file, &cause))?;
        let store = Self { connection, file };
        let version: i64 = store.read(|db| {
            db.busy_timeout(LONGEST_WAIT)?;
            db.pragma_query_value(None, "user_version", |row| row.get(0))
        })?;
        match version {
            VERSION => Ok(Some(store)),
            ..VERSION => Err(damage(&store.file, "it has no version")),
            _ => bail!("{} was written by a newer mcp-context; use that one", store.file.display()),
        }
    }

    /// The workdir's store, new if need be.
    pub fn open(folder: &Folder) -> Result<Self> {
        if let Some(store) = Self::existing(folder)? {
            return Ok(store);
        }
        // It gets its name only when whole, so an empty file under that name is a damaged one.
        let (file, draft) = (folder.shared("store.db"), folder.shared(&format!("{}.tmp", hex(&random::bytes::<8>()))));
        let failed = || format!("cannot create {}", file.display());
        file.parent().map_or(Ok(()), create_private_dir)?;
        let script = format!("BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;");
        let made = Connection::open(&draft).and_then(|db| db.execute_batch(&script));
        let made = made.map_err(|cause| error!("{}: {}", failed(), explain(&draft, &cause)));
        let named = made.and_then(|()| match fs::hard_link(&draft, &file) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            other => other.context(failed),
        });
        fs::remove_file(&draft).ok();
        named?;
        Self::existing(folder)?.ok_or_else(|| error!("{} was removed meanwhile; try again", file.display()))
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).map_err(|cause| failure(&self.file, &cause))
    }

    /// Makes a change wholly or not at all. It is on the disk when this returns.
    pub fn change<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.read(|db| {
            let transaction = db.unchecked_transaction()?;
            db.execute("UPDATE revision SET value = random()", [])?;
            let done = change(db)?;
            transaction.commit().map(|()| done)
        })
    }

    /// Differs after any change.
    pub fn revision(&self) -> Result<i64> {
        self.read(|db| db.query_row("SELECT value FROM revision", [], |row| row.get(0)))
    }
}

fn failure(file: &Path, cause: &rusqlite::Error) -> Error {
    if is_damage(cause) {
        damage(file, &cause.to_string())
    } else {
        error!("cannot use {}: {}", file.display(), explain(file, cause))
    }
}

fn damage(file: &Path, cause: &str) -> Error {
    error!(
        "the store of session logs, {}, is damaged ({cause}) and was left as it is. The owner can restore it from a \
         backup, try `sqlite3 FILE .recover`, or move it away to start a new one",
        file.display()
    )
}
