//! The workdir IDs that all of a user's servers share, in fs-workdir-ids.json.
//!
//! Invariant: a path keeps its ID while it is in use, and a running server's IDs never change.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::thread;
use std::time::Duration;

use crate::config::store::{self, Durability};
use crate::error::{Context, Result};
use crate::server::Startup;
use crate::sys::{clock, threads};

const DAY: u64 = 24 * 60 * 60;
const LIFETIME: u64 = 7 * DAY;
const REFRESH_PERIOD: Duration = Duration::from_secs(LIFETIME * 3 / 4);

/// Each ID's path and the Unix second of its last use.
type Entries = BTreeMap<NonZeroU64, (String, u64)>;

/// One server's entries.
pub struct Claim {
    file: PathBuf,
    own: Vec<(NonZeroU64, String)>,
    refreshing: Once,
}

impl Claim {
    /// The ID of each path, in their order.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.own.iter().map(|(id, _)| id.get())
    }

    /// Refreshes the entries from now on. This takes a thread, which the first answers should not wait for.
    pub fn keep_alive(&self) {
        self.refreshing.call_once(|| {
            let (file, own) = (self.file.clone(), self.own.clone());
            let refresh_forever = move || {
                loop {
                    thread::sleep(REFRESH_PERIOD);
                    update(&file, |entries| refresh(entries, &own, clock::now().as_secs())).ok();
                }
            };
            // Without the thread, the entries only expire for other servers.
            threads::spawn("workdir-ids", refresh_forever).ok();
        });
    }
}

/// Gets an ID for each of `paths`. If they cannot be saved, they hold for this process alone.
pub fn claim(startup: &Startup, paths: Vec<String>) -> Result<Claim> {
    let file = startup.dirs.config.join("fs-workdir-ids.json");
    let now = clock::now().as_secs();
    let mut entries = parse(&store::read(&file)?, &file)?;
    // An entry from today outlasts the first refresh, so most starts need not write.
    let is_fresh = |path| entries.values().any(|(known, used)| known == path && used.abs_diff(now) < DAY);
    let are_fresh = paths.iter().all(is_fresh) && entries.values().all(|(_, used)| is_live(*used, now));
    let mut ids = assign(&mut entries, &paths, now);
    let saved = if are_fresh { Ok(()) } else { update(&file, |entries| ids = assign(entries, &paths, now)) };
    if let Err(fault) = saved {
        startup.warn(&format!("{fault}; workdir IDs may differ at the next start"));
    }
    Ok(Claim { file, own: ids.into_iter().zip(paths).collect(), refreshing: Once::new() })
}

fn update(file: &Path, change: impl FnOnce(&mut Entries)) -> Result<()> {
    store::update_with(file, Durability::Cached, |text| {
        let mut entries = parse(text, file)?;
        change(&mut entries);
        Ok(serde_json::to_string_pretty(&entries).expect("plain data") + "\n")
    })
}

fn parse(text: &str, file: &Path) -> Result<Entries> {
    match text.trim_start_matches('\u{FEFF}').trim() {
        "" => Ok(Entries::new()),
        json => serde_json::from_str(json).context(|| format!("{} is damaged; mend or delete it", file.display())),
    }
}

fn is_live(used: u64, now: u64) -> bool {
    now.saturating_sub(used) < LIFETIME
}

fn assign(entries: &mut Entries, paths: &[String], now: u64) -> Vec<NonZeroU64> {
    entries.retain(|_, (path, used)| is_live(*used, now) || paths.contains(path));
    let assign_one = |path: &String| {
        let known = entries.iter().find(|(_, (known, _))| known == path).map(|(id, _)| *id);
        let free = || (1..).filter_map(NonZeroU64::new).find(|id| !entries.contains_key(id));
        let id = known.or_else(free).expect("there are more numbers than entries");
        entries.insert(id, (path.clone(), now));
        id
    };
    paths.iter().map(assign_one).collect()
}

fn refresh(entries: &mut Entries, own: &[(NonZeroU64, String)], now: u64) {
    for (id, path) in own {
        let (holder, used) = entries.entry(*id).or_insert_with(|| (path.clone(), now));
        if holder == path {
            *used = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_restores_lost_entries_and_leaves_those_of_others() {
        let mut entries = parse(r#"{"1": ["/a", 5], "2": ["/other", 5]}"#, Path::new("f")).unwrap();
        let own = [(1, "/a"), (2, "/b"), (3, "/c")].map(|(id, path)| (NonZeroU64::new(id).unwrap(), path.into()));
        refresh(&mut entries, &own, 9);
        assert_eq!(serde_json::to_string(&entries).unwrap(), r#"{"1":["/a",9],"2":["/other",5],"3":["/c",9]}"#);
    }
}
