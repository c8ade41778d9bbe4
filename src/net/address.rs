//! Reads and writes `HOST:PORT`, as `--bind`, `Host` and `Origin` spell it, and tells kinds of address apart.

use crate::error::{Context, Result};
use std::fmt::{self, Display};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

/// A host and a port, either of which may be left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HostPort<'a> {
    /// A name, an address without brackets, or nothing.
    pub host: &'a str,
    /// The port, if one was given.
    pub port: Option<u16>,
}

impl<'a> HostPort<'a> {
    /// Reads `HOST`, `HOST:PORT`, `:PORT`, `[IPV6]`, `[IPV6]:PORT` or a bare IPv6 address.
    pub fn parse(text: &'a str) -> Result<Self> {
        let is_ipv6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
        let is_name = |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let (host, rest) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, rest)) if is_ipv6(host) => (host, rest),
            None if is_ipv6(text) => (text, ""),
            _ => match text.split_at(text.find(':').unwrap_or(text.len())) {
                (host, rest) if is_name(host) => (host, rest),
                _ => bail!("{text:?} is not HOST, HOST:PORT, :PORT or [IPV6]:PORT"),
            },
        };
        if rest.is_empty() {
            return Ok(Self { host, port: None });
        }
        let digits = rest.strip_prefix(':').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
        match digits.and_then(|digits| digits.parse().ok()) {
            Some(port) => Ok(Self { host, port: Some(port) }),
            None => bail!("{text:?} does not end in a colon and a port from 0 to 65535"),
        }
    }

    /// Whether the host means this machine whatever DNS says.
    pub fn is_loopback(&self) -> bool {
        let name = self.host.strip_suffix('.').unwrap_or(self.host);
        name.rsplit('.').next().is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
            || self.host.parse().is_ok_and(is_loopback)
    }
}

impl Display for HostPort<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]", self.host)?
        } else {
            f.write_str(self.host)?
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// Whether `host`, with or without a port, means this machine.
pub fn is_local_host(host: &str) -> bool {
    HostPort::parse(host).is_ok_and(|place| place.is_loopback())
}

/// The addresses of `localhost` and the names below it (RFC 6761). They are trusted with credentials in clear,
/// and many systems would ask the DNS for them.
pub fn localhost(name: &str) -> Option<[IpAddr; 2]> {
    let is_local = name.parse::<IpAddr>().is_err() && HostPort { host: name, port: None }.is_loopback();
    is_local.then_some([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
}

/// The addresses of a name or address. No name server is asked about [`localhost`].
pub fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    match localhost(host) {
        Some(addresses) => Ok(addresses.map(|address| SocketAddr::new(address, port)).into()),
        None => (host, port).to_socket_addrs().map(Vec::from_iter),
    }
}

/// Where a server listens that is told `host`, which may be empty. IPv4 comes first, as the default address is one.
pub fn to_listen_on(host: &str, port: u16) -> Result<SocketAddr> {
    let failed = || format!("cannot listen on {host}");
    let found = resolve(if host.is_empty() { "127.0.0.1" } else { host }, port).context(failed)?;
    found.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or("it has no address").context(failed)
}

/// Whether URL parsers and the C library take this lower-case name for an IPv4 address, as they do `127.1`,
/// `0x7f000001` and `2130706433`. An empty last label counts too.
pub fn ends_in_a_number(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name);
    let (digits, radix) = last.strip_prefix("0x").map_or((last, 10), |digits| (digits, 16));
    digits.chars().all(|c| c.is_digit(radix))
}

/// Whether `address` is loopback, also in the IPv4-mapped form that a dual-stack socket reports.
pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// Whether `address` is globally routable, also when IPv6 wraps an IPv4 address.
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

    #[test]
    fn every_documented_form_is_read() {
        for (text, host, port) in [
            ("box.test:80", "box.test", Some(80)),
            ("box", "box", None),
            (":0", "", Some(0)),
            ("[::1]:443", "::1", Some(443)),
            ("[::]", "::", None),
        ] {
            assert_eq!(HostPort::parse(text), Ok(HostPort { host, port }));
            assert_eq!(HostPort { host, port }.to_string(), text);
        }
        assert_eq!(HostPort::parse("::1"), Ok(HostPort { host: "::1", port: None }));
        for text in ["a:", "a:65536", "a:+1", "a:1:2", "[a]:1", "[::1]1", "u@a", "http://a", "a b", "a/b"] {
            assert!(HostPort::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn names_that_only_look_local_are_not() {
        let local = |text| HostPort::parse(text).unwrap().is_loopback();
        for text in ["LocalHost:1", "localhost.", "app.localhost", "127.0.0.2", "[::1]:1", "[::ffff:127.0.0.1]"] {
            assert!(local(text), "{text}");
        }
        for text in ["localhost.evil.test", "127.0.0.1.evil.test", "notlocalhost", "0.0.0.0", ":80"] {
            assert!(!local(text), "{text}");
        }
    }
}
