//! Describes the JSON API as OpenAPI 3.1, from the entries of `tools/list`.
//!
//! Invariant: the document holds no token, so it can be saved and passed on.

use serde_json::{Map, Value, json};

use crate::server::Server;

const FAILURES: [(&str, &str); 3] = [
    ("403", "A rule or the owner denied the call."),
    ("422", "The arguments were wrong, or the tool failed."),
    ("default", "The request was refused before it reached the tool."),
];

pub(super) fn describe(server: &Server, tools: &Value) -> Value {
    let tools = tools.as_array().into_iter().flatten();
    let path = |tool: &Value| Some((format!("/{}", tool["name"].as_str()?), json!({"post": operation(tool)})));
    let message = json!({"type": "string", "description": "The cause and the next step."});
    json!({
        "openapi": "3.1.0",
        "info": {"title": server.program, "version": env!("CARGO_PKG_VERSION"), "description": server.instructions},
        // Relative to this document, so it holds behind any proxy and with the token in either place.
        "servers": [{"url": "../api"}],
        "security": [{"bearer": []}, {}],
        "paths": tools.filter_map(path).collect::<Map<_, _>>(),
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer", "description": "Needed unless the URL has the token."},
            },
            "schemas": {
                "Failure": {
                    "type": "object",
                    "required": ["error"],
                    "properties": {
                        "error": {"type": "object", "required": ["message"], "properties": {"message": message}},
                    },
                },
            },
        },
    })
}

fn operation(tool: &Value) -> Value {
    let json_of = |schema: Value| json!({"application/json": {"schema": schema}});
    let mut responses = json!({"200": {
        "description": "The tool's object; or its text as {text}; or other content as {content}, in MCP's form.",
        "content": json_of(tool.get("outputSchema").cloned().unwrap_or(json!({"type": "object"}))),
    }});
    for (status, description) in FAILURES {
        let content = json_of(json!({"$ref": "#/components/schemas/Failure"}));
        responses[status] = json!({"description": description, "content": content});
    }
    json!({
        "operationId": tool["name"],
        "description": tool["description"].as_str().unwrap_or_default(),
        "requestBody": {"required": true, "content": json_of(tool["inputSchema"].clone())},
        "responses": responses,
    })
}
