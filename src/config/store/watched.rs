//! Notices that a file has changed, without reading it.
//!
//! Invariant: an edit counts from the next look on, however soon it follows the last.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use super::read;
use crate::error::Result;
use crate::sys::{self, clock};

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

    pub fn from_metadata(meta: &fs::Metadata) -> Option<Self> {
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
    use std::os::unix::fs::symlink;

    use super::*;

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
