//! Brings the literal in a rule to the form that requests have.
//!
//! Invariant: a literal that no request could have is an error, since a denial with it would miss in silence.
//! Every program may read any rule file, so URLs are handled here without the weight of a full parser.

use std::net::IpAddr;

use crate::error::Result;
use crate::net::address::{HostPort, ends_in_a_number};
use crate::text::escape;

/// Whether `value` looks like a glob. Such a value can be matched only by a pattern.
pub fn is_like_a_glob(value: &str) -> bool {
    value.ends_with('*')
}

fn refuse_glob(value: &str) -> Result<()> {
    if is_like_a_glob(value) {
        bail!("a literal takes no * as a wildcard; to match a prefix, write ^PREFIX");
    }
    Ok(())
}

/// A value that has only one spelling.
pub fn any(value: &str) -> Result<String> {
    if value == "*" {
        bail!("write ^ to match everything");
    }
    Ok(value.into())
}

/// The name of a mailbox.
pub fn mailbox(name: &str) -> Result<String> {
    if name.is_empty() {
        bail!(r"name a mailbox, or write ^ to match everything, or ^\z for only the lists of mailboxes");
    }
    let name = any(name)?;
    refuse_glob(&name).map(|()| with_upper_case_inbox(name))
}

/// IMAP takes `INBOX` in any letter case, also as a parent.
pub fn with_upper_case_inbox(mut name: String) -> String {
    let starts_so = name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("INBOX"));
    if starts_so && (name.len() == 5 || name[5..].starts_with(['/', '.'])) {
        name[..5].make_ascii_uppercase();
    }
    name
}

/// An HTTP or HTTPS URL.
pub fn url(text: &str) -> Result<String> {
    let text = text.split('#').next().unwrap_or_default();
    let (text, query) = text.split_once('?').map_or((text, None), |(text, query)| (text, Some(query)));
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let usual_port = match &*scheme {
        "http" => 80,
        "https" => 443,
        _ => bail!("write a whole URL, without quotes, such as https://HOST/PATH, or a pattern that starts with ^"),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let Ok(place) = HostPort::parse(authority) else {
        bail!("write HOST[:PORT] after the scheme: in Punycode (xn--), without a user name or a wildcard");
    };
    let place = HostPort { host: &host(place.host)?, port: place.port.filter(|port| *port != usual_port) };
    let is_dots = |segment: &str| matches!(&*segment.to_ascii_lowercase().replace("%2e", "."), "." | "..");
    if path.contains('\\') || path.split('/').any(is_dots) {
        bail!("write the path without backslashes, and without . or .. as a segment");
    }
    let query = match query {
        Some(query) => format!("?{}", percent_encoded(query, br#""<>'"#)),
        None => refuse_glob(text).map(|()| String::new())?,
    };
    Ok(format!("{scheme}://{place}/{}{query}", percent_encoded(path, br#""<>^`{}"#)))
}

fn host(text: &str) -> Result<String> {
    let name = text.trim_end_matches('.').to_ascii_lowercase();
    if let Ok(address) = name.parse::<IpAddr>() {
        return Ok(address.to_canonical().to_string());
    }
    if ends_in_a_number(&name) {
        bail!("\"{}\" is neither a name nor an address such as 127.0.0.1", escape::shortened(text, 60));
    }
    Ok(name)
}

fn percent_encoded(text: &str, reserved: &[u8]) -> String {
    let spell = |byte: u8| match byte.is_ascii_graphic() && !reserved.contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}
