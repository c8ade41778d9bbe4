//! The workdir IDs that all of a user's servers share, in fs-workdir-ids.json.
//!
//! Invariant: a path keeps its ID while it is in use, and a running server's IDs never change.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::config::store::{self, Durability};
use crate::error::{Context, Result};
use crate::sys::clock;

const DAY: u64 = 24 * 60 * 60;
const LIFETIME: u64 = 7 * DAY;
const REFRESH_PERIOD: Duration = Duration::from_secs(LIFETIME * 3 / 4);

/// Each ID's path and the Unix second of its last use.
type Entries = BTreeMap<NonZeroU64, (String, u64)>;

/// The ID of each of `paths`, and why they could not be saved, if so. They are kept alive from now on.
pub fn claim(file: PathBuf, paths: Vec<String>) -> Result<(Vec<u64>, Result<()>)> {
    let now = clock::now().as_secs();
    let mut entries = parse(&store::read(&file)?, &file)?;
    // An entry from today outlasts the first refresh, so most starts need not write.
    let is_fresh = |path| entries.values().any(|(known, used)| known == path && used.abs_diff(now) < DAY);
    let are_fresh = paths.iter().all(is_fresh) && entries.values().all(|(_, used)| is_live(*used, now));
    let mut ids = assign(&mut entries, &paths, now);
    let saved = if are_fresh { Ok(()) } else { update(&file, |entries| ids = assign(entries, &paths, now)) };
    let own: Vec<_> = ids.iter().copied().zip(paths).collect();
    let keep_alive = move || {
        loop {
            thread::sleep(REFRESH_PERIOD);
            update(&file, |entries| refresh(entries, &own, clock::now().as_secs())).ok();
        }
    };
    thread::Builder::new().name("workdir-ids".into()).spawn(keep_alive).context(|| "cannot start a thread")?;
    Ok((ids.iter().map(|id| id.get()).collect(), saved))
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
