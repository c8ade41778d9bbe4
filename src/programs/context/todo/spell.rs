//! Writes values as YAML.
//!
//! Invariant: every reader of YAML, 1.1 or 1.2, gets the same value back.

use std::fmt::Write;

use serde_json::{Map, Value};

/// Words that YAML 1.1 reads as something other than text.
const RESERVED: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];

/// What follows the colon of a key at `column`.
pub fn block(value: &Value, column: usize) -> String {
    match value {
        Value::Array(values) if !values.is_empty() => items(values, column + 2),
        Value::Object(members) if !members.is_empty() => entries(members, column + 2),
        other => format!(" {}", flow(other)),
    }
}

/// Each starts with a line feed.
pub fn items(values: &[Value], column: usize) -> String {
    let item = |value: &Value| format!("\n{:column$}- {}", "", block(value, column).trim_start());
    values.iter().map(item).collect()
}

pub fn entries(members: &Map<String, Value>, column: usize) -> String {
    members.iter().map(|(key, value)| format!("\n{:column$}{}:{}", "", scalar(key), block(value, column))).collect()
}

pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(values) => format!("[{}]", values.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", scalar(key), flow(value));
            format!("{{{}}}", members.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// Bare only where every reader of YAML, in any context, takes it as this text.
pub fn scalar(text: &str) -> String {
    let is_bare = text.starts_with(char::is_alphabetic)
        && !text.ends_with([' ', '-'])
        && text.chars().all(|c| c.is_alphanumeric() || " -_./()'".contains(c))
        && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_bare {
        return text.into();
    }
    let mut quoted = String::new();
    for c in Value::from(text).to_string().chars() {
        match c {
            '\u{7F}'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => {
                let _ = write!(quoted, "\\u{:04X}", c as u32);
            }
            _ => quoted.push(c),
        }
    }
    quoted
}
