//! Decides from a request's head who is calling and what they ask for.
//!
//! Invariant: no [`Route`] is reached without a valid token.

use std::sync::Arc;

use super::endpoint::Endpoint;
use crate::config::credentials::{Holder, Roster};
use crate::net::address::{HostPort, is_local_host};
use crate::net::http::{Refusal, Request, Responder, StatusCode, header};
use crate::text::escape;

/// How much of a foreign name a refusal repeats.
const MAX_QUOTED_CHARS: usize = 80;

pub(super) const WRONG_TOKEN: &str =
    "the token is wrong or was revoked; run the server with --print-url for the current one";

/// What a path asks for, once the token is taken off it.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Route<'a> {
    /// The MCP endpoint.
    Mcp,
    /// `/api/NAME`.
    Api(&'a str),
    /// What follows the endpoint's path, such as the name under which a WebSocket connects.
    Below(&'a str),
}

impl<'a> Route<'a> {
    fn of(path: &'a str, endpoint: &str) -> Option<Self> {
        let below = path.strip_prefix(endpoint.trim_end_matches('/'));
        match (below, path.strip_prefix("/api/")) {
            (Some("" | "/"), _) => Some(Self::Mcp),
            (_, Some(name)) => Some(Self::Api(name.trim_start_matches('/'))),
            (below, None) => below?.strip_prefix('/').map(Self::Below),
        }
    }
}

/// Refuses a name that a web page could have pointed at this machine.
pub(super) fn check_host(endpoint: &Endpoint, request: &Request, is_local: bool) -> Result<(), Refusal> {
    let Some(host) = request.header("host").filter(|_| is_local || endpoint.hosts_are_listed) else { return Ok(()) };
    let is_ours = |place: HostPort| {
        place.is_loopback() || endpoint.hosts.iter().any(|ours| ours.eq_ignore_ascii_case(place.host))
    };
    if HostPort::parse(host).is_ok_and(is_ours) {
        return Ok(());
    }
    let host = escape::shortened(host, MAX_QUOTED_CHARS);
    Err(Refusal::new(StatusCode::FORBIDDEN, format!("Host {host} is not this server's; add it to the setting hosts")))
}

/// Refuses a foreign web page, and lets an accepted one read the answer.
pub(super) fn check_origin(endpoint: &Endpoint, request: &Request, responder: &mut Responder) -> Result<(), Refusal> {
    let Some(origin) = request.header("origin") else { return Ok(()) };
    let place = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
    let is_local = place.is_some_and(is_local_host);
    if !is_local && !endpoint.origins.iter().any(|listed| listed == "*" || listed.eq_ignore_ascii_case(origin)) {
        let origin = escape::shortened(origin, MAX_QUOTED_CHARS);
        let reason = format!("pages from {origin} may not call this server; add it to the setting origins");
        return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
    }
    responder.header("Access-Control-Allow-Origin", origin).header("Vary", "Origin");
    responder.header("Access-Control-Expose-Headers", "Mcp-Session-Id, X-Request-Id, WWW-Authenticate");
    Ok(())
}

/// Tells a browser what it may send. Tools name their own `Mcp-Param-` headers, so no fixed list would do.
pub(super) fn grant_preflight(request: &Request, responder: &mut Responder) {
    let headers: Vec<_> = request.list(header::ACCESS_CONTROL_REQUEST_HEADERS).collect();
    responder.header("Access-Control-Allow-Methods", "GET, POST, DELETE, OPTIONS");
    responder.header("Access-Control-Allow-Headers", headers.join(", ")).header("Access-Control-Max-Age", 86400);
    if request.header("access-control-request-private-network").is_some() {
        responder.header("Access-Control-Allow-Private-Network", true);
    }
}

/// Finds the token in the path, or else in `Authorization`.
pub(super) fn authenticate<'a>(
    endpoint: &Endpoint,
    roster: &Roster,
    path: &'a str,
    authorization: Option<&str>,
) -> Result<(Arc<Holder>, Route<'a>), Refusal> {
    let segments = path.strip_prefix('/').unwrap_or(path);
    let (first, rest) = segments.split_at(segments.find('/').unwrap_or(segments.len()));
    if let Some(holder) = roster.find(first) {
        return Ok((holder, Route::of(rest, &endpoint.path).ok_or_else(|| unknown_path(endpoint))?));
    }
    let bearer = authorization.and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    match (bearer.and_then(|token| roster.find(token)), Route::of(path, &endpoint.path)) {
        (Some(holder), route) => Ok((holder, route.ok_or_else(|| unknown_path(endpoint))?)),
        // Not 401, which would send a client looking for an OAuth server.
        (None, None | Some(Route::Below(_))) => Err(Refusal::new(StatusCode::NOT_FOUND, WRONG_TOKEN)),
        (None, _) if bearer.is_some() => Err(Refusal::new(StatusCode::UNAUTHORIZED, WRONG_TOKEN)),
        (None, _) => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "a token is needed: use the URL that --print-url prints, or send Authorization: Bearer TOKEN",
        )),
    }
}

/// For a caller with a valid token.
pub(super) fn unknown_path(endpoint: &Endpoint) -> Refusal {
    let reason = format!("there is nothing at this path; the MCP endpoint is /TOKEN{}", endpoint.path);
    Refusal::new(StatusCode::NOT_FOUND, reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_match_by_whole_segments_with_or_without_a_final_slash() {
        for (path, endpoint, route) in [
            ("", "/", Some(Route::Mcp)),
            ("/mcp", "/mcp/", Some(Route::Mcp)),
            ("/mcp/", "/mcp", Some(Route::Mcp)),
            ("/api/", "/api", Some(Route::Mcp)),
            ("/api/stat", "/mcp", Some(Route::Api("stat"))),
            ("/mcp/tab-1", "/mcp", Some(Route::Below("tab-1"))),
            ("/mcpx", "/mcp", None),
            ("/", "/mcp", None),
        ] {
            assert_eq!(Route::of(path, endpoint), route, "{path} under {endpoint}");
        }
    }
}
