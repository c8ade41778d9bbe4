//! Walks a tree on several threads and yields one sorted page of rows.
//!
//! Invariant: each directory is opened through its parent's descriptor and no link is followed, so the
//! path that the guard sees is the real one. Work goes in path order and ends once the page is full.

mod globs;
mod ignores;
mod page;
mod queue;

pub use globs::{Globs, as_shown};
pub use page::{Page, Paging, Position, Remark, Restart, Role, Row};

use super::location::spell;
use super::place::Place;
use super::scope::Pulse;
use crate::error::Result;
use crate::sys::fs::{self, Kind};
use crate::sys::threads;
use ignores::Ignores;
use nix::fcntl::OFlag;
use queue::Queue;
use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A walk shorter than this is over before a thread would pay off.
const SOLO_TIME: Duration = Duration::from_micros(300);
const MOST_THREADS: usize = 12;

/// One name that a walk met.
pub struct Entry<'a> {
    pub parent: BorrowedFd<'a>,
    pub name: &'a OsStr,
    pub kind: Kind,
    /// The path below the root of the walk.
    pub below_root: &'a Path,
    /// The root, as results name it.
    pub root: &'a Path,
}

impl Entry<'_> {
    /// The path as results name it.
    pub fn shown(&self) -> String {
        spell(&self.root.join(self.below_root)).into_owned()
    }
}

/// What a walk is for.
pub trait Visitor: Sync {
    /// What each thread keeps between visits.
    type State: Default;

    /// How many files make a piece of work that is worth handing to another thread.
    const FILES_PER_TASK: usize;

    /// Whether to visit this entry. Asked first, so it spares the dearer checks.
    fn wants(&self, entry: &Entry) -> bool;

    /// Whether to go into this directory.
    fn enters(&self, entry: &Entry) -> bool;

    /// Adds the rows of this entry.
    fn visit(&self, state: &mut Self::State, entry: &Entry, page: &Page);
}

struct Directory {
    fd: OwnedFd,
    real: PathBuf,
    entries: Vec<(OsString, Kind)>,
    ignores: Option<Ignores>,
}

/// A run of files, or one subdirectory.
struct Task {
    directory: Arc<Directory>,
    entries: Range<usize>,
}

struct Walk<'a, V> {
    root: &'a Place<'a>,
    /// How many bytes of a real path belong to the root and its slash.
    root_bytes: usize,
    shown_root: &'a Path,
    visitor: &'a V,
    page: &'a Page,
    queue: Queue<Task>,
}

/// Fills `page` from what lies below the directory `root`.
pub fn walk(root: &Place, verb: &str, visitor: &impl Visitor, page: &Page) -> Result<()> {
    let root_bytes = root.real.join("").as_os_str().len();
    let shown_root = root.scope.relative(root.asked);
    let walk = Walk { root, root_bytes, shown_root, visitor, page, queue: Queue::default() };
    let inherited = page.honours_ignores().then(|| Ignores::above(root.scope, &root.real));
    let opened = root.status.and_then(|_| root.open(OFlag::O_DIRECTORY));
    let entered = opened.and_then(|fd| walk.enter(fd, root.real.clone(), inherited.as_ref()));
    entered.map_err(|errno| root.failure(verb, errno))?;

    if !walk.work(Some(Instant::now() + SOLO_TIME)) {
        thread::scope(|crew| {
            for _ in 1..thread_count() {
                // A thread that cannot be had only makes the walk slower.
                let _ = threads::spawn_in(crew, "walk", || walk.work(None));
            }
            walk.work(None);
        });
    }
    Ok(())
}

fn thread_count() -> usize {
    static COUNT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *COUNT.get_or_init(|| thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS))
}

impl<V: Visitor> Walk<'_, V> {
    /// Takes tasks until there are none, which it reports, or `until` has passed.
    fn work(&self, until: Option<Instant>) -> bool {
        let scope = self.root.scope;
        let mut state = V::State::default();
        let mut pulse = Pulse::new(scope);
        while let Some((first, task, _busy)) = self.queue.take() {
            let must_stop = Instant::now() > scope.deadline || pulse.carry_on().is_err();
            let first = self.below_root(first.as_ref());
            if must_stop && self.page.is_after_start(first) {
                self.page.end_before(Position::of(first));
            } else if self.page.has_room_for(first) {
                self.run(&task, &mut state);
            }
            if until.is_some_and(|until| Instant::now() > until) && !self.queue.is_empty() {
                return false;
            }
        }
        true
    }

    fn below_root<'p>(&self, real: &'p Path) -> &'p Path {
        OsStr::from_bytes(&real.as_os_str().as_bytes()[self.root_bytes..]).as_ref()
    }

    fn run(&self, task: &Task, state: &mut V::State) {
        let (directory, scope) = (&task.directory, self.root.scope);
        let root = self.shown_root;
        let mut path = directory.real.join("").into_os_string().into_encoded_bytes();
        let directory_bytes = path.len();
        for (name, kind) in &directory.entries[task.entries.clone()] {
            path.truncate(directory_bytes);
            path.extend_from_slice(name.as_bytes());
            let real = Path::new(OsStr::from_bytes(&path));
            let entry =
                Entry { parent: directory.fd.as_fd(), name, kind: *kind, below_root: self.below_root(real), root };
            let (is_directory, order) = (*kind == Kind::Directory, self.page.order_to_start(entry.below_root));
            let is_ahead = order != Ordering::Less;
            let wanted = is_ahead && self.visitor.wants(&entry);
            let entered = is_directory
                && (is_ahead || self.page.start().path.starts_with(entry.below_root))
                && self.visitor.enters(&entry);
            if !(wanted || entered) || (directory.ignores.is_some() && name == ".git") {
                continue;
            }
            if directory.ignores.as_ref().is_some_and(|ignores| ignores.cover(real, is_directory)) {
                self.page.remark(Remark::Ignored, entry.below_root, || entry.shown());
            } else if scope.withholds(real) || (is_directory && !scope.guard.readable(real)) {
                self.page.remark(Remark::Withheld, entry.below_root, String::new);
            } else {
                if wanted {
                    self.visitor.visit(state, &entry, self.page);
                }
                if entered {
                    let opened = fs::open_in(&directory.fd, name, OFlag::O_DIRECTORY);
                    if let Err(errno) = opened.and_then(|fd| self.enter(fd, real.into(), directory.ignores.as_ref())) {
                        self.page.problem(&entry, errno.desc());
                    }
                }
            }
        }
    }

    /// Reads a directory and queues its entries.
    fn enter(&self, fd: OwnedFd, real: PathBuf, inherited: Option<&Ignores>) -> nix::Result<()> {
        let entries = fs::entries(&fd)?;
        let has = |name: &str| entries.binary_search_by(|entry| entry.0.as_os_str().cmp(name.as_ref())).is_ok();
        let ignores = inherited.map(|ignores| ignores.within(self.root.scope, &real, has));
        let directory = Arc::new(Directory { fd, real, entries, ignores });
        let both_files = |one: &(_, Kind), next: &(_, Kind)| one.1 != Kind::Directory && next.1 != Kind::Directory;
        let mut taken = 0;
        let runs = directory.entries.chunk_by(both_files).flat_map(|files| files.chunks(V::FILES_PER_TASK));
        self.queue.add(runs.map(|run| {
            taken += run.len();
            let task = Task { directory: Arc::clone(&directory), entries: taken - run.len()..taken };
            (directory.real.join(&run[0].0).into(), task)
        }));
        Ok(())
    }
}
