//! Takes many paths from what they are to what they should be.
//!
//! Invariant: all new content is complete and on the disk, under spare names, before the first name changes.
//! What is replaced is only moved aside, so taking the steps back needs no room.

use crate::error::Result;
use crate::files::change::take_after;
use crate::files::journal::{Journal, MOST_SYNCED_SINGLY, Step};
use crate::files::log::{Blob, Content, Node};
use crate::files::place::Place;
use crate::files::scope::{Pulse, Scope};
use crate::files::{Location, SET_ID_BITS};
use crate::sys::clock;
use crate::sys::fs::{self, Kind, errno_of};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{FileStat, Mode, fchmod};
use nix::unistd::{AccessFlags, faccessat, mkfifoat, symlinkat, syncfs};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

const VERB: &str = "change";

/// One path that is to change.
pub struct Target<'a> {
    /// From [`Node::at`].
    pub found: Node,
    pub status: Option<FileStat>,
    pub wanted: &'a Node,
    /// The extended attributes for it, if it is made anew. An empty blob says that it had none.
    pub attributes: Option<Blob>,
    /// Stands for the file that the blobs lie in.
    pub source: usize,
    /// Files are written in this order, which `make` goes by.
    pub rank: i64,
}

pub type Targets<'a> = BTreeMap<&'a Path, Target<'a>>;
pub type Sources<'a> = &'a dyn Fn(usize) -> Result<Rc<File>>;

impl Target<'_> {
    /// Whether the name goes on standing for the same thing, whatever its mode.
    fn stays(&self) -> bool {
        match (&self.found, self.wanted) {
            (Node::File(_, found), Node::File(_, wanted)) => wanted.shared == wanted.size && wanted.size == found.size,
            (Node::Directory(_), Node::Directory(_)) | (Node::Fifo(_), Node::Fifo(_)) => true,
            (found, wanted) => found == wanted,
        }
    }

    /// What the sandbox cannot set, such as a list that names another user, must not keep the content from coming back.
    fn give_attributes(&self, sources: Sources, file: BorrowedFd) -> Result<()> {
        let Some(blob) = self.attributes else { return Ok(()) };
        let json = blob.load(&*sources(self.source)?).unwrap_or_default();
        let kept: Vec<fs::Attribute> = serde_json::from_slice(&json).unwrap_or_default();
        let _ = fs::drop_inherited_lists(file, &kept);
        kept.iter().for_each(|attribute| _ = fs::set_attribute(file, attribute));
        Ok(())
    }
}

struct Transition<'t, 'a> {
    scope: &'a Scope<'a>,
    journal: &'t mut Journal<'a>,
    targets: &'t Targets<'t>,
    sources: Sources<'t>,
    /// Directories that have been looked at, with the mode of those that had to be made writable.
    opened: BTreeMap<PathBuf, Option<u32>>,
    /// The spare name that has each target's new content. A file that was written in place has none.
    drafts: BTreeMap<&'t Path, Option<(Location, u64)>>,
    unsynced: Option<File>,
}

/// Takes the steps in `journal`, which the caller concludes.
pub fn carry_out<'a>(scope: &'a Scope, journal: &mut Journal<'a>, targets: &Targets, sources: Sources) -> Result<()> {
    let (opened, drafts) = Default::default();
    let mut transition = Transition { scope, journal, targets, sources, opened, drafts, unsynced: None };
    transition.prepare()?;
    let steps = transition.steps()?;
    let mut pulse = Pulse::new(scope);
    journal.take_all(steps, &mut |step| {
        pulse.carry_on()?;
        // Only now, so that nothing in a directory inherits from it.
        if let Step::Mode { path, is_new: true, .. } = step {
            let target = &targets[&**path];
            if let Some(Ok(directory)) = target.attributes.map(|_| scope.at(path).open(OFlag::O_DIRECTORY)) {
                target.give_attributes(sources, directory.as_fd())?;
            }
        }
        let Step::Rename { from, drafted: None, .. } = step else { return Ok(()) };
        let version = |status: FileStat| (status.st_ino, status.st_size, status.st_mtime, status.st_mtime_nsec);
        let place = scope.at(from);
        let is_same = place.status.ok().map(version) == targets[&**from].status.map(version);
        if is_same { Ok(()) } else { Err(place.failure(VERB, Errno::ENODATA)) }
    })
}

impl<'t> Transition<'t, '_> {
    fn prepare(&mut self) -> Result<()> {
        let is_drafted = |target: &Target| matches!(target.wanted, Node::File(..) | Node::Link(_) | Node::Fifo(_));
        let mut wanted: Vec<_> = self.targets.iter().filter(|(_, it)| !it.stays() && is_drafted(it)).collect();
        wanted.sort_by_key(|(_, target)| target.rank);
        let mut pulse = Pulse::new(self.scope);
        for (path, target) in &wanted {
            pulse.carry_on()?;
            let draft = self.draft(path, target)?;
            self.drafts.insert(path, draft);
            if wanted.len() <= MOST_SYNCED_SINGLY {
                let synced = self.unsynced.take().map_or(Ok(()), |file| file.sync_data());
                synced.map_err(|error| self.scope.at(path).failure(VERB, error))?;
            }
        }
        self.unsynced.take().map_or(Ok(()), syncfs).map_err(|errno| error!("cannot write: {}", errno.desc()))
    }

    /// The nearest directory above `path` that is there before and after.
    fn lasting_parent<'p>(&self, path: &'p Path) -> Result<&'p Path> {
        let lasts = |path: &&Path| self.targets.get(path).is_none_or(|it| it.found.is_directory() && it.stays());
        let parent = path.ancestors().skip(1).find(lasts).unwrap_or(Path::new("/"));
        if !self.opened.contains_key(parent) && self.scope.at(parent).kind() != Some(Kind::Directory) {
            bail!("the directory {} has changed since; bring it back first", self.scope.show(parent));
        }
        Ok(parent)
    }

    /// Makes a directory writable until the last steps.
    fn open_up(&mut self, directory: &Path) -> nix::Result<()> {
        if !self.opened.contains_key(directory) {
            let mode = self.make_writable(&self.scope.at(directory), AccessFlags::W_OK | AccessFlags::X_OK)?;
            self.opened.insert(directory.into(), mode);
        }
        Ok(())
    }

    /// Returns the old mode, if it had to change.
    fn make_writable(&mut self, place: &Place, access: AccessFlags) -> nix::Result<Option<u32>> {
        let ((parent, name), mode) = (place.entry()?, place.status?.st_mode & 0o7777);
        match faccessat(parent, name, access, AtFlags::empty()) {
            Err(Errno::EACCES) => {
                self.journal.change_mode(place, mode | (access.bits() as u32) << 6).map(|()| Some(mode))
            }
            other => other.map(|()| None),
        }
    }

    fn draft(&mut self, path: &Path, target: &Target) -> Result<Option<(Location, u64)>> {
        let place = self.scope.at(path);
        let fail = |errno: Errno| place.failure(VERB, errno);
        let in_place = match (&target.found, target.wanted) {
            (Node::File(..), Node::File(_, content)) => Some(content),
            _ => None,
        };
        let parent = self.lasting_parent(path)?;
        let is_fixed = |content: &&Content| content.shared > 0 || place.entry().is_ok_and(fs::is_mount_point);
        if let Some(content) = in_place.filter(is_fixed) {
            return self.rewrite(&place, target, content);
        }
        match (self.open_up(parent), in_place) {
            (Err(_), Some(content)) => return self.rewrite(&place, target, content),
            (opened, _) => opened.map_err(fail)?,
        }
        let beside = parent.join("any");
        let draft = self.journal.draft(&self.scope.at(&beside)).map_err(fail)?;
        let (directory, name) = draft.entry().map_err(fail)?;
        match target.wanted {
            Node::Link(link) => symlinkat(&link.0, directory, name).map_err(fail)?,
            Node::File(mode, content) => {
                let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
                let file = File::from(openat(directory, name, flags, Mode::S_IRUSR | Mode::S_IWUSR).map_err(fail)?);
                let old = in_place.and(target.status).zip(place.open(OFlag::O_RDONLY).ok().map(File::from));
                if old.is_some_and(|(status, old)| take_after(&file, &old, &status).is_err()) {
                    Step::Draft(draft.location()).tidy(self.scope).map_err(fail)?;
                    return self.rewrite(&place, target, content);
                }
                content.write(&*(self.sources)(target.source)?, &file).map_err(|error| fail(errno_of(&error)))?;
                target.give_attributes(self.sources, file.as_fd())?;
                fchmod(&file, Mode::from_bits_truncate(*mode)).map_err(fail)?;
                self.unsynced = Some(file);
            }
            fifo => {
                mkfifoat(directory, name, Mode::S_IRUSR).map_err(fail)?;
                fs::change_mode((directory, name), fifo.mode().unwrap_or_default()).map_err(fail)?;
            }
        }
        Ok(Some((draft.location(), draft.current_status().map_err(fail)?.st_ino)))
    }

    /// Writes a file that no new one can stand in for. The log has both contents first.
    fn rewrite(&mut self, place: &Place, target: &Target, wanted: &Content) -> Result<Option<(Location, u64)>> {
        let fail = |errno: Errno| place.failure(VERB, errno);
        let source = (self.sources)(target.source)?;
        let Node::File(_, before) = self.journal.recorder.capture(place, wanted.shared).map_err(fail)? else {
            return Err(fail(Errno::ENODATA));
        };
        if !self.journal.recorder.keeps() {
            return Err(place.refusal(VERB, "it can only be written in place, and is too large to keep meanwhile"));
        }
        let blob = self.journal.recorder.keep_from(self.scope, &source, wanted.blob).map_err(fail)?;
        self.make_writable(place, AccessFlags::W_OK).map_err(fail)?;
        let step = Step::Rewrite { path: place.location(), before, after: Content { blob, ..wanted.clone() } };
        self.journal.take(step, &|| Ok(())).and_then(|()| self.journal.recorder.sync()).map_err(fail)?;
        let file = File::from(place.open(OFlag::O_WRONLY).map_err(fail)?);
        wanted.write(&source, &file).and_then(|()| file.sync_data()).map_err(|error| place.failure(VERB, error))?;
        Ok(None)
    }

    /// Removals from the inside out, then additions from the outside in, then modes from the inside out.
    fn steps(&mut self) -> Result<Vec<Step>> {
        let (mut removals, mut additions, mut modes) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (&path, target) in self.targets {
            let own = || Location(path.into());
            let draft = self.drafts.remove(path);
            let is_kept = target.stays() || matches!(draft, Some(None));
            if let Some(mode) = final_mode(target).filter(|_| is_kept || target.wanted.is_directory()) {
                modes.insert(path.to_owned(), (mode, is_kept));
            }
            if is_kept {
                continue;
            }
            let fail = |errno| self.scope.at(path).failure(VERB, errno);
            let lasting = self.lasting_parent(path)?;
            let parent =
                path.parent().filter(|parent| self.targets.get(parent).is_some_and(|it| it.found.is_directory()));
            [lasting].into_iter().chain(parent).try_for_each(|directory| self.open_up(directory)).map_err(fail)?;
            match (&target.found, target.status) {
                (Node::Directory(_), _) => removals.push(vec![Step::Rmdir(own(), 0)]),
                (_, Some(status)) => {
                    let aside = Location(self.scope.at(&lasting.join("any")).spare_sibling().real);
                    let steps = [
                        Step::Rename { from: own(), to: aside.clone(), inode: status.st_ino, drafted: None },
                        Step::Remove { path: aside, with_content: false },
                    ];
                    // A file that is replaced is missing for as short a time as can be.
                    if draft.is_some() { additions.extend(steps) } else { removals.push(steps.into()) }
                }
                (_, None) => {}
            }
            match draft.flatten() {
                Some((from, inode)) => {
                    additions.push(Step::Rename { from, to: own(), inode, drafted: Some(clock::now()) })
                }
                None if target.wanted.is_directory() => additions.push(Step::Make(own(), Kind::Directory)),
                None => {}
            }
        }
        for (directory, mode) in &self.opened {
            if let Some(mode) = mode.filter(|_| !self.targets.contains_key(directory.as_path())) {
                modes.insert(directory.clone(), (mode, true));
            }
        }
        // Only now is it known which directories were opened up.
        let mode_now = |path: &Path| self.scope.at(path).status.map_or(0, |status| status.st_mode & 0o7777);
        let removals = removals.into_iter().rev().flatten().map(|step| match step {
            Step::Rmdir(path, _) => Step::Rmdir(path.clone(), mode_now(&path)),
            other => other,
        });
        let modes = modes.into_iter().rev().filter_map(|(path, (after, is_there))| {
            let before = if is_there { mode_now(&path) } else { 0o700 };
            (!is_there || before != after).then_some(Step::Mode {
                path: Location(path),
                before,
                after,
                is_new: !is_there,
            })
        });
        Ok(removals.chain(additions).chain(modes).collect())
    }
}

/// A file gets a set-ID bit back only if all its bytes are known to be the old ones.
fn final_mode(target: &Target) -> Option<u32> {
    let was_checked = target.found.mode().is_some_and(|mode| mode & 0o400 != 0);
    let is_known = |content: &Content| content.shared == 0 || (was_checked && content.checksum.is_some());
    match target.wanted {
        Node::File(mode, content) if !is_known(content) && target.found.mode() != Some(*mode) => {
            Some(mode & !SET_ID_BITS.bits())
        }
        other => other.mode(),
    }
}
