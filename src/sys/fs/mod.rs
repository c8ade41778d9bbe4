//! System calls on files and directories. Those that take a name follow no link.

mod attributes;
mod locks;

pub use attributes::{Attribute, attributes, drop_inherited_lists, is_opaque, set_attribute};
pub(super) use locks::wait_for_byte;
pub use locks::{hold, hold_shared, lock_by, try_lock, try_lock_byte, unlock};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2, renameat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, fchmod, fchmodat, fstatat};
use nix::sys::statfs;
use nix::{NixPath, Result};
use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What a name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, Hash)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Fifo,
    Socket,
    Device,
}

impl Kind {
    /// The kind in `status`.
    pub fn of(status: &FileStat) -> Self {
        Self::from_mode(status.st_mode)
    }

    fn from_mode(mode: libc::mode_t) -> Self {
        match mode & libc::S_IFMT {
            libc::S_IFREG => Self::File,
            libc::S_IFDIR => Self::Directory,
            libc::S_IFLNK => Self::Symlink,
            libc::S_IFIFO => Self::Fifo,
            libc::S_IFSOCK => Self::Socket,
            _ => Self::Device,
        }
    }

    /// The word for it in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
            Self::Fifo => "fifo",
            Self::Socket => "socket",
            Self::Device => "device",
        }
    }
}

/// With these, opening neither follows a link, nor waits for a FIFO, nor takes a terminal.
const CAREFUL: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_NOCTTY).union(OFlag::O_CLOEXEC);

/// Opens one `name` in `directory`.
pub fn open_in(directory: impl AsFd, name: &OsStr, flags: OFlag) -> Result<OwnedFd> {
    openat(directory, name, flags | CAREFUL, Mode::empty())
}

/// The status of one `name` in `directory`, itself if it is a link.
pub fn status_in(directory: impl AsFd, name: &OsStr) -> Result<FileStat> {
    fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW)
}

/// A handle on the directory at the absolute `path`. It fails if any part of the path is a link.
pub fn directory_handle(path: &Path) -> Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    match openat2(AT_FDCWD, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)) {
        // Linux before 5.6, or a container's system call filter.
        Err(Errno::ENOSYS | Errno::EPERM) => directory_handle_by_steps(path),
        other => other,
    }
}

fn directory_handle_by_steps(path: &Path) -> Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY;
    path.iter().skip(1).try_fold(open_in(AT_FDCWD, "/".as_ref(), flags)?, |parent, name| open_in(parent, name, flags))
}

/// The entries of a freshly opened directory, sorted by name.
pub fn entries(directory: impl AsFd) -> Result<Vec<(OsString, Kind)>> {
    // The layout of `linux_dirent64`, from getdents(2).
    const LENGTH_AT: usize = 16;
    const TYPE_AT: usize = 18;
    const NAME_AT: usize = 19;
    let mut buffer = [MaybeUninit::<u64>::uninit(); 2048];
    let mut entries = Vec::new();
    loop {
        let fd = directory.as_fd().as_raw_fd();
        // SAFETY: the kernel writes no more than the buffer's size.
        let filled = unsafe { libc::syscall(libc::SYS_getdents64, fd, buffer.as_mut_ptr(), size_of_val(&buffer)) };
        let filled = Errno::result(filled)? as usize;
        if filled == 0 {
            entries.sort_unstable_by(|one: &(OsString, Kind), other| one.0.cmp(&other.0));
            return Ok(entries);
        }
        let mut at = 0;
        while at < filled {
            // SAFETY: `at` is the start of a whole record, whose fields are set and whose name ends in a NUL.
            let (length, kind, name) = unsafe {
                let record = buffer.as_ptr().cast::<u8>().add(at);
                let name = CStr::from_ptr(record.add(NAME_AT).cast());
                (record.add(LENGTH_AT).cast::<u16>().read(), record.add(TYPE_AT).read(), name)
            };
            at += usize::from(length);
            let name = OsStr::from_bytes(name.to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match kind {
                libc::DT_UNKNOWN => status_in(&directory, name).map(|status| Kind::of(&status)),
                known => Ok(Kind::from_mode(libc::mode_t::from(known) << 12)),
            };
            entries.extend(kind.map(|kind| (name.to_owned(), kind)));
        }
    }
}

/// Renames, unless the new name exists.
pub fn rename_to_new(from: (impl AsFd, &OsStr), to: (impl AsFd, &OsStr)) -> Result<()> {
    match rename_without_replacing((from.0.as_fd(), from.1), (to.0.as_fd(), to.1)) {
        // NFS and some FUSE file systems lack the flag.
        Err(Errno::EINVAL | Errno::ENOSYS) if status_in(&to.0, to.1).is_ok() => Err(Errno::EEXIST),
        Err(Errno::EINVAL | Errno::ENOSYS) => renameat(from.0, from.1, to.0, to.1),
        other => other,
    }
}

fn rename_without_replacing(from: (BorrowedFd, &OsStr), to: (BorrowedFd, &OsStr)) -> Result<()> {
    let flags = libc::RENAME_NOREPLACE;
    let status = from.1.with_nix_path(|old| {
        // SAFETY: both names end in a NUL and outlive the call.
        to.1.with_nix_path(|new| unsafe {
            libc::syscall(libc::SYS_renameat2, from.0.as_raw_fd(), old.as_ptr(), to.0.as_raw_fd(), new.as_ptr(), flags)
        })
    })??;
    Errno::result(status).map(drop)
}

/// Sees to it that a rename of `file` over another cannot reach the disk before the content does.
/// ext4 and Btrfs do that by themselves, without waiting, though not for `RENAME_EXCHANGE`.
pub fn prepare_to_replace(file: impl AsFd) -> Result<()> {
    const SELF_ORDERING: [statfs::FsType; 3] =
        [statfs::EXT4_SUPER_MAGIC, statfs::BTRFS_SUPER_MAGIC, statfs::TMPFS_MAGIC];
    if statfs::fstatfs(&file).is_ok_and(|found| SELF_ORDERING.contains(&found.filesystem_type())) {
        return Ok(());
    }
    match nix::unistd::fdatasync(&file) {
        // The file system has no flushing.
        Err(Errno::EINVAL) => Ok(()),
        other => other,
    }
}

/// The number of `error`. A file that ended too soon counts as `ENODATA`.
pub fn errno_of(error: &io::Error) -> Errno {
    let unnumbered = if error.kind() == io::ErrorKind::UnexpectedEof { Errno::ENODATA } else { Errno::EIO };
    error.raw_os_error().map_or(unnumbered, Errno::from_raw)
}

/// Sets the mode of a name that is no link.
pub fn change_mode((directory, name): (impl AsFd, &OsStr), mode: u32) -> Result<()> {
    let mode = Mode::from_bits_truncate(mode);
    let kind = Kind::of(&status_in(&directory, name)?);
    let opened = matches!(kind, Kind::File | Kind::Directory).then(|| open_in(&directory, name, OFlag::O_RDONLY));
    match opened {
        Some(Ok(file)) => fchmod(file, mode),
        // What cannot be opened is changed by name, since only Linux 6.6 has a chmod that spares links.
        Some(Err(Errno::EACCES)) | None if kind != Kind::Symlink => {
            fchmodat(&directory, name, mode, FchmodatFlags::FollowSymlink)
        }
        Some(Err(errno)) => Err(errno),
        None => Err(Errno::ELOOP),
    }
}

/// Whether something is mounted on this name. A kernel before 5.6 cannot tell.
pub fn is_mount_point((directory, name): (impl AsFd, &OsStr)) -> bool {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC);
    openat2(directory, name, how.resolve(ResolveFlag::RESOLVE_NO_XDEV)).err() == Some(Errno::EXDEV)
}

/// The inode number and size of what `path` leads to. `stat` would also ask for its times, after which the
/// kernel takes a fresh time for the next write, and so has to journal that.
pub fn inode_and_size(path: &Path) -> Result<(u64, u64)> {
    const STATX_INO_AND_SIZE: u32 = 0x100 | 0x200;
    // stx_ino is at byte 32, and stx_size at byte 40.
    statx(path, 0, STATX_INO_AND_SIZE).map(|words| (words[4], words[5]))
}

/// The 256 bytes of linux/stat.h's `struct statx`.
pub(super) fn statx(path: &Path, flags: libc::c_int, mask: u32) -> Result<[u64; 32]> {
    let mut words = [0u64; 32];
    // SAFETY: the name ends in NUL, and the buffer has the size and alignment of the structure.
    let status = path.with_nix_path(|name| unsafe {
        libc::syscall(libc::SYS_statx, libc::AT_FDCWD, name.as_ptr(), flags, mask, words.as_mut_ptr())
    })?;
    Errno::result(status).map(|_| words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_a_directory_refuse_links() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("real/sub")).unwrap();
        std::os::unix::fs::symlink("real", top.join("link")).unwrap();
        for open in [directory_handle, directory_handle_by_steps] {
            assert!(status_in(open(&top.join("real")).unwrap(), "sub".as_ref()).is_ok());
            assert!(open(&top.join("link")).is_err() && open(&top.join("link/sub")).is_err());
        }
    }
}
