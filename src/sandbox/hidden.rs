//! Reads the `hide.*` patterns and finds what they name.
//!
//! Invariant: file tools and commands judge by the same patterns, and a match covers all that lies below it.

use super::Workdir;
use super::place::{Kind, Place, Resolver};
use super::tree::{Tree, Verdict};
use crate::config::{Setting, Settings};
use crate::error::{Context, Result};
use crate::sys::lock;
use crate::text::glob;
use globset::{Glob, GlobMatcher};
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
    credentials: Vec<PathBuf>,
    literals: Vec<PathBuf>,
    searches: Vec<Search>,
    /// Where hidden links have led. A command can remove a link, which must not uncover its target.
    link_targets: Mutex<BTreeSet<PathBuf>>,
}

/// A pattern with wildcards, below a directory without any.
struct Search {
    base: PathBuf,
    pattern: String,
    /// The directory that was searched last, the whole pattern for it, and what was there.
    state: Mutex<Option<(PathBuf, GlobMatcher, Tree)>>,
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
        let mut hidden =
            Self { labels, credentials, literals: Vec::new(), searches: Vec::new(), link_targets: Mutex::default() };
        for (label, setting) in settings.family("hide").filter(|(_, setting)| !setting.value.is_empty()) {
            hidden.labels.insert(label.into(), setting.value.clone());
            hidden.add(setting, home, workdirs)?;
        }
        Ok(hidden)
    }

    fn add(&mut self, setting: &Setting, home: &Path, workdirs: &[Workdir]) -> Result<()> {
        let pattern = setting.value.trim_end_matches('/');
        let in_workdirs = || workdirs.iter().map(|workdir| workdir.resolved.as_path()).collect();
        let (bases, pattern): (Vec<&Path>, String) = match pattern.split_once('/') {
            Some(("~", rest)) => (vec![home], rest.into()),
            Some(("", rest)) => (vec![Path::new("/")], rest.into()),
            Some(_) => (in_workdirs(), pattern.into()),
            None if matches!(pattern, "" | "~" | "." | "..") => return Err(setting.invalid("name something narrower")),
            None => (in_workdirs(), format!("**/{pattern}")),
        };
        compile(&pattern).map_err(|why| setting.invalid(why))?;
        let split = pattern.find(['*', '?', '[', '{', '\\']).map(|at| pattern[..at].rfind('/').map_or(0, |up| up + 1));
        for base in bases {
            match split.map(|at| pattern.split_at(at)) {
                Some((start, rest)) => {
                    self.searches.push(Search {
                        base: base.join(start),
                        pattern: rest.into(),
                        state: Mutex::default(),
                    });
                }
                None => self.literals.push(base.join(&pattern)),
            }
        }
        Ok(())
    }

    /// The credential stores; and what the user names outright, with what hidden links have led to.
    pub fn places(&self, resolver: &mut Resolver) -> (Vec<Place>, Vec<Place>) {
        let [stores, mut named] = [&self.credentials, &self.literals]
            .map(|paths| paths.iter().map(|path| self.follow(path, resolver)).collect::<Vec<_>>());
        let targets = lock(&self.link_targets);
        let others = targets.iter().filter(|path| stores.iter().all(|store| store.path != **path));
        named.extend(others.map(|path| resolver.resolve(path)));
        (stores, named)
    }

    /// The patterns with wildcards, made absolute.
    pub fn globs(&self) -> Vec<String> {
        let mut resolver = Resolver::default();
        self.searches.iter().map(|search| search.glob(&resolver.resolve(&search.base).path)).collect()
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
    fn glob(&self, base: &Path) -> String {
        format!("{}/{}", glob::quote(base.to_string_lossy().trim_end_matches('/')), self.pattern)
    }

    fn run(&self, base: &Path) -> Result<Vec<PathBuf>> {
        let mut state = lock(&self.state);
        let (_, matcher, tree) = match &mut *state {
            Some(known) if known.0 == base => known,
            other => other.insert((base.into(), compile(&self.glob(base))?.compile_matcher(), Tree::default())),
        };
        let depth = (!self.pattern.contains("**")).then(|| base.join(&self.pattern).components().count());
        let judge = |path: &Path| match () {
            () if matcher.is_match(path) => Verdict::Take,
            () if depth.is_some_and(|depth| path.components().count() >= depth) => Verdict::Skip,
            () => Verdict::Enter,
        };
        Ok(tree.search(base, &judge))
    }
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
