//! Splits a call between two processes: the principal has the client and decides, and its delegate runs the tool.
//!
//! Invariant: a delegate has no permit but those of its principal, and keeps no record of its own.

use std::collections::HashMap;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_json::value::RawValue;

use super::dispatch::BUG;
use super::{Call, Caller, Previewer, Sequel, Server};
use crate::error::{Error, Result};
use crate::policy::{Permit, Request, Rule};
use crate::protocol::{Output, Params, meta};
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// The process that decides, as a delegate's call sees it.
pub trait Principal: Send + Sync {
    /// The permit, and the time that the call has left after asking.
    fn authorize(&self, request: Request, preview: Option<Previewer>) -> Result<(Permit, Duration)>;

    fn authorize_approved(&self, request: Request) -> Result<(Permit, Duration)>;

    fn progress(&self, done: f64, total: Option<f64>, message: &str);

    fn sequel(self: Arc<Self>) -> Sequel;
}

/// The process that runs the tool, as a principal's call sees it while it decides on a request.
pub trait Delegate: Send + Sync {
    /// Follows the links in each path, on its machine.
    fn resolve(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>>;

    /// The request's details. They can be as long as a file, so they travel only for a prompt.
    fn details(&self) -> Result<Vec<(String, String)>>;
}

/// All that a delegate learns of a call.
#[derive(Serialize, Deserialize)]
pub struct Task {
    tool: String,
    arguments: Option<Box<RawValue>>,
    user: Option<String>,
    wants_progress: bool,
    time_left: Duration,
}

impl Call<'_> {
    pub(crate) fn as_task(&self) -> Task {
        Task {
            tool: self.tool_name().into(),
            arguments: self.params.arguments.map(ToOwned::to_owned),
            user: self.caller.user.clone(),
            wants_progress: self.wants_progress(),
            time_left: self.time_left(),
        }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline().saturating_duration_since(Instant::now())
    }

    pub(super) fn principal(&self) -> Option<Arc<dyn Principal>> {
        lock(&self.state).principal.clone()
    }

    /// Takes over the deadline that comes with a principal's permit.
    pub(super) fn keep_to(&self, leave: Result<(Permit, Duration)>) -> Result<Permit> {
        let (permit, time_left) = leave?;
        lock(&self.state).deadline = Instant::now() + time_left;
        Ok(permit)
    }

    /// Makes this call's rules and prompts take what they need to know of another machine from `delegate`.
    pub(crate) fn set_delegate(&self, delegate: Arc<dyn Delegate>) {
        lock(&self.state).delegate = Some(delegate);
    }

    pub(super) fn delegate(&self) -> Option<Arc<dyn Delegate>> {
        lock(&self.state).delegate.clone()
    }
}

/// Where the paths of `rules` and `request` lead. Without a path rule, the delegate is not asked.
pub(super) fn follow_links(
    delegate: &dyn Delegate,
    rules: &[Rule],
    request: &Request,
) -> Result<impl Fn(&Path) -> PathBuf + use<>> {
    let mut paths: Vec<PathBuf> = rules.iter().filter_map(|rule| rule.path.clone()).collect();
    let mut places = HashMap::new();
    if !paths.is_empty() {
        paths.extend(request.paths.iter().map(Into::into));
        let resolved = delegate.resolve(&paths)?;
        places.extend(paths.into_iter().zip(resolved));
    }
    Ok(move |path: &Path| places.get(path).map_or(path, PathBuf::as_path).into())
}

impl Server {
    /// Runs a tool for `principal`. Returns its result, and its notes for the audit trail.
    pub(crate) fn run_for(
        self: &Arc<Self>,
        principal: Arc<dyn Principal>,
        task: Task,
        cancel: &Cancel,
    ) -> (Result<Output>, Vec<String>) {
        let Some(tool) = self.tools.iter().find(|tool| tool.definition.name == task.tool) else {
            return (Err(error!("the host no longer offers {}; restart the server", task.tool)), Vec::new());
        };
        let params = Params {
            meta: task.wants_progress.then(|| Map::from_iter([(meta::PROGRESS_TOKEN.into(), 0.into())])),
            name: Some(task.tool),
            arguments: task.arguments.as_deref(),
            ..Params::default()
        };
        let caller = Caller { user: task.user, ..Caller::default() };
        self.without_client(&caller, &params, Some(&tool.definition), cancel, |call| {
            {
                let mut state = lock(&call.state);
                (state.principal, state.deadline) = (Some(principal), Instant::now() + task.time_left);
            }
            let result = catch_unwind(AssertUnwindSafe(|| self.run_tool(tool, call)));
            let notes = mem::take(&mut lock(&call.state).notes);
            (result.unwrap_or_else(|_| Err(Error::new(BUG).in_doubt(true))), notes)
        })
    }
}
