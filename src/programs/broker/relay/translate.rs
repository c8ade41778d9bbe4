//! Changes what one revision needs of a message that was written in another, and nothing else.
//!
//! Invariant: the caller's identity is always the broker's word, never the caller's own.

use std::ops::RangeInclusive;

use memchr::memmem;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Relay, questions};
use crate::ask::Mode;
use crate::client::target::MARKER;
use crate::client::{identity, unknown_result_type};
use crate::error::Result;
use crate::programs::broker::child::Connection;
use crate::programs::broker::members::{self, Members};
use crate::programs::broker::resources::{self, RESOURCE_NOT_FOUND};
use crate::protocol::{Id, Revision, RpcError, code, meta, sendable, wire};
use crate::server::Call;

/// The broker cannot route a task's later requests.
const TASKS: &str = "io.modelcontextprotocol/tasks";
const MAX_CAPABILITIES: usize = 64;
/// The error codes that only the specification may give a meaning, from 2026 on.
const RESERVED_CODES: RangeInclusive<i64> = -32099..=-32020;
/// How the type of a link and of an embedded resource starts.
const RESOURCE: &str = "\"resource";

/// The `_meta` of the request `id` to a child. Its progress token is that ID, since two callers may choose one token.
pub(super) fn meta(Relay { call, job, .. }: &Relay, to: Revision, id: &Id) -> String {
    let mut members = job.meta.as_deref().and_then(Members::parse).unwrap_or_default();
    let ours = [meta::REVISION, meta::CLIENT_CAPABILITIES, meta::LOG_LEVEL, meta::PROGRESS_TOKEN, meta::USER];
    members.retain(|key| !ours.iter().any(|ours| key.eq_ignore_ascii_case(ours)));
    members.set(meta::USER, call.caller.user.as_deref().map_or("null".into(), wire::string));
    if call.wants_progress() {
        members.set(meta::PROGRESS_TOKEN, id.to_string());
    }
    if to.is_stateless() {
        members.set_text(meta::REVISION, to.name()).set(meta::CLIENT_CAPABILITIES, capabilities(call));
        if members.get(meta::CLIENT_INFO).is_none() {
            members.set(meta::CLIENT_INFO, identity().to_string());
        }
        if let Some(level) = call.log_level() {
            members.set(meta::LOG_LEVEL, json!(level).to_string());
        }
    } else {
        members.take(meta::CLIENT_INFO);
    }
    members.to_json()
}

/// The caller's, with the forms that someone can show.
fn capabilities(call: &Call) -> String {
    fn members_of<'a>(object: &'a Value, left_out: &[&str]) -> Members<'a> {
        let mut members = Members::default();
        let kept = object.as_object().into_iter().flatten().filter(|(name, _)| !left_out.contains(&name.as_str()));
        kept.take(MAX_CAPABILITIES).for_each(|(name, value)| _ = members.set(name, value.to_string()));
        members
    }
    let theirs = &call.client.capabilities;
    let mut all = members_of(theirs, &["elicitation", "tasks", "extensions"]);
    all.set("extensions", members_of(&theirs["extensions"], &[TASKS]).set(MARKER, r#"{"version":1}"#).to_json());
    let has_forms = call.server.asking.mode() != Mode::Mcp || call.client.has_forms();
    match (has_forms, questions::takes_urls(call)) {
        (true, false) => all.set("elicitation", r#"{"form":{}}"#),
        (true, true) => all.set("elicitation", r#"{"form":{},"url":{}}"#),
        (false, true) => all.set("elicitation", r#"{"url":{}}"#),
        (false, false) => &all,
    }
    .to_json()
}

/// A child's result for the caller.
pub(super) fn result(result: Box<RawValue>, from: &Connection, relay: &Relay) -> Result<String> {
    let (json, to) = (result.get(), relay.call.client.revision);
    let mentions = |word: &str| memmem::find(json.as_bytes(), word.as_bytes()).is_some();
    let are_alike = !from.revision().is_stateless() && !to.is_stateless() && to > Revision::V2025_03;
    let needs_nothing = are_alike && !relay.job.is_qualified;
    if needs_nothing && json.starts_with('{') && !mentions("\"isError\"") && !mentions(RESOURCE) {
        return Ok(Box::<str>::from(result).into());
    }
    members(object(json)?, from, relay)
}

pub(super) fn object(result: &str) -> Result<Members<'_>> {
    Members::parse(result).ok_or_else(|| error!("the result is no JSON object").in_doubt(true))
}

/// As [`result`], for one that is taken apart already.
pub(super) fn members(mut result: Members, connection: &Connection, relay: &Relay) -> Result<String> {
    let (call, from, to) = (relay.call, connection.revision(), relay.call.client.revision);
    let result_type = result.take("resultType").filter(|_| from.is_stateless()).unwrap_or("\"complete\"".into());
    if !to.is_stateless() && result_type != "\"complete\"" {
        return Err(unknown_result_type(&result_type));
    }
    let their_meta = result.get("_meta").unwrap_or("{}").to_owned();
    let mut their_meta = Members::parse(&their_meta).unwrap_or_default();
    let mut start = Members::default();
    adapt_content(&mut result, connection, relay);
    if to.is_stateless() {
        result.set("_meta", their_meta.set(meta::SERVER_INFO, call.server.info()).to_json());
        if relay.job.method == "resources/read" && result_type == "\"complete\"" && result.get("ttlMs").is_none() {
            result.set("ttlMs", "0").set("cacheScope", "\"private\"");
        }
        start.set("resultType", result_type);
    } else if from.is_stateless() {
        their_meta.take(meta::SERVER_INFO);
        result.set("_meta", their_meta.to_json());
        result.retain(|key| !matches!(key, "ttlMs" | "cacheScope") && (key != "_meta" || !their_meta.is_empty()));
    }
    if !to.is_stateless() {
        adapt_structure(&mut result, to);
    }
    // The audit trail looks for it at the end.
    if let Some(failed) = result.take("isError") {
        result.set("isError", failed);
    }
    start.append(result);
    sendable(start.to_json())
}

/// Before 2026 a structured result is an object, and in the first revision it is only text.
fn adapt_structure(result: &mut Members, to: Revision) {
    let Some(structure) = result.get("structuredContent") else { return };
    let is_object = structure.starts_with('{');
    if (!is_object || to == Revision::V2025_03) && members::items(result.get("content").unwrap_or("[]")).is_empty() {
        result.set("content", json!([{"type": "text", "text": structure}]).to_string());
    }
    if !is_object {
        result.take("structuredContent");
    }
}

/// Keeps the URIs in a result usable through the broker.
fn adapt_content(result: &mut Members, from: &Connection, relay: &Relay) {
    let rewrite = |json: &str, change: &dyn Fn(&str) -> Option<String>| {
        let items: Vec<_> =
            members::items(json).into_iter().map(|item| change(item).unwrap_or_else(|| item.into())).collect();
        format!("[{}]", items.join(","))
    };
    let has_uri = |json: &&str| memmem::find(json.as_bytes(), RESOURCE.as_bytes()).is_some();
    if let Some(content) = result.get("content").filter(has_uri) {
        result.set("content", rewrite(content, &|item| adapt_item(item, from, relay)));
    }
    if let Some(messages) = result.get("messages").filter(has_uri) {
        let in_message = |message: &str| {
            let mut message = Members::parse(message)?;
            Some(message.set("content", adapt_item(message.get("content")?, from, relay)?).to_json())
        };
        result.set("messages", rewrite(messages, &in_message));
    }
    if let Some(contents) = result.get("contents").filter(|_| relay.job.is_qualified) {
        let qualify = |part: &str| {
            let mut part = Members::parse(part)?;
            Some(
                part.set_text("uri", &resources::qualified(relay.job.child.prefix(), &part.decode::<String>("uri")?))
                    .to_json(),
            )
        };
        result.set("contents", rewrite(contents, &qualify));
    }
}

/// Nothing if the content item stays as it is.
fn adapt_item(item: &str, from: &Connection, relay: &Relay) -> Option<String> {
    let item = Members::parse(item)?;
    match item.get("type")? {
        "\"resource_link\"" => adapt_link(item, relay),
        // It keeps its URI in any case, since clients pick a viewer by the scheme.
        "\"resource\"" if from.declares("/resources") => {
            relay.job.child.note_link(&Members::parse(item.get("resource")?)?.decode::<String>("uri")?);
            None
        }
        _ => None,
    }
}

fn adapt_link(mut link: Members, Relay { broker, call, job }: &Relay) -> Option<String> {
    let mut uri: String = link.decode("uri")?;
    if resources::is_contested(broker, &job.child, &uri) {
        uri = resources::qualified(job.child.prefix(), &uri);
        link.set_text("uri", &uri);
    } else {
        job.child.note_link(&uri);
    }
    Some(match call.client.revision {
        Revision::V2025_03 => json!({"type": "text", "text": format!("Resource link: {}", link.to_json())}).to_string(),
        _ => link.to_json(),
    })
}

/// A child's error for the caller. Only its code changes, where the caller's revision reads that otherwise.
pub(super) fn error(error: RpcError, from: Revision, Relay { call, job, .. }: &Relay) -> RpcError {
    let names_resource = error.data.as_ref().is_some_and(|data| data.get("uri").is_some());
    let code = match (error.code, call.client.revision.is_stateless()) {
        (RESOURCE_NOT_FOUND, true) => code::INVALID_PARAMS,
        (code::INVALID_PARAMS, false) if job.method == "resources/read" && names_resource => RESOURCE_NOT_FOUND,
        (code::MISSING_CAPABILITY, true) if from.is_stateless() => return error,
        // A 2025 child means something else by these, and a 2026 child means the broker's request.
        (code, true) if RESERVED_CODES.contains(&code) => code::INTERNAL_ERROR,
        _ => return error,
    };
    let mut members = error.written.as_deref().and_then(Members::parse).unwrap_or_default();
    if code == code::INTERNAL_ERROR {
        members.set_text("message", &error.to_string());
    }
    let written = Some(members.set("code", code.to_string()).to_json().into());
    RpcError { code, written, ..error }
}
