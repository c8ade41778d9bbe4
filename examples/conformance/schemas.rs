//! Tools whose schemas use keywords that `tool!` never writes.
#![allow(non_snake_case, reason = "the suite names the arguments")]

use anyevent_mcp::error::Result;
use anyevent_mcp::protocol::Output;
use anyevent_mcp::server::{Call, Hints, Run, Text, Tools, tool};
use serde_json::{Map, Value, json};

use crate::Fixture;

tool! {
    /// Tool with JSON Schema 2020-12 features
    "json_schema_2020_12_tool" (Hints::READS) => struct Contact {
        name: Option<String>,
        address: Option<Map<String, Value>>,
        contactMethod: Option<String>,
        phone: Option<String>,
        email: Option<String>,
    }
}

impl Run<Fixture> for Contact {
    fn run(self, _: &Fixture, _: &Call) -> Result<Output> {
        Ok(Output::text(json!([self.name, self.address, self.contactMethod, self.phone, self.email]).to_string()))
    }
}

tool! {
    /// Return an argument that HTTP clients repeat in a header.
    "test_header_argument" (Hints::READS) => struct Region {
        region: Text,
    }
}

impl Run<Fixture> for Region {
    fn run(self, _: &Fixture, _: &Call) -> Result<Output> {
        Ok(Output::text(self.region.0))
    }
}

pub fn add(tools: &mut Tools<Fixture>) {
    tools.add::<Contact>().add::<Region>();
}

pub fn written_by_hand(tool: &str) -> Option<Value> {
    let string = || json!({"type": "string"});
    match tool {
        "test_header_argument" => Some(json!({
            "type": "object",
            "properties": {"region": {"type": "string", "x-mcp-header": "Region"}},
            "required": ["region"],
        })),
        "json_schema_2020_12_tool" => Some(json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "$defs": {
                "address": {"$anchor": "addressDef", "type": "object", "properties": {"street": string(), "city": string()}},
            },
            "properties": {
                "name": string(),
                "address": {"$ref": "#/$defs/address"},
                "contactMethod": {"type": "string", "enum": ["phone", "email"]},
                "phone": string(),
                "email": string(),
            },
            "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
            "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
            "then": {"required": ["phone"]},
            "else": {"required": ["email"]},
            "additionalProperties": false,
        })),
        _ => None,
    }
}
