//! The URL of a request, and the scopes that a rule can give it.
//!
//! Invariant: a URL is parsed once. What the rules test, what a prompt shows and what is sent are the same text.

use ureq::http::Uri;
use url::{Host, Position, Url};

use crate::error::{Context, Result};
use crate::net::agent;
use crate::policy::{Dimension, Matcher, Scope};
use crate::text::pattern::quote;

const MAX_URL_BYTES: usize = 8 * 1024;

/// An `http` or `https` URL in its normal form, without a fragment.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    url: Url,
    uri: Uri,
}

impl Target {
    /// The errors do not repeat the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        Self::relative_to(None, text)
    }

    /// Where a redirect from here leads.
    pub fn join(&self, location: &str) -> Result<Self> {
        Self::relative_to(Some(&self.url), location)
    }

    fn relative_to(base: Option<&Url>, text: &str) -> Result<Self> {
        if text.trim().contains(char::is_control) {
            bail!("the URL contains a control character; percent-encode it");
        }
        let parsed = Url::options().base_url(base).parse(text);
        let mut url = parsed.map_err(|cause| error!("invalid URL ({cause}); write https://HOST/PATH"))?;
        if !matches!(url.scheme(), "http" | "https") {
            bail!("the URL must start with http:// or https://");
        }
        if !url.username().is_empty() || url.password().is_some() {
            bail!("the URL must not contain a user name or password; use an Authorization header");
        }
        url.set_fragment(None);
        if let Some(name) = url.domain().filter(|name| name.ends_with('.')).map(str::to_owned) {
            url.set_host(Some(name.trim_end_matches('.'))).context(|| "invalid host")?;
        }
        if let Some(Host::Ipv6(address)) = url.host() {
            url.set_ip_host(address.to_canonical()).expect("an HTTP URL has a host");
        }
        if url.as_str().len() > MAX_URL_BYTES {
            bail!("the URL is longer than {MAX_URL_BYTES} bytes; send the data as a body");
        }
        if loose_segments(url.path()).iter().any(|segment| segment == "..") {
            bail!("the path hides a .. segment, which servers read in different ways; give the path without it");
        }
        Ok(Self { uri: agent::parse_url(url.as_str())?, url })
    }

    pub fn as_str(&self) -> &str {
        self.url.as_str()
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    pub fn host(&self) -> Host<&str> {
        self.url.host().expect("an HTTP URL has a host")
    }

    /// The host as the URL spells it.
    pub fn host_text(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterHost]
    }

    pub fn port(&self) -> u16 {
        self.url.port_or_known_default().expect("HTTP has default ports")
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// `SCHEME://HOST[:PORT]`.
    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    pub fn path(&self) -> &str {
        self.url.path()
    }

    /// The form for records and messages, since queries hold secrets.
    pub fn without_query(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    /// Every pattern ends at a delimiter, so `api.test` never covers `api.test.other.test`.
    pub fn dimension(&self) -> Dimension {
        let on_host = |names: &str| format!(r"^https?://{names}{}(?::\d+)?/", quote(self.host_text()));
        let mut scopes = vec![
            Scope::new("Exact URL including query", Matcher::exactly(self.as_str())),
            Scope::new("This path, any query", format!(r"^{}(?:\?|\z)", quote(self.without_query()))),
            Scope::new("This origin (scheme, host, port)", format!("^{}/", quote(self.origin()))),
            Scope::new("This hostname, any scheme or port", on_host("")),
        ];
        if self.url.domain().is_some() {
            scopes.push(Scope::new("This hostname and its subdomains", on_host(r"(?:[^/:]+\.)?")));
        }
        scopes.push(Scope::new("Any HTTP(S) URL", Matcher::ANY));
        Dimension { name: "url".into(), label: "URL".into(), value: self.as_str().into(), scopes }
    }

    /// The URL as a lenient server reads it, so that `/%61dmin` and `//admin` do not escape a denial of `/admin`.
    pub fn loose_spelling(&self) -> Option<String> {
        let mut segments = loose_segments(self.path());
        let is_void = |segment: &String| segment.is_empty() || segment == ".";
        let is_folder = segments.last().is_some_and(is_void);
        segments.retain(|segment| !is_void(segment));
        let slash = if is_folder && !segments.is_empty() { "/" } else { "" };
        let mut loose = self.url.clone();
        loose.set_query(self.url.query().filter(|query| !query.is_empty()));
        loose.set_path(&(segments.join("/") + slash));
        (loose != self.url).then(|| loose.into())
    }
}

/// The segments of `path` once it is percent-decoded, without their `;parameters`.
fn loose_segments(path: &str) -> Vec<String> {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\']).map(|segment| segment.split(';').next().unwrap_or_default().into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::vocabulary::literal;

    #[test]
    fn every_spelling_has_one_normal_form() {
        for (text, normal) in [
            ("HTTPS://Example.TEST:443/path?q=1#x", "https://example.test/path?q=1"),
            (" http://a.test./v1/../x/%2e%2E/b c ", "http://a.test/b%20c"),
            ("http://0x7f.1:80", "http://127.0.0.1/"),
            ("http://bücher.test\\@b.test", "http://xn--bcher-kva.test/@b.test"),
        ] {
            assert_eq!(Target::parse(text).unwrap().as_str(), normal);
        }
    }

    #[test]
    fn a_rules_literal_gets_the_same_normal_form_or_an_error() {
        let hosts = "A.test a.test.:80 a_b.test:0443 a.1a 0x.a 1.2.3.4. 127.1 0x7F.0.0.1 2130706433 bücher.test %61.test \
                     [0:0::1]:8 [::FFFF:1.2.3.4] [::1.2.3.4] [1:0:0:2:0:0:3:0] a.test/x/../y a.test/%2E a.test//a? a.test?q";
        let characters = (' '..='~').chain(['é']).flat_map(|c| [format!("a.test/a{c}b"), format!("a.test/?a{c}b")]);
        for rest in hosts.split_whitespace().map(String::from).chain(characters) {
            for text in [format!("HTTP://{rest}"), format!("https://{rest}")] {
                let Ok(target) = Target::parse(&text) else { continue };
                let normal = target.as_str();
                assert_eq!(literal::url(normal).unwrap(), normal);
                assert_eq!(literal::url(&text).as_deref().unwrap_or(normal), normal, "{text}");
            }
        }
    }

    #[test]
    fn each_scope_reaches_exactly_as_far_as_its_label() {
        let scopes = Target::parse("https://api.test/v1?a=1").unwrap().dimension().scopes;
        for (url, narrowest) in [
            ("https://api.test/v1?a=1", 0),
            ("https://api.test/v1?a=12", 1),
            ("https://api.test/v1", 1),
            ("https://api.test/v10", 2),
            ("https://api.test/v1/../admin", 2),
            ("https://api.test:4430/v1", 3),
            ("http://api.test/", 3),
            ("https://a.b.api.test/", 4),
            ("https://api.test.other.test/", 5),
            ("https://myapi.test/", 5),
            ("https://apixtest/v1", 5),
            ("https://other.test/.api.test/", 5),
        ] {
            let target = Target::parse(url).unwrap();
            for (index, scope) in scopes.iter().enumerate() {
                let matches = Matcher::parse(&scope.matcher).unwrap().matches(target.as_str()).unwrap();
                assert_eq!(matches, index >= narrowest, "{url} under {}", scope.label);
            }
        }
        assert_eq!(Target::parse("http://[::1]:8/").unwrap().dimension().scopes.len(), 5);
    }
}
