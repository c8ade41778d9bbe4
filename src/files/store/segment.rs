//! One file of the change log.
//!
//! A segment is `NAME.open` while a server may add to it, and `NAME.log` afterwards. The server locks its first
//! byte, and the descriptor that workers get locks the second. Whoever recovers it locks the third, before the first.
//!
//! Invariant: one call at a time writes to a segment, so only its last record can be unfinished.

use super::Origin;
use super::shelf::{Shelf, new_name};
use crate::config::create_private_dir;
use crate::error::{Context, Result};
use crate::files::log::{Blob, Phase, Record, VERSION};
use crate::sys::clock::retry_until;
use crate::sys::fs::try_lock_byte;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::iter;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

pub const OPEN: &str = "open";
pub const CLOSED: &str = "log";

const SERVER_BYTE: u64 = 0;
const WORKER_BYTE: u64 = 1;
const RECOVERY_BYTE: u64 = 2;
/// Segments age as a whole, so one takes no changes for longer than this.
const LONGEST_USE: Duration = Duration::from_secs(6 * 3600);
/// A record is found by reading the headers of all before it.
const MOST_RECORDS: usize = 256;
const LONGEST_HEADING: u64 = 1 << 20;
/// How long a worker may take to end after its server or its call did.
const TIME_TO_END: Duration = Duration::from_secs(8);

#[derive(Serialize, Deserialize)]
struct Heading<O> {
    version: u32,
    origin: O,
}

/// A segment, open for reading and for rewriting headers.
pub struct Segment {
    pub file: File,
    pub origin: Origin,
    path: PathBuf,
    first_record: u64,
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open(path)
}

/// Whether the lock was got within `patience`.
fn lock_byte(file: &File, byte: u64, patience: Duration) -> bool {
    retry_until(Instant::now() + patience, &|| try_lock_byte(file.as_fd(), byte))
}

/// The `T` in `json`, which has a version at its top.
pub fn parse_versioned<T: serde::de::DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice::<Versioned>(json)?.version {
        VERSION => Ok(serde_json::from_slice(json)?),
        other => Err(io::Error::other(format!("it has format {other}, which needs a later version of this program"))),
    }
}

impl Segment {
    /// Opens the segment that `path` names, under whichever ending it has by now.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, path) = match open(&path.with_extension(OPEN)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (open(&path.with_extension(CLOSED))?, path.with_extension(CLOSED))
            }
            other => (other?, path.with_extension(OPEN)),
        };
        let mut line = Vec::new();
        BufReader::new(&file).take(LONGEST_HEADING).read_until(b'\n', &mut line)?;
        let Heading { origin, .. } = parse_versioned(&line)?;
        Ok(Self { file, origin, path, first_record: line.len() as u64 })
    }

    /// The ID of its record with this number, counting from 1.
    pub fn id(&self, number: usize) -> String {
        format!("{}-{number}", self.path.file_stem().unwrap_or_default().to_string_lossy())
    }

    /// Its records, up to an unfinished or a damaged one.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let read = |at| Record::read(&self.file, at).ok().flatten();
        iter::successors(read(self.first_record), move |last| {
            read(last.at + last.length).filter(|_| !last.is_unfinished())
        })
    }

    /// Waits for a recovery of it that is under way. Later ones wait for as long as this is open.
    pub fn await_recovery(&self, patience: Duration) -> bool {
        lock_byte(&self.file, RECOVERY_BYTE, patience)
    }

    /// Takes it over, if it is open, no server has it and nobody else is recovering it.
    pub fn claim(&self) -> bool {
        [RECOVERY_BYTE, SERVER_BYTE].iter().all(|byte| try_lock_byte(self.file.as_fd(), *byte))
            && self.path.with_extension(OPEN).exists()
    }

    /// Keeps others from undoing `record`, for as long as this is open.
    pub fn reserve(&self, record: &Record) -> bool {
        try_lock_byte(self.file.as_fd(), record.at)
    }

    /// Waits until no worker can write to a claimed segment, and returns the descriptor for the next.
    pub fn outlast_worker(&self) -> Result<File> {
        let log = open(&self.path).context(|| format!("cannot open {}", self.path.display()))?;
        if !lock_byte(&log, WORKER_BYTE, TIME_TO_END) {
            bail!("the worker of an interrupted change has not ended yet");
        }
        Ok(log)
    }

    /// Marks a record as undone, without making the segment any younger.
    pub fn mark_undone(&self, mut record: Record) -> io::Result<()> {
        let modified = self.file.metadata()?.modified()?;
        record.enter(&self.file, Phase::Undone)?;
        if self.path.extension() == Some(CLOSED.as_ref()) { self.file.set_modified(modified) } else { Ok(()) }
    }

    /// Ends its use, dropping all from `end` on. If that fails, a later recovery does it.
    pub fn close(self, end: Option<u64>) {
        let _ = end.map_or(Ok(()), |end| self.file.set_len(end)).and_then(|()| match self.records().next() {
            Some(_) => fs::rename(&self.path, self.path.with_extension(CLOSED)),
            None => fs::remove_file(&self.path),
        });
    }

    /// A descriptor that can only read it.
    pub fn for_reading(&self) -> io::Result<File> {
        File::open(self.path.with_extension(OPEN)).or_else(|_| File::open(self.path.with_extension(CLOSED)))
    }

    /// The bytes of a blob in it.
    pub fn load(&self, blob: Blob) -> Result<Vec<u8>> {
        blob.load(&self.file).context(|| "cannot read the change log")
    }
}

/// A segment that this server adds to.
pub struct Lease {
    segment: Segment,
    /// For workers.
    pub log: File,
    pub end: u64,
    records: usize,
    created: SystemTime,
}

impl Lease {
    pub fn create(shelf: &Shelf, origin: &Origin) -> Result<Self> {
        create_private_dir(shelf.directory())?;
        let is_free = |path: &PathBuf| !path.exists() && !path.with_extension(CLOSED).exists();
        let path = iter::repeat_with(|| shelf.directory().join(new_name()).with_extension(OPEN)).find(is_free);
        let path = path.expect("the names never end");
        let mut heading = serde_json::to_vec(&Heading { version: VERSION, origin }).expect("plain data");
        heading.push(b'\n');
        let created = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path);
        let written = created.and_then(|mut file| {
            // Nobody claims a segment before it has its heading.
            try_lock_byte(file.as_fd(), SERVER_BYTE);
            file.write_all(&heading).inspect_err(|_| drop(fs::remove_file(&path))).map(|()| file)
        });
        let file = written.context(|| format!("cannot write {}", path.display()))?;
        let segment = Segment { file, origin: origin.clone(), path, first_record: heading.len() as u64 };
        let (log, end) = (segment.outlast_worker()?, segment.first_record);
        Ok(Self { segment, log, end, records: 0, created: SystemTime::now() })
    }

    pub fn next_id(&self) -> String {
        self.segment.id(self.records + 1)
    }

    /// Moves past the record that a worker has finished.
    pub fn advance(&mut self, record: Record) {
        (self.end, self.records) = (record.at + record.length, self.records + 1);
    }

    /// Whether it is too full or too old for another record.
    pub fn is_spent(&self, shelf: &Shelf) -> bool {
        self.end >= shelf.segment_bytes()
            || self.records >= MOST_RECORDS
            || self.created.elapsed().is_ok_and(|age| age > LONGEST_USE)
    }

    /// Whether someone has removed it to make room. No undo would find what it took from then on.
    pub fn is_gone(&self) -> bool {
        // Unlike `stat`, this does not make the kernel take a fresh time for the next write.
        access(&self.segment.path, AccessFlags::F_OK).is_err()
    }

    pub fn close(self) {
        self.segment.close(None);
    }

    /// Gives up the workers' descriptor, so that it can be told when the last of them has.
    pub fn revoke(self) -> Segment {
        // Others hold that lock only to find that we have the segment.
        self.segment.await_recovery(TIME_TO_END);
        self.segment
    }
}
