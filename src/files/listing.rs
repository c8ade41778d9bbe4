//! Lists a directory, or finds names in a tree. Each line has type, size and name, with tabs between.

use super::Location;
use super::location::spell;
use super::place::{Link, Place};
use super::scope::{Access, Scope};
use super::walk::{Entry, Globs, Page, Paging, Position, Role, Row, Visitor, as_shown, walk};
use crate::error::Result;
use crate::protocol::Output;
use crate::sys::fs::{self, Kind};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;

/// The `list` operation. Names start at the listed directory.
#[derive(Debug, Serialize, Deserialize)]
pub struct List {
    pub path: Location,
    /// 1 is the directory's own entries.
    pub depth: usize,
    pub paging: Paging,
}

/// The `find` operation. Names start at the workdir.
#[derive(Debug, Serialize, Deserialize)]
pub struct Find {
    pub path: Location,
    /// A part of the name, or a glob. With a slash, of the path.
    pub name: String,
    pub kind: Option<Kind>,
    pub paging: Paging,
}

impl List {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let page = Page::new(("list", &self.path, self.depth), &self.paging, scope.budget)?;
        lines(scope, "list", &self.path, self, page)
    }
}

impl Visitor for List {
    type State = ();
    const FILES_PER_TASK: usize = 128;

    fn wants(&self, _: &Entry) -> bool {
        true
    }

    fn enters(&self, entry: &Entry) -> bool {
        entry.below_root.iter().count() < self.depth
    }

    fn visit(&self, (): &mut (), entry: &Entry, page: &Page) {
        add_line(entry, &spell(entry.below_root), page);
    }
}

struct Finding<'a> {
    part: Finder<'a>,
    of_path: bool,
    glob: Option<Globs>,
    kind: Option<Kind>,
}

impl Find {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let page = Page::new(("find", &self.path, &self.name, self.kind), &self.paging, scope.budget)?;
        let glob =
            self.name.contains(['*', '?', '[']).then(|| Globs::new("name", std::slice::from_ref(&self.name), scope));
        let part = Location::parse(as_shown(&self.name, scope));
        let part = Finder::new(part.as_os_str().as_bytes());
        let finding = Finding { part, of_path: self.name.contains('/'), glob: glob.transpose()?, kind: self.kind };
        lines(scope, "search", &self.path, &finding, page)
    }
}

impl Visitor for Finding<'_> {
    type State = ();
    const FILES_PER_TASK: usize = 256;

    fn wants(&self, entry: &Entry) -> bool {
        // A name such as `[id].tsx` is found by itself, although it reads as a glob.
        let path = self.of_path.then(|| entry.root.join(entry.below_root));
        let text = path.as_ref().map_or(entry.name, |path| path.as_os_str());
        self.kind.is_none_or(|kind| kind == entry.kind)
            && (self.part.find(text.as_bytes()).is_some() || self.glob.as_ref().is_some_and(|glob| glob.matches(entry)))
    }

    fn enters(&self, _: &Entry) -> bool {
        true
    }

    fn visit(&self, (): &mut (), entry: &Entry, page: &Page) {
        add_line(entry, &entry.shown(), page);
    }
}

fn add_line(entry: &Entry, name: &str, page: &Page) {
    match fs::status_in(entry.parent, entry.name) {
        Ok(status) => {
            let text = format!("{}\t{}\t{name}\n", Kind::of(&status).name(), status.st_size);
            page.add(Position::of(entry.below_root), Row { text, role: Role::Item });
        }
        Err(errno) => page.problem(entry, errno.desc()),
    }
}

/// The lines are one text item. What was left out, and how to go on, is another.
fn lines(scope: &Scope, verb: &str, path: &Location, visitor: &impl Visitor, page: Page) -> Result<Output> {
    let root = Place::locate(scope, path, Link::Target, Access::Look)?;
    if let Some(kind) = root.kind().filter(|kind| *kind != Kind::Directory) {
        return Err(root.refusal(verb, &format!("it is a {}, not a directory; `stat` describes it", kind.name())));
    }
    walk(&root, verb, visitor, &page)?;
    let filled = page.finish();
    let next_step = filled.cursor.map(|cursor| format!("More follows; repeat the call with cursor={cursor}"));
    let notes = filled.notes.into_iter().map(|(_, note)| note).chain(next_step);
    let notes: String = notes.map(|note| format!("[{note}]\n")).collect();
    Ok(Output::Text([filled.rows].into_iter().chain(Some(notes).filter(|notes| !notes.is_empty())).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::{Guard, GuardSpec};
    use crate::text::budget::Budget;
    use std::ffi::OsString;
    use std::os::unix::net::UnixStream;
    use std::time::Instant;

    #[test]
    fn a_walk_that_is_always_out_of_time_still_gets_through() {
        let scratch = tempfile::tempdir().unwrap();
        let workdir = &scratch.path().canonicalize().unwrap();
        let paths = ["a/b/c", "a/d", "a.txt", "e/f", "g"];
        for path in paths.map(|path| workdir.join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let mut spec = serde_json::to_value(GuardSpec::default()).unwrap();
        spec["levels"] = serde_json::json!([[OsString::from("/"), "Read"]]);
        let guard = &Guard::new(serde_json::from_value(spec).unwrap()).unwrap();
        let (lane, _server) = UnixStream::pair().unwrap();
        let scope = Scope { guard, workdir, budget: Budget::of_result(9999), deadline: Instant::now(), lane: &lane };

        let (mut pages, mut cursor) = (Vec::new(), None);
        while pages.is_empty() || (cursor.is_some() && pages.len() < 20) {
            let paging = Paging { no_ignore: false, limit: None, cursor };
            let find = Find { path: Location(workdir.clone()), name: String::new(), kind: Some(Kind::File), paging };
            let Ok(Output::Text(items)) = find.run(&scope) else { panic!("no listing") };
            cursor = items.get(1).map(|note| note.rsplit('=').next().unwrap().trim_end_matches("]\n").to_owned());
            pages.push(items[0].clone());
        }
        assert!(pages.len() > 1);
        assert_eq!(pages.concat(), paths.map(|path| format!("file\t0\t{path}\n")).concat());
    }
}
