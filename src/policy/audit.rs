//! The audit trail: JSON lines that every process appends to.
//!
//! Invariant: each record holds the hash of the line before it, and `audit.head` that of the last line,
//! so a record that was altered or removed leaves a mark. The head file is also the writers' lock.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::Flock;
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::Grants;
use crate::config::create_private_dir;
use crate::error::{Context, Result};
use crate::sys::fs::{hold, inode_and_size};
use crate::sys::scribe::Scribe;
use crate::sys::{clock, lock};
use crate::text::budget::Budget;
use crate::text::hex;
use crate::text::json::encoded_len;

/// The format of records and of the head file.
pub const VERSION: u32 = 1;
/// How many full files are kept beside the current one.
pub const OLD_FILES: u32 = 8;
/// The size at which a file is full, unless configured.
pub const ROTATE_BYTES: u64 = 32 << 20;

/// The head is rewritten in place, so it has one size.
const HEAD_BYTES: usize = 192;
/// How much of one text is recorded, and of one list. Or a few huge commands would rotate the whole trail away.
const TEXT_BYTES: usize = 32 << 10;
const LIST_BYTES: usize = 128 << 10;

pub(super) const TIME_TO_LOCK: Duration = Duration::from_secs(10);
/// For so long after a wait in vain nobody waits, or the records that queued up meanwhile would each do so in turn.
const TIME_WITHOUT_WAITING: Duration = Duration::from_secs(1);

/// What is recorded about a call. It holds no file contents, input, environment or error text.
#[derive(Debug, Clone, Serialize)]
pub struct Record<'a> {
    /// The server's name.
    pub program: &'a str,
    /// Its `--name`.
    pub instance: &'a str,
    /// The caller's principal.
    pub user: Option<&'a str>,
    /// The caller's network address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<&'a str>,
    /// Names the HTTP request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<&'a str>,
    /// The tool called.
    #[serde(serialize_with = "capped_text")]
    pub tool: &'a str,
    /// The action asked for.
    #[serde(serialize_with = "capped_text")]
    pub action: &'a str,
    /// The grants asked for.
    pub grants: &'a Grants,
    /// `allow` or `deny`.
    pub decision: &'a str,
    /// A rule, the user or nobody.
    pub decided_by: &'a str,
    /// `started`, `ok`, `error`, `cancelled` or `denied`.
    pub outcome: &'a str,
    /// The machine that the workdir is on, unless it is this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<&'a str>,
    /// The workdir selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workdir: Option<&'a str>,
    /// The paths affected.
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "capped_list")]
    pub paths: &'a [String],
    /// The argv run.
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "capped_list")]
    pub command: &'a [String],
    /// What the tool wants the owner to know, such as a hook that a command created.
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "capped_list")]
    pub notes: &'a [String],
}

fn capped_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&capped(text))
}

/// Each item is capped by itself first, so that one long argument does not hide those after it.
fn capped_list<S: Serializer>(items: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    let (mut kept, mut bytes) = (Vec::new(), 0);
    for (index, item) in items.iter().enumerate() {
        let item = capped(item);
        bytes += encoded_len(&item) + r#""","#.len();
        if bytes > LIST_BYTES {
            let rest = serde_json::to_vec(&items[index..]).expect("plain strings");
            kept.push(cut_mark(items.len() - index, "items", &rest).into());
            break;
        }
        kept.push(item);
    }
    kept.serialize(serializer)
}

fn capped(text: &str) -> Cow<'_, str> {
    match text.split_at(Budget::of_result(TEXT_BYTES).take_start(text).len()) {
        (whole, "") => whole.into(),
        (start, rest) => (start.to_owned() + &cut_mark(rest.len(), "bytes", rest.as_bytes())).into(),
    }
}

fn cut_mark(count: usize, unit: &str, cut: &[u8]) -> String {
    format!("[cut: {count} {unit}, SHA-256 {}]", hash(cut))
}

/// The part of a line that chains it.
#[derive(Debug, Deserialize)]
pub struct Link {
    /// Counts records from 1, across files.
    pub seq: u64,
    /// The hash of the line before; empty in the first record.
    pub prev: String,
}

/// Where the chain ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Head {
    /// The format.
    pub v: u32,
    /// How many records rotation has dropped.
    pub dropped: u64,
    /// The number of the last record.
    pub seq: u64,
    /// The hash of its line.
    pub hash: String,
    /// The size of the current file after it.
    pub size: u64,
}

/// The hash of a line, without its line feed.
pub fn hash(line: &[u8]) -> String {
    hex(&Sha256::digest(line))
}

/// The trail in one state directory.
pub struct Trail {
    dir: PathBuf,
    current: PathBuf,
    rotate_bytes: u64,
    scribe: Scribe,
    open: Mutex<Option<OpenFiles>>,
    waited_in_vain: Mutex<Option<Instant>>,
}

struct OpenFiles {
    head: File,
    log: File,
    log_inode: u64,
    /// The head as this process left it. It still holds while the file has that size.
    left: Option<Head>,
}

impl Trail {
    /// Opens nothing yet.
    pub fn new(state_dir: &Path, rotate_bytes: u64) -> Self {
        let current = state_dir.join("audit.jsonl");
        Self {
            dir: state_dir.into(),
            current,
            rotate_bytes,
            scribe: Scribe::default(),
            open: Mutex::default(),
            waited_in_vain: Mutex::default(),
        }
    }

    /// The current file for age 0, and older ones up to [`OLD_FILES`].
    pub fn file(&self, age: u32) -> PathBuf {
        if age == 0 { self.current.clone() } else { self.dir.join(format!("audit.{age}.jsonl")) }
    }

    /// The file that holds the [`Head`].
    pub fn head_file(&self) -> PathBuf {
        self.dir.join("audit.head")
    }

    /// Adds a record.
    pub fn append(&self, record: &Record) -> Result<()> {
        self.scribe.put(serde_json::to_string(record).expect("records have string keys"), &|body| self.chain(body))
    }

    fn chain(&self, body: &str) -> Result<()> {
        let mut open = lock(&self.open);
        let mut attempt = || loop {
            let files = match open.take() {
                Some(files) => files,
                None => self.open_files()?,
            };
            let head = self.lock_head(files.head)?;
            // Another process may have rotated the file, or the user deleted it.
            let size = match inode_and_size(&self.current) {
                Ok((inode, size)) if inode == files.log_inode => size,
                Ok(_) | Err(Errno::ENOENT) => continue,
                Err(errno) => return Err(errno.into()),
            };
            let before = match files.left.filter(|left| left.size == size) {
                Some(left) => left,
                None => read_head(&head)?,
            };
            let left = Some(self.append_locked(before, &head, &files.log, size, body)?);
            *open = Some(OpenFiles { head: head.unlock().map_err(|(_, errno)| errno)?, left, ..files });
            return io::Result::Ok(());
        };
        attempt().context(|| format!("cannot write the audit trail {}", self.current.display()))
    }

    fn lock_head(&self, head: File) -> io::Result<Flock<File>> {
        let mut waited_in_vain = lock(&self.waited_in_vain);
        if waited_in_vain.is_some_and(|then| then.elapsed() < TIME_WITHOUT_WAITING) {
            return hold(head, Duration::ZERO);
        }
        hold(head, TIME_TO_LOCK).inspect_err(|_| *waited_in_vain = Some(Instant::now()))
    }

    fn open_files(&self) -> io::Result<OpenFiles> {
        create_private_dir(&self.dir).map_err(io::Error::other)?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let head = options.open(self.head_file())?;
        let log = options.append(true).open(&self.current)?;
        Ok(OpenFiles { head, log_inode: log.metadata()?.ino(), log, left: None })
    }

    fn append_locked(
        &self,
        mut head: Head,
        head_file: &File,
        mut log: &File,
        size: u64,
        body: &str,
    ) -> io::Result<Head> {
        let gap = if size == head.size { "" } else { catch_up(&mut head, log, size)? };
        let (seq, time) = (head.seq + 1, clock::rfc3339(clock::now()));
        let fields = &body[1..body.len() - 1];
        let mut line = String::with_capacity(body.len() + HEAD_BYTES);
        let _ = writeln!(line, r#"{gap}{{"v":{VERSION},"seq":{seq},"time":"{time}",{fields},"prev":"{}"}}"#, head.hash);
        // A full disk must not leave half a line.
        log.write_all(line.as_bytes()).inspect_err(|_| drop(log.set_len(size)))?;
        head = Head { v: VERSION, seq, hash: hash(line.trim().as_bytes()), size: size + line.len() as u64, ..head };
        if head.size >= self.rotate_bytes {
            self.rotate(&mut head)?;
        }
        let mut stored = [b' '; HEAD_BYTES];
        serde_json::to_writer(&mut stored[..], &head)?;
        head_file.write_all_at(&stored, 0).map(|()| head)
    }

    fn rotate(&self, head: &mut Head) -> io::Result<()> {
        if let Ok(oldest) = File::open(self.file(OLD_FILES)) {
            let last = last_line(&oldest, oldest.metadata()?.len())?;
            head.dropped = serde_json::from_slice(&last).map_or(head.dropped, |link: Link| link.seq);
        }
        for age in (0..OLD_FILES).rev().filter(|&age| self.file(age).exists()) {
            fs::rename(self.file(age), self.file(age + 1))?;
        }
        head.size = 0;
        Ok(())
    }
}

fn read_head(file: &File) -> io::Result<Head> {
    let mut stored = [b' '; HEAD_BYTES];
    file.read_at(&mut stored, 0)?;
    Ok(serde_json::from_slice(&stored).unwrap_or_default())
}

/// Takes in a record whose writer was killed before it could move the head. Any other difference stays
/// for verification to find. Returns what must precede the next line.
fn catch_up(head: &mut Head, log: &File, size: u64) -> io::Result<&'static str> {
    let last = last_line(log, size)?;
    if let Some(link) = serde_json::from_slice::<Link>(&last).ok().filter(|link| link.seq > head.seq) {
        (head.seq, head.hash) = (link.seq, hash(last.trim_ascii_end()));
    }
    Ok(if last.is_empty() || last.ends_with(b"\n") { "" } else { "\n" })
}

/// With its line feed, if it has one.
fn last_line(file: &File, size: u64) -> io::Result<Vec<u8>> {
    let mut length = 4096;
    loop {
        let mut tail = vec![0; length.min(size) as usize];
        file.read_exact_at(&mut tail, size - length.min(size))?;
        match memchr::memrchr(b'\n', &tail[..tail.len().saturating_sub(1)]) {
            Some(end) => return Ok(tail.split_off(end + 1)),
            None if length >= size => return Ok(tail),
            None => length *= 4,
        }
    }
}
