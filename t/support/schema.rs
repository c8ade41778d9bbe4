//! Validates a server's messages against the protocol's published JSON Schemas.
//!
//! The schemas are no part of this repository and no registry has them. Where they are absent, the check says so.

use super::clients::python;
use super::{Home, Revision, Run, Value, json, report_unchecked, repository};

const SCHEMAS: &str = "../shared/mcp-schema";

/// Whether the schemas lie beside the checkout.
pub fn has_schemas() -> bool {
    repository().join(SCHEMAS).is_dir()
}

/// Each message is valid in this revision. It comes with the method of the request that it answers, if any.
/// The test must begin with `need_clients!`.
#[track_caller]
pub fn assert_match_schema(revision: Revision, messages: &[(&str, Value)]) {
    if !has_schemas() {
        return report_unchecked(&format!("messages were not validated, because {SCHEMAS} is absent"));
    }
    assert!(!messages.is_empty(), "there is nothing to validate");
    let mut cases = Vec::new();
    for (method, message) in messages {
        cases.push(json!(["JSONRPCMessage", message]));
        if let Some(result) = message.get("result") {
            cases.push(json!([result_definition(method, result), result]));
        } else if message.get("method").is_some() {
            let definition = if message.get("id").is_some() { "ServerRequest" } else { "ServerNotification" };
            cases.push(json!([definition, message]));
        }
    }
    let file = repository().join(format!("{SCHEMAS}/{}.json", revision.name()));
    let home = Home::create();
    python(&home, "validate.py").arg(file).run_with_input(json!(cases).to_string()).assert_success();
}

fn result_definition(method: &str, result: &Value) -> &'static str {
    match method {
        _ if result["resultType"] == "input_required" => "InputRequiredResult",
        "initialize" => "InitializeResult",
        "server/discover" => "DiscoverResult",
        "ping" | "logging/setLevel" | "resources/subscribe" => "EmptyResult",
        "prompts/list" => "ListPromptsResult",
        "prompts/get" => "GetPromptResult",
        "resources/list" => "ListResourcesResult",
        "resources/templates/list" => "ListResourceTemplatesResult",
        "resources/read" => "ReadResourceResult",
        "completion/complete" => "CompleteResult",
        "subscriptions/listen" => "SubscriptionsListenResult",
        "tools/list" => "ListToolsResult",
        "tools/call" => "CallToolResult",
        _ => panic!("name the definition of the result of {method:?} here"),
    }
}
