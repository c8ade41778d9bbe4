//! Finds a host's addresses.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::mpsc;
use std::time::Duration;

use url::Host;

use super::target::Target;
use crate::error::{Context, Result};
use crate::net::address;
use crate::sys::cancel::Cancel;
use crate::sys::threads;

/// As many as `ureq` will try.
const MAX_ADDRESSES: usize = 16;

/// The addresses that need no lookup: a literal one, or those of `localhost`.
pub fn evident(target: &Target) -> Option<Vec<IpAddr>> {
    match target.host() {
        Host::Ipv4(address) => Some(vec![address.into()]),
        Host::Ipv6(address) => Some(vec![address.into()]),
        Host::Domain(name) => address::localhost(name).map(Vec::from),
    }
}

/// Asks the system's resolver. It cannot be interrupted, so it runs on a thread that may be left behind.
pub fn look_up(name: &str, limit: Duration, cancel: &Cancel) -> Result<Vec<IpAddr>> {
    let failed = || format!("cannot find the address of {name}, so nothing was sent");
    let (sender, answers) = mpsc::channel();
    let (interrupter, owned_name) = (sender.clone(), name.to_owned());
    let _hook = cancel.on_cancel(move || drop(interrupter.send(Err(io::ErrorKind::Interrupted.into()))));
    let resolve = move || drop(sender.send((owned_name, 0).to_socket_addrs()));
    threads::spawn("resolver", resolve).context(failed)?;
    let found = answers.recv_timeout(limit).unwrap_or(Err(io::ErrorKind::TimedOut.into())).context(failed)?;
    Ok(found.map(|place| place.ip()).take(MAX_ADDRESSES).collect())
}
