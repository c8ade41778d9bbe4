//! Says what the sandboxes of a server hold, and what they do not stop on this host.

use super::place::Resolver;
use super::{Guard, GuardSpec, Sandbox, Workdir, baseline, git};
use crate::config::paths::holds;
use crate::config::store::Stamp;
use crate::sys::lock;
use crate::sys::spawn::inside::SocketFence;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// How many hidden files Git tracks in a workdir, and what that was worked out from.
struct Tracked {
    index: Stamp,
    hiding: GuardSpec,
    count: usize,
}

impl Sandbox {
    /// What every sandbox holds and lacks, as fields for the `workdirs` tool. Variables come without their values.
    pub fn describe(&self) -> Map<String, Value> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut mounts: Vec<_> = self.trusted.mounts.iter().collect();
        mounts.sort_by_key(|mount| &mount.setting.key);
        let mounts: Vec<_> =
            mounts.iter().map(|mount| json!([mount.setting.key, mount.mode(), text(&mount.path)])).collect();
        let settings = baseline::system_settings(&mut Resolver::default());
        let system = baseline::system().iter().chain(&settings);
        let runtime: Vec<_> =
            system.map(|place| text(place.links.first().map_or(&place.path, |(link, _)| link))).collect();
        let variables: Vec<_> = self.trusted.environment.keys().map(|name| name.to_string_lossy()).collect();
        let fields = [
            ("mounts", json!(mounts)),
            ("runtime_paths", json!(runtime)),
            ("environment", json!(variables)),
            ("hidden", json!(self.hidden.labels)),
            ("sandbox_limits", json!(self.gaps())),
            ("limits", self.limits.describe(self.is_isolated().then(|| self.launcher.abilities()))),
        ];
        fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// What the sandbox does not stop on this host.
    fn gaps(&self) -> Vec<String> {
        if !self.is_isolated() {
            return vec!["There is no sandbox: commands can reach everything, hidden files included.".into()];
        }
        let (fence, abilities) = (SocketFence::available(), self.launcher.abilities());
        let limits = [
            (fence.paths, "Commands can connect to Unix sockets in the directories that they can read."),
            (fence.abstract_names, "With the grant network, commands can connect to abstract Unix sockets."),
            (abilities.fresh_proc, "Commands have no /proc, unless they have the grant host-proc."),
            (abilities.forbid_namespaces, "Commands can create user namespaces."),
        ];
        let limits = limits.into_iter().filter(|(is_closed, _)| !is_closed).map(|(_, limit)| limit.to_owned());
        limits.chain(self.tracked_secrets()).collect()
    }

    fn tracked_secrets(&self) -> Vec<String> {
        let hiding = self.hiding([].iter());
        let warn = |workdir: &Workdir| {
            let count = count_tracked(&workdir.resolved, hiding.clone()).filter(|count| *count > 0)?;
            let place = workdir.typed.display();
            Some(format!(
                "Hidden but tracked by Git in {place}: {count}. History shows these files, and `git add -A` fails."
            ))
        };
        self.workdirs.iter().filter_map(warn).collect()
    }
}

/// An index may name 100,000 files, so it is read only if something at `top` can be hidden, and once for each state.
fn count_tracked(top: &Path, mut hiding: GuardSpec) -> Option<usize> {
    static KNOWN: Mutex<BTreeMap<PathBuf, Tracked>> = Mutex::new(BTreeMap::new());
    hiding.hidden.retain(|path: &OsString| holds(path, top) || holds(top.as_os_str(), path.as_ref()));
    if hiding.hidden.is_empty() && hiding.hidden_globs.is_empty() {
        return None;
    }
    let index = Stamp::of(&git::index_of(top))?;
    if let Some(known) = lock(&KNOWN).get(top).filter(|known| known.index == index && known.hiding == hiding) {
        return Some(known.count);
    }
    let (has_settled, guard) = (index.has_settled(), Guard::new(hiding.clone()).ok()?);
    let count = git::count_tracked(top, &|path| guard.hides(path));
    if has_settled {
        lock(&KNOWN).insert(top.into(), Tracked { index, hiding, count });
    }
    Some(count)
}
