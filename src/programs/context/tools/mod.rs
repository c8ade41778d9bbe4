//! The twenty tools: their declarations, and the way from arguments to results.
//!
//! Invariant: a result is an object that fits its budget, and says how to get what was left out.
#![allow(non_snake_case, reason = "arguments keep the names that clients of the original server send")]

mod github;
mod logs;
mod repo;
mod search;
mod squeeze;
mod sync;
mod todos;

use serde_json::Value;

use super::Memory;
use crate::server::{Between, Call, Tools};
use crate::text::budget::{MAX_BYTES_LIMIT, Room};

/// Room for the members around a list, and for notes.
const FRAME_BYTES: usize = 1000;

type MaxBytes = Option<Between<1, MAX_BYTES_LIMIT>>;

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

/// What the content of a result may take.
fn room(call: &Call, max_bytes: MaxBytes) -> Room {
    Room::of(call.budget(max_bytes.map(|bytes| bytes.0)).reserve(FRAME_BYTES))
}

/// Adds `nextOffset` if the `items` of `result`, which start at `offset`, are not the last of `total`.
fn with_next_offset(mut result: Value, offset: usize, total: usize) -> Value {
    let next = offset + result["items"].as_array().map_or(0, Vec::len);
    if next < total {
        result["nextOffset"] = next.into();
    }
    result
}
