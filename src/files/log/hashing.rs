//! Hashes the start of a file that a change leaves alone, so that an undo can tell whether it is still the same.
//!
//! Invariant: only an append goes on from a remembered hash. An undo reads the file, so a hash that is out of date
//! makes it refuse, and never makes it go ahead.

use super::Blob;
use crate::files::change::version;
use crate::sys::lock;
use crate::text::hex;
use nix::sys::stat::{FileStat, fstat};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::sync::Mutex;

/// The most bytes that a change may leave alone and still have hashed.
pub const LARGEST_HASHED: u64 = 256 << 20;
const MOST_REMEMBERED: usize = 16;

/// The files that were last appended to, as that left them. The oldest comes first.
static APPENDED: Mutex<Vec<(FileStat, Hash)>> = Mutex::new(Vec::new());

/// The hash of a file's first bytes, which can take more.
pub struct Hash {
    state: Sha256,
    length: u64,
}

/// Stands for the first `shared` bytes of `file`.
pub fn checksum(file: &File, shared: u64) -> Option<String> {
    Hash::read(file, shared)?.checksum()
}

impl Hash {
    /// That of the first `length` bytes, unless they are too many or cannot be read.
    pub fn read(file: &File, length: u64) -> Option<Self> {
        let mut state = (length <= LARGEST_HASHED).then(Sha256::new)?;
        Blob::whole(length).chunks().try_for_each(|chunk| chunk.load(file).map(|bytes| state.update(bytes))).ok()?;
        Some(Self { state, length })
    }

    /// That of all of `file`, which is read unless it is still as an append left it.
    pub fn before_append(file: &File, status: &FileStat) -> Option<Self> {
        let mut appended = lock(&APPENDED);
        let index = appended.iter().position(|(left, _)| (left.st_dev, left.st_ino) == (status.st_dev, status.st_ino));
        let known = index.map(|index| appended.remove(index)).filter(|(left, _)| version(left) == version(status));
        drop(appended);
        known.map(|(_, hash)| hash).or_else(|| Self::read(file, status.st_size as u64))
    }

    /// Remembers it for the next append, now that `file` has got these `bytes`.
    pub fn after_append(mut self, file: &File, bytes: &[u8]) {
        self.state.update(bytes);
        self.length += bytes.len() as u64;
        let Some(status) = fstat(file).ok().filter(|status| status.st_size as u64 == self.length) else { return };
        let mut appended = lock(&APPENDED);
        if appended.len() == MOST_REMEMBERED {
            appended.remove(0);
        }
        appended.push((status, self));
    }

    pub fn digest(&self) -> String {
        hex(&self.state.clone().finalize()[..16])
    }

    /// As the log has it: only where there are bytes.
    pub fn checksum(&self) -> Option<String> {
        (self.length > 0).then(|| self.digest())
    }
}
