//! The tool `workdirs`: what this server offers, and under which rules.

use serde_json::{Map, Value, json};

use super::requests::is_write;
use super::workdirs::Configured;
use super::{Fs, commands};
use crate::error::Result;
use crate::policy::vocabulary::FS;
use crate::protocol::Output;
use crate::server::{Call, Hints, Run, tool};

tool! {
    /// Show the workdirs with their IDs, the sandbox grants, mounts and hidden files. Needs no permission.
    "workdirs" (Hints::READS) => pub struct Overview {}
}

impl Run<Fs> for Overview {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let by_id = |value: &dyn Fn(&Configured) -> Option<Value>| -> Map<String, Value> {
            fs.workdirs.all.iter().filter_map(|it| Some((it.id.to_string(), value(it)?))).collect()
        };
        let checkouts = fs.workdirs.all.iter().filter_map(|it| {
            Some((it.argument.clone(), json!(commands::backends_in(&it.workdir.as_ref().ok()?.resolved))))
        });
        let grants = FS.listed_grants().filter(|grant| !(fs.read_only && is_write(grant.name)));
        let grants = grants.map(|grant| (grant.name, grant.description));
        let mut overview = json!({
            "workdirs": by_id(&|it| Some(json!(it.argument))),
            "resolved_workdirs": by_id(&|it| Some(json!(it.workdir.as_ref().ok()?.resolved.to_string_lossy()))),
            "unavailable_workdirs": by_id(&|it| Some(json!(it.workdir.as_ref().err()?.message()))),
            "workdir_vcs": checkouts.collect::<Map<_, _>>(),
            "vcs_backends": fs.sandbox.installed_clients(),
            "sandbox": if fs.sandbox.is_isolated() { "bubblewrap" } else { "UNSANDBOXED" },
            "sandbox_grants": grants.map(|(name, description)| (name.into(), json!(description))).collect::<Map<_, _>>(),
            "read_only": fs.read_only,
            "umask": umask(),
            "host": null,
            "rsh": null,
            "rules_file": call.server.policy.file().to_string_lossy(),
            "ask": call.server.asking.describe(),
        });
        overview.as_object_mut().expect("built above").extend(fs.sandbox.describe());
        Ok(Output::object(&overview))
    }
}

/// The system call could only read it by changing it, under the feet of other threads.
fn umask() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("Umask:"))?.trim().into())
}
