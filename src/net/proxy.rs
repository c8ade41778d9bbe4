//! Chooses the proxy for an outgoing request, from the environment.

use super::address::is_local_host;
use crate::error::Result;
use std::env;
use std::net::IpAddr;
use ureq::Proxy;
use ureq::http::Uri;

/// The proxy that the environment names for `uri`. This machine is reached directly.
///
/// Left to itself, `ureq` would use one variable for both schemes, and go round a proxy that is misspelt.
pub fn proxy_for(uri: &Uri) -> Result<Option<Proxy>> {
    let is_local = is_local_host(uri.host().unwrap_or_default());
    let exemptions = variable("no_proxy").map(|(list, _)| list).unwrap_or_default();
    if is_local || exemptions.split([',', ' ']).any(|entry| exempts(entry, uri)) {
        return Ok(None);
    }
    let set = variable(&format!("{}_proxy", uri.scheme_str().unwrap_or_default())).or_else(|| variable("all_proxy"));
    let invalid = |name| error!("the variable {name} is not a proxy's URL, such as http://HOST:PORT");
    set.map(|(value, name)| Proxy::new(&value).map_err(|_| invalid(name))).transpose()
}

/// The value and the spelling of a variable that is not empty. Lower case comes first.
fn variable(name: &str) -> Option<(String, String)> {
    let mut names = [name.into(), name.to_uppercase()].into_iter();
    names.find_map(|name| Some((env::var(&name).ok().filter(|value| !value.is_empty())?, name)))
}

/// Whether an entry of `no_proxy` covers `uri`. As for curl, and unlike `ureq`, a name covers those below it.
fn exempts(entry: &str, uri: &Uri) -> bool {
    let bare = |host: &str| host.trim_matches(['[', ']', '.']).to_ascii_lowercase();
    let host = bare(uri.host().unwrap_or_default());
    if let Some(start) = entry.strip_suffix('*') {
        return host.starts_with(&start.to_ascii_lowercase());
    }
    let (network, length) = entry.split_once('/').unwrap_or((entry, "128"));
    let bits = |address: &str| match address.parse().ok()? {
        IpAddr::V4(address) => Some((32, u128::from(address.to_bits()))),
        IpAddr::V6(address) => Some((128, address.to_bits())),
    };
    if let (Some((width, network)), Ok(length)) = (bits(&bare(network)), length.parse::<u32>()) {
        let shift = width - length.min(width);
        return bits(&host).is_some_and(|it| it.0 == width && (it.1 ^ network).checked_shr(shift).unwrap_or(0) == 0);
    }
    let name = bare(entry.trim_start_matches('*'));
    !name.is_empty() && host.strip_suffix(&name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_and_networks() {
        for (entry, exempt, other) in [
            ("Corp.test", "a.corp.test", "xcorp.test"),
            (".corp.test", "CORP.test.", "corp.test.org"),
            ("*.corp.test", "a.corp.test:8080", "test"),
            ("192.0.*", "192.0.2.1", "192.1.2.1"),
            ("192.0.2.1", "192.0.2.1", "192.0.2.11"),
            ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
            ("[2001:db8::1]", "[2001:DB8:0::1]", "[2001:db8::2]"),
            ("::/0", "[2001:db8::1]", "192.0.2.1"),
        ] {
            let covers = |entry, host| exempts(entry, &format!("http://{host}/").parse().unwrap());
            assert!(
                covers(entry, exempt) && !covers(entry, other) && covers("*", other) && !covers("", other),
                "{entry}"
            );
        }
    }
}
