//! Parses the ranges of lines that tools take: those of Ex, without marks.
//!
//! Invariant: a range that passes holds addresses and nothing else, so no plugin can take part of it for a command.

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::text::escape;

/// Beyond any buffer, and safe to add to in Vim.
const MAX_LINE: i64 = i32::MAX as i64;

/// A range, as our plugin takes it.
#[derive(Debug, Serialize)]
pub struct Range<'a> {
    #[serde(skip)]
    text: &'a str,
    start: Address,
    end: Option<Address>,
    /// Whether the end counts from the start, as after `;`.
    chained: bool,
}

#[derive(Debug, Serialize)]
struct Address {
    /// A line number, `.`, `$`, or a pattern after `/` or `?`.
    base: Value,
    offset: i64,
}

impl<'a> Range<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim();
        let parsed = || {
            let mut rest = if text == "%" { "1,$" } else { text };
            let start = Address::take(&mut rest)?;
            let chained = rest.starts_with(';');
            let end = match rest.strip_prefix([',', ';']) {
                Some(after) => {
                    rest = after;
                    Some(Address::take(&mut rest)?)
                }
                None => None,
            };
            (rest.is_empty() && !text.contains(['\0', '\n', '\r'])).then_some(Self { text, start, end, chained })
        };
        parsed().ok_or_else(|| {
            error!(
                "rpc/bad_or_unsupported_range: \"{}\"; write %, an address, or two joined by , or ;. An address is a \
                 line number, ., $, /re/ or ?re?, with any offsets such as +3",
                escape::shortened(text, 60)
            )
        })
    }

    /// What to send: the original plugin parses the text itself.
    pub fn on_wire(&self, is_ours: bool) -> Value {
        if is_ours { json!(self) } else { json!(self.text) }
    }
}

impl Address {
    fn take(rest: &mut &str) -> Option<Self> {
        *rest = rest.trim_start();
        let base = match rest.chars().next()? {
            '+' | '-' => json!("."),
            sign @ ('.' | '$') => {
                *rest = &rest[1..];
                json!(sign)
            }
            delimiter @ ('/' | '?') => json!(take_search(rest, delimiter)?),
            _ => json!(take_number(rest)?),
        };
        let mut offset = 0i64;
        loop {
            *rest = rest.trim_start();
            let Some(after) = rest.strip_prefix(['+', '-']) else { return Some(Self { base, offset }) };
            let sign = if rest.starts_with('+') { 1 } else { -1 };
            *rest = after;
            offset = (offset + sign * take_number(rest).unwrap_or(1)).clamp(-MAX_LINE, MAX_LINE);
        }
    }
}

fn take_number(rest: &mut &str) -> Option<i64> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| digits.parse().map_or(MAX_LINE, |number: i64| number.min(MAX_LINE)))
}

/// The opening delimiter and the pattern. An empty pattern would stand for the user's last search.
fn take_search(rest: &mut &str, delimiter: char) -> Option<String> {
    let (mut search, mut chars) = (String::from(delimiter), rest[1..].chars());
    loop {
        match chars.next()? {
            '\\' => match chars.next()? {
                escaped if escaped == delimiter => search.push(escaped),
                escaped => search.extend(['\\', escaped]),
            },
            end if end == delimiter => break,
            other => search.push(other),
        }
    }
    *rest = chars.as_str();
    (search.len() > 1).then_some(search)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_pass() {
        for text in ["", "'a", "1,", ",2", "1,2,3", "%+1", "1d", "1|q", "/a", "//", "/a\\/", "/a\n/", "1 2", "*", "é"]
        {
            assert!(Range::parse(text).is_err(), "{text:?}");
        }
        let range = Range::parse(r" ?a\?\.?--+3 ; +99999999999999999999").unwrap();
        let (start, end) = (json!({"base": r"?a?\.", "offset": 1}), json!({"base": ".", "offset": MAX_LINE}));
        assert_eq!(range.on_wire(true), json!({"start": start, "end": end, "chained": true}));
    }
}
