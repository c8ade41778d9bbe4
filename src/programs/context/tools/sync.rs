//! The tools `sync_run` and `sync_status`.
//!
//! Invariant: the last run's record says `Running` only while some server holds the run's lock.

use std::time::Instant;

use serde_json::{Value, json};

use super::squeeze::squeeze;
use super::{Memory, room};
use crate::config::store::{self, Durability};
use crate::error::Result;
use crate::policy::Permit;
use crate::programs::context::folder::Turn;
use crate::programs::context::github::{Mode, Order, Side, sync};
use crate::programs::context::index::{Depth, Index};
use crate::programs::context::workspace::{RESERVE, Workspace};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};
use crate::sys::{clock, random};
use crate::text::hex;

const RECORD_VERSION: u64 = 1;

tool! {
    /// Check the whole index and bring it up to date, which searches also do by themselves. With github, also fetch
    /// issues and pull requests for search, and sync issues with the to-dos ISSUE-N. Conflicts are only reported.
    "sync_run" (Hints::CHANGES.open_world()) => pub struct SyncRun {
        /// fetch changes neither to-dos nor issues.
        github: Option<Mode>,
        /// Only this issue.
        issue: Option<Between<1>>,
        /// The side that wins that issue's conflict, if the user has chosen one.
        keep: Option<Side>,
    }
}

impl Run<Memory> for SyncRun {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        if (self.issue.is_some() && self.github.is_none()) || (self.keep.is_some() && self.issue.is_none()) {
            bail!("keep needs issue, and issue needs github");
        }
        let order = self.github.map(|mode| Order { mode, issue: self.issue.map(|number| number.0), keep: self.keep });
        let workspace = Workspace::of(memory, call)?;
        let permit = workspace.permit_to_read(&[])?;
        let _turn = workspace.turn(&workspace.folder.own("run", "lock"), "a sync")?;
        let mut run = json!({
            "runId": hex(&random::bytes::<8>()),
            "startedAt": clock::rfc3339(clock::now()),
            "completedAt": null,
            "status": "Running",
            "error": null,
            "documentsIngested": 0,
            "chunksWritten": 0,
        });
        record(&workspace, &run)?;
        let mut details = json!({});
        let outcome = work(&workspace, &permit, order.as_ref(), &mut run, &mut details);
        call.keep_approvals();
        run["completedAt"] = clock::rfc3339(clock::now()).into();
        run["error"] = outcome.as_ref().err().map(|cause| cause.message()).into();
        run["status"] = match outcome {
            _ if call.cancel().is_cancelled() => "Cancelled",
            Ok(true) => "Completed",
            Ok(false) => "Incomplete",
            Err(_) => "Failed",
        }
        .into();
        record(&workspace, &run)?;
        match outcome {
            Err(cause) if details["github"].is_object() => bail!("{cause}. Done before that: {}", details["github"]),
            other => other?,
        };
        let members = [run, details].into_iter().flat_map(|part| part.as_object().cloned()).flatten();
        Ok(Output::object(&members.collect::<Value>()))
    }
}

/// Returns whether all was done.
fn work(
    workspace: &Workspace,
    permit: &Permit,
    order: Option<&Order>,
    run: &mut Value,
    details: &mut Value,
) -> Result<bool> {
    let (mut notes, mut is_complete) = (Vec::new(), true);
    if let Some(order) = order {
        let report = sync::run(workspace, permit, order)?;
        if !report.complete {
            notes.push("The time ran out before all was done on GitHub; call again to go on.".into());
        }
        if !report.conflicts.is_empty() {
            notes
                .push("To end a conflict, make both sides alike, or ask the user and call with issue and keep.".into());
        }
        is_complete = report.complete && report.failed.is_empty();
        details["github"] = squeeze(&mut room(workspace.call, None), json!(report));
    }
    let done = Index::with(workspace, &mut notes, |index| index.catch_up(workspace, permit, Depth::Everything))?;
    (run["documentsIngested"], run["chunksWritten"]) = (done.documents.into(), done.chunks.into());
    is_complete &= done.pending == 0 && done.store_trouble.is_none();
    notes.extend(done.notes());
    if !done.is_watched {
        let cause = "a network file system, or the limits in /proc/sys/fs/inotify";
        notes.push(format!("The workdir cannot be watched ({cause}), so each search looks at every file's time."));
    }
    if let Some(endpoint) = &workspace.memory.endpoint {
        let embedder = &workspace.folder.embedder;
        embedder.work(workspace, endpoint, workspace.call.deadline() - RESERVE, done.documents);
        let trouble = match embedder.is_running() {
            true => Some("the rest are being fetched, as sync_status shows".into()),
            false => embedder.failure().map(|cause| cause.to_string()),
        };
        is_complete &= trouble.is_none();
        notes.extend(trouble.map(|why| format!("Some chunks have no vectors: {why}.")));
    }
    if !notes.is_empty() {
        details["notes"] = notes.into();
    }
    Ok(is_complete)
}

fn record(workspace: &Workspace, run: &Value) -> Result<()> {
    let text = json!({"version": RECORD_VERSION, "run": run}).to_string();
    store::update_with(&workspace.folder.own("run", "json"), Durability::Cached, |_| Ok(text))
}

tool! {
    /// How the last sync_run went, and how much the index holds.
    "sync_status" (Hints::READS) => pub struct SyncStatus {}
}

impl Run<Memory> for SyncStatus {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let workspace = Workspace::of(memory, call)?;
        let _permit = workspace.permit_to_read(&[])?;
        let folder = workspace.folder;
        // While this is held, no run starts.
        let idle = Turn::take(&folder.own("run", "lock"), Instant::now(), call.cancel())?;
        let recorded: Value = serde_json::from_str(&store::read(&folder.own("run", "json"))?).unwrap_or_default();
        let run = if recorded["version"] == RECORD_VERSION { &recorded["run"] } else { &Value::Null };
        let status = match run["status"].as_str() {
            Some("Running") if idle.is_some() => "Cancelled",
            status => status.unwrap_or("idle"),
        };
        drop(idle);
        let totals = Index::totals(folder);
        let embeddings = memory.endpoint.as_ref().map(|endpoint| {
            let (is_running, error) = (folder.embedder.is_running(), folder.embedder.failure());
            let error = error.as_ref().map(|cause| cause.message());
            json!({"model": endpoint.model, "chunks": totals.vectors, "running": is_running, "error": error})
        });
        Ok(Output::object(&json!({
            "status": status,
            "lastRun": run["startedAt"],
            "completedAt": run["completedAt"],
            "error": run["error"],
            "documentsIngested": run["documentsIngested"].as_u64().unwrap_or(0),
            "chunksWritten": run["chunksWritten"].as_u64().unwrap_or(0),
            "index": {"documents": totals.documents, "pending": totals.pending, "chunks": totals.chunks},
            "embeddings": embeddings,
        })))
    }
}
