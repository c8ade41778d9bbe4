//! Turns the JSON Schema of an elicitation into fields, and fields into a schema.
//!
//! Invariant: a form that parses can be filled in. A schema that we write is valid in every revision that has forms,
//! as long as it holds no multiple choice.

use super::{Bounds, Choice, Field, Form, Format, Kind};
use crate::error::{Context, Result};
use crate::text::escape;
use serde_json::{Map, Value, json};
use std::collections::HashSet;

const MAX_FIELDS: usize = 32;
const MAX_CHOICES: usize = 500;

impl Form {
    /// Reads the parameters of `elicitation/create`.
    pub fn parse(params: &Value) -> Result<Self> {
        if !matches!(&params["mode"], Value::Null) && params["mode"] != "form" {
            bail!("only the mode \"form\" is supported");
        }
        let Some(message) = params["message"].as_str() else { bail!("message must be a string") };
        let schema = &params["requestedSchema"];
        if schema["type"] != "object" {
            bail!("requestedSchema must have \"type\": \"object\"");
        }
        let no_fields = Map::new();
        let properties = optional(schema, "properties", "an object", Value::as_object)?.unwrap_or(&no_fields);
        if properties.len() > MAX_FIELDS {
            bail!("the form has {} fields; at most {MAX_FIELDS} are supported", properties.len());
        }
        let required = optional(schema, "required", "an array of strings", strings)?.unwrap_or_default();
        if let Some(name) = required.iter().find(|name| !properties.contains_key(**name)) {
            bail!("required names {}, which is not among the properties", escape::shortened(name, 80));
        }
        let field = |(name, schema): (&String, &Value)| {
            Field::parse(name, schema, required.contains(&name.as_str()))
                .context(|| format!("field {}", escape::shortened(name, 80)))
        };
        Ok(Self { message: message.into(), fields: properties.iter().map(field).collect::<Result<_>>()? })
    }

    /// The parameters of an `elicitation/create` that shows this form.
    pub fn params(&self) -> Value {
        let properties: Map<_, _> = self.fields.iter().map(|field| (field.name.clone(), field.schema())).collect();
        let required: Vec<_> = self.fields.iter().filter(|field| field.required).map(|field| &field.name).collect();
        let schema = json!({"type": "object", "properties": properties, "required": required});
        json!({"mode": "form", "message": self.message, "requestedSchema": schema})
    }
}

impl Field {
    fn parse(name: &str, schema: &Value, required: bool) -> Result<Self> {
        let text = |key| optional(schema, key, "a string", Value::as_str);
        let title = text("title")?.filter(|title| !title.trim().is_empty()).unwrap_or(name);
        let description = text("description")?.unwrap_or_default().into();
        let mut field = Self { description, ..Self::new(name, title, Kind::parse(schema)?) };
        // A default is only a suggestion, so one that does not fit is dropped.
        field.default = field.check(schema.get("default")).ok().flatten();
        Ok(Self { required, ..field })
    }

    fn schema(&self) -> Value {
        let mut schema = match &self.kind {
            Kind::Text(length, format) => json!({
                "type": "string", "minLength": length.min, "maxLength": length.max, "format": format.map(Format::name),
            }),
            Kind::Integer(range) => json!({"type": "integer", "minimum": range.min, "maximum": range.max}),
            Kind::Number(range) => json!({"type": "number", "minimum": range.min, "maximum": range.max}),
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::One(choices) => {
                let (values, titles): (Vec<_>, Vec<_>) = choices.iter().map(|one| (&one.value, &one.title)).unzip();
                json!({"type": "string", "enum": values, "enumNames": (titles != values).then_some(&titles)})
            }
            Kind::Many(choices, count) => {
                let items: Vec<_> = choices.iter().map(|one| json!({"const": one.value, "title": one.title})).collect();
                json!({"type": "array", "items": {"anyOf": items}, "minItems": count.min, "maxItems": count.max})
            }
        };
        schema["title"] = json!(self.title);
        schema["description"] = json!(Some(&self.description).filter(|text| !text.is_empty()));
        schema["default"] = json!(self.default);
        if let Some(schema) = schema.as_object_mut() {
            schema.retain(|_, value| !value.is_null());
        }
        schema
    }
}

impl Kind {
    fn parse(schema: &Value) -> Result<Self> {
        let count = |min, max| bounds(schema, [min, max], "a whole number, 0 or more", Value::as_u64);
        let range = || bounds(schema, ["minimum", "maximum"], "a number", Value::as_f64);
        Ok(match schema["type"].as_str() {
            Some("string") => match choices(schema)? {
                Some(choices) => Self::One(choices),
                None => Self::Text(count("minLength", "maxLength")?, format(schema)?),
            },
            Some("integer" | "number") if schema.get("enum").is_some() => {
                bail!("only strings can be offered as choices")
            }
            Some("integer") => Self::Integer(range()?),
            Some("number") => Self::Number(range()?),
            Some("boolean") => Self::Boolean,
            Some("array") => {
                let Some(choices) = choices(&schema["items"])? else {
                    bail!("an array needs items.enum or items.anyOf")
                };
                let count = count("minItems", "maxItems")?;
                if count.min.is_some_and(|min| min > choices.len() as u64) {
                    bail!("minItems exceeds the number of choices");
                }
                Self::Many(choices, count)
            }
            _ => bail!("type must be string, integer, number, boolean or array; forms do not nest"),
        })
    }
}

fn format(schema: &Value) -> Result<Option<Format>> {
    let known = |name: &Value| Format::ALL.into_iter().find(|format| name == format.name());
    optional(schema, "format", "email, uri, date or date-time", known)
}

fn choices(schema: &Value) -> Result<Option<Vec<Choice>>> {
    let titled = |items: &Value| -> Option<Vec<Choice>> {
        let one = |item: &Value| {
            let value = item["const"].as_str()?;
            Some(Choice::new(value, item["title"].as_str().unwrap_or(value)))
        };
        items.as_array()?.iter().map(one).collect()
    };
    let choices = if let Some(values) = optional(schema, "enum", "an array of strings", strings)? {
        let names = |names| strings(names).filter(|names| names.len() == values.len());
        let titles = optional(schema, "enumNames", "as many strings as enum has", names)?;
        values
            .iter()
            .zip(titles.as_ref().unwrap_or(&values))
            .map(|(value, title)| Choice::new(*value, *title))
            .collect()
    } else {
        let key = if schema.get("oneOf").is_some() { "oneOf" } else { "anyOf" };
        let Some(choices) = optional(schema, key, "an array of {const, title}", titled)? else { return Ok(None) };
        choices
    };
    if !(1..=MAX_CHOICES).contains(&choices.len()) {
        bail!("it has {} choices; give 1 to {MAX_CHOICES}", choices.len());
    }
    let mut seen = HashSet::new();
    match choices.iter().find(|choice| !seen.insert(&choice.value)) {
        Some(twice) => bail!("the choice {} occurs twice", escape::shortened(&twice.value, 80)),
        None => Ok(Some(choices)),
    }
}

fn bounds<T: PartialOrd + Copy>(
    schema: &Value,
    [least, most]: [&str; 2],
    expected: &str,
    read: fn(&Value) -> Option<T>,
) -> Result<Bounds<T>> {
    let (min, max) = (optional(schema, least, expected, read)?, optional(schema, most, expected, read)?);
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        bail!("{least} exceeds {most}");
    }
    Ok(Bounds { min, max })
}

fn optional<'a, T>(
    schema: &'a Value,
    key: &str,
    expected: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<Option<T>> {
    match &schema[key] {
        Value::Null => Ok(None),
        value => read(value).map(Some).ok_or_else(|| error!("{key} must be {expected}")),
    }
}

pub(super) fn strings(value: &Value) -> Option<Vec<&str>> {
    value.as_array()?.iter().map(Value::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(properties: Value) -> Result<Form> {
        Form::parse(&json!({"message": "m", "requestedSchema": {"type": "object", "properties": properties}}))
    }

    #[test]
    fn every_field_type_survives_a_round_trip_in_order() {
        let parsed = form(json!({
            "z": {"type": "string", "format": "email", "maxLength": 9, "title": "Mail", "description": "d"},
            "i": {"type": "integer", "minimum": 1, "default": 2},
            "n": {"type": "number", "maximum": 1.5},
            "b": {"type": "boolean", "default": false},
            "e": {"type": "string", "enum": ["a", "b"], "enumNames": ["A", "B"]},
            "o": {"type": "string", "oneOf": [{"const": "a", "title": "A"}]},
            "m": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "default": ["b"]},
            "t": {"type": "array", "items": {"anyOf": [{"const": "a", "title": "A"}]}, "minItems": 1},
        }))
        .unwrap();
        assert_eq!(parsed.fields.iter().map(|field| &*field.name).collect::<String>(), "zinbeomt");
        assert_eq!(Form::parse(&parsed.params()).unwrap().fields, parsed.fields);
    }

    #[test]
    fn a_form_that_cannot_be_filled_in_is_refused_by_field() {
        for (schema, cause) in [
            (json!({"type": "object"}), "do not nest"),
            (json!(true), "type must be"),
            (json!({"type": "array", "items": {"type": "string"}}), "items.enum"),
            (json!({"type": "array", "items": {"enum": ["a"]}, "minItems": 2}), "minItems exceeds"),
            (json!({"type": "string", "format": "phone"}), "format must be"),
            (json!({"type": "string", "enum": []}), "0 choices"),
            (json!({"type": "string", "enum": ["a", "a"]}), "twice"),
            (json!({"type": "string", "enum": ["a"], "enumNames": []}), "enumNames"),
            (json!({"type": "number", "minimum": 2, "maximum": 1}), "minimum exceeds maximum"),
        ] {
            let message = form(json!({"x": schema})).unwrap_err().to_string();
            assert!(message.starts_with("field x: ") && message.contains(cause), "{message}");
        }
    }
}
