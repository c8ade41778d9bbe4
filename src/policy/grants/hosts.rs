//! The grant `network:HOST[:PORT]`, and the destinations that it is compared with.
//!
//! Invariant: a host has one spelling, and a name that a resolver could take for an address is no name.

use std::fmt::{self, Display};
use std::net::IpAddr;

use crate::error::Result;
use crate::net::address::{HostPort, ends_in_a_number};
use crate::text::escape;

const PREFIX: &str = "network:";
const SUBDOMAINS: &str = "*.";
const LONGEST_NAME: usize = 253;

/// A host or all below a domain, on one port or on all. It displays as `HOST[:PORT]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hosts {
    /// A name in lower case, perhaps after `*.`, or an address without brackets.
    pub host: String,
    /// Nothing stands for every port.
    pub port: Option<u16>,
}

impl Hosts {
    /// Reads `HOST[:PORT]` or `*.DOMAIN[:PORT]`.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            error!(
                "\"{}\" is not HOST or HOST:PORT; write a name in ASCII, *.DOMAIN or an address, with no scheme or path",
                escape::shortened(text, 80)
            )
        };
        let (wildcard, rest) = text.strip_prefix(SUBDOMAINS).map_or(("", text), |rest| (SUBDOMAINS, rest));
        let HostPort { host, port } = HostPort::parse(rest).ok().filter(|it| it.port != Some(0)).ok_or_else(invalid)?;
        let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        match host.parse::<IpAddr>() {
            Ok(address) if wildcard.is_empty() => Ok(Self { host: address.to_canonical().to_string(), port }),
            Err(_) if is_name(&name) => Ok(Self { host: format!("{wildcard}{name}"), port }),
            _ => Err(invalid()),
        }
    }

    /// What a grant names, if it starts with `network:`.
    pub fn of_grant(grant: &str) -> Option<Result<Self>> {
        let (start, rest) = grant.split_at_checked(PREFIX.len())?;
        start.eq_ignore_ascii_case(PREFIX).then(|| Self::parse(rest))
    }

    /// The grant for these hosts.
    pub fn grant(&self) -> String {
        format!("{PREFIX}{self}")
    }

    /// Whether all of `other` is among these.
    pub fn covers(&self, other: &Self) -> bool {
        self.covers_host(&other.host) && (self.port.is_none() || self.port == other.port)
    }

    /// Whether some host and port is in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.covers_host(&other.host) || other.covers_host(&self.host))
            && self.port.zip(other.port).is_none_or(|(own, theirs)| own == theirs)
    }

    /// Whether `host` is among these, on whatever port.
    pub fn covers_host(&self, host: &str) -> bool {
        self.host.strip_prefix('*').map_or(self.host == host, |domain| host.ends_with(domain))
    }

    /// What the grant opens, in words for a prompt.
    pub fn describe(&self) -> String {
        let port = self.port.map_or("any port".into(), |port| format!("port {port}"));
        match self.host.strip_prefix(SUBDOMAINS) {
            Some(domain) => format!("Reach every host below {domain} on {port}, through a proxy"),
            None => format!("Reach {} on {port}, through a proxy", self.host),
        }
    }
}

impl Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HostPort { host: &self.host, port: self.port }.fmt(f)
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME && !ends_in_a_number(name) && name.split('.').all(|label| !label.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        for (typed, normal) in [
            ("Example.TEST.", "example.test"),
            ("*.A.test:0443", "*.a.test:443"),
            ("0:0::1", "[::1]"),
            ("[::ffff:127.0.0.1]:80", "127.0.0.1:80"),
        ] {
            assert_eq!(Hosts::parse(typed).unwrap().to_string(), normal);
        }
        let refused = "|*|*.|*.*.a|a*.b|.a|a..b|a:0|a:|:80|http://a|a/b|u@a|a\0b|a b|bücher.test|127.1|0x7f000001|\
            010.0.0.1|*.0.0.1|*.10.0.0.1|[fe80::1%eth0]";
        refused.split('|').for_each(|typed| assert!(Hosts::parse(typed).is_err(), "{typed}"));
    }

    #[test]
    fn a_wildcard_reaches_subdomains_only() {
        for (one, other, covers, overlaps) in [
            ("*.a.test", "x.y.a.test:1", true, true),
            ("*.a.test", "*.y.a.test", true, true),
            ("*.a.test", "a.test", false, false),
            ("*.a.test", "xa.test", false, false),
            ("a.test", "x.a.test", false, false),
            ("a.test:1", "a.test", false, true),
            ("a.test:1", "a.test:2", false, false),
            ("x.a.test", "*.a.test:1", false, true),
        ] {
            let (one, other) = (Hosts::parse(one).unwrap(), Hosts::parse(other).unwrap());
            assert_eq!((one.covers(&other), one.overlaps(&other)), (covers, overlaps), "{one} {other}");
        }
    }
}
