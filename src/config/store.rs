//! Reads and replaces small text files that several processes share.
//!
//! Invariant: a reader sees the old file or the new one, and no writer's change is lost.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use nix::fcntl::{Flock, FlockArg};

use super::{create_private_dir, paths};
use crate::error::{Context, Result};
use crate::sys::{self, clock};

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

/// What was last made of a file's text. Looking costs one `stat` while the file stays the same.
pub struct Watched<T>(Mutex<Seen<T>>);

struct Seen<T> {
    loaded: Option<(String, T)>,
    /// Unset while the file is so new that another change could leave its times as they are.
    stamp: Option<Stamp>,
}

/// Differs after any change of a file or directory, once it has settled.
#[derive(PartialEq, Eq, Clone, Copy)]
pub(crate) struct Stamp {
    identity: (u64, u64, u64),
    changed: Duration,
}

impl Stamp {
    pub fn of(file: &Path) -> Option<Self> {
        Self::from_metadata(&fs::metadata(file).ok()?)
    }

    /// The stamp of whatever has this name, without following a last link.
    pub fn of_name(file: &Path) -> Option<Self> {
        Self::from_metadata(&fs::symlink_metadata(file).ok()?)
    }

    fn from_metadata(meta: &fs::Metadata) -> Option<Self> {
        let changed = Duration::new(meta.ctime().try_into().ok()?, meta.ctime_nsec().try_into().ok()?);
        Some(Self { identity: (meta.dev(), meta.ino(), meta.len()), changed })
    }

    /// Whether a further change is sure to give another stamp, coarse as file clocks are.
    pub fn has_settled(&self) -> bool {
        let tick = Duration::from_millis(if self.changed.subsec_nanos() == 0 { 2000 } else { 20 });
        clock::now() > self.changed + tick
    }
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        Self(Mutex::new(Seen { loaded: None, stamp: None }))
    }
}

impl<T: Clone> Watched<T> {
    /// What `parse` makes of the file as it is now. A missing file reads as empty.
    pub fn get(&self, file: &Path, parse: impl FnOnce(&str) -> T) -> Result<T> {
        // Outside the lock, so that calls do not queue for it. A stamp that is late by then only costs a reading.
        let (stamp, is_missing) = match fs::symlink_metadata(file) {
            Ok(found) if found.is_symlink() => (Stamp::of(file), false),
            Ok(found) => (Stamp::from_metadata(&found), false),
            Err(error) => (None, error.kind() == ErrorKind::NotFound),
        };
        let mut seen = sys::lock(&self.0);
        let is_still_empty = is_missing && seen.loaded.as_ref().is_some_and(|(text, _)| text.is_empty());
        if !is_still_empty && (stamp.is_none() || stamp != seen.stamp) {
            seen.stamp = None;
            let settled = stamp.filter(Stamp::has_settled);
            let text = read(file)?;
            if seen.loaded.as_ref().is_none_or(|(old, _)| *old != text) {
                let value = parse(&text);
                seen.loaded = Some((text, value));
            }
            seen.stamp = settled;
        }
        Ok(seen.loaded.as_ref().expect("loaded before a stamp is kept").1.clone())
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

    #[test]
    fn each_edit_is_seen_however_quick() {
        let dir = tempfile::tempdir().unwrap();
        let (file, watched) = (dir.path().join("f"), Watched::default());
        assert_eq!(watched.get(&file, str::to_owned).unwrap(), "");
        for text in (100..300).map(|number| number.to_string()) {
            fs::write(&file, &text).unwrap();
            assert_eq!(watched.get(&file, str::to_owned).unwrap(), text);
        }
        fs::remove_file(&file).unwrap();
        assert_eq!(watched.get(&file, str::to_owned).unwrap(), "");
        symlink("gone", &file).unwrap();
        assert!(watched.get(&file, str::to_owned).is_err());
    }
}
