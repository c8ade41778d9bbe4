//! Starts the file worker for a permit, and stands for it while it runs.
//!
//! Invariant: the permit's grants and the trusted settings alone decide what it can reach.

use super::access::Access;
use super::confined::Confined;
use super::git::UserControls;
use super::init::Order;
use super::launch::{Network, Start};
use super::place::{Identity, identity};
use super::protected::CONFIGURATION_LIFE;
use super::survey::{ForWorker, Survey};
use super::{GuardSpec, Sandbox, Workdir};
use crate::error::{Error, Result};
use crate::policy::Permit;
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use std::fs;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

impl Sandbox {
    /// Starts the file worker with these standard streams, and waits until it runs.
    pub fn start_worker(
        &self,
        permit: &Permit,
        workdir: &Workdir,
        stdin: BorrowedFd<'_>,
        stdout: BorrowedFd<'_>,
    ) -> Result<Worker> {
        let access = Access::new(permit.grants(), self.read_only);
        self.hidden.learn_links(&self.workdirs)?;
        let prepare = |_| {
            let ForWorker { plan, guard, depends_on, writable } =
                Survey::new(self, permit, workdir, access)?.for_worker()?;
            let mounted = depends_on.into_iter().map(|path| (identify(&path), path)).collect();
            let order = Order { cwd: workdir.resolved.clone().into(), ..Order::default() };
            Ok((Start { plan, order, network: Network::Own }, (guard, mounted, writable)))
        };
        let (confined, (guard, mounted, writable)) =
            self.launcher.start(prepare, &[stdin, stdout], &Cancel::default())?;
        Ok(Worker { guard, confined, mounted, writable, home: self.dirs.home.clone(), compared: Instant::now().into() })
    }
}

fn identify(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().as_ref().map(identity)
}

/// A running file worker. Dropping it ends the worker, without waiting.
pub struct Worker {
    /// What the worker must be told before its first operation.
    pub guard: GuardSpec,
    confined: Confined,
    mounted: Vec<(Option<Identity>, PathBuf)>,
    writable: Vec<PathBuf>,
    home: PathBuf,
    /// When its guard was last found to agree with Git's configuration.
    compared: Mutex<Instant>,
}

impl Worker {
    /// Whether something that it mounts has been replaced or has appeared, which takes one system call for each, or
    /// its guard is out of date.
    pub fn is_stale(&self) -> bool {
        self.mounted.iter().any(|(known, path)| identify(path) != *known) || self.has_old_controls()
    }

    fn has_old_controls(&self) -> bool {
        let Some(known) = self.guard.protector.as_ref().and_then(|it| it.user.as_ref()) else { return false };
        let mut compared = lock(&self.compared);
        if compared.elapsed() >= CONFIGURATION_LIFE {
            if UserControls::for_worker(&self.home, &self.writable) != *known {
                return true;
            }
            *compared = Instant::now();
        }
        false
    }

    /// Why it ended, once its streams have closed.
    pub fn failure(&self) -> Error {
        error!("the file worker ended: {}", self.confined.last_words())
    }
}
