//! The tool `apply-diff`: places a diff in a buffer's lines, and sends the editor only what differs.
//!
//! Invariant: the lines were read under the same changedtick that the edit is checked against.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use similar::DiffTag;

use super::Vim;
use super::arguments::{Number, refuse_nul};
use super::editor::Editor;
use super::leave::FileLeave;
use super::results::as_in_file;
use crate::error::{Context, Result};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};
use crate::text::diff;
use crate::text::patch::{Patch, Replacement};

/// After this, lines that a diff removes and adds again are no longer told from changed ones.
const NARROWING_LIMIT: Duration = Duration::from_millis(200);

const WHOLE_BUFFER: Range<usize> = 0..i32::MAX as usize;

tool! {
    /// Apply a unified diff to a buffer, wholly or not at all, as one undo step. It is not saved.
    "apply-diff" (Hints::CHANGES) => pub struct ApplyDiff {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Number,
        /// Hunks for this one buffer. A header needs only the old start line, as in @@ -42 @@. Context must match
        /// exactly, and a hunk that only adds lines needs some, except at @@ -0 @@.
        diff: String,
        /// The changedtick from your last read or edit.
        expected_changedtick: Between<0>,
    }
}

#[derive(Deserialize)]
struct Excerpts {
    /// 0 for an empty buffer, although Vim shows one blank line.
    line_count: usize,
    excerpts: Vec<Vec<String>>,
}

/// The first line, counting from 1, how many lines go, and the lines that come.
type Edit = (usize, usize, Vec<String>);

impl Run<Vim> for ApplyDiff {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        refuse_nul("diff", &self.diff)?;
        let patch = Patch::parse(self.diff.as_bytes()).context(|| "rpc/patch_failed")?;
        if patch.marks_missing_newline() {
            bail!("rpc/patch_missing_eol: every line of a buffer has a newline; remove the line that starts with \\");
        }
        let editor = Editor::named(&self.target, vim, call)?;
        let (buffer, tick) = (self.buffer.0, self.expected_changedtick.0);
        let standard = (!editor.is_ours()).then(|| patch.standard()).transpose().context(|| "rpc/patch_failed")?;
        let shown = [("View patch".into(), format!("Editor: {}\nBuffer: {buffer}\n\n{}", self.target, self.diff))];
        let leave = editor.allow_edit(&self.buffer.0, &format!("apply a diff to buffer {buffer}"), &shown)?;
        if let Some((diff, offsets)) = standard {
            return Ok(Output::object(&leave.work("apply_patch", json!([buffer, diff, offsets, tick]))?));
        }
        let edits = self.edits(&patch, &leave)?;
        if edits.is_empty() {
            return Ok(Output::object(&json!({"changedtick": tick, "hunks": 0, "noop": true})));
        }
        let mut result = leave.work("replace_lines", json!([buffer, edits, tick]))?;
        result["hunks"] = edits.len().into();
        Ok(Output::object(&result))
    }
}

impl ApplyDiff {
    /// Fetches the whole buffer only if a hunk is not where it says.
    fn edits(&self, patch: &Patch, leave: &FileLeave) -> Result<Vec<Edit>> {
        if let Some(spans) = patch.spans() {
            let fetched = self.fetch(&spans, leave)?;
            let texts: Vec<_> = fetched.excerpts.iter().map(|lines| joined(lines)).collect();
            let excerpts: Vec<_> = spans.iter().zip(&texts).map(|(span, text)| (span.start, text.as_bytes())).collect();
            match patch.replacements_nearby(fetched.line_count, &excerpts) {
                Some(replacements) if fetched.line_count > 0 => {
                    return Ok(narrowed(&replacements, &spans, &fetched.excerpts));
                }
                _ => {}
            }
        }
        let whole = self.fetch(&[WHOLE_BUFFER], leave)?;
        let text = whole.excerpts.first().map(|lines| joined(lines)).unwrap_or_default();
        let mut placed = patch.replacements(text.as_bytes()).context(|| "rpc/patch_failed");
        // What is inserted into an empty buffer takes the place of its blank line.
        if let (0, Ok([only])) = (whole.line_count, placed.as_deref_mut()) {
            only.lines = 0..1;
        }
        Ok(narrowed(&placed?, &[WHOLE_BUFFER], &whole.excerpts))
    }

    fn fetch(&self, spans: &[Range<usize>], leave: &FileLeave) -> Result<Excerpts> {
        let spans: Value = spans.iter().map(|span| json!([span.start + 1, span.end])).collect();
        let arguments = json!([self.buffer.0, spans, self.expected_changedtick.0]);
        leave.editor.decode(leave.work("excerpts", arguments)?)
    }
}

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| as_in_file(line)).collect()
}

/// The regions that really change, so that marks and the cursor stay on the lines between them.
fn narrowed(replacements: &[Replacement], spans: &[Range<usize>], excerpts: &[Vec<String>]) -> Vec<Edit> {
    let (mut edits, deadline) = (Vec::<Edit>::new(), Instant::now() + NARROWING_LIMIT);
    for Replacement { lines, text } in replacements {
        let index = spans.partition_point(|span| span.start <= lines.start).saturating_sub(1);
        let old = excerpts.get(index).and_then(|excerpt| excerpt.get(lines.start - spans[index].start..));
        let old = old.and_then(|rest| rest.get(..lines.len())).unwrap_or_default();
        let new: Vec<_> = String::from_utf8_lossy(text).split_terminator('\n').map(String::from).collect();
        let (mut line, mut rest) = (lines.start + 1, &new[..]);
        let [before, after] = [old, &new].map(|lines| Vec::from_iter(lines.iter().map(String::as_bytes)));
        for step in diff::steps(&before, &after, deadline) {
            let (removed, added);
            (removed, (added, rest)) = (step.old_range().len(), rest.split_at(step.new_range().len()));
            match edits.last_mut() {
                _ if step.tag() == DiffTag::Equal => {}
                Some((first, count, lines)) if *first + *count == line => {
                    *count += removed;
                    lines.extend_from_slice(added);
                }
                _ => edits.push((line, removed, added.to_vec())),
            }
            line += removed;
        }
    }
    edits
}
