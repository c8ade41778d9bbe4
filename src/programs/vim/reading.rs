//! The tools that read the text of buffers: `read-lines` and `grep`.
//!
//! Invariant: a result keeps to its budget, stays valid JSON, and says where to go on.

use std::collections::HashSet;
use std::fmt::Write;

use serde::Deserialize;
use serde_json::json;

use super::Vim;
use super::arguments::{MaxBytes, Number, refuse_nul};
use super::editor::{About, Editor};
use super::range::Range;
use super::results::{FRAME_BYTES, as_in_file, keep_within, mark_cut};
use crate::error::Result;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, List, Run, choice, tool};
use crate::text::budget::Budget;
use crate::text::json::encoded_len;

const MAX_RANGES: usize = 100;

tool! {
    /// Read lines of a buffer, unsaved text included. The first block has the changedtick that edits need.
    "read-lines" (Hints::READS) => pub struct ReadLines {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Number,
        /// Vim ranges without marks, such as %, 10,20 or /^fn main/;+30. A numeric end may lie past the last line.
        ranges: Vec<String>,
        /// Start each line with its number and a colon.
        linenums: bool = false,
        /// The most bytes to return.
        max_bytes: MaxBytes,
    }
}

#[derive(Deserialize)]
struct Lines {
    changedtick: u64,
    ranges: Vec<Found>,
}

#[derive(Deserialize)]
struct Found {
    start: u32,
    end: u32,
    lines: Vec<String>,
}

impl Run<Vim> for ReadLines {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        if self.ranges.len() > MAX_RANGES {
            bail!("ranges may have {MAX_RANGES} entries at most; read the rest in another call");
        }
        let ranges = self.ranges.iter().map(|text| Range::parse(text)).collect::<Result<Vec<_>>>()?;
        let buffer = self.buffer.0;
        let leave = Editor::named(&self.target, vim, call)?.allow("read", &format!("read buffer {buffer}"))?;
        let (budget, is_ours) = (call.budget(self.max_bytes.map(|it| it.0)), leave.editor.is_ours());
        let mut arguments = vec![json!(buffer), ranges.iter().map(|range| range.on_wire(is_ours)).collect()];
        arguments.extend(is_ours.then(|| json!(budget.raw)));
        let reply = leave.work(About::Buffers(&[buffer]), "read_lines", arguments.into())?;
        Ok(self.render(&leave.editor.decode(reply)?, budget.reserve(FRAME_BYTES)))
    }
}

impl ReadLines {
    fn render(&self, reply: &Lines, mut budget: Budget) -> Output {
        let (mut blocks, mut listed, mut note) = (Vec::new(), Vec::new(), None);
        for (range, found) in self.ranges.iter().zip(&reply.ranges) {
            budget = budget.reserve(2 * encoded_len(range) + 128);
            let (mut text, mut next) = (String::new(), u64::from(found.start));
            for line in &found.lines {
                let mut line = as_in_file(line);
                if self.linenums {
                    line.insert_str(0, &format!("{next}:"));
                }
                if !budget.take(&line) {
                    // A line that is too long for any result still shows its start.
                    if text.is_empty() && blocks.is_empty() {
                        let _ = writeln!(text, "{}", budget.take_start(&line));
                        note = Some(format!("Line {next} is cut; raise max_bytes to see more of it."));
                        next += 1;
                    }
                    break;
                }
                text += &line;
                next += 1;
            }
            if !text.is_empty() {
                listed.push(json!({"range": range, "start": found.start, "end": next - 1}));
                blocks.extend([format!("[range={},{}]", found.start, next - 1), text]);
            }
            if next <= u64::from(found.end) {
                let rest = format!("Go on with the range {next},{} and any later ones, or raise max_bytes.", found.end);
                note = Some(note.map_or(rest.clone(), |cut| format!("{cut} {rest}")));
            }
            if note.is_some() {
                break;
            }
        }
        let mut head = json!({"changedtick": reply.changedtick, "ranges": listed});
        if let Some(note) = note {
            mark_cut(&mut head, &note);
        }
        blocks.insert(0, head.to_string());
        Output::Text(blocks)
    }
}

choice! {
    pub enum Mode { Regex = "regex", Word = "word" }
}

tool! {
    /// Search buffers, with one match for each line. Case matters, unless a regex has \c.
    "grep" (Hints::READS) => pub struct Grep {
        /// The editor.
        target: String,
        /// The buffers' numbers. Default: all loaded ones.
        buffers: Option<List<Number>>,
        /// What to find within a line.
        pattern: String,
        /// regex is Vim's syntax; word is literal text, as a whole word.
        mode: Mode = "regex",
        /// The most matches.
        max_results: Between<1> = 100,
        /// The most bytes to return.
        max_bytes: MaxBytes,
    }
}

impl Run<Vim> for Grep {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        refuse_nul("pattern", &self.pattern)?;
        let leave = Editor::named(&self.target, vim, call)?.allow("read", &format!("search for {}", self.pattern))?;
        let named: Vec<_> = self.buffers.iter().flat_map(|list| &list.0).map(|buffer| buffer.0).collect();
        let view = leave.look(About::Buffers(&named))?;
        let mut buffers =
            if named.is_empty() { view.files.iter().map(|it| it.buffer).collect() } else { named.clone() };
        let mut seen = HashSet::new();
        buffers.retain(|buffer| seen.insert(*buffer));
        // To the original plugin, no buffers means all, the hidden ones too.
        if buffers.is_empty() {
            return Ok(Output::object(&json!({"matches": [], "truncated": 0})));
        }
        let budget = call.budget(self.max_bytes.map(|it| it.0));
        // No match takes less room than this, so more would only be thrown away.
        let most = self.max_results.0.min(budget.raw as u64 / 50 + 1);
        let arguments = json!([buffers, self.pattern, self.mode.word(), most]);
        let mut result = leave.editor.work(About::Buffers(&named), &view, "grep", arguments)?;
        let omitted = result["matches"].as_array_mut().map_or(0, |matches| keep_within(matches, budget));
        if omitted > 0 || result["truncated"] == 1 {
            mark_cut(&mut result, "Narrow the search, or raise max_results and max_bytes.");
        }
        Ok(Output::object(&result))
    }
}
