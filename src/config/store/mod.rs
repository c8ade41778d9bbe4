//! Reads and replaces small text files that several processes share.
//!
//! Invariant: a reader sees the old file or the new one, and no writer's change is lost.

mod watched;

pub(crate) use watched::Stamp;
pub use watched::Watched;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::Flock;

use super::{create_private_dir, paths};
use crate::error::{Context, Result};
use crate::sys::fs::hold;

/// Far above any hand-written or generated configuration.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Logins are renewed under the lock, and two in a row can take a minute.
const TIME_TO_LOCK: Duration = Duration::from_secs(90);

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
    let locked = Locked::open(file)?;
    let old = read_opened(&locked.file, file)?;
    match change(&old)? {
        new if new == old => Ok(()),
        new if new.len() as u64 > MAX_FILE_BYTES => {
            bail!("{}: it would exceed {} MiB", failed(file), MAX_FILE_BYTES >> 20)
        }
        new => locked.replace(&new, durability).context(|| failed(file)),
    }
}

fn failed(file: &Path) -> String {
    format!("cannot save {}", file.display())
}

/// A file that no other writer can have meanwhile. One that was made only to be locked goes away again.
struct Locked {
    file: Flock<File>,
    /// Without links.
    path: PathBuf,
    is_new: bool,
}

impl Locked {
    fn open(file: &Path) -> Result<Self> {
        let path = paths::resolve(&std::path::absolute(file).context(|| failed(file))?);
        create_private_dir(path.parent().unwrap_or(&path))?;
        let attempt = || loop {
            let mut options = OpenOptions::new();
            options.read(true).write(true).mode(0o600);
            let (opened, is_new) = match options.clone().create_new(true).open(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => (options.create(true).open(&path)?, false),
                created => (created?, true),
            };
            let file = hold(opened, TIME_TO_LOCK)?;
            // The writer before us may have put another file in its place.
            if is_named(&file, &path)? {
                return io::Result::Ok((file, is_new));
            }
        };
        let (file, is_new) = attempt().context(|| failed(file))?;
        Ok(Self { file, path, is_new })
    }

    fn replace(&self, text: &str, durability: Durability) -> io::Result<()> {
        let mut draft = self.path.clone().into_os_string();
        draft.push(format!(".{}~", std::process::id()));
        let attempt = || {
            // Whatever has this name was left by a killed process with our ID.
            fs::remove_file(&draft).ok();
            let mut written = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
            let before = self.file.metadata()?;
            // Only root may give a file away, and only root needs to.
            fchown(&written, Some(before.uid()), Some(before.gid())).ok();
            written.set_permissions(before.permissions())?;
            written.write_all(text.as_bytes())?;
            if durability == Durability::OnDisk {
                written.sync_all()?;
            }
            fs::rename(&draft, &self.path)
        };
        attempt().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        match durability {
            Durability::OnDisk => File::open(self.path.parent().unwrap_or(&self.path))?.sync_all(),
            Durability::Cached => Ok(()),
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let is_empty = || self.file.metadata().is_ok_and(|held| held.len() == 0);
        if self.is_new && is_named(&self.file, &self.path).unwrap_or(false) && is_empty() {
            fs::remove_file(&self.path).ok();
        }
    }
}

fn is_named(file: &File, path: &Path) -> io::Result<bool> {
    let held = file.metadata()?;
    Ok(fs::metadata(path).is_ok_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino())))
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

    #[test]
    fn a_failed_save_that_removes_its_new_file_costs_those_who_wait_nothing() {
        let dir = tempfile::tempdir().unwrap();
        for round in 0..100 {
            let file = &dir.path().join(round.to_string());
            std::thread::scope(|threads| {
                for fails in [true, false, true, false] {
                    let change = move |old: &str| if fails { bail!("no") } else { Ok(format!("{old}x")) };
                    threads.spawn(move || assert_eq!(update_with(file, Durability::Cached, change).is_err(), fails));
                }
            });
            assert_eq!(read(file).unwrap(), "xx");
        }
    }

    #[test]
    fn a_save_that_fails_or_could_not_be_read_back_leaves_no_file() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("f");
        assert!(update(&file, |_| Err(error!("no"))).is_err());
        let too_long = update(&file, |_| Ok("x".repeat(MAX_FILE_BYTES as usize + 1)));
        assert!(too_long.unwrap_err().message().contains("would exceed 16 MiB"));
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    }
}
