//! Checks a tool's `filter` and turns it into search keys.
//!
//! Invariant: every key narrows the search or is refused by name; none is dropped in silence.

use serde_json::{Map, Value};

use super::wire::{Command, uids};
use crate::error::Result;
use crate::server::tool::Shape;
use crate::text::{escape, names};

const HEADERS: [&str; 5] = ["from", "to", "cc", "bcc", "subject"];
const BODIES: [&str; 2] = ["body", "text"];
const DATES: [&str; 6] = ["since", "before", "on", "sent_since", "sent_before", "sent_on"];
const SIZES: [&str; 2] = ["larger", "smaller"];
const STATES: [&str; 13] = [
    "seen",
    "unseen",
    "answered",
    "unanswered",
    "flagged",
    "unflagged",
    "deleted",
    "undeleted",
    "draft",
    "undraft",
    "recent",
    "old",
    "new",
];
const OTHERS: [&str; 5] = ["header", "keyword", "all", "any", "not"];
const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

const MAX_GROUPS: usize = 100;
const MAX_DEPTH: usize = 12;
const MAX_SUBSTRING_CHARS: usize = 500;

/// The most headers that a filter or a list of messages may name.
pub const MAX_HEADERS: usize = 20;

/// A condition on messages.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Filter {
    /// A search key in our own words.
    Key(String),
    /// A header, named in lower case, holds a substring.
    Header(String, String),
    /// `BODY` or `TEXT` holds a substring.
    Content(String, String),
    /// All of these hold.
    All(Vec<Filter>),
    /// At least one of these holds.
    Any(Vec<Filter>),
    /// This does not hold.
    Not(Box<Filter>),
}

impl Filter {
    /// Reads a tool's argument. Without one, every message matches.
    pub fn parse(filter: Option<Map<String, Value>>) -> Result<Self> {
        Parser { groups: 0 }.group(filter.unwrap_or_default(), "filter", 1)
    }

    /// Matches exactly these messages.
    pub fn of_uids(members: &[u32]) -> Self {
        Self::Key(if members.is_empty() { "NOT ALL".into() } else { format!("UID {}", uids::spell(members)) })
    }

    /// Whether it has no condition.
    pub fn is_empty(&self) -> bool {
        *self == Self::All(Vec::new())
    }

    /// It as one search key.
    pub fn key(&self) -> Command {
        match self {
            Self::Key(words) => Command::new(words),
            Self::Header(name, text) if HEADERS.contains(&&**name) => Command::new(&name.to_uppercase()).string(text),
            Self::Header(name, text) => Command::new("HEADER").string(name).string(text),
            Self::Content(word, text) => Command::new(word).string(text),
            Self::All(members) => match &members[..] {
                [] => Command::new("ALL"),
                [only] => only.key(),
                _ => members.iter().map(Self::key).fold(Command::new("("), Command::then).words(")"),
            },
            Self::Any(members) => either(members),
            Self::Not(inner) => Command::new("NOT (").then(inner.key()).words(")"),
        }
    }

    /// The same filter with each header condition that is not ASCII replaced by what `replace` makes of it.
    pub fn without_wide_headers(&self, replace: &mut dyn FnMut(&str, &str) -> Result<Self>) -> Result<Self> {
        let mut each = |members: &[Self]| -> Result<Vec<Self>> {
            members.iter().map(|member| member.without_wide_headers(replace)).collect()
        };
        Ok(match self {
            Self::All(members) => Self::All(each(members)?),
            Self::Any(members) => Self::Any(each(members)?),
            Self::Not(inner) => Self::Not(inner.without_wide_headers(replace)?.into()),
            Self::Header(name, text) if !text.is_ascii() => replace(name, text)?,
            other => other.clone(),
        })
    }
}

/// `OR` takes two keys. Halving keeps the nesting shallow, which servers limit.
fn either(members: &[Filter]) -> Command {
    match members.split_at(members.len() / 2) {
        ([], only) => only[0].key(),
        (first, second) => Command::new("OR").then(either(first)).then(either(second)),
    }
}

struct Parser {
    groups: usize,
}

impl Parser {
    fn group(&mut self, members: Map<String, Value>, place: &str, depth: usize) -> Result<Filter> {
        self.groups += 1;
        if self.groups > MAX_GROUPS + 1 || depth > MAX_DEPTH {
            bail!("a filter may hold {MAX_GROUPS} groups and be {MAX_DEPTH} deep; {place} goes beyond that");
        }
        let mut conditions = Vec::new();
        for (key, value) in members {
            let known = || [&HEADERS[..], &BODIES, &DATES, &SIZES, &STATES, &OTHERS].concat();
            if !known().contains(&&*key) {
                bail!("unknown key {place}.{}; {}", escape::shortened(&key, 60), names::suggest(&key, known()));
            }
            // Some models fill the keys that they do not use.
            if !value.is_null() && value != "" {
                conditions.push(self.condition(&key, value, &format!("{place}.{key}"), depth)?);
            }
        }
        if conditions.is_empty() && depth > 1 {
            bail!("{place} is empty; give it a condition or leave it out");
        }
        Ok(Filter::All(conditions))
    }

    fn condition(&mut self, key: &str, value: Value, place: &str, depth: usize) -> Result<Filter> {
        let conform = |shape: Shape| shape.conform(value.clone(), &|| place.into());
        let mut inner = |value: Value, place: &str| match Shape::Object.conform(value, &|| place.into())? {
            Value::Object(members) => self.group(members, place, depth + 1),
            _ => unreachable!("conformed to an object"),
        };
        let word = key.replace('_', "").to_ascii_uppercase();
        Ok(match key {
            _ if HEADERS.contains(&key) => Filter::Header(key.into(), substring(&conform(Shape::Text)?, place)?),
            _ if BODIES.contains(&key) => Filter::Content(word, substring(&conform(Shape::Text)?, place)?),
            _ if SIZES.contains(&key) => Filter::Key(format!("{word} {}", conform(Shape::Whole(0, u32::MAX.into()))?)),
            _ if STATES.contains(&key) && conform(Shape::Flag)? == true => Filter::Key(word),
            _ if STATES.contains(&key) => Filter::Not(Filter::Key(word).into()),
            _ if DATES.contains(&key) => match value.as_str().and_then(date) {
                Some(date) => Filter::Key(format!("{word} {date}")),
                None => {
                    let given = escape::shortened(&value.to_string(), 60);
                    bail!("{place} must be a day without a time, such as 2026-11-01 or 1-Nov-2026, not {given}")
                }
            },
            "keyword" => match value.as_str().filter(|keyword| is_keyword(keyword)) {
                Some(keyword) => Filter::Key(format!("KEYWORD {keyword}")),
                None => bail!("{place} must be one keyword, such as $Junk"),
            },
            "header" => {
                let headers = conform(Shape::Dictionary)?;
                let headers = headers.as_object().filter(|headers| (1..=MAX_HEADERS).contains(&headers.len()));
                let headers = headers.ok_or_else(|| error!("{place} must name 1 to {MAX_HEADERS} headers"))?;
                let read = |(name, text): (&String, _)| Ok(Filter::Header(header_name(name)?, substring(text, place)?));
                Filter::All(headers.iter().map(read).collect::<Result<_>>()?)
            }
            "not" => Filter::Not(inner(value, place)?.into()),
            _ => {
                let groups = conform(Shape::List(Shape::Object.into()))?;
                let groups = groups.as_array().filter(|groups| !groups.is_empty());
                let groups = groups.ok_or_else(|| error!("{place} is empty; give it a filter or leave it out"))?;
                let read = |(index, group): (_, &Value)| inner(group.clone(), &format!("{place}[{index}]"));
                let members = groups.iter().enumerate().map(read).collect::<Result<_>>()?;
                if key == "all" { Filter::All(members) } else { Filter::Any(members) }
            }
        })
    }
}

fn substring(value: &Value, place: &str) -> Result<String> {
    let text = value.as_str().unwrap_or_default();
    if text.chars().count() > MAX_SUBSTRING_CHARS || text.contains('\0') {
        bail!("{place} must be at most {MAX_SUBSTRING_CHARS} characters, none of them NUL");
    }
    Ok(text.into())
}

/// A header's name in lower case, if it is one.
pub fn header_name(name: &str) -> Result<String> {
    if !(1..=63).contains(&name.len())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    {
        bail!("\"{}\" is no header name: use up to 63 letters, digits, - and _", escape::shortened(name, 70));
    }
    Ok(name.to_ascii_lowercase())
}

/// Whether `word` can be a flag that users and programs invent.
pub fn is_keyword(word: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !br#"(){%*"\]"#.contains(&byte);
    (1..=64).contains(&word.len()) && word.bytes().all(is_allowed)
}

/// An ISO or IMAP date as IMAP spells it, if there is such a day.
fn date(text: &str) -> Option<String> {
    let [first, middle, last] = text.trim().split('-').collect::<Vec<_>>()[..] else { return None };
    let (year, month, day) = match MONTHS.iter().position(|month| month.eq_ignore_ascii_case(middle)) {
        Some(index) => (last, index + 1, first),
        None => (first, middle.parse().ok()?, last),
    };
    let (year, day): (u16, u8) = (year.parse().ok()?, day.parse().ok()?);
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = *[31, 28 + u8::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31].get(month.checked_sub(1)?)?;
    ((1000..=9999).contains(&year) && (1..=days).contains(&day)).then(|| format!("{day}-{}-{year}", MONTHS[month - 1]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spelt(filter: Value) -> Result<String> {
        let key = Filter::parse(filter.as_object().cloned())?.key();
        Ok(String::from_utf8(key.turns("").concat()).unwrap().trim().into())
    }

    #[test]
    fn filters_become_search_keys() {
        for (filter, key) in [
            (json!({"from": "", "to": null}), "ALL"),
            (json!({"seen": false, "larger": "5"}), "(NOT (SEEN) LARGER 5)"),
            (json!({"sent_on": "2024-02-29", "since": "01-nov-2026"}), "(SENTON 29-Feb-2024 SINCE 1-Nov-2026)"),
            (
                json!({"any": [{"to": "a"}, {"new": true}, {"header": {"X-A": ""}}]}),
                r#"OR TO "a" OR NEW HEADER "x-a" """#,
            ),
        ] {
            assert_eq!(spelt(filter).unwrap(), key);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        let deep = (0..12).fold(json!({"seen": true}), |inner, _| json!({"not": inner}));
        for (filter, message) in [
            (json!({"all": [{"subjet": "a"}]}), "unknown key filter.all[0].subjet; did you mean subject?"),
            (json!({"not": {}}), "filter.not is empty"),
            (json!({"any": []}), "filter.any is empty"),
            (json!({"on": "2026-02-29"}), "filter.on must be a day"),
            (json!({"on": "2026-02-01T10:00:00Z"}), "filter.on must be a day"),
            (json!({"larger": 4294967296u64}), "filter.larger must be an integer"),
            (json!({"keyword": "a) OR (b"}), "filter.keyword must be one keyword"),
            (json!({"header": {"a b": "c"}}), "is no header name"),
            (json!({"body": "x".repeat(501)}), "at most 500 characters"),
            (json!({"any": vec![json!({"seen": true}); 101]}), "may hold 100 groups"),
            (deep, "be 12 deep"),
        ] {
            let error = spelt(filter).unwrap_err();
            assert!(error.message().contains(message), "{error}");
        }
    }
}
