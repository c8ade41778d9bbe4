//! Resources, prompts and completion: the methods that dispatch leaves to a service.

use anyevent_mcp::protocol::{RpcError, code};
use anyevent_mcp::server::Call;
use serde_json::{Value, json};

use crate::Fixture;
use crate::asking::{ask, field};
use crate::content::{PNG, image, resource, text};

pub const WATCHED: &str = "test://watched-resource";

/// A URI, a media type, the member that holds the content, and that content.
type Resource = (&'static str, &'static str, &'static str, &'static str);

const RESOURCES: [Resource; 3] = [
    ("test://static-text", "text/plain", "text", "This is the content of the static text resource."),
    ("test://static-binary", "image/png", "blob", PNG),
    (WATCHED, "text/plain", "text", "This resource can be subscribed to."),
];

/// Each prompt's name, description and arguments.
const PROMPTS: [(&str, &str, &[&str]); 5] = [
    ("test_simple_prompt", "One text.", &[]),
    ("test_prompt_with_arguments", "A text with two holes.", &["arg1", "arg2"]),
    ("test_prompt_with_embedded_resource", "A resource and a text.", &["resourceUri"]),
    ("test_prompt_with_image", "A picture and a text.", &[]),
    ("test_input_required_result_prompt", "A text that the user is asked for.", &[]),
];

const WORDS: [&str; 4] = ["paris", "park", "party", "test"];

/// The error code that 2025 revisions have for a missing resource.
const RESOURCE_NOT_FOUND: i64 = -32002;

pub fn answer(fixture: &Fixture, call: &Call) -> Option<Result<Value, RpcError>> {
    Some(match call.request.method.as_str() {
        "resources/list" => {
            let entry = |(uri, kind, ..): Resource| json!({"uri": uri, "name": uri, "description": "A sample.", "mimeType": kind});
            Ok(json!({"resources": RESOURCES.map(entry)}))
        }
        "resources/templates/list" => {
            let template = json!({"uriTemplate": "test://template/{id}/data", "name": "data", "description": "By ID."});
            Ok(json!({"resourceTemplates": [template]}))
        }
        "resources/read" => call.params_as().and_then(|params| read(call, &params)),
        "prompts/list" => Ok(json!({"prompts": PROMPTS.map(|(name, description, arguments)| {
            let arguments: Value = arguments.iter().map(|name| json!({"name": name, "required": true})).collect();
            json!({"name": name, "description": description, "arguments": arguments})
        })})),
        "prompts/get" => call.params_as().and_then(|params| prompt(fixture, call, &params)),
        "completion/complete" => call.params_as().map(|params: Value| {
            let typed = params["argument"]["value"].as_str().unwrap_or_default();
            let values: Vec<_> = WORDS.into_iter().filter(|word| word.starts_with(typed)).collect();
            json!({"completion": {"values": values, "total": values.len(), "hasMore": false}})
        }),
        _ => return None,
    })
}

fn read(call: &Call, params: &Value) -> Result<Value, RpcError> {
    let uri = params["uri"].as_str().unwrap_or_default();
    if let Some(id) = uri.strip_prefix("test://template/").and_then(|rest| rest.strip_suffix("/data")) {
        let data = json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}).to_string();
        return Ok(json!({"contents": [{"uri": uri, "mimeType": "application/json", "text": data}]}));
    }
    let Some((_, kind, member, content)) = RESOURCES.into_iter().find(|(known, ..)| *known == uri) else {
        let code = if call.client.revision.is_stateless() { code::INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
        return Err(RpcError { data: Some(json!({"uri": uri})), ..RpcError::new(code, "Resource not found") });
    };
    Ok(json!({"contents": [{"uri": uri, "mimeType": kind, member: content}]}))
}

fn prompt(fixture: &Fixture, call: &Call, params: &Value) -> Result<Value, RpcError> {
    let invalid = |why: String| RpcError::new(code::INVALID_PARAMS, why);
    let argument = |name: &str| params["arguments"][name].as_str().ok_or_else(|| invalid(format!("{name} is missing")));
    let contents = match params["name"].as_str().unwrap_or_default() {
        "test_simple_prompt" => vec![text("This is a simple prompt for testing.")],
        "test_prompt_with_arguments" => {
            vec![text(&format!("Prompt with arguments: arg1='{}', arg2='{}'", argument("arg1")?, argument("arg2")?))]
        }
        "test_prompt_with_embedded_resource" => vec![
            resource(argument("resourceUri")?, "text/plain", "Embedded resource content for testing."),
            text("Please process the embedded resource above."),
        ],
        "test_prompt_with_image" => vec![image(), text("Please analyze the image above.")],
        "test_input_required_result_prompt" => {
            let request = json!({"user_context": field("What context should the prompt use?", "context", "string")});
            let answers = ask(fixture, call, "", request).map_err(|error| invalid(error.to_string()))?;
            vec![text(&format!("Context: {}", answers["user_context"]["content"]["context"]))]
        }
        _ => return Err(invalid("Unknown prompt".into())),
    };
    let messages: Value = contents.into_iter().map(|content| json!({"role": "user", "content": content})).collect();
    Ok(json!({"messages": messages}))
}
