//! The shapes of arguments. One shape yields the schema, the check of what arrives, and the manual's entry.
//!
//! Invariant: a value of the wrong JSON type is converted only where it has one reading.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::config::manual::Item;
use crate::error::Result;
use crate::text::{escape, names};

/// Larger whole numbers are rounded on their way through a client.
pub const MAX_WHOLE: u64 = (1 << 53) - 1;

/// What an argument may be.
#[derive(Debug, Clone)]
pub enum Shape {
    /// A string.
    Text,
    /// A string, for which true and false stand for their names.
    TextOrFlag,
    /// True or false.
    Flag,
    /// A whole number between these, inclusive.
    Whole(u64, u64),
    /// Any number.
    Number,
    /// One of these strings.
    Choice(&'static [&'static str]),
    /// An array.
    List(Box<Shape>),
    /// An object with these fields.
    Record(Vec<Field>),
    /// An object with any keys, whose values are strings.
    Dictionary,
    /// Any object.
    Object,
}

/// A named argument.
#[derive(Debug, Clone)]
pub struct Field {
    /// Its key.
    pub name: &'static str,
    /// For the model. May be empty.
    pub help: String,
    /// What it may be.
    pub shape: Shape,
    /// Whether it may be missing and then has no value.
    pub is_optional: bool,
    /// Whether an empty string or array is a value, and not a model's filler.
    pub keeps_empty: bool,
    /// Its value when it is missing.
    pub default: Option<Value>,
}

impl Shape {
    /// Its `type` in a schema.
    fn json_type(&self) -> &'static str {
        match self {
            Self::Text | Self::TextOrFlag | Self::Choice(_) => "string",
            Self::Flag => "boolean",
            Self::Whole(..) => "integer",
            Self::Number => "number",
            Self::List(_) => "array",
            Self::Record(_) | Self::Dictionary | Self::Object => "object",
        }
    }

    /// The JSON Schema, in the small dialect that every client takes.
    fn schema(&self) -> Schema<'_> {
        let plain = Schema { r#type: self.json_type(), ..Schema::default() };
        match self {
            Self::Text | Self::TextOrFlag | Self::Flag | Self::Number | Self::Object => plain,
            Self::Whole(min, max) => {
                Schema { minimum: Some(*min), maximum: (*max != MAX_WHOLE).then_some(*max), ..plain }
            }
            Self::Choice(names) => Schema { r#enum: names, ..plain },
            Self::List(item) => Schema { items: Some(Box::new(item.schema())), ..plain },
            Self::Dictionary => Schema { additional_properties: Some(Box::new(Self::Text.schema())), ..plain },
            Self::Record(fields) => Schema::of_record(fields),
        }
    }

    /// What is accepted, in words.
    fn wanted(&self) -> String {
        match self {
            Self::Text | Self::TextOrFlag => "a string".into(),
            Self::Flag => "true or false".into(),
            Self::Whole(min, MAX_WHOLE) => format!("an integer of at least {min}, and below 2^53"),
            Self::Whole(min, max) => format!("an integer from {min} to {max}"),
            Self::Number => "a number".into(),
            Self::Choice(names) => format!("one of {}", names.join(", ")),
            Self::List(item) => format!("an array, each item {}", item.wanted()),
            Self::Record(fields) => {
                format!("an object with {}", fields.iter().map(|field| field.name).collect::<Vec<_>>().join(", "))
            }
            Self::Dictionary => "an object whose values are strings".into(),
            Self::Object => "an object".into(),
        }
    }

    /// `value` in exactly this shape, with defaults filled in and filler dropped. `place` names it in errors.
    pub fn conform(&self, value: Value, place: &dyn Fn() -> String) -> Result<Value> {
        let refuse = |value: &Value| {
            error!("{} must be {}, not {}", place(), self.wanted(), escape::shortened(&value.to_string(), 80))
        };
        match (self, self.unquote(value)) {
            (Self::Text, value @ Value::String(_))
            | (Self::Flag, value @ Value::Bool(_))
            | (Self::Number, value @ Value::Number(_))
            | (Self::Object, value @ Value::Object(_)) => Ok(value),
            (Self::TextOrFlag, Value::Bool(flag)) => Ok(flag.to_string().into()),
            (Self::TextOrFlag, value) => Self::Text.conform(value, place),
            // The digits of a fraction, as in 1.10, are lost by now.
            (Self::Text, Value::Number(number)) if !number.is_f64() => Ok(number.to_string().into()),
            (Self::Whole(min, max), value) => {
                let number = value.as_f64().filter(|number| number.fract() == 0.0);
                let number = number.filter(|number| (*min as f64..=*max as f64).contains(number));
                number.map(|number| (number as u64).into()).ok_or_else(|| refuse(&value))
            }
            (Self::Choice(names), value) => {
                let typed = value.as_str().unwrap_or_default().trim();
                let name = names.iter().find(|name| name.eq_ignore_ascii_case(typed));
                name.map(|name| (*name).into()).ok_or_else(|| refuse(&value))
            }
            (Self::List(item), Value::Array(values)) => {
                let conform = |(index, value)| item.conform(value, &|| format!("{}[{index}]", place()));
                values.into_iter().enumerate().map(conform).collect()
            }
            (Self::List(item), lone) => Ok(Value::Array(vec![item.conform(lone, &|| format!("{}[0]", place()))?])),
            (Self::Dictionary, Value::Object(members)) => {
                let conform = |(key, value): (String, Value)| {
                    let value =
                        Self::Text.conform(value, &|| format!("{}.{}", place(), escape::shortened(&key, 60)))?;
                    Ok((key, value))
                };
                members.into_iter().map(conform).collect()
            }
            (Self::Record(fields), Value::Object(members)) => {
                conform_fields(fields, members, &|| place() + ".").map(Value::Object)
            }
            (_, value) => Err(refuse(&value)),
        }
    }

    /// Some clients send every value as a string that holds its JSON.
    fn unquote(&self, value: Value) -> Value {
        let inner = match (self, &value) {
            (Self::Text | Self::Choice(_), _) => None,
            (Self::Flag, Value::String(text)) => text.trim().to_ascii_lowercase().parse().ok().map(Value::Bool),
            (Self::List(_), Value::String(text)) => serde_json::from_str(text).ok().filter(Value::is_array),
            (_, Value::String(text)) => serde_json::from_str(text).ok(),
            _ => None,
        };
        inner.unwrap_or(value)
    }
}

/// A JSON Schema. It borrows and is written out directly: a tree of values took half of a server's start.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema<'a> {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimum: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    maximum: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    r#enum: &'a [&'a str],
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Schema<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional_properties: Option<Box<Schema<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "by_name")]
    properties: Option<&'a [Field]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<&'a Value>,
}

impl<'a> Schema<'a> {
    /// That of an object with these fields.
    pub fn of_record(fields: &'a [Field]) -> Self {
        let required = fields.iter().filter(|field| field.is_required()).map(|field| field.name).collect();
        Self { r#type: "object", properties: Some(fields), required, ..Self::default() }
    }
}

fn by_name<S: Serializer>(fields: &Option<&[Field]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.unwrap_or_default().iter().map(|field| (field.name, field.schema())))
}

/// The members of an object, checked against `fields` and in their order. `prefix` precedes names in errors.
pub fn conform_fields(
    fields: &[Field],
    mut members: Map<String, Value>,
    prefix: &dyn Fn() -> String,
) -> Result<Map<String, Value>> {
    if let Some(key) = members.keys().find(|key| fields.iter().all(|field| field.name != *key)) {
        let hint = names::suggest(key, fields.iter().map(|field| field.name));
        bail!("unknown argument {}{}; {hint}", prefix(), escape::shortened(key, 60));
    }
    let mut conformed = Map::with_capacity(fields.len());
    for field in fields {
        let place = || prefix() + field.name;
        let given = members.get_mut(field.name).map(|value| field.shape.unquote(value.take()));
        let value = match given.filter(|value| !field.is_filler(value)).or_else(|| field.default.clone()) {
            Some(value) => field.shape.conform(value, &place)?,
            None if field.is_optional => continue,
            None if field.keeps_empty => bail!("{} is required: give {}", place(), field.shape.wanted()),
            None => bail!("{} is required and must not be empty: give {}", place(), field.shape.wanted()),
        };
        conformed.insert(field.name.into(), value);
    }
    Ok(conformed)
}

impl Field {
    fn is_required(&self) -> bool {
        !self.is_optional && self.default.is_none()
    }

    fn is_filler(&self, value: &Value) -> bool {
        match (value, &self.shape) {
            (Value::Null, _) => true,
            (Value::String(text), Shape::Text) => text.is_empty() && !self.keeps_empty,
            (Value::String(text), _) => text.is_empty(),
            (Value::Array(items), Shape::List(_)) => items.is_empty() && !self.keeps_empty,
            (Value::Array(items), _) => items.is_empty(),
            (Value::Object(members), Shape::Dictionary) => members.is_empty(),
            _ => false,
        }
    }

    fn schema(&self) -> Schema<'_> {
        let default = self.default.as_ref().filter(|default| **default != false);
        Schema { description: &self.help, default, ..self.shape.schema() }
    }

    /// The entry in `--tool-help` and the manual.
    pub fn manual(&self) -> Item {
        let default = self.default.as_ref().map(|default| format!("default: {default}"));
        let values = match &self.shape {
            Shape::Choice(names) => Some(format!("values: {}", names.join(", "))),
            Shape::Whole(min, max) if *max != MAX_WHOLE => Some(format!("values: {min} to {max}")),
            _ => None,
        };
        let notes = default.into_iter().chain(values).collect::<Vec<_>>().join("; ");
        let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
        let need = if self.is_required() { "required" } else { "optional" };
        let mut item = Item::new(format!("{}  {}  {need}{notes}", self.name, self.shape.json_type()), &self.help);
        let shape = if let Shape::List(item) = &self.shape { item } else { &self.shape };
        if let Shape::Record(fields) = shape {
            item.parts = fields.iter().map(Self::manual).collect();
        }
        item
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{Argument, Between, List, Text};
    use super::*;

    crate::choice! { enum Mode { Fixed = "fixed", Regex = "regex" } }

    crate::record! {
        #[expect(dead_code, reason = "only the shape is used")]
        struct Sample {
            name: Option<String>,
            content: Option<Text>,
            count: Between<1, 9> = 3,
            flag: Option<bool>,
            paths: Option<Vec<String>>,
            grants: Option<List<String>>,
            r#type: Option<Mode>,
        }
    }

    fn conform(arguments: Value) -> Result<Value> {
        Sample::shape().conform(arguments, &|| "x".into())
    }

    #[test]
    fn a_value_with_one_reading_is_converted() {
        let sent = json!({"name": 404, "count": "2.0", "flag": "True", "paths": "[id].ts", "grants": "[\"a\"]", "type": "FIXED"});
        let meant =
            json!({"name": "404", "count": 2, "flag": true, "paths": ["[id].ts"], "grants": ["a"], "type": "fixed"});
        assert_eq!(conform(sent), Ok(meant));
        assert_eq!(conform(json!({"name": "[1]"})).unwrap()["name"], "[1]");
    }

    #[test]
    fn filler_is_dropped_unless_empty_has_a_meaning() {
        let sent = json!({"name": "", "content": "", "count": null, "flag": "", "paths": [], "grants": [], "type": ""});
        assert_eq!(conform(sent), Ok(json!({"content": "", "count": 3, "grants": []})));
    }

    #[test]
    fn a_refusal_names_the_field_what_came_and_what_would_do() {
        for (sent, message) in [
            (json!({"count": "ten"}), "x.count must be an integer from 1 to 9, not \"ten\""),
            (json!({"count": 1.5}), "x.count must be an integer from 1 to 9, not 1.5"),
            (json!({"name": 1.10}), "x.name must be a string, not 1.1"),
            (json!({"paths": ["a", {}]}), "x.paths[1] must be a string, not {}"),
            (json!({"path": "a"}), "unknown argument x.path; did you mean paths?"),
        ] {
            assert_eq!(conform(sent).unwrap_err().message(), message);
        }
    }
}
