//! The tools `file-write`, `file-edit` and `file-patch`.
//!
//! Invariant: if a person was asked, the change is made only to the file as it was previewed.

use super::{Errand, Fs, Use, at_most, names_directory};
use crate::error::{Context, Result};
use crate::files::{Change, How, Operation};
use crate::policy::Permit;
use crate::protocol::Output;
use crate::server::workdirs::changes::{CHANGE_LABEL, details};
use crate::server::{Call, Hints, Preview, Run, Text, record, tool};
use crate::text::diff::lines;
use crate::text::edit;
use crate::text::patch::Patch;
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

const MOST_EDITS: usize = 1000;

tool! {
    /// Create or replace a file, with missing parents. Give text or data.
    "file-write" (Hints::CHANGES) => pub struct FileWrite {
        path: String,
        text: Option<Text>,
        /// Base64.
        data: Option<Text>,
        append: bool = false,
    }
}

impl Run<Fs> for FileWrite {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let bytes = match (self.text.map(|text| text.0), self.data.map(|data| data.0)) {
            (None, None) => bail!("give the content as `text` or `data`"),
            (Some(text), Some(data)) if !text.is_empty() && !data.is_empty() => {
                bail!("give `text` or `data`, not both")
            }
            (Some(text), _) if !text.is_empty() => text.into_bytes(),
            (_, data) => {
                decode_base64(&data.unwrap_or_default()).context(|| "data is not Base64; plain text goes in `text`")?
            }
        };
        let (how, heading) = if self.append { (How::Append, "Appended:") } else { (How::Write, "New content:") };
        let sent = format!("{heading}\n{}", lines::show(&bytes));
        Errand::new(fs, call)?.change(&self.path, how, bytes, (CHANGE_LABEL, &sent))
    }
}

record! {
    pub struct Edit {
        old: String,
        new: Text,
        all: bool = false,
    }
}

tool! {
    /// Replace exact text in a file, edit by edit, all or nothing. Each old must occur once, unless all.
    "file-edit" (Hints::CHANGES) => pub struct FileEdit {
        path: String,
        edits: Vec<Edit>,
    }
}

impl Run<Fs> for FileEdit {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let edits = at_most(MOST_EDITS, "edits", self.edits)?.into_iter();
        let edits: Vec<_> = edits.map(|Edit { old, new, all }| edit::Edit { old, new: new.0, all }).collect();
        let mut sent = String::new();
        for edit in &edits {
            sent.push_str(if edit.all { "@@ everywhere @@\n" } else { "@@ once @@\n" });
            for (sign, text) in [("-", &edit.old), ("+", &edit.new)] {
                sent.extend(text.split_terminator('\n').flat_map(|line| [sign, line, "\n"]));
            }
        }
        Errand::new(fs, call)?.change(&self.path, How::Edit(edits), Vec::new(), (CHANGE_LABEL, &sent))
    }
}

tool! {
    /// Apply a unified diff to one file, all or nothing.
    "file-patch" (Hints::CHANGES) => pub struct FilePatch {
        path: String,
        /// Hunks that start with @@ -LINE @@; as text, or all in Base64.
        diff: String,
    }
}

impl Run<Fs> for FilePatch {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        // Base64 has no `@`, so a text diff is never mistaken for it.
        let decoded = decode_base64(&self.diff);
        let how = How::Patch { is_text: decoded.is_err() };
        let diff = decoded.unwrap_or_else(|_| self.diff.into_bytes());
        Patch::parse(&diff)?;
        let sent = lines::show(&diff).into_owned();
        Errand::new(fs, call)?.change(&self.path, how, diff, ("View patch", &sent))
    }
}

/// Takes what `base64` prints, line breaks included, with or without padding.
fn decode_base64(text: &str) -> Result<Vec<u8>, base64::DecodeError> {
    const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    ANY_PADDING.decode(text.replace(['\r', '\n'], ""))
}

impl Errand<'_> {
    /// `sent` is a labelled text that shows what the caller sent, and so may appear in any prompt.
    fn change(&self, path: &str, how: How, bytes: Vec<u8>, sent: (&str, &str)) -> Result<Output> {
        if names_directory(path) {
            bail!("the path ends in a slash or `/.`, so it names a directory; path-op makes those");
        }
        let mut change = Change { path: self.locate(path)?, how, bytes, expected: None };
        let mut request = self.request("write", &[(&change.path, Use::Change)]);
        request.details.push((sent.0.into(), format!("File: {}\n\n{}", change.path, sent.1)));
        let draft = |permit: &Permit| {
            let made = self.fs.workers.preview(&self.caller(permit), &change, self.undo_limit())?;
            let details = details(&change.path, &made.diff, made.obstacle.as_deref());
            Ok((Preview { details, fingerprint: made.fingerprint.to_string() }, made.fingerprint))
        };
        let intent = self.intent(&request);
        let (permit, previewed) = self.fs.authorize_draft(self.call, self.workdir, request, &draft)?;
        change.expected = previewed;
        self.record(&permit, intent, &Operation::Change(change))
    }
}
