//! The plain JSON API: `POST /api/TOOL` and `GET /api/openapi.json`.
//!
//! Invariant: it reaches tools only through the MCP requests that a client could send.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::connection::Visit;
use super::{openapi, streamable};
use crate::net::http::{Method, Refusal, StatusCode};
use crate::protocol::{ClientFacts, Id, Message, Packet, Request, Revision, code, wire};
use crate::server::Session;

/// The start of every denial's text.
const DENIAL: &str = "Permission denied";

pub(super) fn serve(visit: &Visit, name: &str) -> Result<(), Refusal> {
    visit.exchange.forbid_stream();
    match (visit.request.method(), name) {
        (&Method::GET | &Method::HEAD, "openapi.json") => request(visit, "tools/list", "{}".into(), |list| {
            let list: Value = serde_json::from_str(list.get()).unwrap_or_default();
            (StatusCode::OK, openapi::describe(&visit.listener.server, &list["tools"]).to_string())
        }),
        (_, "openapi.json") => Err(visit.wrong_method("GET, HEAD, OPTIONS")),
        (&Method::POST, tool) => {
            let params = format!(r#"{{"name":{},"arguments":{}}}"#, wire::string(tool), arguments(visit)?);
            request(visit, "tools/call", params, plain_result)
        }
        _ => Err(visit.wrong_method("POST, OPTIONS")),
    }
}

fn arguments<'a>(visit: &'a Visit) -> Result<&'a str, Refusal> {
    let body = visit.body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&visit.body);
    if body.trim_ascii().is_empty() {
        return Ok("{}");
    }
    visit.expect_json()?;
    let refusal =
        |why| Refusal::new(StatusCode::BAD_REQUEST, format!("the body must be a JSON object of arguments{why}"));
    let json = serde_json::from_slice::<&RawValue>(body).map_err(|cause| refusal(format!(": {cause}")))?.get();
    if json.starts_with('{') { Ok(json) } else { Err(refusal(String::new())) }
}

/// Makes one request as a client with no capabilities, and answers with what `present` makes of its result.
fn request(
    visit: &Visit,
    method: &str,
    params: String,
    present: impl Fn(&RawValue) -> (StatusCode, String),
) -> Result<(), Refusal> {
    let params = RawValue::from_string(params).expect("put together from JSON");
    let packet = Packet::One(Ok(Message::Request(Request { id: Id::from(1), method: method.into(), params })));
    let session = Session::new(visit.listener.server.clone(), Some(ClientFacts::unknown(Revision::V2025_11)));
    streamable::run(visit, &session, packet, &mut |reply| {
        let (status, body) = match Packet::parse(reply.line.as_bytes()) {
            Packet::One(Ok(Message::Response { outcome: Ok(result), .. })) => present(&result),
            _ if reply.error_code == Some(code::INVALID_PARAMS) => (StatusCode::NOT_FOUND, reply.line),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, reply.line),
        };
        visit.exchange.reply(status, &body);
    })
}

/// An object result as it is, text as `{"text"}`, and anything else as MCP's `{"content"}`.
fn plain_result(result: &RawValue) -> (StatusCode, String) {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct ToolResult<'a> {
        content: Vec<Value>,
        #[serde(borrow)]
        structured_content: Option<&'a RawValue>,
        is_error: bool,
    }
    let ToolResult { content, structured_content, is_error } = serde_json::from_str(result.get()).unwrap_or_default();
    let texts: Vec<&str> = content.iter().filter_map(|item| item["text"].as_str()).collect();
    let text = || texts.join("\n");
    match structured_content {
        _ if is_error => {
            let status =
                if text().starts_with(DENIAL) { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY };
            (status, json!({"error": {"message": text()}}).to_string())
        }
        Some(object) => (StatusCode::OK, object.get().into()),
        None if texts.len() == content.len() => (StatusCode::OK, json!({"text": text()}).to_string()),
        None => (StatusCode::OK, json!({"content": content}).to_string()),
    }
}
