//! Reads and edits JSON that may have comments, trailing commas and a byte order mark.
//!
//! Invariant: an edit replaces one value or inserts one member; every other byte stays, and every comment.

mod extras;
#[cfg(test)]
mod fuzz;

pub use extras::Extra;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;
use serde_json::{Serializer, Value, json};

use self::extras::{BYTE_ORDER_MARK, end_of_string, without_extras};
use crate::error::{Context, Error, Result};
use crate::text::{escape, line_end};

/// A text that is known to be valid.
pub struct Document<'a> {
    text: &'a str,
    file: &'a Path,
    /// With blanks in place of the extras.
    plain: String,
    /// Each with its place.
    extras: Vec<(Extra, Range<usize>)>,
}

/// How far a path leads.
enum Found<'p> {
    Value(Range<usize>),
    /// The object that lacks the first of these keys.
    Gap(Range<usize>, &'p [&'p str]),
    /// The file holds no value at all.
    Nothing,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, file: &'a Path) -> Result<Self> {
        let (plain, extras) = without_extras(text);
        let document = Self { text, file, plain, extras };
        if !document.is_empty() {
            serde_json::from_str::<&RawValue>(&document.plain).map_err(|cause| {
                let (line, cause) = (cause.line(), cause.to_string());
                let cause = cause.split(" at line ").next().unwrap_or_default();
                error!("{}:{line}: invalid JSON: {cause}; mend that line", file.display())
            })?;
        }
        Ok(document)
    }

    /// What it holds beyond plain JSON, each with its line.
    pub fn extras(&self) -> impl Iterator<Item = (Extra, usize)> {
        let first = |kind| self.extras.iter().find(|(extra, _)| *extra == kind);
        let kinds = [Extra::ByteOrderMark, Extra::Comment, Extra::TrailingComma];
        kinds.into_iter().filter_map(first).map(|(extra, span)| (*extra, self.line_of(span.start)))
    }

    /// The text as plain JSON, with every value in its line and column. Nothing if it holds no value.
    ///
    /// Fails if an object has two members of one name, since a parser would drop the first in silence.
    pub fn unambiguous(&self) -> Result<Option<&str>> {
        let (bytes, mut objects, mut at) = (self.plain.as_bytes(), Vec::new(), 0);
        while let Some(&byte) = bytes.get(at) {
            let end = if byte == b'"' { end_of_string(bytes, at + 1) } else { at + 1 };
            match byte {
                b'{' => objects.push(HashSet::new()),
                b'}' => drop(objects.pop()),
                b'"' if bytes[end..].trim_ascii_start().starts_with(b":") => {
                    let name = &self.plain[at..end];
                    if objects.last_mut().is_some_and(|names| !names.insert(name)) {
                        let name = escape::shortened(name, 80);
                        return Err(self.invalid(at, &format!("{name} is given twice; remove or rename one")));
                    }
                }
                _ => {}
            }
            at = end;
        }
        Ok((!self.is_empty()).then_some(&self.plain))
    }

    /// The value at `path`, or null.
    pub fn get(&self, path: &[&str]) -> Result<Value> {
        let Found::Value(span) = self.find(path)? else { return Ok(Value::Null) };
        serde_json::from_str(&self.plain[span.clone()]).map_err(|_| self.invalid(span.start, "cannot read this value"))
    }

    /// The text with `value` at `path`. Missing objects on the way are made.
    pub fn with(&self, path: &[&str], value: &Value) -> Result<String> {
        let nest = |keys: &[&str]| keys.iter().rfold(value.clone(), |inner, key| json!({*key: inner}));
        let (text, end) = (self.text, self.line_end());
        Ok(match self.find(path)? {
            Found::Nothing => {
                let is_at_line_start = text.trim_start_matches(BYTE_ORDER_MARK).is_empty() || text.ends_with('\n');
                [text, if is_at_line_start { "" } else { end }, &self.pretty(&nest(path), "")?, end].concat()
            }
            Found::Value(span) => [&text[..span.start], &self.in_place_of(&span, value)?, &text[span.end..]].concat(),
            Found::Gap(object, keys) => self.with_member(object, keys[0], &nest(&keys[1..]))?,
        })
    }

    /// `value`, with the comments from within `span` at its top.
    fn in_place_of(&self, span: &Range<usize>, value: &Value) -> Result<String> {
        let indent = self.indent_at(span.start);
        let (mut new, next_line) =
            (self.pretty(value, indent)?, [self.line_end(), indent, self.indent_step()].concat());
        let within = self.extras.iter().filter(|(extra, at)| *extra == Extra::Comment && span.contains(&at.start));
        let comments: String = within.flat_map(|(_, at)| [&self.text[at.clone()], &next_line]).collect();
        new.insert_str(new.find(&next_line).map_or(0, |at| at + next_line.len()), &comments);
        Ok(new)
    }

    fn with_member(&self, object: Range<usize>, key: &str, value: &Value) -> Result<String> {
        let (text, end, close) = (self.text, self.line_end(), object.end - 1);
        let after_values = self.plain[..close].trim_end().len();
        // Never within a line comment, which a new line would end early, and never between CR and LF.
        let last_word = text[..close].trim_ascii_end().len();
        let after_comments = text[last_word..close].find(['\r', '\n']).map_or(last_word, |at| last_word + at);
        let is_empty = after_values == object.start + 1;
        let has_comma =
            self.extras.iter().any(|it| it.0 == Extra::TrailingComma && (after_values..close).contains(&it.1.start));
        let (before, after) = (if is_empty || has_comma { "" } else { "," }, if has_comma { "," } else { "" });
        let (key, outer) = (Value::from(key), self.indent_at(object.start));
        let is_one_line = !text[object.clone()].contains(['\r', '\n']);
        let member = if is_one_line && !is_empty {
            format!(" {key}: {value}{after}")
        } else {
            let indent = [outer, self.indent_step()].concat();
            let closing = if is_one_line { [end, outer].concat() } else { String::new() };
            format!("{end}{indent}{key}: {}{after}{closing}", self.pretty(value, &indent)?)
        };
        Ok([&text[..after_values], before, &text[after_values..after_comments], &member, &text[after_comments..]]
            .concat())
    }

    fn find<'p>(&self, path: &'p [&'p str]) -> Result<Found<'p>> {
        if self.is_empty() {
            return Ok(Found::Nothing);
        }
        let span_of = |part: &str| {
            let start = part.as_ptr().addr() - self.plain.as_ptr().addr();
            start..start + part.len()
        };
        let (mut here, mut name) = (self.plain.trim(), "the whole file");
        for (depth, key) in path.iter().enumerate() {
            // Of two members with one name the last counts, as in JavaScript.
            let members: HashMap<String, &RawValue> = serde_json::from_str(here).map_err(|_| {
                self.invalid(span_of(here).start, &format!("{} must be an object, in braces", escape::line(name)))
            })?;
            match members.get(*key) {
                Some(&member) => (here, name) = (member.get(), key),
                None => return Ok(Found::Gap(span_of(here), &path[depth..])),
            }
        }
        Ok(Found::Value(span_of(here)))
    }

    fn pretty(&self, value: &Value, indent: &str) -> Result<String> {
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(self.indent_step().as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter)).context(|| "cannot write JSON")?;
        Ok(String::from_utf8_lossy(&bytes).replace('\n', &[self.line_end(), indent].concat()))
    }

    fn is_empty(&self) -> bool {
        self.plain.bytes().all(|byte| b" \t\r\n".contains(&byte))
    }

    fn line_end(&self) -> &'static str {
        line_end(self.text)
    }

    fn line_of(&self, offset: usize) -> usize {
        1 + self.plain[..offset].matches('\n').count()
    }

    fn indent_at(&self, offset: usize) -> &str {
        indent_of(self.text[..offset].rsplit('\n').next().unwrap_or_default())
    }

    /// The indentation of the first indented member.
    fn indent_step(&self) -> &str {
        let members = self.text.lines().filter(|line| line.trim_start().starts_with('"'));
        members.map(indent_of).find(|indent| !indent.is_empty()).unwrap_or("  ")
    }

    fn invalid(&self, offset: usize, why: &str) -> Error {
        error!("{}:{}: {why}", self.file.display(), self.line_of(offset))
    }
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with_entry(text: &str) -> Result<String> {
        Document::parse(text, Path::new("f"))?.with(&["s", "n"], &json!(1))
    }

    #[test]
    fn a_new_member_follows_the_style_of_its_neighbours() {
        for (old, new) in [
            ("", "{\n  \"s\": {\n    \"n\": 1\n  }\n}\n"),
            ("{\"s\":{\"a\":2 // b\r}}", "{\"s\":{\"a\":2, // b\n  \"n\": 1\r}}"),
            ("// only", "// only\n{\n  \"s\": {\n    \"n\": 1\n  }\n}\n"),
            ("{\n\t\"s\": {}\n}", "{\n\t\"s\": {\n\t\t\"n\": 1\n\t}\n}"),
            (r#"{"s":{"a":"//,}"}}"#, r#"{"s":{"a":"//,}", "n": 1}}"#),
            (
                "{\r\n \"s\": {\r\n  \"a\": 2 // é \r\n }\r\n}",
                "{\r\n \"s\": {\r\n  \"a\": 2, // é \r\n  \"n\": 1\r\n }\r\n}",
            ),
            ("{\n \"s\": {\n  \"a\": [2,],\n },\n}", "{\n \"s\": {\n  \"a\": [2,],\n  \"n\": 1,\n },\n}"),
            (r#"{"s":{"n":0},"s":{"n":/*a*/0/*b*/}}"#, r#"{"s":{"n":0},"s":{"n":/*a*/1/*b*/}}"#),
            (r#"{"cut":"\ud83d","s":{"n":1e999}}"#, r#"{"cut":"\ud83d","s":{"n":1}}"#),
        ] {
            assert_eq!(with_entry(old).unwrap(), new);
        }
    }

    #[test]
    fn a_replaced_value_keeps_its_comments() {
        let old = Document::parse("{\n \"a\": [\n  1, // b\n  /* c */ 2,\n ]\n}", Path::new("f")).unwrap();
        assert_eq!(old.with(&["a"], &json!([3])).unwrap(), "{\n \"a\": [\n  // b\n  /* c */\n  3\n ]\n}");
        assert_eq!(old.with(&["a"], &json!({})).unwrap(), "{\n \"a\": // b\n  /* c */\n  {}\n}");
    }

    #[test]
    fn a_name_may_recur_only_in_another_object() {
        let check = |text| Document::parse(text, Path::new("f"))?.unambiguous().map(drop);
        assert_eq!(check(r#"{"a": {"a": "a", "b": "}"}, "b": [{"a": 1}, {"a": 2}] /* "a": */}"#), Ok(()));
        assert!(check("{\"a\": {},\n\"a\" : 1}").unwrap_err().message().starts_with("f:2: \"a\" is given twice"));
    }

    #[test]
    fn a_fault_is_named_by_its_line() {
        for text in [
            "{\n,}",
            "{\n\"a\":[1,,]}",
            "{\n/* open }",
            "{\n'a':1}",
            "{}\n{}",
            "\n[]",
            "\n\x0C",
            "{\n\"s\":null}",
            "{\n\"\\",
        ] {
            assert!(with_entry(text).unwrap_err().message().starts_with("f:2: "), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(256))]

        #[test]
        fn whatever_stands_between_the_tokens_stays(
            gaps in prop::collection::vec(r#"( |\t|\n|\r\n|/\*[é,}"\n]{0,3}\*/|//[é,}" ]{0,3}\r?\n){0,3}"#, 11),
            inner in prop::sample::select(vec![["", "", "", ""], [r#""a""#, ":", "2", ""], [r#""a""#, ":", "2", ","]]),
        ) {
            let tokens = [&["{", r#""s""#, ":", "{"][..], &inner, &["}", "}", ""]].concat();
            let old: String = gaps.iter().zip(tokens).flat_map(|(gap, token)| [gap.as_str(), token]).collect();
            let new = with_entry(&old).unwrap();
            let mut expected = Document::parse(&old, Path::new("f")).unwrap().get(&[]).unwrap();
            expected["s"]["n"] = json!(1);
            prop_assert_eq!(Document::parse(&new, Path::new("f")).unwrap().get(&[]).unwrap(), expected);
            let mut rest = new.chars();
            prop_assert!(old.chars().all(|kept| rest.any(|c| c == kept)));
        }
    }
}
