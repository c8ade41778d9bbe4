//! Lists the files that may have changed, from the kernel's events where it can.
//!
//! Invariant: a directory is watched before it is read, and events are taken only when asked for, so a change made
//! before a call is in that call's listing and an idle worker does not wake. In any doubt, everything is listed.

use super::stamp;
use crate::error::Result;
use crate::files::Location;
use crate::files::place::{Link, Place};
use crate::files::scope::{Access, Scope};
use crate::files::walk::{Entry, Page, Paging, Visitor, walk};
use crate::sys::fs::{self, Kind};
use crate::sys::{lock, random};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Events, InitFlags, Inotify, WatchDescriptor};
use nix::sys::statfs::statfs;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Keeps a listing within one message. Each file is charged its path and [`ROW_BYTES`].
const LARGEST_LISTING: usize = 48 << 20;
const ROW_BYTES: usize = 32;
/// File systems that can change without an event: NFS, FUSE, CIFS, SMB2, 9P, Ceph, AFS, VirtualBox.
const SILENT: [u32; 8] =
    [0x6969, 0x6573_5546, 0xFF53_4D42, 0xFE53_4D42, 0x0102_1997, 0x00C3_6400, 0x6B41_4653, 0x786F_4256];
/// A change of one of these can alter what is ignored anywhere in its directory.
const RULES: [&str; 5] = [".gitignore", ".ignore", ".git", ".git/info", ".git/info/exclude"];

/// Every file below some paths. All paths start at the workdir.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// For the next call. There is none if the workdir cannot be watched.
    pub token: Option<i64>,
    /// What was looked at, each with all below it. None lies in another, and the empty path is the workdir.
    pub subtrees: Vec<Location>,
    /// The regular files there, each with a number that differs after a change.
    pub files: Vec<(Location, i64)>,
}

struct Watch {
    inotify: Inotify,
    directories: BTreeMap<WatchDescriptor, PathBuf>,
    token: i64,
}

pub fn changes(scope: &Scope, token: Option<i64>) -> Result<Listing> {
    static WATCH: Mutex<Option<Watch>> = Mutex::new(None);
    let mut kept = lock(&WATCH);
    // It is put back only after a whole walk, as the events that it gave are gone.
    let mut watch = kept.take();
    let known = watch.as_mut().and_then(|watch| watch.take_events().filter(|_| Some(watch.token) == token));
    let subtrees = known.unwrap_or_else(|| BTreeSet::from([PathBuf::new()]));
    let mut files = Vec::new();
    if !subtrees.is_empty() {
        let found = Mutex::new(Found { watch: watch.or_else(Watch::new), files, bytes: 0 });
        let lister = Lister { workdir: scope.workdir, subtrees: &subtrees, found };
        lister.list(scope)?;
        Found { watch, files, .. } = lister.found.into_inner().unwrap_or_else(|poison| poison.into_inner());
        watch.iter_mut().for_each(|watch| watch.token = i64::from_ne_bytes(random::bytes()));
    }
    *kept = watch;
    let outermost = subtrees.iter().filter(|path| !path.ancestors().skip(1).any(|above| subtrees.contains(above)));
    let subtrees = outermost.cloned().map(Location).collect();
    Ok(Listing { token: kept.as_ref().map(|watch| watch.token), subtrees, files })
}

impl Watch {
    fn new() -> Option<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        Some(Self { inotify, directories: BTreeMap::new(), token: 0 })
    }

    /// Says whether changes in this directory will be noticed.
    fn add(&mut self, workdir: &Path, directory: &Path) -> bool {
        let changes = Events::IN_CREATE | Events::IN_DELETE | Events::IN_MOVE | Events::IN_MODIFY | Events::IN_ATTRIB;
        let real = workdir.join(directory);
        match self.inotify.add_watch(&real, changes | Events::IN_ONLYDIR | Events::IN_DONT_FOLLOW) {
            Ok(descriptor) => {
                self.directories.insert(descriptor, directory.into());
                statfs(&real).is_ok_and(|it| !SILENT.contains(&(it.filesystem_type().0 as u32)))
            }
            // It has no files for us, and its parent will tell when that changes.
            Err(errno) => matches!(errno, Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES),
        }
    }

    /// The paths that the waiting events name, or nothing if some were lost.
    fn take_events(&mut self) -> Option<BTreeSet<PathBuf>> {
        /// More than the kernel queues by default: a writer that outruns us must not hold the call.
        const MOST_EVENTS: usize = 50_000;
        let (mut paths, mut count) = (BTreeSet::new(), 0);
        while count < MOST_EVENTS {
            let events = match self.inotify.read_events() {
                Err(Errno::EAGAIN) => return Some(paths),
                other => other.ok()?,
            };
            count += events.len();
            for event in events {
                if event.mask.intersects(Events::IN_Q_OVERFLOW | Events::IN_UNMOUNT) {
                    return None;
                } else if event.mask.contains(Events::IN_IGNORED) {
                    self.directories.remove(&event.wd);
                } else if let Some((directory, name)) = self.directories.get(&event.wd).zip(event.name) {
                    let path = directory.join(name);
                    let depth = RULES.iter().find(|it| path.ends_with(it)).map_or(0, |it| it.split('/').count());
                    paths.extend(path.ancestors().nth(depth).map(Path::to_path_buf));
                }
            }
        }
        None
    }
}

struct Lister<'a> {
    workdir: &'a Path,
    subtrees: &'a BTreeSet<PathBuf>,
    found: Mutex<Found>,
}

struct Found {
    watch: Option<Watch>,
    files: Vec<(Location, i64)>,
    bytes: usize,
}

impl Lister<'_> {
    /// Always from the top, so that the ignore files on the way apply.
    fn list(&self, scope: &Scope) -> Result<()> {
        let root = Place::locate(scope, scope.workdir, Link::Target, Access::Look)?;
        let page = Page::new((), &Paging { no_ignore: false, limit: None, cursor: None }, scope.budget)?;
        self.watch(Path::new(""));
        walk(&root, "index", self, &page)?;
        let trouble = match lock(&self.found).bytes > LARGEST_LISTING {
            true => "it has too many files",
            false if !page.is_whole() => "the call ended before all files were listed",
            false => return Ok(()),
        };
        Err(root.refusal("index", &format!("{trouble}; name what need not be searched in a file called .ignore")))
    }

    fn watch(&self, directory: &Path) {
        let mut found = lock(&self.found);
        let is_sure = |watch: &mut Watch| {
            watch.add(self.workdir, directory) && watch.add(self.workdir, &directory.join(".git/info"))
        };
        if !found.watch.as_mut().is_some_and(is_sure) {
            found.watch = None;
        }
    }
}

impl Visitor for Lister<'_> {
    type State = ();
    const FILES_PER_TASK: usize = 256;

    fn wants(&self, entry: &Entry) -> bool {
        entry.below_root.ancestors().any(|path| self.subtrees.contains(path))
    }

    fn enters(&self, entry: &Entry) -> bool {
        let next = || self.subtrees.range(entry.below_root.to_path_buf()..).next();
        self.wants(entry) || next().is_some_and(|subtree| subtree.starts_with(entry.below_root))
    }

    fn visit(&self, (): &mut (), entry: &Entry, _: &Page) {
        if entry.kind == Kind::Directory {
            self.watch(entry.below_root);
        } else if let (Kind::File, Ok(status)) = (entry.kind, fs::status_in(entry.parent, entry.name)) {
            let mut found = lock(&self.found);
            found.bytes += entry.below_root.as_os_str().len() + ROW_BYTES;
            if found.bytes <= LARGEST_LISTING {
                found.files.push((Location(entry.below_root.into()), stamp(&status)));
            }
        }
    }
}
