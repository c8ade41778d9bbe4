//! The tools that bring a file into a buffer and back: `open` and `save`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::slice;

use serde_json::json;

use super::Vim;
use super::arguments::{Number, refuse_nul};
use super::editor::{About, Editor, View};
use super::leave::FileUse;
use crate::error::Result;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};

tool! {
    /// Load a file into a buffer, without showing it. A loaded buffer keeps its unsaved text. A missing file gives
    /// an empty buffer.
    "open" (Hints::ADDS) => pub struct Open {
        /// The editor.
        target: String,
        /// Literal, without ~ or wildcards. A relative path starts at the editor's directory.
        path: String,
    }
}

impl Run<Vim> for Open {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        refuse_nul("path", &self.path)?;
        // Even an absolute path becomes a URL, such as term://COMMAND, once the editor shortens it.
        if self.path.contains("://") {
            bail!("rpc/cannot_add_buffer: a path with :// is a URL to the editor; name a regular file");
        }
        let (editor, what) = (Editor::named(&self.target, vim, call)?, format!("open {}", self.path));
        let leave = editor.allow_file(FileUse::Open, &what, &[], About::Path(&self.path))?;
        // The absolute path is what was checked.
        let path = leave.view.files.first().map(|file| &file.name);
        Ok(Output::object(&leave.work("open", json!([path]))?))
    }
}

tool! {
    /// Write a buffer to its file, if it is modified. The user's write autocommands run.
    "save" (Hints::CHANGES) => pub struct Save {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Number,
        /// The changedtick from your last read or edit.
        expected_changedtick: Between<0>,
    }
}

impl Run<Vim> for Save {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let (editor, buffer) = (Editor::named(&self.target, vim, call)?, &self.buffer.0);
        let about = About::Buffers(slice::from_ref(buffer));
        let leave = editor.allow_file(FileUse::Save, &format!("save buffer {buffer}"), &[], about)?;
        refuse_hard_links(&leave.view)?;
        Ok(Output::object(&leave.work("update", json!([buffer, self.expected_changedtick.0]))?))
    }
}

/// An editor writes through hard links, and so to files that the prompt did not show.
fn refuse_hard_links(view: &View) -> Result<()> {
    let files = view.files.iter().filter(|file| file.name.starts_with('/'));
    match files.filter_map(|file| fs::metadata(&file.name).ok()).find(|found| found.is_file() && found.nlink() > 1) {
        Some(found) => bail!(
            "rpc/not_saved: the file is multiply-linked ({} hard links), and saving would change it under every \
             name; ask the user to save it",
            found.nlink()
        ),
        None => Ok(()),
    }
}
