//! Decides who answers what a child asks: the client, or the owner on this machine.
//!
//! Invariant: a form goes to the client only if `--ask` says so and the question is surely that client's.

use serde_json::{Value, json};

use super::Relay;
use crate::ask::Mode;
use crate::ask::client::{respell_for_first_forms, unasked_result};
use crate::ask::queue::LIFETIME;
use crate::client::rounds::{Answers, Questions};
use crate::error::Result;
use crate::programs::broker::child::Connection;
use crate::protocol::{Id, Request, Revision, RpcError, code, wire};
use crate::server::Call;
use crate::sys::cancel::Cancel;
use crate::sys::random;
use crate::text::{escape, hex};

const ELICIT: &str = "elicitation/create";

pub enum Fate {
    /// The result as JSON, or the error for the child.
    Answered(Result<String, RpcError>),
    /// It must go to a 2026 client, by `input_required`.
    ForClient,
}

/// Whether any question of a 2025 child could be for this client.
pub fn may_go_to_client(call: &Call) -> bool {
    call.server.asking.asks_client(call) || call.client.capabilities["sampling"].is_object()
}

/// Whether the client may be sent to a web page.
pub fn takes_urls(call: &Call) -> bool {
    call.client.capabilities["elicitation"]["url"].is_object() && call.server.asking.mode() != Mode::None
}

pub fn params_of(request: &Request) -> Value {
    serde_json::from_str(request.params.get()).unwrap_or_default()
}

/// Answers a round of a 2026 child. Returns the answers, and the questions that are left for the client.
pub(super) fn put_all(relay: &Relay, connection: &Connection, questions: Questions) -> Result<(Answers, Questions)> {
    let (mut answers, mut for_client) = (Answers::new(), Questions::new());
    for (key, question) in questions {
        let method = question["method"].as_str().unwrap_or_default();
        match put(relay, connection.revision(), true, method, &question["params"], relay.call.cancel())? {
            Fate::Answered(answer) => answers.push((key, answer.map_err(|refusal| error!("{}", refusal.message))?)),
            Fate::ForClient => drop(for_client.insert(key, question)),
        }
    }
    Ok((answers, for_client))
}

/// Answers a request of a 2025 child, unless the child takes it back or ends. The error ends the call.
pub(super) fn put_request(
    relay: &Relay,
    connection: &Connection,
    request: &Request,
    is_this_clients: bool,
) -> Result<Fate> {
    let Request { id, method, .. } = request;
    let (withdrawal, either) = (connection.client.transport().withdrawal(id), Cancel::default());
    let _hooks = [&withdrawal, relay.call.cancel()].map(|cause| {
        let either = either.clone();
        cause.on_cancel(move || either.cancel())
    });
    match put(relay, connection.revision(), is_this_clients, method, &params_of(request), &either) {
        // The call goes on, and `reply` drops this.
        _ if withdrawal.is_cancelled() => Ok(Fate::Answered(Err(unavailable(method)))),
        fate => fate,
    }
}

/// Answers a child's question, until `cancel` is set. The error ends the call.
fn put(
    relay: &Relay,
    from: Revision,
    is_this_clients: bool,
    method: &str,
    params: &Value,
    cancel: &Cancel,
) -> Result<Fate> {
    let call = relay.call;
    let is_form = method == ELICIT && params["mode"] != "url";
    let client_takes_it = match method {
        _ if is_form => call.server.asking.asks_client(call),
        ELICIT => takes_urls(call),
        "sampling/createMessage" => call.client.capabilities["sampling"].is_object(),
        // A 2025 child was not offered them.
        "roots/list" => from.is_stateless() && call.client.capabilities["roots"].is_object(),
        _ => false,
    };
    Ok(Fate::Answered(match method {
        "ping" => Ok("{}".into()),
        _ if !params.is_object() && method != "roots/list" => {
            Err(RpcError::new(code::INVALID_PARAMS, "params must be an object"))
        }
        // Such a child was offered forms alone.
        ELICIT if !is_form && !client_takes_it && !from.is_stateless() => {
            Err(RpcError::new(code::INVALID_PARAMS, "Only the mode form is supported"))
        }
        _ if client_takes_it && is_this_clients && call.client.revision.is_stateless() => return Ok(Fate::ForClient),
        _ if client_takes_it && is_this_clients => ask_client(call, method, params, cancel),
        _ if is_form => {
            let form = attributed(params, relay.job.child.prefix());
            Ok(call.server.asking.answer_for_child(call, &form, cancel)?.to_string())
        }
        ELICIT => Ok(json!({"action": "decline"}).to_string()),
        _ => Err(unavailable(method)),
    }))
}

pub fn unavailable(method: &str) -> RpcError {
    RpcError::new(code::METHOD_NOT_FOUND, format!("Nobody here can answer {}", escape::shortened(method, 80)))
}

/// Sends a 2025 child the answer to its request, if it still wants one.
pub fn reply(connection: &Connection, id: &Id, answer: Result<String, RpcError>) {
    if connection.client.transport().withdrawal(id).is_cancelled() {
        return;
    }
    let line = answer.map_or_else(|error| wire::error(Some(id), &error), |result| wire::result(id, &result));
    connection.client.send("", &line).ok();
}

/// Tells a 2025 child that its request gets no answer.
pub fn refuse(connection: &Connection, request: &Request) {
    reply(connection, &request.id, Err(unavailable(&request.method)));
}

/// Says who is asking, in words that the child cannot choose.
fn attributed(params: &Value, prefix: &str) -> Value {
    let mut params = params.clone();
    params["message"] = format!("Server: {prefix}\n\n{}", params["message"].as_str().unwrap_or_default()).into();
    if let Some(Value::Object(prompt)) = params.pointer_mut("/_meta/anyevent-mcp~1permission/request") {
        prompt.insert("multibroker_alias".into(), prefix.into());
    }
    params
}

fn ask_client(call: &Call, method: &str, params: &Value, cancel: &Cancel) -> Result<String, RpcError> {
    let (mut params, mut lists) = (if params.is_object() { params.clone() } else { json!({}) }, Vec::new());
    if params["mode"] == "url" && params.get("elicitationId").is_none() {
        params["elicitationId"] = hex(&random::bytes::<16>()).into();
    }
    if method == ELICIT && call.client.revision == Revision::V2025_06 {
        lists = for_first_forms(&mut params);
    }
    let asked = std::time::Instant::now();
    let answer = call.exchange_with_client(method, &params, LIFETIME, cancel);
    call.extend_deadline(asked.elapsed());
    match answer {
        Ok(Ok(result)) if lists.is_empty() => Ok(result.get().into()),
        Ok(Ok(result)) => {
            let mut result: Value = serde_json::from_str(result.get()).unwrap_or_default();
            let given = result.get_mut("content").and_then(Value::as_object_mut).into_iter().flatten();
            for (_, value) in given.filter(|(name, value)| lists.contains(name) && value.is_string()) {
                *value =
                    value.as_str().unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
            }
            Ok(result.to_string())
        }
        _ if method == ELICIT => Ok(unasked_result().to_string()),
        Ok(Err(refusal)) => Err(refusal),
        Err(cause) => Err(RpcError::new(code::INTERNAL_ERROR, cause.message())),
    }
}

/// The first revision with forms has no multiple choice. Returns the fields that became lists in text.
fn for_first_forms(params: &mut Value) -> Vec<String> {
    respell_for_first_forms(params);
    let fields = params.pointer_mut("/requestedSchema/properties").and_then(Value::as_object_mut).into_iter().flatten();
    let join = |values: Vec<&Value>| values.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    let mut lists = Vec::new();
    for (name, field) in fields.filter(|(_, field)| field["type"] == "array") {
        let each = |pointer| field.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        let choices = join(each("/items/enum").chain(each("/items/anyOf").map(|choice| &choice["const"])).collect());
        *field = json!({
            "type": "string",
            "title": field["title"].as_str().unwrap_or(name),
            "description": format!("Any of these, separated by commas: {choices}"),
            "default": join(each("/default").collect()),
        });
        lists.push(name.clone());
    }
    lists
}
