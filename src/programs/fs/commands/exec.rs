//! The tool `exec`.
//!
//! Invariant: authority comes from the grants alone; a command is never judged safe by its text.

use super::jobs::Job;
use super::report::{MaxBytes, View};
use super::run::{Allowed, USUAL_TIMEOUT};
use super::stdin::{self, Input};
use super::subject;
use crate::error::{Context, Result};
use crate::policy::vocabulary::FS;
use crate::policy::{Grants, Request};
use crate::programs::fs::Fs;
use crate::programs::fs::encoding::Encoding;
use crate::programs::fs::requests::is_write;
use crate::protocol::Output;
use crate::sandbox::{Invocation, Overlay};
use crate::server::tool::{Argument, Shape, Value};
use crate::server::workdirs::requests::names_workdir;
use crate::server::{Between, Call, Hints, List, Run, tool};
use crate::text::escape;
use crate::text::pattern::Pattern;
use std::collections::BTreeMap;
use std::time::Duration;

const LONGEST_TIMEOUT: f64 = 21600.0;

/// The kernel's limit for one argument, and its usual one for all of them.
const LONGEST_WORD: usize = (128 << 10) - 1;
const LONGEST_COMMAND: usize = 2 << 20;

/// `true`, `false` or the ID of a change.
#[derive(Debug, Clone)]
pub struct Staging(String);

impl Argument for Staging {
    fn shape() -> Shape {
        Shape::TextOrFlag
    }

    fn from_conformed(value: Value) -> Self {
        Self(String::from_conformed(value))
    }
}

tool! {
    /// Run a program in a fresh sandbox, without a shell or terminal. Long output keeps its start and end.
    /// Background processes end with it.
    "exec" (Hints::CHANGES.open_world()) => pub struct Exec {
        /// For shell syntax: ["sh","-c","..."].
        argv: Vec<String>,
        /// Default ["workdir-read"]. Builds and commits need workdir-write, downloads network:HOST. See workdirs.
        sandbox_grants: Option<List<String>>,
        cwd: Option<String>,
        env: Option<BTreeMap<String, String>>,
        stdin: Option<String>,
        stdin_encoding: Option<Encoding>,
        /// Seconds, at most 21600. Over 300 asks for long-running.
        timeout: f64 = USUAL_TIMEOUT,
        /// Seconds until it becomes a job; at most 50.
        wait: Option<f64>,
        /// Keep stdin open.
        interactive: Option<bool>,
        /// A job whose localhost to share.
        join: Option<String>,
        /// true or a change's ID: write to a copy of the workdir, with no write grant.
        stage: Option<Staging>,
        /// Regex for the stdout lines to keep.
        grep: Option<String>,
        /// Of stdout; default 2000.
        max_lines: Option<Between<1>>,
        max_bytes: Option<MaxBytes>,
    }
}

impl Run<Fs> for Exec {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let workdir = fs.workdir(call)?;
        let environment = self.env.unwrap_or_default();
        check_words(&self.argv, &environment, self.cwd.as_deref())?;
        if self.timeout <= 0.0 || self.timeout > LONGEST_TIMEOUT {
            bail!("timeout must be above 0 and at most {LONGEST_TIMEOUT} seconds, not {}", self.timeout);
        }
        let (wait, is_interactive) = (seconds_to_wait(self.wait)?, self.interactive == Some(true));
        if is_interactive || wait.is_some() {
            fs.jobs.reserve(call).context(|| "nothing ran, as wait and interactive need a job")?;
        }
        let (pattern, view) = (compile(self.grep)?, View::new(self.max_lines, self.max_bytes));
        let encoding = self.stdin_encoding.unwrap_or(Encoding::Utf8);
        let stdin = self.stdin.map(|text| stdin::decode(text, encoding)).transpose()?;

        let mut request = Request::new("exec");
        request.grants = match &self.sandbox_grants {
            Some(List(names)) => FS.parse_grants(&names.join(",")).context(|| "sandbox_grants")?,
            None => ["workdir-read"].into(),
        };
        if self.timeout > USUAL_TIMEOUT as f64 {
            request.grants.insert("long-running");
        }
        let staged = self.stage.as_ref().map(|staging| staging.0.as_str()).filter(|word| *word != "false");
        if staged.is_some() {
            check_staging(fs, &request.grants)?;
            request.grants.insert("workdir-read");
        }
        let joined = self.join.map(|id| fs.jobs.find(call, &id)).transpose()?;
        if let Some(job) = &joined {
            job.loopback()?;
            request.grants = request.grants.iter().chain(network_of(&job.grants).iter()).collect();
            check_network(job, &FS.closure(&request.grants))?;
        }
        subject::describe(&mut request, &self.argv, &environment);
        let directory = self.cwd.iter().map(|cwd| ("Directory".into(), workdir.typed.join(cwd).display().to_string()));
        let variables = environment.iter().map(|(name, value)| ("Environment".into(), format!("{name}={value}")));
        // Rules see a workdir only with its own grant, but every command starts there.
        let is_named = names_workdir(&request.grants);
        let start = (!is_named).then(|| ("Workdir".into(), workdir.typed.display().to_string()));
        request.facts = start.into_iter().chain(directory).chain(variables).collect();
        request.facts.extend(staged.map(|_| ("Staged".into(), "changes wait until they are applied".into())));
        let describe = |job: &Job| format!("{} (job {}, grants {})", job.title(), job.id, job.grants);
        request.facts.extend(joined.as_deref().map(|job| ("Shares the network of".into(), describe(job))));
        request.facts.extend(is_interactive.then(|| ("Input".into(), "stays open for more".into())));
        request.details.extend(stdin.as_deref().map(|bytes| ("View stdin".into(), stdin::preview(bytes, encoding))));
        let permit = fs.authorize(call, workdir, request)?;

        let joins = joined.map(|job| check_network(&job, permit.grants()).and_then(|()| job.loopback())).transpose()?;
        let begin = |word| fs.begin_stage(call, workdir, &permit, Some(word).filter(|id| *id != "true"), &self.argv);
        let stage = staged.map(begin).transpose()?;
        let invocation = Invocation {
            stage: stage.as_ref().map(|stage| Overlay { upper: stage.upper(), work: stage.work() }),
            argv: self.argv.into_iter().map(Into::into).collect(),
            cwd: self.cwd.unwrap_or_default().into(),
            environment: environment.into_iter().collect(),
            joins: joins.flatten(),
            inspects: false,
            is_limited: true,
        };
        let timeout = Duration::from_secs_f64(self.timeout);
        let input = if is_interactive {
            Input::Open(stdin.unwrap_or_default())
        } else {
            stdin.map_or(Input::Empty, Input::Whole)
        };
        Allowed { permit: &permit, workdir, invocation, input, timeout, wait, view, pattern, screen: None, stage }
            .run(fs, call)
    }
}

/// Reads the argument `wait`.
pub fn seconds_to_wait(wait: Option<f64>) -> Result<Option<Duration>> {
    match wait {
        Some(seconds) if seconds < 0.0 => bail!("wait must be 0 or more seconds, not {seconds}"),
        wait => Ok(wait.map(|seconds| Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT)))),
    }
}

/// Reads the argument `grep`.
pub fn compile(grep: Option<String>) -> Result<Option<Pattern>> {
    grep.as_deref().map(Pattern::new).transpose().context(|| "grep")
}

/// The part of a closure that opens a network.
fn network_of(closure: &Grants) -> Grants {
    if closure.contains("network") { ["network"].into() } else { closure.hosts().map(|hosts| hosts.grant()).collect() }
}

/// Each of two commands on one loopback can use the other's proxy, so neither may reach more.
fn check_network(job: &Job, closure: &Grants) -> Result<()> {
    let (own, theirs) = (network_of(closure), network_of(&job.grants));
    if own.is_subset(&theirs) && theirs.is_subset(&own) {
        return Ok(());
    }
    let theirs = if theirs.is_empty() { "none".into() } else { theirs.to_string() };
    bail!(
        "nothing ran: a command that joins job {} must have just its network grants ({theirs}); leave out others, or \
         start the job again with them",
        job.id
    )
}

fn check_staging(fs: &Fs, grants: &Grants) -> Result<()> {
    if !fs.sandbox.is_isolated() {
        bail!("stage needs bubblewrap 0.11 or later, and this server has no sandbox; nothing ran");
    }
    match grants.iter().find(|grant| is_write(grant) || *grant == "shared-tmp") {
        Some(grant) => bail!("a staged command writes only to its copy of the workdir; leave out the grant {grant}"),
        None => Ok(()),
    }
}

fn check_words(argv: &[String], environment: &BTreeMap<String, String>, cwd: Option<&str>) -> Result<()> {
    if argv[0].is_empty() {
        bail!("argv[0] is empty; name a program");
    }
    if let Some(name) =
        environment.keys().find(|name| name.is_empty() || name.contains(|c: char| c == '=' || c.is_control()))
    {
        bail!("env: \"{}\" cannot be the name of a variable", escape::shortened(name, 60));
    }
    let words = || argv.iter().chain(environment.keys()).chain(environment.values()).map(String::as_str).chain(cwd);
    if words().any(|word| word.contains('\0')) {
        bail!("argv, env and cwd cannot hold a NUL character; pass such data as stdin");
    }
    if words().any(|word| word.len() > LONGEST_WORD)
        || words().map(|word| word.len() + 1).sum::<usize>() > LONGEST_COMMAND
    {
        bail!("argv and env may hold 128 KiB per item and 2 MiB in all; pass more as stdin or in a file");
    }
    Ok(())
}
