//! Judges the value of one field, as JSON or as someone typed it.
//!
//! Invariant: an empty optional field is absent from the answer, whatever its type.

use super::{Bounds, Choice, Field, Kind};
use crate::error::Result;
use crate::text::escape;
use serde_json::Value;
use std::fmt::Display;

/// Doubles count exactly up to here.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

impl Field {
    /// The value to put into an answer, if any.
    pub fn check(&self, value: Option<&Value>) -> Result<Option<Value>> {
        let is_empty = |value: &Value| match (value, &self.kind) {
            (Value::String(text), Kind::One(choices)) => text.is_empty() && find(choices, "").is_none(),
            (Value::String(text), _) => text.is_empty(),
            (Value::Array(items), Kind::Many(..)) => items.is_empty() && !self.required,
            _ => value.is_null(),
        };
        let title = || escape::shortened(&self.title, 80);
        match value.filter(|value| !is_empty(value)) {
            None if self.required => bail!("{} is required", title()),
            None => Ok(None),
            Some(value) => self.kind.accept(value).map(Some).ok_or_else(|| {
                error!(
                    "{} must be {}, not {}",
                    title(),
                    self.kind.expected(),
                    escape::shortened(&value.to_string(), 80)
                )
            }),
        }
    }

    /// Its title and what it takes.
    pub fn describe(&self) -> String {
        format!("{}{}; {}", self.title, if self.required { " (required)" } else { "" }, self.kind.expected())
    }

    /// As [`check`](Self::check), for typed text. A choice is given by its value, its title or its number; several are joined by commas.
    pub fn check_typed(&self, typed: &str) -> Result<Option<Value>> {
        let word = typed.trim();
        let value = match &self.kind {
            Kind::Text(_, None) => typed.into(),
            Kind::Text(..) => word.into(),
            _ if word.is_empty() && !matches!(self.kind, Kind::Many(..)) => Value::Null,
            Kind::Integer(_) | Kind::Number(_) => number(word).unwrap_or_else(|| word.into()),
            Kind::Boolean => match word.to_lowercase().as_str() {
                "y" | "yes" | "true" => true.into(),
                "n" | "no" | "false" => false.into(),
                _ => word.into(),
            },
            Kind::One(choices) => pick(choices, word).unwrap_or(word).into(),
            Kind::Many(choices, _) => match pick(choices, word) {
                Some(only) => vec![only].into(),
                None => {
                    let only_numbers = word.chars().all(|c| c.is_ascii_digit() || c == ' ' || c == ',');
                    let words = word.split(|c| c == ',' || (c == ' ' && only_numbers)).map(str::trim);
                    words.filter(|word| !word.is_empty()).map(|word| pick(choices, word).unwrap_or(word)).collect()
                }
            },
        };
        self.check(Some(&value))
    }
}

impl Kind {
    /// What a value must be beyond the obvious, in a few words.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Text(length, None) => length.words().map(|words| format!("{words} characters")),
            Self::Text(..) | Self::Integer(_) | Self::Number(_) => Some(self.expected()),
            Self::Many(_, count) => count.words().map(|words| format!("choose {words}")),
            Self::Boolean | Self::One(_) => None,
        }
    }

    fn expected(&self) -> String {
        let with = |noun: &str, words: Option<String>, unit| match words {
            Some(words) => format!("{noun}, {words}{unit}"),
            None => noun.into(),
        };
        let list = |choices: &[Choice]| {
            escape::shortened(&choices.iter().map(|choice| &*choice.value).collect::<Vec<_>>().join(", "), 300)
        };
        match self {
            Self::Text(length, format) => {
                with(format.map_or("text", |format| format.hint()), length.words(), " characters")
            }
            Self::Integer(range) => with("a whole number", range.words(), ""),
            Self::Number(range) => with("a number", range.words(), ""),
            Self::Boolean => "yes or no".into(),
            Self::One(choices) => format!("one of the offered choices ({})", list(choices)),
            Self::Many(choices, count) => {
                format!("{} of the offered choices ({})", count.words().unwrap_or_else(|| "any".into()), list(choices))
            }
        }
    }

    fn accept(&self, value: &Value) -> Option<Value> {
        let fits = match self {
            Self::Text(length, format) => {
                let text = value.as_str()?;
                length.contains(text.chars().count() as u64) && format.is_none_or(|format| format.fits(text))
            }
            Self::Integer(range) if value.is_f64() => {
                let whole = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() <= LARGEST_EXACT)?;
                return range.contains(whole).then(|| (whole as i64).into());
            }
            Self::Integer(range) | Self::Number(range) => range.contains(value.as_f64()?),
            Self::Boolean => value.is_boolean(),
            Self::One(choices) => find(choices, value.as_str()?).is_some(),
            Self::Many(choices, count) => {
                let picked = value.as_array()?.iter().map(|item| find(choices, item.as_str()?));
                let mut picked = picked.collect::<Option<Vec<_>>>()?;
                picked.sort_unstable();
                picked.dedup();
                let values = picked.iter().map(|&index| choices[index].value.as_str());
                return count.contains(picked.len() as u64).then(|| values.collect());
            }
        };
        fits.then(|| value.clone())
    }
}

impl<T: PartialOrd + Copy + Display> Bounds<T> {
    fn contains(&self, value: T) -> bool {
        self.min.is_none_or(|min| min <= value) && self.max.is_none_or(|max| value <= max)
    }

    fn words(&self) -> Option<String> {
        match (self.min, self.max) {
            (Some(min), Some(max)) if min == max => Some(format!("exactly {min}")),
            (Some(min), Some(max)) => Some(format!("{min} to {max}")),
            (Some(min), None) => Some(format!("at least {min}")),
            (None, Some(max)) => Some(format!("at most {max}")),
            (None, None) => None,
        }
    }
}

fn number(word: &str) -> Option<Value> {
    let float = || serde_json::Number::from_f64(word.parse().ok()?).map(Value::Number);
    word.parse::<i64>().ok().map(Value::from).or_else(float)
}

fn find(choices: &[Choice], value: &str) -> Option<usize> {
    choices.iter().position(|choice| choice.value == value)
}

/// Whether choices can be picked by their place in the list: not if some are numbers themselves.
pub(crate) fn are_numbered(choices: &[Choice]) -> bool {
    let is_place = |text: &str| text.parse().is_ok_and(|place: usize| (1..=choices.len()).contains(&place));
    !choices.iter().any(|choice| is_place(&choice.title))
}

fn pick<'a>(choices: &'a [Choice], word: &str) -> Option<&'a str> {
    let by_place = || choices.get(word.parse::<usize>().ok().filter(|_| are_numbered(choices))?.checked_sub(1)?);
    let by_title = || choices.iter().find(|choice| choice.title == word);
    let by_value = || choices.get(find(choices, word)?);
    let by_any_case = || choices.iter().find(|choice| choice.title.to_lowercase() == word.to_lowercase());
    let picked = by_place().or_else(by_title).or_else(by_value).or_else(by_any_case);
    picked.filter(|_| !word.is_empty()).map(|choice| choice.value.as_str())
}

#[cfg(test)]
mod tests {
    use super::super::Form;
    use serde_json::{Value, json};

    #[test]
    fn typed_text_becomes_a_value_or_a_reason() {
        let colours = json!({"anyOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green, dark"}]});
        let many = json!({"type": "array", "items": colours, "minItems": 1});
        let cases: [(Value, &str, Result<Value, &str>); 15] = [
            (json!({"type": "string"}), "", Ok(Value::Null)),
            (json!({"type": "string", "maxLength": 2}), "éé", Ok(json!("éé"))),
            (json!({"type": "string", "minLength": 2}), "é", Err("at least 2 characters")),
            (json!({"type": "string", "format": "date"}), " 2027-01-02 ", Ok(json!("2027-01-02"))),
            (json!({"type": "integer"}), "3.0", Ok(json!(3))),
            (json!({"type": "integer"}), "3.5", Err("a whole number")),
            (json!({"type": "integer"}), "99999999999999999999", Err("a whole number")),
            (json!({"type": "number", "maximum": 1}), "1.5", Err("at most 1")),
            (json!({"type": "number"}), "inf", Err("a number")),
            (json!({"type": "boolean"}), "No", Ok(json!(false))),
            (json!({"type": "string", "enum": ["2", "1"]}), "1", Ok(json!("1"))),
            (json!({"type": "string", "enum": ["a", "b"]}), "3", Err("offered choices (a, b)")),
            (many.clone(), "2 1 1", Ok(json!(["r", "g"]))),
            (many.clone(), "green, dark", Ok(json!(["g"]))),
            (many, "red, blue", Err("offered choices")),
        ];
        for (schema, typed, expected) in cases {
            let params = json!({"message": "", "requestedSchema": {"type": "object", "properties": {"x": schema}}});
            match (Form::parse(&params).unwrap().fields[0].check_typed(typed), expected) {
                (Ok(value), Ok(expected)) => assert_eq!(value.unwrap_or_default(), expected),
                (Err(error), Err(cause)) => assert!(error.message().contains(cause), "{error}"),
                (got, _) => panic!("{typed:?} gave {got:?}"),
            }
        }
    }
}
