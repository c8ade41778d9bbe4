//! Fits what an editor has sent into a result.
//!
//! Invariant: a result that is cut stays valid JSON, and says how to get the rest.

use serde_json::Value;

use crate::protocol::Output;
use crate::text::budget::{Budget, Room};

/// Room for the fixed members of a result, and its note.
pub const FRAME_BYTES: usize = 300;

/// Drops the entries that do not fit, and returns their number.
pub fn keep_within(entries: &mut Vec<Value>, budget: Budget) -> usize {
    let mut room = Room::of(budget.reserve(FRAME_BYTES));
    let fitting = entries.iter().take_while(|entry| room.take(entry)).count();
    entries.drain(fitting..).count()
}

/// Keeps the start of the member `output`.
pub fn with_output_within(mut result: Value, budget: Budget, note: &str) -> Output {
    let output = result["output"].as_str().unwrap_or_default();
    let kept = budget.reserve(FRAME_BYTES).take_start(output);
    if kept.len() < output.len() {
        result["output"] = kept.into();
        mark_cut(&mut result, note);
    }
    Output::object(&result)
}

pub fn mark_cut(result: &mut Value, note: &str) {
    (result["truncated"], result["note"]) = (1.into(), note.into());
}

/// A line as its file has it: Vim shows a NUL as a line feed.
pub fn as_in_file(line: &str) -> String {
    line.replace('\n', "\0") + "\n"
}
