//! Puts new content in place.
//!
//! Invariant: after a failure the old content is there and no temporary file is. A replaced file keeps
//! its mode (but for set-ID bits), owner and extended attributes.

use super::{LARGEST_LOADED, Old};
use crate::files::journal::Step;
use crate::files::log::{Content, Entry, Node, Receipt, Recorder, mode_of};
use crate::files::place::Place;
use crate::files::read::read_at;
use crate::files::{Location, SET_ID_BITS};
use crate::sys::{fs, threads};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, linkat, unlinkat};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, fchown};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{LazyLock, OnceLock};

const MOST_UNRELEASED: usize = 8;

thread_local! {
    /// The file that this thread's call has replaced.
    static REPLACED: Cell<Option<File>> = const { Cell::new(None) };
}

/// What tells one state of a file from the next.
pub fn version(status: &FileStat) -> impl PartialEq + std::fmt::Debug + use<> {
    (status.st_ino, status.st_size, status.st_mtime, status.st_mtime_nsec, status.st_ctime, status.st_ctime_nsec)
}

/// New content on its way to a place.
pub struct Installer<'a> {
    pub place: &'a Place<'a>,
    pub content: &'a [u8],
    pub recorder: &'a mut Recorder,
    /// What to log before the file is written in place.
    pub rewrite: Option<Step>,
}

impl Installer<'_> {
    /// Makes a file that must not exist yet.
    pub fn create(self) -> io::Result<Receipt> {
        let Self { place, content, recorder, .. } = self;
        let mut draft = Draft::new(place, Mode::from_bits_truncate(0o666), recorder)?;
        draft.file.write_all(content)?;
        let status = fstat(&draft.file)?;
        let after = Node::File(mode_of(&status), Content::of(recorder.keep(content)?));
        recorder.record(Entry::new(&place.real, Node::Absent, after));
        let receipt = recorder.seal(place.scope.workdir);
        recorder.note(&Step::Land(Location(place.real.clone()), status.st_ino));
        recorder.flush()?;
        match &draft.name.0 {
            Some(name) => fs::rename_to_new(name.entry()?, place.entry()?)?,
            None => draft.link_as(place)?,
        }
        draft.name.0 = None;
        Ok(receipt)
    }

    /// Adds to a file that was opened for appending.
    pub fn append(mut self, old: &Old) -> io::Result<()> {
        self.announce_rewrite()?;
        let (mut file, length) = (&old.file, old.file.metadata()?.len());
        file.write_all(self.content).inspect_err(|_| drop(file.set_len(length)))?;
        drop_set_id(file, old);
        Ok(())
    }

    /// Replaces the content in one step. Where a new file cannot take the old one's place, it is overwritten.
    pub fn replace(self, old: Old) -> io::Result<()> {
        let place = self.place;
        let (parent, name) = place.entry()?;
        // A rename would get past a read-only mode.
        faccessat(parent, name, AccessFlags::W_OK, AtFlags::empty())?;
        let mut draft = match Draft::new(place, Mode::S_IRUSR | Mode::S_IWUSR, self.recorder) {
            Err(Errno::EACCES | Errno::EROFS) if !self.recorder.has_failed() => return self.overwrite(&old),
            other => other?,
        };
        draft.file.write_all(self.content)?;
        let Ok(inode) = take_after(&draft.file, &old.file, &old.status) else { return self.overwrite(&old) };
        fchmod(&draft.file, Mode::from_bits_truncate(old.status.st_mode) - SET_ID_BITS)?;
        fs::prepare_to_replace(&draft.file)?;
        self.recorder.note(&Step::Land(Location(place.real.clone()), inode));
        let spare = draft.named(place, self.recorder)?.entry()?.1;
        check_unchanged(place.current_status(), &old)?;
        // An exchange would be quicker, but a power cut could then leave an empty file.
        match renameat(parent, spare, parent, name) {
            Ok(()) => draft.name.0 = None,
            // The file is a mount point, or another's in a sticky directory.
            Err(Errno::EBUSY | Errno::EPERM) => return self.overwrite(&old),
            Err(errno) => return Err(errno.into()),
        }
        fs::unlock(&old.file);
        REPLACED.set(Some(old.file));
        Ok(())
    }

    fn announce_rewrite(&mut self) -> nix::Result<()> {
        self.rewrite.iter().for_each(|step| self.recorder.note(step));
        self.recorder.flush()
    }

    fn overwrite(mut self, old: &Old) -> io::Result<()> {
        let (content, size) = (self.content, old.status.st_size as u64);
        let covered = read_at(&old.file, size, 0, content.len().min(LARGEST_LOADED))?;
        let file = File::from(self.place.open(OFlag::O_WRONLY)?);
        self.announce_rewrite()?;
        check_unchanged(fstat(&file), old)?;
        let written = file.write_all_at(content, 0).and_then(|()| file.set_len(content.len() as u64));
        if written.is_err() && file.write_all_at(&covered, 0).and_then(|()| file.set_len(size)).is_err() {
            return Err(io::Error::other("writing failed, and so did restoring; check the file"));
        }
        written.inspect(|()| drop_set_id(&file, old))
    }
}

/// The kernel drops the bits on a write, but not for root, and not all of them.
fn drop_set_id(file: &File, old: &Old) {
    let mode = Mode::from_bits_truncate(old.status.st_mode);
    if mode.intersects(SET_ID_BITS) {
        // Only the owner can, and the bits of another's file are not ours to mind.
        let _ = fchmod(file, mode - SET_ID_BITS);
    }
}

/// Gives `new` the owner and the extended attributes of `old`, and returns its own inode.
pub fn take_after(new: &File, old: &File, status: &FileStat) -> io::Result<u64> {
    let own = fstat(new)?;
    if (own.st_uid, own.st_gid) != (status.st_uid, status.st_gid) {
        fchown(new, Some(status.st_uid), Some(status.st_gid))?;
    }
    fs::attributes(old.as_fd())?.iter().try_for_each(|attribute| fs::set_attribute(new.as_fd(), attribute))?;
    Ok(own.st_ino)
}

/// Closes the replaced file, which frees its blocks. That can take far longer than the whole change, so it
/// follows the reply, in a thread of its own.
pub fn release_replaced() {
    static QUEUE: LazyLock<SyncSender<File>> = LazyLock::new(|| {
        let (sender, files) = sync_channel::<File>(MOST_UNRELEASED);
        let release = move || files.iter().for_each(drop);
        // Without the thread, sending fails and closes the files at once.
        let _ = threads::spawn("release", release);
        sender
    });
    if let Some(file) = REPLACED.take() {
        let _ = QUEUE.send(file);
    }
}

/// Notices a program that does not take turns.
fn check_unchanged(now: nix::Result<FileStat>, old: &Old) -> io::Result<()> {
    if now.is_ok_and(|now| version(&now) == version(&old.status)) {
        return Ok(());
    }
    Err(io::Error::other("another program changed it meanwhile; read it again and resend"))
}

/// A new file beside its destination. While it has no name, even a killed worker leaves nothing behind.
struct Draft<'a> {
    file: File,
    name: Name<'a>,
}

/// It is removed when dropped.
struct Name<'a>(Option<Place<'a>>);

impl<'a> Draft<'a> {
    fn new(destination: &Place<'a>, mode: Mode, recorder: &mut Recorder) -> nix::Result<Self> {
        let (parent, _) = destination.entry()?;
        let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        // Before Linux 6.10 only a privileged process could name it afterwards, and others got ENOENT.
        static CAN_BE_NAMED: OnceLock<bool> = OnceLock::new();
        if let Ok(file) = openat(parent, ".", flags | OFlag::O_TMPFILE, mode) {
            let probe = || linkat(&file, "", parent, ".", AtFlags::AT_EMPTY_PATH) == Err(Errno::EEXIST);
            if *CAN_BE_NAMED.get_or_init(probe) {
                return Ok(Self { file: file.into(), name: Name(None) });
            }
        }
        let spare = announce(destination, recorder)?;
        let file = openat(parent, spare.entry()?.1, flags | OFlag::O_CREAT | OFlag::O_EXCL, mode)?;
        Ok(Self { file: file.into(), name: Name(Some(spare)) })
    }

    fn link_as(&self, place: &Place) -> nix::Result<()> {
        let (parent, name) = place.entry()?;
        linkat(&self.file, "", parent, name, AtFlags::AT_EMPTY_PATH)
    }

    fn named(&mut self, destination: &Place<'a>, recorder: &mut Recorder) -> nix::Result<&Place<'a>> {
        let name = match self.name.0.take() {
            Some(name) => name,
            None => {
                let spare = announce(destination, recorder)?;
                self.link_as(&spare).map(|()| spare)?
            }
        };
        let name = self.name.0.insert(name);
        recorder.flush().map(|()| &*name)
    }
}

/// A spare name that is in the log.
fn announce<'a>(destination: &Place<'a>, recorder: &mut Recorder) -> nix::Result<Place<'a>> {
    let spare = destination.spare_sibling();
    recorder.note(&Step::Draft(Location(spare.real.clone())));
    recorder.flush().map(|()| spare)
}

impl Drop for Name<'_> {
    fn drop(&mut self) {
        if let Some(Ok((parent, name))) = self.0.as_ref().map(Place::entry) {
            let _ = unlinkat(parent, name, UnlinkatFlags::NoRemoveDir);
        }
    }
}
