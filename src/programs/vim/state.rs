//! The tools that describe editors: `targets`, `state` and `diagnostics`.
//!
//! Invariant: nothing is said of a hidden file, not even its name.

use std::collections::HashMap;
use std::thread;

use serde_json::{Map, Value, json};

use super::Vim;
use super::arguments::{MaxBytes, Number};
use super::editor::{About, Editor};
use super::leave::Leave;
use super::results::{keep_within, mark_cut};
use crate::error::{Context, Result};
use crate::policy::{Dimension, Request};
use crate::protocol::Output;
use crate::server::{Call, Hints, Run, tool};
use crate::text::budget::Budget;

tool! {
    /// List the names of the connected editors.
    "targets" (Hints::READS) => pub struct Targets {}
}

impl Run<Vim> for Targets {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let dimensions = vec![Dimension::this_or_any("subject", "Subject", "targets", "this list", "all editors")];
        let _permit = call.authorize(Request {
            dimensions,
            reason: "List the connected editors".into(),
            ..Request::new("read")
        })?;
        let names: Value = vim.editors.all().iter().map(|peer| peer.name.as_str()).collect();
        Ok(Output::text(names.to_string()))
    }
}

tool! {
    /// Show each editor's directory, buffers, cursor and visual selection (the last one, if none is active).
    /// Columns count bytes from 1. An editor that does not answer has an error instead.
    "state" (Hints::READS) => pub struct State {
        /// The editor. Default: all.
        target: Option<String>,
        /// The most bytes to return.
        max_bytes: MaxBytes,
    }
}

impl Run<Vim> for State {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let peers = match &self.target {
            Some(target) => vec![vim.editors.get(target)?],
            None => vim.editors.all(),
        };
        let allow = |peer| Editor { vim, call, peer }.allow("read", "list the buffers, cursor and selection");
        let leaves = peers.into_iter().map(allow).collect::<Result<Vec<_>>>()?;
        let (Budget { raw, encoded }, count) = (call.budget(self.max_bytes.map(|it| it.0)), leaves.len().max(1));
        let share = Budget { raw: raw / count, encoded: encoded / count };
        if let (Some(target), [leave]) = (self.target, &leaves[..]) {
            return Ok(Output::object(&json!({target: describe(leave, share)?})));
        }
        let states: Map<_, _> = thread::scope(|scope| {
            let named = || thread::Builder::new().name("state".into());
            let start = |leave| named().spawn_scoped(scope, move || describe(leave, share));
            let threads: Vec<_> = leaves.iter().map(start).collect();
            let states = threads.into_iter().map(|thread| {
                let state = thread.context(|| "no thread is left").and_then(|it| it.join().expect("it does not panic"));
                state.unwrap_or_else(|error| json!({"error": error.message()}))
            });
            leaves.iter().map(|leave| leave.editor.peer.name.clone()).zip(states).collect()
        });
        Ok(Output::object(&states))
    }
}

fn describe(leave: &Leave, mut budget: Budget) -> Result<Value> {
    let mut state = leave.editor.state()?;
    let cwd = state["cwd"].as_str().unwrap_or_default().to_owned();
    let mut buffers = visible(leave, state["buffers"].take(), &cwd);
    let current = state["current_buffer"].clone();
    if let Some(selection) = state.get_mut("selection").filter(|selection| selection.is_object()) {
        let text = selection["text"].as_str().unwrap_or_default();
        let kept = Budget::of_result(budget.raw / 2).take_start(text).to_owned();
        if buffers.iter().all(|buffer| buffer["buffer"] != current) {
            *selection = Value::Null;
        } else if kept.len() < text.len() {
            (selection["text"], selection["truncated"]) = (kept.into(), true.into());
        }
    }
    budget.take_start(&state.to_string());
    buffers.sort_by_key(|it| (it["buffer"] != current, it["line_count"].is_null(), it["listed"] == false));
    let omitted = keep_within(&mut buffers, budget);
    buffers.sort_by_key(|buffer| buffer["buffer"].as_u64());
    state["buffers"] = buffers.into();
    if omitted > 0 {
        state["note"] = format!("{omitted} more buffers did not fit; name the target, or raise max_bytes").into();
    }
    Ok(state)
}

/// The `entries` whose files are not hidden.
fn visible(leave: &Leave, entries: Value, cwd: &str) -> Vec<Value> {
    let Value::Array(mut entries) = entries else { return Vec::new() };
    let mut verdicts = HashMap::new();
    entries.retain_mut(|entry| {
        let file = leave.editor.file_of(entry, cwd);
        entry.as_object_mut().map(|members| members.shift_remove("resolved"));
        !*verdicts.entry((file.name.clone(), file.resolved.clone())).or_insert_with(|| leave.hides(&file, cwd))
    });
    entries
}

tool! {
    /// List the quickfix list, the current window's location list, and Neovim's diagnostics, such as those of
    /// language servers.
    "diagnostics" (Hints::READS) => pub struct Diagnostics {
        /// The editor.
        target: String,
        /// Only those of this buffer.
        buffer: Option<Number>,
        /// The most bytes to return.
        max_bytes: MaxBytes,
    }
}

impl Run<Vim> for Diagnostics {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let editor = Editor::named(&self.target, vim, call)?;
        if !editor.is_ours() {
            bail!("editor {} has no diagnostics; the user must install the plugin of this mcp-vim", editor.name());
        }
        let (leave, buffer) = (editor.allow("read", "list the diagnostics")?, self.buffer.map(|it| it.0));
        let about = if buffer.is_some() { About::Buffers(buffer.as_slice()) } else { About::Nothing };
        let view = leave.look(about)?;
        let mut reply = leave.editor.work(about, &view, "diagnostics", json!([buffer]))?;
        let mut diagnostics = visible(&leave, reply["diagnostics"].take(), &view.cwd);
        let omitted = keep_within(&mut diagnostics, call.budget(self.max_bytes.map(|it| it.0)));
        let mut result = json!({"diagnostics": diagnostics, "truncated": 0});
        if omitted > 0 || reply["truncated"] == 1 {
            mark_cut(&mut result, "Name a buffer, or raise max_bytes.");
        }
        Ok(Output::object(&result))
    }
}
