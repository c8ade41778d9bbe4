//! The system calls of the first process of a sandbox.
//!
//! Invariant: descriptors are taken before the process has a second thread or opens a file of its own.

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

/// Moves the inherited `descriptors` to the numbers 0 to 3, closes every other one, and returns the fourth.
/// Each must be above 2, or already in its place.
pub fn take_descriptors(descriptors: [RawFd; 4]) -> io::Result<OwnedFd> {
    const WITHOUT_CLOSE_RANGE: RawFd = 65536;
    for (number, descriptor) in (0..).zip(descriptors) {
        // SAFETY: by the module's invariant no Rust object owns these numbers.
        Errno::result(unsafe { libc::dup2(descriptor, number) })?;
    }
    // SAFETY: as above, and number 3 is open.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 4, u32::MAX, 0) != 0 {
            (4..WITHOUT_CLOSE_RANGE).for_each(|number| _ = libc::close(number));
        }
        Errno::result(libc::fcntl(3, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(3))
    }
}

/// Leaves the user's session keyring, which namespaces do not cover. A kernel without keyrings has none to leave.
pub fn leave_keyring() {
    // SAFETY: a null name asks for an anonymous keyring.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) };
}

/// Which namespace a descriptor is to lead into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Namespace {
    /// The network that it stands for.
    Network,
    /// The user namespace that it stands for. It fails for the one that we are in.
    User,
    /// The user namespace that owns what it stands for, likewise.
    Owner,
}

/// Moves this process, which must have one thread, into a namespace of the inherited `descriptor`.
pub fn enter(descriptor: RawFd, namespace: Namespace) -> io::Result<()> {
    let kind = if namespace == Namespace::Network { libc::CLONE_NEWNET } else { libc::CLONE_NEWUSER };
    // SAFETY: neither call takes a pointer. The descriptor that the first makes closes on exec.
    unsafe {
        let target = match namespace {
            Namespace::Owner => Errno::result(libc::ioctl(descriptor, libc::NS_GET_USERNS))?,
            _ => descriptor,
        };
        Errno::result(libc::setns(target, kind))?;
    }
    Ok(())
}

/// Collects one child that has ended. Unlike nix's wrapper, this copes with real-time signals.
pub fn reap() -> nix::Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status))))
}

/// Whether two processes have one address space, as after `vfork`. False where the kernel will not tell.
pub fn share_memory(one: Pid, other: Pid) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: for this kind of comparison the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_kcmp, one.as_raw(), other.as_raw(), KCMP_VM, 0usize, 0usize) == 0 }
}

/// Whether something is mounted at `path`. Kernels before 5.8 cannot tell.
pub fn is_mount_point(path: &Path) -> io::Result<Option<bool>> {
    // stx_attributes is at byte 8, and its mask at byte 56.
    const MOUNT_ROOT: u64 = 0x2000;
    let words = crate::sys::fs::statx(path, libc::AT_SYMLINK_NOFOLLOW, 0)?;
    Ok((words[7] & MOUNT_ROOT != 0).then_some(words[1] & MOUNT_ROOT != 0))
}

/// Which Unix sockets of outside processes this kernel lets us put out of reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SocketFence {
    /// Those with an abstract name.
    pub abstract_names: bool,
    /// Those with a name in the file system.
    pub paths: bool,
}

// From linux/landlock.h.
const ASK_FOR_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;
const ACCESS_REFER: u64 = 1 << 13;
const ACCESS_RESOLVE_UNIX: u64 = 1 << 16;
const SCOPE_ABSTRACT_UNIX_SOCKET: u64 = 1;

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    parent: RawFd,
}

impl SocketFence {
    /// Asks the kernel for its Landlock version.
    pub fn available() -> Self {
        // SAFETY: with this flag the call reads no memory.
        let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) };
        Self { abstract_names: version >= 6, paths: version >= 9 }
    }

    /// Confines this process and its descendants to their own sockets and those at or below `reachable`.
    pub fn raise<'a>(self, reachable: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        if !self.abstract_names {
            return Ok(());
        }
        let handled = if self.paths { ACCESS_RESOLVE_UNIX | ACCESS_REFER } else { 0 };
        let attributes = [handled, 0, SCOPE_ABSTRACT_UNIX_SOCKET];
        // SAFETY: the array has the layout of landlock_ruleset_attr, and the descriptor is new.
        let rules = unsafe {
            let made =
                libc::syscall(libc::SYS_landlock_create_ruleset, &raw const attributes, size_of::<[u64; 3]>(), 0);
            OwnedFd::from_raw_fd(Errno::result(made)? as RawFd)
        };
        let allow = |path: &Path, allowed| {
            let parent = open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
            let rule = PathBeneath { allowed, parent: parent.as_raw_fd() };
            // SAFETY: the rule has the layout of landlock_path_beneath_attr.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_landlock_add_rule, rules.as_raw_fd(), RULE_PATH_BENEATH, &raw const rule, 0)
            })
        };
        if self.paths {
            // Any rule about files also forbids moves between directories, unless they are allowed.
            allow(Path::new("/"), ACCESS_REFER)?;
            // A path that cannot be opened stays out of reach.
            reachable.into_iter().for_each(|path| _ = allow(path, ACCESS_RESOLVE_UNIX));
        }
        // SAFETY: the call takes no pointers.
        Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) })?;
        Ok(())
    }
}
