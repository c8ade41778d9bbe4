//! What an error of SQLite means, for the store and the index.

use std::fs;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access};
use rusqlite::ErrorCode;

/// Whether the content of a database is at fault, and not the disk or another process.
pub fn is_damage(cause: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    !matches!(
        cause.sqlite_error_code(),
        Some(
            DatabaseBusy
                | DatabaseLocked
                | OutOfMemory
                | ReadOnly
                | SystemIoFailure
                | DiskFull
                | CannotOpen
                | PermissionDenied
                | FileLockingProtocolFailed
                | TooBig
        )
    )
}

/// SQLite's words, with the cause that it leaves out when it cannot open or write `file`.
pub fn explain(file: &Path, fault: &rusqlite::Error) -> String {
    let is_vague = matches!(fault.sqlite_error_code(), Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly));
    let words = fault.to_string().replace(&format!(": {}", file.display()), "");
    is_vague.then(|| obstacle(file)).flatten().map_or_else(|| words.clone(), |cause| format!("{words}: {cause}"))
}

/// This must not open `file`: closing it would drop the locks that other connections of this process hold.
fn obstacle(file: &Path) -> Option<String> {
    /// SQLite allows 512 bytes for the name of the journal.
    const LONGEST_PATH: usize = 512 - "-journal".len();
    let directory = file.parent()?;
    let refusal = |path, rights| access(path, rights | AccessFlags::W_OK).err().filter(|errno| *errno != Errno::ENOENT);
    if file.as_os_str().len() > LONGEST_PATH {
        Some(format!("its path is over {LONGEST_PATH} bytes; the owner can choose a shorter XDG_STATE_HOME"))
    } else if file.is_dir() {
        Some("it is a directory; the owner can move it away".into())
    } else if let Some(errno) = refusal(file, AccessFlags::R_OK) {
        Some(format!("{}; the owner should check its mode and owner", errno.desc()))
    } else if let Some(errno) = refusal(directory, AccessFlags::X_OK) {
        Some(format!("{} for its directory; the owner should check that", errno.desc()))
    } else if statvfs(directory)
        .is_ok_and(|disk| disk.blocks_available() == 0 || (disk.files() > 0 && disk.files_available() == 0))
    {
        Some(Errno::ENOSPC.desc().into())
    } else {
        // A change takes the file, its journal and their directory; some of those have been closed again by now.
        [(); 4].map(|()| fs::File::open(directory)).into_iter().find_map(|opened| Some(opened.err()?.to_string()))
    }
}
