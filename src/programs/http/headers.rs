//! Request headers: which a caller may set, which survive a redirect, and how a prompt shows them.

use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::error::Result;
use crate::text::escape;

/// They would change the framing, or the URL or method that was approved.
const RESERVED: [&str; 14] = [
    "host",
    "content-length",
    "transfer-encoding",
    "te",
    "trailer",
    "expect",
    "upgrade",
    "proxy-authorization",
    "proxy-connection",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// Parts of the names under which credentials usually travel.
const SECRET_WORDS: [&str; 9] = ["auth", "cookie", "credential", "key", "pass", "secret", "session", "sign", "token"];

/// Checks one header. The error never repeats the value.
pub fn parse(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let shown = || escape::shortened(name, 60);
    let name = HeaderName::try_from(name).map_err(|_| error!("\"{}\" is not a header name", shown()))?;
    // CGI and its heirs cannot tell these characters from a hyphen.
    if RESERVED.contains(&&*name.as_str().replace(['_', '.'], "-")) {
        bail!("the header {name} cannot be set; leave it out");
    }
    let value = HeaderValue::from_bytes(value.trim_matches([' ', '\t']).as_bytes());
    value.map(|value| (name, value)).map_err(|_| error!("the header {} has a line break or control character", shown()))
}

/// Whether the header is known to hold no credential. Only these go on to another origin.
pub fn is_harmless(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "accept" | "user-agent" | "range" | "cache-control" | "content-type" | "content-encoding" | "depth")
        || name.starts_with("accept-")
        || name.ends_with("-version")
}

/// Drops the headers that fail `keep`.
pub fn retain(headers: &HeaderMap, keep: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    headers.iter().filter(|(name, _)| keep(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// One header on each line, with credentials left out.
pub fn describe(headers: &HeaderMap) -> String {
    let line = |(name, value): (&HeaderName, &HeaderValue)| {
        if SECRET_WORDS.iter().any(|word| name.as_str().contains(word)) {
            format!("{name}: [{} bytes, not shown]\n", value.len())
        } else {
            format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()))
        }
    };
    headers.iter().map(line).collect()
}
