//! The file tools: their declarations, and the way from arguments to an operation of the worker.
//!
//! Invariant: whatever can be checked without a file is checked before anyone is asked.

mod changing;
mod path_op;
mod reading;
mod walking;

use super::requests::Use;
use super::{Fs, changes};
use crate::error::Result;
use crate::files::{Caller, Intent, Location, Operation};
use crate::policy::{Permit, Request};
use crate::protocol::Output;
use crate::sandbox::Workdir;
use crate::server::workdirs::{caller, parse_path};
use crate::server::{Call, Tools};
use std::path::Path;

/// Adds the ten tools.
pub fn add(tools: &mut Tools<Fs>) {
    tools.add::<reading::Stat>().add::<walking::List>().add::<walking::Find>().add::<walking::Grep>();
    tools.add::<reading::FileRead>().add::<reading::ReadLines>();
    tools.add::<changing::FileWrite>().add::<changing::FileEdit>().add::<changing::FilePatch>();
    tools.add::<path_op::PathOp>();
}

/// One call of a file tool, in its workdir.
struct Errand<'a> {
    fs: &'a Fs,
    call: &'a Call<'a>,
    workdir: &'a Workdir,
}

impl<'a> Errand<'a> {
    fn new(fs: &'a Fs, call: &'a Call) -> Result<Self> {
        Ok(Self { fs, call, workdir: fs.workdir(call)? })
    }

    /// Where the sandbox has the path that `text` spells.
    fn locate(&self, text: &str) -> Result<Location> {
        Ok(Location(self.fs.locate(self.workdir, &parse_path(text)?)))
    }

    fn request(&self, action: &str, uses: &[(&Path, Use)]) -> Request {
        self.fs.request(self.workdir, action, uses)
    }

    fn caller<'p>(&'p self, permit: &'p Permit) -> Caller<'p> {
        caller(self.call, self.workdir, permit)
    }

    /// Gets the permit for `request` and runs `operation` under it.
    fn perform(&self, request: Request, operation: &Operation) -> Result<Output> {
        self.run(&self.fs.authorize(self.call, self.workdir, request)?, operation, None)
    }

    fn intent(&self, request: &Request) -> Intent {
        changes::intent(self.call, self.workdir, self.call.tool_name(), request)
    }

    /// The most that a change may take and still be kept.
    fn undo_limit(&self) -> u64 {
        self.fs.changes.store().shelf.change_limit()
    }

    /// Runs an operation that changes files, and keeps what undoing it needs.
    fn record(&self, permit: &Permit, intent: Intent, operation: &Operation) -> Result<Output> {
        // A person may have taken long to answer.
        let intent = Intent { time: Intent::now(), ..intent };
        self.fs.changes.store().run(&self.caller(permit), &intent, operation, self.call.budget(None))
    }

    fn run(&self, permit: &Permit, operation: &Operation, max_bytes: Option<u64>) -> Result<Output> {
        self.fs.workers.run(&self.caller(permit), operation, self.call.budget(max_bytes))
    }
}

/// Locating a path drops such an end, and a file would get the directory's name.
fn names_directory(text: &str) -> bool {
    text.ends_with('/') || text.ends_with("/.")
}

fn at_most<T>(limit: usize, argument: &str, items: Vec<T>) -> Result<Vec<T>> {
    if items.len() > limit {
        bail!("{argument} has {} items, and may have at most {limit}; split the call", items.len());
    }
    Ok(items)
}
