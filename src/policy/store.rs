//! One profile's rules: the automatic ones, and its rule file as it is at each check.
//!
//! Invariant: an invalid rule file fails every check and is never overwritten.

use std::cell::{LazyCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::links::Links;
use super::{AutoRule, Decider, Request, Rule, Verdict, Vocabulary, decide};
use crate::config::paths;
use crate::config::store::Watched;
use crate::error::{Context, Result};
use crate::sys::{clock, lock};

/// Follows the links in a path.
type Resolve<'a> = &'a dyn Fn(&Path) -> PathBuf;

/// The rules that a server goes by.
pub struct Policy {
    file: PathBuf,
    vocabulary: &'static Vocabulary,
    automatic: Vec<AutoRule>,
    links: Mutex<Links>,
    saved: Watched<Result<Arc<[Rule]>>>,
}

impl Policy {
    /// Reads nothing yet.
    pub fn new(file: PathBuf, vocabulary: &'static Vocabulary, automatic: Vec<AutoRule>) -> Self {
        Self { file, vocabulary, automatic, links: Mutex::default(), saved: Watched::default() }
    }

    /// The rule file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The words that the rules may use.
    pub fn vocabulary(&self) -> &'static Vocabulary {
        self.vocabulary
    }

    /// The automatic rules, in order.
    pub fn automatic(&self) -> &[AutoRule] {
        &self.automatic
    }

    /// The rules in the file now, expired ones included.
    pub fn saved(&self) -> Result<Arc<[Rule]>> {
        let parse = |text: &str| Rule::parse_all(text, &self.file, self.vocabulary).map(Arc::from);
        self.saved.get(&self.file, parse)?
    }

    /// What the rules say about `request`. An error must count as a denial.
    pub fn check(&self, request: &Request) -> Result<Verdict> {
        self.check_against(&self.saved()?, request)
    }

    /// As [`check`](Self::check), with `saved` in place of the file's rules.
    pub(super) fn check_against(&self, saved: &[Rule], request: &Request) -> Result<Verdict> {
        if request.remote_host().is_some() {
            // Links on this machine say nothing about that one. The server asks it about its own.
            return self.check_resolved(saved, request, &Path::to_path_buf);
        }
        let links = LazyCell::new(|| {
            let mut links = lock(&self.links);
            links.refresh();
            RefCell::new(links)
        });
        let resolve = |path: &Path| links.borrow_mut().resolve(path);
        self.check_with(saved, request, [&resolve, &paths::resolve])
    }

    /// As [`check`](Self::check), with these rules, and with `resolve` to follow links.
    pub fn check_resolved(&self, saved: &[Rule], request: &Request, resolve: Resolve) -> Result<Verdict> {
        self.check_with(saved, request, [resolve; 2])
    }

    fn check_with(&self, saved: &[Rule], request: &Request, resolvers: [Resolve; 2]) -> Result<Verdict> {
        let grants = self.vocabulary.closure(&request.grants);
        decide(request, grants, (&self.automatic, saved), clock::now().as_secs(), resolvers)
            .context(|| self.file.display())
    }

    /// Names a decider for a denial or the audit trail.
    pub fn describe(&self, by: &Decider) -> String {
        match by {
            Decider::Auto(origin) => format!("automatic rule {origin}"),
            Decider::Rule(line) => format!("rule {}:{line}", self.file.display()),
            Decider::Default => "nobody".into(),
        }
    }
}
