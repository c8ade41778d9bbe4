//! Checks who can read and change our configuration and state.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{AccessFlags, Gid, Group, Uid, User, access};

use super::report::Report;
use crate::config::{Dirs, ini, paths, store};
use crate::programs::admin::host::listing;
use crate::text::escape;

const READ: u32 = 0o444;
const WRITE: u32 = 0o222;

/// The folders of the configuration that hold passwords and tokens.
const PRIVATE_FOLDERS: [&str; 2] = ["imap", "logins"];
/// The families of settings that do.
const PRIVATE_KEYS: [&str; 4] = ["secret", "tokens", "bearer", "header"];

pub fn check(report: &Report, dirs: &Dirs) {
    let global_ini = dirs.global_ini();
    let mut private: Vec<_> = PRIVATE_FOLDERS.iter().flat_map(|folder| listing(&dirs.config.join(folder))).collect();
    private.extend([dirs.state.clone()].into_iter().chain(holds_secrets(&global_ini).then(|| global_ini.clone())));
    let folders = [dirs.config.clone(), dirs.config.join("rules"), dirs.config.join("pins")];
    let deciding = folders.iter().flat_map(|folder| listing(folder)).chain([dirs.config.clone()]);
    let mut faults: Vec<_> = private.iter().filter_map(|path| exposure(path)).collect();
    for path in deciding.filter(|path| !private.contains(path) && is_open(path, WRITE)) {
        faults.push(format!(
            "other accounts can change {}, and so what is allowed; run chmod go-w {}",
            path.display(),
            word(&path)
        ));
    }
    faults.extend(
        obstacle(&dirs.state).map(|why| format!("{why}, so no change can be recorded or made; mend its owner or mode")),
    );
    let topic = report.about("modes");
    faults.iter().for_each(|fault| topic.fault(fault));
    // A configuration that is managed elsewhere may be read-only on purpose.
    match [&global_ini, &folders[1]].into_iter().find_map(|path| obstacle(path)) {
        Some(why) => topic.note(format!("{why}, so no secret or rule can be saved; mend its owner or mode")),
        None if faults.is_empty() => topic.ok(format!("{} and {}", dirs.config.display(), dirs.state.display())),
        None => {}
    }
}

/// The fault and its fix, if other accounts can get at something private.
pub fn exposure(path: &Path) -> Option<String> {
    let mode = if path.is_dir() { 700 } else { 600 };
    is_open(path, READ | WRITE)
        .then(|| format!("other accounts can open {}; run chmod {mode} {}", path.display(), word(path)))
}

fn word(path: &Path) -> String {
    escape::shell_word(&path.to_string_lossy())
}

fn holds_secrets(file: &Path) -> bool {
    let text = store::read(file).unwrap_or_default();
    let is_private = |entry: &ini::Entry| PRIVATE_KEYS.iter().any(|key| entry.key.to_lowercase().starts_with(key));
    ini::parse(&text, file).map_or(true, |all| all.iter().flat_map(|section| &section.entries).any(is_private))
}

/// Whether another account has one of these rights, and can get there.
fn is_open(path: &Path, rights: u32) -> bool {
    let path = paths::resolve(path);
    let Ok(own) = fs::metadata(&path) else { return false };
    let lets_in =
        |class: u32| path.ancestors().skip(1).all(|dir| fs::metadata(dir).is_ok_and(|it| it.mode() & class != 0));
    (own.mode() & rights & 0o007 != 0 && lets_in(0o001))
        || (own.mode() & rights & 0o070 != 0 && lets_in(0o011) && !is_personal(Gid::from_raw(own.gid())))
}

/// Many systems give each user a group of their own, and a umask that lets it write.
fn is_personal(group: Gid) -> bool {
    let (user, group) = (User::from_uid(Uid::current()).ok().flatten(), Group::from_gid(group).ok().flatten());
    user.zip(group).is_some_and(|(user, group)| user.name == group.name && group.mem.iter().all(|it| *it == user.name))
}

/// Why `path` can be neither changed nor made.
fn obstacle(path: &Path) -> Option<String> {
    let nearest = path.ancestors().find(|part| part.exists())?;
    match nearest != path && !nearest.is_dir() {
        true => Some(format!("{} is no directory", nearest.display())),
        false => {
            access(nearest, AccessFlags::W_OK).is_err().then(|| format!("you cannot write to {}", nearest.display()))
        }
    }
}
