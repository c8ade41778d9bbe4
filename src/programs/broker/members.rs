//! A JSON object whose members can be changed while the others stay as they were written.
//!
//! Invariant: no value is decoded on the way, so every digit and unknown field survives.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::protocol::wire;

/// Keys in their order, each with its value as JSON text.
#[derive(Default, Clone)]
pub struct Members<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Members<'a> {
    /// Nothing if `json` is no object.
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// The JSON text of a member. Of two with one key, the last counts.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, json)| &**json)
    }

    /// A member, if it is of this type.
    pub fn decode<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.get(key)?).ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, json)| (&**key, &**json))
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, key: &'a str, json: impl Into<Cow<'a, str>>) -> &mut Self {
        let place = self.0.iter().position(|(name, _)| name == key).unwrap_or(self.0.len());
        if place < self.0.len() {
            self.retain(|name| name != key);
        }
        self.0.insert(place, (key.into(), json.into()));
        self
    }

    /// As [`set`](Self::set), to a string.
    pub fn set_text(&mut self, key: &'a str, text: &str) -> &mut Self {
        self.set(key, wire::string(text))
    }

    pub fn take(&mut self, key: &str) -> Option<Cow<'a, str>> {
        let (_, json) = self.0.remove(self.0.iter().rposition(|(name, _)| name == key)?);
        self.retain(|name| name != key);
        Some(json)
    }

    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.0.retain(|(key, _)| keeps(key));
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_json(&self) -> String {
        let mut json =
            String::with_capacity(self.iter().map(|(key, value)| key.len() + value.len() + 4).sum::<usize>() + 2);
        json.push('{');
        for (index, (key, value)) in self.iter().enumerate() {
            json.push_str(if index == 0 { "" } else { "," });
            if key.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
                json.extend(["\"", key, "\":", value]);
            } else {
                json.extend([&wire::string(key), ":", value]);
            }
        }
        json + "}"
    }
}

/// The items of a JSON array, as they were written. Anything else has none.
pub fn items(json: &str) -> Vec<&str> {
    serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default().into_iter().map(RawValue::get).collect()
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Reader;

        impl<'de> Visitor<'de> for Reader {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(8);
                while let Some((Key(key), value)) = map.next_entry::<Key, &RawValue>()? {
                    members.push((key, value.get().into()));
                }
                Ok(Members(members))
            }
        }
        from.deserialize_map(Reader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_reaches_every_spelling_of_its_key_and_nothing_else() {
        let mut members = Members::parse(r#"{"name":"a", "n":1.10e+400, "q\"":[ 1 ], "n\u0061me":"b"}"#).unwrap();
        assert_eq!(members.decode::<String>("name").as_deref(), Some("b"));
        assert_eq!(members.set_text("name", "c").to_json(), r#"{"name":"c","n":1.10e+400,"q\"":[ 1 ]}"#);
    }
}
