//! Extended attributes.

use nix::errno::Errno;
use nix::{NixPath, Result};
use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

/// The name and value of an extended attribute.
pub type Attribute = (CString, Vec<u8>);

/// The names of the access control list, and of the one that a directory hands down.
const LISTS: [&CStr; 2] = [c"system.posix_acl_access", c"system.posix_acl_default"];
/// The version, and no entries. Setting this removes a list.
const EMPTY_LIST: [u8; 4] = 2u32.to_le_bytes();

/// Removes the lists that a new `file` has inherited, which may let in more people, unless they are among the `wanted`.
pub fn drop_inherited_lists(file: BorrowedFd, wanted: &[Attribute]) -> Result<()> {
    let is_unwanted = |name: &CString| LISTS.contains(&&**name) && wanted.iter().all(|(other, _)| other != name);
    let mut unwanted = attributes(file)?.into_iter().map(|(name, _)| name).filter(is_unwanted);
    unwanted.try_for_each(|name| set_attribute(file, &(name, EMPTY_LIST.into())))
}

/// The extended attributes of `file`. Its access control lists come last, since they may make it read-only.
pub fn attributes(file: BorrowedFd) -> Result<Vec<Attribute>> {
    let file = file.as_raw_fd();
    // SAFETY: `sized` passes a buffer with its true length.
    let names = match sized(|buffer, length| unsafe { libc::flistxattr(file, buffer.cast(), length) }) {
        Err(Errno::EOPNOTSUPP) => return Ok(Vec::new()),
        other => other?,
    };
    let (mut plain, mut lists) = (Vec::new(), Vec::new());
    // Labels of security modules are the kernel's to assign.
    for name in names.split_inclusive(|&byte| byte == 0).filter(|name| !name.starts_with(b"security.")) {
        let group = if name.starts_with(b"system.") { &mut lists } else { &mut plain };
        let name = CStr::from_bytes_with_nul(name).map_err(|_| Errno::EINVAL)?;
        // SAFETY: `name` ends in a NUL, and `sized` passes a buffer with its true length.
        let value = sized(|buffer, length| unsafe { libc::fgetxattr(file, name.as_ptr(), buffer.cast(), length) })?;
        group.push((name.to_owned(), value));
    }
    plain.append(&mut lists);
    Ok(plain)
}

/// Gives `file` an extended attribute.
pub fn set_attribute(file: BorrowedFd, (name, value): &Attribute) -> Result<()> {
    // SAFETY: `name` ends in a NUL, and the pointer and length describe `value`.
    let status = unsafe { libc::fsetxattr(file.as_raw_fd(), name.as_ptr(), value.as_ptr().cast(), value.len(), 0) };
    Errno::result(status).map(drop)
}

/// Runs a call that tells the size it needs when given none.
fn sized(call: impl Fn(*mut u8, usize) -> isize) -> Result<Vec<u8>> {
    let mut buffer = vec![0; Errno::result(call(std::ptr::null_mut(), 0))? as usize];
    if !buffer.is_empty() {
        let filled = Errno::result(call(buffer.as_mut_ptr(), buffer.len()))?;
        buffer.truncate(filled as usize);
    }
    Ok(buffer)
}

/// Whether this directory in an overlay's upper layer hides the one below it.
pub fn is_opaque(directory: &Path) -> bool {
    let mut value = [0u8; 1];
    let length = directory.with_nix_path(|path| {
        // SAFETY: both names end in a NUL, and the pointer and length describe `value`.
        unsafe { libc::lgetxattr(path.as_ptr(), c"user.overlay.opaque".as_ptr(), value.as_mut_ptr().cast(), 1) }
    });
    length == Ok(1) && value == *b"y"
}
