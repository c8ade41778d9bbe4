//! Tells the files in which an editor keeps the text of other files: swap, backup, undo and history files.
//!
//! Invariant: such a file counts whatever it is a copy of, since one in a shared directory need not say.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// The usual `backupext`, which also ends an undo file beside its file; the first swap files; registers and history.
const ENDINGS: [&str; 6] = ["~", ".swp", ".swo", ".swn", "viminfo", ".shada"];
const SWAP_MARK: &[u8; 5] = b"b0VIM";

/// `own_endings` are the editor's `backupext` and `patchmode`.
pub fn is_copy(path: &Path, own_endings: &[String]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut endings = ENDINGS.into_iter().chain(own_endings.iter().map(String::as_str));
    // In a shared directory, a name can be a whole path with % for each slash.
    let is_path = name.strip_prefix('%').is_some_and(|rest| rest.contains('%'));
    is_path || (name != "~" && endings.any(|ending| name.ends_with(ending))) || is_later_swap_file(path, &name)
}

/// These count down to `.saa`, through endings such as `.svg`.
fn is_later_swap_file(path: &Path, name: &str) -> bool {
    let mut start = [0; SWAP_MARK.len()];
    matches!(name.as_bytes(), [.., b'.', b's', b'a'..=b'w', b'a'..=b'z'])
        && fs::metadata(path).is_ok_and(|found| found.is_file())
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *SWAP_MARK
}
