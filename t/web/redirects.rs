//! Redirects: each hop is a request of its own.

use super::rig::{allow_rule, allowing, fetch, note};
use super::site::{Site, response};
use crate::support::*;

/// Answers `/STATUS?LOCATION` with that redirect, and anything else with 200.
fn redirecting() -> Site {
    Site::answering(|seen| match seen.line.split_once(" /").unwrap().1.split_once('?') {
        Some((status, to)) => response(status.parse().unwrap(), &format!("Location: {to}\nSet-Cookie: n=v"), "moved"),
        None => response(200, "", "here"),
    })
}

#[test]
fn by_default_a_redirect_is_a_result_with_its_location() {
    let (home, site) = (Home::create(), redirecting());
    let result = fetch(&mut allowing(&home, &[]), json!({"url": site.url("/302?a/../b")}));
    assert_eq!(
        [&result["status"], &result["location"], &result["body"]],
        [&json!(302), &json!(site.url("/b")), &json!("moved")]
    );
    assert_eq!(site.seen().len(), 1);
}

#[test]
fn the_method_and_body_change_as_in_a_browser_and_cookies_come_along() {
    let (home, site) = (Home::create(), redirecting());
    let mut server = allowing(&home, &[]);
    for (method, status, next, body) in
        [("POST", 301, "GET", ""), ("PUT", 302, "PUT", "x"), ("PUT", 303, "GET", ""), ("POST", 307, "POST", "x")]
    {
        let arguments = json!({
            "url": site.url(&format!("/{status}?/end")), "method": method, "body": "x", "follow_redirects": true,
            "headers": {"Content-Type": "a/b", "Authorization": "mine"}, "cookie_jar": {},
        });
        let result = fetch(&mut server, arguments);
        assert_eq!((&result["url"], &result["body"]), (&json!(site.url("/end")), &json!("here")));
        let seen = site.seen().pop().unwrap();
        assert_eq!((&seen.line, &*seen.body), (&format!("{next} /end"), body.as_bytes()));
        assert_eq!(seen.header("content-type").is_some(), !body.is_empty());
        assert_eq!([seen.header("authorization"), seen.header("cookie")], [Some("mine"), Some("n=v")]);
    }
}

#[test]
fn credentials_stay_behind_when_the_origin_changes() {
    let (home, first, second) = (Home::create(), redirecting(), redirecting());
    let setting = format!("header.key={} X-Owner: owners-secret", first.url(""));
    let headers = json!({"Authorization": "a", "Cookie": "b=c", "X-Custom": "d", "Accept": "text/x"});
    let url = first.url(&format!("/307?{}", second.url("/end")));
    fetch(
        &mut allowing(&home, &["--set", &setting]),
        json!({"url": url, "headers": headers, "follow_redirects": true}),
    );
    assert_eq!(first.seen()[0].header("x-owner"), Some("owners-secret"));
    let mut names: Vec<_> = second.seen().remove(0).headers.into_iter().map(|(name, _)| name).collect();
    names.sort();
    assert_eq!(names, ["accept", "accept-encoding", "host", "user-agent"]);
}

#[test]
fn a_hop_that_no_rule_allows_is_not_sent() {
    let (home, first, second) = (Home::create(), redirecting(), redirecting());
    home.rules("http-default", &allow_rule("^", &format!("^{}", first.url("/")), "private-network"));
    let arguments =
        json!({"url": first.url(&format!("/303?{}", second.url("/"))), "method": "POST", "follow_redirects": true});
    let reply = home.spawn("mcp-http", &["--stdio"]).call("request", arguments);
    assert!(reply.assert_tool_error("answered 303").error_text().starts_with("Permission denied"));
    assert_eq!((first.seen().len(), second.seen().len()), (1, 0));
}

#[test]
fn loops_and_other_schemes_end_the_journey() {
    let (home, site) = (Home::create(), Site::answering(|_| response(302, "Location: /", "")));
    let mut server = allowing(&home, &[]);
    assert_contains(note(&fetch(&mut server, json!({"url": site.url("/"), "follow_redirects": true}))), "10 redirects");
    assert_eq!(site.seen().len(), 11);
    let result =
        fetch(&mut server, json!({"url": redirecting().url("/302?mailto:a@b.test"), "follow_redirects": true}));
    assert_eq!((&result["status"], result.get("location")), (&json!(302), None));
    assert_contains(note(&result), "must start with http");
}

#[test]
fn a_form_for_the_second_hop_does_not_repeat_the_first() {
    let (home, site) = (Home::create(), redirecting());
    let mut server = Session::start(&mut home.server_command("mcp-http", &["--ask", "mcp"]), Revision::V2026_07);
    server.handshake(json!({"elicitation": {}}));
    let mut params = json!({
        "name": "request", "arguments": {"url": site.url("/303?/end"), "method": "POST", "follow_redirects": true},
    });
    for sent in 0..2 {
        params["requestState"] = server.request("tools/call", params.clone()).result()["requestState"].clone();
        params["inputResponses"] = json!({"permission": {"action": "accept", "content": {"decision": "allow-once"}}});
        assert_eq!(site.seen().len(), sent);
    }
    assert_eq!(server.request("tools/call", params).object()["body"], "here");
    assert_eq!(site.lines(), ["POST /303?/end", "GET /end"]);
}
