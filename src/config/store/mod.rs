//! Reads and replaces small text files that several processes share.
//!
//! Invariant: a reader sees the old file or the new one, and no writer's change is lost.

mod watched;

pub(crate) use watched::Stamp;
pub use watched::Watched;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use nix::fcntl::{Flock, FlockArg};

use super::{create_private_dir, paths};
use crate::error::{Context, Result};

/// Far above any hand-written or generated configuration.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The text of `file`, which is empty if the file is missing.
pub fn read(file: &Path) -> Result<String> {
    match OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(file) {
        Ok(opened) => read_opened(&opened, file),
        // A link that leads nowhere is a file gone astray, not the absence of rules.
        Err(error) if error.kind() == ErrorKind::NotFound && !file.is_symlink() => Ok(String::new()),
        Err(error) => bail!("cannot read {}: {error}", file.display()),
    }
}

/// The text of `opened`. `file` is for messages.
pub(crate) fn read_opened(opened: &File, file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).context(|| format!("cannot read {}", file.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("{} is larger than {} MiB", file.display(), MAX_FILE_BYTES >> 20);
    }
    let not_utf8 = |valid: &[u8]| {
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        error!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", file.display())
    };
    // UTF-16 without a byte order mark is valid UTF-8, full of zero bytes.
    if let Some(zero) = memchr::memchr(0, &bytes) {
        return Err(not_utf8(&bytes[..zero]));
    }
    String::from_utf8(bytes).map_err(|error| not_utf8(&error.as_bytes()[..error.utf8_error().valid_up_to()]))
}

/// Whether a save waits for the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Success means that the change survives a power cut.
    OnDisk,
    /// For a file that can be made again and is saved where time matters.
    Cached,
}

/// Replaces the text of `file` by what `change` makes of it, under a lock, and waits for the disk.
///
/// A missing file is created with mode 0600. An existing one keeps its mode, and a link its target.
pub fn update(file: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    update_with(file, Durability::OnDisk, change)
}

/// As [`update`], with a choice of durability.
pub fn update_with(file: &Path, durability: Durability, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let failed = || format!("cannot save {}", file.display());
    let target = paths::resolve(&std::path::absolute(file).context(failed)?);
    let dir = target.parent().unwrap_or(&target);
    create_private_dir(dir)?;
    let locked = lock(&target).context(failed)?;
    let old = read_opened(&locked, file)?;
    let new = change(&old)?;
    if new == old {
        return Ok(());
    }
    let mut draft = target.clone().into_os_string();
    draft.push(format!(".{}~", std::process::id()));
    let replace = || {
        // Whatever has this name was left by a killed process with our ID.
        fs::remove_file(&draft).ok();
        let mut written = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        let before = locked.metadata()?;
        // Only root may give a file away, and only root needs to.
        fchown(&written, Some(before.uid()), Some(before.gid())).ok();
        written.set_permissions(before.permissions())?;
        written.write_all(new.as_bytes())?;
        if durability == Durability::Cached {
            return fs::rename(&draft, &target);
        }
        written.sync_all()?;
        fs::rename(&draft, &target)?;
        File::open(dir)?.sync_all()
    };
    replace().inspect_err(|_| drop(fs::remove_file(&draft))).context(failed)
}

/// The lock is on the file itself, so it counts only if the path still names that file.
fn lock(path: &Path) -> io::Result<Flock<File>> {
    loop {
        let opened = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let locked = Flock::lock(opened, FlockArg::LockExclusive).map_err(|(_, errno)| errno)?;
        let held = locked.metadata()?;
        if fs::metadata(path).is_ok_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino())) {
            return Ok(locked);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn writers_lose_nothing_and_keep_mode_and_link() {
        let dir = tempfile::tempdir().unwrap();
        let (real, link) = (dir.path().join("real"), dir.path().join("link"));
        fs::write(&real, "").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("real", &link).unwrap();
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| update(&link, |old| Ok(format!("{old}x"))).unwrap());
            }
        });
        assert_eq!(read(&real).unwrap(), "xxxxxxxx");
        assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    }
}
