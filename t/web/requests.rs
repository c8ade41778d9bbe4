//! What is sent, and the fields of a result.

use super::rig::{allowing, fetch, note};
use super::site::{Site, response};
use crate::support::*;

#[test]
fn the_manuals_example_returns_status_headers_url_and_body() {
    let (home, site) = (Home::create(), Site::serving("X-Twice: a\nX-Twice: b", "<title>Hi</title>"));
    let mut server = allowing(&home, &[]);
    assert_eq!(server.tool_names(), ["request", "meta-instructions"]);
    let url = site.url("/a?b=1#c").replace("http", "HTTP");
    let expected = json!({
        "status": 200, "url": site.url("/a?b=1"), "headers": {"content-length": "17", "x-twice": "a, b"},
        "body": "<title>Hi</title>", "truncated": false,
    });
    assert_eq!(fetch(&mut server, json!({"url": url, "method": "GET", "max_bytes": 8192})), expected);
    let seen = &site.seen()[0];
    assert_eq!((&*seen.line, seen.header("content-length")), ("GET /a?b=1", None));
    assert_eq!(seen.header("user-agent"), Some(concat!("mcp-http/", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn any_method_carries_its_headers_and_body_over_one_connection() {
    let (home, site) = (Home::create(), Site::answering(|seen| response(418, "", &seen.body)));
    let mut server = allowing(&home, &[]);
    for method in ["POST", "propfind", "DELETE", "GET"] {
        let arguments = json!({"url": site.url("/"), "method": method, "body": "é\0", "headers": {"USER-agent": "me"}});
        let result = fetch(&mut server, arguments);
        assert_eq!((&result["status"], &result["body"]), (&json!(418), &json!("é\0")));
    }
    let result = fetch(&mut server, json!({"url": site.url("/"), "method": "PUT", "body_base64": "/wD+\n"}));
    assert_eq!((&result["body_base64"], &result["body"]), (&json!("/wD+"), &Value::Null));
    fetch(&mut server, json!({"url": site.url("/"), "method": "POST"}));

    assert_eq!(site.lines(), ["POST /", "PROPFIND /", "DELETE /", "GET /", "PUT /", "POST /"]);
    let seen = site.seen();
    assert_eq!((seen[0].header("user-agent"), seen[5].header("content-length")), (Some("me"), Some("0")));
    assert!(seen.iter().all(|seen| seen.connection == 0));
}

#[test]
fn head_has_no_body_whatever_the_headers_say() {
    let head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 99\r\n\r\n";
    let (home, site) = (Home::create(), Site::answering(|_| head.into()));
    let result = fetch(&mut allowing(&home, &[]), json!({"url": site.url("/"), "method": "HEAD"}));
    assert_eq!((&result["body"], &result["truncated"]), (&json!(""), &json!(false)));
}

#[test]
fn a_models_filler_counts_as_nothing() {
    let (home, site) = (Home::create(), Site::serving("", "a\n"));
    let arguments = json!({
        "url": site.url("/"), "method": "", "headers": {}, "body": "", "body_base64": "", "grep": "", "regex": null,
        "substitute": {"pattern": "", "replacement": ""}, "cursor": "", "format": "",
    });
    assert_eq!(fetch(&mut allowing(&home, &[]), arguments)["body"], "a\n");
}

#[test]
fn bad_arguments_are_refused_before_any_check_or_connection() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut server = allowing(&home, &[]);
    for (mut arguments, error) in [
        (json!({"url": site.url("/").replace("http", "ftp")}), "must start with http"),
        (json!({"url": site.address.to_string()}), "write https://HOST/PATH"),
        (json!({"url": site.url("/").replace("//", "//api.test:hush@")}), "user name or password"),
        (json!({"url": site.url("/a\r\nX: y")}), "control character"),
        (json!({"url": site.url("/v1/..%2Fadmin")}), "hides a .. segment"),
        (json!({"method": "GET /x"}), "cannot be sent as a method"),
        (json!({"method": "connect"}), "cannot be sent as a method"),
        (json!({"headers": {"X": "hush\r\nY: z"}}), "line break"),
        (json!({"headers": {"a b": "c"}}), "not a header name"),
        (json!({"headers": {"Host": "other.test"}}), "cannot be set"),
        (json!({"headers": {"X-HTTP-Method-Override": "DELETE"}}), "cannot be set"),
        (json!({"headers": {"X_HTTP.Method_Override": "DELETE"}}), "cannot be set"),
        (json!({"headers": {"X-Original-URL": "/admin"}}), "cannot be set"),
        (json!({"body": "a", "body_base64": "YQ=="}), "not both"),
        (json!({"body_base64": "!"}), "not Base64"),
        (json!({"regex": "("}), "regex: invalid pattern"),
        (json!({"substitute": {"pattern": "a"}}), "both pattern and replacement"),
        (json!({"substitute": {"pattern": "a", "replacement": "$5"}}), "names no group"),
        (json!({"grep": "a", "format": "base64"}), "filters work on text"),
        (json!({"cookie_jar": {"version": 2, "a.test": {"/": {"n": {"value": "a\nb"}}}}}), "malformed"),
        (json!({"cookie_jar": {"version": 2, "Version": {"/": {"n": {"value": "a"}}}}}), "malformed"),
        (json!({"cursor": "0:0"}), "no longer kept"),
    ] {
        arguments.as_object_mut().unwrap().entry("url").or_insert(site.url("/").into());
        assert_lacks(&server.call("request", arguments).assert_tool_error(error).error_text(), "hush");
    }
    assert!(site.seen().is_empty() && home.audit().is_empty());
    assert_lacks(&server.stderr(), "hush");
}

#[test]
fn cookies_live_in_the_callers_jar_and_nowhere_else() {
    let site = Site::answering(|seen| match &*seen.line {
        "GET /in" => response(200, "Set-Cookie: sid=a=b; Path=/; HttpOnly\nSet-Cookie: p=1; Path=/app; Max-Age=60", ""),
        "GET /out" => response(200, "Set-Cookie: sid=; Max-Age=0", ""),
        _ => response(200, "", seen.header("cookie").unwrap_or("none")),
    });
    let home = Home::create();
    let mut server = allowing(&home, &[]);
    let mut visit = |path, jar: &Value| fetch(&mut server, json!({"url": site.url(path), "cookie_jar": jar}));
    let jar = visit("/in", &json!({}))["cookie_jar"].take();
    assert_eq!(
        (&jar["version"], &jar["127.0.0.1"]["/"]),
        (&json!(2), &json!({"sid": {"value": "a=b", "httponly": null}}))
    );
    assert!(jar["127.0.0.1"]["/app"]["p"]["_expires"].is_u64());
    assert_eq!(visit("/app/x", &jar)["body"], "p=1; sid=a=b");
    assert_eq!(visit("/apple", &jar)["body"], "sid=a=b");

    let without = visit("/app", &Value::Null);
    assert_eq!((&without["body"], without.get("cookie_jar")), (&json!("none"), None));
    let emptied = visit("/out", &jar)["cookie_jar"].take();
    assert_eq!(visit("/", &emptied)["body"], "none");
    assert_eq!(visit("/", &json!({"version": 1, "127.0.0.1": jar["127.0.0.1"]}))["cookie_jar"], json!({"version": 2}));
}

#[test]
fn a_flood_of_headers_and_cookies_stays_within_the_budget() {
    let headers: String = (0..50).map(|index| format!("Set-Cookie: c{index}={}\n", "x".repeat(1000))).collect();
    let (home, site) = (Home::create(), Site::answering(move |_| response(200, &headers, "\"".repeat(99_999))));
    let mut server = allowing(&home, &["--set", "max_result_bytes=10000"]);
    let reply = server.call("request", json!({"url": site.url("/"), "cookie_jar": {}}));
    assert!((9000..=10_000).contains(&reply.text().len()), "{}", reply.text().len());
    assert_contains(note(&reply.object()), "The jar is full");
    assert_contains(note(&reply.object()), "left out for their size");
}
