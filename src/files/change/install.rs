//! Puts new content in place.
//!
//! Invariant: after a failure the old content is there and no temporary file is. A replaced file keeps
//! its mode (but for set-ID bits), owner and extended attributes.

use super::{LARGEST_LOADED, Old};
use crate::files::SET_ID_BITS;
use crate::files::place::Place;
use crate::files::read::read_at;
use crate::sys::fs;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, linkat, unlinkat};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, fchown};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{LazyLock, OnceLock};
use std::thread;

const MOST_UNRELEASED: usize = 8;

/// What tells one state of a file from the next.
pub fn version(status: &FileStat) -> impl PartialEq + std::fmt::Debug + use<> {
    (status.st_ino, status.st_size, status.st_mtime, status.st_mtime_nsec, status.st_ctime, status.st_ctime_nsec)
}

/// Makes a file that must not exist yet.
pub fn create(place: &Place, content: &[u8]) -> io::Result<()> {
    let mut draft = Draft::new(place, Mode::from_bits_truncate(0o666))?;
    draft.file.write_all(content)?;
    match &draft.name {
        Some(name) => fs::rename_to_new(name.entry()?, place.entry()?)?,
        None => draft.link_as(place)?,
    }
    draft.name = None;
    Ok(())
}

/// Adds to a file that was opened for appending.
pub fn append(mut file: &File, content: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(content).inspect_err(|_| drop(file.set_len(length)))
}

/// Replaces the content in one step. Where a new file cannot take the old one's place, it is overwritten.
pub fn replace(place: &Place, old: &Old, content: &[u8]) -> io::Result<()> {
    let (parent, name) = place.entry()?;
    // A rename would get past a read-only mode.
    faccessat(parent, name, AccessFlags::W_OK, AtFlags::empty())?;
    let mut draft = match Draft::new(place, Mode::S_IRUSR | Mode::S_IWUSR) {
        Err(Errno::EACCES | Errno::EROFS) => return overwrite(place, old, content),
        other => other?,
    };
    draft.file.write_all(content)?;
    if draft.take_after(old).is_err() {
        return overwrite(place, old, content);
    }
    let spare = draft.named(place)?;
    check_unchanged(place.current_status(), old)?;
    match renameat(parent, spare.entry()?.1, parent, name) {
        Ok(()) => draft.name = None,
        // The file is a mount point, or another's in a sticky directory.
        Err(Errno::EBUSY | Errno::EPERM) => overwrite(place, old, content)?,
        Err(errno) => return Err(errno.into()),
    }
    Ok(())
}

/// Closing a replaced file frees its blocks, which can take far longer than the whole change. The reply need not wait.
pub fn release(old: File) {
    static QUEUE: LazyLock<SyncSender<File>> = LazyLock::new(|| {
        let (sender, files) = sync_channel(MOST_UNRELEASED);
        // Without the thread, sending fails and closes the file at once.
        let _ = thread::Builder::new().name("release".into()).spawn(move || files.iter().for_each(drop));
        sender
    });
    fs::unlock(&old);
    let _ = QUEUE.send(old);
}

/// Notices a program that does not take turns.
fn check_unchanged(now: nix::Result<FileStat>, old: &Old) -> io::Result<()> {
    if now.is_ok_and(|now| version(&now) == version(&old.status)) {
        return Ok(());
    }
    Err(io::Error::other("another program changed it meanwhile; read it again and resend"))
}

fn overwrite(place: &Place, old: &Old, content: &[u8]) -> io::Result<()> {
    let size = old.status.st_size as u64;
    let covered = read_at(&old.file, size, 0, content.len().min(LARGEST_LOADED))?;
    let file = File::from(place.open(OFlag::O_WRONLY)?);
    check_unchanged(fstat(&file), old)?;
    let written = file.write_all_at(content, 0).and_then(|()| file.set_len(content.len() as u64));
    if written.is_err() && file.write_all_at(&covered, 0).and_then(|()| file.set_len(size)).is_err() {
        return Err(io::Error::other("writing failed, and so did restoring; check the file"));
    }
    written
}

/// A new file beside its destination. While it has no name, even a killed worker leaves nothing behind.
struct Draft<'a> {
    file: File,
    name: Option<Place<'a>>,
}

impl<'a> Draft<'a> {
    fn new(destination: &Place<'a>, mode: Mode) -> nix::Result<Self> {
        let (parent, _) = destination.entry()?;
        let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        // Before Linux 6.10 only a privileged process could name it afterwards, and others got ENOENT.
        static CAN_BE_NAMED: OnceLock<bool> = OnceLock::new();
        if let Ok(file) = openat(parent, ".", flags | OFlag::O_TMPFILE, mode) {
            let probe = || linkat(&file, "", parent, ".", AtFlags::AT_EMPTY_PATH) == Err(Errno::EEXIST);
            if *CAN_BE_NAMED.get_or_init(probe) {
                return Ok(Self { file: file.into(), name: None });
            }
        }
        let spare = destination.spare_sibling();
        let file = openat(parent, spare.entry()?.1, flags | OFlag::O_CREAT | OFlag::O_EXCL, mode)?;
        Ok(Self { file: file.into(), name: Some(spare) })
    }

    fn take_after(&self, old: &Old) -> io::Result<()> {
        let (own, wanted) = (fstat(&self.file)?, &old.status);
        if (own.st_uid, own.st_gid) != (wanted.st_uid, wanted.st_gid) {
            fchown(&self.file, Some(wanted.st_uid), Some(wanted.st_gid))?;
        }
        fs::copy_attributes(&old.file, &self.file)?;
        Ok(fchmod(&self.file, Mode::from_bits_truncate(wanted.st_mode) - SET_ID_BITS)?)
    }

    fn link_as(&self, place: &Place) -> nix::Result<()> {
        let (parent, name) = place.entry()?;
        linkat(&self.file, "", parent, name, AtFlags::AT_EMPTY_PATH)
    }

    fn named(&mut self, destination: &Place<'a>) -> nix::Result<&Place<'a>> {
        let name = match self.name.take() {
            Some(name) => name,
            None => {
                let spare = destination.spare_sibling();
                self.link_as(&spare).map(|()| spare)?
            }
        };
        Ok(self.name.insert(name))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(Ok((parent, name))) = self.name.as_ref().map(Place::entry) {
            let _ = unlinkat(parent, name, UnlinkatFlags::NoRemoveDir);
        }
    }
}
