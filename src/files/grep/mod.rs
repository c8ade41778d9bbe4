//! Searches the content of a file or a tree.
//!
//! Invariant: a file that was not searched to its end is named, so an empty result means no match.

mod matcher;
mod search;

use super::Location;
use super::place::{Link, Place};
use super::scope::{Access, Scope};
use super::walk::{Entry, Globs, Page, Paging, Remark, Visitor, walk};
use crate::error::{Context, Result};
use crate::protocol::Output;
use crate::sys::fs::{self, Kind};
use matcher::LineMatcher;
use nix::fcntl::OFlag;
use search::{SEPARATOR, Search, Tools};
use serde::{Deserialize, Serialize};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

const VERB: &str = "search";
const NOTHING_INCLUDED: &str = "No file matches `include`; give globs one by one, such as *.rs or src/**, \
                                and what to leave out in `exclude`";

/// How a pattern is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Syntax {
    Regex,
    Fixed,
    Pcre,
}

/// The `grep` operation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grep {
    pub path: Location,
    pub pattern: String,
    pub syntax: Syntax,
    pub ignore_case: bool,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// Lines before and after each match.
    pub context: usize,
    pub files_only: bool,
    pub paging: Paging,
}

#[derive(Serialize)]
struct Found<'a> {
    stdout: &'a str,
    stderr: String,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<&'a str>,
}

struct Searching<'a> {
    grep: &'a Grep,
    scope: &'a Scope<'a>,
    matcher: LineMatcher,
    include: Globs,
    exclude: Globs,
    /// Whether `include` has matched a file.
    has_included: AtomicBool,
}

impl Grep {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let root = Place::locate(scope, &self.path, Link::Target, Access::Look)?;
        let filled = self.search(&root).context(|| "grep failed")?.finish();
        // Ignored files are worth a word only when they may be why nothing was found.
        let notes = filled.notes.iter().filter(|(remark, _)| *remark != Remark::Ignored || filled.rows.is_empty());
        Ok(Output::object(&Found {
            stdout: filled.rows.strip_prefix(SEPARATOR).filter(|_| !self.files_only).unwrap_or(&filled.rows),
            stderr: notes.map(|(_, note)| format!("{note}\n")).collect(),
            truncated: filled.cursor.is_some(),
            next_cursor: filled.cursor.as_deref(),
        }))
    }

    fn search(&self, root: &Place) -> Result<Page> {
        let scope = root.scope;
        let options = (self.syntax, self.ignore_case, self.context, self.files_only);
        let question = ("grep", &self.path, &self.pattern, options, &self.include, &self.exclude);
        let page = Page::new(question, &self.paging, scope.budget)?;
        let (include, exclude) =
            (Globs::new("include", &self.include, scope)?, Globs::new("exclude", &self.exclude, scope)?);
        let searching = Searching {
            grep: self,
            scope,
            matcher: LineMatcher::new(self)?,
            include,
            exclude,
            has_included: false.into(),
        };
        if root.kind() == Some(Kind::Directory) {
            walk(root, VERB, &searching, &page)?;
            if !self.include.is_empty() && !searching.has_included.into_inner() && page.is_whole() {
                page.remark(Remark::Problem, Path::new(""), || NOTHING_INCLUDED.into());
            }
            return Ok(page);
        }
        let (file, _) = root.open_file(VERB, OFlag::O_RDONLY)?;
        let shown = scope.relative(root.asked);
        let (parent, name) = root.entry().map_err(|errno| root.failure(VERB, errno))?;
        let entry = Entry { parent: parent.as_fd(), name, kind: Kind::File, below_root: shown, root: Path::new("") };
        let search = Search { grep: self, scope, entry: &entry, page: &page, was_named: true };
        search.run(&mut Tools::new(self, &searching.matcher), file).map_err(|error| root.failure(VERB, error))?;
        Ok(page)
    }
}

impl Visitor for Searching<'_> {
    type State = Option<Tools>;
    const FILES_PER_TASK: usize = 16;

    fn wants(&self, entry: &Entry) -> bool {
        let included = entry.kind == Kind::File && (self.include.is_empty() || self.include.matches(entry));
        // Read first, so that the threads do not fight over it.
        if included && !self.has_included.load(Ordering::Relaxed) {
            self.has_included.store(true, Ordering::Relaxed);
        }
        included && !self.exclude.matches(entry)
    }

    fn enters(&self, entry: &Entry) -> bool {
        !self.exclude.matches(entry)
    }

    fn visit(&self, tools: &mut Option<Tools>, entry: &Entry, page: &Page) {
        let tools = tools.get_or_insert_with(|| Tools::new(self.grep, &self.matcher));
        let search = Search { grep: self.grep, scope: self.scope, entry, page, was_named: false };
        match fs::open_in(entry.parent, entry.name, OFlag::O_RDONLY).map(|file| search.run(tools, file.into())) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => page.problem(entry, &format!("not searched to its end: {error}")),
            Err(errno) => page.problem(entry, errno.desc()),
        }
    }
}
