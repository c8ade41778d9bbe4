//! The tools `vcs-diff`, `vcs-status` and `vcs-log`.
//!
//! Invariant: the client runs in a read-only sandbox, since a repository's settings can make it run anything.

mod backend;

use super::exec::compile;
use super::report::{MaxBytes, View};
use super::run::{Allowed, USUAL_TIMEOUT};
use super::stdin::Input;
use super::subject;
use crate::config::paths::{normalise, resolve};
use crate::error::Result;
use crate::policy::Request;
use crate::programs::fs::Fs;
use crate::protocol::Output;
use crate::sandbox::{Invocation, Workdir};
use crate::server::{Between, Call, Hints, Run, tool};
use crate::text::escape;
use crate::text::pattern::Pattern;
use backend::{Backend, Operation};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Declares a tool with the arguments that all three share, and `$operation` as what it does.
macro_rules! vcs_tool {
    (
        $(#[doc = $doc:literal])+ $tool:literal => $name:ident { $($own:tt)* }
        $this:ident => $operation:expr
    ) => {
        tool! {
            $(#[doc = $doc])+
            $tool (Hints::READS.open_world()) => pub struct $name {
                backend: Option<Backend>,
                files: Option<Vec<String>>,
                cwd: Option<String>,
                $($own)*
                grep: Option<String>,
                max_lines: Option<Between<1>>,
                max_bytes: Option<MaxBytes>,
            }
        }

        impl Run<Fs> for $name {
            fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
                let $this = self;
                let (pattern, view) = (compile($this.grep)?, View::new($this.max_lines, $this.max_bytes));
                let (backend, files, cwd) = ($this.backend, $this.files.unwrap_or_default(), $this.cwd);
                Query { action: $tool, operation: $operation, backend, files, cwd, pattern, view }.run(fs, call)
            }
        }
    };
}

vcs_tool! {
    /// Show uncommitted changes. The backend is detected, files start at cwd. Output as for exec.
    "vcs-diff" => Diff {
        /// Git only.
        staged: bool = false,
        /// Or a range.
        revision: Option<String>,
    }
    diff => Operation::Diff { staged: diff.staged, revision: diff.revision }
}

vcs_tool! {
    /// List changed and untracked files. Arguments as for vcs-diff.
    "vcs-status" => Status {}
    status => Operation::Status
}

vcs_tool! {
    /// Show the latest commits. Arguments as for vcs-diff.
    "vcs-log" => Log {
        /// Default 20.
        limit: Option<Between<1, 100_000>>,
    }
    log => Operation::Log { limit: log.limit.map(|limit| limit.0) }
}

/// The names of the systems that have a working copy at `directory`, sorted. No client is started.
pub fn backends_in(directory: &Path) -> Vec<&'static str> {
    Backend::found_in(directory).map(Backend::name).collect()
}

struct Query {
    action: &'static str,
    operation: Operation,
    backend: Option<Backend>,
    files: Vec<String>,
    cwd: Option<String>,
    pattern: Option<Pattern>,
    view: View,
}

impl Query {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let workdir = fs.workdir(call)?;
        let cwd = contained(workdir, &workdir.resolved, self.cwd.as_deref().unwrap_or("."), "cwd")?;
        // A client starts relative names from the real directory. The sandbox refuses one that lies outside.
        let cwd = Some(resolve(&cwd)).filter(|real| real.starts_with(&workdir.resolved)).unwrap_or(cwd);
        let files = self.files.iter().map(|file| contained(workdir, &cwd, file, "files"));
        let files = files.collect::<Result<Vec<_>>>()?;
        let backend = self.backend.map_or_else(|| detect(workdir, &cwd), Ok)?;
        backend.check(&self.operation)?;

        let mut request = Request::new(self.action);
        request.grants = backend.grants(&self.operation);
        request.paths = files.iter().map(|file| file.to_string_lossy().into_owned()).collect();
        request.reason = backend.describe(&self.operation, &cwd);
        subject::describe_backend(&mut request, backend.name());
        let permit = fs.authorize(call, workdir, request)?;

        // A client reads old content from the repository, where no mask reaches, and takes a mask for a change.
        let is_log = matches!(self.operation, Operation::Log { .. });
        let top = backend.top_of(&cwd).unwrap_or(&workdir.resolved);
        let guard = (!is_log).then(|| fs.sandbox.exact_guard(&permit, top)).transpose()?;
        let hidden = guard.iter().flat_map(|guard| guard.patterns_below(top)).collect::<Vec<_>>();
        let names: Vec<_> = files.iter().map(|file| relative(file, &cwd)).collect();
        let arguments = backend.arguments(&self.operation, &names, &hidden, &relative(top, &cwd));
        let screen = guard.filter(|_| !hidden.is_empty()).and_then(|guard| backend.screen(guard, &cwd));
        let invocation = Invocation {
            argv: [fs.sandbox.client(backend.name())]
                .into_iter()
                .chain(arguments.into_iter().map(Into::into))
                .collect(),
            environment: backend.environment(),
            cwd,
            inspects: true,
            is_limited: true,
            ..Invocation::default()
        };
        let timeout = Duration::from_secs(USUAL_TIMEOUT);
        let (Self { pattern, view, .. }, input) = (self, Input::Empty);
        Allowed { permit: &permit, workdir, invocation, input, timeout, wait: None, view, pattern, screen, stage: None }
            .run(fs, call)
    }
}

/// The absolute form of `name`, which must lie in the workdir under one of its spellings.
fn contained(workdir: &Workdir, base: &Path, name: &str, argument: &str) -> Result<PathBuf> {
    let path = normalise(&base.join(name));
    match path.strip_prefix(&workdir.resolved).or_else(|_| path.strip_prefix(&workdir.typed)) {
        Ok(rest) if !name.contains('\0') => Ok(normalise(&workdir.resolved.join(rest))),
        _ => bail!(
            "{argument} must stay inside the workdir {}, and {} does not",
            workdir.typed.display(),
            escape::shortened(name, 200)
        ),
    }
}

/// The way from `base` to `path`. It starts with `./`, so that no client takes it for an option or a pattern.
fn relative(path: &Path, base: &Path) -> String {
    let (ups, rest) = base
        .ancestors()
        .enumerate()
        .find_map(|(ups, top)| Some((ups, path.strip_prefix(top).ok()?)))
        .unwrap_or((0, path));
    format!("./{}{}", "../".repeat(ups), rest.display())
}

fn detect(workdir: &Workdir, cwd: &Path) -> Result<Backend> {
    for directory in cwd.ancestors().take_while(|directory| directory.starts_with(&workdir.resolved)) {
        match Backend::found_in(directory).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(only),
            _ => bail!("this is a working copy of {}; choose one with backend", backends_in(directory).join(" and ")),
        }
    }
    let outer = workdir.resolved.ancestors().find(|above| Backend::found_in(above).next().is_some());
    let remedy = outer.map(|outer| {
        format!(
            "; for the working copy around it, the owner must serve {0}, or set mount.LABEL = ro:{0} so that you can \
             give backend",
            outer.display()
        )
    });
    bail!(
        "{} has no .git, .hg, .svn or CVS; if a directory below it has, give that as cwd{}",
        workdir.typed.display(),
        remedy.unwrap_or_default()
    )
}
