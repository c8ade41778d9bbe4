//! Starts the file worker for a permit, and stands for it while it runs.
//!
//! Invariant: the permit's grants and the trusted settings alone decide what it can reach.

use super::access::Access;
use super::confined::Confined;
use super::init::Order;
use super::launch::{Network, Start};
use super::place::{Identity, identity};
use super::survey::{ForWorker, Survey};
use super::{GuardSpec, Sandbox, Workdir};
use crate::error::{Error, Result};
use crate::policy::Permit;
use crate::sys::cancel::Cancel;
use std::fs;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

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
            let ForWorker { plan, guard, depends_on } = Survey::new(self, permit, workdir, access)?.for_worker()?;
            let mounted = depends_on.into_iter().map(|path| (identify(&path), path)).collect();
            let order = Order { cwd: workdir.resolved.clone().into(), ..Order::default() };
            Ok((Start { plan, order, network: Network::Own }, (guard, mounted)))
        };
        let (confined, (guard, mounted)) = self.launcher.start(prepare, &[stdin, stdout], &Cancel::default())?;
        Ok(Worker { guard, confined, mounted })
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
}

impl Worker {
    /// Whether something that it mounts has been replaced, or has appeared. This takes one system call for each.
    pub fn is_stale(&self) -> bool {
        self.mounted.iter().any(|(known, path)| identify(path) != *known)
    }

    /// Why it ended, once its streams have closed.
    pub fn failure(&self) -> Error {
        error!("the file worker ended: {}", self.confined.last_words())
    }
}
