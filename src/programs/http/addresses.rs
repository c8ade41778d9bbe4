//! Finds a host's addresses, and tells the public ones from the rest.
//!
//! Invariant: an address counts as public only if it is globally routable, also when IPv6 wraps an IPv4 address.

use std::io;
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use url::Host;

use super::target::Target;
use crate::error::{Context, Result};
use crate::net::agent;
use crate::sys::cancel::Cancel;

/// As many as `ureq` will try.
const MAX_ADDRESSES: usize = 16;

/// The addresses that need no lookup: a literal one, or those of `localhost`.
pub fn evident(target: &Target) -> Option<Vec<IpAddr>> {
    match target.host() {
        Host::Ipv4(address) => Some(vec![address.into()]),
        Host::Ipv6(address) => Some(vec![address.into()]),
        Host::Domain(name) => agent::localhost(name).map(Vec::from),
    }
}

/// Asks the system's resolver. It cannot be interrupted, so it runs on a thread that may be left behind.
pub fn look_up(name: &str, limit: Duration, cancel: &Cancel) -> Result<Vec<IpAddr>> {
    let failed = || format!("cannot find the address of {name}, so nothing was sent");
    let (sender, answers) = mpsc::channel();
    let (interrupter, owned_name) = (sender.clone(), name.to_owned());
    let _hook = cancel.on_cancel(move || drop(interrupter.send(Err(io::ErrorKind::Interrupted.into()))));
    let resolve = move || drop(sender.send((owned_name, 0).to_socket_addrs()));
    thread::Builder::new().name("resolver".into()).spawn(resolve).context(failed)?;
    let found = answers.recv_timeout(limit).unwrap_or(Err(io::ErrorKind::TimedOut.into())).context(failed)?;
    Ok(found.map(|place| place.ip()).take(MAX_ADDRESSES).collect())
}

/// Follows IANA's registries of special-purpose addresses.
pub fn is_public(address: IpAddr) -> bool {
    let wrapped = |high: u16, low: u16| is_public(Ipv4Addr::from((u32::from(high) << 16) | u32::from(low)).into());
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0 | 2, _]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4.
            [0x64, 0xFF9B, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => wrapped(high, low),
            // Protocol assignments, with Teredo, and documentation.
            [0x2001, 0..0x200 | 0xDB8, ..] | [0x3FFF, 0..0x1000, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_routable_addresses_are_public() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.0.1.1 \
            198.20.0.0 223.255.255.255 2a00::1 2001:200::1 ::ffff:11.0.0.1 64:ff9b::b00:1 2002:b00:1::";
        let other = "0.0.0.0 10.0.0.1 100.64.0.0 127.9.9.9 169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.8 \
            192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::7f00:1 \
            64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1:: fc00::1 fd00::1 fe80::1 fec0::1 ff02::1";
        for (list, expected) in [(public, true), (other, false)] {
            for address in list.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
