//! Reads the names in Git's index, versions 2 to 4 of gitformat-index(5).

use super::config::Config;
use super::{common_git_directory, directory_of, open_regular};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const LARGEST_INDEX: u64 = 256 << 20;
const LONGEST_NAME: u64 = 8192;
const STAT_BYTES: usize = 40;

/// The index of the work tree at `top`.
pub fn index_of(top: &Path) -> PathBuf {
    directory_of(top).join("index")
}

/// How many tracked files of the work tree at `top` pass `test`. It stops at whatever it cannot read.
pub fn count_tracked(top: &Path, test: &dyn Fn(&Path) -> bool) -> usize {
    let Some(file) = open_regular(&index_of(top)) else { return 0 };
    let (mut config, common) = (Config::default(), common_git_directory(top));
    config.read(&common.join("config"), &common, &common);
    let hash_bytes = if config.get("extensions.objectformat") == Some("sha256") { 32 } else { 20 };
    let mut count = 0;
    let mut visit = |name: &[u8]| count += usize::from(test(&top.join(OsStr::from_bytes(name))));
    each_name(&mut BufReader::new(file.take(LARGEST_INDEX)), hash_bytes, &mut visit);
    count
}

fn each_name(index: &mut impl BufRead, hash_bytes: usize, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
    if bytes(index, 4)? != b"DIRC" {
        return None;
    }
    let version = u32::from_be_bytes(bytes(index, 4)?.try_into().ok()?);
    let mut name = Vec::new();
    for _ in 0..u32::from_be_bytes(bytes(index, 4)?.try_into().ok()?) {
        let mut fixed = bytes(index, STAT_BYTES + hash_bytes + 2)?;
        if fixed[STAT_BYTES + hash_bytes] & 0x40 != 0 {
            fixed.extend(bytes(index, 2)?);
        }
        let kept = if version == 4 { name.len().checked_sub(offset_number(index)?)? } else { 0 };
        name.truncate(kept);
        index.take(LONGEST_NAME.checked_sub(kept as u64)?).read_until(0, &mut name).ok()?;
        name.pop().filter(|last| *last == 0)?;
        if version != 4 {
            bytes(index, 7 - (fixed.len() + name.len()) % 8)?;
        }
        visit(&name);
    }
    Some(())
}

fn bytes(index: &mut impl Read, count: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; count];
    index.read_exact(&mut bytes).ok().map(|()| bytes)
}

fn offset_number(index: &mut impl Read) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = bytes(index, 1)?[0];
        number += usize::from(byte & 0x7F);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}
