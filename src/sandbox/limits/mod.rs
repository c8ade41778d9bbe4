//! The settings `limit.*`: how much memory, how many processes and how much private disk space a command may take.
//!
//! Invariant: what [`Limits::describe`] says is what [`Limits::order`] asks for, on this very host.

mod meter;

pub use meter::Meter;

use super::launch::Abilities;
use super::plan::Overlay;
use crate::config::{Setting, Settings};
use crate::error::Result;
use crate::text::names;
use nix::unistd::getuid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

const MIB: u64 = 1 << 20;
const USUAL_PROCESSES: u64 = 8192;
const USUAL_STAGE: u64 = 10 << 30;

/// Something that a command can use too much of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    /// Bytes, of all its processes and private directories together.
    Memory,
    /// Processes and threads.
    Processes,
    /// Bytes in one private directory.
    Tmp,
    /// Bytes on the disk that holds its overlay. Staging needs no write grant, so it must not fill that disk.
    Stage,
}

impl Resource {
    pub(super) const ALL: [Self; 4] = [Self::Memory, Self::Processes, Self::Tmp, Self::Stage];

    fn name(self) -> &'static str {
        ["memory", "processes", "tmp", "stage"][self as usize]
    }
}

/// The settings, by [`Resource`]. The outer `None` stands for the default, and the inner one for no limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits([Option<Option<u64>>; 4]);

/// What a sandbox's first process is to enforce.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Quota {
    memory: Option<u64>,
    processes: Option<u64>,
    pub tmp: Option<u64>,
    /// Whether `/proc` shows it its descendants.
    can_measure: bool,
    /// Whether `RLIMIT_NPROC` counts just this sandbox.
    counts_apart: bool,
    /// The private directories, which are kept in memory.
    scratch: Vec<OsString>,
    /// Where its overlay is mounted, and how much it may write there.
    stage: Option<(OsString, u64)>,
}

impl Limits {
    /// Checks the settings.
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut limits = Self::default();
        for (name, setting) in settings.family("limit").filter(|(_, setting)| !setting.value.is_empty()) {
            let resource = Resource::ALL.into_iter().find(|resource| resource.name().eq_ignore_ascii_case(name));
            let advice = || names::suggest(name, Resource::ALL.map(Resource::name));
            let resource = resource.ok_or_else(|| setting.invalid(format!("there is no such limit; {}", advice())))?;
            limits.0[resource as usize] = Some(amount(resource, setting)?);
        }
        Ok(limits)
    }

    fn get(&self, resource: Resource) -> Option<u64> {
        static QUARTER: LazyLock<Option<u64>> =
            LazyLock::new(|| nix::sys::sysinfo::sysinfo().ok().map(|host| host.ram_total() / 4 / MIB * MIB));
        self.0[resource as usize].unwrap_or_else(|| match resource {
            Resource::Memory => QUARTER.map(|quarter| 3 * quarter),
            Resource::Processes => Some(USUAL_PROCESSES),
            Resource::Tmp => *QUARTER,
            Resource::Stage => Some(USUAL_STAGE),
        })
    }

    /// The quota of a command with these private directories. `host` is nothing without bubblewrap.
    pub fn order<'a>(&self, host: Option<Abilities>, scratch: impl Iterator<Item = &'a Path>) -> Quota {
        static LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        // Earlier kernels count all of the user's processes, wherever they run.
        static COUNTS_APART: LazyLock<bool> = LazyLock::new(|| {
            let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
            release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge([5, 14])
        });
        Quota {
            memory: self.get(Resource::Memory),
            processes: self.get(Resource::Processes),
            tmp: self.get(Resource::Tmp).filter(|_| host.is_some()),
            can_measure: *LISTS_CHILDREN && host.is_none_or(|host| host.fresh_proc),
            counts_apart: host.is_some() && *COUNTS_APART && !getuid().is_root(),
            scratch: scratch.filter(|_| host.is_some()).map(Into::into).collect(),
            stage: None,
        }
    }

    /// The same quota, for a command that has `overlay` mounted at `top`.
    pub fn staging(&self, quota: Quota, top: &Path, overlay: &Overlay) -> Quota {
        let is_usual = self.0[Resource::Stage as usize].is_none();
        let half_of_free = meter::free_bytes(overlay.upper.as_os_str()).filter(|_| is_usual).map(|free| free / 2);
        let most = self.get(Resource::Stage).map(|most| most.min(half_of_free.unwrap_or(most)));
        Quota { stage: most.map(|most| (top.into(), most)), ..quota }
    }

    /// Each limit and how far this host enforces it, for the `workdirs` tool.
    pub fn describe(&self, host: Option<Abilities>) -> Value {
        const MEASURED: &str = "measured up to ten times a second; a command above it is killed";
        let Quota { can_measure, counts_apart, .. } = self.order(host, [].into_iter());
        let enforced = |resource| match resource {
            Resource::Memory if can_measure => format!("for the whole command, {MEASURED}"),
            Resource::Memory => "only for each process's own data, by the kernel".into(),
            Resource::Processes if counts_apart => "by the kernel, threads included".into(),
            Resource::Processes if can_measure => format!("threads included, {MEASURED}"),
            Resource::Tmp if host.is_some_and(|host| host.sized_tmp) => {
                format!("by the kernel for each private directory; /dev/shm is {MEASURED}")
            }
            Resource::Tmp if host.is_some() => format!("for each private directory, {MEASURED}"),
            Resource::Stage if host.is_some() => format!("by the fall in free disk space, {MEASURED}"),
            Resource::Processes | Resource::Tmp | Resource::Stage => "not at all".into(),
        };
        let entry = |resource: Resource| {
            let how = self.get(resource).map(|_| enforced(resource));
            (resource.name().to_owned(), json!({"limit": self.shown(resource), "enforced": how}))
        };
        Value::Object(Resource::ALL.into_iter().map(entry).collect())
    }

    /// The setting as it is in force, such as `limit.tmp = 512M`.
    pub fn setting(&self, resource: Resource) -> String {
        format!("limit.{} = {}", resource.name(), self.shown(resource))
    }

    fn shown(&self, resource: Resource) -> String {
        match (resource, self.get(resource)) {
            (_, None) => "none".into(),
            (Resource::Stage, _) if self.0[resource as usize].is_none() => {
                format!("{}G, or half of the free space", USUAL_STAGE >> 30)
            }
            (Resource::Processes, Some(count)) => count.to_string(),
            (_, Some(bytes)) if bytes % (1024 * MIB) == 0 => format!("{}G", bytes / (1024 * MIB)),
            (_, Some(bytes)) => format!("{}M", bytes / MIB),
        }
    }
}

fn amount(resource: Resource, setting: &Setting) -> Result<Option<u64>> {
    let text = setting.value.to_ascii_lowercase();
    let (found, wanted) = match resource {
        _ if text == "none" => return Ok(None),
        Resource::Processes => (text.parse::<u32>().ok().map(u64::from), "a whole number above 0"),
        _ => (bytes(&text), "a size of 1M or more, such as 512M or 1.5G"),
    };
    found.filter(|amount| *amount > 0).map(Some).ok_or_else(|| setting.invalid(format!("give {wanted}, or none")))
}

/// Rounds down to whole MiB, which are whole pages too.
fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim_start();
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    let bytes = number.parse::<f64>().ok()? * (1u64 << (10 * power)) as f64;
    (bytes < (1u64 << 60) as f64).then_some(bytes as u64 / MIB * MIB)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["1536m", "1.5g", "1.5 gib", "1536mb", "1572864k", "1610612736"] {
            assert_eq!(bytes(text), Some(1536 * MIB), "{text}");
        }
        for text in ["", "g", "-1g", "1,5g", "1e9", "50%", "9999999t"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }
}
