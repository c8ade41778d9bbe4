//! The address of an OpenAI-style API, as its users write it.

use super::address::is_local_host;
use super::agent::parse_url;
use crate::error::Result;
use ureq::http::Uri;

/// The URL of `operation`, such as `/embeddings`. `given` is a bare host, the API's base, or that URL itself.
pub fn url(given: &str, operation: &str) -> Result<Uri> {
    let given = parse_url(given)?;
    let base = match given.path().trim_end_matches('/') {
        "" => "/v1",
        path => path.strip_suffix(operation).unwrap_or(path),
    };
    let query = given.query().map(|query| format!("?{query}")).unwrap_or_default();
    let (scheme, authority) = (given.scheme_str().unwrap_or_default(), given.authority().map_or("", |it| it.as_str()));
    parse_url(&format!("{scheme}://{authority}{base}{operation}{query}"))
}

/// Whether a key that is sent there would cross a network in clear.
pub fn exposes_key(uri: &Uri) -> bool {
    uri.scheme_str() != Some("https") && !is_local_host(uri.host().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_a_base_and_a_whole_url_lead_to_the_operation() {
        for (given, path) in [
            ("", "/v1/embeddings"),
            ("/api/v2/?version=1", "/api/v2/embeddings?version=1"),
            ("/v1/embeddings/", "/v1/embeddings"),
            ("/embeddings", "/embeddings"),
        ] {
            let found = url(&format!("http://localhost:1{given}"), "/embeddings").unwrap();
            assert_eq!(found.to_string(), format!("http://localhost:1{path}"));
        }
    }
}
