//! Opens a rule file in the owner's text editor.

use crate::config::create_private_dir;
use crate::error::{Context, Result};
use crate::text::escape;
use std::env;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

/// The shell's status for a command that it cannot find.
const NOT_FOUND: i32 = 127;

/// Opens `file` in the first editor that can be found, and waits for it. A missing file is created empty and private.
pub fn edit(file: &Path) -> Result<()> {
    let file = std::path::absolute(file).context(|| "cannot find the current directory")?;
    if file.symlink_metadata().is_err() {
        create_private_dir(file.parent().unwrap_or(&file))?;
        let created = File::options().append(true).create(true).mode(0o600).open(&file);
        created.context(|| format!("cannot create {}", file.display()))?;
    }
    let chosen = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| env::var(name).ok());
    for editor in chosen.chain(["sensible-editor", "vi"].map(Into::into)).filter(|editor| !editor.trim().is_empty()) {
        // The variables may hold arguments and quotes, as for Git. The file's name stays out of the script.
        let status = Command::new("/bin/sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(&file).status();
        match status.context(|| "cannot start /bin/sh")? {
            status if status.success() => return Ok(()),
            status if status.code() == Some(NOT_FOUND) => {}
            status => bail!("the editor {} ended with {status}", escape::line(&editor)),
        }
    }
    bail!("no editor was found; set VISUAL or EDITOR")
}
