//! Remembers a stdio child's lists between runs, so that listing does not start it.
//!
//! Invariant: the cache only lists. A call goes by what the running child says, and a fault here costs a start.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::Kind;
use crate::client::stdio::Launch;
use crate::config::Dirs;
use crate::config::store::{self, Durability};
use crate::text::hex;

const VERSION: u32 = 1;
/// An older list is still shown, while the child is started and asked.
const TRUSTED_AGE: Duration = Duration::from_secs(24 * 3600);
const KEPT_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// The files of one command.
pub struct Cache(PathBuf);

impl Cache {
    /// Another command, place or version of a file that the command names gets another cache.
    pub fn of(launch: &Launch, dirs: &Dirs) -> Self {
        let start = launch.workdir.clone().or_else(|| env::current_dir().ok()).unwrap_or_default();
        let search_path = env::var_os("PATH").unwrap_or_default();
        let argv: Vec<_> = launch.argv.iter().map(|word| word.to_string_lossy()).collect();
        let shell_words = argv.iter().flat_map(|word| word.split([' ', '\'', '"']));
        let words = argv
            .iter()
            .map(|word| &**word)
            .chain(shell_words)
            .filter(|word| !word.is_empty() && !word.starts_with('-'));
        let version = |word: &str| {
            let places = [start.clone()].into_iter().chain(env::split_paths(&search_path));
            let file =
                places.filter_map(|place| fs::metadata(place.join(OsStr::new(word))).ok()).find(|it| it.is_file())?;
            Some((file.len(), file.mtime(), file.mtime_nsec()))
        };
        let versions: Vec<_> = words.take(32).map(version).collect();
        let grants = launch.confinement.as_ref().map(|confinement| confinement.grants.to_string());
        let identity = format!("{:?}", (&launch.argv, &launch.environment, &start, grants, versions));
        Self(dirs.state.join("broker").join(hex(&Sha256::digest(identity)[..16])))
    }

    fn file(&self, kind: Kind) -> PathBuf {
        self.0.with_extension(format!("{}.json", kind.member()))
    }

    /// The entries, and whether they are recent.
    pub fn load(&self, kind: Kind) -> Option<(Vec<String>, bool)> {
        #[derive(Deserialize)]
        struct Saved<'a> {
            version: u32,
            #[serde(borrow)]
            entries: Vec<&'a RawValue>,
        }
        let text = store::read(&self.file(kind)).ok()?;
        let saved = serde_json::from_str::<Saved>(&text).ok().filter(|saved| saved.version == VERSION)?;
        let entries = saved.entries.into_iter().map(|entry| entry.get().into()).collect();
        Some((entries, !is_older(&self.file(kind), TRUSTED_AGE)))
    }

    /// Resources come and go by themselves, so only their absence is remembered.
    pub fn save(&self, kind: Kind, entries: &[String]) {
        let file = self.file(kind);
        if kind == Kind::Resources && !entries.is_empty() {
            return drop(fs::remove_file(file));
        }
        if !file.exists() {
            let others = file.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
            others
                .filter(|other| is_older(&other.path(), KEPT_AGE))
                .for_each(|other| drop(fs::remove_file(other.path())));
        }
        let text = format!("{{\"version\":{VERSION},\"entries\":[{}]}}\n", entries.join(","));
        if store::update_with(&file, Durability::Cached, |_| Ok(text)).is_ok() {
            fs::File::open(&file).and_then(|file| file.set_modified(std::time::SystemTime::now())).ok();
        }
    }
}

fn is_older(file: &Path, age: Duration) -> bool {
    fs::metadata(file).and_then(|facts| facts.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|it| it > age))
}
