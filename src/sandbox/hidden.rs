//! Reads the `hide.*` patterns and finds what they name.
//!
//! Invariant: file tools and commands judge by the same patterns, and a match covers all that lies below it.

use super::Workdir;
use super::place::{Kind, Place, Resolver};
use super::secrets::{Stores, own_paths};
use super::tree::{Tree, Verdict};
use crate::config::{Dirs, Settings};
use crate::error::{Context, Result};
use crate::sys::lock;
use crate::text::glob;
use globset::{Glob, GlobSet, GlobSetBuilder};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Everything that the settings hide.
pub struct Hidden {
    /// Each label with its pattern, for display.
    pub labels: BTreeMap<String, String>,
    /// The patterns for workdirs, as globs that hold below any directory.
    pub anywhere: Vec<String>,
    stores: Stores,
    literals: Vec<PathBuf>,
    searches: Vec<Search>,
    /// Where hidden links have led. A command can remove a link, which must not uncover its target.
    link_targets: Mutex<BTreeSet<PathBuf>>,
}

/// The patterns with wildcards below one directory without any. One walk serves them all.
struct Search {
    base: PathBuf,
    patterns: Vec<String>,
    /// The directory that was searched last, the whole patterns for it, and what was there.
    state: Mutex<Option<(PathBuf, GlobSet, Tree)>>,
}

impl Hidden {
    /// Reads the settings, without touching the disk.
    pub fn new(settings: &Settings, home: &Path, workdirs: &[Workdir]) -> Result<Self> {
        let (stores, labels) = Stores::new(settings, home);
        let (anywhere, literals, searches, link_targets) = Default::default();
        let mut hidden = Self { labels, anywhere, stores, literals, searches, link_targets };
        for (label, setting) in settings.family("hide").filter(|(_, setting)| !setting.value.is_empty()) {
            hidden.labels.insert(label.into(), setting.value.clone());
            hidden.add(&setting.value, home, workdirs).map_err(|why| setting.invalid(why))?;
        }
        Ok(hidden)
    }

    fn add(&mut self, value: &str, home: &Path, workdirs: &[Workdir]) -> Result<()> {
        compile(value)?;
        for choice in glob::choices(value)?.iter().filter(|choice| !choice.is_empty()) {
            let choice = choice.trim_end_matches('/');
            let (top, rest) = match choice.split_once('/') {
                Some(("~", rest)) => (Some(home), rest.into()),
                Some(("", rest)) => (Some(Path::new("/")), rest.into()),
                Some(_) => (None, choice.into()),
                None if matches!(choice, "" | "~" | "." | "..") => bail!("name something narrower"),
                None => (None, format!("**/{choice}")),
            };
            let parts: Vec<_> = rest.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            let plain = parts.iter().take_while(|part| !part.contains(['*', '?', '[', '\\'])).count();
            if parts[plain..].contains(&"..") {
                bail!("`..` cannot follow a wildcard; name the path without it");
            }
            let (start, pattern) = (parts[..plain].join("/"), parts[plain..].join("/"));
            if let Some(top) = top {
                self.add_below(top.join(start), &pattern);
                continue;
            }
            workdirs.iter().for_each(|workdir| self.add_below(workdir.resolved.join(&start), &pattern));
            let tail = parts.rsplit(|part| *part == "..").next().filter(|tail| !tail.is_empty());
            self.anywhere.extend(tail.map(|tail| format!("/**/{}", tail.join("/"))));
        }
        Ok(())
    }

    fn add_below(&mut self, base: PathBuf, pattern: &str) {
        match self.searches.iter_mut().find(|search| search.base == base) {
            _ if pattern.is_empty() => self.literals.push(base),
            Some(search) => search.patterns.push(pattern.into()),
            None => self.searches.push(Search { base, patterns: vec![pattern.into()], state: Mutex::default() }),
        }
    }

    /// The credential stores; and what the user names outright, with what hidden links have led to.
    pub fn places(&self, resolver: &mut Resolver) -> (Vec<Place>, Vec<Place>) {
        let [mut stores, mut named] = [&self.stores.paths, &self.literals]
            .map(|paths| paths.iter().map(|path| self.follow(path, resolver)).collect::<Vec<_>>());
        let copies = self.stores.copies(&stores);
        stores.extend(copies.iter().map(|copy| resolver.resolve(copy)));
        let targets = lock(&self.link_targets);
        let others = targets.iter().filter(|path| stores.iter().all(|store| store.path != **path));
        named.extend(others.map(|path| resolver.resolve(path)));
        (stores, named)
    }

    /// All of those and our own files, for a guard that no mount makes an exception to.
    pub fn paths(&self, dirs: &Dirs) -> Vec<PathBuf> {
        let resolver = &mut Resolver::default();
        let (stores, named) = self.places(resolver);
        let own = own_paths(dirs).into_iter().map(|path| resolver.resolve(&path));
        stores.into_iter().chain(named).chain(own).map(|place| place.path).collect()
    }

    /// The patterns with wildcards, made absolute.
    pub fn globs(&self) -> Vec<String> {
        let mut resolver = Resolver::default();
        self.searches.iter().flat_map(|search| search.globs(&resolver.resolve(&search.base).path)).collect()
    }

    /// What those patterns match now, below the directories that `is_in_sight` accepts.
    pub fn search(&self, resolver: &mut Resolver, is_in_sight: &dyn Fn(&Path) -> bool) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for search in &self.searches {
            let base = resolver.resolve(&search.base);
            if base.kind == Kind::Closed {
                places.push(base);
            } else if base.kind == Kind::Directory && is_in_sight(&base.path) {
                places.extend(search.run(&base.path)?.iter().map(|path| self.follow(path, resolver)));
            }
        }
        Ok(places)
    }

    /// Finds where the matching links in `workdirs` lead, for [`Self::places`].
    pub fn learn_links(&self, workdirs: &[Workdir]) -> Result<()> {
        let is_inside = |base: &Path| workdirs.iter().any(|workdir| base.starts_with(&workdir.resolved));
        self.search(&mut Resolver::default(), &is_inside).map(drop)
    }

    fn follow(&self, path: &Path, resolver: &mut Resolver) -> Place {
        const MOST_TARGETS: usize = 10_000;
        let place = resolver.resolve(path);
        let mut targets = lock(&self.link_targets);
        if place.exists() && !place.links.is_empty() && targets.len() < MOST_TARGETS {
            targets.insert(place.path.clone());
        }
        place
    }
}

impl Search {
    fn globs(&self, base: &Path) -> Vec<String> {
        // A byte that is not UTF-8 cannot be spelt.
        let base = glob::quote(base.to_string_lossy().trim_end_matches('/')).replace('\u{FFFD}', "?*");
        self.patterns.iter().map(|pattern| format!("{base}/{pattern}")).collect()
    }

    fn run(&self, base: &Path) -> Result<Vec<PathBuf>> {
        let mut state = lock(&self.state);
        let (_, matcher, tree) = match &mut *state {
            Some(known) if known.0 == base => known,
            other => other.insert((base.into(), compile_all(self.globs(base))?, Tree::default())),
        };
        let is_bounded = self.patterns.iter().all(|pattern| !pattern.contains("**"));
        let depth = self.patterns.iter().map(|pattern| base.join(pattern).components().count()).max();
        let depth = depth.filter(|_| is_bounded);
        let judge = |path: &Path| match () {
            () if matcher.is_match(path) => Verdict::Take,
            () if depth.is_some_and(|depth| path.components().count() >= depth) => Verdict::Skip,
            () => Verdict::Enter,
        };
        Ok(tree.search(base, &judge))
    }
}

/// Compiles a pattern in which only `**` crosses a slash.
pub fn compile(pattern: &str) -> Result<Glob> {
    glob::compile(pattern, true).context(|| "invalid pattern")
}

/// The same for several.
pub fn compile_all(patterns: Vec<String>) -> Result<GlobSet> {
    let mut globs = GlobSetBuilder::new();
    for pattern in patterns {
        globs.add(compile(&pattern)?);
    }
    globs.build().context(|| "cannot compile the hide.* patterns")
}
