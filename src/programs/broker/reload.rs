//! Follows the `--children` file.
//!
//! Invariant: what the file holds at start-up counts as the command line does. After that, an entry that is new or
//! changed starts only with the owner's leave, and a file that cannot be read changes nothing.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::poll::PollFlags;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::{Value, json};

use super::child::Child;
use super::children::Children;
use super::file::{self, ANCESTORS_VARIABLE};
use crate::ask::queue::{LIFETIME, Queue};
use crate::client::pin;
use crate::client::target::{Place, Surroundings, Target};
use crate::config::{paths, store};
use crate::error::{Context, Result};
use crate::policy::{Dimension, Request};
use crate::server::{Call, Server};
use crate::sys::cancel::Cancel;
use crate::sys::spawn::Waiter;
use crate::sys::{lock, threads};

/// An editor may save in several steps.
const SETTLING: Duration = Duration::from_millis(50);

pub struct Reloader {
    file: PathBuf,
    surroundings: Surroundings,
    children: Arc<Children>,
    entries: Mutex<BTreeMap<String, Entry>>,
}

#[derive(Default)]
struct Entry {
    /// As the file has it now.
    written: Value,
    /// The child that runs under this prefix, and the entry that it was made from.
    running: Option<(Arc<Child>, Value)>,
    /// Withdraws the question about `written`.
    asking: Cancel,
}

impl Reloader {
    /// Adds the children that the file names now.
    pub fn new(file: PathBuf, surroundings: Surroundings, children: Arc<Children>) -> Result<Arc<Self>> {
        let resolved = paths::resolve(&file);
        if env::var(ANCESTORS_VARIABLE).is_ok_and(|files| files.lines().any(|other| Path::new(other) == resolved)) {
            bail!("{} starts a broker that reads it again; give the broker a file of its own", file.display());
        }
        let reloader = Self { file, surroundings, children, entries: Mutex::default() };
        for (prefix, written) in reloader.read()? {
            let mut entry = Entry { written, ..Entry::default() };
            let installed = reloader.target(&prefix, &entry).and_then(|target| reloader.install(&mut entry, target));
            installed.unwrap_or_else(|why| reloader.hold_back(&prefix, why.message()));
            lock(&reloader.entries).insert(prefix, entry);
        }
        Ok(Arc::new(reloader))
    }

    /// Follows the file from now on, on a thread that sleeps until its directory changes.
    pub fn follow(self: &Arc<Self>, server: Arc<Server>) {
        let reloader = self.clone();
        self.in_background(move || reloader.watch(&server));
    }

    fn in_background(&self, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let (hub, file) = (self.children.hub.clone(), self.file.clone());
        let report =
            move |why: &dyn std::fmt::Display| hub.log.warn(format_args!("cannot follow {}: {why}", file.display()));
        let report_later = report.clone();
        let started = threads::spawn("reload", move || work().inspect_err(|why| report_later(why)));
        drop(started.inspect_err(|why| report(why)));
    }

    fn watch(self: &Arc<Self>, server: &Arc<Server>) -> Result<()> {
        use AddWatchFlags as Flags;
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC).context(|| "inotify")?;
        loop {
            let spellings = [self.file.clone(), paths::resolve(&self.file)];
            for folder in spellings.iter().filter_map(|file| file.parent()) {
                let changes = Flags::IN_CLOSE_WRITE | Flags::IN_MOVED_TO | Flags::IN_CREATE | Flags::IN_DELETE;
                inotify.add_watch(folder, changes).context(|| folder.display())?;
            }
            match self.read() {
                Ok(written) => self.apply(written, server),
                Err(why) => self.children.hub.log.warn(format_args!("{why}; the children stay as they are")),
            }
            // An event without a name says that others were lost.
            let is_ours = |name: Option<&std::ffi::OsStr>| {
                name.is_none() || spellings.iter().any(|file| file.file_name() == name)
            };
            while !inotify.read_events().unwrap_or_default().iter().any(|event| is_ours(event.name.as_deref())) {}
            thread::sleep(SETTLING);
        }
    }

    fn read(&self) -> Result<BTreeMap<String, Value>> {
        file::entries(&store::read(&self.file)?, &self.file)
    }

    fn apply(self: &Arc<Self>, written: BTreeMap<String, Value>, server: &Arc<Server>) {
        let mut entries = lock(&self.entries);
        entries.retain(|prefix, entry| {
            let stays = written.contains_key(prefix);
            if !stays {
                entry.asking.cancel();
                lock(&self.children.held_back).remove(prefix);
                entry.running.take().inspect(|(child, _)| self.children.remove(child));
                self.children.hub.log.activity(format_args!("{prefix}: removed"));
            }
            stays
        });
        for (prefix, written) in written {
            let entry = entries.entry(prefix.clone()).or_default();
            if entry.written == written {
                continue;
            }
            std::mem::take(&mut entry.asking).cancel();
            entry.written = written;
            lock(&self.children.held_back).remove(&prefix);
            if entry.running.as_ref().is_some_and(|(_, made_from)| *made_from == entry.written) {
                continue;
            }
            match self.target(&prefix, entry) {
                Err(why) => self.hold_back(&prefix, why.message()),
                Ok(target) => {
                    let (request, asking) = (self.request(&target, &entry.written), entry.asking.clone());
                    let (reloader, server) = (self.clone(), server.clone());
                    lock(&self.children.held_back).insert(prefix, "it starts when the owner has allowed that".into());
                    self.in_background(move || reloader.admit(&server, target, &request, &asking));
                }
            }
        }
    }

    fn target(&self, prefix: &str, entry: &Entry) -> Result<Target> {
        if entry.running.is_none() && self.children.exactly(prefix).is_some() {
            bail!("another child has this prefix");
        }
        file::target(prefix, &entry.written, &self.file, &self.surroundings)
    }

    fn install(&self, entry: &mut Entry, target: Target) -> Result<()> {
        entry.running.take().inspect(|(child, _)| self.children.remove(child));
        let child = Child::new(target, &self.children.hub);
        self.children.add(&child)?;
        lock(&self.children.held_back).remove(child.prefix());
        entry.running = Some((child, entry.written.clone()));
        Ok(())
    }

    fn hold_back(&self, prefix: &str, why: &str) {
        self.children.hub.log.warn(format_args!("{prefix}, in {}: {why}", self.file.display()));
        lock(&self.children.held_back).insert(prefix.into(), why.into());
    }

    /// A rule for this very entry names its digest, and so holds none of its secrets.
    fn request(&self, target: &Target, written: &Value) -> Request {
        let mut shown = written.clone();
        shown
            .get_mut("headers")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
            .for_each(|(_, it)| *it = json!("..."));
        let command = match &target.place {
            Place::Process(_) => {
                let words = [&written["command"]].into_iter().chain(written["args"].as_array().into_iter().flatten());
                words.filter_map(Value::as_str).map(Into::into).collect()
            }
            _ => Vec::new(),
        };
        let dimensions = vec![
            Dimension::this_or_any("child", "Child", &target.prefix, "this child", "any child"),
            Dimension::this_or_any("subject", "Entry digest", &pin::hash(written), "this very entry", "any entry"),
        ];
        Request {
            tool: target.prefix.clone(),
            reason: format!("{} was added to {}, or changed there", target.prefix, self.file.display()),
            details: vec![("View entry".into(), format!("{shown:#}"))],
            sandbox: matches!(&target.place, Place::Process(it) if it.confinement.is_none())
                .then(|| "UNSANDBOXED".into()),
            command,
            dimensions,
            ..Request::new("start")
        }
    }

    /// Asks as a call would, and where a call would be repeated by its model, waits for the answer instead.
    fn admit(&self, server: &Arc<Server>, target: Target, request: &Request, asking: &Cancel) -> Result<()> {
        let (queue, prefix) = (Queue::new(&self.surroundings.dirs), target.prefix.clone());
        let ask = |call: &Call| call.authorize(request.clone()).map_err(|denial| (denial, call.pending_id()));
        let (deadline, waiter) = (Instant::now() + LIFETIME, Waiter::new(asking).context(|| "cannot wait")?);
        while let Err((denial, pending)) = server.on_own_behalf(asking, ask) {
            let Some(id) = pending.filter(|_| !asking.is_cancelled() && Instant::now() < deadline) else {
                if !asking.is_cancelled() {
                    self.hold_back(&prefix, denial.message());
                }
                return Ok(());
            };
            self.hold_back(&prefix, &format!("it starts when the owner has run: anyevent-mcp approve {id}"));
            loop {
                let bell = queue.listen()?;
                if queue.entry(&id).is_err() || asking.is_cancelled() || Instant::now() >= deadline {
                    break;
                }
                waiter.wait(&[(bell.as_fd(), PollFlags::POLLIN)], Some(deadline)).context(|| "cannot wait")?;
            }
        }
        let mut entries = lock(&self.entries);
        if let Some(entry) = entries.get_mut(&prefix).filter(|_| !asking.is_cancelled()) {
            self.install(entry, target).unwrap_or_else(|why| self.hold_back(&prefix, why.message()));
            entry.running.iter().for_each(|(child, _)| child.start_if_eager());
            self.children.hub.log.activity(format_args!("{prefix}: added"));
            self.children.announce_all();
        }
        Ok(())
    }
}
