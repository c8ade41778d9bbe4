//! Starts a sandbox in the network of one that is running.
//!
//! Only a process in the user namespace that owns a network may enter it. So our executable enters both, and then
//! becomes bubblewrap, which makes every other namespace anew.
//!
//! Invariant: the two sandboxes share nothing else, and neither can do more than it could alone.

use crate::error::{Context, Result};
use crate::sys::spawn::inside::{self, Namespace};
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// The first argument of the process that enters. Two descriptors' numbers and bubblewrap's command line follow.
const ENTER: &str = "--sandbox-join";

/// The first argument of its child, which keeps the joined sandbox from creating user namespaces.
const SEAL: &str = "--sandbox-seal";

/// How a complaint of either process starts.
pub const FAILURE: &str = "cannot join the job";

/// It speaks for the user namespace of whoever opens it.
const NAMESPACE_LIMIT: &str = "/proc/sys/user/max_user_namespaces";

/// The private network of a running sandbox.
#[derive(Debug)]
pub struct Loopback {
    network: OwnedFd,
    /// Where its processes run. This lies inside the namespace that owns the network.
    user: OwnedFd,
}

impl Loopback {
    /// That of the sandbox below `bwrap`, a child of ours that has not been reaped. It may be a script around the real one.
    pub(super) fn below(bwrap: u32) -> io::Result<Self> {
        let child_of = |parent: &str| -> io::Result<String> {
            let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))?;
            children.split_whitespace().next().map(Into::into).ok_or_else(|| io::Error::other("it has ended"))
        };
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid"));
        let (mut parent, ours) = (bwrap.to_string(), namespace("self")?);
        loop {
            let child = child_of(&parent)?;
            if namespace(&child)? != ours {
                let open = |kind| File::open(format!("/proc/{child}/ns/{kind}")).map(OwnedFd::from);
                let found = Self { network: open("net")?, user: open("user")? };
                // Had it ended meanwhile, its number could have gone to a stranger.
                return if child_of(&parent)? == child { Ok(found) } else { Err(io::Error::other("it has ended")) };
            }
            parent = child;
        }
    }

    /// What goes before bubblewrap's command line. It adds the descriptors that it names to `inherited`.
    pub(super) fn prefix(&self, inherited: &mut Vec<OwnedFd>) -> io::Result<Vec<OsString>> {
        let copies = [self.network.try_clone()?, self.user.try_clone()?];
        let numbers = copies.each_ref().map(|copy| copy.as_raw_fd().to_string().into());
        inherited.extend(copies);
        Ok(["/proc/self/exe".into(), ENTER.into()].into_iter().chain(numbers).collect())
    }
}

/// Takes over if `marker`, the first argument, is one of this module's.
pub fn enter_if_joining(marker: &OsString, arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    let is_sealing = marker == SEAL;
    let arguments: Vec<_> = (is_sealing || marker == ENTER).then(|| arguments.collect())?;
    let number = |index: usize| arguments.get(index)?.to_str()?.parse::<RawFd>().ok();
    let outcome = match is_sealing {
        true => seal(number(0)?),
        false => enter(number(0)?, number(1)?, arguments.get(2)?, &arguments[3..]).map(drop),
    };
    Some(outcome.inspect_err(|error| remark!("{FAILURE}: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn enter(network: RawFd, user: RawFd, bwrap: &OsString, options: &[OsString]) -> Result<Infallible> {
    // `--disable-userns` lets the owner have one namespace inside it, and uses that up. Before that limit can be
    // lifted for the new sandbox, the old one needs a limit of its own.
    let is_limited = options.iter().any(|option| option == "--disable-userns");
    let seal = || Command::new("/proc/self/exe").args([SEAL, &user.to_string()]).status();
    if is_limited && !seal().context(|| "cannot start this executable")?.success() {
        bail!("its sandbox could not be kept as tight as it is");
    }
    inside::enter(network, Namespace::Owner).context(|| "cannot enter its user namespace")?;
    if is_limited {
        fs::write(NAMESPACE_LIMIT, i32::MAX.to_string()).context(|| "cannot make room in its user namespace")?;
    }
    inside::enter(network, Namespace::Network).context(|| "cannot enter its network")?;
    Err(Command::new(bwrap).args(options).exec()).context(|| bwrap.to_string_lossy())
}

fn seal(user: RawFd) -> Result<()> {
    inside::enter(user, Namespace::User).context(|| "cannot enter its user namespace")?;
    fs::write(NAMESPACE_LIMIT, "0").context(|| "cannot limit its user namespace")
}
