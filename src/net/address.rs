//! Reads and writes `HOST:PORT`, as `--bind`, `Host` and `Origin` spell it.

use crate::error::Result;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv6Addr};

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

/// Whether `address` is loopback, also in the IPv4-mapped form that a dual-stack socket reports.
pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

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
