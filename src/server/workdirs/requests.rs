//! Turns what a tool is about to do into a permission request.
//!
//! Invariant: a path's grant follows from its spelling alone. Where a link leads elsewhere, the sandbox has nothing.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use super::Places;
use crate::config::paths;
use crate::error::Result;
use crate::policy::vocabulary::FS;
use crate::policy::{Dimension, Grants, Permit, Request, Verdict};
use crate::sandbox::Workdir;
use crate::server::{Call, Preview};

const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// What a process has when nothing confines it.
const UNSANDBOXED: [&str; 4] = ["world-write", "network", "shared-tmp", "host-proc"];

/// What a tool does to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Change,
}

impl Use {
    /// The grant for the place of a normalised, located `path`, which may be in any of the workdirs.
    pub fn grant_for(self, path: &Path, selected: &Workdir, is_in_any: bool, homes: &[PathBuf]) -> &'static str {
        let [read, change] = if path.starts_with(&selected.resolved) {
            ["workdir-read", "workdir-write"]
        } else if is_in_any {
            ["all-workdirs-read", "all-workdirs-write"]
        } else if homes.iter().any(|home| path.starts_with(home)) {
            ["homedir-read", "homedir-write"]
        } else if TEMPORARY.iter().any(|directory| path.starts_with(directory)) {
            ["shared-tmp"; 2]
        } else {
            ["world-read", "world-write"]
        };
        if self == Self::Read { read } else { change }
    }
}

impl Places {
    /// The workdir that the call selects.
    pub fn workdir(&self, call: &Call) -> Result<&Workdir> {
        self.workdirs.select(call.shared("workdir"))
    }

    /// The absolute path under which a sandbox has `path`.
    pub fn locate(&self, workdir: &Workdir, path: &Path) -> PathBuf {
        self.workdirs.locate(workdir, path)
    }

    /// A request for `action` on located paths, with the grants that their places need.
    pub fn request(&self, workdir: &Workdir, action: &str, uses: &[(&Path, Use)]) -> Request {
        let mut request = Request::new(action);
        for &(path, usage) in uses {
            let normal = paths::normalise(path);
            let is_in_any = self.workdirs.available().any(|other| normal.starts_with(&other.resolved));
            request.grants.insert(usage.grant_for(&normal, workdir, is_in_any, &self.homes));
            if usage == Use::Change && self.sandbox.protects(workdir, &normal) {
                request.grants.insert("protected-write");
            }
            request.paths.push(path.to_string_lossy().into());
        }
        request
    }

    /// Gets the permit for `request`, adding what all requests of this server have.
    pub fn authorize(&self, call: &Call, workdir: &Workdir, request: Request) -> Result<Permit> {
        call.authorize(self.complete(call, workdir, request)?)
    }

    /// The same for a change that can be shown. `preview` runs only if a person is asked, and can only read.
    pub fn authorize_change(
        &self,
        call: &Call,
        workdir: &Workdir,
        request: Request,
        preview: &dyn Fn(&Permit) -> Result<Preview>,
    ) -> Result<Permit> {
        let preview = |verdict: &Verdict| {
            let grants = verdict.grants.iter().filter(|grant| !is_write(grant)).collect();
            preview(&Permit::new(grants, verdict.restrictions.clone()))
        };
        call.authorize_with(self.complete(call, workdir, request)?, Some(&preview))
    }

    /// The same for a change that must be made as it was shown. If a person was asked, it also returns what `draft`
    /// made beside the preview.
    pub fn authorize_draft<T>(
        &self,
        call: &Call,
        workdir: &Workdir,
        request: Request,
        draft: &dyn Fn(&Permit) -> Result<(Preview, T)>,
    ) -> Result<(Permit, Option<T>)> {
        let drafted = Cell::new(None);
        let preview = |permit: &Permit| {
            let (preview, made) = draft(permit).inspect_err(|error| drafted.set(Some(Err(error.clone()))))?;
            drafted.set(Some(Ok(made)));
            Ok(preview)
        };
        let permit = self.authorize_change(call, workdir, request, &preview)?;
        // Only now may the caller learn why a preview failed, since the reason can quote the file.
        Ok((permit, drafted.take().transpose()?))
    }

    /// The same for a further action of a change that a person has just approved. Only a rule can still object.
    pub fn authorize_approved(&self, call: &Call, workdir: &Workdir, request: Request) -> Result<Permit> {
        call.authorize_approved(self.complete(call, workdir, request)?)
    }

    fn complete(&self, call: &Call, workdir: &Workdir, mut request: Request) -> Result<Request> {
        refuse_writing(self.read_only, &request.grants)?;
        frame(&mut request, call, workdir, "local", self.sandbox.is_isolated());
        let closure = FS.closure(&request.grants);
        for reached in self.workdirs.available().filter(|other| self.reaches(workdir, &closure, other)) {
            let spellings =
                [&reached.typed, &reached.resolved].map(|path| ("workdir".into(), path.to_string_lossy().into()));
            request.denied_as.extend(spellings);
        }
        Ok(request)
    }

    /// Whether a sandbox for `selected` with these grants holds `other`.
    fn reaches(&self, selected: &Workdir, closure: &Grants, other: &Workdir) -> bool {
        let overlaps = |tree: &Path| other.resolved.starts_with(tree) || tree.starts_with(&other.resolved);
        other.resolved.starts_with(&selected.resolved)
            || closure.contains("all-workdirs-read")
            || (closure.contains("homedir-read") && self.homes.iter().any(|home| overlaps(home)))
            || (closure.contains("shared-tmp") && TEMPORARY.iter().any(|directory| overlaps(Path::new(directory))))
    }
}

/// Adds where a request would run, and the caller's reason.
pub fn frame(request: &mut Request, call: &Call, workdir: &Workdir, host: &str, is_isolated: bool) {
    if is_isolated {
        request.sandbox = Some("bubblewrap".into());
    } else {
        request.sandbox = Some("UNSANDBOXED: runs with all the privileges of your user".into());
        request.grants = request.grants.iter().chain(UNSANDBOXED).collect();
    }
    let mut dimensions = Vec::with_capacity(request.dimensions.len() + 3);
    if names_workdir(&request.grants) {
        let path = workdir.typed.to_string_lossy();
        dimensions.push(Dimension::this_or_any("workdir", "Workdir", &path, "this workdir", "any workdir"));
    }
    dimensions.push(host_dimension(host));
    dimensions.append(&mut request.dimensions);
    request.dimensions = dimensions;
    // A model's words could imitate the tool's, so those are a fact too. Other helpers know only the reason.
    if !request.reason.is_empty() {
        request.facts.insert(0, (Request::OPERATION.into(), request.reason.clone()));
    }
    if let Some(reason) = call.shared("reason") {
        request.reason = format!("{reason}\n{}", request.reason).trim_end().into();
    }
}

/// Whether a request with these grants has the dimension `workdir`.
pub fn names_workdir(grants: &Grants) -> bool {
    grants.contains("workdir-read") || grants.contains("workdir-write")
}

/// `host` is `local` or `remote HOST`.
pub fn host_dimension(host: &str) -> Dimension {
    Dimension::this_or_any("host", "Host", host, "this host", "all hosts")
}

/// Fails if the server is read-only and `grants` could write.
pub fn refuse_writing(read_only: bool, grants: &Grants) -> Result<()> {
    match grants.iter().find(|grant| read_only && is_write(grant)) {
        Some(grant) => bail!("This server is read-only, so there is no grant {grant}"),
        None => Ok(()),
    }
}

/// Whether `--read-only` removes this grant.
pub fn is_write(grant: &str) -> bool {
    grant.ends_with("-write")
}
