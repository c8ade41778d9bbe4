//! The twenty tools: their declarations, and the way from arguments to results.
//!
//! Invariant: a result is an object that fits its budget, and says how to get what was left out.
#![allow(non_snake_case, reason = "arguments keep the names that clients of the original server send")]

mod github;
mod logs;
mod repo;
mod search;
mod sync;
mod todos;

use serde_json::Value;

use super::Memory;
use crate::server::{Call, Hints, Tools};
use crate::text::budget::Budget;

/// Adds something, and overwrites nothing.
const ADDS: Hints = Hints { destructive: false, ..Hints::CHANGES };
/// Room for the members around a list, and for notes.
const FRAME_BYTES: usize = 1000;

pub fn add(tools: &mut Tools<Memory>) {
    tools.add::<todos::TodoList>().add::<todos::TodoGet>();
    tools.add::<todos::TodoCreate>().add::<todos::TodoUpdate>().add::<todos::TodoDelete>();
    tools.add::<search::ContextSearch>().add::<search::ContextPack>();
    tools.add::<repo::RepoRead>().add::<repo::RepoWrite>().add::<repo::RepoList>();
    tools.add::<sync::SyncRun>().add::<sync::SyncStatus>();
    tools.add::<github::ListIssues>().add::<github::GetIssue>().add::<github::CreateIssue>();
    tools.add::<github::CommentIssue>().add::<github::ListPulls>().add::<github::CommentPull>();
    tools.add::<logs::Submit>().add::<logs::Query>();
}

/// How many bytes of JSON a result may still take.
struct Room(usize);

impl Room {
    fn of(call: &Call, max_bytes: Option<u64>) -> Self {
        let Budget { raw, encoded } = call.budget(max_bytes).reserve(FRAME_BYTES);
        Self(raw.min(encoded))
    }

    /// Charges `value` if it fits.
    fn take(&mut self, value: &Value) -> bool {
        self.0.checked_sub(value.to_string().len() + 1).map(|left| self.0 = left).is_some()
    }

    /// The first of `values`, as many as fit.
    fn fill(&mut self, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        values.into_iter().take_while(|value| self.take(value)).collect()
    }

    /// Charges `value`, which must be shown, after cutting its longest parts until it fits. A cut one has `truncated`.
    fn squeeze(&mut self, mut value: Value) -> Value {
        while !self.take(&value) {
            value["truncated"] = true.into();
            let members = value.as_object_mut().into_iter().flat_map(|members| members.values_mut());
            match members.max_by_key(|member| member.to_string().len()) {
                Some(Value::Array(items)) if !items.is_empty() => items.truncate(items.len() * 3 / 4),
                Some(Value::String(text)) if text.len() > 80 => {
                    *text = text.chars().take(text.chars().count() * 3 / 4).collect()
                }
                Some(Value::Object(members)) if !members.is_empty() => members.clear(),
                _ => break,
            }
        }
        value
    }

    /// As [`fill`](Self::fill), but with at least the first, so that paging gets on.
    fn page(&mut self, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut values = values.into_iter();
        let first = values.next().map(|first| self.squeeze(first));
        first.into_iter().chain(self.fill(values)).collect()
    }
}

/// Adds `nextOffset` if the `items` of `result`, which start at `offset`, are not the last of `total`.
fn with_next_offset(mut result: Value, offset: usize, total: usize) -> Value {
    let next = offset + result["items"].as_array().map_or(0, Vec::len);
    if next < total {
        result["nextOffset"] = next.into();
    }
    result
}
