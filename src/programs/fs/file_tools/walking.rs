//! The tools `list`, `find` and `grep`.

use super::{Errand, Fs, Use, at_most};
use crate::error::Result;
use crate::files::{self, Operation, Paging, Syntax};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, choice, tool};
use crate::sys::fs::Kind;

const MOST_GLOBS: usize = 100;

fn paging(no_ignore: bool, limit: Option<Between<1>>, cursor: Option<String>) -> Paging {
    Paging { no_ignore, limit: limit.map(count), cursor }
}

fn count<const MIN: u64, const MAX: u64>(number: Between<MIN, MAX>) -> usize {
    number.0.try_into().unwrap_or(usize::MAX)
}

tool! {
    /// List a directory as lines of type, size and name. Skips .git and ignored files unless no_ignore.
    "list" (Hints::READS) => pub struct List {
        path: Option<String>,
        depth: Between<1> = 1,
        no_ignore: bool = false,
        limit: Option<Between<1>>,
        /// From a cut result.
        cursor: Option<String>,
    }
}

impl Run<Fs> for List {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let path = errand.locate(&self.path.unwrap_or_default())?;
        let request = errand.request("inspect", &[(&path, Use::Read)]);
        let paging = paging(self.no_ignore, self.limit, self.cursor);
        errand.perform(request, &Operation::List(files::List { path, depth: count(self.depth), paging }))
    }
}

choice! {
    pub enum Type { File = "file", Directory = "directory", Symlink = "symlink" }
}

tool! {
    /// Find files by name below path. Lines and ignoring are as for list.
    "find" (Hints::READS) => pub struct Find {
        /// A substring, or a glob such as *.rs or src/**/a?.c.
        name: Option<String>,
        path: Option<String>,
        r#type: Option<Type>,
        no_ignore: bool = false,
        limit: Option<Between<1>>,
        cursor: Option<String>,
    }
}

impl Run<Fs> for Find {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let path = errand.locate(&self.path.unwrap_or_default())?;
        let request = errand.request("inspect", &[(&path, Use::Read)]);
        let kind = self.r#type.map(|kind| match kind {
            Type::File => Kind::File,
            Type::Directory => Kind::Directory,
            Type::Symlink => Kind::Symlink,
        });
        let paging = paging(self.no_ignore, self.limit, self.cursor);
        errand
            .perform(request, &Operation::Find(files::Find { path, name: self.name.unwrap_or_default(), kind, paging }))
    }
}

choice! {
    pub enum Mode { Regex = "regex", Fixed = "fixed", Pcre = "pcre" }
}

tool! {
    /// Search a file or tree, as ripgrep does; gives FILE:LINE:TEXT. Skips ignored files unless no_ignore.
    "grep" (Hints::READS) => pub struct Grep {
        pattern: String,
        path: Option<String>,
        mode: Mode = "regex",
        ignore_case: bool = false,
        /// Globs such as *.rs.
        include: Option<Vec<String>>,
        exclude: Option<Vec<String>>,
        /// Lines around a match.
        context: Option<Between<0, 100>>,
        files_only: bool = false,
        no_ignore: bool = false,
        limit: Option<Between<1>>,
        /// The last next_cursor.
        cursor: Option<String>,
    }
}

impl Run<Fs> for Grep {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let path = errand.locate(&self.path.unwrap_or_default())?;
        let request = errand.request("read", &[(&path, Use::Read)]);
        let globs = |argument, globs: Option<Vec<String>>| {
            at_most(MOST_GLOBS, argument, globs.into_iter().flatten().filter(|glob| !glob.is_empty()).collect())
        };
        let grep = files::Grep {
            path,
            pattern: self.pattern,
            syntax: match self.mode {
                Mode::Regex => Syntax::Regex,
                Mode::Fixed => Syntax::Fixed,
                Mode::Pcre => Syntax::Pcre,
            },
            ignore_case: self.ignore_case,
            include: globs("include", self.include)?,
            exclude: globs("exclude", self.exclude)?,
            context: self.context.map_or(0, count),
            files_only: self.files_only,
            paging: paging(self.no_ignore, self.limit, self.cursor),
        };
        errand.perform(request, &Operation::Grep(grep))
    }
}
