//! Cuts a value that is too large for one result, and keeps the rest for `read-result`.
//!
//! Invariant: the rest goes only to the user whose call made it, and getting it runs nothing again.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::Browser;
use super::calls::Cut;
use crate::error::Result;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};
use crate::sys::{lock, random};
use crate::text::budget::Budget;
use crate::text::json::plain;

/// The most that is taken from a tab for one value.
pub const MAX_VALUE_BYTES: u64 = 2 << 20;

const DEFAULT_BYTES: usize = 16384;
const MAX_KEPT_VALUES: usize = 16;

/// For the names and the note around a part.
const FRAME_BYTES: usize = 320;

/// The size of a result.
pub type MaxBytes = Option<Between<1, MAX_VALUE_BYTES>>;

/// The values that were cut most recently.
#[derive(Default)]
pub struct Remainders(Mutex<VecDeque<Kept>>);

struct Kept {
    id: String,
    user: Option<String>,
    text: String,
    whole: Cut,
}

fn budget(call: &Call, max_bytes: MaxBytes) -> Budget {
    let budget = call.budget(max_bytes.map(|bytes| bytes.0));
    let raw = if max_bytes.is_some() { budget.raw } else { budget.raw.min(DEFAULT_BYTES) };
    Budget { raw, ..budget.reserve(FRAME_BYTES) }
}

impl Remainders {
    /// The result `{name: value}`, or as much of it as fits.
    pub fn fit(&self, name: &str, (value, cut): (Value, Option<Cut>), max_bytes: MaxBytes, call: &Call) -> Output {
        let budget = budget(call, max_bytes);
        let text = plain(&value);
        if cut.is_none() && { budget }.take(&text) {
            return Output::object(&json!({name: value}));
        }
        let whole = cut.unwrap_or(Cut { is_json: !value.is_string(), bytes: text.len() });
        let id = format!("{:016x}", u64::from_ne_bytes(random::bytes()));
        let text = Budget { raw: MAX_VALUE_BYTES as usize, encoded: usize::MAX }.take_start(&text).into();
        let kept = Kept { id, user: call.caller.user.clone(), text, whole };
        let first = kept.part(name, 0, budget);
        let mut all = lock(&self.0);
        all.truncate(MAX_KEPT_VALUES - 1);
        all.push_front(kept);
        first
    }
}

impl Kept {
    fn part(&self, name: &str, start: usize, mut budget: Budget) -> Output {
        let rest = &self.text[start..];
        let one_character = rest.chars().next().map_or(0, char::len_utf8);
        let end = start + budget.take_start(rest).len().max(one_character);
        let mut result = json!({
            name: self.text[start..end],
            "truncated": end < self.whole.bytes,
            "part_of": if self.whole.is_json { "json" } else { "string" },
            "total_bytes": self.whole.bytes,
        });
        if end < self.text.len() {
            result["next_cursor"] = format!("{}.{end}", self.id).into();
            result["note"] = "Pass next_cursor to read-result for the next part.".into();
        } else if end < self.whole.bytes {
            result["note"] = format!("Only {end} bytes were kept. Return less, such as a slice.").into();
        }
        Output::object(&result)
    }
}

tool! {
    /// Return the next part of a value that was cut. Nothing runs again.
    "read-result" (Hints::READS) => pub struct ReadResult {
        /// The next_cursor of the part before.
        cursor: String,
        /// The most bytes of the value in this result. Default 16384.
        max_bytes: MaxBytes,
    }
}

impl Run<Browser> for ReadResult {
    fn run(self, browser: &Browser, call: &Call) -> Result<Output> {
        let (all, (id, start)) = (lock(&browser.remainders.0), self.cursor.split_once('.').unwrap_or_default());
        let kept = all.iter().find(|kept| kept.id == id && kept.user == call.caller.user);
        match kept.zip(start.parse().ok()).filter(|(kept, start)| kept.text.is_char_boundary(*start)) {
            Some((kept, start)) => Ok(kept.part("value", start, budget(call, self.max_bytes))),
            None => bail!(
                "no value is kept for this cursor. Only the last {MAX_KEPT_VALUES} are, and a cursor from read-page \
                 goes to read-page"
            ),
        }
    }
}
