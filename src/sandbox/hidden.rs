//! Reads the `hide.*` patterns and finds what they name.
//!
//! Invariant: file tools and commands judge by the same patterns, and a match covers all that lies below it.

use super::Workdir;
use super::place::{Kind, Place, Resolver};
use super::tree::{Tree, Verdict};
use crate::config::Settings;
use crate::error::{Context, Result};
use crate::sys::lock;
use crate::text::glob;
use globset::{Glob, GlobSet, GlobSetBuilder};
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Each default's label and its paths below the home directory.
const CREDENTIALS: [(&str, &str); 9] = [
    ("ssh", ".ssh"),
    ("gnupg", ".gnupg"),
    (
        "cloud",
        ".aws .azure .config/gcloud .config/doctl .config/rclone .oci .kube .docker/config.json .vault-token \
         .terraform.d/credentials.tfrc.json .pgpass .my.cnf",
    ),
    ("git", ".git-credentials .config/git/credentials .netrc .config/gh .config/glab-cli .subversion/auth .cvspass"),
    (
        "packages",
        ".npmrc .yarnrc.yml .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml \
         .gradle/gradle.properties .config/composer/auth.json .cache/huggingface/token .pause",
    ),
    (
        "browsers",
        ".mozilla .config/mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware \
         .config/microsoft-edge snap/firefox snap/chromium .var/app .pki",
    ),
    ("keyrings", ".local/share/keyrings .local/share/kwalletd .password-store .Xauthority"),
    ("clients", ".claude/.credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json"),
    // These hold text from whatever was edited.
    (
        "editors",
        ".viminfo .local/state/nvim/swap .local/state/nvim/undo .local/state/nvim/backup \
         .local/state/nvim/shada .local/share/nvim/swap .local/share/nvim/undo .local/share/nvim/backup \
         .local/share/nvim/shada",
    ),
];

/// Paths below the home directory, each with a variable that moves it elsewhere.
pub const MOVABLE: [(&str, &str); 18] = [
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
    (".cache", "XDG_CACHE_HOME"),
    (".gnupg", "GNUPGHOME"),
    (".aws", "AWS_SHARED_CREDENTIALS_FILE"),
    (".azure", "AZURE_CONFIG_DIR"),
    (".config/gcloud", "CLOUDSDK_CONFIG"),
    (".kube", "KUBECONFIG"),
    (".docker", "DOCKER_CONFIG"),
    (".config/gh", "GH_CONFIG_DIR"),
    (".npmrc", "NPM_CONFIG_USERCONFIG"),
    (".cargo", "CARGO_HOME"),
    (".gradle", "GRADLE_USER_HOME"),
    (".password-store", "PASSWORD_STORE_DIR"),
    (".Xauthority", "XAUTHORITY"),
    (".claude", "CLAUDE_CONFIG_DIR"),
    (".codex", "CODEX_HOME"),
];

/// Everything that the settings hide.
pub struct Hidden {
    /// Each label with its pattern, for display.
    pub labels: BTreeMap<String, String>,
    /// The patterns for workdirs, as globs that hold below any directory.
    pub anywhere: Vec<String>,
    credentials: Vec<PathBuf>,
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
        let (mut labels, mut credentials) = (BTreeMap::new(), Vec::new());
        let moves = moves();
        for (label, paths) in CREDENTIALS {
            if settings.family("hide").all(|(set, _)| set != label) {
                let list = paths.replace(' ', ",");
                let mut shown = if list == paths { format!("~/{list}") } else { format!("~/{{{list}}}") };
                for path in paths.split(' ') {
                    let usual = home.join(path);
                    let moved =
                        moves.iter().filter_map(|(from, to)| Some(to.join(Path::new(path).strip_prefix(from).ok()?)));
                    for moved in moved.filter(|moved| *moved != usual && !home.starts_with(moved)) {
                        shown += &format!(" {}", moved.components().as_path().display());
                        credentials.push(moved);
                    }
                    credentials.push(usual);
                }
                labels.insert(label.into(), shown);
            }
        }
        let (anywhere, literals, searches, link_targets) = Default::default();
        let mut hidden = Self { labels, anywhere, credentials, literals, searches, link_targets };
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
        let [mut stores, mut named] = [&self.credentials, &self.literals]
            .map(|paths| paths.iter().map(|path| self.follow(path, resolver)).collect::<Vec<_>>());
        let files = self.credentials.iter().zip(&stores).filter(|(_, store)| store.kind == Kind::File);
        let copies: BTreeSet<_> =
            files.flat_map(|(path, store)| [path, &store.path]).flat_map(|it| copies_of(it)).collect();
        stores.extend(copies.iter().map(|copy| resolver.resolve(copy)));
        let targets = lock(&self.link_targets);
        let others = targets.iter().filter(|path| stores.iter().all(|store| store.path != **path));
        named.extend(others.map(|path| resolver.resolve(path)));
        (stores, named)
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

/// The names under which editors and programs keep the content of `file` beside it.
fn copies_of(file: &Path) -> impl Iterator<Item = PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let dot = if name.starts_with('.') { "" } else { "." };
    let endings = ["~", ".bak", ".backup", ".old", ".orig", ".save", ".tmp"].map(|ending| format!("{name}{ending}"));
    let others = [format!("{dot}{name}.swp"), format!("{dot}{name}.swo"), format!(".{name}.un~"), format!("#{name}#")];
    endings.into_iter().chain(others).map(|copy| file.with_file_name(copy))
}

/// Where the server's variables put the [`MOVABLE`] paths. `KUBECONFIG` holds a list.
fn moves() -> Vec<(&'static str, PathBuf)> {
    let mut moves = Vec::new();
    for (usual, variable) in MOVABLE {
        let value = env::var_os(variable).unwrap_or_default();
        moves.extend(env::split_paths(&value).filter(|path| path.is_absolute()).map(|path| (usual, path)));
    }
    moves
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
