//! Names what is hidden without any setting: the user's credential stores, and our own configuration and state.
//!
//! Invariant: a store counts in its usual place and wherever a variable of the server moves it.

use super::copies;
use super::place::{Kind, Place};
use super::tree::{Tree, Verdict};
use crate::config::{Dirs, Settings};
use crate::sys::lock;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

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

/// The credential stores whose labels the settings leave alone.
pub struct Stores {
    pub paths: Vec<PathBuf>,
    home: PathBuf,
    /// The copies of stores that lie directly in the home directory.
    copies_at_home: Mutex<Tree>,
}

impl Stores {
    /// The stores, and each label with its paths for display.
    pub fn new(settings: &Settings, home: &Path) -> (Self, BTreeMap<String, String>) {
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
        (Self { paths: credentials, home: home.into(), copies_at_home: Mutex::default() }, labels)
    }

    /// The backups and swap files of the stores, which lead to `places`. Those of a file need not exist yet.
    pub fn copies(&self, places: &[Place]) -> BTreeSet<PathBuf> {
        let files = self.paths.iter().zip(places).filter(|(_, place)| place.kind == Kind::File);
        let of_files = files.flat_map(|(path, place)| [path, &place.path]).flat_map(|file| copies::of(file));
        // Such as `.ssh.old`, or a `.netrc.bak` that has no original any more.
        let at_home = self.paths.iter().filter(|path| path.parent() == Some(&self.home));
        let names = LazyCell::new(|| BTreeSet::from_iter(at_home.flat_map(|path| copies::of(path))));
        let judge = |path: &Path| if names.contains(path) { Verdict::Take } else { Verdict::Skip };
        // The slash makes it follow a home directory that is a link.
        let found = lock(&self.copies_at_home).search(&self.home.join(""), &judge);
        of_files.chain(found.into_iter().filter(|path| *path != self.home)).collect()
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

/// Our configuration and state, with the files that the configuration links to. A server that its client starts
/// without the XDG variables uses the usual directories, so those count too.
pub fn own_paths(dirs: &Dirs) -> Vec<PathBuf> {
    let usual = Some(Dirs::below(&dirs.home)).filter(|usual| usual != dirs);
    let paths_of = |own: &Dirs| [own.config.clone(), own.state.clone()].into_iter().chain(links_in(&own.config, 2));
    [dirs].into_iter().chain(&usual).flat_map(paths_of).collect()
}

/// The symbolic links in the top `depth` levels of a directory, as a dotfile manager leaves them.
fn links_in(directory: &Path, depth: usize) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        links.extend(kind.is_symlink().then(|| entry.path()));
        if depth > 1 && !kind.is_file() {
            links.extend(links_in(&entry.path(), depth - 1));
        }
    }
    links
}
