//! Starts a command for a permit, and stands for it while it runs.
//!
//! Invariant: the permit's grants and the trusted settings alone decide what it can reach.

use super::access::{Access, Level};
use super::confined::Confined;
use super::hints::Failure;
use super::init::{Ending, Order};
use super::join::Loopback;
use super::launch::{Network, Start};
use super::limits::{Limits, Quota};
use super::plan::{Overlay, Plan};
use super::protected::{Change, Watch};
use super::proxy::{self, Proxy};
use super::survey::{ForCommand, Survey};
use super::trusted::Environment;
use super::{Sandbox, Workdir, git};
use crate::error::{Context, Result};
use crate::policy::{Grants, Permit};
use crate::sys::cancel::Cancel;
use std::env;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;

/// A command to run.
#[derive(Debug, Clone, Default)]
pub struct Invocation {
    /// The program and its arguments. It must not be empty.
    pub argv: Vec<OsString>,
    /// Where it starts, relative to the workdir or absolute.
    pub cwd: PathBuf,
    /// Variables on top of the configured ones.
    pub environment: Vec<(String, String)>,
    /// It only looks: nothing of the host's is writable, and `cwd` may not lead out of the workdir.
    pub inspects: bool,
    /// It can write to the workdir, but its changes go here.
    pub stage: Option<Overlay>,
    /// The network that it shares, in place of one of its own.
    pub joins: Option<Arc<Loopback>>,
    /// Whether the settings `limit.*` hold for it.
    pub is_limited: bool,
}

impl Sandbox {
    /// Starts a command in a new sandbox, with these standard streams.
    pub fn start(
        &self,
        permit: &Permit,
        workdir: &Workdir,
        invocation: &Invocation,
        streams: [BorrowedFd<'_>; 3],
        cancel: &Cancel,
    ) -> Result<Running> {
        if invocation.argv.is_empty() {
            bail!("there is no command to run; name a program");
        }
        let access = Access::new(permit.grants(), self.read_only || invocation.inspects);
        if invocation.stage.is_some() && !(self.is_isolated() && access.workdir == Level::Read) {
            bail!("nothing ran: stage needs bubblewrap and the grant workdir-read, without any write grant");
        }
        let granted: Vec<_> = permit.grants().hosts().filter(|_| access.proxy && self.is_isolated()).collect();
        let prepare = |abilities| {
            let ForCommand { plan, extras, watch } =
                Survey::new(self, permit, workdir, access)?.for_command(abilities, invocation.stage.as_ref())?;
            let provided = if self.is_isolated() { extras.variables } else { host_variables(access) };
            let mut environment: Environment = provided.into_iter().map(|(name, value)| (name.into(), value)).collect();
            environment.extend(self.trusted.environment.clone());
            if !granted.is_empty() {
                environment.retain(|name, _| !name.to_str().is_some_and(proxy::is_variable));
                environment.extend(proxy::companions(&granted).map(|(name, value)| (name.into(), value.into())));
            }
            environment.extend(invocation.environment.iter().map(|(name, value)| (name.into(), value.into())));
            let usual = || self.limits.order(self.is_isolated().then_some(abilities), plan.scratch());
            let order = Order {
                argv: invocation.argv.clone(),
                environment: environment.into_iter().collect(),
                cwd: workdir.resolved.join(&invocation.cwd).into(),
                within: invocation.inspects.then(|| workdir.resolved.clone().into()),
                mounts: Vec::new(),
                sockets: self.is_isolated().then(|| extras.sockets.into_iter().map(Into::into).collect()),
                proxy: !granted.is_empty(),
                quota: match &invocation.stage {
                    _ if !invocation.is_limited => Quota::default(),
                    Some(overlay) => self.limits.staging(usual(), &workdir.resolved, overlay),
                    None => usual(),
                },
            };
            let network = match &invocation.joins {
                _ if access.network => Network::Host,
                Some(loopback) => Network::Joined(Arc::clone(loopback)),
                None => Network::Own,
            };
            Ok((Start { plan: plan.clone(), order, network }, (plan, watch)))
        };
        let (confined, (plan, watch)) = self.launcher.start(prepare, &streams, cancel)?;
        // A wider grant may have opened the workdir.
        let access = Access { workdir: plan.level(&workdir.resolved), staged: invocation.stage.is_some(), ..access };
        let proxy = (!granted.is_empty()).then(|| Proxy::start(confined.proxy_port()?, granted)).transpose();
        Ok(Running {
            proxy: ProxyGuard(proxy.context(|| "the proxy could not start, so the command was killed")?),
            grants: permit.grants().clone(),
            home: self.dirs.home.clone(),
            search_path: self.trusted.search_path().into(),
            unstaged_repository: access.staged.then(|| git::outside_directory(&workdir.resolved)).flatten(),
            limits: self.limits,
            is_isolated: self.is_isolated(),
            access,
            plan,
            watch,
            confined,
        })
    }
}

/// Without isolation, sockets are where the server has them.
fn host_variables(access: Access) -> Vec<(&'static str, OsString)> {
    let names = [("SSH_AUTH_SOCK", access.ssh_agent), ("DISPLAY", access.host_x11), ("XAUTHORITY", access.host_x11)];
    names.into_iter().filter(|(_, granted)| *granted).filter_map(|(name, _)| Some((name, env::var_os(name)?))).collect()
}

/// A running command. Dropping it kills all its processes.
pub struct Running {
    grants: Grants,
    home: PathBuf,
    search_path: OsString,
    unstaged_repository: Option<PathBuf>,
    limits: Limits,
    is_isolated: bool,
    access: Access,
    plan: Plan,
    watch: Option<Watch>,
    confined: Confined,
    proxy: ProxyGuard,
}

/// Closes the proxy with its command.
struct ProxyGuard(Option<Arc<Proxy>>);

impl Drop for ProxyGuard {
    fn drop(&mut self) {
        self.0.iter().for_each(|proxy| proxy.close());
    }
}

impl Running {
    /// Becomes readable when the command and all its processes have ended.
    pub fn ending_fd(&self) -> BorrowedFd<'_> {
        self.confined.ending_fd()
    }

    /// Its proxy, if it was granted single hosts.
    pub fn proxy(&self) -> Option<&Arc<Proxy>> {
        self.proxy.0.as_ref()
    }

    /// Its network, unless that is the host's.
    pub fn loopback(&self) -> Result<Option<Loopback>> {
        let is_private = self.is_isolated && !self.access.network;
        is_private.then(|| self.confined.loopback()).transpose().context(|| "its network cannot be found")
    }

    /// Kills whatever still runs. Returns how the command ended, and what it left that could run outside.
    pub fn end(&mut self) -> (Ending, Vec<Change>) {
        (self.confined.end(), self.watch.take().map(Watch::changes).unwrap_or_default())
    }

    /// Names the limit that it went above, if there is one.
    pub fn explain_excess(&self, ending: Ending) -> Option<String> {
        let setting = self.limits.setting(ending.exceeded?);
        Some(match ending.exit {
            None => format!("The command was killed for going above the owner's setting {setting}."),
            Some(_) => format!("When it ended, the command was above the owner's setting {setting}."),
        })
    }

    /// Says which grant or setting may be missing, given the end of a failed command's output.
    pub fn hint(&self, output: &str) -> Option<String> {
        let failure = Failure {
            grants: &self.grants,
            access: self.access,
            limits: self.limits,
            home: &self.home,
            unstaged_repository: self.unstaged_repository.as_deref(),
            search_path: &self.search_path,
            was_visible: &|path| self.plan.level(path) != Level::Closed,
            output,
        };
        self.is_isolated.then(|| failure.hint())?
    }
}
