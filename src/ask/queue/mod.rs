//! The pending queue: requests and questions that wait for their owner, in a directory that all our processes share.
//!
//! Invariant: an entry gets one answer, and that answer is handed to one call, whose key is the entry's.
//! All changes happen under a lock on the directory, and each rings the bell.

mod bell;
mod subject;

pub use subject::{Conclusion, Subject};

use crate::config::{Dirs, create_private_dir};
use crate::error::{Context, Result};
use crate::policy::Policy;
use crate::sys::fs::hold;
use crate::sys::{clock, random};
use crate::text::{escape, hex};
use nix::fcntl::Flock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

/// How long an entry waits for its answer.
pub const LIFETIME: Duration = Duration::from_secs(15 * 60);
const TIME_TO_LOCK: Duration = Duration::from_secs(10);

/// An answer that comes late still waits this long for its call.
const LEAST_ANSWER_SECONDS: u64 = 5 * 60;

const VERSION: u32 = 1;
const MAX_OPEN: usize = 100;

/// Something that waits for the owner.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// What the owner types.
    pub id: String,
    /// The Unix second at which it was first asked.
    pub created: u64,
    /// The Unix second at which it is dropped.
    pub expires: u64,
    /// The program and instance that asks, such as `mcp-fs/code`.
    pub server: String,
    /// The caller's principal.
    pub user: Option<String>,
    /// What is asked.
    pub subject: Subject,
}

/// What became of an entry.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settled {
    /// Where the owner answered, such as `anyevent-mcp approve`. Nothing stands for the prompt itself.
    pub via: Option<String>,
    /// The answer.
    pub conclusion: Conclusion,
}

/// Stands for one call: equal only for calls that an answer may be handed to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Key(String);

impl Key {
    /// The key of `facts`, whatever the order of their members.
    pub fn of(mut facts: Value) -> Self {
        facts.sort_all_objects();
        Self(hex(&Sha256::digest(facts.to_string())))
    }
}

/// The queue of one user.
#[derive(Debug, Clone)]
pub struct Queue {
    dir: PathBuf,
}

/// A file's name holds all that is needed to find it or to drop it.
#[derive(Clone)]
struct Name {
    expires: u64,
    id: String,
    key: String,
    is_answer: bool,
}

/// The directory, while nobody else may change it.
struct Locked<'a> {
    queue: &'a Queue,
    names: Vec<Name>,
    _lock: Flock<File>,
}

impl Queue {
    /// Touches nothing yet.
    pub fn new(dirs: &Dirs) -> Self {
        Self { dir: dirs.state.join("pending") }
    }

    /// The entries without an answer, oldest first.
    pub fn open_entries(&self) -> Result<Vec<Entry>> {
        if !self.dir.exists() {
            return Ok(Vec::new());
        }
        let locked = self.lock()?;
        locked.names.iter().filter(|name| !name.is_answer).map(|name| locked.read(name)).collect()
    }

    /// The entry `id`, if it still has no answer.
    pub fn entry(&self, id: &str) -> Result<Entry> {
        let locked = self.lock()?;
        locked.read(locked.open(id)?)
    }

    /// Answers the entry `id` with what a helper would print, and saves the rule that it asks for.
    ///
    /// `policy` is that of the server, if this is the server. An answer that does not fit leaves the entry open.
    pub fn settle(&self, id: &str, output: &Value, via: Option<&str>, policy: Option<&Policy>) -> Result<Conclusion> {
        let locked = self.lock()?;
        let name = locked.open(id)?;
        let conclusion = locked.read::<Entry>(name)?.subject.conclude(output, policy)?;
        let expires = name.expires.max(clock::now().as_secs() + LEAST_ANSWER_SECONDS);
        let settled = Settled { via: via.map(Into::into), conclusion };
        // In this order a crash can lose an answer, but cannot lead to two.
        locked.remove(name)?;
        locked.write(&Name { expires, is_answer: true, ..name.clone() }, &settled)?;
        Ok(settled.conclusion)
    }

    /// A descriptor that becomes ready when the queue next changes. Get it before looking at the queue.
    pub fn listen(&self) -> Result<OwnedFd> {
        create_private_dir(&self.dir)?;
        bell::listen(&self.dir.join("bell"))
    }

    /// Makes all waiting calls look at the queue and their rules again.
    pub fn ring(&self) {
        bell::ring(&self.dir.join("bell"));
    }

    /// Takes the answer that waits for `key`, if there is one.
    pub(super) fn collect(&self, key: &Key) -> Result<Option<Settled>> {
        if self.dir.exists() { self.lock()?.take_answer(key) } else { Ok(None) }
    }

    /// Takes the answer that waits for `key`. Without one, returns the ID of its entry, which is made if need be.
    pub(super) fn collect_or_post(&self, key: &Key, draft: &Entry) -> Result<Result<Settled, String>> {
        let locked = self.lock()?;
        if let Some(settled) = locked.take_answer(key)? {
            return Ok(Ok(settled));
        }
        let mut open = locked.names.iter().filter(|name| !name.is_answer);
        if open.clone().count() >= MAX_OPEN && open.clone().all(|name| name.key != key.0) {
            bail!("{MAX_OPEN} requests are pending already; the owner can clear them with `anyevent-mcp deny --all`");
        }
        if let Some(name) = open.find(|name| name.key == key.0) {
            return Ok(Err(name.id.clone()));
        }
        let mut ids = std::iter::repeat_with(|| hex(&random::bytes::<4>()));
        let id = ids.find(|id| locked.names.iter().all(|name| name.id != *id)).expect("the supply is endless");
        let created = clock::now().as_secs();
        let entry = Entry { id, created, expires: created + LIFETIME.as_secs(), ..draft.clone() };
        locked.write(
            &Name { expires: entry.expires, id: entry.id.clone(), key: key.0.clone(), is_answer: false },
            &entry,
        )?;
        Ok(Err(entry.id))
    }

    /// Puts back answers that a call took before it had to wait as `id`. They expire with that entry.
    pub(super) fn keep_beside(&self, id: &str, answers: Vec<(Key, Settled)>) -> Result<()> {
        let locked = self.lock()?;
        let Some(&Name { expires, .. }) = locked.names.iter().find(|name| name.id == id) else { return Ok(()) };
        answers.into_iter().try_for_each(|(Key(key), settled)| {
            locked.write(&Name { expires, id: hex(&random::bytes::<4>()), key, is_answer: true }, &settled)
        })
    }

    /// The IDs of the entries without an answer.
    pub(super) fn open_ids(&self) -> Result<Vec<String>> {
        Ok(self.lock()?.names.iter().filter(|name| !name.is_answer).map(|name| name.id.clone()).collect())
    }

    /// Whether the entry `id` still waits for its answer.
    pub(super) fn is_open(&self, id: &str) -> Result<bool> {
        Ok(self.lock()?.open(id).is_ok())
    }

    /// Drops the entry `id`. Returns its answer, if one came first.
    pub(super) fn withdraw(&self, id: &str) -> Result<Option<Settled>> {
        let locked = self.lock()?;
        let Some(name) = locked.names.iter().find(|name| name.id == id) else { return Ok(None) };
        let settled = name.is_answer.then(|| locked.read(name)).transpose()?;
        locked.remove(name).map(|()| settled)
    }

    /// Drops what has expired, too.
    fn lock(&self) -> Result<Locked<'_>> {
        create_private_dir(&self.dir)?;
        let attempt = || {
            let lock = hold(File::open(&self.dir)?, TIME_TO_LOCK)?;
            let (now, mut names) = (clock::now().as_secs(), Vec::new());
            for file in fs::read_dir(&self.dir)? {
                let file = file?;
                match file.file_name().to_str().and_then(Name::parse) {
                    Some(name) if name.expires <= now => fs::remove_file(file.path())?,
                    name => names.extend(name.map(|name| (file.metadata().and_then(|it| it.modified()).ok(), name))),
                }
            }
            names.sort_by_key(|(modified, _)| *modified);
            std::io::Result::Ok(Locked {
                queue: self,
                names: names.into_iter().map(|(_, name)| name).collect(),
                _lock: lock,
            })
        };
        attempt().context(|| format!("cannot use the pending queue {}", self.dir.display()))
    }
}

impl Locked<'_> {
    fn open(&self, id: &str) -> Result<&Name> {
        match self.names.iter().find(|name| name.id.eq_ignore_ascii_case(id)) {
            Some(name) if name.is_answer => bail!("{} has its answer already", name.id),
            Some(name) => Ok(name),
            None => bail!(
                "{} is not pending in {}; it may have expired or been answered. `anyevent-mcp pending` lists what is",
                escape::shortened(id, 40),
                self.queue.dir.display()
            ),
        }
    }

    fn take_answer(&self, key: &Key) -> Result<Option<Settled>> {
        let Some(name) = self.names.iter().find(|name| name.is_answer && name.key == key.0) else { return Ok(None) };
        let settled = self.read(name);
        self.remove(name)?;
        settled.map(Some)
    }

    fn path(&self, name: &Name) -> PathBuf {
        let kind = if name.is_answer { "answer" } else { "open" };
        self.queue.dir.join(format!("v{VERSION}.{}.{}.{}.{kind}", name.id, name.expires, name.key))
    }

    fn read<T: DeserializeOwned>(&self, name: &Name) -> Result<T> {
        let path = self.path(name);
        let bytes = fs::read(&path).context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&bytes).context(|| format!("{} is damaged; delete it", path.display()))
    }

    fn write(&self, name: &Name, content: &impl Serialize) -> Result<()> {
        let draft = self.queue.dir.join("draft");
        let attempt = || {
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec(content)?)?;
            fs::rename(&draft, self.path(name))
        };
        attempt().context(|| format!("cannot write to the pending queue {}", self.queue.dir.display()))?;
        self.queue.ring();
        Ok(())
    }

    fn remove(&self, name: &Name) -> Result<()> {
        let path = self.path(name);
        fs::remove_file(&path).context(|| format!("cannot remove {}", path.display()))?;
        self.queue.ring();
        Ok(())
    }
}

impl Name {
    fn parse(file_name: &str) -> Option<Self> {
        let [version, id, expires, key, kind] = file_name.split('.').collect::<Vec<_>>().try_into().ok()?;
        let is_ours = version == format!("v{VERSION}") && matches!(kind, "open" | "answer");
        let name = Self { expires: expires.parse().ok()?, id: id.into(), key: key.into(), is_answer: kind == "answer" };
        is_ours.then_some(name)
    }
}
