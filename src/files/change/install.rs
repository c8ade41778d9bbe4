//! Puts new content in place, and records that.
//!
//! Invariant: after a failure the old content is there and no temporary file is. A replaced file keeps
//! its mode (but for set-ID bits), owner and extended attributes.

use super::draft::Draft;
use super::{LARGEST_LOADED, Old};
use crate::files::SET_ID_BITS;
use crate::files::journal::Step;
use crate::files::log::{Blob, Content, Entry, Hash, Node, Receipt, Recorder, mode_of};
use crate::files::place::Place;
use crate::files::read::read_at;
use crate::sys::{fs, threads};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, renameat};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat};
use nix::unistd::{AccessFlags, faccessat};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, fchown};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};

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
}

impl Installer<'_> {
    /// Makes a file that must not exist yet.
    pub fn create(self) -> io::Result<Receipt> {
        let Self { place, content, recorder } = self;
        let mut draft = Draft::new(place, Mode::from_bits_truncate(0o666), recorder)?;
        draft.file.write_all(content)?;
        let status = fstat(&draft.file)?;
        let after = Node::File(mode_of(&status), Content::of(recorder.keep(content)?));
        recorder.record(Entry::new(&place.real, Node::Absent, after));
        let receipt = recorder.seal(place.scope.workdir);
        recorder.note(&Step::Land(place.location(), status.st_ino));
        recorder.flush()?;
        draft.land_as_new(place)?;
        Ok(receipt)
    }

    /// Adds to a file that was opened for appending.
    pub fn append(mut self, old: &Old) -> io::Result<Receipt> {
        let size = old.status.st_size as u64;
        let readable = self.recorder.keeps().then(|| self.place.open(OFlag::O_RDONLY).ok()).flatten();
        let hash = readable.and_then(|file| Hash::before_append(&file.into(), &old.status));
        let checksum = hash.as_ref().and_then(Hash::checksum);
        let before = Content { size, shared: size, checksum, ..Content::default() };
        let blob = self.recorder.keep(self.content)?;
        let after = Content { size: size + blob.length, blob, ..before.clone() };
        let (receipt, rewrite) = self.record(old, before, after);
        self.announce(rewrite)?;
        let (mut file, length) = (&old.file, old.file.metadata()?.len());
        file.write_all(self.content).inspect_err(|_| drop(file.set_len(length)))?;
        drop_set_id(file, old);
        if let Some(hash) = hash {
            hash.after_append(file, self.content);
        }
        Ok(receipt)
    }

    /// Replaces the content in one step. Where a new file cannot take the old one's place, it is overwritten.
    pub fn replace(mut self, old: Old) -> io::Result<Receipt> {
        let before = match &old.content {
            Some(content) => self.recorder.keep(content)?,
            None => self.recorder.keep_from(self.place.scope, &old.file, Blob::whole(old.status.st_size as u64))?,
        };
        let after = self.recorder.keep(self.content)?;
        let (receipt, rewrite) = self.record(&old, Content::of(before), Content::of(after));
        if self.rename_over(&old)? {
            fs::unlock(&old.file);
            REPLACED.set(Some(old.file));
        } else {
            self.overwrite(&old, rewrite)?;
        }
        Ok(receipt)
    }

    /// Records what becomes of an existing file. The step is for doing that in place.
    fn record(&mut self, old: &Old, before: Content, after: Content) -> (Receipt, Option<Step>) {
        let mode = mode_of(&old.status);
        let (from, to) = (Node::File(mode, before.clone()), Node::File(mode & !SET_ID_BITS.bits(), after.clone()));
        self.recorder.record(Entry::new(&self.place.real, from, to));
        let rewrite = self.recorder.keeps().then(|| Step::Rewrite { path: self.place.location(), before, after });
        (self.recorder.seal(self.place.scope.workdir), rewrite)
    }

    /// False if no new file can take the old one's place. Nothing has then been changed.
    fn rename_over(&mut self, old: &Old) -> io::Result<bool> {
        let place = self.place;
        let (parent, name) = place.entry()?;
        // A rename would get past a read-only mode.
        faccessat(parent, name, AccessFlags::W_OK, AtFlags::empty())?;
        let mut draft = match Draft::new(place, Mode::S_IRUSR | Mode::S_IWUSR, self.recorder) {
            Err(Errno::EACCES | Errno::EROFS) if !self.recorder.has_failed() => return Ok(false),
            other => other?,
        };
        draft.file.write_all(self.content)?;
        let Ok(inode) = take_after(&draft.file, &old.file, &old.status) else { return Ok(false) };
        fchmod(&draft.file, Mode::from_bits_truncate(old.status.st_mode) - SET_ID_BITS)?;
        fs::prepare_to_replace(&draft.file)?;
        self.recorder.note(&Step::Land(place.location(), inode));
        let spare = draft.named(place, self.recorder)?.entry()?.1;
        check_unchanged(place.current_status(), old)?;
        // An exchange would be quicker, but a power cut could then leave an empty file.
        match renameat(parent, spare, parent, name) {
            Ok(()) => draft.has_landed(),
            // The file is a mount point, or another's in a sticky directory.
            Err(Errno::EBUSY | Errno::EPERM) => return Ok(false),
            Err(errno) => return Err(errno.into()),
        }
        Ok(true)
    }

    fn announce(&mut self, rewrite: Option<Step>) -> nix::Result<()> {
        rewrite.iter().for_each(|step| self.recorder.note(step));
        self.recorder.flush()
    }

    fn overwrite(mut self, old: &Old, rewrite: Option<Step>) -> io::Result<()> {
        let (content, size) = (self.content, old.status.st_size as u64);
        let covered = read_at(&old.file, size, 0, content.len().min(LARGEST_LOADED))?;
        let file = File::from(self.place.open(OFlag::O_WRONLY)?);
        self.announce(rewrite)?;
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
    let wanted = fs::attributes(old.as_fd())?;
    fs::drop_inherited_lists(new.as_fd(), &wanted)?;
    wanted.iter().try_for_each(|attribute| fs::set_attribute(new.as_fd(), attribute))?;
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
