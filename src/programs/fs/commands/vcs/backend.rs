//! Spells each operation for git, hg, svn and cvs.
//!
//! Invariant: nothing that a caller chose can be read as an option or a pattern, and a diff leaves out hidden files.

use crate::config::paths::normalise;
use crate::error::Result;
use crate::policy::Grants;
use crate::programs::fs::commands::capture::Filter;
use crate::sandbox::Guard;
use crate::server::choice;
use std::path::Path;

const USUAL_ENTRIES: u64 = 20;

choice! {
    /// A version-control system.
    pub enum Backend {
        Cvs = "cvs",
        Git = "git",
        Hg = "hg",
        Svn = "svn",
    }
}

/// What a tool asks of it.
pub enum Operation {
    Diff { staged: bool, revision: Option<String> },
    Status,
    Log { limit: Option<u64> },
}

impl Backend {
    /// Those that have their directory in `directory`.
    pub fn found_in(directory: &Path) -> impl Iterator<Item = Self> {
        let markers = [(Self::Cvs, "CVS"), (Self::Git, ".git"), (Self::Hg, ".hg"), (Self::Svn, ".svn")];
        markers.into_iter().filter(|(_, marker)| directory.join(marker).exists()).map(|(backend, _)| backend)
    }

    /// The top of the working copy that holds `cwd`, for the clients that refuse patterns outside it.
    pub fn top_of(self, cwd: &Path) -> Option<&Path> {
        let is_top = |directory: &&Path| Self::found_in(directory).any(|found| found == self);
        matches!(self, Self::Git | Self::Hg).then(|| cwd.ancestors().find(is_top))?
    }

    /// Also the name of its client.
    pub fn name(self) -> &'static str {
        ["cvs", "git", "hg", "svn"][self as usize]
    }

    /// Refuses what the client cannot do.
    pub fn check(self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Diff { staged: true, .. } if self != Self::Git => {
                bail!("only git has a staged diff; omit staged")
            }
            Operation::Log { limit: Some(_) } if self == Self::Cvs => bail!("cvs cannot limit its log; use max_lines"),
            Operation::Diff { revision: Some(revision), .. } => {
                let names_a_file = self == Self::Git && revision.contains(':');
                if revision.starts_with('-') || revision.contains(char::is_control) || names_a_file {
                    bail!("revision must name a revision or a range, not an option or a file; use files for those");
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// These clients may have to reach their repository.
    pub fn grants(self, operation: &Operation) -> Grants {
        match (self, operation) {
            (Self::Cvs, _) | (Self::Svn, Operation::Log { .. } | Operation::Diff { revision: Some(_), .. }) => {
                ["workdir-read", "ssh-agent"].into()
            }
            _ => ["workdir-read"].into(),
        }
    }

    /// For a prompt.
    pub fn describe(self, operation: &Operation, cwd: &Path) -> String {
        let what = match operation {
            Operation::Diff { revision: Some(revision), .. } => &format!("diff against {revision:?}"),
            Operation::Diff { staged: true, .. } => "diff of what is staged",
            Operation::Diff { .. } => "diff",
            Operation::Status => "status",
            Operation::Log { .. } => "log",
        };
        format!("Show the {} {what} in {cwd:?}", self.name())
    }

    /// Variables that make the output plain.
    pub fn environment(self) -> Vec<(String, String)> {
        Vec::from_iter((self == Self::Hg).then(|| ("HGPLAIN".into(), "1".into())))
    }

    /// The client's arguments. `hidden` holds globs below the directory `top`.
    pub fn arguments(self, operation: &Operation, files: &[String], hidden: &[String], top: &str) -> Vec<String> {
        let mut words: Vec<String> = self.options(operation).split(' ').map(Into::into).collect();
        match (self, operation) {
            (Self::Git, Operation::Diff { revision: Some(revision), .. }) => words.push(revision.clone()),
            (_, Operation::Diff { revision: Some(revision), .. }) => words.push(format!("-r{revision}")),
            (Self::Cvs, _) | (_, Operation::Diff { .. } | Operation::Status) => {}
            (_, Operation::Log { limit }) => {
                words.push(format!("-{}{}", if self == Self::Git { 'n' } else { 'l' }, limit.unwrap_or(USUAL_ENTRIES)));
            }
        }
        if self == Self::Hg {
            // A plain `glob:` is refused if it leads into `.hg` or a nested repository.
            words.extend(hidden.iter().map(|glob| format!("--exclude=rootglob:{glob}")));
        }
        words.push("--".into());
        words.extend(files.iter().map(|file| match self {
            Self::Git => format!(":(literal){file}"),
            // Without it, an `@` in the name would start a revision.
            Self::Svn if !matches!(operation, Operation::Diff { .. }) => format!("{file}@"),
            _ => file.clone(),
        }));
        if self == Self::Git && !hidden.is_empty() {
            words.extend(files.is_empty().then(|| ":(top)".into()));
            words.extend(hidden.iter().map(|glob| format!(":(exclude,glob){top}{glob}")));
        }
        words
    }

    fn options(self, operation: &Operation) -> String {
        let (common, diff, status, log) = match self {
            Self::Git => (
                "--no-pager --no-optional-locks -c color.ui=false -c core.quotepath=false -c core.fsmonitor=false",
                "diff --no-ext-diff --no-color --submodule=short",
                "status --short --branch",
                "log --no-color --no-show-signature --date=iso",
            ),
            Self::Hg => ("--noninteractive", "diff --git", "status", "log --verbose"),
            Self::Svn => ("--non-interactive", "diff --internal-diff", "status", "log -rHEAD:0"),
            // With `-n`, cvs changes nothing and takes no locks.
            Self::Cvs => ("-f -n -q", "diff -u -N", "update", "log -N"),
        };
        match operation {
            Operation::Diff { staged: true, .. } => format!("{common} {diff} --cached"),
            Operation::Diff { .. } => format!("{common} {diff}"),
            Operation::Status => format!("{common} {status}"),
            Operation::Log { .. } => format!("{common} {log}"),
        }
    }

    /// For the clients that cannot exclude files: drops the parts of a diff that are about hidden ones.
    pub fn screen(self, guard: Guard, cwd: &Path) -> Option<Filter> {
        let (cwd, mut is_shown) = (cwd.to_owned(), true);
        let screen = move |line: &str| {
            if let Some(name) = line.strip_prefix("Index: ") {
                is_shown = !guard.hides(&normalise(&cwd.join(name)));
            }
            Ok(is_shown)
        };
        matches!(self, Self::Svn | Self::Cvs).then(|| Box::new(screen) as Filter)
    }
}
