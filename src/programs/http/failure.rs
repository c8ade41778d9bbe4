//! Words why a request got no response.
//!
//! Invariant: it says that nothing was sent only where that is certain.

use std::io::ErrorKind;

use ureq::Timeout;

use super::target::Target;
use crate::error::Error;
use crate::net::{agent, proxy};
use crate::text::escape;

/// A request that `changes_things`, and may have arrived, is left in doubt.
pub fn failure(target: &Target, changes_things: bool, cause: ureq::Error) -> Error {
    use ErrorKind::{AddrNotAvailable, ConnectionRefused, HostUnreachable, NetworkUnreachable};
    const UNKNOWN: &str = "the request may have had its effect, and was not repeated";
    let (origin, text) = (target.origin(), escape::shortened(&cause.to_string(), 300));
    let unreached = || match proxy::proxy_for(target.uri()) {
        Ok(Some(proxy)) => error!("cannot connect to {origin} through the proxy {}: {text}", proxy.host()),
        _ => error!("cannot connect to {origin}, so nothing was sent: {text}"),
    };
    match cause {
        ureq::Error::Io(cause)
            if matches!(cause.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | AddrNotAvailable) =>
        {
            unreached()
        }
        ureq::Error::HostNotFound
        | ureq::Error::ConnectionFailed
        | ureq::Error::ConnectProxyFailed(_)
        | ureq::Error::Timeout(Timeout::Connect | Timeout::Resolve) => unreached(),
        ureq::Error::Timeout(_) => {
            error!("{origin} did not answer in time; {UNKNOWN}. A larger timeout may help").in_doubt(changes_things)
        }
        _ if text.contains("invalid peer certificate") => {
            error!("cannot trust {origin}, so nothing was sent: {text}; {}", agent::trust_advice(&text))
        }
        _ => error!("the exchange with {origin} failed: {text}; {UNKNOWN}").in_doubt(changes_things),
    }
}
