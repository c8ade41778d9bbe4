//! Paths as text, whatever bytes they have.
//!
//! Invariant: every name that a result shows can be passed back. A control character, or a byte that
//! is not UTF-8, is spelt `\x{FF}`; all other text is literal.

use crate::text::diff::lines;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display, Write};
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const ESCAPE: &str = "\\x{";

/// A path that can travel as JSON.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Location(pub PathBuf);

impl Location {
    /// The path that `text` spells. Text that no listing would show is taken as it stands.
    pub fn parse(text: &str) -> Self {
        let decoded = text.contains(ESCAPE).then(|| decode(text)).flatten().filter(|path| spell(path) == text);
        Self(decoded.map_or_else(|| text.into(), PathBuf::from))
    }

    /// As results spell it: from `workdir` if it lies inside, else whole.
    pub fn shown_from(&self, workdir: &Path) -> Cow<'_, str> {
        show(&self.0, workdir)
    }
}

/// `path` for a message: from `workdir` if it lies inside, else whole.
pub fn show<'a>(path: &'a Path, workdir: &Path) -> Cow<'a, str> {
    match path.strip_prefix(workdir).unwrap_or(path) {
        relative if relative.as_os_str().is_empty() => ".".into(),
        relative => spell(relative),
    }
}

/// How results spell `name`.
pub fn spell(name: &(impl AsRef<OsStr> + ?Sized)) -> Cow<'_, str> {
    let needs_escape = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    let name = name.as_ref();
    if let Some(text) = name.to_str().filter(|text| !text.contains(|c| c == '\\' || needs_escape(c))) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        for (at, c) in chunk.valid().char_indices() {
            if needs_escape(c) || chunk.valid()[at..].starts_with(ESCAPE) {
                for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                    let _ = write!(text, "{ESCAPE}{byte:02X}}}");
                }
            } else {
                text.push(c);
            }
        }
        text.push_str(&lines::show(chunk.invalid()));
    }
    text.into()
}

fn decode(text: &str) -> Option<OsString> {
    let mut pieces = text.split(ESCAPE);
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_once('}')?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    Some(OsString::from_vec(bytes))
}

impl Deref for Location {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spell(&self.0))
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&spell(&self.0))
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::parse(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_from_its_spelling() {
        let names: [&[u8]; 6] = [b"a b%", b"caf\xE9", b"a\tb\n", br"a\b", br"\x{E9}", b"\\\xFF\xE2\x80\xA8\\x{"];
        for name in names.map(OsStr::from_bytes) {
            assert_eq!(Location::parse(&spell(name)).as_os_str(), name);
        }
    }

    #[test]
    fn other_escapes_are_literal() {
        for text in [r"\x{2E}\x{2E}\x{2F}", r"\x{e9}", r"\x{"] {
            assert_eq!(Location::parse(text).as_os_str(), text);
        }
    }
}
