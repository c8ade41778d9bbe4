//! Knows the files in which editors, programs and people keep the text of other files.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The usual `backupext`, which also ends an undo file beside its file.
const BACKUP_ENDING: &str = "~";
/// The first of Vim's swap files.
const SWAP_ENDINGS: [&str; 3] = [".swp", ".swo", ".swn"];
const SWAP_MARK: &[u8; 5] = b"b0VIM";
/// These hold registers and history.
const HISTORY_ENDINGS: [&str; 2] = ["viminfo", ".shada"];
/// Ordinary files end so too, so these count only beside the name of an original.
const OTHER_ENDINGS: [&str; 6] = [".bak", ".backup", ".old", ".orig", ".save", ".tmp"];

/// The names under which the content of `file` may lie beside it.
pub fn of(file: &Path) -> impl Iterator<Item = PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let dot = if name.starts_with('.') { "" } else { "." };
    let backups = OTHER_ENDINGS.map(|ending| format!("{name}{ending}"));
    let swap_files = SWAP_ENDINGS.map(|ending| format!("{dot}{name}{ending}"));
    let others = [format!("{name}{BACKUP_ENDING}"), format!(".{name}.un~"), format!("#{name}#")];
    backups.into_iter().chain(swap_files).chain(others).map(|copy| file.with_file_name(copy))
}

/// Whether `path` is a swap, backup, undo or history file, whatever it is a copy of: one in a shared directory need
/// not say. `own_endings` are the editor's `backupext` and `patchmode`.
pub fn is_editors_copy(path: &Path, own_endings: &[String]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let usual = SWAP_ENDINGS.into_iter().chain(HISTORY_ENDINGS).chain([BACKUP_ENDING]);
    let mut endings = usual.chain(own_endings.iter().map(String::as_str));
    // In a shared directory, a name can be a whole path with % for each slash.
    let is_path = name.strip_prefix('%').is_some_and(|rest| rest.contains('%'));
    is_path
        || (name != BACKUP_ENDING && endings.any(|ending| name.ends_with(ending)))
        || is_later_swap_file(path, &name)
}

/// These count down to `.saa`, through endings such as `.svg`.
fn is_later_swap_file(path: &Path, name: &str) -> bool {
    let mut start = [0; SWAP_MARK.len()];
    matches!(name.as_bytes(), [.., b'.', b's', b'a'..=b'w', b'a'..=b'z'])
        && fs::metadata(path).is_ok_and(|found| found.is_file())
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *SWAP_MARK
}
