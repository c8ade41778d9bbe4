//! The headers that the owner's settings add to requests, out of the model's sight.
//!
//! Invariant: such a header goes to its own origin alone, and a response that repeats its secret is masked
//! before any filter can test it.

use std::io::{self, BufRead, Read};

use memchr::memmem;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use super::headers;
use super::target::Target;
use crate::config::Settings;
use crate::error::{Context, Result};

/// Masking a shorter value would damage ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// The settings `header.LABEL`.
pub struct Credentials {
    headers: Vec<(String, HeaderName, HeaderValue)>,
}

impl Credentials {
    pub fn of(settings: &Settings) -> Result<Self> {
        let mut headers: Vec<(String, HeaderName, HeaderValue)> = Vec::new();
        for (_, setting) in settings.family("header").filter(|(_, setting)| !setting.value.is_empty()) {
            let (origin, name, value) = parse(&setting.value).map_err(|why| setting.invalid(why))?;
            if headers.iter().any(|(other_origin, other, _)| (other_origin, other) == (&origin, &name)) {
                return Err(setting.invalid(format!("another setting gives {origin} the header {name}; keep one")));
            }
            headers.push((origin, name, value));
        }
        Ok(Self { headers })
    }

    pub fn for_target(&self, target: &Target) -> HeaderMap {
        let own = self.headers.iter().filter(|(origin, ..)| origin == target.origin());
        own.map(|(_, name, value)| (name.clone(), value.clone())).collect()
    }
}

fn parse(text: &str) -> Result<(String, HeaderName, HeaderValue)> {
    let parts = text.split_once(char::is_whitespace).and_then(|(origin, rest)| Some((origin, rest.split_once(':')?)));
    let Some((origin, (name, value))) = parts.filter(|(_, (name, _))| name.split_whitespace().count() == 1) else {
        bail!("write ORIGIN NAME: VALUE, as in https://api.example.org Authorization: Bearer TOKEN");
    };
    let target = Target::parse(origin).context(|| "the origin")?;
    if target.as_str() != format!("{}/", target.origin()) {
        bail!("the origin must have no path or query; rules can limit the paths");
    }
    let (name, value) = headers::parse(name.trim(), value)?;
    Ok((target.origin().into(), name, value))
}

/// Overwrites the secrets that were sent with a request, byte for byte.
pub struct Mask {
    secrets: Vec<Vec<u8>>,
}

impl Mask {
    /// In `Bearer TOKEN` and `id=TOKEN; x=1`, `TOKEN` is the secret.
    pub fn of(sent: &HeaderMap) -> Self {
        let values = sent.iter().filter(|(name, _)| !headers::is_harmless(name)).map(|(_, value)| value.as_bytes());
        let values: Vec<&[u8]> = values.collect();
        let words = values.iter().flat_map(|value| value.split(|byte| b" ;,\"".contains(byte)));
        let words = words.filter_map(|word| word.split(|byte| *byte == b'=').rfind(|part| !part.is_empty()));
        let words = words.chain(values.iter().copied());
        Self { secrets: words.filter(|word| word.len() >= MIN_SECRET_BYTES).map(Into::into).collect() }
    }

    pub fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut().filter(|_| !self.secrets.is_empty()) {
            let mut bytes = value.as_bytes().to_vec();
            self.apply(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).expect("stars are as valid as what they replace");
        }
    }

    pub fn reader<'a>(&'a self, body: Box<dyn Read + 'a>) -> Box<dyn Read + 'a> {
        if self.secrets.is_empty() {
            return body;
        }
        Box::new(Masked { mask: self, body: io::BufReader::new(body), held: Vec::new(), ready: 0 })
    }

    fn apply(&self, bytes: &mut [u8]) {
        let places = |secret| memmem::find_iter(bytes, secret).map(move |at| at..at + Vec::len(secret));
        for place in self.secrets.iter().flat_map(places).collect::<Vec<_>>() {
            bytes[place].fill(b'*');
        }
    }

    /// How many bytes at the end of `bytes` could be the start of a secret.
    fn open_end(&self, bytes: &[u8]) -> usize {
        let overlap = |secret: &Vec<u8>| (1..secret.len()).rev().find(|&count| bytes.ends_with(&secret[..count]));
        self.secrets.iter().filter_map(overlap).max().unwrap_or(0)
    }
}

struct Masked<'a> {
    mask: &'a Mask,
    body: io::BufReader<Box<dyn Read + 'a>>,
    held: Vec<u8>,
    /// How much of `held` is known to be clean.
    ready: usize,
}

impl Read for Masked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready == 0 {
            let arrived = self.body.fill_buf()?;
            let count = arrived.len();
            self.held.extend_from_slice(arrived);
            self.body.consume(count);
            if count == 0 {
                self.ready = self.held.len();
                break;
            }
            self.mask.apply(&mut self.held);
            self.ready = self.held.len() - self.mask.open_end(&self.held);
        }
        let count = (&self.held[..self.ready]).read(buffer)?;
        self.held.drain(..count);
        self.ready -= count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_breaks() {
        let sent = [("authorization", "Bearer hush-hush-1"), ("accept", "text/html"), ("cookie", "sessionid=1")];
        let mask = Mask::of(&sent.into_iter().map(|(name, value)| headers::parse(name, value).unwrap()).collect());
        let body = b"hush-hush-hush-1 text/html sessionid hush";
        for cut in 0..body.len() {
            let mut text = String::new();
            mask.reader(Box::new(body[..cut].chain(&body[cut..]))).read_to_string(&mut text).unwrap();
            assert_eq!(text, "hush-*********** text/html sessionid hush");
        }
    }
}
