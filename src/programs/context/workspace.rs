//! One call in its workdir: its permits, and its way to the files.
//!
//! Invariant: no path leads out of the workdir, and a draft replaces only the file that it was made from.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Memory;
use super::folder::{Folder, Turn};
use crate::config::paths;
use crate::config::store::Stamp;
use crate::error::{Context, Result};
use crate::files::scan::{Batch, Scan};
use crate::files::{self, Caller, Change, Fingerprint, How, Location, Operation};
use crate::policy::{Permit, Request};
use crate::protocol::Output;
use crate::sandbox::Workdir;
use crate::server::workdirs::requests::Use;
use crate::server::workdirs::{caller, changes, parse_path};
use crate::server::{Call, Preview};
use crate::text::budget::Budget;
use crate::text::{escape, hex};

/// Left of a call's time for the last piece of work and the answer.
pub const RESERVE: Duration = Duration::from_secs(3);
/// For operations that have limits of their own.
const SPARE_BUDGET: usize = 1 << 20;

/// A call and the workdir that it selects.
pub struct Workspace<'a> {
    pub memory: &'a Memory,
    pub call: &'a Call<'a>,
    pub folder: &'a Folder,
    /// The rule file as it was when the call last got leave to read.
    pub rules: Cell<Option<Stamp>>,
    workdir: &'a Workdir,
}

/// A change of one file, worked out from the file as it was.
pub struct Draft {
    pub path: Location,
    pub fingerprint: Fingerprint,
    pub diff: String,
    /// Why it could not be undone, if so.
    pub obstacle: Option<String>,
    pub text: String,
}

impl<'a> Workspace<'a> {
    pub fn of(memory: &'a Memory, call: &'a Call) -> Result<Self> {
        let workdir = memory.places.workdir(call)?;
        memory.recover();
        Ok(Self { memory, call, folder: &memory.folders[&workdir.resolved], rules: Cell::default(), workdir })
    }

    /// Where the sandbox has the path that `text` spells.
    pub fn locate(&self, text: &str) -> Result<Location> {
        let path = self.memory.places.locate(self.workdir, &parse_path(text)?);
        if !paths::normalise(&path).starts_with(&self.workdir.resolved) {
            bail!("{} lies outside the workdir; give a path inside it", escape::shortened(text, 200));
        }
        Ok(Location(path))
    }

    /// A located path as results name it.
    pub fn show(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.workdir.resolved).unwrap_or(path);
        if relative.as_os_str().is_empty() { ".".into() } else { Location(relative.into()).to_string() }
    }

    /// A request for `action` on these paths, or without any on the workdir as a whole.
    pub fn request(&self, action: &str, paths: &[Location]) -> Request {
        let usage = if action == "write" { Use::Change } else { Use::Read };
        let mut uses: Vec<_> = paths.iter().map(|path| (&**path, usage)).collect();
        if uses.is_empty() {
            uses.push((&self.workdir.resolved, usage));
        }
        self.memory.places.request(self.workdir, action, &uses)
    }

    pub fn authorize(&self, request: Request) -> Result<Permit> {
        self.memory.places.authorize(self.call, self.workdir, request)
    }

    /// Gets leave to publish `text`. An approval holds for no other text, even in a call with the same arguments.
    pub fn permit_to_publish(&self, mut request: Request, text: String) -> Result<Permit> {
        let preview = Preview { details: Vec::new(), fingerprint: digest(&text) };
        request.details.push(("View text".into(), text));
        self.memory.places.authorize_change(self.call, self.workdir, request, &|_| Ok(preview.clone()))
    }

    pub fn permit_to_read(&self, paths: &[Location]) -> Result<Permit> {
        let permit = self.authorize(self.request("read", paths))?;
        self.rules.set(Stamp::of(self.call.server.policy.file()));
        Ok(permit)
    }

    /// Gets leave to change one of `paths`. Any prompt shows `sent`; a local one shows what `draft` makes instead,
    /// and then that draft is returned, since only it may be saved.
    pub fn permit_to_write(
        &self,
        paths: &[Location],
        sent: &str,
        draft: &dyn Fn(&Permit) -> Result<Draft>,
    ) -> Result<(Permit, Option<Draft>)> {
        let mut request = self.request("write", paths);
        request.details.push((changes::CHANGE_LABEL.into(), sent.into()));
        self.memory.places.authorize_draft(self.call, self.workdir, request, &|permit| {
            let made = draft(permit)?;
            let details = changes::details(&made.path, &made.diff, made.obstacle.as_deref());
            // A sync's new text comes from GitHub, so the same arguments need not mean the same change.
            Ok((Preview { details, fingerprint: format!("{} {}", made.fingerprint, digest(&made.text)) }, made))
        })
    }

    /// What replacing the file at `path` with `text` would do.
    pub fn draft(&self, permit: &Permit, path: &Location, text: &str) -> Result<Draft> {
        let (change, limit) = (writing(path, text, None), self.memory.changes.shelf.change_limit());
        let files::Preview { fingerprint, diff, obstacle } =
            self.memory.places.workers.preview(&self.caller(permit), &change, limit)?;
        Ok(Draft { path: path.clone(), fingerprint, diff, obstacle, text: text.into() })
    }

    /// Replaces or creates a file, unless it differs from what is `expected`. The owner can undo that.
    pub fn write(&self, permit: &Permit, path: &Location, text: &str, expected: Option<Fingerprint>) -> Result<()> {
        let change = Operation::Change(writing(path, text, expected));
        let request = self.request("write", std::slice::from_ref(path));
        let intent = changes::intent(self.call, self.workdir, self.call.tool_name(), &request);
        self.memory.changes.run(&self.caller(permit), &intent, &change, Budget::of_result(SPARE_BUDGET)).map(drop)
    }

    /// The text of a file, if it exists.
    pub fn read(&self, permit: &Permit, path: &Location) -> Result<Option<String>> {
        Ok(self.scan::<Batch>(permit, Scan::Whole(path.clone()))?.files.pop().map(|file| file.text))
    }

    pub fn scan<T: DeserializeOwned>(&self, permit: &Permit, scan: Scan) -> Result<T> {
        match self.run(permit, &Operation::Scan(scan), Budget::of_result(SPARE_BUDGET))? {
            Output::Object(json) => serde_json::from_str(&json).context(|| "the file worker sent a broken answer"),
            _ => bail!("the file worker sent no object"),
        }
    }

    pub fn run(&self, permit: &Permit, operation: &Operation, budget: Budget) -> Result<Output> {
        self.memory.places.workers.run(&self.caller(permit), operation, budget)
    }

    /// Waits for the lock `file`, which guards `what`.
    pub fn turn(&self, file: &Path, what: &str) -> Result<Turn> {
        let turn = Turn::take(file, self.call.deadline(), self.call.cancel())?;
        turn.ok_or_else(|| error!("another call is still at work on {what}; try again"))
    }

    /// Whether the call should start no further piece of work, and answer.
    pub fn is_late(&self) -> bool {
        Instant::now() + RESERVE > self.call.deadline() || self.call.cancel().is_cancelled()
    }

    fn caller<'p>(&'p self, permit: &'p Permit) -> Caller<'p> {
        caller(self.call, self.workdir, permit)
    }
}

/// Stands for `text`.
pub fn digest(text: &str) -> String {
    hex(&Sha256::digest(text)[..16])
}

fn writing(path: &Location, text: &str, expected: Option<Fingerprint>) -> Change {
    Change { path: path.clone(), how: How::Write, bytes: text.into(), expected }
}
