//! MCP's Streamable HTTP transport, for every revision.
//!
//! Invariant: a reply goes back on the request that caused it, whatever its ID.

use super::admission::WRONG_TOKEN;
use super::connection::{FRESH_CHECK, Visit};
use super::sessions::{self, Lease};
use crate::net::http::{Method, Refusal, StatusCode};
use crate::protocol::headers::{self, Subject};
use crate::protocol::{ClientFacts, Message, Packet, Params, Request, Revision, RpcError, code, meta};
use crate::server::{Admitted, Outlet, Reply, Session};
use crate::sys::cancel::{Cancel, HookGuard};

pub(super) fn serve(visit: Visit) -> Result<(), Refusal> {
    let announces = visit.listener.server.service.changes().is_some();
    let named = named_revision(&visit);
    let has_sessions = !named.as_ref().is_ok_and(|named| named.is_stateless());
    let id = visit.request.header(headers::SESSION).filter(|_| has_sessions);
    if let (&Method::GET | &Method::DELETE, Err(error)) = (visit.request.method(), named) {
        visit.exchange.reply(StatusCode::BAD_REQUEST, &Reply::error(None, &error).line);
        return Ok(());
    }
    match (visit.request.method(), id) {
        (&Method::POST, _) => post(visit, id),
        (&Method::GET, Some(id)) if announces && visit.exchange.may_stream() => follow(&visit, id),
        (&Method::DELETE, Some(id)) => {
            lease(&visit, id)?.end();
            visit.exchange.reply(StatusCode::OK, "");
            Ok(())
        }
        // Every 2025 client tries this once, so it is nothing for the log.
        (&Method::GET, _) if visit.exchange.may_stream() => {
            visit.exchange.reply(visit.wrong_method("POST, OPTIONS").status, "");
            Ok(())
        }
        _ => Err(visit.wrong_method("POST, OPTIONS")),
    }
}

fn lease<'a>(visit: &Visit<'a>, id: &str) -> Result<Lease<'a>, Refusal> {
    let found = visit.listener.sessions.lease(&visit.listener.server, &visit.holder.token, id);
    found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "the session is unknown or has ended; initialize again"))
}

/// The stream on which a 2025 client hears of changes.
fn follow(visit: &Visit, id: &str) -> Result<(), Refusal> {
    let session = lease(visit, id)?;
    if let Some(feed) = session.feed().filter(|_| visit.exchange.responder().send_comment().is_ok()) {
        visit.link.watching(visit.exchange, || feed.forward(visit, &visit.exchange.cancel));
    }
    visit.exchange.end();
    Ok(())
}

fn post(mut visit: Visit, id: Option<&str>) -> Result<(), Refusal> {
    visit.expect_json()?;
    let packet = Packet::parse(&std::mem::take(&mut visit.body));
    let request = if let Packet::One(Ok(Message::Request(request))) = &packet { Some(request) } else { None };
    let revision = match revision_of(&visit, request) {
        Ok(revision) => revision,
        Err(error) => {
            visit.exchange.reply(StatusCode::BAD_REQUEST, &Reply::error(request.map(|it| &it.id), &error).line);
            return Ok(());
        }
    };
    let shakes_hands = request.is_some_and(|request| request.method == "initialize");
    let lease = id.filter(|_| !shakes_hands).map(|id| lease(&visit, id)).transpose()?;
    if matches!(packet, Packet::One(Ok(Message::Response { .. }))) && !lease.as_ref().is_some_and(|it| it.was_busy) {
        let reason = "no call waits for this answer here; if there are several instances, route by Mcp-Session-Id";
        return Err(Refusal::new(StatusCode::BAD_REQUEST, reason));
    }
    let passing;
    let session: &Session = match &lease {
        Some(lease) => lease,
        None => {
            let client = (!revision.is_stateless() && !shakes_hands).then(|| ClientFacts::unknown(revision));
            passing = Session::new(visit.listener.server.clone(), client).with_repeatable_ids();
            &passing
        }
    };
    run(&visit, session, packet, &mut |reply| {
        if let Some(client) = session.handshake().filter(|_| shakes_hands && reply.error_code.is_none()) {
            visit.exchange.responder().header("Mcp-Session-Id", sessions::new_id(&client));
        }
        visit.exchange.reply(status_of(&reply, revision), &reply.line);
    })
}

/// Hands a packet to dispatch, so that a hang-up cancels its requests. On success the answer has ended.
pub(super) fn run(
    visit: &Visit,
    session: &Session,
    packet: Packet,
    deliver: &mut dyn FnMut(Reply),
) -> Result<(), Refusal> {
    let admitted = session.admit(packet);
    let mut hooks = Vec::new();
    tie(&admitted, &visit.exchange.cancel, &mut hooks);
    let mut was_revoked = false;
    let mut deliver = |reply| {
        was_revoked = visit.exchange.started.elapsed() > FRESH_CHECK && visit.listener.has_revoked(visit.holder);
        if !was_revoked {
            deliver(reply);
        }
    };
    visit.link.watching(visit.exchange, || session.run(admitted, &visit.caller, visit, &mut deliver));
    if was_revoked {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, format!("the call ran, but by now {WRONG_TOKEN}")));
    }
    if hooks.is_empty() {
        visit.exchange.reply(StatusCode::ACCEPTED, "")
    } else {
        visit.exchange.end()
    }
    Ok(())
}

fn tie(admitted: &Admitted, hang_up: &Cancel, hooks: &mut Vec<HookGuard>) {
    match admitted {
        Admitted::Job(job) => {
            let cancel = job.cancel.clone();
            hooks.push(hang_up.on_cancel(move || cancel.cancel()));
        }
        Admitted::Batch(parts) => parts.iter().for_each(|part| tie(part, hang_up, hooks)),
        Admitted::Nothing | Admitted::Reply(_) => {}
    }
}

/// The revision that the headers name, after checking that they agree with the body.
fn revision_of(visit: &Visit, request: Option<&Request>) -> Result<Revision, RpcError> {
    let named = visit.request.header(headers::REVISION);
    if let Some(request) = request {
        let subject = match Subject::parse(&request.params) {
            // Dispatch would run it, with its headers unchecked.
            Err(error) if Params::parse(&request.params).is_ok() => return Err(error),
            subject => subject.unwrap_or_default(),
        };
        let is_stateless =
            |name: Option<&str>| name.is_some_and(|it| Revision::parse(it).is_none_or(Revision::is_stateless));
        if subject.revision().is_some() && (is_stateless(subject.revision()) || is_stateless(named)) {
            let schema =
                subject.tool(&request.method).and_then(|tool| visit.listener.server.service.input_schema(tool));
            subject.check(&request.method, schema.as_deref(), |name| visit.request.header(name))?;
        } else if request.method == "initialize" {
            return Ok(Revision::V2025_11);
        } else if named.and_then(Revision::parse).is_some_and(Revision::is_stateless) {
            return Err(ClientFacts::lacking(meta::REVISION));
        }
    }
    named_revision(visit)
}

fn named_revision(visit: &Visit) -> Result<Revision, RpcError> {
    let named = visit.request.header(headers::REVISION);
    named.map_or(Ok(Revision::V2025_03), |name| Revision::parse(name).ok_or_else(|| ClientFacts::unsupported(name)))
}

/// Only a fault of the request is a 400: a client that is probing takes that status for an older server.
fn status_of(reply: &Reply, revision: Revision) -> StatusCode {
    match reply.error_code {
        Some(code::METHOD_NOT_FOUND) if revision.is_stateless() => StatusCode::NOT_FOUND,
        Some(code::INVALID_PARAMS | code::HEADER_MISMATCH | code::MISSING_CAPABILITY) if revision.is_stateless() => {
            StatusCode::BAD_REQUEST
        }
        Some(code::PARSE_ERROR | code::INVALID_REQUEST | code::UNSUPPORTED_REVISION) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

impl Outlet for Visit<'_> {
    /// A stream can outlive its token.
    fn send(&self, line: &str) -> bool {
        let is_admitted = self.listener.still_admits(self.holder);
        if !is_admitted && self.listener.has_revoked(self.holder) {
            self.link.stream.shut(std::net::Shutdown::Both);
        }
        is_admitted && self.exchange.send(line)
    }
}
