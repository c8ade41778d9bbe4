//! A run on disk: one file of JSON lines in the state directory, to which events are only added.
//!
//! Invariant: an event has reached the disk before anything follows from it, and one process at a time drives a run.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use serde_json::Value;

use super::events::{Entry, Event, Limits, Plan};
use super::progress::Progress;
use crate::config::{Dirs, create_private_dir};
use crate::error::{Context, Result};
use crate::sys::{clock, random};
use crate::text::{escape, hex};

const VERSION: u32 = 1;
const SUFFIX: &str = ".jsonl";

/// A run that this process drives.
pub struct Journal {
    pub id: String,
    pub progress: Progress,
    path: PathBuf,
    file: Flock<File>,
    /// The number of whole entries, and their bytes.
    extent: (u64, u64),
    /// When this process took over, and the working time until then.
    opened: (Instant, Duration),
}

impl Journal {
    /// Begins a run.
    pub fn create(dirs: &Dirs, plan: Plan, limits: Limits) -> Result<Self> {
        let folder = folder(dirs);
        create_private_dir(&folder)?;
        let id = hex(&random::bytes::<4>());
        let path = folder.join(format!("{id}{SUFFIX}"));
        let file = File::options().read(true).append(true).create_new(true).mode(0o600).open(&path);
        let file = file.and_then(|file| File::open(&folder)?.sync_all().map(|()| file));
        let mut journal = Self::take(id, file.context(|| format!("cannot create {}", path.display()))?, path)?;
        journal.record(Event::Created { version: VERSION, plan, limits })?;
        Ok(journal)
    }

    /// Takes over a run.
    pub fn open(dirs: &Dirs, id: &str) -> Result<Self> {
        let (id, path) = find(dirs, id)?;
        let file = File::options().read(true).append(true).open(&path);
        let journal = Self::take(id, file.context(|| format!("cannot open {}", path.display()))?, path)?;
        if journal.extent.0 == 0 {
            bail!("this run was killed before its task was saved; start a new one");
        }
        Ok(journal)
    }

    fn take(id: String, file: File, path: PathBuf) -> Result<Self> {
        let file = Flock::lock(file, FlockArg::LockExclusiveNonblock)
            .map_err(|_| error!("another mcp-agent is driving run {id}; stop that one first"))?;
        let mut progress = Progress::default();
        let extent = replay(&file, &path, &mut |entry| progress.apply(&entry))?;
        let opened = (Instant::now(), Duration::from_millis(progress.worked_ms));
        Ok(Self { id, progress, path, file, extent, opened })
    }

    /// When the run's time is up.
    pub fn deadline(&self) -> Instant {
        self.opened.0 + Duration::from_secs(self.progress.limits.seconds.into()).saturating_sub(self.opened.1)
    }

    /// Saves `event`, and only then lets it count.
    pub fn record(&mut self, event: Event) -> Result<Entry> {
        let (count, bytes) = self.extent;
        let worked_ms = (self.opened.1 + self.opened.0.elapsed()).as_millis() as u64;
        let entry = Entry { seq: count + 1, at: clock::rfc3339(clock::now()), worked_ms, event };
        let line = serde_json::to_string(&entry).expect("plain data") + "\n";
        let save = |mut file: &File| {
            // A crash or a full disk may have left half a line, from which nothing has followed.
            file.set_len(bytes)?;
            file.write_all(line.as_bytes())?;
            file.sync_data()
        };
        save(&self.file).context(|| format!("cannot save the step in {}", self.path.display()))?;
        self.extent = (count + 1, bytes + line.len() as u64);
        self.progress.apply(&entry);
        Ok(entry)
    }
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("agent")
}

/// The IDs of all runs, least recently changed first.
pub fn ids(dirs: &Dirs) -> Result<Vec<String>> {
    let folder = folder(dirs);
    let files = match fs::read_dir(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        files => files.context(|| format!("cannot read {}", folder.display()))?,
    };
    let run = |file: io::Result<fs::DirEntry>| {
        let file = file.ok()?;
        Some((file.metadata().ok()?.modified().ok()?, file.file_name().to_str()?.strip_suffix(SUFFIX)?.to_owned()))
    };
    let mut runs: Vec<_> = files.filter_map(run).collect();
    runs.sort();
    Ok(runs.into_iter().map(|(_, id)| id).collect())
}

fn find(dirs: &Dirs, typed: &str) -> Result<(String, PathBuf)> {
    let id = typed.trim().to_ascii_lowercase();
    let path = folder(dirs).join(format!("{id}{SUFFIX}"));
    if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) || !path.exists() {
        bail!("there is no run {}; `mcp-agent trace` lists them", escape::shortened(typed, 40));
    }
    Ok((id, path))
}

/// Passes on the entries of a run, which may be going on.
pub fn read(dirs: &Dirs, id: &str, each: &mut dyn FnMut(Entry)) -> Result<()> {
    let (_, path) = find(dirs, id)?;
    replay(&File::open(&path).context(|| format!("cannot read {}", path.display()))?, &path, each).map(drop)
}

/// Returns the number of whole entries, and their bytes.
fn replay(file: &File, path: &Path, each: &mut dyn FnMut(Entry)) -> Result<(u64, u64)> {
    let (mut reader, mut line, mut count, mut bytes) = (BufReader::new(file), Vec::new(), 0, 0);
    loop {
        line.clear();
        reader.read_until(b'\n', &mut line).context(|| format!("cannot read {}", path.display()))?;
        if !line.ends_with(b"\n") {
            return Ok((count, bytes));
        }
        (count, bytes) = (count + 1, bytes + line.len() as u64);
        let version = || serde_json::from_slice::<Value>(&line).ok()?["payload"]["version"].as_u64();
        if count == 1 && version().is_some_and(|version| version > VERSION.into()) {
            bail!("{} was written by a newer mcp-agent", path.display());
        }
        let damaged = || format!("{}:{count}: this line is damaged", path.display());
        let entry: Entry = serde_json::from_slice(&line).context(damaged)?;
        if entry.seq != count {
            bail!("{}: a line before it is missing", damaged());
        }
        each(entry);
    }
}
