//! The caller's cookie jar: AnyEvent::HTTP's version 2 shape, with the matching of RFC 6265.
//!
//! Invariant: a site sets cookies only for itself or a registrable domain above it, and a cookie without a
//! `domain` attribute goes to its own host alone.

mod date;

use std::cmp::Reverse;

use serde_json::{Map, Value, json};
use ureq::http::{HeaderMap, header};
use url::Host;

use super::target::Target;
use crate::error::Result;
use crate::text::escape;

const VERSION: u64 = 2;

/// What browsers allow for one cookie.
const MAX_COOKIE_BYTES: usize = 4096;

/// Browsers end every cookie after 400 days.
const MAX_LIFE_SECONDS: i64 = 400 * 86400;

#[derive(Clone, Default)]
pub struct Jar {
    /// Oldest first.
    cookies: Vec<Cookie>,
    /// Whether a cookie was dropped for want of room.
    pub has_overflowed: bool,
}

#[derive(Clone)]
struct Cookie {
    domain: String,
    path: String,
    name: String,
    /// `value`, `_expires` and the attributes.
    fields: Map<String, Value>,
}

impl Jar {
    /// A jar of another version is taken as empty.
    pub fn read(json: &Map<String, Value>, now: i64) -> Result<Self> {
        let mut jar = Self::default();
        if json.get("version").and_then(number) != Some(VERSION as i64) {
            return Ok(jar);
        }
        for (domain, paths) in json.iter().filter(|(key, _)| *key != "version") {
            let malformed = || {
                let domain = escape::shortened(domain, 80);
                error!(
                    "cookie_jar is malformed under \"{domain}\"; pass it back as it was returned, or start with {{}}"
                )
            };
            for (path, named) in paths.as_object().ok_or_else(malformed)? {
                for (name, fields) in named.as_object().ok_or_else(malformed)? {
                    let (domain, fields) = (domain.to_ascii_lowercase(), fields.as_object().ok_or_else(malformed)?);
                    let cookie = Cookie { domain, path: path.clone(), name: name.clone(), fields: fields.clone() };
                    if !cookie.is_valid() {
                        return Err(malformed());
                    }
                    jar.cookies.extend(cookie.is_live(now).then_some(cookie));
                }
            }
        }
        Ok(jar)
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!({"version": VERSION});
        for Cookie { domain, path, name, fields } in &self.cookies {
            json[domain][path][name] = fields.clone().into();
        }
        json
    }

    /// Each `NAME=VALUE` for a request to `target`, longer paths first.
    pub fn pairs(&self, target: &Target) -> Vec<String> {
        let mut matching: Vec<_> = self.cookies.iter().filter(|cookie| cookie.goes_to(target)).collect();
        matching.sort_by_key(|cookie| Reverse(cookie.path.len()));
        matching.iter().map(|cookie| format!("{}={}", cookie.name, cookie.value().unwrap_or_default())).collect()
    }

    /// Takes the cookies that `target` sets, while the jar stays within `max_bytes`.
    pub fn store(&mut self, target: &Target, headers: &HeaderMap, now: i64, max_bytes: usize) {
        let lines = headers.get_all(header::SET_COOKIE).into_iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        for cookie in lines.filter_map(|line| Cookie::parse(&line, target, now)) {
            let is_same =
                |old: &Cookie| (&old.domain, &old.path, &old.name) == (&cookie.domain, &cookie.path, &cookie.name);
            let place = self.cookies.iter().position(is_same);
            if place.is_some_and(|place| self.cookies[place].has("secure") && !target.is_secure()) {
                continue;
            }
            place.map(|place| self.cookies.remove(place));
            if cookie.is_live(now) {
                let place = place.unwrap_or(self.cookies.len());
                self.cookies.insert(place, cookie);
                if self.to_json().to_string().len() > max_bytes {
                    self.cookies.remove(place);
                    self.has_overflowed = true;
                }
            }
        }
    }
}

impl Cookie {
    /// `None` for a cookie that a browser would ignore.
    fn parse(line: &str, sender: &Target, now: i64) -> Option<Self> {
        let mut parts = line.split(';');
        let (name, value) = parts.next().filter(|pair| pair.len() <= MAX_COOKIE_BYTES)?.split_once('=')?;
        let mut fields = Map::from_iter([("value".into(), value.trim().into())]);
        for part in parts {
            let (key, value) = part.split_once('=').map_or((part, Value::Null), |(key, it)| (key, it.trim().into()));
            let key = key.trim().to_ascii_lowercase();
            if !matches!(key.as_str(), "" | "value" | "_expires") {
                fields.insert(key, value);
            }
        }
        let mut take = |key: &str| fields.shift_remove(key).and_then(|value| value.as_str().map(str::to_owned));
        let (max_age, expires) = (take("max-age"), take("expires"));
        let end = max_age.and_then(|age| age.parse().ok()).map(|age: i64| now.saturating_add(age));
        let end = end.or_else(|| date::parse(&expires?));
        let folder = sender.path().rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
        let path = take("path").filter(|path| path.starts_with('/')).unwrap_or(folder.unwrap_or("/").into());
        let wanted = take("domain").map(|domain| domain.trim_start_matches('.').to_ascii_lowercase());
        let domain = match wanted.filter(|domain| !domain.is_empty()) {
            Some(domain) if covers(&domain, sender) && psl::domain_str(&domain).is_some() => {
                fields.insert("domain".into(), domain.clone().into());
                domain
            }
            Some(domain) if domain != sender.host_text() => return None,
            _ => sender.host_text().into(),
        };
        fields.extend(end.map(|end| ("_expires".into(), end.min(now + MAX_LIFE_SECONDS).into())));
        let cookie = Self { domain, path, name: name.trim().into(), fields };
        let may_be_set = sender.is_secure() || !cookie.has("secure");
        (may_be_set && cookie.is_valid() && cookie.fits_its_prefix()).then_some(cookie)
    }

    fn has(&self, attribute: &str) -> bool {
        self.fields.contains_key(attribute)
    }

    fn value(&self) -> Option<&str> {
        self.fields.get("value")?.as_str()
    }

    fn is_live(&self, now: i64) -> bool {
        self.fields.get("_expires").and_then(number).is_none_or(|end| end > now)
    }

    /// Whether it fits both a header and the jar, whose key `version` is taken.
    fn is_valid(&self) -> bool {
        let is_clean = |text: &str| !text.contains(|c: char| c.is_control() || c == ';');
        let is_named = !self.name.is_empty() && !self.name.contains('=') && is_clean(&self.name);
        is_named && self.value().is_some_and(is_clean) && self.domain != "version"
    }

    fn fits_its_prefix(&self) -> bool {
        match self.name.to_ascii_lowercase().split_once('-') {
            Some(("__secure", _)) => self.has("secure"),
            Some(("__host", _)) => self.has("secure") && !self.has("domain") && self.path == "/",
            _ => true,
        }
    }

    fn goes_to(&self, target: &Target) -> bool {
        let is_for_host =
            if self.has("domain") { covers(&self.domain, target) } else { self.domain == target.host_text() };
        let is_whole = |rest: &str| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/');
        let is_for_path = target.path().strip_prefix(&self.path).is_some_and(is_whole);
        is_for_host && is_for_path && (target.is_secure() || !self.has("secure"))
    }
}

/// Whether the host of `target` is `domain` or a name below it.
fn covers(domain: &str, target: &Target) -> bool {
    let is_name = matches!(target.host(), Host::Domain(_));
    target.host_text().strip_suffix(domain).is_some_and(|rest| rest.is_empty() || (is_name && rest.ends_with('.')))
}

/// Perl writes some numbers as strings or with a fraction.
fn number(value: &Value) -> Option<i64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).map(|number| number as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_where_rfc_6265_sends_it() {
        for (sender, line, receiver, is_sent) in [
            ("http://a.test/", "n=v", "https://a.test:8/x", true),
            ("http://a.test/", "n=v", "http://b.a.test/", false),
            ("http://b.a.test/", "n=v; Domain=.A.test", "http://c.a.test/", true),
            ("http://b.a.test/", "n=v; Domain=a.test", "http://xa.test/", false),
            ("http://a.test/", "n=v; Domain=b.test", "http://b.test/", false),
            ("http://a.co.uk/", "n=v; Domain=co.uk", "http://b.co.uk/", false),
            ("http://localhost/", "n=v; Domain=localhost", "http://localhost/", true),
            ("http://127.0.0.1/", "n=v; Domain=0.0.1", "http://127.0.0.1/", false),
            ("http://a.test/", "n=v; Path=/app", "http://a.test/app/x", true),
            ("http://a.test/", "n=v; Path=/app", "http://a.test/apple", false),
            ("http://a.test/app/login", "n=v", "http://a.test/app", true),
            ("http://a.test/app/login", "n=v", "http://a.test/", false),
            ("https://a.test/", "n=v; Secure", "https://a.test/", true),
            ("https://a.test/", "n=v; Secure", "http://a.test/", false),
            ("http://a.test/", "n=v; Secure", "https://a.test/", false),
            ("https://a.test/", "__Host-n=v; Secure; Domain=a.test", "https://a.test/", false),
            ("http://a.test/", "n=v; Max-Age=0", "http://a.test/", false),
            ("http://a.test/", "n=v; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "http://a.test/", false),
            ("http://a.test/", "n=v; Max-Age=9; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "http://a.test/", true),
            ("http://version/", "n=v", "http://version/", false),
        ] {
            let (mut jar, headers) =
                (Jar::default(), HeaderMap::from_iter([(header::SET_COOKIE, line.parse().unwrap())]));
            jar.store(&Target::parse(sender).unwrap(), &headers, 1000, 9999);
            let returned = Jar::read(jar.to_json().as_object().unwrap(), 1000).unwrap();
            let pairs = returned.pairs(&Target::parse(receiver).unwrap());
            assert_eq!(!pairs.is_empty(), is_sent, "{line} from {sender} to {receiver}");
        }
    }

    #[test]
    fn longer_paths_go_first_and_equally_long_ones_in_the_order_of_the_jar() {
        let (mut jar, target) = (Jar::default(), Target::parse("http://b.a.test/x/y").unwrap());
        let lines = ["first=1; Domain=a.test; Path=/", "second=2; Path=/", "third=3; Domain=a.test; Path=/", "deep=4"];
        jar.store(&target, &lines.iter().map(|line| (header::SET_COOKIE, line.parse().unwrap())).collect(), 1000, 9999);
        let returned = Jar::read(jar.to_json().as_object().unwrap(), 1000).unwrap();
        assert_eq!(returned.pairs(&target), ["deep=4", "first=1", "third=3", "second=2"]);
    }
}
